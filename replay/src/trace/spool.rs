//! Sorts requests in a temporary file, since a trace may be far larger than what is in flight.
//!
//! Requests collect in memory until they fill a *run*, which is then sorted and written. A reader
//! merges the runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

use super::request::Request;

/// The memory that a run takes while it collects.
const RUN_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 1 << 11;
pub const MAX_NAME_BYTES: usize = 1024;

pub struct Spool {
    file: File,
    length: u64,
    /// Where each run starts, and how many requests it has.
    runs: Vec<(u64, usize)>,
    collected: Vec<Request>,
    collected_bytes: usize,
}

impl Spool {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().with_context(cannot_write)?;
        Ok(Self { file, length: 0, runs: Vec::new(), collected: Vec::new(), collected_bytes: 0 })
    }

    pub fn add(&mut self, request: Request) -> Result<()> {
        self.collected_bytes +=
            size_of::<Request>() + size_of_val(&*request.prefix_ids) + request.tenant.len();
        self.collected.push(request);
        if self.collected_bytes >= RUN_BYTES { self.flush() } else { Ok(()) }
    }

    /// Call this after the last `add`.
    pub fn flush(&mut self) -> Result<()> {
        self.collected.sort_unstable();
        let bytes =
            self.collected.iter().try_fold(Vec::new(), |all, it| postcard::to_extend(it, all))?;
        self.file.write_all_at(&bytes, self.length).with_context(cannot_write)?;
        self.runs.push((self.length, self.collected.len()));
        self.length += bytes.len() as u64;
        (self.collected, self.collected_bytes) = (Vec::new(), 0);
        Ok(())
    }

    pub fn sorted(&self) -> Result<impl Iterator<Item = Result<Request>>> {
        let open = |&(offset, left)| Run {
            bytes: BufReader::with_capacity(READ_BYTES, Cursor { file: &self.file, offset }),
            left,
        };
        let mut runs: Vec<Run> = self.runs.iter().map(open).collect();
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next()?.map(|request| Reverse((request, index))));
        }
        Ok(std::iter::from_fn(move || {
            let Reverse((request, index)) = heads.pop()?;
            let next = runs[index].next();
            Some(
                next.map(|next| heads.extend(next.map(|it| Reverse((it, index)))))
                    .map(|()| request),
            )
        }))
    }
}

fn cannot_write() -> String {
    let folder = std::env::temp_dir();
    format!("cannot write a temporary file in {}; name another folder in TMPDIR", folder.display())
}

struct Run<'a> {
    bytes: BufReader<Cursor<'a>>,
    left: usize,
}

impl Run<'_> {
    fn next(&mut self) -> Result<Option<Request>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let name = &mut [0; MAX_NAME_BYTES][..];
        let read = postcard::from_io((&mut self.bytes, name));
        Ok(Some(read.context("cannot read the temporary file")?.0))
    }
}

/// Reads a file from a position of its own.
struct Cursor<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}
