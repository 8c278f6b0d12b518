//! A trace's requests as the generator gets them: on the run's clock, and with made-up tokens.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::settings::{Settings, timeout};
use crate::trace::{Request, Trace};
use crate::weir::Sequence;

/// About 146 years, which leaves the clock room for the rest of the run.
const LATEST: f64 = (1u64 << 62) as f64;

pub struct Arrival {
    pub time: i64,
    pub prompt_tokens: u32,
    pub answer_tokens: u32,
    pub has_end_token: bool,
    /// All but its `data` and its prompt.
    pub sequence: Sequence,
    serial: u64,
    prefix_ids: Vec<u64>,
    prefix_tokens: u32,
}

impl Arrival {
    /// The token at a position of the prompt or the answer. A block of a prefix is the halves of
    /// its id, over and over. What has no id gets tokens that no other request has.
    pub fn token(&self, position: u32) -> i32 {
        let id = self.prefix_ids.get((position / self.prefix_tokens) as usize);
        let id = id.copied().unwrap_or(!self.serial);
        (id >> (position % 2 * 32)) as i32
    }
}

/// Numbers the tenants in the order of their names.
pub fn tenant_numbers(trace: &Trace) -> BTreeMap<&str, u64> {
    trace.totals.tenants.keys().map(String::as_str).zip(0..).collect()
}

pub fn arrivals(
    trace: &Trace,
    settings: &Settings,
) -> Result<impl Iterator<Item = Result<Arrival>>> {
    let (totals, tenants, mut origin) = (&trace.totals, tenant_numbers(trace), None);
    let arrival = move |(request, serial): (Result<Request>, u64)| {
        let request = request?;
        let since_origin = request.time.checked_sub(*origin.get_or_insert(request.time));
        let time = since_origin.context("the trace spans centuries")? as f64 / settings.speed();
        ensure!(time < LATEST, "at this speed the trace would take more than a century");
        // A server does not know how long an answer will be, so the generator is not told.
        let most = settings.max_new_tokens.or(request.max_new_tokens);
        let max_new_tokens = most.unwrap_or(totals.longest_answer.max(1));
        Ok(Arrival {
            time: time.round() as i64,
            prompt_tokens: request.prompt_tokens,
            answer_tokens: request
                .answer_tokens
                .unwrap_or(totals.mean_answer().min(max_new_tokens)),
            has_end_token: request.has_end_token,
            sequence: Sequence {
                max_new_tokens,
                tenant: tenants[request.tenant.as_str()],
                cache_group: u64::from(settings.share_cache == Some(true)),
                first_token_timeout_ns: settings.deadline.map_or(request.timeout, timeout),
                level: request.level,
                ..Sequence::default()
            },
            serial,
            prefix_ids: request.prefix_ids,
            prefix_tokens: trace.prefix_tokens,
        })
    };
    let limit = settings.limit.map_or(u64::MAX, u64::from);
    Ok(trace.requests()?.zip(0..limit).map(arrival))
}
