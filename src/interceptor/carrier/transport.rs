//! One rank's end of the host's transport, and the way in for packets.
//!
//! Ranks start a run at different times, so every packet names its run. One that comes early waits
//! here, even before there is a carrier, and is handed on in order when that run starts. Credit
//! bounds how many such packets there can be.

use std::collections::HashMap;
use std::mem;

use foldhash::fast::FixedState;

use super::link::Link;
use super::shared::Shared;
use crate::bail;
use crate::error::{Error, Result, check_limit};
use crate::interceptor::host::Host;
use crate::interceptor::outcome::Failure;
use crate::interceptor::packet::{Header, Packet};
use crate::sync::{Arc, Family, Mutex, Weak};

const MAX_RANKS: u32 = 1 << 16;

pub struct Transport<H: Host> {
    pub(super) link: Arc<Link<H>>,
    arrivals: Mutex<Arrivals<H>>,
    /// Its carrier is of this family too.
    family: Family,
}

struct Arrivals<H: Host> {
    carrier: Option<Weak<Shared<H>>>,
    /// Packets of the runs up to this one go straight to the carrier.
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
        let arrivals =
            Arrivals { carrier: None, open_run: 0, early: <_>::default(), failure: None };
        let link = Arc::new(Link { rank, rank_count, wire });
        Ok(Self { link, arrivals: Mutex::new(arrivals), family: Family::new() })
    }

    pub fn family(&self) -> Family {
        self.family
    }

    /// Never waits. It takes the body only if it succeeds.
    pub fn deliver(&self, header: &Header, body: &mut H::Body) -> Result<()> {
        let packet = Packet::decode(header, body, self.link.rank, self.link.rank_count)?;
        let mut arrivals = self.arrivals.lock();
        if packet.stamp.run > arrivals.open_run {
            let waiting = arrivals.early.entry(packet.stamp.run).or_default();
            if let Err(error) = waiting.try_reserve(1) {
                *body = packet.body;
                return Err(error.into());
            }
            waiting.push(packet);
            return Ok(());
        }
        let carrier = arrivals.carrier.as_ref().and_then(Weak::upgrade);
        drop(arrivals);
        if let Some(carrier) = carrier {
            carrier.receive(packet);
        }
        Ok(())
    }

    /// Asks the host for the next packet, and delivers it. False if none has arrived.
    pub(super) fn receive_one(&self) -> Result<bool> {
        let Some((header, mut body)) = H::receive(&self.link.wire)? else { return Ok(false) };
        self.deliver(&header, &mut body).map(|()| true)
    }

    /// Ends the present run and every later one, on every rank that can still be reached.
    pub fn fail(&self, cause: &Error) {
        let failure = Failure::of_transport(self.link.rank, cause);
        let mut arrivals = self.arrivals.lock();
        let is_news = arrivals.failure.replace(failure.clone()).is_none();
        let carrier = arrivals.carrier.as_ref().map(Weak::upgrade);
        drop(arrivals);
        match carrier {
            Some(Some(carrier)) => carrier.leave(failure),
            // The others must not wait for a rank whose set-up went wrong.
            None if is_news => self.link.send_farewell(1, failure),
            _ => {}
        }
    }

    pub(super) fn attach(&self, carrier: &Arc<Shared<H>>) -> Result<()> {
        let mut arrivals = self.arrivals.lock();
        if arrivals.carrier.is_some() {
            bail!(InvalidState, "the transport has had a carrier already: each needs its own");
        }
        if let Some(failure) = &arrivals.failure {
            return Err(failure.error.clone());
        }
        arrivals.carrier = Some(Arc::downgrade(carrier));
        Ok(())
    }

    /// Hands over what has waited for the runs up to `run`. Packets that come meanwhile wait too, so
    /// that they keep their order.
    pub(super) fn open(&self, run: u64, carrier: &Shared<H>) {
        loop {
            let mut arrivals = self.arrivals.lock();
            if arrivals.open_run >= run {
                return;
            }
            let next = arrivals.open_run + 1;
            let Some(packets) = arrivals.early.remove(&next) else {
                arrivals.open_run = next;
                continue;
            };
            drop(arrivals);
            packets.into_iter().for_each(|packet| carrier.receive(packet));
        }
    }

    /// Releases the packets that wait, and whatever comes later.
    pub(super) fn shut(&self) {
        let mut arrivals = self.arrivals.lock();
        arrivals.open_run = u64::MAX;
        let early = mem::take(&mut arrivals.early);
        drop(arrivals);
        drop(early);
    }
}
