//! `cargo run --example digits` lists this model's diagrams; given a folder, it writes their graph files there.

mod graph_files;
mod model;
mod score;

fn main() -> marline::Result<()> {
    graph_files::write_or_list(model::classifier()?)
}
