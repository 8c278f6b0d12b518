//! What the scheduler shows of itself: its metrics, its lines in a dump, and its tracks.

mod dump;
mod metrics;
mod tracks;

use std::fmt;

use super::options::{Place, PoolName};
use super::{model, registry};
use crate::observe::{Metrics, Source, State};

impl Source for model::Shared {
    fn metrics(&self, out: &mut Metrics) {
        metrics::of_model(&self.stats(), out);
    }

    fn state(&self, out: &mut State) {
        dump::describe_model(self, out);
    }
}

impl Source for registry::Shared {
    fn metrics(&self, out: &mut Metrics) {
        self.directory.lock().pools().for_each(|(pool, stats)| metrics::of_pool(pool, stats, out));
    }

    fn state(&self, out: &mut State) {
        dump::describe_scheduler(self, out);
    }
}

/// A pool as dumps and traces name it. Device 0 goes without saying.
struct Shown<'a>(&'a PoolName);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.place {
            Place::Device(device @ 1..) => write!(out, "pool {} of device {device}", self.0.name),
            _ => write!(out, "pool {}", self.0.name),
        }
    }
}
