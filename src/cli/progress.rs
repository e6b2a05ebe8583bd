//! Progress bars, which show only when standard error is a terminal and vanish when dropped.

use std::path::Path;
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use marline::hub::Source;

/// Counts `things`, up to `total` if that is known. `set_message` adds a remark.
pub fn bar(things: &'static str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{bar:30} {human_pos}/{human_len} {prefix}, {eta} left  {wide_msg}",
        None => "{spinner} {human_pos} {prefix}  {wide_msg}",
    };
    styled(total, template).with_prefix(things)
}

/// A Hugging Face id or a folder, with a bar for each file that has to be downloaded.
pub fn source(model: impl AsRef<Path>) -> Source {
    let current = Mutex::new(None);
    Source::new(model).on_progress(move |progress| {
        let Ok(mut current) = current.lock() else { return };
        if progress.done == 0 {
            let template = "{bar:30} {bytes}/{total_bytes}, {bytes_per_sec}  {wide_msg}";
            *current = Some(styled(progress.total, template).with_message(progress.file.to_owned()));
        }
        current.iter().for_each(|bar| bar.set_position(progress.done));
        current.take_if(|_| progress.total == Some(progress.done));
    })
}

fn styled(total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style).with_finish(ProgressFinish::AndClear)
}
