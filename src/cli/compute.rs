//! The flags of every command that computes, and the choice of backend.

use marline::Native;

#[derive(clap::Args)]
pub struct ComputeArgs {
    /// What runs the kernels
    #[arg(long, help_heading = "Computing", value_enum, default_value_t)]
    pub backend: BackendName,
    /// Threads for the native backend [default: the cores that this process may use]
    #[arg(long, help_heading = "Computing", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum BackendName {
    /// Fused, vectorised and threaded kernels
    #[default]
    Native,
    /// The plain reference
    Ndarray,
}

impl ComputeArgs {
    pub fn native(&self) -> Native {
        native(self.threads)
    }
}

/// The native backend, with what `--threads` says.
pub fn native(threads: Option<u16>) -> Native {
    threads.map_or_else(Native::new, |threads| Native::with_threads(threads.into()))
}

/// `on_backend!(args.compute, |backend| work(backend))`: the body is compiled for each backend's type.
macro_rules! on_backend {
    ($compute:expr, |$backend:ident| $body:expr) => {
        match $compute.backend {
            $crate::cli::compute::BackendName::Native => {
                let $backend = $compute.native();
                $body
            }
            $crate::cli::compute::BackendName::Ndarray => {
                let $backend = marline::Ndarray::new();
                $body
            }
        }
    };
}

pub(crate) use on_backend;
