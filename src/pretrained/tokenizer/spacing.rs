//! `clean_up_tokenization_spaces`: the spaces that Transformers takes out before punctuation and English contractions.

const TIDIED: [(&str, &str); 10] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

pub(super) fn tidy(text: String) -> String {
    TIDIED.iter().fold(text, |text, (loose, tight)| text.replace(loose, tight))
}

/// Whether more text could take a space out of this one's end.
pub(super) fn is_unsettled(text: &str) -> bool {
    TIDIED.iter().any(|(loose, _)| (1..loose.len()).any(|length| text.ends_with(&loose[..length])))
}
