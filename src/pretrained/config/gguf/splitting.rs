//! The patterns that cut a text into words, which a GGUF file gives only by name.

const GPT2_WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN_WORDS: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
);
const GPT4O_WORDS: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
);
pub(crate) const QWEN2_WORDS: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN3_5_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const DEEPSEEK_PARTS: &[&str] = &[
    r"\p{N}{1,3}",
    r"[\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+",
    r"[[:punct:]][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
];

/// How text is cut up before byte pairs are merged.
pub(crate) struct Splitting {
    /// Its values of `tokenizer.ggml.pre`.
    pub names: &'static [&'static str],
    pub patterns: &'static [&'static str],
    /// Whether a word that is a token is taken whole, and a text opens with the start token unless the file says not.
    pub is_like_llama3: bool,
    pub composes: bool,
}

const PLAIN: Splitting = Splitting {
    names: &["gpt-2", "phi-2", "roberta-bpe"],
    patterns: &[GPT2_WORDS],
    is_like_llama3: false,
    composes: false,
};

pub(super) const SPLITTINGS: &[Splitting] = &[
    PLAIN,
    Splitting { names: &["smollm", "starcoder", "refact"], patterns: &[r"\p{N}", GPT2_WORDS], ..PLAIN },
    Splitting {
        names: &["llama-bpe", "llama3", "llama-v3", "lfm2"],
        patterns: &[LLAMA3_WORDS],
        is_like_llama3: true,
        ..PLAIN
    },
    Splitting { names: &["smaug-bpe", "dbrx"], patterns: &[LLAMA3_WORDS], ..PLAIN },
    Splitting { names: &["tekken", "pixtral"], patterns: &[TEKKEN_WORDS], is_like_llama3: true, ..PLAIN },
    Splitting { names: &["qwen2", "deepseek-r1-qwen"], patterns: &[QWEN2_WORDS], composes: true, ..PLAIN },
    Splitting { names: &["qwen35"], patterns: &[QWEN3_5_WORDS], composes: true, ..PLAIN },
    Splitting { names: &["gpt-4o"], patterns: &[GPT4O_WORDS], ..PLAIN },
    Splitting { names: &["deepseek-v3"], patterns: DEEPSEEK_PARTS, ..PLAIN },
];
