//! What a study found, in three forms.
//!
//! | File | Job |
//! |---|---|
//! | `content` | the sentences and tables that the summary and the page share |
//! | `summary`, `page` | those as text for a terminal, and as HTML |
//! | `charts`, `plot` | what the page's plots show, and how one is drawn |

mod charts;
mod content;
mod page;
mod plot;
mod summary;

use anyhow::Result;
use serde::Serialize;

pub use page::html;
pub use summary::summary;

use crate::engine::Fit;
use crate::study::{Answer, Study};

pub fn json(study: &Study) -> Result<String> {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Runs<'a> {
        One(&'a Answer),
        Sweep { sweep: &'a str, runs: &'a [Answer] },
    }
    #[derive(Serialize)]
    struct Report<'a> {
        #[serde(flatten)]
        runs: Runs<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        fit: Option<&'a Fit>,
    }
    let runs = match &study.sweep {
        Some(sweep) => Runs::Sweep { sweep, runs: &study.answers },
        None => Runs::One(&study.answers[0]),
    };
    Ok(serde_json::to_string_pretty(&Report { runs, fit: study.fit.as_ref() })? + "\n")
}
