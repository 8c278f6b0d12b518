//! What the name of a column, or the key of a JSON object, means.

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::time::Unit;

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Time,
    Prompt,
    Answer,
    HashIds,
    Tenant,
    Level,
}

use Column::*;

pub const REQUIRED: [Column; 3] = [Time, Prompt, Answer];

/// In the order of `Column`. Letter case, spaces and punctuation make no difference.
const NAMES: [(Column, &[&str]); 6] = [
    (Time, &["TIMESTAMP", "time", "arrival_time"]),
    (Prompt, &["ContextTokens", "input_length", "input_tokens", "prompt_tokens"]),
    (Answer, &["GeneratedTokens", "output_length", "output_tokens", "completion_tokens"]),
    (HashIds, &["hash_ids"]),
    (Tenant, &["tenant", "tenant_id"]),
    (Level, &["level"]),
];

impl Column {
    pub fn spellings(self) -> String {
        NAMES[self as usize].1.join(" or ")
    }
}

/// The meaning of some names.
#[derive(Default)]
pub struct Columns {
    pub names: Vec<String>,
    /// For each `Column`, the index of its name.
    places: [Option<usize>; NAMES.len()],
    /// The unit that the time's name ends in, as in `timestamp_ms`.
    pub time_unit: Option<Unit>,
    /// Two names that mean the same.
    twins: Option<(usize, usize)>,
}

impl Columns {
    pub fn new(names: Vec<String>) -> Self {
        let mut columns = Self::default();
        for (index, name) in names.iter().enumerate() {
            let name = name.trim_end_matches(|it: char| !it.is_alphanumeric());
            let with_unit =
                name.rsplit_once(|it: char| !it.is_alphanumeric()).and_then(|(rest, unit)| {
                    Unit::from_str(unit, true).ok().filter(|_| meaning(rest) == Some(Time))
                });
            columns.time_unit = columns.time_unit.or(with_unit);
            let Some(column) = with_unit.map(|_| Time).or(meaning(name)) else { continue };
            let earlier = columns.places[column as usize].replace(index);
            columns.twins = columns.twins.or(earlier.map(|earlier| (earlier, index)));
        }
        Self { names, ..columns }
    }

    pub fn place(&self, column: Column) -> Option<usize> {
        self.places[column as usize]
    }

    pub fn missing(&self) -> impl Iterator<Item = Column> {
        REQUIRED.into_iter().filter(|&it| self.place(it).is_none())
    }

    pub fn check(&self) -> Result<()> {
        if let Some(column) = self.missing().next() {
            bail!("there is no {}", column.spellings());
        }
        if let Some((first, second)) = self.twins {
            let (first, second) = (&self.names[first], &self.names[second]);
            bail!("{first:?} and {second:?} mean the same; rename the one that is not wanted");
        }
        Ok(())
    }

    pub fn unknown(&self) -> impl Iterator<Item = &String> {
        let is_unknown = |index| !self.places.contains(&Some(index));
        let all = self.names.iter().enumerate();
        all.filter(move |(index, name)| is_unknown(*index) && !name.is_empty()).map(|it| it.1)
    }

    /// Whether the lengths have Mooncake's names, whose times are milliseconds.
    pub fn are_mooncakes(&self) -> bool {
        self.place(Prompt).is_some_and(|index| is_same(&self.names[index], "input_length"))
    }
}

fn meaning(name: &str) -> Option<Column> {
    NAMES.iter().find(|(_, names)| names.iter().any(|it| is_same(name, it))).map(|it| it.0)
}

fn is_same(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|it| it.is_alphanumeric()).map(|it| it.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}
