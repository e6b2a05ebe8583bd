//! A prepared part of a model's diagram: its step or, in an encoder-decoder, its reading of a source.

use std::sync::Arc;

use crate::pretrained::state::{Feed, Ports};
use crate::{Backend, Diagram, Port, Program, Result, Weights};

pub(super) struct Part<B: Backend> {
    pub program: Program<Arc<B>>,
    /// For each input, unless it is the tokens or the source.
    pub feeds: Vec<Option<Feed>>,
    /// The feeds whose next values are its last outputs.
    pub results: Vec<Feed>,
}

impl<B: Backend> Part<B> {
    /// The step, and the encoder if the model has one.
    pub fn split(
        backend: &Arc<B>,
        diagram: &Diagram,
        weights: &Weights,
        ports: &Ports,
    ) -> Result<(Self, Option<Self>)> {
        let prepare = |diagram: &Diagram| -> Result<Self> {
            let feed_of = |port: &Port| ports.feeds.iter().copied().find(|feed| feed.input_name(false) == port.name());
            let result_of =
                |port: &Port| ports.results.iter().copied().find(|feed| feed.output_name(false) == port.name());
            Ok(Part {
                program: diagram.prepare(backend.clone(), weights)?,
                feeds: diagram.inputs().iter().map(feed_of).collect(),
                results: diagram.outputs().iter().filter_map(result_of).collect(),
            })
        };
        let of_source = ports.results.iter().filter(|feed| feed.is_source_cache()).map(|feed| feed.output_name(false));
        let of_source = Vec::from_iter(of_source);
        if of_source.is_empty() {
            return Ok((prepare(diagram)?, None));
        }
        let mut of_step = Vec::from_iter(diagram.outputs().iter().map(|port| port.name().to_owned()));
        of_step.retain(|name| !of_source.contains(name));
        let flat = diagram.inline()?;
        Ok((prepare(&flat.select_outputs(&of_step)?)?, Some(prepare(&flat.select_outputs(&of_source)?)?)))
    }
}
