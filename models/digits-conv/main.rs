//! `cargo run --example digits-conv` lists this model's diagrams; given a folder, it writes their graph files there.

#[path = "../digits/graph_files.rs"]
mod graph_files;
mod model;
#[path = "../digits/score.rs"]
mod score;

fn main() -> marline::Result<()> {
    graph_files::write_or_list(model::classifier()?)
}
