//! The median milliseconds of embedding one text from Rust, for `from_python.py`: `MODEL THREADS RUNS TEXT`.

use std::time::Instant;

use marline::Native;
use marline::pretrained::Embedder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let [model, threads, runs, text] = &arguments[..] else {
        eprintln!("tests/bench/from_python.py runs this, with MODEL THREADS RUNS TEXT");
        return Ok(());
    };
    let embedder = Embedder::load(Native::with_threads(threads.parse()?), model)?;
    embedder.embed([text])?;
    let mut times = Vec::new();
    for _ in 0..runs.parse()? {
        let start = Instant::now();
        embedder.embed([text])?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{}", times.get(times.len() / 2).ok_or("RUNS must be at least 1")?.as_secs_f64() * 1e3);
    Ok(())
}
