//! Reads a trace once, and gives its requests in order of time as often as they are wanted.
//!
//! The content decides the format, and the file's name does not. A file that is ambiguous or wrong
//! is refused with its line and the cause. Requests are kept in a temporary file, so the memory
//! that a trace takes grows only with the names of its tenants.
//!
//! | File | Job |
//! |---|---|
//! | `source` | bytes as lines of text, with their numbers |
//! | `table`, `objects` | the rows of a CSV file, and the objects of a JSON file |
//! | `columns`, `rows` | what a column's name means, and the request in a row or an object |
//! | `number`, `time` | the ways to spell those |
//! | `recording` | the events that a generator has recorded |
//! | `request`, `spool` | a request, and the file in which requests are sorted |

mod columns;
mod number;
mod objects;
mod recording;
mod request;
mod rows;
mod source;
mod spool;
mod table;
mod time;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

pub use recording::{Recording, StepSample};
pub use request::Request;
pub use rows::Dialect;

use rows::Rows;
use source::Source;
use spool::Spool;

/// The header is looked for in so many lines.
const MOST_LINES_ABOVE: usize = 100;

pub struct Trace {
    spool: Spool,
    pub totals: Totals,
    /// The tokens for which each of a request's `prefix_ids` stands.
    pub prefix_tokens: u32,
    pub recording: Option<Recording>,
    /// What the file had that a replay leaves out.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Totals {
    pub requests: u64,
    /// The count of each tenant's requests.
    pub tenants: BTreeMap<String, u64>,
    pub least_urgent_level: u32,
    pub longest_answer: u32,
    /// Requests whose answers have no known length.
    pub unanswered: u64,
    answer_tokens: u64,
}

impl Totals {
    pub fn mean_answer(&self) -> u32 {
        self.answer_tokens.div_ceil((self.requests - self.unanswered).max(1)).max(1) as u32
    }

    fn add(&mut self, request: &Request) {
        self.requests += 1;
        *self.tenants.entry(request.tenant.clone()).or_default() += 1;
        self.least_urgent_level = self.least_urgent_level.max(request.level);
        self.unanswered += u64::from(request.answer_tokens.is_none());
        let answer = request.answer_tokens.unwrap_or(0);
        self.longest_answer = self.longest_answer.max(answer);
        self.answer_tokens += u64::from(answer);
    }
}

impl Trace {
    /// `on_step` gets each step of a recording.
    pub fn read(path: &Path, dialect: Dialect, on_step: impl FnMut(StepSample)) -> Result<Self> {
        let read = || {
            let mut source = Source::open(path)?;
            let mut trace = Self {
                spool: Spool::new()?,
                totals: Totals::default(),
                prefix_tokens: dialect.hash_id_tokens,
                recording: None,
                notes: Vec::new(),
            };
            trace.read_from(&mut source, dialect, on_step)?;
            trace.spool.flush()?;
            ensure!(trace.totals.requests > 0, "the trace has no requests");
            Ok(trace)
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn requests(&self) -> Result<impl Iterator<Item = Result<Request>>> {
        self.spool.sorted()
    }

    fn read_from(
        &mut self,
        source: &mut Source,
        dialect: Dialect,
        on_step: impl FnMut(StepSample),
    ) -> Result<()> {
        let mut rows = Rows::new(dialect);
        let mut add = |request| {
            self.totals.add(&request);
            self.spool.add(request)
        };
        match find_start(source)? {
            Start::Table(header, above) => table::read(source, &header, &above, &mut rows, add)?,
            Start::Objects => {
                let first = objects::next(source)?.context("the trace has no requests")?;
                if recording::is_header(&first) {
                    let recording = recording::read(source, &first, &mut add, on_step)?;
                    self.prefix_tokens = recording.prefix_tokens;
                    self.recording = Some(recording);
                } else {
                    objects::read_rows(source, first, &mut rows, add)?;
                }
            }
        }
        self.notes.extend(rows.notes());
        Ok(())
    }
}

enum Start {
    /// With the lines above the header.
    Table(table::Header, Vec<Vec<u8>>),
    Objects,
}

/// Skips a title or a comment, up to a table's header or the first JSON object.
fn find_start(source: &mut Source) -> Result<Start> {
    let mut above: Vec<Vec<u8>> = Vec::new();
    while above.len() < MOST_LINES_ABOVE {
        let line = source.rest_of_line()?.to_vec();
        if line.is_empty() {
            break;
        }
        ensure!(!line.contains(&0), "this is not text. Unpack it, or save it as CSV in UTF-8");
        if objects::starts_object(&line) {
            if let Some(index) = above.iter().position(|it| objects::has_member(it)) {
                bail!("line {}: this is part of a JSON object, but has no start", index + 1);
            }
            return Ok(Start::Objects);
        }
        source.skip_line();
        if let Some(header) = table::Header::find(&line).with_context(|| source.place())? {
            return Ok(Start::Table(header, above));
        }
        above.push(line);
    }
    ensure!(above.iter().any(|it| !it.trim_ascii().is_empty()), "the file is empty");
    Err(table::why_no_header(&above))
}
