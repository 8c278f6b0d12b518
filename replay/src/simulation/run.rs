//! The engine's loop.

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use slab::Slab;
use unicode_normalization::UnicodeNormalization;

use super::arrivals::{Arrival, arrivals, tenant_numbers};
use super::outcome::{CAUSES, Group, Groups, Outcome};
use super::timeline::{Bin, Timeline};
use crate::engine::{Cost, load};
use crate::settings::Settings;
use crate::trace::Trace;
use crate::units::{NANOS, nanos, share};
use crate::weir::{Generator, Reason, Sequence, Step};

/// `progress` counts the requests that have ended.
pub fn simulate(
    trace: &Trace,
    settings: &Settings,
    with_timeline: bool,
    progress: &ProgressBar,
) -> Result<Outcome> {
    let options = settings.options(trace.totals.least_urgent_level.max(1))?;
    let (level_count, cost) = (options.level_count, Cost::of(settings));
    let generator = Generator::new(options).context("the generator refuses these settings")?;
    let tenants = tenant_numbers(trace);
    for (name, weight) in &settings.weight {
        let tenant = tenants.get(name.nfc().collect::<String>().as_str());
        let tenant =
            tenant.with_context(|| format!("--weight: the trace has no tenant {name:?}"))?;
        generator.set_tenant_weight(*tenant, *weight).context("--weight")?;
    }
    let mut outcome = Outcome {
        groups: Groups::new(trace, level_count),
        settings: Settings {
            speed: Some(settings.speed()),
            cache_tokens: Some(settings.cache_tokens()),
            ..settings.clone()
        },
        timeline: with_timeline.then(Timeline::new),
        ..Outcome::default()
    };
    cost.write_to(&mut outcome.settings);
    progress.set_length(trace.totals.requests.min(settings.limit.map_or(u64::MAX, u64::from)));
    progress.reset();

    let mut arrivals = arrivals(trace, settings)?;
    let run = Run {
        next_arrival: arrivals.next().transpose()?,
        arrivals: &mut arrivals,
        generator,
        cost,
        default_level: settings.default_level.unwrap_or(level_count),
        now: 0,
        in_flight: Slab::new(),
        prompt: Vec::new(),
        outcome,
        progress,
    };
    run.run()
}

/// A request that the generator has. Its key in the slab is its sequence's `data`.
struct InFlight {
    arrival: Arrival,
    generated: u32,
    last_token: Option<i64>,
}

struct Run<'a> {
    arrivals: &'a mut dyn Iterator<Item = Result<Arrival>>,
    next_arrival: Option<Arrival>,
    generator: Generator,
    cost: Cost,
    default_level: u32,
    now: i64,
    in_flight: Slab<InFlight>,
    prompt: Vec<i32>,
    outcome: Outcome,
    progress: &'a ProgressBar,
}

impl Run<'_> {
    fn run(mut self) -> Result<Outcome> {
        loop {
            if let Some(step) = self.generator.next()? {
                self.run_step(&step)?;
                step.release()?;
            } else if let Some(time) = self.next_arrival.as_ref().map(|it| it.time) {
                self.pass_until(time, [0, 0])?;
            } else {
                self.take_drops()?;
                return self.finish();
            }
        }
    }

    fn run_step(&mut self, step: &Step) -> Result<()> {
        let info = &step.info;
        for index in 0..info.ending_count {
            let (key, reason) = step.ending(index)?;
            self.end(key, reason);
        }
        if info.work_count == 0 {
            return Ok(());
        }
        let load = load(info.prompt_tokens.into(), info.generation_tokens.into(), info.read_tokens);
        let time = nanos(self.cost.seconds(load)).max(1);
        let end = self.now.checked_add(time).filter(|&it| it < i64::MAX / 2);
        let end = end.context("with these costs the run would take more than a century")?;
        self.pass_until(end, [info.prompt_tokens, info.generation_tokens])?;
        self.outcome.busy_seconds += time as f64 / NANOS;
        self.outcome.largest_batch = self.outcome.largest_batch.max(info.generation_tokens.into());
        for index in 0..info.work_count {
            let work = step.work(index)?;
            if work.sample_count > 0 {
                self.sample(step, index, work.data)?;
            }
        }
        Ok(())
    }

    /// Moves the clock to `end`, and submits what arrives meanwhile.
    fn pass_until(&mut self, end: i64, tokens: [u32; 2]) -> Result<()> {
        let (stats, outcome) = (self.generator.stats()?, &mut self.outcome);
        let used = stats.used_blocks * u64::from(outcome.settings.block_size());
        outcome.peak_cache_tokens = outcome.peak_cache_tokens.max(used);
        if let Some(timeline) = &mut outcome.timeline {
            timeline.pass(self.now, end, &stats, tokens);
        }
        while let Some(arrival) = self.next_arrival.take_if(|it| it.time <= end) {
            self.set_time(arrival.time)?;
            self.submit(arrival)?;
            self.next_arrival = self.arrivals.next().transpose()?;
        }
        self.set_time(end)
    }

    fn set_time(&mut self, time: i64) -> Result<()> {
        self.now = time;
        self.generator.set_time(time)?;
        self.take_drops()
    }

    fn submit(&mut self, arrival: Arrival) -> Result<()> {
        let length = arrival.prompt_tokens;
        self.outcome.prompt_tokens += u64::from(length);
        self.outcome.arrival_seconds = self.now as f64 / NANOS;
        self.plot(|bin| bin.arrived += 1.0);
        let key = self.in_flight.insert(InFlight { arrival, generated: 0, last_token: None });
        self.count(key, |group| group.requests += 1);

        let arrival = &self.in_flight[key].arrival;
        let is_accepted = if length < self.outcome.settings.longest_sequence() {
            self.prompt.clear();
            self.prompt.extend((0..length).map(|position| arrival.token(position)));
            self.generator.submit(&self.prompt, Sequence { data: key, ..arrival.sequence })?
        } else {
            self.outcome.too_long += 1;
            false
        };
        if !is_accepted {
            self.end(key, Reason::Refused);
        }
        Ok(())
    }

    /// Answers the work item at `index`, at the end of its step.
    fn sample(&mut self, step: &Step, index: usize, key: usize) -> Result<()> {
        let InFlight { arrival, generated, last_token } = &mut self.in_flight[key];
        let is_end_token = *generated == arrival.answer_tokens;
        if !is_end_token {
            step.append(index, arrival.token(arrival.prompt_tokens + *generated))?;
            *generated += 1;
        }
        if is_end_token || (*generated == arrival.answer_tokens && !arrival.has_end_token) {
            step.finish(index)?;
        }
        if let Some(last) = last_token.replace(self.now) {
            let gap = self.now - last;
            self.outcome.gap.record(gap);
            self.plot(|bin| bin.gap.record(gap));
        } else {
            let (wait, timeout) =
                (self.now - arrival.time, arrival.sequence.first_token_timeout_ns);
            self.plot(|bin| bin.first_token.record(wait));
            self.count(key, |group| {
                group.first_token.record(wait);
                group.in_time += u64::from(timeout == 0 || wait <= timeout);
            });
        }
        Ok(())
    }

    fn take_drops(&mut self) -> Result<()> {
        while let Some((key, reason)) = self.generator.take_drop()? {
            self.end(key, reason);
        }
        Ok(())
    }

    fn end(&mut self, key: usize, reason: Reason) {
        self.count(key, |group| match reason {
            Reason::Finished => group.finished += 1,
            Reason::Expired => group.expired += 1,
            Reason::Refused => group.refused += 1,
        });
        let InFlight { arrival, generated, last_token } = self.in_flight.remove(key);
        if let Some(time) = last_token {
            self.outcome.last_token.record(time - arrival.time);
            self.outcome.cut_short += u64::from(generated < arrival.answer_tokens);
            self.plot(|bin| bin.finished += 1.0);
        } else {
            self.plot(|bin| bin.dropped += 1.0);
        }
        self.progress.inc(1);
    }

    fn count(&mut self, key: usize, change: impl Fn(&mut Group)) {
        let Sequence { tenant, level, .. } = self.in_flight[key].arrival.sequence;
        self.outcome.count(tenant, if level == 0 { self.default_level } else { level }, change);
    }

    fn plot(&mut self, change: impl FnOnce(&mut Bin)) {
        if let Some(timeline) = &mut self.outcome.timeline {
            change(timeline.at(self.now));
        }
    }

    fn finish(self) -> Result<Outcome> {
        let left = self.in_flight.len();
        ensure!(
            left == 0,
            "the generator has no step, but {left} requests are left; this is a bug"
        );
        let (stats, seconds) = (self.generator.stats()?, self.now as f64 / NANOS);
        let waits =
            stats.wait_for_ns.iter().map(|it| share(it.sum, it.count as f64).round() / NANOS);
        Ok(Outcome {
            wait: CAUSES.into_iter().zip(waits).collect(),
            computed_tokens: stats.prompt_tokens,
            reused_tokens: stats.reused_tokens,
            generated_tokens: stats.generated_tokens,
            recomputed_tokens: stats.recomputed_tokens,
            preemptions: stats.preemptions,
            steps: stats.steps,
            seconds,
            tokens_per_second: share(stats.generated_tokens as f64, seconds),
            ..self.outcome
        })
    }
}
