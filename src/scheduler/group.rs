//! The lock and the arbiter of the models that share pools, directly or through one another.
//!
//! An instance that links two groups merges them. The absorbed one then only points to the other,
//! and each of its models follows the pointer the next time that it needs the arbiter.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;

use super::policy::{Arbiter, ClaimId};
use super::port::{Port, Wakes};
use super::registry;
use crate::observe::log::{self, Level};
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Alarm, Arc, Mutex, MutexGuard, OwnLine, Timeout, Weak};

pub(super) struct Group {
    referee: OwnLine<Mutex<Referee>>,
    /// Set under both groups' locks.
    merger: OnceLock<Merger>,
    /// Whether any of its pools is too small for all its users. Relaxed: only a hint.
    is_contended: AtomicBool,
    sweeper: Alarm,
    turn_timeout: Timeout,
}

#[derive(Default)]
struct Referee {
    arbiter: Arbiter<Arc<Port>>,
    is_sweep_due: bool,
    /// The longest chain of mergers that leads here. Merging by it keeps chains logarithmic.
    depth: u32,
}

pub(super) struct Merger {
    into: Arc<Group>,
    /// The claims' new ids, by the old.
    pub claims: Vec<ClaimId>,
}

/// A locked group that has not been absorbed.
pub(super) struct Seat<'a> {
    group: &'a Group,
    referee: MutexGuard<'a, Referee>,
}

impl Group {
    pub fn new(scheduler: &Arc<registry::Shared>) -> Arc<Self> {
        let (turn_timeout, scheduler) = (scheduler.options.turn_timeout, Arc::downgrade(scheduler));
        Arc::new_cyclic(|weak: Weak<Self>| Self {
            referee: OwnLine::default(),
            merger: OnceLock::new(),
            is_contended: AtomicBool::new(false),
            sweeper: Alarm::new(move || {
                if let Some((group, scheduler)) = weak.upgrade().zip(scheduler.upgrade()) {
                    group.sweep(&scheduler);
                }
            }),
            turn_timeout,
        })
    }

    /// No other merger may run meanwhile, and so the directory must be locked.
    pub fn merge(one: &Arc<Self>, other: &Arc<Self>) -> Arc<Self> {
        let roots = [one, other].map(|it| it.mergers().last().map_or(it, |last| &last.into));
        if Arc::ptr_eq(roots[0], roots[1]) {
            return roots[0].clone();
        }
        let [mut kept, mut absorbed] = roots.map(|group| (group, group.referee.0.lock()));
        if kept.1.depth < absorbed.1.depth {
            mem::swap(&mut kept, &mut absorbed);
        }
        let Referee { arbiter, depth, .. } = mem::take(&mut *absorbed.1);
        let claims = kept.1.arbiter.absorb(arbiter);
        kept.1.depth = kept.1.depth.max(depth + 1);
        absorbed.0.merger.get_or_init(|| Merger { into: kept.0.clone(), claims });
        // Nothing more fits than before, so there is nobody to wake.
        Seat { group: kept.0, referee: kept.1 }.note_changes();
        kept.0.clone()
    }

    pub fn mergers(&self) -> impl Iterator<Item = &Merger> {
        std::iter::successors(self.merger.get(), |merger| merger.into.merger.get())
    }

    fn root(&self) -> &Self {
        let mut group = self;
        while let Some(merger) = group.merger.get() {
            group = &merger.into;
        }
        group
    }

    pub fn is_contended(&self) -> bool {
        self.root().is_contended.load(Relaxed)
    }

    pub fn lock(&self) -> Seat<'_> {
        loop {
            let group = self.root();
            let referee = group.referee.0.lock();
            if group.merger.get().is_none() {
                return Seat { group, referee };
            }
        }
    }

    pub fn try_lock(&self) -> Option<Seat<'_>> {
        let group = self.root();
        let referee = group.referee.0.try_lock()?;
        group.merger.get().is_none().then_some(Seat { group, referee })
    }

    /// A transaction on the arbiter alone. The caller wakes `wakes`, once it holds no lock, even
    /// if this panics.
    pub fn arbitrate(&self, wakes: &mut Wakes, action: &dyn Fn(&mut Seat<'_>)) {
        let mut seat = self.lock();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            action(&mut seat);
            seat.arbiter().settle();
        }));
        if outcome.is_err() {
            seat.arbiter().repair();
            seat.arbiter().settle();
        }
        seat.leave(wakes);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }

    fn sweep(&self, scheduler: &registry::Shared) {
        let mut wakes = Wakes::default();
        let sweep = |seat: &mut Seat<'_>| {
            seat.referee.is_sweep_due = false;
            seat.arbiter().sweep(&|port| {
                let (listing, name) = (&scheduler.listing, port.name());
                log::write(
                    Level::Warning,
                    listing,
                    format_args!("{name} lost its turn: its worker stayed away"),
                );
            });
        };
        let _ = catch_unwind(AssertUnwindSafe(|| self.arbitrate(&mut wakes, &sweep)));
        wakes.wake();
    }
}

impl Seat<'_> {
    pub fn arbiter(&mut self) -> &mut Arbiter<Arc<Port>> {
        &mut self.referee.arbiter
    }

    /// For an arbiter that is settled.
    pub fn leave(mut self, wakes: &mut Wakes) {
        wakes.take_all(&mut self.arbiter().woken);
        self.note_changes();
    }

    fn note_changes(&mut self) {
        let (group, Referee { arbiter, is_sweep_due, .. }) = (self.group, &mut *self.referee);
        if arbiter.needs_sweeping() && !mem::replace(is_sweep_due, true) {
            group.sweeper.set(group.turn_timeout.deadline());
        }
        let is_contended = arbiter.pools.any_is_contended();
        if group.is_contended.load(Relaxed) != is_contended {
            group.is_contended.store(is_contended, Relaxed);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use crate::scheduler::fixture::{enqueue, instance, model, wait_until};
    use crate::scheduler::{Model, Scheduler};
    use crate::sync::Timeout;

    fn models<const COUNT: usize>() -> [Model; COUNT] {
        let scheduler = Scheduler::new(Default::default()).unwrap();
        [(); COUNT].map(|()| model(&scheduler, Default::default()).0)
    }

    #[test]
    fn models_that_share_no_pool_share_no_lock() {
        let [one, other] = models();
        let instances = [instance(&one, &["a"], None), instance(&other, &["b"], None)];
        let _granting = one.0.group.get().unwrap().lock();
        enqueue(&other, 0);
        instances[1].dequeue(Timeout::NO_WAIT).unwrap().release();
    }

    #[test]
    fn enqueue_waits_neither_for_a_rivals_granting_nor_for_a_worker_who_does() {
        let [rival, own] = models();
        let instances = [&rival, &own].map(|model| instance(model, &["a"], None));
        std::thread::scope(|scope| {
            scope.spawn(|| instances[1].dequeue(Timeout::FOREVER).unwrap().release());
            wait_until(|| own.stats().idle_workers == 1);
            let _granting = rival.0.group.get().unwrap().lock();
            for data in 0..100 {
                enqueue(&own, data);
                std::thread::yield_now();
            }
        });
    }
}
