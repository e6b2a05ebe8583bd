//! Choosing a convolution's algorithm, and packing its filters for that.

use super::winograd;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::integer::BytePanels;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::memory::Arena;
use crate::backend::native::simd::LANES;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::tensor::working;

/// Filters in the form that their algorithm reads.
pub enum Filters {
    Direct(Groups),
    /// One filter for each channel, as `[taps, channels]`.
    Depthwise(Value),
    /// For each point of the transform and each group, `[channels, filters]`.
    Winograd(Vec<Panels>),
    /// The direct form is for filters whose zero points turn out not to be the middle of their range.
    #[cfg(target_arch = "x86_64")]
    IntegerWinograd(winograd::IntegerPoints, Groups),
}

/// For each group, `[taps * channels, filters]`.
pub enum Groups {
    Floats(Vec<Panels>),
    Bytes(Vec<BytePanels>),
}

/// How much work packed filters will do. The forms that spread a NaN further than the plain sums would are kept for
/// where they pay.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Hash)]
pub enum Reuse {
    Little,
    Much,
    /// On so many places in each run that reading larger filters costs little.
    Ample,
}

impl Reuse {
    /// For filters that are packed for one run over this many places.
    pub fn for_places(places: usize) -> Reuse {
        if places >= 2048 { Reuse::Ample } else { Reuse::Little }
    }

    /// For filters that are packed once, and meet at least this many places in each run.
    pub fn for_runs(places: usize) -> Reuse {
        if places >= 128 { Reuse::Ample } else { Reuse::Much }
    }
}

impl Filters {
    /// Packs `[filters, channels / groups, size..]`.
    pub fn new(
        cpu: &Cpu,
        arena: &mut Arena,
        filters: Value,
        axes: &[Sliding],
        groups: usize,
        reuse: Reuse,
    ) -> Result<Filters> {
        let (count, channels) = (filters.shape[0], filters.shape[1]);
        let taps: usize = filters.shape[2..].iter().product();
        let each = count / groups;
        if filters.dtype.is_integer() {
            let order: Sizes = [0].into_iter().chain(2..filters.rank()).chain([1]).collect();
            let matrix = cpu.reshape(filters.permuted(&order), &[count, taps, channels])?;
            let pack = |group| BytePanels::new(cpu, arena, matrix.clone().sliced(0, (group * each) as isize, 1, each));
            let direct = Groups::Bytes(for_each_group(groups, pack)?);
            #[cfg(target_arch = "x86_64")]
            if groups == 1
                && winograd::suits(axes, channels, each, reuse)
                && let Some(points) = winograd::IntegerPoints::new(cpu, arena, &matrix)?
            {
                return Ok(Filters::IntegerWinograd(points, direct));
            }
            return Ok(Filters::Direct(direct));
        }
        if winograd::suits(axes, channels, each, reuse) {
            return winograd::transform_filters(cpu, arena, filters, groups).map(Filters::Winograd);
        }
        let order: Sizes = (2..filters.rank()).chain([1, 0]).collect();
        let matrix = cpu.reshape(filters.permuted(&order), &[taps * channels, count])?;
        if channels == 1 && each == 1 && groups > 1 {
            return Ok(Filters::Depthwise(cpu.widen::<f32>(matrix)?));
        }
        // Groups with few filters share a panel, as one group whose matrix has their blocks on its diagonal.
        let most = if reuse >= Reuse::Much { LANES / each.max(1) } else { 1 };
        let sharing = (1..=most).rfind(|&sharing| groups.is_multiple_of(sharing)).unwrap_or(1);
        let matrix = if sharing > 1 { on_diagonals(cpu, matrix, [taps, channels, each], sharing)? } else { matrix };
        let width = each * sharing;
        let pack = |group| Panels::new(cpu, arena, &matrix.clone().sliced(1, (group * width) as isize, 1, width));
        Ok(Filters::Direct(Groups::Floats(for_each_group(groups / sharing, pack)?)))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Filters::Direct(Groups::Floats(_)) => "conv",
            Filters::Direct(Groups::Bytes(_)) => "conv.integer",
            Filters::Depthwise(_) => "conv.depthwise",
            Filters::Winograd(_) => "conv.winograd",
            #[cfg(target_arch = "x86_64")]
            Filters::IntegerWinograd(..) => "conv.integer.winograd",
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Filters::Direct(Groups::Floats(panels)) | Filters::Winograd(panels) => {
                panels.iter().map(Panels::bytes).sum()
            }
            Filters::Direct(Groups::Bytes(panels)) => panels.iter().map(BytePanels::bytes).sum(),
            Filters::Depthwise(matrix) => 4 * matrix.len(),
            #[cfg(target_arch = "x86_64")]
            Filters::IntegerWinograd(points, _) => points.bytes(),
        }
    }
}

fn for_each_group<T>(groups: usize, mut pack: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
    let mut packed = working::with_capacity(groups)?;
    for group in 0..groups {
        packed.push(pack(group)?);
    }
    Ok(packed)
}

/// From `[taps * channels, filters]` with `each` filters in a group, to the same for groups `sharing` times as large.
fn on_diagonals(cpu: &Cpu, matrix: Value, [taps, channels, each]: [usize; 3], sharing: usize) -> Result<Value> {
    let count = matrix.width();
    let groups = count / (each * sharing);
    let blocks = cpu.reshape(matrix, &[taps, 1, channels, groups, sharing, each])?;
    let whole = Value::zeros(blocks.dtype, &[taps, sharing, channels, groups, sharing, each])?;
    for index in 0..sharing as isize {
        let place = whole.clone().sliced(1, index, 1, 1).sliced(4, index, 1, 1);
        // SAFETY: a part of `whole`, which is fresh.
        unsafe { cpu.copy_into(&blocks.clone().sliced(4, index, 1, 1), &place) };
    }
    cpu.reshape(whole, &[taps * sharing * channels, count])
}
