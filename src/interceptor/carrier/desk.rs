//! A thread's desk: where its handlers' sends go without touching anything that threads share.
//!
//! A desk has a few trays, each for one receiver. If that was idle, the tray *holds* it: the thread
//! has borrowed it from its mailbox, and gives it the tray as its next batch. So a batch is carried
//! from stage to stage without a copy, and two that answer each other never leave the desk. A tray
//! for a receiver that is busy elsewhere is only *passing*, and is handed in as the turn ends.
//!
//! One sender's messages keep their order, whichever threads it runs on:
//!
//! - Passing trays are handed in before the sender is let go, and any tray before a send goes round
//!   it.
//! - A held tray comes before its mailbox, which was empty when the receiver was borrowed. A sender
//!   that has since pushed there has done so on another thread. So whenever an interceptor comes to
//!   the desk, each one that has mail leaves it.
//!
//! The desk is locked only between the host's calls, so another thread can clear it if one blocks.
//! Nothing is dropped under its lock.

use std::mem;

use super::actor::Actor;
use super::core::Core;
use super::mailbox::{BATCH, Batch, Reception};
use crate::error::Result;
use crate::interceptor::graph::Route;
use crate::interceptor::{Host, Id, Kind, Message};

/// A receiver has the tray at its id modulo this.
pub const TRAYS: usize = 8;

/// Whom a tray is for.
#[derive(Clone, Copy, Default)]
pub struct Label {
    pub id: Id,
    pub index: u32,
    /// How many messages the tray may take. With 0 it is not in use.
    room: u8,
    takes_only_credit: bool,
}

impl Label {
    pub fn of(route: &Route, index: usize) -> Self {
        let (room, takes_only_credit) = (BATCH.min(route.capacity as usize), route.built_in);
        let takes_only_credit = takes_only_credit.is_some();
        Self { id: route.id, index: index as u32, room: room as u8, takes_only_credit }
    }
}

#[repr(align(32))]
struct Tray<H: Host> {
    label: Label,
    messages: Box<Batch<H::Body>>,
    actor: Option<Box<Actor<H>>>,
}

/// How freely a send may use the desk.
#[derive(Clone, Copy)]
pub struct Sender {
    /// A slow one keeps only its first receiver for this thread.
    pub is_brief: bool,
    /// It is likely to send to the same receiver again in this turn.
    pub streams: bool,
}

pub struct Desk<H: Host> {
    trays: [Tray<H>; TRAYS],
    /// A tray has been opened in this turn, and may be passing.
    is_unsettled: bool,
    seat: usize,
    /// The seat says that the desk is in use.
    is_announced: bool,
}

fn place_of(id: Id) -> usize {
    id as usize % TRAYS
}

impl<H: Host> Desk<H> {
    pub fn new(seat: usize) -> Self {
        let tray = |_| Tray { label: Label::default(), messages: Box::default(), actor: None };
        Self { trays: std::array::from_fn(tray), is_unsettled: false, seat, is_announced: false }
    }

    /// If a tray for `to` has room for that kind, puts there what `make` gives.
    pub fn put_with(
        &mut self,
        to: Id,
        kind: Kind,
        make: impl FnOnce() -> Option<Message<H::Body>>,
    ) -> bool {
        let Tray { label, messages, .. } = &mut self.trays[place_of(to)];
        if label.id != to
            || messages.len() >= usize::from(label.room)
            || (label.takes_only_credit && !kind.is_credit())
        {
            return false;
        }
        let Some(message) = make() else { return false };
        // It cannot fail, as no room is above a batch.
        mem::forget(messages.try_push(message));
        true
    }

    fn put(&mut self, to: Id, message: &mut Message<H::Body>) -> bool {
        self.put_with(to, message.kind, || Some(message.take()))
    }

    /// Gets a message to an interceptor of this rank, by a tray if it can.
    pub fn send(
        &mut self,
        core: &Core<H>,
        index: usize,
        message: &mut Message<H::Body>,
        sender: Sender,
    ) -> Result<()> {
        let route = &core.plan.routes[index];
        if self.put(route.id, message) {
            return Ok(());
        }
        let place = place_of(route.id);
        let tray = &self.trays[place];
        let is_free = tray.label.id == route.id || tray.messages.is_empty();
        if is_free {
            self.hand_in(core, place);
        }
        let may_borrow = is_free
            && self.may_run(route)
            && (sender.is_brief || self.next_filled(route.id).is_none());
        match core.mailboxes[index].receive(message, may_borrow)? {
            Reception::Lent(actor) => {
                self.hold(core, actor);
                self.put(route.id, message);
            }
            Reception::Pushed { must_schedule, spare } => {
                if must_schedule {
                    core.lock_and_schedule(index);
                }
                if is_free && sender.streams && spare > 0 {
                    let room = spare.min(BATCH) as u8;
                    self.trays[place].label = Label { room, ..Label::of(route, index) };
                    self.note_opened(core);
                }
            }
        }
        Ok(())
    }

    fn may_run(&self, route: &Route) -> bool {
        route.thread.is_none_or(|seat| seat as usize == self.seat)
    }

    fn hold(&mut self, core: &Core<H>, mut actor: Box<Actor<H>>) {
        for place in 0..TRAYS {
            let Tray { label, actor: held, .. } = &self.trays[place];
            if held.is_some() && core.mailboxes[label.index as usize].has_mail() {
                self.hand_in(core, place);
            }
        }
        actor.pace.resume(core.seats.all[self.seat].pulse.clock());
        let tray = &mut self.trays[place_of(actor.label.id)];
        (tray.label, tray.actor) = (actor.label, Some(actor));
        self.note_opened(core);
    }

    fn note_opened(&mut self, core: &Core<H>) {
        self.is_unsettled = true;
        if !mem::replace(&mut self.is_announced, true) && core.seats.announce(self.seat) {
            core.wake_watcher();
        }
    }

    /// The tray at the place of `first` if it has messages, or else the first after it that has.
    fn next_filled(&self, first: Id) -> Option<usize> {
        let mut place = place_of(first);
        while self.trays[place].messages.is_empty() {
            place = (place + 1) % TRAYS;
            if place == place_of(first) {
                return None;
            }
        }
        Some(place)
    }

    /// Keeps an `actor` whose turn is over, and replaces it and its empty `batch` with the next to
    /// have messages. It does so only if the desk is settled, and the tray free. Whoever has called
    /// `settle` must also have found that the `actor` has no mail.
    pub fn exchange(&mut self, actor: &mut Box<Actor<H>>, batch: &mut Box<Batch<H::Body>>) -> bool {
        let own = place_of(actor.label.id);
        if self.is_unsettled || self.trays[own].label.room != 0 {
            return false;
        }
        let Some(next) = self.take_next(actor.last_receiver, batch) else { return false };
        let tray = &mut self.trays[own];
        tray.label = actor.label;
        // A free tray holds nobody.
        mem::forget(tray.actor.replace(mem::replace(actor, next)));
        true
    }

    /// For a settled desk: an interceptor with messages, which replace the empty `batch`. It tries
    /// `first` first.
    pub fn take_next(
        &mut self,
        first: Id,
        batch: &mut Box<Batch<H::Body>>,
    ) -> Option<Box<Actor<H>>> {
        let place = self.next_filled(first)?;
        let tray = &mut self.trays[place];
        let actor = tray.actor.take()?;
        tray.label.room = 0;
        mem::swap(&mut tray.messages, batch);
        Some(actor)
    }

    /// Ends the passing trays. One whose receiver has become idle holds that instead.
    pub fn settle(&mut self, core: &Core<H>) {
        for place in 0..if self.is_unsettled { TRAYS } else { 0 } {
            let Tray { label, messages, actor: None } = &self.trays[place] else { continue };
            if label.room == 0 {
                continue;
            }
            let index = label.index as usize;
            let is_wanted = !messages.is_empty() && self.may_run(&core.plan.routes[index]);
            match if is_wanted { core.mailboxes[index].lend() } else { None } {
                Some(actor) => self.hold(core, actor),
                None => self.hand_in(core, place),
            }
        }
        self.is_unsettled = false;
    }

    fn hand_in(&mut self, core: &Core<H>, place: usize) {
        if let Some(index) = self.empty_tray(core, place) {
            core.lock_and_schedule(index);
        }
    }

    /// Returns its mailbox if the caller must now schedule that.
    fn empty_tray(&mut self, core: &Core<H>, place: usize) -> Option<usize> {
        let Tray { label, messages, actor } = &mut self.trays[place];
        let index = label.index as usize;
        label.room = 0;
        let has_any = actor.is_some() || !messages.is_empty();
        (has_any && core.mailboxes[index].take_in(messages, actor.take())).then_some(index)
    }

    /// Hands everything in. The caller must `schedule` the mailboxes that it is given.
    pub fn clear(&mut self, core: &Core<H>, schedule: &mut dyn FnMut(usize)) {
        if mem::take(&mut self.is_announced) {
            for place in 0..TRAYS {
                if self.trays[place].label.room != 0 {
                    self.empty_tray(core, place).into_iter().for_each(&mut *schedule);
                }
            }
            core.seats.note_change(self.seat);
        }
    }

    /// Shows each tray in use: its receiver's index, its count of messages, and whom it holds.
    pub fn inspect(&self, mut look: impl FnMut(usize, usize, Option<&Actor<H>>)) {
        for tray in self.trays.iter().filter(|tray| tray.label.room != 0) {
            look(tray.label.index as usize, tray.messages.len(), tray.actor.as_deref());
        }
    }
}
