//! The barrier.
//!
//! Blocked members are not in the hub's list of waits, since they all wait for the same thing: they
//! watch the news in the `Lane`.

use super::hub::{Callback, Hub, Rules};
use super::lane::{Lane, News, SEATS};
use super::roster::{Census, Roster};
use super::rounds::{Limit, Rounds};
use super::waits::{Next, WaitId, Waits, Want};
use super::{MemberId, Round, Verdict, callbacks};
use crate::bail;
use crate::error::{Result, Status};
use crate::sync::{Arc, Event, Instant, Patience, Spin, Timeout, Weak, core_count};

const PLAIN: News = 1;
const NOTABLE: News = 2;

/// Runs once for each complete round, before anybody is released.
pub type Step = Box<dyn Fn(&Round) + Send + Sync>;

#[derive(Clone)]
pub struct Barrier(Arc<Shared>);

struct Shared {
    lane: Arc<Lane>,
    hub: Hub<State>,
    event: Event,
    patience: Patience,
    step: Option<Step>,
    core_count: usize,
}

struct State {
    rounds: Rounds,
    lane: Arc<Lane>,
    news: News,
    published: News,
    /// A step and a time limit need the lock in every round.
    may_use_lane: bool,
    /// The version of the roster whose members the lane has.
    seated: Option<u64>,
    is_lane_open: bool,
}

/// What a member knows when it unlocks.
enum Standing {
    Ended(Verdict),
    /// `if_plain` is its result if the next news is plain.
    Waiting {
        news: News,
        if_plain: Round,
    },
}

impl Barrier {
    pub fn new(members: &[MemberId], limit: Limit, step: Option<Step>) -> Result<Self> {
        let lane = Arc::<Lane>::default();
        let state = State {
            rounds: Rounds::new(Roster::new(members)?, limit),
            lane: lane.clone(),
            news: 0,
            published: 0,
            may_use_lane: step.is_none() && limit.time == Timeout::FOREVER,
            seated: None,
            is_lane_open: false,
        };
        limit.start_timer()?;
        Ok(Self(Arc::new_cyclic(|weak: Weak<Shared>| Shared {
            lane,
            core_count: core_count(),
            hub: Hub::new(state, move || {
                if let Some(shared) = weak.upgrade() {
                    Self(shared).expire(Instant::now());
                }
            }),
            event: Event::default(),
            patience: Patience::new(),
            step,
        })))
    }

    pub fn join(&self, member: MemberId) -> Result<u64> {
        self.0.hub.update(|state, _| state.rounds.join(member))
    }

    pub fn leave(&self, member: MemberId) -> Result<()> {
        self.update(|state, waits| {
            if let Some(round) = state.rounds.leave(member)? {
                state.announce(NOTABLE);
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

    #[inline(always)]
    pub fn arrive_and_wait(
        &self,
        member: MemberId,
        round: Option<u64>,
        timeout: Timeout,
    ) -> Verdict {
        let Some(arrival) = self.0.lane.arrive(member, round) else {
            return self.arrive_locked_and_wait(member, round, timeout);
        };
        if arrival.was_last {
            self.0.event.notify_all();
            return Verdict::success(arrival.round);
        }
        let (round, news) = (arrival.round.number, arrival.news);
        self.block(member, round, Standing::Waiting { news, if_plain: arrival.round }, timeout)
    }

    #[inline(never)]
    fn arrive_locked_and_wait(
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
            state.announce(NOTABLE);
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
        let deadline = timeout.deadline();
        loop {
            let (news, if_plain) = match standing {
                Standing::Ended(verdict) => return verdict,
                Standing::Waiting { news, if_plain } => (news, if_plain),
            };
            let latest = self.wait_for_news(news, if_plain.member_count, deadline);
            if latest == news.wrapping_add(PLAIN) && if_plain.number == round {
                return Verdict::success(if_plain);
            }
            standing = self.look_again(member, round, deadline);
        }
    }

    #[inline(always)]
    fn wait_for_news(&self, known: News, member_count: usize, deadline: Instant) -> News {
        let Shared { lane, patience, event, core_count, .. } = &*self.0;
        let mut latest = known;
        let ready = &mut || {
            latest = lane.news();
            latest != known
        };
        if deadline == Instant::ZERO {
            return lane.news();
        }
        callbacks::catch_up();
        // With more members than cores, the one that is due may well need this core.
        let _ = (member_count <= *core_count && patience.spin(Spin::KEEN, ready))
            || ready()
            || patience.give_way(deadline, ready, || false)
            || event.sleep_until(deadline, ready);
        latest
    }

    #[inline(never)]
    fn look_again(&self, member: MemberId, round: u64, deadline: Instant) -> Standing {
        self.0.hub.read(|state, _| match state.standing(member, round) {
            Standing::Waiting { .. } if deadline.has_passed() => {
                Standing::Ended(Verdict::failure(Status::Timeout, state.progress(&round)))
            }
            standing => standing,
        })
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
            let mut sealed = state.rounds.seal();
            while let Some(round) = sealed.take_if(|_| shared.step.is_none()) {
                state.finish(&Verdict::success(round), waits);
                sealed = state.rounds.seal();
            }
            (result, sealed, state.news != old_news)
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
    fn announce(&mut self, news: News) {
        self.news = self.news.wrapping_add(news);
    }

    #[inline(always)]
    fn finish(&mut self, verdict: &Verdict, waits: &mut Waits<u64>) {
        let news = if self.rounds.finish(verdict) { NOTABLE } else { PLAIN };
        self.announce(news);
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

    #[inline]
    fn enter(&mut self) {
        if std::mem::take(&mut self.is_lane_open) {
            let (news, seats) = self.lane.shut();
            self.rounds.catch_up((news - self.news).into(), seats);
            (self.news, self.published) = (news, news);
        }
    }

    /// Publishes the news, and opens the lane if the round ahead needs nothing else.
    #[inline]
    fn settle(&mut self, waits: &mut Waits<u64>) {
        let roster = &self.rounds.roster;
        let is_plain = self.may_use_lane && roster.is_quiet() && !self.rounds.is_closed;
        if is_plain && waits.count() == 0 && roster.len() <= SEATS {
            if self.seated != Some(roster.version()) {
                self.seated = roster.seating().map(|ids| {
                    self.lane.seat_members(ids);
                    roster.version()
                });
            }
            self.is_lane_open = self.seated.is_some();
        }
        if self.is_lane_open || self.news != self.published {
            self.lane.publish(self.news, self.is_lane_open.then(|| roster.round()));
            self.published = self.news;
        }
    }

    /// The number is that of the awaited round, which a retry will name.
    fn progress(&self, &number: &u64) -> Round {
        Round { number, ..self.rounds.progress() }
    }

    #[inline]
    fn deadline(&self) -> Instant {
        self.rounds.deadline()
    }
}
