//! Makes a request from a row of a public trace. A JSON object is a row too, whose keys are columns.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use unicode_normalization::UnicodeNormalization;

use super::columns::{Column, Columns};
use super::number::{DecimalMark, whole};
use super::request::{MAX_LEVEL, Request};
use super::spool::MAX_NAME_BYTES;
use super::time::{DateOrder, Times, Unit};
use crate::settings::MAX_SEQUENCE_TOKENS;
use crate::units::positive_count;

const MOST_UNKNOWN_NAMES: usize = 10;
/// So many characters of a bad value are shown.
const SHOWN: usize = 60;

/// What a file may not say about itself.
#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Reading the trace", about = None, long_about = None)]
pub struct Dialect {
    /// The unit of times that are numbers [default: that of a Unix time, or Mooncake's ms]
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<Unit>,
    /// How to read 01/02/2024
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// How to read 1.234 and 1,234
    #[arg(long, value_name = "MARK")]
    pub decimal_mark: Option<DecimalMark>,
    /// The tokens for which each of the hash_ids stands
    #[arg(long, value_name = "N", value_parser = positive_count, default_value = "512")]
    pub hash_id_tokens: u32,
}

pub struct Rows {
    pub dialect: Dialect,
    times: Times,
    usual_unit: Option<(Unit, bool)>,
    unknown: BTreeSet<String>,
}

impl Rows {
    pub fn new(dialect: Dialect) -> Self {
        let times = Times::new(dialect.date_order);
        Self { dialect, times, usual_unit: None, unknown: BTreeSet::new() }
    }

    /// Call this with each new set of columns.
    pub fn meet(&mut self, columns: &Columns) -> Result<()> {
        let room = MOST_UNKNOWN_NAMES.saturating_sub(self.unknown.len());
        self.unknown.extend(columns.unknown().take(room).map(|name| quote(name)));
        columns.check()
    }

    /// Names what was assumed, and what was not read. A misspelt `tenant` would otherwise go
    /// unnoticed.
    pub fn notes(self) -> impl Iterator<Item = String> {
        let names = Vec::from_iter(self.unknown).join(", ");
        let unused = (!names.is_empty()).then(|| format!("these columns were not used: {names}"));
        let unix = self.usual_unit.filter(|it| it.1).and_then(|it| it.0.to_possible_value());
        let unix = unix.map(|unit| {
            format!("times are read as {} since 1970; --time-unit changes that", unit.get_name())
        });
        unused.into_iter().chain(unix)
    }

    /// `cell` gives the text under the name at an index.
    pub fn request(
        &mut self,
        columns: &Columns,
        cell: impl Fn(usize) -> Result<String>,
    ) -> Result<Request> {
        let Dialect { decimal_mark: mark, hash_id_tokens, time_unit, .. } = self.dialect;
        let row = Row { columns, cell };
        let unit = |number| {
            let given = time_unit.or(columns.time_unit);
            given.map_or_else(|| usual_unit(number, columns, &mut self.usual_unit), Ok)
        };
        let length = |least| {
            move |text: &str| Ok(whole(text, mark, least, MAX_SEQUENCE_TOKENS.into())? as u32)
        };

        let time = row.required(Column::Time, |text| self.times.parse(text, mark, unit))?;
        let prompt_tokens = row.required(Column::Prompt, length(1))?;
        let answer_tokens = row.required(Column::Answer, length(0))?;
        let prefix_ids = row
            .optional(Column::HashIds, |it| hash_ids(it, prompt_tokens, hash_id_tokens))?
            .unwrap_or_default();
        let level = row.optional(Column::Level, |it| whole(it, mark, 1, MAX_LEVEL.into()))?;
        // Sorted by their lengths, simultaneous requests would arrive shortest first.
        let scrambled = (u64::from(prompt_tokens) << 25 | u64::from(answer_tokens))
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Ok(Request {
            time,
            tie_break: if prefix_ids.is_empty() { scrambled } else { 0 },
            prefix_ids,
            prompt_tokens,
            answer_tokens: Some(answer_tokens),
            has_end_token: answer_tokens == 0,
            tenant: row.optional(Column::Tenant, tenant)?.unwrap_or_default(),
            level: level.unwrap_or(0) as u32,
            ..Request::default()
        })
    }
}

struct Row<'a, F> {
    columns: &'a Columns,
    cell: F,
}

impl<F: Fn(usize) -> Result<String>> Row<'_, F> {
    fn optional<T>(
        &self,
        column: Column,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(index) = self.columns.place(column) else { return Ok(None) };
        let name = &self.columns.names[index];
        let text = (self.cell)(index).with_context(|| name.clone())?;
        let text = text.trim();
        (!text.is_empty())
            .then(|| parse(text).map_err(|why| bad_value(name, text, why)))
            .transpose()
    }

    fn required<T>(&self, column: Column, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let name = || self.columns.place(column).map_or("", |index| &self.columns.names[index]);
        self.optional(column, parse)?.with_context(|| format!("{} has no value", name()))
    }
}

/// `why` is what the value does wrong, such as "is not a number".
pub fn bad_value(name: &str, text: &str, why: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!("{name} {} {why}", quote(text))
}

fn quote(text: &str) -> String {
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The unit in which a number is a time between 2001 and 2096, counted from 1970.
fn unix_unit(number: f64) -> Option<Unit> {
    let units = [(Unit::S, 1.0), (Unit::Ms, 1e3), (Unit::Us, 1e6), (Unit::Ns, 1e9)];
    units.into_iter().find(|it| (1e9..4e9).contains(&(number / it.1))).map(|it| it.0)
}

/// The unit of a time that names none, and whether it is a Unix time. Mooncake counts milliseconds
/// from its start. All the times of a file must agree, so `first` keeps the first one's answer.
fn usual_unit(number: f64, columns: &Columns, first: &mut Option<(Unit, bool)>) -> Result<Unit> {
    let mooncakes = (columns.are_mooncakes() && number < 1e9).then_some((Unit::Ms, false));
    let found = mooncakes.or(unix_unit(number).map(|unit| (unit, true)));
    let agreed = found.filter(|found| first.get_or_insert(*found) == found);
    Ok(agreed.context("has no unit; give --time-unit days, s, ms, us or ns")?.0)
}

fn hash_ids(text: &str, prompt_tokens: u32, tokens_each: u32) -> Result<Vec<u64>> {
    let words = text.split(['[', ']', ',', ';', ' ', '"']).filter(|it| !it.is_empty());
    let id = |word: &str| {
        let id = whole(word.trim_start_matches('-'), Some(DecimalMark::Point), 0, u64::MAX);
        let id = id.map_err(|why| bad_value("has an id, where", word, why))?;
        Ok(if word.starts_with('-') { id.wrapping_neg() } else { id })
    };
    let ids = words.map(id).collect::<Result<Vec<_>>>()?;
    let (least, most) = (prompt_tokens / tokens_each, prompt_tokens.div_ceil(tokens_each));
    ensure!(
        ids.is_empty() || (least as usize..=most as usize).contains(&ids.len()),
        "has {} ids, but a prompt of {prompt_tokens} tokens needs {most} of {tokens_each} tokens \
         each; give their size with --hash-id-tokens",
        ids.len()
    );
    Ok(ids)
}

fn tenant(text: &str) -> Result<String> {
    let name: String = text.nfc().collect();
    ensure!(name.len() <= MAX_NAME_BYTES, "is longer than {MAX_NAME_BYTES} bytes");
    Ok(name)
}
