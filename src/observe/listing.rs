//! The directory of live objects, through which metrics and dumps find them.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use slab::Slab;

use super::{Fact, Metrics, State};
use crate::sync::global::{InnerMutex, Mutex};
use crate::sync::{Arc, Family, Weak};

/// What an object tells about itself, on any thread. It may take its own locks, but must neither
/// wait nor call the host.
pub trait Source: Send + Sync + 'static {
    fn metrics(&self, metrics: &mut Metrics);
    fn state(&self, state: &mut State);
}

/// An object's name and its place in the directory.
pub struct Listing(pub(super) Arc<Entry>);

pub(super) struct Entry {
    pub kind: &'static str,
    /// No other listed object of this kind has it.
    pub name: Box<str>,
    /// Unique for the life of the process.
    pub serial: u64,
    family: Family,
    given_name: Box<str>,
    /// Among those with the same kind and given name.
    place: usize,
    /// Locked while the source is read.
    source: InnerMutex<Option<Box<dyn Reach>>>,
}

struct Directory {
    entries: HashMap<(&'static str, Box<str>), Slab<Arc<Entry>>, FixedState>,
    serials: u64,
}

static DIRECTORY: Mutex<Directory> =
    Mutex::new(Directory { entries: HashMap::with_hasher(FixedState::with_seed(0)), serials: 0 });
/// A reader holds this while it is in an object, so that a fork never catches it there.
static READING: Mutex<()> = Mutex::new(());

impl Listing {
    /// `kind` is the object's label in metrics, and its name if it has none. The second live object
    /// called "a" becomes "a#2". A name that has a '#' is always numbered, so none can collide.
    /// The object is the first of a new family.
    pub fn new(kind: &'static str, name: Option<&str>) -> Self {
        Self::in_family(Family::new(), kind, name)
    }

    /// Does the same for an object that shares state with others.
    pub fn in_family(family: Family, kind: &'static str, name: Option<&str>) -> Self {
        let given_name: Box<str> = name.filter(|name| !name.is_empty()).unwrap_or(kind).into();
        let mut directory = DIRECTORY.lock();
        directory.serials += 1;
        let serial = directory.serials;
        let namesakes = directory.entries.entry((kind, given_name.clone())).or_default();
        // An object that a fork has lost leaves its name to the one that replaces it.
        if namesakes.get(0).is_some_and(|first| first.family.is_lost()) {
            namesakes.remove(0);
        }
        let place = namesakes.vacant_key();
        let name = match place {
            0 if !given_name.contains('#') => given_name.clone(),
            _ => format!("{given_name}#{}", place + 1).into(),
        };
        let source = InnerMutex::new(None);
        let entry = Arc::new(Entry { kind, name, serial, family, given_name, place, source });
        namesakes.insert(entry.clone());
        Self(entry)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn family(&self) -> Family {
        self.0.family
    }

    /// Lets readers see the object. Call it once nothing more can fail in its creation.
    pub fn publish<T: Source>(&self, source: &Arc<T>) {
        // The directory's lock keeps a fork from catching the entry locked.
        let _directory = DIRECTORY.lock();
        *self.0.source.lock() = Some(Box::new(Arc::downgrade(source)));
    }

    /// Takes the object out of every output, and frees its name. Call it when the host destroys the
    /// object, under none of its locks: it waits out a reader, who is thus never the last owner and
    /// never runs the host's destructors.
    pub fn withdraw(&self) {
        *self.0.source.lock() = None;
        self.unlist();
    }

    fn unlist(&self) {
        let key = (self.0.kind, self.0.given_name.clone());
        let entries = &mut DIRECTORY.lock().entries;
        let Some(namesakes) = entries.get_mut(&key) else { return };
        if namesakes.get(self.0.place).is_some_and(|entry| Arc::ptr_eq(entry, &self.0)) {
            namesakes.remove(self.0.place);
            if namesakes.is_empty() {
                entries.remove(&key);
                if entries.len() < entries.capacity() / 8 {
                    entries.shrink_to(2 * entries.len());
                }
            }
        }
    }
}

impl Fact {
    /// For a `what` that belongs to another object, as a model's pool does to its scheduler.
    pub fn within(&mut self, owner: &Listing) -> &mut Self {
        self.scope = Some(owner.0.serial);
        self
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.unlist();
    }
}

/// Visits the published objects by kind and name, holding up only the one that is being read. It
/// leaves out those that a fork has lost.
pub(super) fn for_each_source(visit: &mut dyn FnMut(&Arc<Entry>, &dyn Source)) {
    let mut entries = Vec::new();
    for namesakes in DIRECTORY.lock().entries.values() {
        entries.extend(namesakes.iter().map(|(_, entry)| entry.clone()));
    }
    let numbered = entries.iter().enumerate();
    let mut order: Vec<_> =
        numbered.map(|(index, it)| (it.kind, &*it.given_name, it.place, index)).collect();
    order.sort_unstable();
    for entry in order.iter().map(|it| &entries[it.3]).filter(|it| !it.family.is_lost()) {
        let _reading = READING.lock();
        if let Some(source) = &*entry.source.lock() {
            source.reach(&mut |source| visit(entry, source));
        }
    }
}

trait Reach: Send {
    fn reach(&self, visit: &mut dyn FnMut(&dyn Source));
}

impl<T: Source> Reach for Weak<T> {
    fn reach(&self, visit: &mut dyn FnMut(&dyn Source)) {
        if let Some(source) = self.upgrade() {
            visit(&*source);
        }
    }
}
