//! `marline bench`

use std::io::{self, Write};
use std::time::{Duration, Instant};

use marline::{Backend, KernelTime, Program};
use serde::Serialize;

use crate::cli::compute::on_backend;
use crate::cli::failure::Outcome;
use crate::cli::job::{Job, JobArgs};
use crate::cli::{output, progress};

/// Time whole runs of a graph, after a warm-up
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline bench model.json --random --dim batch=8
  marline bench model.json --inputs batch.npz --runs 100 --profile")]
pub struct Args {
    /// How many runs to time
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Add the time, GFLOP/s and GB/s of each kernel, from as many runs again
    #[arg(long)]
    profile: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobArgs,
}

/// Long enough for buffers to be touched and the processor to reach its clock.
const WARM_UP: Duration = Duration::from_millis(100);

#[derive(Serialize)]
struct Report {
    median_ms: f64,
    min_ms: f64,
    max_ms: f64,
    prepare_ms: f64,
    runs: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernels: Option<Vec<Kernel>>,
}

/// A kernel's part in one run.
#[derive(Serialize)]
struct Kernel {
    name: String,
    calls: usize,
    ms: f64,
    gflops: f64,
    gbytes_per_s: f64,
}

pub fn run(args: Args) -> Outcome {
    let job = args.job.load()?;
    let report = on_backend!(args.job.compute, |backend| measure(backend, &job, &args)?);
    if args.json { output::json(&report) } else { output::stream(|out| write_report(out, &report)) }
}

fn measure<B: Backend>(backend: B, job: &Job, args: &Args) -> Outcome<Report> {
    let start = Instant::now();
    let program = job.diagram.prepare(backend, &job.weights)?.with_turn_limit(args.job.max_turns);
    let prepare_ms = milliseconds(start.elapsed());
    let sizes = job.inputs.sizes();
    let time_one_run = || {
        let start = Instant::now();
        program.run_with(&job.inputs.tensors, &sizes).map(|_outputs| start.elapsed())
    };
    let start = Instant::now();
    time_one_run()?;
    while start.elapsed() < WARM_UP {
        time_one_run()?;
    }
    let bar = progress::bar("runs", Some(args.runs.into()));
    let times = (0..args.runs).map(|_| time_one_run().inspect(|_| bar.inc(1)));
    let mut times = times.collect::<marline::Result<Vec<_>>>()?;
    let median_ms = median_ms(&mut times);
    let (min_ms, max_ms) = (milliseconds(times[0]), milliseconds(times[times.len() - 1]));
    let kernels = args.profile.then(|| profile(&program, job, args.runs)).transpose()?;
    Ok(Report { median_ms, min_ms, max_ms, prepare_ms, runs: args.runs, kernels })
}

/// Each kernel's median time, slowest first.
fn profile<B: Backend>(program: &Program<B>, job: &Job, runs: u32) -> Outcome<Vec<Kernel>> {
    let mut samples = indexmap::IndexMap::<String, (KernelTime, Vec<Duration>)>::new();
    for _ in 0..runs {
        for kernel in program.profile(&job.inputs.tensors, &job.inputs.sizes())? {
            let time = kernel.time;
            samples.entry(kernel.name.clone()).or_insert((kernel, Vec::new())).1.push(time);
        }
    }
    let summarise = |(name, (work, mut times)): (String, (KernelTime, Vec<Duration>))| {
        let ms = median_ms(&mut times);
        let billions_a_second = |amount: f64| if ms > 0.0 { amount / ms / 1e6 } else { 0.0 };
        Kernel {
            name,
            calls: work.calls,
            ms,
            gflops: billions_a_second(work.flops),
            gbytes_per_s: billions_a_second(work.bytes),
        }
    };
    let mut kernels: Vec<Kernel> = samples.into_iter().map(summarise).collect();
    kernels.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    Ok(kernels)
}

/// Leaves the times sorted.
fn median_ms(times: &mut [Duration]) -> f64 {
    times.sort_unstable();
    milliseconds((times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2)
}

fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

fn write_report(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let Report { median_ms, min_ms, max_ms, prepare_ms, runs, kernels } = report;
    writeln!(out, "median {median_ms:.3} ms, min {min_ms:.3} ms, max {max_ms:.3} ms in {runs} runs")?;
    writeln!(out, "prepare {prepare_ms:.3} ms")?;
    let Some(kernels) = kernels else { return Ok(()) };
    let total = kernels.iter().map(|kernel| kernel.ms).sum::<f64>().max(f64::MIN_POSITIVE);
    writeln!(out, "\n{:>10} {:>6} {:>6} {:>8} {:>8}  kernel", "ms", "share", "calls", "GFLOP/s", "GB/s")?;
    kernels.iter().try_for_each(|Kernel { name, calls, ms, gflops, gbytes_per_s }| {
        writeln!(out, "{ms:10.3} {:5.1}% {calls:6} {gflops:8.1} {gbytes_per_s:8.1}  {name}", 100.0 * ms / total)
    })
}
