//! `weir-replay` runs a trace of requests through Weir's generator on a virtual clock, to plan
//! capacity without a GPU. `docs/replay.md` is its manual.
//!
//! | Module | Job |
//! |---|---|
//! | `trace/` | reads the three formats, and gives their requests in order |
//! | `engine/` | how long a step takes, and how that is learned from a recording |
//! | `simulation/` | one run |
//! | `capacity`, `study` | the runs that answer a question |
//! | `report/` | the summary, the JSON and the HTML page |
//! | `settings`, `units`, `latency` | the flags of a run, times and counts as text, percentiles |
//! | `weir/` | the generator, through the C API as any host has it |

mod capacity;
mod engine;
mod latency;
mod report;
mod settings;
mod simulation;
mod study;
mod trace;
mod units;
mod weir;

use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches, Parser};

use capacity::Target;
use engine::Fit;
use settings::Settings;
use study::{Question, Study, Sweep};
use trace::{Dialect, Trace};

const EXAMPLES: &str = "\
Examples:
  weir-replay trace.csv --speed 0.7 --html report.html
  weir-replay trace.csv --target first-token-p99=2s --target gap-p99=200ms
  weir-replay trace.jsonl --sweep cache-tokens=256k,1M,4M
  weir-replay trace.csv --fit recording.jsonl";

/// Runs a trace of requests through Weir's generator, with a model of an engine, on a virtual clock.
#[derive(Parser)]
#[command(version = weir::version(), after_help = EXAMPLES, arg_required_else_help = true)]
struct Arguments {
    /// Azure's CSV, Mooncake's JSON Lines, or a generator's recording
    trace: PathBuf,
    /// Find the highest speed that meets this, such as first-token-p99=2s. There is also gap and
    /// last-token, and any percentile or max. Give it once for each target
    #[arg(long, value_name = "NAME=TIME", value_parser = Target::parse)]
    target: Vec<Target>,
    /// Run once for each value of a setting below, such as cache-tokens=32k,64k,128k
    #[arg(long, value_name = "SETTING=A,B,...", value_parser = Sweep::parse)]
    sweep: Option<Sweep>,
    /// Take the engine's costs and the generator's settings from a recording
    #[arg(long, value_name = "RECORDING")]
    fit: Option<PathBuf>,
    /// Also write the figures as JSON. With -, print them instead of the summary
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    dialect: Dialect,
}

fn main() -> ExitCode {
    match replay() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn replay() -> Result<()> {
    let settings = Settings::command();
    let flags = Arguments::command().args(settings.get_arguments()).get_matches();
    let arguments = Arguments::from_arg_matches(&flags)?;
    check_outputs(&arguments)?;

    let trace = Trace::read(&arguments.trace, arguments.dialect, |_| ())?;
    trace.notes.iter().for_each(|note| eprintln!("note: {note}"));
    let fit =
        arguments.fit.as_ref().map(|it| Fit::from_recording(it, arguments.dialect)).transpose()?;
    let recorded = trace.recording.as_ref().map(|it| &it.settings);
    let mut settings =
        fit.as_ref().map(|it| &it.settings).or(recorded).cloned().unwrap_or_default();
    settings.update_from_arg_matches(&flags)?;

    let Arguments { target, sweep, json, html, .. } = &arguments;
    let question = Question {
        settings,
        targets: target,
        sweep: sweep.as_ref(),
        with_timelines: html.is_some(),
    };
    let study = Study::run(&trace, fit, &question)?;

    if ![json, html].into_iter().flatten().any(|it| is_stdout(it)) {
        write(Path::new("-"), &report::summary(&study))?;
    }
    if let Some(path) = json {
        write(path, &report::json(&study)?)?;
    }
    if let Some(path) = html {
        let name = arguments.trace.file_name().unwrap_or_default().to_string_lossy();
        write(path, &report::html(&name, &study)?)?;
    }
    Ok(())
}

fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// Finds out before a long run that its result would be lost, or would destroy an input.
fn check_outputs(Arguments { trace, fit, json, html, .. }: &Arguments) -> Result<()> {
    ensure!(json.is_none() || json != html, "--json and --html need different files");
    let identity =
        |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    let inputs: Vec<_> =
        [Some(trace), fit.as_ref()].into_iter().flatten().filter_map(|it| identity(it)).collect();
    for path in [json, html].into_iter().flatten().filter(|it| !is_stdout(it)) {
        let name = path.display();
        ensure!(
            identity(path).is_none_or(|it| !inputs.contains(&it)),
            "cannot write {name}: it is an input"
        );
        ensure!(!path.is_dir(), "cannot write {name}: it is a folder");
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
        ensure!(folder.is_none_or(Path::is_dir), "cannot write {name}: its folder does not exist");
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> Result<()> {
    if !is_stdout(path) {
        return std::fs::write(path, text)
            .with_context(|| format!("cannot write {}", path.display()));
    }
    match std::io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` has had enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot print the result"),
    }
}
