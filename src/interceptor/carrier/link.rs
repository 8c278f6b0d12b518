//! The sending half of a transport.

use crate::error::Result;
use crate::interceptor::host::Host;
use crate::interceptor::outcome::Failure;
use crate::interceptor::packet::{Address, Signal, Stamp};

pub struct Link<H: Host> {
    pub rank: u32,
    pub rank_count: u32,
    pub wire: H::Wire,
}

impl<H: Host> Link<H> {
    /// Takes the body only if it succeeds.
    pub fn send(&self, to: u32, stamp: Stamp, address: Address, body: &mut H::Body) -> Result<()> {
        H::transmit(&self.wire, to, address.encode(self.rank, stamp), body)
    }

    pub fn signal(&self, to: u32, stamp: Stamp, signal: &Signal) -> Result<()> {
        let (header, mut body) = signal.encode(self.rank, stamp);
        H::transmit(&self.wire, to, header, &mut body)
    }

    /// Tries every other rank, even after a failure.
    pub fn broadcast(&self, stamp: Stamp, signal: &Signal) -> Result<()> {
        let others = (0..self.rank_count).filter(|&rank| rank != self.rank);
        others.map(|rank| self.signal(rank, stamp, signal)).fold(Ok(()), Result::and)
    }

    /// Passes on the end of a run, since the link that should have brought it to some rank may be
    /// the broken one. It goes to the ranks a power of two away. That gives many ways round a broken
    /// link, without a packet for each pair of ranks.
    pub fn relay(&self, heard_from: u32, stamp: Stamp, end: &Signal) {
        let (rank, count) = (self.rank, self.rank_count);
        let steps = (0..u32::BITS).map(|bit| 1 << bit).take_while(|&step| step <= count / 2);
        for step in steps {
            let (ahead, behind) = ((rank + step) % count, (rank + count - step) % count);
            for to in [ahead, behind].into_iter().take(if ahead == behind { 1 } else { 2 }) {
                if to != heard_from {
                    // A failure changes nothing: the run has its outcome, and others relay it too.
                    let _ = self.signal(to, stamp, end);
                }
            }
        }
    }

    /// Says that this rank takes no part in `run` or any later one.
    pub fn send_farewell(&self, run: u64, failure: Failure) {
        let end = Signal::End { outcome: Err(failure), for_good: true };
        // If the wire fails now, there is no other way to tell anybody.
        let _ = self.broadcast(Stamp { run, fingerprint: 0 }, &end);
    }
}
