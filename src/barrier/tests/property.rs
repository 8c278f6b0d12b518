//! Random calls on a barrier, compared with a model that is too simple to be wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::Receiver;

use super::simulation::{Outcome, Simulation, barrier};
use crate::barrier::policy::barrier::BarrierPolicy;
use crate::barrier::policy::interface::Policy;
use crate::barrier::report::objects::Report;
use crate::barrier::{Limit, MemberId};
use crate::error::Status;
use crate::sync::Timeout;

type Barrier = Simulation<BarrierPolicy>;

const LIMIT: Timeout = Timeout(1000);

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

    fn join(&mut self, barrier: &mut Barrier, id: MemberId) {
        let first = self.round + u64::from(self.has_begun);
        assert_eq!(
            barrier.update(|it, _| it.rounds.join(id)).ok(),
            (!self.members.contains_key(&id)).then_some(first)
        );
        self.members.entry(id).or_insert(first);
    }

    fn leave(&mut self, barrier: &mut Barrier, id: MemberId) {
        let was_member = self.members.remove(&id).is_some();
        assert_eq!(barrier.update(|it, waits| it.leave(id, waits)).is_ok(), was_member);
        if let Some((_, Some(told))) = self.arrivals.remove(&id) {
            assert_eq!(told.try_recv().unwrap().0, Some(Status::Removed));
        }
        if was_member && self.counted().count() == 0 {
            self.finish(&(Some(Status::NoMembers), vec![]));
        }
    }

    fn arrive(&mut self, barrier: &mut Barrier, id: MemberId) {
        let first = self.members.get(&id).filter(|_| !self.arrivals.contains_key(&id));
        let expected = first.map(|&first| first.max(self.round));
        assert_eq!(
            barrier.update(|it, waits| it.rounds.arrive(id, None, waits.now)).ok(),
            expected
        );
        let Some(round) = expected else { return };
        self.has_begun = true;
        let want = barrier.policy.want(Some(id), Some(round)).unwrap();
        let told = ((id + round) % 2 == 0).then(|| barrier.listen(want, Timeout::FOREVER));
        self.arrivals.insert(id, (round, told));
    }

    fn expire(&mut self, barrier: &mut Barrier, evicts: bool) {
        barrier.run_for(LIMIT);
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
        // More than 64 ids, at times, so that the sets span several words.
        let (ids, evicts) = ([3, 6, 150][seed as usize % 3], seed % 2 == 0);
        let is_limited = seed % 4 < 2;
        let limit = if is_limited { Limit { time: LIMIT, evicts } } else { Limit::NONE };
        let mut barrier = barrier(&[], limit);
        let mut model = Model { round: 1, ..Model::default() };
        for _ in 0..2000 {
            let id = random.u64(..ids);
            match random.u32(..100) {
                // In these stretches the members stay the same, so that rounds are plain.
                0..33 if model.round % 16 > 8 && !model.members.is_empty() => {}
                0..25 => model.join(&mut barrier, id),
                25..33 => model.leave(&mut barrier, id),
                33 if is_limited && id < 20 => model.expire(&mut barrier, evicts),
                34..60 => {
                    model.arrive(&mut barrier, model.missing().first().copied().unwrap_or(id))
                }
                _ => model.arrive(&mut barrier, id),
            }
            while model.counted().count() > 0 && model.missing().is_empty() {
                model.finish(&(None, vec![]));
            }
            let stats = barrier.policy.stats(&barrier.waits);
            assert_eq!((stats.round, stats.members), (model.round, model.counted().count()));
            assert_eq!(stats.members - stats.arrived, model.missing().len(), "seed {seed}");
            let mut pending = model.arrivals.values().flat_map(|(_, told)| told);
            assert!(pending.all(|told| told.try_recv().is_err()));
        }
        barrier.update(|it, waits| it.close(&Status::Closed.into(), waits));
    }
}
