//! The phases, each with its arrivals and running handlers.

use std::ffi::CString;

use foldhash::HashMap;
use slab::Slab;

use crate::bail;
use crate::barrier::policy::members::Arrivals;
use crate::barrier::policy::verdict::MemberId;
use crate::error::Result;
use crate::observe::Durations;
use crate::sync::{Arc, Instant};

const MAX_PHASES: usize = 1024;

/// It gets the member, if the request has one, and the host's request.
pub type Handler = Box<dyn Fn(Option<MemberId>, usize) -> Result<()> + Send + Sync>;

pub struct PhaseOptions {
    pub name: CString,
    /// A phase without a handler takes no requests.
    pub handler: Option<Handler>,
    pub max_running: usize,
    pub is_gated: bool,
}

pub struct Phase {
    pub name: Box<str>,
    pub options: Arc<PhaseOptions>,
    pub arrivals: Arrivals,
    /// The arrivals of the round before are kept, since a client may repeat one after the reset.
    pub last_arrivals: Arrivals,
    /// How many requests hold a slot.
    pub running: usize,
    /// For whom each handler runs, and since when.
    pub handlers: Slab<(Option<MemberId>, Instant)>,
    pub handler_times: Durations,
    pub failures: u64,
}

#[derive(Default)]
pub struct Phases {
    /// Phases are never removed, so an index stays valid.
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
