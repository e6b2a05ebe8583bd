//! A graph file is refused, or it survives saving, and lists, lowers, differentiates, draws and runs without a panic.

#![no_main]

use std::hint::black_box;

use marline::draw::{Drawing, Format};
use marline::{Diagram, Weights};
use marline_fuzz::{json, running};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(diagram) = Diagram::from_json(text) else { return };
    marline_fuzz::assert_survives_saving(&diagram);
    black_box((diagram.to_string(), diagram.lowered_listing().ok(), diagram.reverse_derivative().ok()));
    let format = [Format::Svg, Format::Html, Format::Tikz, Format::Dot][text.len() % 4];
    black_box(Drawing::new(&diagram).depth(text.len() % 3).render(format).ok());
    running::run(&diagram, &Weights::new(), [2, 0, 1, 2, 3][text.len() % 5]);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    marline_fuzz::mutate(data, size, most, seed, json::mutated)
});

libfuzzer_sys::fuzz_crossover!(|file: &[u8], donor: &[u8], out: &mut [u8], seed: u32| {
    marline_fuzz::cross(file, donor, out, seed, json::crossed)
});
