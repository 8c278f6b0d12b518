//! Times and counts, as a user types them in a flag and reads them in a report.

pub const NANOS: f64 = 1e9;
/// About three years, in seconds. It keeps sums of nanoseconds far from overflowing.
const LONGEST_TIME: f64 = 1e8;

/// A time of 0 or more, in seconds.
pub fn time(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let per_second = match &text[number.len()..] {
        "" | "s" => 1.0,
        "ms" => 1e3,
        "us" | "µs" => 1e6,
        "ns" => 1e9,
        _ => f64::NAN,
    };
    let seconds = number.trim().parse().unwrap_or(f64::NAN) / per_second;
    let is_valid = (0.0..=LONGEST_TIME).contains(&seconds);
    is_valid.then_some(seconds).ok_or("give a time such as 2, 1.5s, 200ms or 0.09us".into())
}

pub fn positive_time(text: &str) -> Result<f64, String> {
    Some(time(text)?).filter(|&it| it * NANOS >= 1.0).ok_or("the time must be above 0".into())
}

/// A time above 0, or infinity for `none`.
pub fn time_or_none(text: &str) -> Result<f64, String> {
    if text == "none" { Ok(f64::INFINITY) } else { positive_time(text) }
}

/// A count of 0 or more. As in a model's "32k" of context, k is 1,024.
pub fn count(text: &str) -> Result<u32, String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "" => 1.0,
        "k" | "K" => 1024.0,
        "M" => 1024.0 * 1024.0,
        _ => f64::NAN,
    };
    let count = number.trim().parse().unwrap_or(f64::NAN) * unit;
    if count > f64::from(i32::MAX) {
        return Err(format!("the limit is {}", i32::MAX));
    }
    let is_valid = count >= 0.0 && count.fract() == 0.0;
    is_valid.then_some(count as u32).ok_or("give a whole number such as 4096, 32k or 1M".into())
}

pub fn positive_count(text: &str) -> Result<u32, String> {
    Some(count(text)?).filter(|&it| it > 0).ok_or("it must be at least 1".into())
}

pub fn nanos(seconds: f64) -> i64 {
    (seconds * NANOS).round() as i64
}

/// Keeps three significant digits.
pub fn round(value: f64) -> f64 {
    format!("{value:.2e}").parse().expect("a float reads what it writes")
}

pub fn show_time(seconds: f64) -> String {
    let (unit, name) = match round(seconds) {
        f64::INFINITY => return "never".into(),
        0.0 => return "0".into(),
        ..1e-3 => (1e-6, "µs"),
        ..1.0 => (1e-3, "ms"),
        ..180.0 => (1.0, "s"),
        ..10800.0 => (60.0, "min"),
        _ => (3600.0, "h"),
    };
    format!("{} {name}", round(seconds / unit))
}

pub fn show_count(count: impl Into<u64>) -> String {
    indicatif::HumanCount(count.into()).to_string()
}

pub fn show_rate(rate: f64) -> String {
    if rate >= 1000.0 { show_count(rate.round() as u64) } else { round(rate).to_string() }
}

pub fn show_share(share: f64) -> String {
    format!("{:.1} %", 100.0 * share)
}

/// `part / whole`, or 0 if there is no whole.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
