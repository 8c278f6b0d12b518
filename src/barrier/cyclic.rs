//! The barrier.
//!
//! Blocked members are not in the hub's list of waits, since they all wait for the same thing.
//! They watch one counter, `news`. It rises by 1 when a plain round ends, and by 2 for anything
//! else that they must hear of. A member who sees it rise by exactly 1 knows its result without
//! taking the lock again.

use super::hub::{Callback, Hub, Rules};
use super::roster::{Census, Roster};
use super::rounds::{Limit, Rounds};
use super::waits::{Next, WaitId, Waits, Want};
use super::{MemberId, Round, Verdict, callbacks};
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{Arc, Event, Instant, Timeout, Weak};

const PLAIN: u64 = 1;
const NOTABLE: u64 = 2;

/// Runs once for each complete round, before anybody is released.
pub type Step = Box<dyn Fn(&Round) + Send + Sync>;

#[derive(Clone)]
pub struct Barrier(Arc<Shared>);

#[repr(C)]
struct Shared {
    /// A copy of `State::news`, written under the lock.
    news: AtomicU64,
    hub: Hub<State>,
    event: Event,
    step: Option<Step>,
}

#[repr(C)]
struct State {
    news: u64,
    rounds: Rounds,
}

/// What a member knows when it unlocks.
enum Standing {
    Ended(Verdict),
    /// `if_plain` is its result if the next news is plain.
    Waiting {
        news: u64,
        if_plain: Round,
    },
}

impl Barrier {
    pub fn new(members: &[MemberId], limit: Limit, step: Option<Step>) -> Result<Self> {
        let state = State { news: 0, rounds: Rounds::new(Roster::new(members)?, limit) };
        limit.start_timer()?;
        Ok(Self(Arc::new_cyclic(|weak: Weak<Shared>| Shared {
            news: AtomicU64::new(0),
            hub: Hub::new(state, move || {
                if let Some(shared) = weak.upgrade() {
                    Self(shared).expire(Instant::now());
                }
            }),
            event: Event::default(),
            step,
        })))
    }

    pub fn join(&self, member: MemberId) -> Result<u64> {
        self.0.hub.update(|state, _| state.rounds.join(member))
    }

    pub fn leave(&self, member: MemberId) -> Result<()> {
        self.update(|state, waits| {
            if let Some(round) = state.rounds.leave(member)? {
                state.news += NOTABLE;
                waits.end_member(member, |&awaited| awaited == round);
            }
            if let Some(verdict) = state.rounds.desertion() {
                state.finish(&verdict, waits);
            }
            Ok(())
        })
    }

    /// Returns the round of the arrival.
    pub fn arrive(&self, member: MemberId, round: Option<u64>) -> Result<u64> {
        self.update(|state, _| state.rounds.arrive(member, round))
    }

    #[inline]
    pub fn arrive_and_wait(
        &self,
        member: MemberId,
        round: Option<u64>,
        timeout: Timeout,
    ) -> Verdict {
        let arrival = self.update(|state, _| {
            let round = state.rounds.arrive(member, round)?;
            Result::<_>::Ok((round, state.standing_after_arrival(member, round)))
        });
        match arrival {
            Ok((round, standing)) => self.block(member, round, standing, timeout),
            Err(refusal) => refusal.into(),
        }
    }

    /// Waits for the end of `round`, as a member who has arrived in it or as an onlooker.
    pub fn wait(&self, member: Option<MemberId>, round: Option<u64>, timeout: Timeout) -> Verdict {
        match (member, round) {
            (Some(member), Some(round)) => {
                let standing = self.0.hub.read(|state, _| state.standing(member, round));
                self.block(member, round, standing, timeout)
            }
            // An onlooker holds no round up, so any number of them could pass before it looks.
            _ => self.0.hub.wait(timeout, |state| state.want(member, round)),
        }
    }

    pub fn wait_async(
        &self,
        member: Option<MemberId>,
        round: Option<u64>,
        callback: Callback,
    ) -> Result<()> {
        self.0.hub.wait_async(callback, |state| state.want(member, round))
    }

    pub fn cancel(&self, wait: WaitId) -> Result<()> {
        self.0.hub.cancel(wait)
    }

    pub fn census(&self) -> Census {
        self.0.hub.read(|state, _| state.rounds.census())
    }

    pub fn close(&self) {
        self.update(|state, waits| {
            state.rounds.is_closed = true;
            state.news += NOTABLE;
            waits.end_if(&Status::Closed.into(), |&round| !state.is_sealed(round));
        });
    }

    pub(super) fn expire(&self, now: Instant) {
        self.update(|state, waits| {
            if let Some(verdict) = state.rounds.expire(now) {
                state.finish(&verdict, waits);
            }
        });
        self.0.hub.time_out(now);
    }

    #[inline(always)]
    fn block(
        &self,
        member: MemberId,
        round: u64,
        mut standing: Standing,
        timeout: Timeout,
    ) -> Verdict {
        let mut deadline = None;
        loop {
            let (news, if_plain) = match standing {
                Standing::Ended(verdict) => return verdict,
                Standing::Waiting { news, if_plain } => (news, if_plain),
            };
            // Acquire: pairs with the Release in `change`.
            let mut latest = self.0.news.load(Acquire);
            if latest == news && timeout.waits() {
                callbacks::catch_up();
                self.0.event.wait_until(
                    *deadline.get_or_insert_with(|| timeout.deadline()),
                    || {
                        latest = self.0.news.load(Acquire);
                        latest != news
                    },
                );
            }
            if latest == news + PLAIN && if_plain.number == round {
                return Verdict::success(if_plain);
            }
            standing = self.0.hub.read(|state, _| match state.standing(member, round) {
                Standing::Waiting { .. } if deadline.unwrap_or(timeout.deadline()).has_passed() => {
                    Standing::Ended(Verdict::failure(Status::Timeout, state.rounds.progress()))
                }
                standing => standing,
            });
        }
    }

    /// Applies a change, and then ends every round that is complete.
    #[inline(always)]
    fn update<T>(&self, change: impl FnOnce(&mut State, &mut Waits<u64>) -> T) -> T {
        let (result, sealed) = self.change(change);
        if let Some(round) = sealed {
            self.run_steps(round);
        }
        result
    }

    fn run_steps(&self, first: Round) {
        let mut sealed = Some(first);
        while let (Some(round), Some(step)) = (sealed, &self.0.step) {
            step(&round);
            sealed = self.change(|state, waits| state.finish(&Verdict::success(round), waits)).1;
        }
    }

    /// Also returns the round that this thread has sealed, and must run the step for.
    #[inline(always)]
    fn change<T>(
        &self,
        change: impl FnOnce(&mut State, &mut Waits<u64>) -> T,
    ) -> (T, Option<Round>) {
        let shared = &*self.0;
        let locked = |state: &mut State, waits: &mut Waits<u64>| {
            let old_news = state.news;
            let result = change(state, waits);
            let mut sealed = None;
            if shared.step.is_some() {
                sealed = state.rounds.seal();
            } else {
                while let Some(round) = state.rounds.complete() {
                    state.finish(&Verdict::success(round), waits);
                }
            }
            let is_news = state.news != old_news;
            if is_news {
                // Release: pairs with the Acquire in `block`.
                shared.news.store(state.news, Release);
            }
            (result, sealed, is_news)
        };
        let (result, sealed, _) = shared.hub.update_and(locked, |&(.., is_news)| {
            if is_news {
                shared.event.notify_all();
            }
        });
        (result, sealed)
    }
}

impl State {
    #[inline(always)]
    fn finish(&mut self, verdict: &Verdict, waits: &mut Waits<u64>) {
        self.news += if self.rounds.finish(verdict) { NOTABLE } else { PLAIN };
        self.rounds.admit();
        waits.end_topic(&verdict.round.number, verdict);
        if self.rounds.roster.is_empty() {
            waits.end_if(&Status::NoMembers.into(), |_| true);
        }
    }

    fn is_sealed(&self, round: u64) -> bool {
        self.rounds.sealed().is_some_and(|sealed| sealed.number == round)
    }

    /// Only an onlooker may leave the round unnamed: that of a member may have ended just now.
    fn want(&self, member: Option<MemberId>, round: Option<u64>) -> Result<Want<u64>> {
        let topic = match (member, round) {
            (_, Some(round)) => round,
            (None, None) => self.rounds.roster.round(),
            (Some(member), None) => {
                bail!(InvalidArgument, "round is 0: name the round in which {member} arrived")
            }
        };
        Ok(Want { topic, member, number: None })
    }

    /// The verdict on `round`, or `None` if it is worth waiting for.
    fn look(&self, member: Option<MemberId>, round: u64) -> Result<Option<Verdict>> {
        let rounds = &self.rounds;
        let verdict = rounds.verdict(member, round);
        if verdict.is_some() || self.is_sealed(round) {
            return Ok(verdict);
        }
        rounds.check_open()?;
        if let Some(member) = member {
            if !rounds.has_arrived(rounds.roster.seat(member)?, round) {
                bail!(InvalidState, "member {member} has not arrived in round {round}");
            }
        }
        Ok(rounds.roster.is_empty().then(|| Status::NoMembers.into()))
    }

    fn standing(&self, member: MemberId, round: u64) -> Standing {
        match self.look(Some(member), round) {
            Ok(None) => self.waiting(),
            Ok(Some(verdict)) => Standing::Ended(verdict),
            Err(refusal) => Standing::Ended(refusal.into()),
        }
    }

    #[inline(always)]
    fn standing_after_arrival(&self, member: MemberId, round: u64) -> Standing {
        if round < self.rounds.roster.round() {
            self.standing(member, round)
        } else {
            self.waiting()
        }
    }

    #[inline(always)]
    fn waiting(&self) -> Standing {
        let running = || self.rounds.roster.report();
        let if_plain = self.rounds.sealed().cloned().unwrap_or_else(running);
        Standing::Waiting { news: self.news, if_plain }
    }
}

impl Rules for State {
    type Topic = u64;

    fn attempt(&mut self, want: &Want<u64>) -> Result<Next<u64>> {
        Ok(self.look(want.member, want.topic)?.map_or(Next::WaitFor(want.topic), Next::End))
    }

    fn progress(&self, _: &u64) -> Round {
        self.rounds.progress()
    }

    #[inline]
    fn deadline(&self) -> Instant {
        self.rounds.deadline()
    }
}
