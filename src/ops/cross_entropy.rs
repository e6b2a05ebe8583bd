//! The loss of a classifier, as one op whose gradient can take the place of its logits.

use super::gather::Combine;
use super::prelude::*;
use super::reduce::keepdims;

op! {
    /// The settings of a [`cross_entropy`](Wire::cross_entropy): `CrossEntropy::default().ignore(-100)`.
    #[derive(Default)]
    #[must_use]
    pub CrossEntropy "cross_entropy" { ignore: Option<i64> = None, smoothing: Option<Scalar> = None }
}

impl CrossEntropy {
    /// Rows with this label have no loss and no gradient.
    pub fn ignore(self, label: i64) -> CrossEntropy {
        CrossEntropy { ignore: Some(label), ..self }
    }

    /// Spreads this fraction of each target evenly over all the classes.
    pub fn smoothing(self, fraction: f64) -> CrossEntropy {
        CrossEntropy { smoothing: Some(fraction.into()), ..self }
    }

    /// Whether each label counts, unless all do.
    pub(crate) fn counted<'g>(&self, labels: Wire<'g>) -> Option<Wire<'g>> {
        self.ignore.map(|ignored| labels.cast(DType::I64).ne(ignored))
    }

    /// Zero in the place of the rows that are ignored.
    fn where_counted<'g>(&self, labels: Wire<'g>, rows: Wire<'g>) -> Wire<'g> {
        self.counted(labels).map_or(rows, |counted| counted.select(rows, 0))
    }

    /// Each row's class, as a column.
    fn places<'g>(&self, logits: Wire<'g>, labels: Wire<'g>) -> Wire<'g> {
        // As an index, a negative label would count from the end.
        self.where_counted(labels, labels).check_index(logits.dim(-1)).unsqueeze(-1)
    }

    fn spread(&self) -> Option<f64> {
        self.smoothing.map(Scalar::to_f64).filter(|&fraction| fraction > 0.0)
    }
}

/// Each row's largest logit, and the sum of the exponentials of the row less that.
fn peak_and_total(logits: Wire) -> [Wire; 2] {
    let peak = logits.max(keepdims(-1)).stop_gradient();
    [peak, (logits - peak).exp().sum(keepdims(-1))]
}

impl Rule for CrossEntropy {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count() * 4
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (logits, labels) = (&operands[0], &operands[1]);
        let Some((&classes, rows)) = logits.shape().split_last() else { bail!(Shape, "does not take a scalar") };
        ensure!(labels.dtype().is_integer(), DType, "needs integer labels, not {}", labels.dtype());
        ensure!(labels.rank() == rows.len(), Shape, "needs a label for each row of {logits}, not {labels}");
        check.require(classes, Relation::AtLeast, Dim::ONE, "at least one class")?;
        if let Some(fraction) = self.smoothing {
            let is_fraction = fraction.fits(DType::F64) && (0.0..=1.0).contains(&fraction.to_f64());
            ensure!(is_fraction, Attribute, "needs a `smoothing` from 0 to 1, not {fraction}");
        }
        Ok(vec![Type::new(check::floating(&operands[..1])?, check::broadcast([rows, labels.shape()])?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(&operands[..1]))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (logits, labels) = (operands[0], operands[1]);
        let [peak, total] = peak_and_total(logits);
        let mut target = logits.take_along_axis(self.places(logits, labels), -1) - peak;
        if let Some(fraction) = self.spread() {
            target = (1.0 - fraction) * target + fraction * (logits.mean(keepdims(-1)) - peak);
        }
        vec![self.where_counted(labels, (total.log() - target).squeeze(-1))]
    }

    /// The softmax less the target, in one pass over the logits.
    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((logits, _, dy), labels) = (at.first(), at.operands[1]);
        let (dy, spread) = (self.where_counted(labels, dy).unsqueeze(-1), self.spread());
        let [peak, total] = peak_and_total(logits);
        // Spelt apart from the sum's terms, which would otherwise be kept for this.
        let mut slopes = (logits + -peak).exp() * (dy / total);
        if let Some(fraction) = spread {
            slopes = slopes - dy * fraction / dy.size_as_value(logits.dim(-1));
        }
        let own = dy * (spread.unwrap_or(0.0) - 1.0);
        Derivative::of([slopes.scatter_along_axis(self.places(logits, labels), own, -1, Combine::Add)])
    }
}

impl<'g> Wire<'g> {
    /// For these logits `[.., classes]` and integer labels `[..]`, each row's `-log(softmax(logits)[label])`. A label
    /// that is no class, and is not the ignored one, is an error when the program runs.
    #[track_caller]
    pub fn cross_entropy(self, labels: Wire<'g>, settings: CrossEntropy) -> Wire<'g> {
        self.then(settings, &[labels])
    }
}
