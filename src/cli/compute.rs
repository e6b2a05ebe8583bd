//! The flags of every command that computes, and the choice of backend.

#[derive(clap::Args)]
pub struct Compute {
    /// What runs the kernels
    #[arg(long, help_heading = "Computing", value_enum, default_value_t)]
    pub backend: BackendName,
    #[command(flatten)]
    pub threads: Threads,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum BackendName {
    /// Fused, vectorised and threaded kernels
    #[default]
    Native,
    /// The plain reference
    Ndarray,
}

#[derive(clap::Args)]
pub struct Threads {
    /// Threads for the native backend [default: the cores that this process may use]
    #[arg(long, help_heading = "Computing", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Threads {
    pub fn native(&self) -> marline::Native {
        self.threads.map_or_else(marline::Native::new, |threads| marline::Native::with_threads(threads.into()))
    }
}

/// `on_backend!(args.compute, |backend| work(backend))`: the body is compiled for each backend's type.
macro_rules! on_backend {
    ($compute:expr, |$backend:ident| $body:expr) => {
        match $compute.backend {
            $crate::cli::compute::BackendName::Native => {
                let $backend = $compute.threads.native();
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
