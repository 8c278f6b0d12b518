//! Published values, and who has read each.

use foldhash::HashMap;

use super::phases::PhaseOptions;
use crate::bail;
use crate::barrier::policy::members::Arrivals;
use crate::error::{Error, Result, Status};
use crate::sync::Arc;

const MAX_VARIABLES: usize = 65_536;

pub struct Variable<V> {
    /// Rises with every publication, of any name.
    pub version: u64,
    pub phase: Option<Arc<PhaseOptions>>,
    pub value: Arc<V>,
}

pub struct Entry<V> {
    pub variable: Arc<Variable<V>>,
    pub readers: Arrivals,
}

pub struct Variables<V> {
    pub by_name: HashMap<Box<str>, Entry<V>>,
    last_version: u64,
}

impl<V> Default for Variables<V> {
    fn default() -> Self {
        Self { by_name: HashMap::default(), last_version: 0 }
    }
}

impl<V> Variables<V> {
    /// Returns the version.
    pub fn publish(
        &mut self,
        name: &str,
        phase: Option<Arc<PhaseOptions>>,
        value: &Arc<V>,
    ) -> Result<u64> {
        if self.by_name.contains_key(name) {
            bail!(AlreadyExists, "the variable {name:?} is published already");
        }
        if self.by_name.len() == MAX_VARIABLES {
            bail!(Full, "the variable {name:?} would pass the limit of {MAX_VARIABLES} variables");
        }
        self.by_name.try_reserve(1)?;
        self.last_version += 1;
        let variable =
            Arc::new(Variable { version: self.last_version, phase, value: value.clone() });
        self.by_name.insert(name.into(), Entry { variable, readers: Arrivals::default() });
        Ok(self.last_version)
    }

    pub fn entry(&mut self, name: &str) -> Result<&mut Entry<V>> {
        self.by_name.get_mut(name).ok_or_else(|| unknown(name))
    }

    pub fn lookup(&mut self, name: &str) -> Result<Arc<Variable<V>>> {
        Ok(self.entry(name)?.variable.clone())
    }

    /// Takes out the named variable, or all of them.
    pub fn remove(&mut self, name: Option<&str>) -> Result<Vec<(Box<str>, Entry<V>)>> {
        Ok(match name {
            Some(name) => vec![self.by_name.remove_entry(name).ok_or_else(|| unknown(name))?],
            None => self.by_name.drain().collect(),
        })
    }
}

fn unknown(name: &str) -> Error {
    Status::NotFound.with(format!("no variable is named {name:?}"))
}

pub fn withdrawn(name: &str) -> Error {
    Status::Removed.with(format!("the variable {name:?} was withdrawn"))
}
