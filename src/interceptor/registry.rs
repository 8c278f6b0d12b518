//! The host's types of interceptor, by name.

use std::collections::BTreeMap;

use super::Host;
use super::builtin::BuiltIn;
use crate::bail;
use crate::error::Result;
use crate::sync::{Arc, Mutex};

pub struct Registry<H: Host> {
    types: Mutex<BTreeMap<Box<str>, Arc<H::Type>>>,
}

impl<H: Host> Default for Registry<H> {
    fn default() -> Self {
        Self { types: Mutex::default() }
    }
}

impl<H: Host> Registry<H> {
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self { types: Mutex::new(BTreeMap::new()) }
    }

    pub fn add(&self, name: &str, added: H::Type) -> Result<()> {
        if name.is_empty() {
            bail!(InvalidArgument, "the name of an interceptor type is empty");
        }
        // A refused type is a parameter, and so is dropped after this guard.
        let mut types = self.types.lock();
        if BuiltIn::named(name).is_some() || types.contains_key(name) {
            bail!(AlreadyExists, "the interceptor type {name:?} is already registered");
        }
        types.insert(name.into(), Arc::new(added));
        Ok(())
    }

    pub(super) fn find(&self, name: &str) -> Result<Arc<H::Type>> {
        let types = self.types.lock();
        let Some(found) = types.get(name) else {
            let built_in = BuiltIn::NAMES.iter().map(|row| row.0);
            let known: Vec<&str> = built_in.chain(types.keys().map(|name| &**name)).collect();
            bail!(NotFound, "no interceptor type is named {name:?}; known: {}", known.join(", "));
        };
        Ok(found.clone())
    }
}
