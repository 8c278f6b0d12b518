//! One rank's end of the host's transport.
//!
//! Ranks start a run at different times, so every packet names its run. One that comes early waits
//! here, even before there is a carrier, and is handed on in order when that run starts. Credit
//! bounds how many there can be.

mod packet;

use std::collections::{BTreeMap, VecDeque};
use std::mem;

pub use packet::{HEADER_BYTES, Header};
pub(super) use packet::{Packet, Signal};

use super::carrier::Core;
use super::{Failure, Host};
use crate::bail;
use crate::error::{Error, Result, check_limit};
use crate::sync::{Arc, Mutex, Weak};

const MAX_RANKS: u32 = 1 << 16;

pub struct Transport<H: Host> {
    pub(super) rank: u32,
    pub(super) rank_count: u32,
    pub(super) wire: H::Wire,
    inbox: Mutex<Inbox<H>>,
}

struct Inbox<H: Host> {
    carrier: Option<Weak<Core<H>>>,
    /// Packets of runs up to this one go straight to the carrier.
    open_run: u64,
    early: BTreeMap<u64, VecDeque<Packet<H::Body>>>,
    failure: Option<Failure>,
}

impl<H: Host> Transport<H> {
    pub fn new(rank: u32, rank_count: u32, wire: H::Wire) -> Result<Self> {
        check_limit("rank_count", rank_count, MAX_RANKS)?;
        if rank >= rank_count {
            bail!(InvalidArgument, "rank is {rank}, but rank_count is {rank_count}");
        }
        let inbox = Inbox { carrier: None, open_run: 0, early: BTreeMap::new(), failure: None };
        Ok(Self { rank, rank_count, wire, inbox: Mutex::new(inbox) })
    }

    /// Never waits. It takes the body unless the header is malformed.
    pub fn deliver(&self, header: &Header, body: &mut H::Body) -> Result<()> {
        let packet = Packet::decode(header, body, self.rank_count)?;
        let mut inbox = self.inbox.lock();
        if packet.run > inbox.open_run {
            inbox.early.entry(packet.run).or_default().push_back(packet);
            return Ok(());
        }
        let carrier = inbox.carrier.as_ref().and_then(Weak::upgrade);
        drop(inbox);
        if let Some(carrier) = carrier {
            Core::receive(carrier, packet);
        }
        Ok(())
    }

    /// Ends the present run and every later one.
    pub fn fail(&self, cause: &Error) {
        let failure = Failure::of_transport(self.rank, cause);
        let mut inbox = self.inbox.lock();
        inbox.failure.get_or_insert_with(|| failure.clone());
        let carrier = inbox.carrier.as_ref().and_then(Weak::upgrade);
        drop(inbox);
        if let Some(carrier) = carrier {
            Core::leave(&carrier, failure);
        }
    }

    pub(super) fn attach(&self, carrier: &Arc<Core<H>>) -> Result<()> {
        let mut inbox = self.inbox.lock();
        if inbox.carrier.is_some() {
            bail!(InvalidState, "the transport has had a carrier already: each needs its own");
        }
        if let Some(failure) = &inbox.failure {
            return Err(failure.error.clone());
        }
        inbox.carrier = Some(Arc::downgrade(carrier));
        Ok(())
    }

    /// Hands over what has waited for runs up to `run`. Newcomers queue behind until that is done.
    pub(super) fn open(&self, run: u64, carrier: &Arc<Core<H>>) {
        loop {
            let mut inbox = self.inbox.lock();
            let first = inbox.early.first_entry().filter(|first| *first.key() <= run);
            let Some(packets) = first.map(|first| first.remove()) else {
                inbox.open_run = inbox.open_run.max(run);
                return;
            };
            drop(inbox);
            packets.into_iter().for_each(|packet| Core::receive(carrier.clone(), packet));
        }
    }

    /// Releases what waits, and whatever comes later.
    pub(super) fn shut(&self) {
        let mut inbox = self.inbox.lock();
        inbox.open_run = u64::MAX;
        let early = mem::take(&mut inbox.early);
        drop(inbox);
        drop(early);
    }
}
