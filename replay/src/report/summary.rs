//! The report for a terminal. A sweep gets only its table and its notes.

use super::content::{self, Block};
use crate::study::Study;

pub fn summary(study: &Study) -> String {
    let mut blocks = content::overview(study);
    match &study.sweep {
        None => blocks.extend(content::answer(&study.answers[0])),
        Some(name) => {
            for answer in &study.answers {
                let value = answer.value.as_deref().unwrap_or_default();
                let notes = answer.notes.iter().map(|note| format!("{name}={value}: {note}"));
                blocks.extend(notes.reduce(|all, note| all + "\n" + &note).map(Block::Sentence));
            }
        }
    }
    blocks.iter().map(lay_out).collect::<Vec<_>>().join("\n")
}

fn lay_out(block: &Block) -> String {
    match block {
        Block::Sentence(text) => format!("{text}\n"),
        Block::Facts(facts) => {
            facts.iter().map(|(label, text)| format!("{label:11}{text}\n")).collect()
        }
        Block::Table(rows) => {
            let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
            let widths: Vec<usize> = (0..rows[0].len()).filter_map(width).collect();
            let line = |row: &Vec<String>| {
                let figures =
                    row.iter().zip(&widths).skip(1).map(|(it, &width)| format!("   {it:>width$}"));
                format!("{:1$}{2}\n", row[0], widths[0], figures.collect::<String>())
            };
            rows.iter().map(line).collect()
        }
    }
}
