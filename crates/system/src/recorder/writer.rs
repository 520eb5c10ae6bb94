//! Appends records to a recording, and thins it out when it is full.

use std::ffi::{CString, OsStr};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Instant;

use nmt_model::recording::frame::{self, HEAD_LEN, Head, Record, SIGNATURE_LEN};
use nmt_model::recording::{Start, codec, retention};

use super::claim::{Place, claim};
use super::folder::{Folder, Held, Identity};
use super::predecessors::Ending;
use super::sink::{KEPT_FOR_FAILURES, SharedSink, Sink, file_size_limit};
use super::{MAX_BRIEF_LEN, MIN_FILE_BYTES, Options};

pub struct Writer {
    place: Place,
    start: Start,
    sink: SharedSink,
    /// The size at which the file is full.
    capacity: u64,
}

impl Writer {
    /// Makes the file and writes `start`. Times in it count from `started`.
    pub fn create(options: &Options, start: &Start, started: Instant) -> io::Result<Writer> {
        let limit = options.max_bytes.min(file_size_limit());
        if limit < MIN_FILE_BYTES {
            return Err(io::Error::other(format!(
                "the process may write files of only {limit} bytes"
            )));
        }
        let (place, file) = claim(options, start)?;
        let mut sink = Sink::new(file, c_path(&place.folder, &place.name)?, 0, limit, started);
        let sink = sink
            .append(&[&frame::signature()[..], &codec::start(start).bytes].concat())
            .and_then(|()| SharedSink::new(sink))
            .inspect_err(|_| drop(place.folder.remove(&place.name)))?;
        let capacity = limit - KEPT_FOR_FAILURES - MAX_BRIEF_LEN.min(limit / 16);
        Ok(Writer { place, start: start.clone(), sink, capacity })
    }

    pub fn path(&self) -> PathBuf {
        self.place.folder.path.join(&self.place.name)
    }

    pub fn largest_record(&self) -> u64 {
        retention::largest_record(self.capacity)
    }

    /// After an error the file is as it was, and the next call may succeed.
    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        let len = record.bytes.len() as u64;
        if len > self.largest_record() {
            return Err(io::Error::other(format!(
                "a record of {len} bytes takes more than an eighth of the size that the file may have"
            )));
        }
        if self.sink.with(|sink| Ok(sink.len))? + len > self.capacity {
            self.place.folder.regain()?;
            let Place { folder, family, .. } = &self.place;
            let partial = family.unused_name(folder, &self.start, Ending::Partial)?;
            self.thin_into(&partial).inspect_err(|_| drop(self.place.folder.remove(&partial)))?;
        }
        self.sink.with(|sink| sink.append(&record.bytes))
    }

    /// Copies the records that stay to a new file, and puts that in the old one's place.
    fn thin_into(&mut self, partial: &OsStr) -> io::Result<()> {
        let (old, copied, identity) = self.sink.with(|sink| {
            Ok((
                Held::lasting(sink.open_file()?.try_clone()?)?,
                sink.final_len(),
                sink.file.identity(),
            ))
        })?;
        let Place { folder, family, name } = &mut self.place;
        let new = folder.create(partial)?;
        new.get()?.write_all(&frame::signature())?;
        for range in ranges_that_stay(&old, copied, self.capacity)? {
            copy(&old, range, &new)?;
        }
        // Without this, a power cut after the rename could cost the whole history.
        new.get()?.sync_data()?;

        // If the file was moved away and its name has been taken since, that is not ours to replace.
        if folder.stat(name)?.is_some_and(|there| Identity::of(&there) != identity) {
            *name = family.unused_name(folder, &self.start, Ending::Recording)?;
        }
        let path = c_path(folder, name)?;
        let replaced = self.sink.with(|sink| {
            // A failure may have been written meanwhile.
            copy(&old, copied..sink.len, &new)?;
            let len = new.get()?.metadata()?.len();
            folder.rename(partial, name)?;
            Ok(std::mem::replace(sink, Sink::new(new, path, len, sink.limit, sink.started)))
        });
        replaced.map(drop)
    }
}

fn c_path(folder: &Folder, name: &OsStr) -> io::Result<CString> {
    Ok(CString::new(folder.path.join(name).into_os_string().into_encoded_bytes())?)
}

/// The parts of the first `len` bytes of `file` that [`retention`] keeps, neighbours merged.
fn ranges_that_stay(file: &Held, len: u64, capacity: u64) -> io::Result<Vec<Range<u64>>> {
    let mut heads = Vec::new();
    let mut offset = SIGNATURE_LEN as u64;
    while offset < len {
        let mut bytes = [0; HEAD_LEN];
        let head = file.read_exact_at(&mut bytes, offset).ok().and_then(|()| Head::parse(&bytes));
        let head = head.ok_or_else(|| io::Error::other("something else has changed the file"))?;
        heads.push(head);
        offset += head.record_len();
    }

    let mut ranges: Vec<Range<u64>> = Vec::new();
    let mut start = SIGNATURE_LEN as u64;
    for (head, stays) in heads.iter().zip(retention::choose(&heads, capacity)) {
        let end = start + head.record_len();
        match ranges.last_mut() {
            Some(last) if stays && last.end == start => last.end = end,
            _ if stays => ranges.push(start..end),
            _ => {}
        }
        start = end;
    }
    Ok(ranges)
}

/// It does not allocate.
fn copy(from: &Held, range: Range<u64>, to: &Held) -> io::Result<()> {
    let mut buffer = [0; 32 << 10];
    for offset in range.clone().step_by(buffer.len()) {
        let len = (range.end - offset).min(buffer.len() as u64) as usize;
        from.read_exact_at(&mut buffer[..len], offset)?;
        to.get()?.write_all(&buffer[..len])?;
    }
    Ok(())
}
