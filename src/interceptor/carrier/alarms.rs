//! What the timer does for a carrier: it monitors the workers, and ends callbacks' overdue waits.
//!
//! A worker keeps one receiver of a brief handler to run next itself. But even a handler that has
//! always been brief may block after its send. So while any worker keeps receivers, the *monitor*
//! comes once in each time slice, and moves those that it finds to the run queue.

use super::shared::{Shared, State, TIME_SLICE, now};
use super::waiters::Ended;
use crate::interceptor::host::Host;
use crate::sync::{Alarm, Arc, Family, Instant, Mutex, Timeout, Weak};

/// The longer a call has lasted, the less often the monitor looks at its worker, down to this. So a
/// source that is blocked in a read keeps no thread awake.
const LONGEST_PAUSE: Timeout = Timeout(50_000_000);

/// The alarms' way to their carrier. An alarm has it locked while it uses the carrier, so that it is
/// never the last owner, and the host's destructors never run on the timer's thread.
pub struct AlarmTarget<H: Host>(Arc<Mutex<Weak<Shared<H>>>>);

impl<H: Host> AlarmTarget<H> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Waits for an alarm that is using the present target.
    pub fn set(&self, shared: Weak<Shared<H>>) {
        *self.0.lock() = shared;
    }

    /// `action` must not call the host. It returns the waiters to be told once it has let go.
    pub fn alarm(&self, family: Family, action: fn(&Shared<H>) -> Option<Ended>) -> Alarm {
        let target = self.0.clone();
        Alarm::new(family, move || {
            let locked = target.lock();
            let ended = locked.upgrade().and_then(|shared| action(&shared));
            drop(locked);
            ended.into_iter().for_each(|ended| ended.notify_by(Instant::ZERO));
        })
    }
}

impl<H: Host> Shared<H> {
    /// Has the monitor look at a worker until that worker's time slice ends.
    pub fn begin_monitoring(&self, worker: usize) {
        let mut state = self.lock();
        state.is_monitored[worker] = true;
        self.monitor.set(now().after(TIME_SLICE));
    }

    /// The monitor's action. A carrier with threads has no event loop, so this calls no host code.
    pub fn look_at_workers(&self) -> Option<Ended> {
        let mut state = self.lock();
        for (worker, status) in self.workers.iter().enumerate() {
            if state.is_monitored[worker] {
                let (now, (_, call_began)) = (now(), status.task());
                let pause = Timeout(now.since(call_began) as i64 / 8);
                self.monitor.set(now.after(pause.clamp(TIME_SLICE, LONGEST_PAUSE)));
                if self.queue_instead(&mut state, status.next()) {
                    state.run_queue.wake_any();
                }
            }
        }
        self.unlock(state);
        None
    }

    /// Moves a worker's `next` to the run queue, and wakes nobody. False if it was no longer kept.
    pub fn queue_instead(&self, state: &mut State<H>, next: Option<usize>) -> bool {
        let moved = next.filter(|&index| self.inboxes[index].lock().mailbox.move_to_queue());
        moved
            .inspect(|&index| state.run_queue.push(index, self.plan.routes[index].thread))
            .is_some()
    }

    /// The action of the alarm for timeouts.
    pub fn expire_waits(&self) -> Option<Ended> {
        let mut state = self.lock();
        self.timeouts.set(state.waiters.expire(now()));
        state.waiters.take_ended()
    }
}
