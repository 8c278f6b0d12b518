//! The times in one file: numbers of some unit, or dates in the usual spellings.

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use clap::ValueEnum;

use super::number::{self, DecimalMark};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Unit {
    Days,
    #[value(alias = "sec", alias = "seconds")]
    S,
    #[value(alias = "milliseconds")]
    Ms,
    #[value(alias = "µs", alias = "microseconds")]
    Us,
    #[value(alias = "nanoseconds")]
    Ns,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Times of different kinds cannot be compared.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Local,
    Zoned,
}

const DATES: [&str; 8] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%a, %d %B %Y",
];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];

pub struct Times {
    order: Option<DateOrder>,
    kind: Option<Kind>,
    /// The first date, and whether it could be read in both orders. Only differences matter, so
    /// that does no harm while all rows have this date.
    first_date: Option<(NaiveDate, bool)>,
}

impl Times {
    pub fn new(order: Option<DateOrder>) -> Self {
        Self { order, kind: None, first_date: None }
    }

    /// Nanoseconds, rounded to a microsecond so that every spelling of a time gives the same.
    /// `unit` gives the unit of a number.
    pub fn parse(
        &mut self,
        text: &str,
        mark: Option<DecimalMark>,
        unit: impl FnOnce(f64) -> Result<Unit>,
    ) -> Result<i64> {
        let (kind, micros) = if text.contains(':') {
            self.date_and_time(text)?
        } else {
            ensure!(text.contains(|it: char| it.is_ascii_digit()), "is not a time");
            ensure!(
                !text.chars().skip(1).any(|it| "/-".contains(it)) || text.contains(['e', 'E']),
                "has no time of day"
            );
            let number = number::parse(text, mark)?;
            let micros = match unit(number)? {
                Unit::Days => number * 86400e6,
                Unit::S => number * 1e6,
                Unit::Ms => number * 1e3,
                Unit::Us => number,
                Unit::Ns => number / 1e3,
            };
            (Kind::Number, micros.round() as i64)
        };
        match (*self.kind.get_or_insert(kind), kind) {
            (first, kind) if first == kind => {}
            (Kind::Number, _) | (_, Kind::Number) => bail!("mixes numbers and dates in one trace"),
            _ => bail!("mixes times with and without a time zone in one trace"),
        }
        micros.checked_mul(1000).context("is more than 292 years from 1970; is its unit right?")
    }

    fn date_and_time(&mut self, text: &str) -> Result<(Kind, i64)> {
        let hour =
            text[..text.find(':').unwrap_or(0)].trim_end_matches(|it: char| it.is_ascii_digit());
        let (date, time) = text.split_at(hour.len());
        let date = date.trim_end_matches([' ', 'T', 't', ',', '_']);
        ensure!(
            !date.is_empty(),
            "has no date. A spreadsheet saves only what it shows: format the column as yyyy-mm-dd hh:mm:ss.000"
        );
        let date = self.date(date)?;
        let time = time.replace(',', ".");
        let formats = ["%I:%M:%S%.f %p", "%H:%M:%S%.f"];
        let Some((time, zone)) =
            formats.iter().find_map(|it| NaiveTime::parse_and_remainder(&time, it).ok())
        else {
            ensure!(
                time.matches(':').count() > 1,
                "has no seconds. A spreadsheet saves only what it shows: format the column as yyyy-mm-dd hh:mm:ss.000"
            );
            bail!("has no valid time of day");
        };
        let local = NaiveDateTime::new(date, time).and_utc();
        let micros =
            local.timestamp_micros() + i64::from(local.timestamp_subsec_nanos() % 1000 >= 500);
        match zone.trim() {
            "" => Ok((Kind::Local, micros)),
            "UTC" | "GMT" => Ok((Kind::Zoned, micros)),
            zone => {
                let midnight =
                    DateTime::parse_from_str(&format!("1970-01-01 00:00 {zone}"), "%F %R %#z");
                let midnight = midnight
                    .ok()
                    .context("has a time zone that is not Z, UTC or an offset such as +01:00")?;
                Ok((Kind::Zoned, micros + midnight.timestamp_micros()))
            }
        }
    }

    fn date(&mut self, text: &str) -> Result<NaiveDate> {
        // A year must have four digits, or 16/11/23 would be in the year 16.
        let parse = |formats: &[&str]| {
            let dates = formats.iter().filter_map(|it| NaiveDate::parse_from_str(text, it).ok());
            dates.into_iter().find(|it| chrono::Datelike::year(it) >= 1000)
        };
        let mut is_ambiguous = false;
        let date =
            parse(&DATES).or_else(|| match (self.order, parse(&DAY_FIRST), parse(&MONTH_FIRST)) {
                (Some(DateOrder::DayFirst), date, _) | (Some(DateOrder::MonthFirst), _, date) => {
                    date
                }
                (None, Some(one), Some(other)) => {
                    is_ambiguous = one != other;
                    Some(one)
                }
                (None, day_first, month_first) => {
                    self.order = day_first
                        .and(Some(DateOrder::DayFirst))
                        .or(month_first.and(Some(DateOrder::MonthFirst)));
                    day_first.or(month_first)
                }
            });
        let date =
            date.context("has no valid date with a year of four digits, such as 2024-01-31")?;
        let (first, first_is_ambiguous) = *self.first_date.get_or_insert((date, is_ambiguous));
        ensure!(
            !(is_ambiguous || first_is_ambiguous)
                || (date, is_ambiguous) == (first, first_is_ambiguous),
            "needs --date-order day-first or --date-order month-first, since a date could be either"
        );
        Ok(date)
    }
}
