//! Text that Weir hands out, and the ways in which users' names and times are written into it.

use std::fmt::{self, Arguments, Display, Formatter, Write};

use crate::error::{Result, Status};

/// A string whose growth may fail. The failure is kept until `finish`, so writers need not check.
#[derive(Default)]
pub struct Text {
    string: String,
    is_cut: bool,
}

impl Text {
    /// What `write!` calls.
    pub fn write_fmt(&mut self, arguments: Arguments<'_>) {
        self.is_cut |= fmt::write(&mut Growth(&mut self.string), arguments).is_err();
    }

    pub fn append(&mut self, other: &Self) {
        write!(self, "{}", other.string);
        self.is_cut |= other.is_cut;
    }

    pub fn finish(self) -> Result<String> {
        if self.is_cut {
            return Err(Status::OutOfMemory.because(c"no memory is left for the text"));
        }
        Ok(self.string)
    }
}

struct Growth<'a>(&'a mut String);

impl Write for Growth<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // One more, for the terminator that C needs.
        self.0.try_reserve(text.len() + 1).map_err(|_| fmt::Error)?;
        self.0.push_str(text);
        Ok(())
    }
}

/// A user's text, written so that it stays text.
pub enum Escaped<'a> {
    /// Inside a JSON string.
    Json(&'a str),
    /// Inside a Prometheus label value.
    Label(&'a str),
    /// On one line of a terminal or a log.
    Line(&'a str),
}

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (Self::Json(text) | Self::Label(text) | Self::Line(text)) = self;
        text.chars().try_for_each(|letter| match (self, letter) {
            (_, '\n') => out.write_str("\\n"),
            (Self::Json(_) | Self::Label(_), '"' | '\\') => write!(out, "\\{letter}"),
            (Self::Json(_) | Self::Line(_), _) if letter.is_control() => {
                write!(out, "\\u{:04x}", u32::from(letter))
            }
            _ => out.write_char(letter),
        })
    }
}

/// A count of units of ten to the power of minus `.1`, written exactly.
pub struct Decimal(pub u128, pub u32);

impl Display for Decimal {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self(mut units, mut places) = *self;
        while places > 0 && units % 10 == 0 {
            (units, places) = (units / 10, places - 1);
        }
        let one = 10u128.pow(places);
        match places as usize {
            0 => write!(out, "{units}"),
            width => write!(out, "{}.{:0width$}", units / one, units % one),
        }
    }
}

/// Nanoseconds, as people read them.
pub struct Age(pub u64);

impl Display for Age {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.0 / 1_000_000 {
            millis @ ..1000 => write!(out, "{millis} ms"),
            millis => write!(out, "{}.{} s", millis / 1000, millis / 100 % 10),
        }
    }
}
