//! `cargo run --example digits-conv` lists this model's diagrams; given a folder, it writes their graph files there.

mod model;
#[path = "../digits/score.rs"]
mod score;

fn main() -> marline::Result<()> {
    for (name, diagram) in score::graph_files(model::classifier()?)? {
        match std::env::args_os().nth(1) {
            Some(folder) => diagram.save(std::path::Path::new(&folder).join(name))?,
            None => println!("{name}\n{diagram}"),
        }
    }
    Ok(())
}
