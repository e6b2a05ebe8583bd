//! What `torch.save` writes, read a tensor at a time and never executed.
//!
//! A pickle describes the tensors. Their storages are members of a zip archive or, before PyTorch 1.6, follow the pickle.

mod pickle;
mod views;

use std::collections::HashMap;
use std::io::{BufReader, Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use self::pickle::{Object, Pickle};
use self::views::View;
use super::source::Source;
use crate::error::{Error, Result, bail, ensure, error};
use crate::weights::Tensors;

/// The number that the older form starts with, as a pickle writes it.
const MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

struct Contents {
    views: Vec<View>,
    /// Each storage's bytes in the file.
    storages: HashMap<String, Range<u64>>,
}

pub(super) fn open(path: &Path) -> Result<Tensors> {
    let source = Arc::new(Source::open(path)?);
    let mut start = vec![0; source.length.min(32) as usize];
    source.read_at(0, &mut start)?;
    let Contents { views, storages } = match &start[..] {
        [b'P', b'K', ..] => read_archive(&source)?,
        [0x80, ..] if start.windows(MAGIC.len()).any(|bytes| bytes == MAGIC) => read_pickles(&source)?,
        _ if start.starts_with(b"version ") => {
            bail!(Format, "this is a Git LFS pointer, not the tensors; run `git lfs pull`")
        }
        _ => bail!(Format, "not a file that PyTorch saved"),
    };
    let mut tensors = Tensors::new();
    for view in views {
        let Some(storage) = storages.get(&view.storage).filter(|bytes| bytes.end <= source.length) else {
            bail!(Format, "the data of `{}` is missing; is the file cut short?", view.name.escape_debug())
        };
        tensors.insert(view.name.clone(), view.locate(&source, storage.clone())?);
    }
    Ok(tensors)
}

fn big_endian() -> Error {
    error!(Unsupported, "it was saved on a big-endian machine")
}

fn read_archive(source: &Source) -> Result<Contents> {
    let damaged = |cause: ZipError| error!(Format, "cannot read PyTorch's archive: {cause}; is the file cut short?");
    let file = source.lock();
    let mut archive = ZipArchive::new(BufReader::new(&*file)).map_err(damaged)?;
    let mut views = None;
    let mut storages = HashMap::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(damaged)?;
        let path = member.name().map_err(damaged)?.into_owned();
        // All lie in one folder, which is named after the file as it was first saved.
        let Some((_, name)) = path.split_once('/') else { continue };
        if name == "data.pkl" && views.is_none() {
            views = Some(views::read(&Pickle::read(&mut BufReader::new(member))?)?);
        } else if name == "byteorder" {
            let mut order = [0; 3];
            member.read_exact(&mut order).map_err(|cause| damaged(cause.into()))?;
            if &order == b"big" {
                return Err(big_endian());
            }
        } else if let Some(key) = name.strip_prefix("data/").filter(|key| !key.is_empty()) {
            let is_plain = member.compression() == CompressionMethod::Stored;
            ensure!(is_plain, Unsupported, "its tensors were compressed after PyTorch saved them");
            storages.extend(member.data_start().map(|start| (key.into(), start..start.saturating_add(member.size()))));
        }
    }
    let views = views.ok_or_else(|| error!(Format, "not a file that PyTorch saved: the archive has no data.pkl"))?;
    Ok(Contents { views, storages })
}

/// Five pickles, and then each storage after the count of its elements.
fn read_pickles(source: &Source) -> Result<Contents> {
    let failed = |cause| Error::io("read", &source.path, cause);
    let file = source.lock();
    let mut input = BufReader::new(&*file);
    input.rewind().map_err(failed)?;
    let mut next = || Pickle::read(&mut input);
    let [_magic, _version, machine, tensors, order] = [next()?, next()?, next()?, next()?, next()?];
    if let Object::Dict(facts) = machine.get(machine.root) {
        let says_big = |&[key, value]: &[_; 2]| {
            machine.text(key) == Some("little_endian") && matches!(machine.get(value), Object::Bool(false))
        };
        if facts.as_chunks().0.iter().any(says_big) {
            return Err(big_endian());
        }
    }

    let views = views::read(&tensors)?;
    let sizes: HashMap<&str, usize> = views.iter().map(|view| (&*view.storage, view.dtype.size())).collect();
    let mut position = input.stream_position().map_err(failed)?;
    drop(file);
    let mut storages = HashMap::new();
    for &key in order.sequence(order.root).unwrap_or_default() {
        let Some((&key, &size)) = order.text(key).and_then(|key| sizes.get_key_value(key)) else {
            bail!(Unsupported, "it holds tensors outside any dict")
        };
        if position.saturating_add(8) > source.length {
            break;
        }
        let mut count = [0; 8];
        source.read_at(position, &mut count)?;
        let start = position + 8;
        position = start.saturating_add(u64::from_le_bytes(count).saturating_mul(size as u64));
        storages.insert(key.into(), start..position);
    }
    Ok(Contents { views, storages })
}
