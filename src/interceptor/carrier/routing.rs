//! How a message gets into its mailbox, here or on another rank, and how signals get acted on.
//!
//! A sender may have as many messages on their way to a remote mailbox as that mailbox holds, and
//! gets the room back in halves. So a transport never has to refuse a packet, or wait.

use std::mem::take;

use super::core::{Core, Hold};
use super::judge::Ruling;
use super::run::Run;
use crate::error::{Error, Result, Status};
use crate::interceptor::transport::{Address, Packet, Signal, Stamp};
use crate::interceptor::{Failure, Host, Kind, Message, NO_ID, Outcome, digest};
use crate::sync::Arc;
use crate::sync::atomic::Ordering::Relaxed;

fn channel_mark(from: u32, to: u32) -> u64 {
    digest([from.into(), to.into()])
}

impl<H: Host> Run<H> {
    /// Another rank's message. It travelled on its sender's credit, so it needs no room.
    pub(super) fn arrival(
        &self,
        from: u32,
        address: &Address,
        body: &mut H::Body,
    ) -> Message<H::Body> {
        let Address { source, kind, micro_batch, .. } = *address;
        if kind == Kind::READY {
            self.begin_micro_batch(micro_batch);
        }
        Message { source, micro_batch, kind, origin: from, body: take(body) }
    }
}

/// Unless it says otherwise, each of these is for a caller that keeps `run` from ending meanwhile.
impl<H: Host> Core<H> {
    /// Sends straight to the mailbox, of any rank.
    pub(super) fn dispatch(
        &self,
        run: &Run<H>,
        index: usize,
        message: &mut Message<H::Body>,
    ) -> Result<()> {
        let route = &self.plan.routes[index];
        self.tally_if_credit(run, route.id, message);
        if route.rank != self.rank {
            return self.send_abroad(run, index, message);
        }
        if self.mailboxes[index].push(message)? {
            self.lock_and_schedule(index);
        }
        Ok(())
    }

    /// Makes a built-in node of this rank look for work, or for the deferred firing with that key.
    pub fn resume(&self, run: &Run<H>, index: usize, key: i64) {
        let mut message = Message::new(NO_ID, Kind::RESUME, key, H::Body::default());
        if let Err(error) = self.dispatch(run, index, &mut message) {
            self.abort_for_lost_control(run, Kind::RESUME, &error);
        }
    }

    /// A run cannot go on without a message that is never refused, but for which memory is lacking.
    #[cold]
    pub(super) fn abort_for_lost_control(&self, run: &Run<H>, kind: Kind, error: &Error) {
        if !kind.is_bounded() && error.status == Status::OutOfMemory {
            self.abort(run, Failure::of_rank(self.rank, error.clone()));
        }
    }

    fn send_abroad(
        &self,
        run: &Run<H>,
        index: usize,
        message: &mut Message<H::Body>,
    ) -> Result<()> {
        let Message { source, kind, micro_batch, ref mut body, .. } = *message;
        let route = &self.plan.routes[index];
        if kind.is_bounded() {
            self.mailboxes[index].reserve()?;
        }
        let address = Address { source, destination: route.id, kind, micro_batch };
        let transport = self.transport.as_ref().ok_or(Status::InternalError)?;
        let sent = transport.send_message(route.rank, run.stamp, address, body);
        // Relaxed: it is read only when the rank is quiet, which the caller keeps it from being.
        run.balance.fetch_add(channel_mark(self.rank, route.rank), Relaxed);
        if sent.is_ok() { Ok(()) } else { self.abort_unless(run, sent) }
    }

    /// For a bounded message from that rank, which has left the mailbox.
    pub(super) fn return_credit(
        &self,
        run: &Run<H>,
        index: usize,
        rank: u32,
        owed: &mut Vec<(u32, u32)>,
    ) {
        let route = &self.plan.routes[index];
        let position = owed.iter().position(|it| it.0 == rank).unwrap_or_else(|| {
            owed.push((rank, 0));
            owed.len() - 1
        });
        let count = &mut owed[position].1;
        *count += 1;
        if *count >= route.capacity.div_ceil(2) {
            self.signal(run, rank, Signal::Credit { id: route.id, count: take(count) });
        }
    }

    fn transmit(&self, run: &Run<H>, rank: u32, it: &Signal, body: &mut H::Body) -> Result<()> {
        self.transport.as_ref().ok_or(Status::InternalError)?.send(rank, run.stamp, it, body)
    }

    pub(super) fn broadcast(&self, run: &Run<H>, signal: &Signal) -> Result<()> {
        self.transport.as_ref().map_or(Ok(()), |transport| transport.broadcast(run.stamp, signal))
    }

    fn relay(&self, heard_from: u32, stamp: Stamp, end: &Signal) {
        if let Some(transport) = self.transport.as_ref().filter(|_| heard_from != self.rank) {
            transport.relay(heard_from, stamp, end);
        }
    }

    pub(super) fn abort_unless(&self, run: &Run<H>, sent: Result<()>) -> Result<()> {
        sent.map_err(|cause| {
            let failure = Failure::of_transport(self.rank, &cause);
            self.abort(run, failure.clone());
            failure.error
        })
    }

    /// To any rank, this one too. A transport's failure aborts the run.
    pub(super) fn signal(&self, run: &Run<H>, rank: u32, signal: Signal) {
        let mut body = H::Body::default();
        let result = if rank == self.rank {
            self.act_on(run, rank, signal, body)
        } else {
            self.transmit(run, rank, &signal, &mut body)
        };
        let _ = self.abort_unless(run, result);
    }

    pub(super) fn signal_others(&self, run: &Run<H>, signal: &Signal) -> Result<()> {
        self.abort_unless(run, self.broadcast(run, signal))
    }

    /// This rank comes last, so that its run does not end before the others have been told.
    pub(super) fn signal_all(&self, run: &Run<H>, signal: &Signal) {
        if self.signal_others(run, signal).is_ok() {
            self.signal(run, self.rank, signal.clone());
        }
    }

    /// For a transport, on any thread and at any time. A packet of a past run is released.
    pub fn receive(this: Arc<Self>, packet: Packet<H::Body>) {
        let Packet { from, stamp, signal, mut body } = packet;
        if let Signal::Message(address) = signal {
            // A sound message calls nobody, so the lock can stand in for a hold.
            let state = this.lock();
            let run = state.run.as_ref().filter(|run| run.stamp == stamp && this.phase().handles());
            match run.map(|run| this.admit(run, from, &address, &mut body)) {
                Some(Ok(Some(index))) => return this.schedule(state, index),
                Some(Ok(None)) => return,
                _ => {}
            }
        }
        if let Signal::End { outcome: Err(failure), for_good: true } = &signal {
            let _until_it_is_passed_on = Hold::new(this.clone(), |_| true);
            if this.lose(failure.clone(), false) {
                this.relay(from, stamp, &signal);
            }
            return;
        }
        let Some(Hold { core, run, .. }) =
            &Hold::new(this, |present| present.stamp.run == stamp.run)
        else {
            return;
        };
        if stamp.fingerprint != run.stamp.fingerprint {
            let (low, high) = (from.min(core.rank), from.max(core.rank));
            let error = Status::InvalidState.formatted(format_args!(
                "ranks {low} and {high} differ in their graph, micro_batches or release_scope"
            ));
            return core.abort(run, Failure::of_rank(core.rank, error));
        }
        let _ = core.abort_unless(run, core.act_on(run, from, signal, body));
    }

    /// Puts another rank's message in its mailbox, and returns that if the caller must schedule it.
    /// A failure changes nothing.
    fn admit(
        &self,
        run: &Run<H>,
        from: u32,
        address: &Address,
        body: &mut H::Body,
    ) -> Result<Option<usize>> {
        let index = self.receiver(address)?;
        let mut message = run.arrival(from, address, body);
        let pushed = self.mailboxes[index].push(&mut message);
        *body = message.body;
        let must_schedule = pushed?;
        self.count_arrival(run, from);
        Ok(must_schedule.then_some(index))
    }

    /// The index of the interceptor that another rank's message is for.
    pub(super) fn receiver(&self, address: &Address) -> Result<usize> {
        let index = self.plan.destination(address.destination, address.kind)?;
        if self.plan.routes[index].rank != self.rank {
            return Err(Status::InvalidArgument.because(c"a packet came to the wrong rank"));
        }
        Ok(index)
    }

    pub(super) fn count_arrival(&self, run: &Run<H>, from: u32) {
        // Relaxed: as in `send_abroad`.
        run.balance.fetch_sub(channel_mark(from, self.rank), Relaxed);
    }

    /// Fails only for a packet that no carrier would have sent.
    fn act_on(&self, run: &Run<H>, from: u32, signal: Signal, mut body: H::Body) -> Result<()> {
        let end =
            |outcome: Outcome| self.signal_all(run, &Signal::End { outcome, for_good: false });
        match signal {
            Signal::Message(address) => {
                if let Some(index) = self.admit(run, from, &address, &mut body)? {
                    self.lock_and_schedule(index);
                }
            }
            Signal::Credit { id, count } => {
                let index = self.plan.index_of(id)?;
                let route = &self.plan.routes[index];
                if route.rank != from {
                    return Err(Status::InvalidArgument.because(c"credit came from the wrong rank"));
                }
                if self.mailboxes[index].make_room(count, route.capacity) {
                    self.busy.room.notify_all();
                }
            }
            Signal::Tally { micro_batch, amount } => self.book(run, micro_batch, amount),
            Signal::Release { micro_batch } => run.release(micro_batch),
            Signal::Quiet(report) => {
                let ruling = self.lock().judge.hear_report(from, report);
                match ruling {
                    Some(Ruling::Complete) => end(Ok(())),
                    Some(Ruling::Ask) => self.signal_all(run, &Signal::Ask),
                    None => {}
                }
            }
            Signal::Ask => self.lock().is_asked = true,
            Signal::Answer { unfinished, waits } => {
                let outcome = self.lock().judge.hear_answer(from, unfinished, waits);
                outcome.into_iter().for_each(end);
            }
            Signal::Drain => drop(self.drain()),
            Signal::End { ref outcome, .. } => {
                if self.halt(outcome.clone()) {
                    self.relay(from, run.stamp, &signal);
                }
            }
        }
        Ok(())
    }
}
