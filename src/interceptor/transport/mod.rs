//! One rank's end of the host's transport.
//!
//! Ranks start a run at different times, so every packet names its run. One that comes early waits
//! here, even before there is a carrier, and is handed on in order when that run starts. Credit
//! bounds how many there can be.

mod packet;

use std::collections::HashMap;
use std::mem;

use foldhash::fast::FixedState;

pub(super) use packet::{Address, Packet, Signal, Stamp};
pub use packet::{HEADER_BYTES, Header};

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
    early: HashMap<u64, Vec<Packet<H::Body>>, FixedState>,
    failure: Option<Failure>,
}

impl<H: Host> Transport<H> {
    pub fn new(rank: u32, rank_count: u32, wire: H::Wire) -> Result<Self> {
        check_limit("rank_count", rank_count, MAX_RANKS)?;
        if rank >= rank_count {
            bail!(InvalidArgument, "rank is {rank}, but rank_count is {rank_count}");
        }
        let inbox = Inbox { carrier: None, open_run: 0, early: HashMap::default(), failure: None };
        Ok(Self { rank, rank_count, wire, inbox: Mutex::new(inbox) })
    }

    /// Never waits. It takes the body only if it succeeds.
    pub fn deliver(&self, header: &Header, body: &mut H::Body) -> Result<()> {
        let packet = Packet::decode(header, body, self.rank, self.rank_count)?;
        let mut inbox = self.inbox.lock();
        if packet.stamp.run > inbox.open_run {
            let waiting = inbox.early.entry(packet.stamp.run).or_default();
            if let Err(error) = waiting.try_reserve(1) {
                *body = packet.body;
                return Err(error.into());
            }
            waiting.push(packet);
            return Ok(());
        }
        let carrier = inbox.carrier.as_ref().and_then(Weak::upgrade);
        drop(inbox);
        if let Some(carrier) = carrier {
            Core::receive(carrier, packet);
        }
        Ok(())
    }

    /// Ends the present run and every later one, on every rank that can still be reached.
    pub fn fail(&self, cause: &Error) {
        let failure = Failure::of_transport(self.rank, cause);
        let mut inbox = self.inbox.lock();
        let is_news = inbox.failure.replace(failure.clone()).is_none();
        let carrier = inbox.carrier.as_ref().map(Weak::upgrade);
        drop(inbox);
        match carrier {
            Some(Some(carrier)) => Core::leave(&carrier, failure),
            // The others must not wait for a rank whose set-up went wrong.
            None if is_news => self.send_farewell(1, failure),
            _ => {}
        }
    }

    /// The same as `send`, in fewer steps.
    pub(super) fn send_message(
        &self,
        to: u32,
        stamp: Stamp,
        address: Address,
        body: &mut H::Body,
    ) -> Result<()> {
        H::transmit(&self.wire, to, address.encode(self.rank, stamp), body)
    }

    /// Takes the body only if it succeeds.
    pub(super) fn send(
        &self,
        to: u32,
        stamp: Stamp,
        it: &Signal,
        body: &mut H::Body,
    ) -> Result<()> {
        H::transmit(&self.wire, to, it.encode(self.rank, stamp, body), body)
    }

    /// Tries every other rank, whatever fails.
    pub(super) fn broadcast(&self, stamp: Stamp, signal: &Signal) -> Result<()> {
        let others = (0..self.rank_count).filter(|&rank| rank != self.rank);
        let sent = others.map(|rank| self.send(rank, stamp, signal, &mut H::Body::default()));
        sent.fold(Ok(()), Result::and)
    }

    /// Passes on the end of a run, since the link that should have brought it may be the broken
    /// one. It goes to the ranks a power of two away: many ways round, without a packet for each
    /// pair.
    pub(super) fn relay(&self, heard_from: u32, stamp: Stamp, end: &Signal) {
        let (rank, count) = (self.rank, self.rank_count);
        let steps = (0..u32::BITS).map(|bit| 1 << bit).take_while(|&step| step <= count / 2);
        for step in steps {
            let (ahead, behind) = ((rank + step) % count, (rank + count - step) % count);
            for to in [ahead, behind].into_iter().take(if ahead == behind { 1 } else { 2 }) {
                if to != heard_from {
                    // The run has its outcome, and other ranks relay it too.
                    let _ = self.send(to, stamp, end, &mut H::Body::default());
                }
            }
        }
    }

    /// Says that this rank takes no part in `run` or any later one.
    pub(super) fn send_farewell(&self, run: u64, failure: Failure) {
        let end = Signal::End { outcome: Err(failure), for_good: true };
        // A wire that fails now has nothing to add, and no other way to be heard.
        let _ = self.broadcast(Stamp { run, fingerprint: 0 }, &end);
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
            if inbox.open_run >= run {
                return;
            }
            let next = inbox.open_run + 1;
            let Some(packets) = inbox.early.remove(&next) else {
                inbox.open_run = next;
                continue;
            };
            drop(inbox);
            packets.into_iter().for_each(|packet| Core::receive(carrier.clone(), packet));
        }
    }

    /// The sender and the address, if it is another rank's message in that run.
    pub(super) fn message_of_run(&self, header: &Header, run: Stamp) -> Option<(u32, Address)> {
        Address::peek(header, run).filter(|&(from, _)| from < self.rank_count && from != self.rank)
    }

    /// Whether all that came early for `run` has been handed over.
    pub(super) fn has_opened(&self, run: u64) -> bool {
        self.inbox.lock().open_run >= run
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
