//! How an instance's worker is woken.

use std::sync::OnceLock;

use super::selector::Membership;
use crate::observe::trace::Track;
use crate::sync::{Arc, Bell};

/// What the policy knows an instance by.
#[repr(align(64))]
pub(super) struct Port {
    pub door: Door,
    pub track: Track,
    /// Set once the instance has its number.
    pub name: OnceLock<String>,
}

/// Where wake-ups go.
pub(super) enum Door {
    Own(Bell),
    Selector(Membership),
}

impl Port {
    pub fn name(&self) -> &str {
        self.name.get().map_or("", String::as_str)
    }

    pub fn wake(&self) {
        match &self.door {
            Door::Own(bell) => bell.ring(),
            Door::Selector(membership) => membership.announce(),
        }
    }
}

/// Ports to wake once no lock is held. It allocates only for a crowd.
#[derive(Default)]
pub(super) struct Wakes(smallvec::SmallVec<[Arc<Port>; 16]>);

impl Wakes {
    pub fn take_all(&mut self, ports: &mut Vec<Arc<Port>>) {
        while let Some(port) = ports.pop() {
            self.0.push(port);
        }
    }

    pub fn wake(&mut self) {
        while let Some(port) = self.0.pop() {
            port.wake();
        }
    }
}
