//! A file's text, one line at a time, so that every reader above it knows its line.
//!
//! Each kind of line end becomes `\n`, and the last line always has one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// A longer line comes in pieces.
const PIECE: usize = 1 << 16;

pub struct Source {
    bytes: io::Bytes<BufReader<DecodeReaderBytes<File, Vec<u8>>>>,
    piece: Vec<u8>,
    taken: usize,
    /// The last byte that came from the file.
    last: u8,
    pub line: u64,
    /// Whether a reader has asked for more than the file has.
    pub has_ended: bool,
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let bytes = BufReader::new(text).bytes();
        Ok(Self { bytes, piece: Vec::new(), taken: 0, last: b'\n', line: 0, has_ended: false })
    }

    /// Where the last byte that was looked at is, for a message.
    pub fn place(&self) -> String {
        format!("line {}", self.line)
    }

    /// Empty only at the end of the file.
    pub fn rest_of_line(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.piece.len() {
            self.take_piece()?;
        }
        Ok(&self.piece[self.taken..])
    }

    pub fn skip_line(&mut self) {
        self.taken = self.piece.len();
    }

    fn take_piece(&mut self) -> io::Result<()> {
        let starts_line = self.piece.last().is_none_or(|&it| it == b'\n');
        self.piece.clear();
        self.taken = 0;
        while self.piece.len() < PIECE && self.piece.last() != Some(&b'\n') {
            let before = self.last;
            match self.bytes.next().transpose()? {
                Some(byte) => self.last = byte,
                None if matches!(before, b'\r' | b'\n') => break,
                None => self.last = b'\n',
            }
            match (before, self.last) {
                (b'\r', b'\n') => {}
                (_, b'\r') => self.piece.push(b'\n'),
                (_, byte) => self.piece.push(byte),
            }
        }
        self.has_ended = self.piece.is_empty();
        self.line += u64::from(starts_line && !self.has_ended);
        Ok(())
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.rest_of_line()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Source {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.rest_of_line()
    }

    fn consume(&mut self, count: usize) {
        self.taken += count;
    }
}
