//! Random calls on a barrier, compared with a model that is too simple to be wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, channel};

use super::{Barrier, Callback, Limit, MemberId};
use crate::error::Status;
use crate::sync::{Instant, Timeout};

type Outcome = (Option<Status>, Vec<MemberId>);

#[derive(Default)]
struct Model {
    round: u64,
    has_begun: bool,
    /// Each member's first round.
    members: BTreeMap<MemberId, u64>,
    /// For each arrival, its round and what its callback, if it has one, is told.
    arrivals: BTreeMap<MemberId, (u64, Option<Receiver<Outcome>>)>,
}

impl Model {
    fn counted(&self) -> impl Iterator<Item = MemberId> {
        self.members.iter().filter(|(_, first)| **first <= self.round).map(|(&id, _)| id)
    }

    fn missing(&self) -> Vec<MemberId> {
        self.counted().filter(|id| !self.arrivals.contains_key(id)).collect()
    }

    fn finish(&mut self, outcome: &Outcome) {
        self.arrivals.retain(|_, (round, told)| {
            if let Some(told) = told.as_ref().filter(|_| *round == self.round) {
                assert_eq!(told.try_recv().as_ref(), Ok(outcome));
            }
            *round != self.round
        });
        self.round += 1;
        self.has_begun = !self.arrivals.is_empty();
    }

    fn join(&mut self, barrier: &Barrier, id: MemberId) {
        let first = self.round + u64::from(self.has_begun);
        assert_eq!(barrier.join(id).ok(), (!self.members.contains_key(&id)).then_some(first));
        self.members.entry(id).or_insert(first);
    }

    fn leave(&mut self, barrier: &Barrier, id: MemberId) {
        let was_member = self.members.remove(&id).is_some();
        assert_eq!(barrier.leave(id).is_ok(), was_member);
        if let Some((_, Some(told))) = self.arrivals.remove(&id) {
            assert_eq!(told.try_recv().unwrap().0, Some(Status::Removed));
        }
        if was_member && self.counted().count() == 0 {
            self.finish(&(Some(Status::NoMembers), vec![]));
        }
    }

    fn arrive(&mut self, barrier: &Barrier, id: MemberId) {
        let first = self.members.get(&id).filter(|_| !self.arrivals.contains_key(&id));
        let expected = first.map(|&first| first.max(self.round));
        // Only a blocking call takes the lane.
        let is_blocking = self.round % 4 != 0;
        if is_blocking {
            let status = barrier.arrive_and_wait(id, None, Timeout::NO_WAIT).outcome.err();
            let is_counted = status.is_none_or(|error| error.status == Status::Timeout);
            assert_eq!(is_counted, expected.is_some());
        } else {
            assert_eq!(barrier.arrive(id, None).ok(), expected);
        }
        let Some(round) = expected else { return };
        self.has_begun = true;
        let told = (!is_blocking).then(|| Self::listen(barrier, id, round));
        self.arrivals.insert(id, (round, told));
    }

    fn listen(barrier: &Barrier, id: MemberId, round: u64) -> Receiver<Outcome> {
        let (tell, told) = channel();
        let done = Box::new(move |verdict: super::Verdict| {
            let status = verdict.outcome.err().map(|error| error.status);
            tell.send((status, verdict.round.missing().to_vec())).unwrap();
        });
        let callback = Callback { timeout: Timeout::FOREVER, issued: &|_| (), done };
        barrier.wait_async(Some(id), Some(round), callback).unwrap();
        told
    }

    fn expire(&mut self, barrier: &Barrier, evicts: bool) {
        barrier.expire(Instant(u64::MAX - 1));
        if !self.arrivals.is_empty() {
            let missing = self.missing();
            let evicted: BTreeSet<_> = missing.iter().filter(|_| evicts).collect();
            self.members.retain(|id, _| !evicted.contains(id));
            self.finish(&(Some(Status::MembersMissing), missing));
        }
    }
}

#[test]
fn barrier_agrees_with_sets_of_ids() {
    for seed in 0..36 {
        let mut random = fastrand::Rng::with_seed(seed);
        // More than 64 ids, at times, so that seats span several words.
        let (ids, evicts) = ([3, 6, 150][seed as usize % 3], seed % 2 == 0);
        let is_limited = seed % 4 < 2;
        let limit =
            if is_limited { Limit { time: Timeout(i64::MAX / 2), evicts } } else { Limit::NONE };
        let barrier = Barrier::new(None, &[], limit, None).unwrap();
        let mut model = Model { round: 1, ..Model::default() };
        for _ in 0..2000 {
            let id = random.u64(..ids);
            match random.u32(..100) {
                // Calm stretches, in which the lane opens.
                0..33 if model.round % 16 > 8 && !model.members.is_empty() => {}
                0..25 => model.join(&barrier, id),
                25..33 => model.leave(&barrier, id),
                33 if is_limited && id < 20 => model.expire(&barrier, evicts),
                34..60 => model.arrive(&barrier, model.missing().first().copied().unwrap_or(id)),
                _ => model.arrive(&barrier, id),
            }
            while model.counted().count() > 0 && model.missing().is_empty() {
                model.finish(&(None, vec![]));
            }
            let census = barrier.stats().census;
            assert_eq!((census.round, census.members), (model.round, model.counted().count()));
            assert_eq!(census.members - census.arrived, model.missing().len(), "seed {seed}");
            let mut pending = model.arrivals.values().flat_map(|(_, told)| told);
            assert!(pending.all(|told| told.try_recv().is_err()));
        }
        barrier.close();
    }
}
