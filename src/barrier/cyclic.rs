//! The barrier.
//!
//! Blocked members are not in the hub's list of waits, since they all wait for the same thing: they
//! watch the news in the `Lane`.

use super::cores::Cores;
use super::hub::{Callback, Hub, Rules, timed_out};
use super::lane::{Lane, News, SEATS};
use super::report::{Families, Figures, Stats, families};
use super::roster::Roster;
use super::rounds::{Limit, Rounds};
use super::topic::Topic;
use super::waits::{Next, WaitId, Waits, Want, times_of};
use super::{MemberId, Round, Verdict, callbacks};
use crate::bail;
use crate::error::{Result, Status};
use crate::observe::{self, Listing, Metric, Metrics, Source, trace};
use crate::sync::{Advice, Arc, Instant, Patience, Spin, Timeout, Weak};

const PLAIN: News = 1;
const NOTABLE: News = 2;

const FAMILIES: Families = families!("barrier");

/// Runs once for each complete round, before anybody is released.
pub type Step = Box<dyn Fn(&Round) + Send + Sync>;

/// A call that can end a wait needs a reference of its own, since the waiter may destroy the handle.
#[derive(Clone)]
pub struct Barrier(Arc<Shared>);

struct Shared {
    lane: Arc<Lane>,
    hub: Hub<State>,
    step: Option<Step>,
    cores: Arc<Cores>,
}

struct State {
    rounds: Rounds,
    lane: Arc<Lane>,
    cores: Arc<Cores>,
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
    pub fn new(
        name: Option<&str>,
        members: &[MemberId],
        limit: Limit,
        step: Option<Step>,
    ) -> Result<Self> {
        let listing = Arc::new(Listing::new("barrier", name));
        let (lane, cores) = (Arc::<Lane>::default(), Arc::new(Cores::new()));
        let state = State {
            rounds: Rounds::new(Roster::new(members, &listing)?, limit),
            lane: lane.clone(),
            cores: cores.clone(),
            news: 0,
            published: 0,
            may_use_lane: step.is_none() && limit.time == Timeout::FOREVER,
            seated: None,
            is_lane_open: false,
        };
        limit.start_timer()?;
        let shared = Arc::new_cyclic(|weak: Weak<Shared>| Shared {
            lane,
            cores,
            hub: Hub::new(state, listing, move || {
                if let Some(shared) = weak.upgrade() {
                    Self(shared).expire(Instant::now());
                }
            }),
            step,
        });
        shared.hub.listing.publish(&shared);
        Ok(Self(shared))
    }

    pub fn join(&self, member: MemberId) -> Result<u64> {
        self.0.hub.update(|state, _| state.rounds.join(member))
    }

    pub fn leave(&self, member: MemberId) -> Result<()> {
        self.update(|state, waits| {
            state.collect_lateness();
            if let Some(round) = state.rounds.leave(member)? {
                state.announce(NOTABLE);
                waits.end_member(member, &|awaited| *awaited == Topic::Round(round));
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

    pub fn arrive_and_wait(
        &self,
        member: MemberId,
        round: Option<u64>,
        timeout: Timeout,
    ) -> Verdict {
        // A trace is written under the lock.
        let in_lane = if trace::is_on() { None } else { self.0.lane.arrive(member, round) };
        let Some(arrival) = in_lane else {
            return self.arrive_locked_and_wait(member, round, timeout);
        };
        if arrival.was_last {
            self.0.hub.news.notify_all();
            self.0.cores.pass(&arrival.round);
            return Verdict::success(arrival.round);
        }
        let (round, news) = (arrival.round.number, arrival.news);
        self.block(member, round, Standing::Waiting { news, if_plain: arrival.round }, timeout)
    }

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
            _ => self.0.hub.wait(timeout, &|state| state.want(member, round)),
        }
    }

    pub fn wait_async(
        &self,
        member: Option<MemberId>,
        round: Option<u64>,
        callback: Callback,
    ) -> Result<()> {
        self.0.hub.wait_async(callback, &|state| state.want(member, round))
    }

    pub fn cancel(&self, wait: WaitId) -> Result<()> {
        self.0.hub.cancel(wait)
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.0.hub.update(|state, waits| {
            state.collect_lateness();
            Stats::new(state.rounds.census(), waits)
        });
        self.0.cores.add_wait_times_to(&mut stats.wait_times);
        stats
    }

    /// For when the host lets go.
    pub fn retire(&self) {
        self.0.hub.listing.withdraw();
        self.close();
    }

    pub fn close(&self) {
        self.update(|state, waits| {
            state.rounds.is_closed = true;
            state.announce(NOTABLE);
            let sealed = state.rounds.sealed().map(|round| Topic::Round(round.number));
            waits.end_if(&Status::Closed.into(), &|topic| Some(topic) != sealed.as_ref());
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

    fn block(&self, member: MemberId, round: u64, standing: Standing, timeout: Timeout) -> Verdict {
        let (mut news, mut if_plain) = match standing {
            Standing::Ended(verdict) => return verdict,
            Standing::Waiting { news, if_plain } => (news, if_plain),
        };
        let since = Instant::now();
        let deadline = if timeout.waits() { since.after(timeout) } else { Instant::ZERO };
        let (core, mut advice) = self.0.cores.arrive(&if_plain, since);
        let verdict = loop {
            let latest = self.wait_for_news(news, &core.patience, advice, deadline);
            if latest == news.wrapping_add(PLAIN) && if_plain.number == round {
                break Verdict::success(if_plain);
            }
            (news, if_plain, advice) = match self.look_again(member, round, deadline) {
                Standing::Ended(verdict) => break verdict,
                Standing::Waiting { news, if_plain } => (news, if_plain, Advice::Yield),
            };
        };
        core.note_wait(Instant::now().since(since));
        verdict
    }

    fn wait_for_news(
        &self,
        known: News,
        patience: &Patience,
        advice: Advice,
        deadline: Instant,
    ) -> News {
        let Shared { lane, hub, .. } = &*self.0;
        let mut latest = lane.news();
        if latest != known || deadline == Instant::ZERO {
            return latest;
        }
        let ready = &mut || {
            latest = lane.news();
            latest != known
        };
        callbacks::catch_up();
        let _ = (advice == Advice::Spin && patience.spin(Spin::KEEN, ready))
            || ready()
            || (advice != Advice::Sleep && patience.give_way(deadline, ready, || false))
            || hub.news.sleep_until(deadline, ready);
        latest
    }

    fn look_again(&self, member: MemberId, round: u64, deadline: Instant) -> Standing {
        self.0.hub.read(|state, _| match state.standing(member, round) {
            Standing::Waiting { .. } if deadline.has_passed() => {
                Standing::Ended(timed_out(state, &Topic::Round(round), Some(member)))
            }
            standing => standing,
        })
    }

    /// Applies a change, and then ends every round that is complete.
    fn update<T>(&self, change: impl FnOnce(&mut State, &mut Waits) -> T) -> T {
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
    fn change<T>(&self, change: impl FnOnce(&mut State, &mut Waits) -> T) -> (T, Option<Round>) {
        self.0.hub.update(|state, waits| {
            (change(state, waits), state.end_complete_rounds(self.0.step.is_some(), waits))
        })
    }
}

impl Source for Shared {
    fn metrics(&self, metrics: &mut Metrics) {
        let mut figures = self.hub.update(|state, waits| {
            state.collect_lateness();
            Figures::new(state.rounds.census(), &state.rounds.roster, waits)
        });
        self.cores.add_wait_times_to(times_of(&mut figures.wait_times, Topic::Round(0).label()));
        figures.write(&FAMILIES, metrics);
    }

    fn state(&self, out: &mut observe::State) {
        self.hub.describe(out, |state, out| state.rounds.describe("", "its completion step", out));
    }
}

impl State {
    fn announce(&mut self, news: News) {
        self.news = self.news.wrapping_add(news);
    }

    /// A round that needs its step is only sealed, and returned.
    fn end_complete_rounds(&mut self, has_step: bool, waits: &mut Waits) -> Option<Round> {
        loop {
            let round = self.rounds.seal()?;
            if has_step {
                return Some(round);
            }
            self.finish(&Verdict::success(round), waits);
        }
    }

    fn collect_lateness(&mut self) {
        let roster = &mut self.rounds.roster;
        self.lane.take_lateness(|member, times, round| roster.note_last(member, times, round));
    }

    fn finish(&mut self, verdict: &Verdict, waits: &mut Waits) {
        let news = if self.rounds.finish(verdict) { NOTABLE } else { PLAIN };
        self.announce(news);
        self.rounds.admit();
        waits.end_topic(&Topic::Round(verdict.round.number), verdict);
        if self.rounds.roster.is_empty() {
            waits.end_if(&Status::NoMembers.into(), &|_| true);
        }
    }

    /// True if there was news.
    fn publish(&mut self) -> bool {
        let is_news = std::mem::replace(&mut self.published, self.news) != self.news;
        if is_news || self.is_lane_open {
            self.lane.publish(self.news, self.is_lane_open.then(|| self.rounds.roster.round()));
        }
        is_news
    }

    fn is_sealed(&self, round: u64) -> bool {
        self.rounds.sealed().is_some_and(|sealed| sealed.number == round)
    }

    /// Only an onlooker may leave the round unnamed: that of a member may have ended just now.
    fn want(&self, member: Option<MemberId>, round: Option<u64>) -> Result<Want> {
        let round = match (member, round) {
            (_, Some(round)) => round,
            (None, None) => self.rounds.roster.round(),
            (Some(member), None) => {
                bail!(InvalidArgument, "round is 0: name the round in which {member} arrived")
            }
        };
        Ok(Want { topic: Topic::Round(round), member, number: Some(round) })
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

    fn standing_after_arrival(&self, member: MemberId, round: u64) -> Standing {
        if round < self.rounds.roster.round() {
            self.standing(member, round)
        } else {
            self.waiting()
        }
    }

    fn waiting(&self) -> Standing {
        let running = || self.rounds.roster.report();
        let if_plain = self.rounds.sealed().cloned().unwrap_or_else(running);
        Standing::Waiting { news: self.news, if_plain }
    }
}

impl Rules for State {
    fn attempt(&mut self, want: &Want) -> Result<Next> {
        let verdict = self.look(want.member, want.number.unwrap_or_default())?;
        Ok(verdict.map_or_else(|| Next::WaitFor(want.topic.clone()), Next::End))
    }

    fn abandon(&mut self) {
        self.enter();
        self.rounds.abandon();
        self.announce(NOTABLE);
        self.publish();
    }

    fn enter(&mut self) {
        if std::mem::take(&mut self.is_lane_open) {
            let (news, seats) = self.lane.shut();
            let (Rounds { roster, arrivals, .. }, passed) = (&mut self.rounds, news - self.news);
            let began = self.cores.first_arrival(roster.round() + u64::from(passed));
            *arrivals = roster.catch_up(passed.into(), seats, began);
            (self.news, self.published) = (news, news);
        }
    }

    /// Publishes the news, and opens the lane if the round ahead needs nothing else.
    fn settle(&mut self, waits: &mut Waits) -> bool {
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
        self.publish()
    }

    /// The number is that of the awaited round, which a retry will name.
    fn progress(&self, topic: &Topic, listed: usize) -> Round {
        let running = self.rounds.progress(listed);
        if let &Topic::Round(number) = topic { Round { number, ..running } } else { running }
    }

    fn deadline(&self) -> Instant {
        self.rounds.deadline()
    }
}
