//! Relative positions as T5 has them (Raffel et al., 2019), and MPNet after it: the distances between a query and a key
//! fall into a few buckets, each of which has a learned bias.

use crate::{Builder, DType, Tensor, Wire};

#[derive(Clone, Copy)]
pub(super) struct Buckets {
    pub count: usize,
    /// All distances from this on share the last bucket.
    pub farthest: usize,
}

impl Buckets {
    /// `i64[farthest + 1]`: the bucket of a key that lies so far before the query.
    pub fn one_way(self, g: &Builder) -> Wire<'_> {
        let buckets = (0..=self.farthest).map(|distance| self.bucket(distance, self.count));
        g.constant(Tensor::vector(buckets.collect()))
    }

    /// `i64[2 * farthest + 1]`: the bucket of each key, from the farthest before the query to the farthest after it.
    /// Half of the buckets are for earlier keys, and half for later ones.
    pub fn two_way(self, g: &Builder) -> Wire<'_> {
        let half = self.count / 2;
        let earlier = (0..=self.farthest).rev().map(|distance| self.bucket(distance, half));
        let later = (1..=self.farthest).map(|distance| half as i64 + self.bucket(distance, half));
        g.constant(Tensor::vector(earlier.chain(later).collect()))
    }

    /// `i64[length, length]`: for each query and key of `[batch, length]`, its index into [`two_way`](Self::two_way).
    pub fn indices(self, ids: Wire<'_>) -> Wire<'_> {
        let farthest = self.farthest as i64;
        let positions = ids.builder().arange(DType::I64, 0, ids.dim(1), 1);
        (positions - positions.unsqueeze(1)).maximum(-farthest).minimum(farthest) + farthest
    }

    /// Of `count` buckets, half hold one distance each, and the rest grow geometrically.
    fn bucket(self, distance: usize, count: usize) -> i64 {
        let exact = count / 2;
        if distance < exact {
            return distance as i64;
        }
        // In f32, as the models were trained: some distances lie on the border of two buckets.
        let share = libm::logf(distance as f32 / exact as f32) / libm::log(self.farthest as f64 / exact as f64) as f32;
        exact.saturating_add((share * (count - exact) as f32) as usize).min(count.saturating_sub(1)) as i64
    }
}

#[test]
fn a_distance_on_a_border_opens_the_later_bucket() {
    let buckets = Buckets { count: 32, farthest: 128 };
    let distances = [7, 8, 15, 16, 31, 32, 63, 64, 128];
    assert_eq!(distances.map(|distance| buckets.bucket(distance, 16)), [7, 8, 9, 10, 11, 12, 13, 14, 15]);
}
