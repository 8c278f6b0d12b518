//! The host's types of interceptor, by name.

use super::graph::BuiltIn;
use super::host::Host;
use crate::bail;
use crate::error::Result;
use crate::sync::global::ProcessWide;
use crate::sync::{Arc, Family, Mutex, RawMutex};

pub struct Registry<H: Host> {
    /// In the order of their names.
    types: Mutex<Vec<Named<H>>>,
    family: Family,
}

type Named<H> = (Box<str>, Arc<<H as Host>::Type>);

impl<H: Host> Default for Registry<H> {
    fn default() -> Self {
        Self { types: Mutex::default(), family: Family::new() }
    }
}

impl<H: Host> Registry<H> {
    pub fn family(&self) -> Family {
        self.family
    }

    pub fn add(&self, name: &str, added: H::Type) -> Result<()> {
        if name.is_empty() {
            bail!(InvalidArgument, "the name of an interceptor type is empty");
        }
        // Parameters are dropped last, so a refused type's destructor runs after the unlock.
        let mut types = self.types.lock();
        let found = types.binary_search_by(|known| (*known.0).cmp(name));
        let (Err(position), None) = (found, BuiltIn::named(name)) else {
            bail!(AlreadyExists, "the interceptor type \"{name}\" is already registered");
        };
        types.try_reserve(1)?;
        types.insert(position, (name.into(), Arc::new(added)));
        Ok(())
    }

    pub(super) fn find(&self, name: &str) -> Result<Arc<H::Type>> {
        let types = self.types.lock();
        let Ok(position) = types.binary_search_by(|known| (*known.0).cmp(name)) else {
            let built_in = BuiltIn::NAMES.iter().map(|row| row.0);
            let known: Vec<&str> = built_in.chain(types.iter().map(|known| &*known.0)).collect();
            bail!(NotFound, "no interceptor type is named \"{name}\"; known: {}", known.join(", "));
        };
        Ok(types[position].1.clone())
    }
}

/// The default registry is a `static`.
impl<H: Host> ProcessWide for Registry<H> {
    fn mutex(&self) -> &RawMutex {
        self.types.raw()
    }
}
