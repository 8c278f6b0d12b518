//! Finds the highest speed at which a trace meets some targets.
//!
//! The search starts at the trace's own speed. It moves away from that in growing strides until one
//! speed meets the targets and another does not, and then halves the ratio between those two.

use anyhow::Result;
use serde::Serialize;

use crate::simulation::Outcome;
use crate::units::{positive_time, round, show_time};

/// How far from the first speed the search looks, in turn.
const STRIDES: [f64; 5] = [2.0, 4.0, 16.0, 256.0, 4096.0];
/// The search ends when the speed that fails is no more than so many times the one that passes.
const PRECISION: f64 = 1.02;

#[derive(Clone, Copy)]
enum Measure {
    FirstToken,
    Gap,
    LastToken,
}

const MEASURES: [(&str, Measure); 3] = [
    ("first-token", Measure::FirstToken),
    ("gap", Measure::Gap),
    ("last-token", Measure::LastToken),
];

#[derive(Clone, Serialize)]
pub struct Target {
    /// Such as `first-token-p99`.
    pub name: String,
    pub seconds: f64,
    #[serde(skip)]
    measure: Measure,
    #[serde(skip)]
    percent: f64,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let read = || {
            let (name, time) = text.split_once('=')?;
            let name = name.trim().replace('_', "-");
            let (measure, percentile) = name.rsplit_once('-')?;
            let measure = MEASURES.iter().find(|it| it.0 == measure)?.1;
            let percent = if percentile == "max" {
                100.0
            } else {
                percentile.strip_prefix('p')?.parse().ok()?
            };
            (percent > 0.0 && percent <= 100.0).then_some((name, measure, percent, time))
        };
        let (name, measure, percent, time) = read().ok_or(
            "give first-token, gap or last-token, a percentile and a time, as in first-token-p99=2s",
        )?;
        Ok(Self { name, seconds: positive_time(time)?, measure, percent })
    }

    pub fn describe(&self) -> String {
        format!("{} ≤ {}", self.name, show_time(self.seconds))
    }

    /// A request that was dropped counts as infinitely late, or dropping would meet any target.
    fn measure(&self, outcome: &Outcome) -> f64 {
        let seconds = match self.measure {
            Measure::FirstToken => {
                outcome.all.first_token.percentile_of(self.percent, outcome.all.requests)
            }
            Measure::LastToken => {
                outcome.last_token.percentile_of(self.percent, outcome.all.requests)
            }
            Measure::Gap => outcome.gap.percentile(self.percent),
        };
        seconds.unwrap_or(0.0)
    }
}

#[derive(Serialize)]
pub struct Trial {
    pub speed: f64,
    pub met: bool,
    /// For each target.
    pub seconds: Vec<f64>,
}

#[derive(Serialize)]
pub struct Capacity {
    pub targets: Vec<Target>,
    /// `None` if even the lowest speed that was tried misses a target.
    pub highest_speed: Option<f64>,
    /// Whether even the highest speed that was tried meets them.
    pub is_unbounded: bool,
    /// The speed that the replicas are to serve together.
    pub wanted_speed: f64,
    pub replicas: Option<u64>,
    /// Slowest first.
    pub trials: Vec<Trial>,
}

/// Also returns the run at the highest speed, or at the lowest if none meets the targets.
pub fn search(
    targets: &[Target],
    wanted_speed: f64,
    mut run_at: impl FnMut(f64) -> Result<Outcome>,
) -> Result<(Capacity, Outcome)> {
    let (mut trials, mut strides) = (Vec::new(), STRIDES.into_iter());
    let (mut passed, mut failed, mut shown) = (None, None, None);
    let mut next = Some(wanted_speed);
    while let Some(speed) = next {
        let outcome = run_at(speed)?;
        let seconds: Vec<f64> = targets.iter().map(|it| it.measure(&outcome)).collect();
        let met = targets.iter().zip(&seconds).all(|(target, &it)| it <= target.seconds);
        trials.push(Trial { speed, met, seconds });
        if met || passed.is_none() {
            shown = Some(outcome);
        }
        *(if met { &mut passed } else { &mut failed }) = Some(speed);
        // Rounded speeds can be typed again.
        next = match (passed, failed) {
            (Some(low), Some(high)) => (high > PRECISION * low).then(|| (low * high).sqrt()),
            (Some(_), None) => strides.next().map(|stride| wanted_speed * stride),
            (None, _) => strides.next().map(|stride| wanted_speed / stride),
        }
        .map(round);
    }
    trials.sort_by(|one, other| one.speed.total_cmp(&other.speed));
    let capacity = Capacity {
        targets: targets.to_vec(),
        highest_speed: passed,
        is_unbounded: failed.is_none(),
        wanted_speed,
        replicas: passed.map(|speed| (wanted_speed / speed).ceil() as u64),
        trials,
    };
    Ok((capacity, shown.expect("the first run is kept")))
}
