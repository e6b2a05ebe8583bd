//! Which params are trained, and with what settings.

use super::wildcard;
use crate::diagram::Port;
use crate::error::{Result, ensure, suggest};

/// Settings of their own for the params that a [pattern](super::Trainer::only) covers.
#[derive(Clone, Debug)]
#[must_use]
pub struct Group {
    pub(super) pattern: String,
    pub(super) rate_factor: Option<f64>,
    pub(super) weight_decay: Option<f64>,
}

impl Group {
    /// The params that the pattern covers, as yet with the trainer's settings.
    pub fn new(pattern: &str) -> Group {
        Group { pattern: pattern.to_owned(), rate_factor: None, weight_decay: None }
    }

    /// Multiplies the learning rate by this, all along its schedule.
    pub fn rate_factor(self, factor: f64) -> Group {
        Group { rate_factor: Some(factor), ..self }
    }

    /// Takes the place of the optimizer's weight decay.
    pub fn weight_decay(self, weight_decay: f64) -> Group {
        Group { weight_decay: Some(weight_decay), ..self }
    }
}

/// What the last group that covers a param, and has this setting, says of it.
pub(super) fn setting_for(groups: &[Group], param: &Port, setting: impl Fn(&Group) -> Option<f64>) -> Option<f64> {
    groups.iter().rev().filter(|group| covers(&group.pattern, param.name())).find_map(setting)
}

/// Whether the pattern matches the name, or a scope around it.
pub(super) fn covers(pattern: &str, name: &str) -> bool {
    let scopes = name.match_indices('.').map(|(end, _)| &name[..end]);
    scopes.chain([name]).any(|scope| wildcard::matches(pattern, scope))
}

/// A pattern that covers nothing is a slip. `action` is what it was given for, such as `freeze`.
pub(super) fn check_pattern(action: &str, pattern: &str, params: &[Port]) -> Result<()> {
    let hint = || suggest(pattern, params.iter().map(Port::name));
    let exists = params.iter().any(|param| covers(pattern, param.name()));
    ensure!(exists, Graph, "cannot {action} `{pattern}`: no param or scope has that name{}", hint());
    Ok(())
}
