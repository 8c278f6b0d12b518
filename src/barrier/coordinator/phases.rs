//! The registered kinds of request, each with the arrivals and running handlers of its phase.

use foldhash::HashMap;

use super::Kind;
use crate::bail;
use crate::barrier::roster::Arrivals;
use crate::error::Result;
use crate::sync::Arc;

const MAX_KINDS: usize = 1024;

pub struct Phase {
    pub kind: Arc<Kind>,
    pub arrivals: Arrivals,
    /// Those of the round before, for a client that repeats its arrival after the reset.
    pub last_arrivals: Arrivals,
    /// Requests that hold a slot.
    pub running: usize,
}

#[derive(Default)]
pub struct Phases {
    /// Only ever grows, so an index stays good.
    pub all: Vec<Phase>,
    by_name: HashMap<Box<str>, usize>,
}

impl Phases {
    pub fn register(&mut self, name: &str, kind: &Arc<Kind>) -> Result<()> {
        if self.by_name.contains_key(name) {
            bail!(AlreadyExists, "the kind {name:?} is registered already");
        }
        if self.all.len() == MAX_KINDS {
            bail!(Full, "the kind {name:?} would pass the limit of {MAX_KINDS} kinds");
        }
        self.by_name.insert(name.into(), self.all.len());
        let (arrivals, last_arrivals) = Default::default();
        self.all.push(Phase { kind: kind.clone(), arrivals, last_arrivals, running: 0 });
        Ok(())
    }

    pub fn index(&self, name: &str) -> Result<usize> {
        match self.by_name.get(name) {
            Some(&index) => Ok(index),
            None => bail!(NotFound, "no phase or kind of request is named {name:?}"),
        }
    }

    pub fn kind(&self, name: &str) -> Result<(usize, Arc<Kind>)> {
        self.index(name).map(|index| (index, self.all[index].kind.clone()))
    }
}
