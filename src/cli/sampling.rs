//! The flags that `generate` and `chat` share.

use marline::pretrained::Sampling;

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling (by default the model's own settings, else greedy)")]
pub struct Flags {
    /// Stop after this many new tokens
    #[arg(long, value_name = "N", default_value_t = 512)]
    pub max_tokens: usize,
    /// Higher is more random; 0 always takes the likeliest token
    #[arg(long, value_name = "T", value_parser = |text: &str| within(text, 0.0, 100.0))]
    temperature: Option<f32>,
    /// Draw from the K likeliest tokens only; 0 means all
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Draw from the fewest likeliest tokens whose probabilities reach P
    #[arg(long, value_name = "P", value_parser = |text: &str| within(text, 0.0, 1.0))]
    top_p: Option<f32>,
    /// Above 1, tokens that have appeared become less likely
    #[arg(long, value_name = "R", value_parser = |text: &str| within(text, 0.01, 100.0))]
    repetition_penalty: Option<f32>,
    /// Make the draws repeatable
    #[arg(long)]
    seed: Option<u64>,
    /// Carry on past the model's end tokens
    #[arg(long)]
    ignore_eos: bool,
}

fn within(text: &str, least: f32, most: f32) -> Result<f32, String> {
    let number = text.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("expected a number from {least} to {most}"))
}

impl Flags {
    pub fn sampling(&self) -> Sampling {
        let sampling = Sampling::new().max_tokens(self.max_tokens).ignore_eos(self.ignore_eos);
        let sampling = self.temperature.into_iter().fold(sampling, Sampling::temperature);
        let sampling = self.top_k.into_iter().fold(sampling, Sampling::top_k);
        let sampling = self.top_p.into_iter().fold(sampling, Sampling::top_p);
        let sampling = self.repetition_penalty.into_iter().fold(sampling, Sampling::repetition_penalty);
        self.seed.into_iter().fold(sampling, Sampling::seed)
    }
}
