//! A model's instances, with lists that spare each call a look at all of them.
//!
//! Instances with the same needs and the same selector are of one *kind*: if one of them cannot
//! start, neither can the others. Each kind lists its idle instances by score, and one more list
//! has every instance with an offer.

use std::cmp::Reverse;
use std::ops::{Index, IndexMut};

use slab::Slab;

use super::slots::Slots;
use crate::common::arena::Arena;
use crate::common::fair_share::{Score, Stride};
use crate::common::linked_list::{LinkedList, Links};
use crate::common::sorted_list::{SortedList, sorted_by};
use crate::error::Result;
use crate::scheduler::options::{InstanceOptions, Need, UNLIMITED};
use crate::scheduler::policy::arbiter::{Answer, ClaimId, Demand, Worker};
use crate::scheduler::policy::queue::InstanceId;
use crate::sync::Instant;

/// How far a model or an instance is with closing.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Open,
    Draining,
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Offer {
    None,
    /// The worker has been woken for the work, and will ask for any pools itself.
    Woken,
    /// The arbiter has been asked for pools, and gave this answer. It may have granted them since.
    Requested {
        demand: Demand,
        answer: Answer,
        since: Instant,
    },
}

#[derive(Clone, Copy)]
pub struct RunningBatch {
    pub started: Instant,
    pub payloads: usize,
    /// The cost with which it started, and the serial of its oldest payload.
    pub cost: u64,
    pub oldest: u64,
}

pub struct Instance<W> {
    /// `None` once the instance has been removed.
    worker: Option<W>,
    pub claim: Option<ClaimId>,
    pub has_selector: bool,
    /// Whether its pools had room for all their users, when its worker last asked for them.
    pub has_ample_pools: bool,
    pub stride: Stride,
    /// This ranks it among its model's instances, as its claim's score does among a pool's users.
    pub score: Score,
    /// The largest batch cost that its pools can hold. It is `UNLIMITED` unless a need grows.
    pub cost_limit: u64,
    pub phase: Phase,
    pub is_ready: bool,
    /// Whether its own worker is expected back, although none waits in dequeue.
    pub competes: bool,
    /// How many of its own workers wait in dequeue.
    pub workers: u32,
    pub offer: Offer,
    pub batch: Option<RunningBatch>,
    pub slots: Slots,
    pub batches: u64,
    pub released_at: Instant,
    pub kind: usize,
    list: List,
    serial: u64,
    links: Links,
}

#[derive(Clone, Copy, PartialEq)]
enum List {
    None,
    Idle,
    Offered,
}

sorted_by!(ByScore for Instance<W>: links, (Score, u64) = |it| (it.score, it.serial));

/// An idle instance. A heap of these gives the one with the lowest score first.
pub type Candidate = Reverse<(Score, u64, InstanceId)>;

impl<W> Instance<W> {
    pub fn worker(&self) -> &W {
        self.worker.as_ref().expect("the instance has not been removed")
    }

    /// Whether somebody would hear a wake-up.
    pub fn is_listening(&self) -> bool {
        self.workers > 0 || self.has_selector
    }

    pub fn takes_unpinned_work(&self) -> bool {
        self.is_ready && self.phase == Phase::Open
    }
}

pub struct Kind<W> {
    needs: Vec<Need>,
    selector: Option<usize>,
    instances: usize,
    idle: SortedList<Instance<W>, ByScore>,
    /// How many of its instances listen and have been offered unpinned work.
    pub offers: usize,
}

pub struct Instances<W> {
    all: Arena<Instance<W>>,
    pub kinds: Slab<Kind<W>>,
    offered: LinkedList<Instance<W>, ByScore>,
    /// How many are idle: they listen, could take unpinned work, and have no offer.
    pub idle: usize,
    last_serial: u64,
}

impl<W> Default for Instances<W> {
    fn default() -> Self {
        let (all, kinds, offered, idle, last_serial) = Default::default();
        Self { all, kinds, offered, idle, last_serial }
    }
}

impl<W: Worker> Instances<W> {
    pub fn make_room(&mut self) -> Result<()> {
        self.all.make_room()
    }

    pub fn add(
        &mut self,
        worker: W,
        options: &InstanceOptions,
        claim: Option<ClaimId>,
        score: Score,
        slots: Slots,
    ) -> InstanceId {
        let (needs, selector) = (&options.needs, worker.selector());
        let known = self.kinds.iter().find(|(_, it)| (&it.needs, it.selector) == (needs, selector));
        let kind = known.map(|it| it.0).unwrap_or_else(|| {
            let (needs, idle) = (needs.clone(), SortedList::default());
            self.kinds.insert(Kind { needs, selector, instances: 0, idle, offers: 0 })
        });
        self.kinds[kind].instances += 1;
        let id = self.all.insert(Instance {
            worker: Some(worker),
            claim,
            has_ample_pools: false,
            has_selector: selector.is_some(),
            stride: Stride::of_priority(options.priority),
            score,
            cost_limit: UNLIMITED,
            phase: Phase::Open,
            is_ready: !options.not_ready,
            competes: false,
            workers: 0,
            offer: Offer::None,
            batch: None,
            slots,
            batches: 0,
            released_at: Instant::ZERO,
            kind,
            list: List::None,
            serial: 0,
            links: Links::default(),
        });
        self.relist(id);
        id
    }

    /// The instance must be closed, and so in no list.
    pub fn remove(&mut self, id: InstanceId) {
        let kind = self.all[id].kind;
        self.kinds[kind].instances -= 1;
        if self.kinds[kind].instances == 0 {
            self.kinds.remove(kind);
        }
        self.all[id].worker = None;
        self.all.free(id);
    }

    /// Call this after any change that may make an instance idle, or end that or its offer.
    pub fn relist(&mut self, id: InstanceId) {
        let it = &mut self.all[id];
        let list = match it.offer {
            Offer::None if it.is_listening() && it.takes_unpinned_work() && it.batch.is_none() => {
                List::Idle
            }
            Offer::None => List::None,
            _ => List::Offered,
        };
        let (idle, before) = (&mut self.kinds[it.kind].idle, std::mem::replace(&mut it.list, list));
        match before {
            _ if before == list => return,
            List::Idle => idle.remove(&mut self.all, id),
            List::Offered => self.offered.remove(&mut self.all, id),
            List::None => {}
        }
        self.last_serial += 1;
        self.all[id].serial = self.last_serial;
        match list {
            List::Idle => _ = idle.insert(&mut self.all, id),
            List::Offered => self.offered.push(&mut self.all, id),
            List::None => {}
        }
        self.idle = self.idle + usize::from(list == List::Idle) - usize::from(before == List::Idle);
    }

    /// Empties every list and every slot without following a link, and relists the instances.
    pub fn repair(&mut self) {
        (self.offered, self.idle) = (LinkedList::default(), 0);
        self.kinds.iter_mut().for_each(|(_, kind)| kind.idle = SortedList::default());
        for id in self.ids() {
            if self.get(id).is_some() {
                (self.all[id].list, self.all[id].slots) = (List::None, Slots::default());
                self.relist(id);
            }
        }
    }

    /// The idle instance of a kind whose turn is next.
    pub fn candidate(&self, kind: &Kind<W>) -> Option<Candidate> {
        kind.idle.first().map(|id| Reverse((self.all[id].score, self.all[id].serial, id)))
    }

    pub fn first_offered(&self) -> Option<InstanceId> {
        self.offered.first()
    }

    pub fn offered_after(&self, id: InstanceId) -> Option<InstanceId> {
        self.all[id].links.after()
    }

    pub fn get(&self, id: InstanceId) -> Option<&Instance<W>> {
        self.all.get(id).filter(|instance| instance.worker.is_some())
    }

    /// A range that has every id in use, for a loop that changes the instances as it goes.
    pub fn ids(&self) -> std::ops::Range<InstanceId> {
        self.all.slots()
    }

    pub fn iter(&self) -> impl Iterator<Item = (InstanceId, &Instance<W>)> {
        self.ids().filter_map(|id| Some((id, self.get(id)?)))
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }
}

impl<W> Index<InstanceId> for Instances<W> {
    type Output = Instance<W>;

    fn index(&self, id: InstanceId) -> &Instance<W> {
        &self.all[id]
    }
}

impl<W> IndexMut<InstanceId> for Instances<W> {
    fn index_mut(&mut self, id: InstanceId) -> &mut Instance<W> {
        &mut self.all[id]
    }
}
