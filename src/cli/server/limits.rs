//! What the server accepts. `docs/server.md` states these for users.

use std::time::Duration;

pub const BODY_BYTES: usize = 8 << 20;
/// Of all the bodies that are being read at one time.
pub const ALL_BODY_BYTES: usize = 128 << 20;
/// The same for forms with a recording, which count until they have been transcribed.
pub const UPLOAD_BYTES: usize = 64 << 20;
pub const ALL_UPLOAD_BYTES: usize = 512 << 20;
pub const UPLOAD_TIME: Duration = Duration::from_secs(120);
pub const AUDIO_SECONDS: usize = 6 * 3600;
pub const CONNECTIONS: usize = 2048;
/// Each request that generates or transcribes has one while it waits or runs.
pub const THREADS: usize = CONNECTIONS + 64;

/// Texts to embed or rerank.
pub const INPUTS: usize = 2048;
pub const MESSAGES: usize = 4096;
pub const TOOLS: usize = 128;
/// Texts that one request may ask a language model for.
pub const CHOICES: usize = 16;
pub const STOPS: usize = 16;
pub const STOP_BYTES: usize = 256;
pub const BIASES: usize = 1024;
pub const TOP_LOGPROBS: usize = 20;

/// For a request's headers, which also ends a connection that stays idle; for its body; and for a client to take more
/// of a reply.
pub const PATIENCE: Duration = Duration::from_secs(30);
