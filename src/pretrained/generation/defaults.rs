//! How a model asks to be run: its `generation_config.json` or, without one, the same settings in `config.json`.

use crate::Result;
use crate::pretrained::config::{Config, GENERATION};

/// How long a beam search goes on once it has as many ended texts as beams: `early_stopping`.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    None,
    /// While the best beam would beat the worst of them if it ended now.
    Usual,
    /// While it could at any length.
    Full,
}

pub(super) struct Defaults {
    pub(super) guidance: Option<f32>,
    pub(super) biases: Vec<(Vec<u32>, f32)>,
    /// Above 1, makes the prompt's tokens likelier.
    pub(super) prompt_reward: f32,
    pub(super) repetition_penalty: f32,
    /// No run of this many tokens comes twice; zero allows any.
    pub(super) unrepeated_run: usize,
    pub(super) unrepeated_prompt_run: usize,
    pub(super) bad_words: Vec<Vec<u32>>,
    pub(super) min_length: usize,
    pub(super) min_new_tokens: Option<usize>,
    pub(super) forced_first: Vec<u32>,
    pub(super) forced_last: Vec<u32>,
    pub(super) makes_finite: bool,
    /// After how many new tokens the end tokens grow likelier, and by what factor.
    pub(super) length_decay: Option<(usize, f32)>,
    pub(super) suppressed: Vec<u32>,
    pub(super) suppressed_first: Vec<u32>,
    pub(super) stop_strings: Vec<String>,

    pub(super) beams: usize,
    /// The power of its length that an ended beam's score is divided by.
    pub(super) length_penalty: f64,
    pub(super) patience: Patience,
    pub(super) renormalises: bool,

    pub(super) samples: bool,
    pub(super) temperature: f32,
    pub(super) top_h: Option<f64>,
    pub(super) top_k: usize,
    pub(super) top_p: f32,
    pub(super) min_p: f64,
    pub(super) typical_p: f64,
    pub(super) epsilon_cutoff: f64,
    pub(super) eta_cutoff: f64,
}

/// A setting that is a token's id or a list of them. A negative id means none.
pub(super) fn token_ids(config: &Config, key: &str) -> Result<Vec<u32>> {
    Ok(config.list::<i64>(key)?.into_iter().filter_map(|id| id.try_into().ok()).collect())
}

impl Defaults {
    /// For a model with this many tokens, of which these end a text.
    pub(super) fn read(config: &Config, vocabulary: usize, end_tokens: &[u32]) -> Result<Defaults> {
        config.ignore(GENERATION);
        config.only("num_beam_groups", 1)?;
        config.only("token_healing", false)?;
        let searches = ["constraints", "force_words_ids", "dola_layers", "watermarking_config"];
        config.refuse(&searches, "greedy search, beam search and sampling")?;
        let samples = config.get_or("do_sample", false)?;
        // Other servers write -1 for no limit, and the cast makes that zero.
        let top_k = config.get_or("top_k", 50.0f64)? as usize;
        if !samples && top_k > 1 {
            config.only("penalty_alpha", 0)?;
        }

        let known = |key: &str, ids: &[u32]| match ids.iter().find(|&&id| id as usize >= vocabulary) {
            Some(id) => Err(config.invalid(key, format!("the model has no token {id}"))),
            None => Ok(()),
        };
        let forced = |key| token_ids(config, key).and_then(|ids| known(key, &ids).map(|()| ids));
        let biases: Vec<(Vec<u32>, f32)> = config.get_or("sequence_bias", Vec::new())?;
        biases.iter().try_for_each(|(ids, _)| known("sequence_bias", ids))?;
        let mut bad_words: Vec<Vec<u32>> = config.get_or("bad_words_ids", Vec::new())?;
        bad_words.retain(|word| !matches!(word[..], [token] if end_tokens.contains(&token)));
        let prompt_reward = config.get_or("encoder_repetition_penalty", 1.0)?;
        if prompt_reward <= 0.0 {
            return Err(config.invalid("encoder_repetition_penalty", "it must be more than 0"));
        }
        Ok(Defaults {
            guidance: config.get("guidance_scale")?.filter(|&scale| scale != 1.0),
            biases,
            prompt_reward,
            repetition_penalty: config.get_or("repetition_penalty", 1.0)?,
            unrepeated_run: config.get_or("no_repeat_ngram_size", 0)?,
            unrepeated_prompt_run: config.get_or("encoder_no_repeat_ngram_size", 0)?,
            bad_words,
            min_length: config.get_or("min_length", 0)?,
            min_new_tokens: config.get("min_new_tokens")?,
            forced_first: forced("forced_bos_token_id")?,
            forced_last: forced("forced_eos_token_id")?,
            makes_finite: config.get_or("remove_invalid_values", false)?,
            length_decay: config.get("exponential_decay_length_penalty")?,
            suppressed: token_ids(config, "suppress_tokens")?,
            suppressed_first: token_ids(config, "begin_suppress_tokens")?,
            stop_strings: config.list("stop_strings")?,
            beams: config.size_or("num_beams", 1)?,
            length_penalty: config.get_or("length_penalty", 1.0)?,
            patience: match config.raw("early_stopping") {
                Some(value) if value == "never" => Patience::Full,
                _ if config.get_or("early_stopping", false)? => Patience::None,
                _ => Patience::Usual,
            },
            renormalises: config.get_or("renormalize_logits", false)?,
            samples,
            temperature: config.get_or("temperature", 1.0)?,
            top_h: config.get("top_h")?,
            top_k,
            top_p: config.get_or("top_p", 1.0)?,
            min_p: config.get_or("min_p", 0.0)?,
            typical_p: config.get_or("typical_p", 1.0)?,
            epsilon_cutoff: config.get_or("epsilon_cutoff", 0.0)?,
            eta_cutoff: config.get_or("eta_cutoff", 0.0)?,
        })
    }

    /// Whether the last `new` bytes of the text complete a stop string.
    pub(super) fn stops(&self, text: &str, new: usize) -> bool {
        self.stop_strings.iter().filter(|stop| !stop.is_empty()).any(|stop| {
            let start = (text.len() - new).saturating_sub(stop.len() - 1);
            text[text.ceil_char_boundary(start)..].contains(stop)
        })
    }
}
