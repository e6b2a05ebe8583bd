//! Fetching a file's bytes: resumed where a connection breaks, and checked at the end.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use sha2::{Digest, Sha256};

use super::http::{Response, header};
use super::remote::{Entry, Remote};
use super::retry::{Backoff, Setback};
use crate::error::{Error, Result, ensure, error};

pub(super) struct Download<'a> {
    remote: &'a Remote,
    entry: &'a Entry,
    file: &'a mut File,
    /// The count and the hash of the bytes in the file.
    done: u64,
    hash: Sha256,
}

impl<'a> Download<'a> {
    pub(super) fn new(remote: &'a Remote, entry: &'a Entry, file: &'a mut File) -> Download<'a> {
        Download { remote, entry, file, done: 0, hash: Sha256::new() }
    }

    /// Fills the file, and reports the count of bytes as it grows.
    pub(super) fn run(mut self, report: &dyn Fn(u64)) -> Result<()> {
        let mut backoff = Backoff::default();
        let mut furthest = 0;
        while let Err(setback) = self.attempt(report) {
            // A poor connection may break any number of times, so long as it gains ground.
            if self.done > furthest {
                furthest = self.done;
                backoff = Backoff::default();
            }
            backoff.wait(setback)?;
        }
        self.check_hash()
    }

    fn attempt(&mut self, report: &dyn Fn(u64)) -> Result<(), Setback> {
        let response = self.remote.get(self.entry, self.done)?;
        if response.status() != 206 {
            self.start_again().map_err(|cause| self.unwritable(cause))?;
        } else if range_start(&response) != Some(self.done) {
            let error = self.interrupted("the server sent another part than the one asked for");
            self.start_again().map_err(|cause| self.unwritable(cause))?;
            return Err(Setback::passing(error));
        }
        let mut body = response.into_body().into_reader();
        let mut buffer = vec![0; 1 << 18];
        loop {
            match body.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => self.append(&buffer[..count])?,
                Err(_) if self.entry.size == Some(self.done) => break,
                Err(cause) => return Err(Setback::passing(self.interrupted(&cause.to_string()))),
            }
            report(self.done);
        }
        match self.entry.size {
            Some(size) if self.done < size => Err(Setback::passing(self.interrupted(&format!("the file has {size}")))),
            _ => Ok(()),
        }
    }

    fn start_again(&mut self) -> io::Result<()> {
        self.done = 0;
        self.hash = Sha256::new();
        self.file.set_len(0)?;
        self.file.rewind()
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.done += bytes.len() as u64;
        let size = self.entry.size.unwrap_or(u64::MAX);
        ensure!(self.done <= size, Network, "the download of {} is corrupt: it exceeds {size} bytes", self.what());
        self.hash.update(bytes);
        self.file.write_all(bytes).map_err(|cause| self.unwritable(cause))
    }

    fn check_hash(self) -> Result<()> {
        let Some(stated) = self.entry.sha256() else { return Ok(()) };
        let what = self.what();
        let found: String = self.hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        ensure!(
            found.eq_ignore_ascii_case(stated),
            Network,
            "the download of {what} is corrupt, and was not kept: its SHA-256 is {found}, not {stated}"
        );
        Ok(())
    }

    fn what(&self) -> String {
        self.remote.describe(&self.entry.name)
    }

    fn interrupted(&self, cause: &str) -> Error {
        error!(Network, "the download of {} was interrupted after {} bytes: {cause}", self.what(), self.done)
    }

    fn unwritable(&self, cause: io::Error) -> Error {
        error!(Io, "cannot write {} to the cache: {cause}", self.what())
    }
}

/// From `Content-Range: bytes START-END/SIZE`.
fn range_start(response: &Response) -> Option<u64> {
    header(response, "content-range")?.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
}
