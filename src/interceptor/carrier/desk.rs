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
    id: Id,
    pub index: u32,
    /// How many messages the tray may take. With 0 it is not in use.
    room: u16,
    takes_only_credit: bool,
}

impl Label {
    pub fn of(route: &Route, index: usize) -> Self {
        let (room, takes_only_credit) = (BATCH.min(route.capacity as usize), route.built_in);
        let takes_only_credit = takes_only_credit.is_some();
        Self { id: route.id, index: index as u32, room: room as u16, takes_only_credit }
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
    /// A bit for each tray that has messages, and for each that is passing.
    filled: u32,
    passing: u32,
    seat: usize,
    /// The seat says that the desk is in use.
    is_announced: bool,
}

#[inline(always)]
fn place_of(id: Id) -> usize {
    id as usize % TRAYS
}

impl<H: Host> Desk<H> {
    pub fn new(seat: usize) -> Self {
        let tray = |_| Tray { label: Label::default(), messages: Box::default(), actor: None };
        Self { trays: std::array::from_fn(tray), filled: 0, passing: 0, seat, is_announced: false }
    }

    /// False, and `make` is not called, unless a tray for `to` has room for that kind.
    #[inline(always)]
    pub fn put(&mut self, to: Id, kind: Kind, make: impl FnOnce() -> Message<H::Body>) -> bool {
        let Tray { label, messages, .. } = &mut self.trays[place_of(to)];
        let length = messages.len();
        if label.id != to
            || length >= usize::from(label.room)
            || length >= BATCH
            || (label.takes_only_credit && !kind.is_credit())
        {
            return false;
        }
        mem::forget(messages.try_push(make()));
        self.filled |= 1 << place_of(to);
        true
    }

    /// Gets a message to an interceptor of this rank, by a tray if it can.
    pub fn send(
        &mut self,
        core: &Core<H>,
        index: usize,
        message: &mut Message<H::Body>,
        sender: Sender,
    ) -> Result<()> {
        let (route, kind) = (&core.plan.routes[index], message.kind);
        if self.put(route.id, kind, || message.take()) {
            return Ok(());
        }
        let place = place_of(route.id);
        let tray = &self.trays[place];
        let is_free = tray.label.id == route.id || tray.messages.is_empty();
        if is_free {
            self.hand_in(core, place);
        }
        let may_borrow = is_free && self.may_run(route) && (sender.is_brief || self.filled == 0);
        match core.mailboxes[index].receive(message, may_borrow)? {
            Reception::Lent(actor) => {
                self.hold(core, actor);
                self.put(route.id, kind, || message.take());
            }
            Reception::Pushed { must_schedule, spare } => {
                if must_schedule {
                    core.lock_and_schedule(index);
                }
                if is_free && sender.streams && spare > 0 {
                    let room = spare.min(BATCH) as u16;
                    self.trays[place].label = Label { room, ..Label::of(route, index) };
                    self.passing |= 1 << place;
                    self.announce(core);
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
        self.keep(actor);
        self.announce(core);
    }

    #[inline(always)]
    fn keep(&mut self, actor: Box<Actor<H>>) {
        let tray = &mut self.trays[place_of(actor.label.id)];
        tray.label = actor.label;
        mem::forget(tray.actor.replace(actor));
    }

    fn announce(&mut self, core: &Core<H>) {
        if !mem::replace(&mut self.is_announced, true) && core.seats.announce(self.seat) {
            core.wake_watcher();
        }
    }

    /// Whether an interceptor whose turn is over can stay, while another takes its turn.
    #[inline(always)]
    pub fn can_keep(&self, actor: &Actor<H>) -> bool {
        self.passing == 0
            && self.filled != 0
            && self.trays[place_of(actor.label.id)].label.room == 0
    }

    /// For one that it `can_keep`, and that has no mail. Returns the next, whose messages replace
    /// the empty `batch`.
    #[inline(always)]
    pub fn exchange(
        &mut self,
        actor: Box<Actor<H>>,
        batch: &mut Box<Batch<H::Body>>,
    ) -> Option<Box<Actor<H>>> {
        let last = actor.label.id;
        self.keep(actor);
        self.take_next(last, batch)
    }

    /// The first held interceptor with messages, counting round from the `last` one's tray. There
    /// must be no passing tray.
    #[inline(always)]
    pub fn take_next(
        &mut self,
        last: Id,
        batch: &mut Box<Batch<H::Body>>,
    ) -> Option<Box<Actor<H>>> {
        if self.filled == 0 {
            return None;
        }
        let after = place_of(last) + 1;
        let ahead = (self.filled as u8).rotate_right(after as u32).trailing_zeros() as usize;
        let place = (after + ahead) % TRAYS;
        let tray = &mut self.trays[place];
        self.filled &= !(1 << place);
        tray.label.room = 0;
        mem::swap(&mut tray.messages, batch);
        tray.actor.take()
    }

    /// Ends the passing trays. One whose receiver has become idle holds that instead.
    pub fn settle(&mut self, core: &Core<H>) {
        while self.passing != 0 {
            let place = self.passing.trailing_zeros() as usize;
            let Tray { label, messages, .. } = &self.trays[place];
            let index = label.index as usize;
            let is_wanted = !messages.is_empty() && self.may_run(&core.plan.routes[index]);
            match if is_wanted { core.mailboxes[index].lend() } else { None } {
                Some(actor) => {
                    self.passing &= !(1 << place);
                    self.hold(core, actor);
                }
                None => self.hand_in(core, place),
            }
        }
    }

    pub fn has_work(&self) -> bool {
        self.filled != 0
    }

    fn hand_in(&mut self, core: &Core<H>, place: usize) {
        if let Some(index) = self.empty_tray(core, place) {
            core.lock_and_schedule(index);
        }
    }

    /// Returns its mailbox if the caller must now schedule that.
    fn empty_tray(&mut self, core: &Core<H>, place: usize) -> Option<usize> {
        let Tray { label, messages, actor } = &mut self.trays[place];
        (self.filled, self.passing) = (self.filled & !(1 << place), self.passing & !(1 << place));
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
            core.seats.retract(self.seat);
        }
    }

    /// Shows each tray in use: its receiver's index, its count of messages, and whom it holds.
    pub fn inspect(&self, look: &mut dyn FnMut(usize, usize, Option<&Actor<H>>)) {
        for tray in self.trays.iter().filter(|tray| tray.label.room != 0) {
            look(tray.label.index as usize, tray.messages.len(), tray.actor.as_deref());
        }
    }
}
