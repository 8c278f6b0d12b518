//! The report as one HTML page, which has no script and loads nothing. All text is escaped here.

use anyhow::Result;
use html_escape::encode_text as escape;

use super::charts;
use super::content::{self, Block};
use super::plot::{COLOURS, Plot};
use crate::study::{Answer, Study};
use crate::weir;

pub fn html(trace_name: &str, study: &Study) -> Result<String> {
    let mut body: String = content::overview(study).iter().map(block).collect();
    match &study.sweep {
        None => body += &answer(&study.answers[0])?,
        Some(name) => {
            body += &figures(charts::of_sweep(name, &study.answers))?;
            for it in &study.answers {
                let title = format!("{name} = {}", it.value.as_deref().unwrap_or_default());
                body += &format!(
                    "<details><summary>{}</summary>\n{}</details>\n",
                    escape(&title),
                    answer(it)?
                );
            }
        }
    }
    let (name, style, version) = (escape(trace_name), include_str!("page.css"), weir::version());
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Replay of {name}</title>
<style>
{style}</style>
<h1>Replay of {name}</h1>
<p class="aside">A simulation: the generator of Weir {version}, with a model of an engine.</p>
{body}</html>
"#
    ))
}

fn answer(answer: &Answer) -> Result<String> {
    let blocks: String = content::answer(answer).iter().map(block).collect();
    let plots = figures(charts::of_run(&answer.outcome))?;
    let settings = serde_json::to_value(&answer.outcome.settings)?;
    let given = settings.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let settings: Vec<String> = given.map(|(name, value)| format!("{name} {value}")).collect();
    Ok(format!(
        "{blocks}{plots}<p class=\"aside\">Settings: {}.</p>\n",
        escape(&settings.join(", "))
    ))
}

fn block(block: &Block) -> String {
    let tag = |name: &str, text: &str| format!("<{name}>{}</{name}>", escape(text));
    match block {
        Block::Sentence(text) => tag("p", text) + "\n",
        Block::Facts(facts) => {
            let items = facts.iter().map(|(label, text)| tag("dt", label) + &tag("dd", text));
            format!("<dl>{}</dl>\n", items.collect::<String>())
        }
        Block::Table(rows) => {
            let rows = rows.iter().enumerate().map(|(index, row)| {
                let cells = row.iter().map(|it| tag(if index == 0 { "th" } else { "td" }, it));
                format!("<tr>{}</tr>\n", cells.collect::<String>())
            });
            format!("<div class=\"table\"><table>\n{}</table></div>\n", rows.collect::<String>())
        }
    }
}

fn figures(plots: Vec<Plot>) -> Result<String> {
    let figure = |plot: &Plot| {
        let key = plot.series.iter().zip(COLOURS).map(|((name, _), colour)| {
            format!("<span><i style=\"background:#{colour:06x}\"></i>{}</span>", escape(name))
        });
        let (title, key, svg) = (escape(&plot.title), key.collect::<String>(), plot.svg()?);
        Ok(format!("<figure><figcaption><b>{title}</b>{key}</figcaption>\n{svg}</figure>\n"))
    };
    Ok(format!("<section>\n{}</section>\n", plots.iter().map(figure).collect::<Result<String>>()?))
}
