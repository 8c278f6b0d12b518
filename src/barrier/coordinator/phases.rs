//! The phases, each with its arrivals and running handlers.

use foldhash::HashMap;
use slab::Slab;

use super::PhaseOptions;
use crate::bail;
use crate::barrier::MemberId;
use crate::barrier::roster::Arrivals;
use crate::error::Result;
use crate::observe::Durations;
use crate::observe::trace::Track;
use crate::sync::{Arc, Instant};

const MAX_PHASES: usize = 1024;

pub struct Phase {
    pub name: Box<str>,
    pub options: Arc<PhaseOptions>,
    pub arrivals: Arrivals,
    /// Those of the round before, for a client that repeats its arrival after the reset.
    pub last_arrivals: Arrivals,
    /// Requests that hold a slot.
    pub running: usize,
    /// For whom each handler runs, and since when.
    pub handlers: Slab<(Option<MemberId>, Instant)>,
    pub handler_times: Durations,
    pub failures: u64,
    pub track: Track,
}

#[derive(Default)]
pub struct Phases {
    /// Only ever grows, so an index stays good.
    pub all: Vec<Phase>,
    by_name: HashMap<Box<str>, usize>,
}

impl Phases {
    pub fn add(&mut self, name: &str, options: &Arc<PhaseOptions>) -> Result<()> {
        if self.by_name.contains_key(name) {
            bail!(AlreadyExists, "the phase {name:?} exists already");
        }
        if self.all.len() == MAX_PHASES {
            bail!(Full, "the phase {name:?} would pass the limit of {MAX_PHASES} phases");
        }
        self.by_name.insert(name.into(), self.all.len());
        self.all.push(Phase {
            name: name.into(),
            options: options.clone(),
            arrivals: Arrivals::default(),
            last_arrivals: Arrivals::default(),
            running: 0,
            handlers: Slab::new(),
            handler_times: Durations::default(),
            failures: 0,
            track: Track::default(),
        });
        Ok(())
    }

    pub fn index(&self, name: &str) -> Result<usize> {
        match self.by_name.get(name) {
            Some(&index) => Ok(index),
            None => bail!(NotFound, "no phase is named {name:?}"),
        }
    }

    pub fn options(&self, name: &str) -> Result<(usize, Arc<PhaseOptions>)> {
        self.index(name).map(|index| (index, self.all[index].options.clone()))
    }
}
