//! Random calls on the waiters, on a virtual clock, compared with three plain lists.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::mpsc::channel;

use crate::common::callbacks::Callback;
use crate::common::waits::Waiter;
use crate::error::Status;
use crate::queue::Operation;
use crate::queue::policy::{Outcome, POPPERS, PUSHERS, Ticket, Waiters};
use crate::queue::ring::{Miss, Ring};
use crate::sync::Instant;

#[derive(Clone, Copy)]
struct Call {
    number: usize,
    ticket: Ticket,
    since: u64,
    deadline: u64,
}

#[derive(Default)]
struct Model {
    items: VecDeque<usize>,
    waiting: [VecDeque<Call>; 2],
    told: Vec<(usize, Result<usize, Status>)>,
    waited: u128,
    refused: u64,
}

impl Model {
    fn end(&mut self, side: usize, index: usize, outcome: Result<usize, Status>, now: u64) {
        let call = self.waiting[side].remove(index).unwrap();
        self.waited += u128::from(now - call.since);
        self.refused += u64::from(outcome == Err(Status::Full));
        self.told.push((call.number, outcome));
    }

    fn settle(&mut self, capacity: usize, now: u64) {
        loop {
            if let Some(&push) =
                self.waiting[PUSHERS].front().filter(|_| self.items.len() < capacity)
            {
                self.items.push_back(push.number);
                self.end(PUSHERS, 0, Ok(push.number), now);
            } else if !self.waiting[POPPERS].is_empty() && !self.items.is_empty() {
                let item = self.items.pop_front().unwrap();
                self.end(POPPERS, 0, Ok(item), now);
            } else {
                break;
            }
        }
        for (side, status) in [(PUSHERS, Status::Full), (POPPERS, Status::Timeout)] {
            while let Some(index) = self.waiting[side].iter().position(|it| it.deadline <= now) {
                self.end(side, index, Err(status), now);
            }
        }
    }
}

#[test]
fn waiters_are_served_in_order_and_timed_exactly() {
    for seed in 0..20 {
        let (mut random, capacity) = (fastrand::Rng::with_seed(seed), 1 + seed as usize % 3);
        let (mut waiters, mut model) = (Waiters::default(), Model::default());
        let (items, (tell, told)) = (RefCell::new(VecDeque::new()), channel());
        for number in 0..2000 {
            let (now, side) = (number as u64, random.usize(..2));
            if random.u8(..8) == 0 && !model.waiting[side].is_empty() {
                let index = random.usize(..model.waiting[side].len());
                let ticket = model.waiting[side][index].ticket;
                assert!(waiters.cancel(ticket, Instant(now)).is_ok());
                assert!(waiters.cancel(ticket, Instant(now)).is_err());
                model.end(side, index, Err(Status::Cancelled), now);
            } else {
                let (tell, deadline) = (tell.clone(), now + random.u64(..30));
                let done = move |it: Outcome| _ = tell.send((number, it.map_err(|it| it.status)));
                let callback = Callback::new(done).unwrap();
                let waiter = Waiter::Callback { callback, deadline: Instant(deadline) };
                let operation =
                    if side == PUSHERS { Operation::Push(number) } else { Operation::Pop };
                let ticket = waiters.add(operation, waiter, Instant(now));
                model.waiting[side].push_back(Call { number, ticket, since: now, deadline });
            }
            waiters.serve(Instant(now), |operation| match (operation, &mut *items.borrow_mut()) {
                (Operation::Push(item), items) if items.len() < capacity => {
                    items.push_back(item);
                    Some(Ok(item))
                }
                (Operation::Push(_), _) => None,
                (Operation::Pop, items) => items.pop_front().map(Ok),
            });
            waiters.expire(Instant(now), Instant(now));
            waiters.take_ended().into_iter().flatten().for_each(|ended| ended.notify());
            model.settle(capacity, now);
            let mut heard: Vec<_> = told.try_iter().collect();
            heard.sort_by_key(|it| it.0);
            model.told.sort_by_key(|it| it.0);
            assert_eq!(heard, std::mem::take(&mut model.told), "seed {seed}");
        }
        assert_eq!(waiters.sides.iter().map(|side| side.times.sum).sum::<u128>(), model.waited);
        assert!(waiters.refused == model.refused && model.refused > 0);
    }
}

#[test]
fn items_keep_their_order_where_the_stamps_wrap() {
    let ring = Ring::new(3).unwrap();
    ring.skip_to((1 << 32) - 1000);
    for item in 1..2000 {
        assert!(ring.take() == Err(Miss::Blocked), "before item {item}");
        ring.fill(ring.claim().ok().unwrap(), item);
        assert!(ring.take() == Ok(item), "item {item}");
    }
}
