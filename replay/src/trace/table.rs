//! A trace in CSV, such as Azure's. The separator is the one that makes a header of some line.

use std::io::Read;

use anyhow::{Context, Error, Result, anyhow, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, Trim};

use super::columns::{Column, Columns, REQUIRED};
use super::number::DecimalMark;
use super::request::Request;
use super::rows::Rows;
use super::source::Source;

const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Header {
    separator: u8,
    cells: ByteRecord,
    columns: Columns,
}

impl Header {
    pub fn find(line: &[u8]) -> Result<Option<Self>> {
        let header = Self::best(line);
        if header.columns.missing().next().is_some() {
            return Ok(None);
        }
        header.columns.check()?;
        Ok(Some(header))
    }

    /// With the separator that leaves the fewest columns missing.
    fn best(line: &[u8]) -> Self {
        let with = |separator| {
            let cells = split(line, separator);
            let names = cells.iter().map(|it| String::from_utf8_lossy(it).into_owned());
            Self { separator, columns: Columns::new(names.collect()), cells }
        };
        let all = SEPARATORS.into_iter().map(with);
        all.min_by_key(|it| it.columns.missing().count()).expect("there are separators")
    }

    fn request(&self, cells: &ByteRecord, rows: &mut Rows) -> Result<Request> {
        ensure!(
            cells.iter().skip(self.cells.len()).all(<[u8]>::is_empty),
            "there are {} cells, but the header has {}; a value with {:?} in it needs quotes",
            cells.len(),
            self.cells.len(),
            char::from(self.separator)
        );
        rows.request(&self.columns, |index| {
            let text = std::str::from_utf8(cells.get(index).unwrap_or_default());
            let text = text.ok().context("this is not UTF-8; save the file as CSV UTF-8")?;
            // After a separator and a space, the reader leaves the quotes in.
            Ok(text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text).into())
        })
    }
}

/// Reads the rows below `header`. The lines `above` it must not be rows.
pub fn read(
    source: &mut Source,
    header: &Header,
    above: &[Vec<u8>],
    rows: &mut Rows,
    mut add: impl FnMut(Request) -> Result<()>,
) -> Result<()> {
    rows.meet(&header.columns)?;
    if header.separator == b',' {
        rows.dialect.decimal_mark.get_or_insert(DecimalMark::Point);
    }
    for (index, line) in above.iter().enumerate() {
        let request = header.request(&split(line, header.separator), &mut Rows::new(rows.dialect));
        let place = source.place();
        ensure!(request.is_err(), "line {}: a request is above the header in {place}", index + 1);
    }
    let (mut reader, mut cells) = (reader(source, header.separator), ByteRecord::new());
    loop {
        // A quoted cell may span lines, so a row is named by the line in which it starts.
        let source = reader.get_mut();
        while source.rest_of_line()? == b"\n" {
            source.skip_line();
        }
        let line = source.line;
        if !reader.read_byte_record(&mut cells)? {
            return Ok(());
        }
        // Every line has an end, so only an open quote makes the reader look past the last.
        ensure!(!reader.get_ref().has_ended, "line {line}: a quote is never closed");
        // Files that were joined repeat the header.
        if cells != header.cells && !cells.iter().all(<[u8]>::is_empty) {
            add(header.request(&cells, rows).with_context(|| format!("line {line}"))?)?;
        }
    }
}

/// Names what the likeliest of `lines` lacks.
pub fn why_no_header(lines: &[Vec<u8>]) -> Error {
    let missing = |line: &Vec<u8>| Header::best(line).columns.missing().collect::<Vec<Column>>();
    let likeliest = lines.iter().map(missing).enumerate().min_by_key(|(_, it)| it.len());
    match likeliest.filter(|(_, missing)| missing.len() < REQUIRED.len()) {
        Some((index, missing)) => {
            anyhow!("line {}: the header has no column {}", index + 1, missing[0].spellings())
        }
        None => anyhow!(
            "found no JSON object, and no header such as TIMESTAMP,ContextTokens,GeneratedTokens"
        ),
    }
}

fn reader<R: Read>(text: R, separator: u8) -> Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All).from_reader(text)
}

fn split(line: &[u8], separator: u8) -> ByteRecord {
    reader(line, separator).into_byte_records().next().and_then(Result::ok).unwrap_or_default()
}
