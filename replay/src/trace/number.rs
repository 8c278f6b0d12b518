//! Numbers as spreadsheets write them: `1234`, `1234.0`, `1.234E+3`, `1,234`, `1.234,0`, `1 234`.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// Without a `mark`, a number must show by itself which of `.` and `,` it uses.
pub fn parse(text: &str, mark: Option<DecimalMark>) -> Result<f64> {
    only(readings(text, mark))
}

fn readings(text: &str, mark: Option<DecimalMark>) -> [Option<f64>; 2] {
    [
        read(text, '.', ',').filter(|_| mark != Some(DecimalMark::Comma)),
        read(text, ',', '.').filter(|_| mark != Some(DecimalMark::Point)),
    ]
}

fn only(readings: [Option<f64>; 2]) -> Result<f64> {
    match readings {
        [Some(one), Some(other)] if one != other => {
            bail!("could be {one} or {other}; give --decimal-mark point or --decimal-mark comma")
        }
        [one, other] => one.or(other).context("is not a number"),
    }
}

/// A whole number from `least` to `most`. So `1.234` needs no `mark` here, but `1.000` does.
pub fn whole(text: &str, mark: Option<DecimalMark>, least: u64, most: u64) -> Result<u64> {
    // A float would lose the last digits of a long number.
    let number = match text.parse() {
        Ok(number) => number,
        Err(_) => {
            let all = readings(text, mark);
            let whole = all.map(|it| it.filter(|it| it.fract() == 0.0));
            ensure!(whole != [None; 2] || all == whole, "is not a whole number");
            let number = only(whole)?;
            ensure!(number.abs() <= 2f64.powi(53), "has lost its last digits, or is too large");
            number as i128
        }
    };
    ensure!(number >= least.into(), "must be at least {least}");
    ensure!(number <= most.into(), "must be at most {most}");
    Ok(number as u64)
}

fn read(text: &str, decimal: char, thousands: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let mut groups = whole.split([thousands, ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    let mut plain = groups.next()?.to_owned();
    let can_lead = matches!(plain.trim_start_matches('-').as_bytes(), [b'1'..=b'9', rest @ ..] if rest.len() < 3);
    for group in groups {
        if !(can_lead && group.len() == 3 && group.bytes().all(|it| it.is_ascii_digit())) {
            return None;
        }
        plain += group;
    }
    if !fraction.is_empty() {
        plain = format!("{plain}.{fraction}");
    }
    plain.parse().ok().filter(|it: &f64| it.is_finite())
}
