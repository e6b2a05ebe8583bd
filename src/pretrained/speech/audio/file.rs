//! Audio files, which Symphonia decodes. Their format is told by their contents.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};

use super::{Audio, Source};
use crate::error::{Error, Result, ensure, error};

const SUPPORTED: &str = "supported: WAV, FLAC, MP3, M4A (ALAC, or AAC-LC in mono or stereo) and Ogg Vorbis; \
                         `ffmpeg -i FILE speech.wav` converts others, such as Opus and WebM";

impl Audio {
    /// Opens a WAV, FLAC, MP3, M4A or Ogg Vorbis file, of any rate. Its channels are mixed into one.
    pub fn open(path: impl AsRef<Path>) -> Result<Audio> {
        let path = path.as_ref();
        ensure!(!path.is_dir(), Io, "{} is a folder, not a recording", path.display());
        let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
        Audio::decode(Box::new(file), path.display().to_string())
    }

    /// From the bytes of such a file.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Audio> {
        Audio::decode(Box::new(Cursor::new(bytes)), "the audio".into())
    }

    /// From a stream of them, such as a pipe. An M4A file has to have its index at its start.
    pub fn from_reader(reader: impl Read + Send + Sync + 'static) -> Result<Audio> {
        Audio::decode(Box::new(ReadOnlySource::new(reader)), "the audio".into())
    }

    fn decode(bytes: Box<dyn MediaSource>, name: String) -> Result<Audio> {
        let (container, track) = guarded(&name, || {
            let stream = MediaSourceStream::new(bytes, Default::default());
            let probe = symphonia::default::get_probe();
            let container = probe.probe(&Hint::new(), stream, Default::default(), Default::default())?;
            Track::of(&*container).map(|track| (container, track))
        })?;
        let seconds = track.seconds;
        let source = Decoding { name, container, track, channels: Vec::new(), decoded: 0, damaged: 0, ending: None };
        Ok(Audio { source: Box::new(source), seconds, resampler: None })
    }
}

/// Runs the decoders, which do not promise to survive every damaged file.
fn guarded<T>(name: &str, work: impl FnOnce() -> Result<T, Fault>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Fault::DecodeError("the decoder gave up")));
    outcome.map_err(|fault| match fault {
        Fault::Unsupported(what) => {
            error!(Unsupported, "{name} is not sound in a format that marline reads ({what})").note(SUPPORTED)
        }
        Fault::IoError(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            error!(Format, "cannot decode {name}: it is cut short, or is no recording").note(SUPPORTED)
        }
        Fault::IoError(cause) => error!(Io, "cannot read {name}: {cause}"),
        other => error!(Format, "cannot decode {name}: {other}"),
    })
}

struct Track {
    id: u32,
    decoder: Box<dyn AudioDecoder>,
    seconds: Option<f64>,
}

impl Track {
    fn of(container: &dyn FormatReader) -> Result<Track, Fault> {
        let absent = || Fault::Unsupported("it has no track of sound in a known encoding");
        let track = container.default_track(TrackType::Audio).ok_or_else(absent)?;
        let settings = track.codec_params.as_ref().and_then(|settings| settings.audio()).ok_or_else(absent)?;
        let decoder = symphonia::default::get_codecs().make_audio_decoder(settings, &AudioDecoderOptions::default())?;
        let seconds = track.num_frames.zip(settings.sample_rate).map(|(count, rate)| count as f64 / f64::from(rate));
        Ok(Track { id: track.id, decoder, seconds: seconds.filter(|seconds| seconds.is_finite()) })
    }
}

struct Decoding {
    name: String,
    container: Box<dyn FormatReader>,
    track: Track,
    channels: Vec<Vec<f32>>,
    /// Counts of packets.
    decoded: u64,
    damaged: u64,
    ending: Option<Ending>,
}

#[derive(PartialEq)]
enum Ending {
    Whole,
    CutShort,
}

impl Decoding {
    /// Decodes the next packet into the channels, and gives its rate. Players pass over a damaged one, and so does this.
    fn next_packet(&mut self) -> Result<Option<u32>, Fault> {
        while self.ending.is_none() {
            match self.container.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track.id => match self.track.decoder.decode(&packet) {
                    Ok(sound) => {
                        sound.copy_to_vecs_planar(&mut self.channels);
                        self.decoded += 1;
                        return Ok(Some(sound.spec().rate()));
                    }
                    Err(Fault::DecodeError(_) | Fault::IoError(_)) => self.damaged += 1,
                    Err(other) => return Err(other),
                },
                Ok(Some(_)) => {}
                Ok(None) => self.ending = Some(Ending::Whole),
                // One Ogg stream follows another.
                Err(Fault::ResetRequired) => self.track = Track::of(&*self.container)?,
                Err(Fault::IoError(cause)) if cause.kind() == io::ErrorKind::UnexpectedEof && self.decoded > 0 => {
                    // What is written to a pipe cannot state its length.
                    self.ending = Some(if self.track.seconds.is_some() { Ending::CutShort } else { Ending::Whole });
                }
                Err(other) => return Err(other),
            }
        }
        if self.damaged > self.decoded { Err(Fault::DecodeError("most of it is damaged")) } else { Ok(None) }
    }
}

impl Source for Decoding {
    fn next(&mut self, samples: &mut Vec<f32>) -> Result<Option<u32>> {
        let name = self.name.clone();
        let Some(rate) = guarded(&name, || self.next_packet())? else { return Ok(None) };
        let share = 1.0 / self.channels.len() as f32;
        samples.resize(self.channels.first().map_or(0, Vec::len), 0.0);
        for channel in &self.channels {
            samples.iter_mut().zip(channel).for_each(|(mean, sample)| *mean += sample * share);
        }
        Ok(Some(rate))
    }

    fn warnings(&self) -> Vec<String> {
        let Decoding { name, damaged, .. } = self;
        let skipped = (*damaged > 0).then(|| format!("{name} has {damaged} damaged packets, which were left out"));
        let cut =
            (self.ending == Some(Ending::CutShort)).then(|| format!("{name} ends before its header says it does"));
        skipped.into_iter().chain(cut).collect()
    }
}
