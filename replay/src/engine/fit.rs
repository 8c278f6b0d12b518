//! Learns an engine's costs from its recorded steps, by least squares with no negative rate.
//!
//! A step's weight is one over its tokens. So the many short steps count beside the few long ones,
//! and yet the fitted times add up to the real ones, which is what throughput depends on.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::cost::{Cost, Load, load};
use crate::settings::Settings;
use crate::trace::{Dialect, StepSample, Trace};
use crate::units::NANOS;

const FEWEST_STEPS: usize = 20;
/// A step that takes so many times as long as the like of it is a stall, such as a warm-up.
const STALL: f64 = 5.0;
/// The rates are found one at a time, in so many rounds.
const ROUNDS: usize = 100_000;

#[derive(Serialize)]
pub struct Fit {
    /// The recorded generator's, with the costs.
    #[serde(skip)]
    pub settings: Settings,
    pub steps: u64,
    /// Those of the steps that were left out.
    pub stalls: u64,
    /// The median of how far a step's fitted time is from its real one, as a share of that.
    pub median_error: f64,
    /// The most that one step had.
    pub most_prompt_tokens: u64,
    pub most_generated_tokens: u64,
}

struct Sample {
    load: Load,
    seconds: f64,
}

impl Fit {
    pub fn from_recording(path: &Path, dialect: Dialect) -> Result<Self> {
        let mut steps = Vec::new();
        let recording = Trace::read(path, dialect, |step| steps.push(step))?.recording;
        let fit = || {
            let recording =
                recording.context("--fit needs a generator's recording, which has steps")?;
            Self::new(&steps, recording.settings)
        };
        fit().with_context(|| path.display().to_string())
    }

    fn new(steps: &[StepSample], mut settings: Settings) -> Result<Self> {
        let count = steps.len();
        ensure!(count >= FEWEST_STEPS, "a fit needs {FEWEST_STEPS} steps, but there are {count}");
        let most = |of: fn(&StepSample) -> u64| steps.iter().map(of).max().unwrap_or(0);
        let (most_prompt_tokens, most_generated_tokens) =
            (most(|it| it.prompt_tokens), most(|it| it.generation_tokens));
        ensure!(most_prompt_tokens > 0, "no step read a prompt, so its cost cannot be learned");
        ensure!(most_generated_tokens > 0, "no step generated, so that cost cannot be learned");
        ensure!(most(|it| it.nanos) > 0, "no step took any time");

        let sample = |it: &StepSample| Sample {
            load: load(it.prompt_tokens, it.generation_tokens, it.read_tokens),
            seconds: it.nanos.max(1) as f64 / NANOS,
        };
        let mut samples: Vec<Sample> = steps.iter().map(sample).collect();
        // The first fit is by relative errors, in which a stall has little say.
        let usual = least_squares(&samples, |it| it.seconds.powi(-2));
        samples.retain(|it| it.seconds <= STALL * usual.seconds(it.load));
        ensure!(
            2 * samples.len() > count,
            "the steps' times have too little to do with their tokens"
        );
        let cost = least_squares(&samples, |it| 1.0 / (it.load[1] + it.load[2]).max(1.0));
        cost.write_to(&mut settings);

        let error = |it: &Sample| (cost.seconds(it.load) / it.seconds - 1.0).abs();
        let mut errors: Vec<f64> = samples.iter().map(error).collect();
        errors.sort_unstable_by(f64::total_cmp);
        Ok(Self {
            settings,
            steps: count as u64,
            stalls: (count - samples.len()) as u64,
            median_error: errors[errors.len() / 2],
            most_prompt_tokens,
            most_generated_tokens,
        })
    }
}

/// Solves the normal equations by coordinate descent, which can keep each rate from going below 0.
fn least_squares(samples: &[Sample], weight: impl Fn(&Sample) -> f64) -> Cost {
    let (mut products, mut targets) = ([Load::default(); 4], Load::default());
    for sample in samples {
        for (row, amount) in sample.load.into_iter().enumerate() {
            let amount = amount * weight(sample);
            targets[row] += amount * sample.seconds;
            products[row].iter_mut().zip(sample.load).for_each(|(sum, it)| *sum += amount * it);
        }
    }
    let mut cost = Cost(Load::default());
    for _ in 0..ROUNDS {
        for row in (0..targets.len()).filter(|&row| products[row][row] > 0.0) {
            let lacking = targets[row] - cost.seconds(products[row]);
            cost.0[row] = (cost.0[row] + lacking / products[row][row]).max(0.0);
        }
    }
    cost
}
