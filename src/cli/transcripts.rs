//! The forms that a transcript is written in, by `transcribe` and by the server.

use marline::pretrained::Segment;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// A line for each segment
    Text,
    /// SubRip subtitles
    Srt,
    /// WebVTT subtitles
    Vtt,
    /// The text, the language and the segments with their times
    Json,
}

impl Format {
    /// What comes before the first segment.
    pub fn heading(self) -> &'static str {
        if self == Format::Vtt { "WEBVTT\n\n" } else { "" }
    }

    /// The segment that has this index. JSON has none until the end.
    pub fn segment(self, index: usize, segment: &Segment) -> String {
        // An empty line would end a subtitle, and a control character is no speech.
        let words =
            segment.text.split(|letter: char| letter.is_control()).map(str::trim).filter(|part| !part.is_empty());
        let line = Vec::from_iter(words).join(" ");
        let times = |point| format!("{} --> {}", clock(segment.start, point), clock(segment.end, point));
        match self {
            Format::Text => format!("{line}\n"),
            // SubRip has no escapes, so what players would take for its arrow or for a tag is spaced out.
            Format::Srt => {
                let line = line.replace("-->", "-- >").replace('<', "< ").replace("{\\", "{ \\");
                format!("{}\n{}\n{line}\n\n", index + 1, times(','))
            }
            Format::Vtt => {
                let line = line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                format!("{}\n{line}\n\n", times('.'))
            }
            Format::Json => String::new(),
        }
    }
}

/// As `01:02:03.450`, with this before the milliseconds.
fn clock(seconds: f64, point: char) -> String {
    let milliseconds = (seconds * 1000.0).round() as u64;
    let whole = milliseconds / 1000;
    format!("{:02}:{:02}:{:02}{point}{:03}", whole / 3600, whole / 60 % 60, whole % 60, milliseconds % 1000)
}

#[test]
fn a_clock_carries_its_rounding() {
    assert_eq!([clock(3723.45, ','), clock(59.9996, '.')], ["01:02:03,450", "00:01:00.000"]);
}
