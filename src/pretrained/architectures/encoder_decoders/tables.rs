//! The tables of embeddings: the encoder's, the decoder's and the head's, which are often one.

use crate::{Result, Scope, Weights, Wire};

/// Where a checkpoint has them. It may store a tied table under any of its names, or under all.
pub(super) struct Tables<'a, 'g> {
    /// The model's body.
    pub model: Scope<'g>,
    pub head: &'a str,
    pub width: usize,
    pub weights: &'a Weights,
}

impl<'g> Tables<'_, 'g> {
    pub fn encoder(&self, vocabulary: usize) -> Result<Wire<'g>> {
        Ok(self.param(&self.own_or(self.name("encoder.embed_tokens"), self.shared())?, vocabulary))
    }

    pub fn decoder(&self, vocabulary: usize) -> Result<Wire<'g>> {
        Ok(self.param(&self.of_decoder()?, vocabulary))
    }

    pub fn logits(&self, x: Wire<'g>, vocabulary: usize) -> Result<Wire<'g>> {
        let name = self.own_or(format!("{}.weight", self.head), self.of_decoder()?)?;
        Ok(x.matmul(self.param(&name, vocabulary).t()))
    }

    fn of_decoder(&self) -> Result<String> {
        self.own_or(self.name("decoder.embed_tokens"), self.shared())
    }

    fn shared(&self) -> String {
        let in_body = ["shared", "decoder.embed_tokens", "encoder.embed_tokens"].map(|module| self.name(module));
        let mut names = in_body.into_iter().chain([format!("{}.weight", self.head)]);
        names.find(|name| self.weights.contains(name)).unwrap_or_else(|| self.name("shared"))
    }

    /// A table that was trained apart from the one that it is tied to counts, whatever the settings say.
    fn own_or(&self, own: String, tied: String) -> Result<String> {
        let is_apart =
            own != tied && self.weights.contains(&own) && self.weights.get(&own)? != self.weights.get(&tied)?;
        Ok(if is_apart { own } else { tied })
    }

    fn name(&self, module: &str) -> String {
        self.model.at(module).at("weight").name()
    }

    fn param(&self, name: &str, vocabulary: usize) -> Wire<'g> {
        self.model.builder().param(name, [vocabulary, self.width])
    }
}
