//! The objects of a JSON file: one on each line, or spread over lines, or in one array.

use std::io::BufRead;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Deserializer, Map, Value};

use super::columns::Columns;
use super::number::DecimalMark;
use super::request::Request;
use super::rows::Rows;
use super::source::Source;

pub type Object = Map<String, Value>;

pub fn starts_object(line: &[u8]) -> bool {
    line.get(filler(line)) == Some(&b'{')
}

/// Whether a line has a key with its colon, as a title would not.
pub fn has_member(line: &[u8]) -> bool {
    line.windows(2).any(|it| it == b"\":")
}

/// Afterwards `source` is at the object's last line.
pub fn next(source: &mut Source) -> Result<Option<Object>> {
    loop {
        let line = source.rest_of_line()?;
        match filler(line) {
            0 if line.is_empty() => return Ok(None),
            0 if line[0] == b'{' => break,
            0 => return Err(anyhow!("a JSON object was expected").context(source.place())),
            count => source.consume(count),
        }
    }
    let start = source.place();
    let object = Object::deserialize(&mut Deserializer::from_reader(&mut *source));
    object.map(Some).map_err(|error| {
        // The error's own line counts from the object's start.
        let text = error.to_string();
        let cause = text.split(" at line ").next().unwrap_or_default();
        anyhow!("{start}: the JSON object that starts here is not valid: {cause}")
    })
}

/// A value as a cell of a table would have it.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Reads a trace such as Mooncake's, from its `first` object on.
pub fn read_rows(
    source: &mut Source,
    first: Object,
    rows: &mut Rows,
    mut add: impl FnMut(Request) -> Result<()>,
) -> Result<()> {
    ensure!(
        !(first.contains_key("event") && first.contains_key("time_ns")),
        "{}: a recording must start with its header, which has \"format\" and \"version\"",
        source.place()
    );
    rows.dialect.decimal_mark = Some(DecimalMark::Point);
    let (mut columns, mut object) = (Columns::default(), Some(first));
    while let Some(it) = object {
        if columns.names.is_empty() || !it.keys().eq(&columns.names) {
            columns = Columns::new(it.keys().cloned().collect());
            rows.meet(&columns).with_context(|| source.place())?;
        }
        let request = rows.request(&columns, |index| Ok(text(&it[&columns.names[index]])));
        add(request.with_context(|| source.place())?)?;
        object = next(source)?;
    }
    Ok(())
}

/// The length of the spaces, commas and array's brackets with which `line` starts.
fn filler(line: &[u8]) -> usize {
    line.iter().take_while(|it| it.is_ascii_whitespace() || b"[],".contains(it)).count()
}
