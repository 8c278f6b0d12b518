//! Who the members are, which round it is, and who has arrived.
//!
//! Each member has a seat, a small number that is reused after it leaves, and arrivals are a set
//! of seats. So joining, arriving and leaving take constant time, and nobody is counted twice.
//! Whoever joins a round that has begun is a *joiner*, and counts only once it is admitted.

use foldhash::HashMap;
use slab::Slab;

use super::Round;
use super::seats::Seats;
use super::timeline::{Entry, LAST, Timeline};
use super::verdict::Few;
use crate::bail;
use crate::error::{Result, check_limit};
use crate::observe::{Listing, trace};
use crate::sync::{Arc, Instant};

pub type MemberId = u64;

pub const MAX_MEMBERS: usize = 65_536;

#[derive(Clone, Copy)]
pub struct Seat {
    index: usize,
    /// The round that `join` stated.
    pub stated_round: u64,
    /// The first round that counts it; `None` for a joiner. Only a monitor's is ever later.
    pub first_round: Option<u64>,
    /// How often its arrival was the one that the others waited for.
    times_last: u64,
}

impl Seat {
    pub fn counts(self) -> bool {
        self.first_round.is_some()
    }
}

#[derive(Clone, Default)]
pub struct Arrivals {
    /// How many of the seats count in this round. The others are joiners who came early.
    counted: usize,
    seats: Seats,
    /// When the first of them came. It means nothing while none counts.
    began: Instant,
}

impl Arrivals {
    /// False if it had arrived already.
    pub fn record(&mut self, seat: Seat) -> bool {
        let is_new = self.seats.insert(seat.index);
        self.count_up_to(self.counted + usize::from(is_new && seat.counts()));
        is_new
    }

    /// False if it had not arrived.
    pub fn withdraw(&mut self, seat: Seat) -> bool {
        let had_arrived = self.seats.remove(seat.index);
        self.counted -= usize::from(had_arrived && seat.counts());
        had_arrived
    }

    pub fn has(&self, seat: Seat) -> bool {
        self.seats.contains(seat.index)
    }

    /// Joiners included.
    pub fn is_empty(&self) -> bool {
        self.counted == 0 && self.seats.without(&Seats::default()).next().is_none()
    }

    pub fn count(&self) -> usize {
        self.counted
    }

    /// When the first of those who count arrived.
    pub fn began(&self) -> Option<Instant> {
        (self.counted > 0).then_some(self.began)
    }

    fn count_up_to(&mut self, counted: usize) {
        if self.counted == 0 && counted > 0 {
            self.began = Instant::now();
        }
        self.counted = counted;
    }
}

/// How the finished rounds ended.
#[derive(Clone, Copy, Default)]
pub struct Outcomes {
    pub completed: u64,
    pub overdue: u64,
    /// Ended by a reset, or because all had left.
    pub abandoned: u64,
}

/// The numbers that a host can read.
#[derive(Clone, Copy)]
pub struct Census {
    pub round: u64,
    pub members: usize,
    pub joiners: usize,
    pub arrived: usize,
    /// Since the first of those arrived.
    pub open_ns: u64,
    pub outcomes: Outcomes,
    pub last_member: Option<MemberId>,
}

pub struct Roster {
    round: u64,
    has_begun: bool,
    /// Rises with every departure and admission.
    version: u64,
    /// The version that results are compared with, to say whether membership changed.
    known_version: u64,
    counted: Seats,
    joiners: Seats,
    joiner_count: usize,
    ids: Slab<MemberId>,
    seats: HashMap<MemberId, Seat>,
    pub outcomes: Outcomes,
    pub timeline: Timeline,
    /// The latest round in which somebody came last, and who that was.
    latest_last: Option<(u64, MemberId)>,
}

impl Roster {
    pub fn new(members: &[MemberId], listing: &Arc<Listing>) -> Result<Self> {
        let mut roster = Self {
            round: 1,
            has_begun: false,
            version: 0,
            known_version: 0,
            counted: Seats::default(),
            joiners: Seats::default(),
            joiner_count: 0,
            ids: Slab::new(),
            seats: HashMap::default(),
            outcomes: Outcomes::default(),
            latest_last: None,
            timeline: Timeline::new(listing.clone()),
        };
        for &member in members {
            roster.join(member)?;
        }
        roster.known_version = roster.version;
        Ok(roster)
    }

    /// Takes the members of `fresh`, a new roster, and goes on counting rounds.
    pub fn replace_members(&mut self, mut fresh: Self) {
        let Self { round, outcomes, latest_last, .. } = *self;
        for (member, seat) in &mut fresh.seats {
            let newcomer = Seat { stated_round: round, first_round: Some(round), ..*seat };
            // One who stays may yet ask about an earlier round.
            let stayer = self.seats.get(member).map(|old| Seat {
                index: seat.index,
                first_round: old.first_round.or(Some(round)),
                ..*old
            });
            *seat = stayer.unwrap_or(newcomer);
        }
        *self = Self { round, outcomes, latest_last, version: fresh.version + 1, ..fresh };
    }

    /// Returns the round from which the member counts.
    pub fn join(&mut self, member: MemberId) -> Result<u64> {
        if let Some(seat) = self.seats.get(&member) {
            let round = seat.stated_round;
            bail!(AlreadyExists, "member {member} has joined already, for round {round}");
        }
        check_limit("the member id", member, MemberId::MAX - 1)?;
        if self.len() == MAX_MEMBERS {
            bail!(Full, "member {member} would pass the limit of {MAX_MEMBERS} members");
        }
        let index = self.ids.insert(member);
        self.timeline.vacate(index);
        let stated_round = self.round + u64::from(self.has_begun);
        let first_round = (!self.has_begun).then_some(self.round);
        if self.has_begun {
            self.joiners.insert(index);
            self.joiner_count += 1;
        } else {
            self.counted.insert(index);
            self.version += 1;
        }
        self.seats.insert(member, Seat { index, stated_round, first_round, times_last: 0 });
        Ok(stated_round)
    }

    /// The caller must withdraw the seat from all its `Arrivals`, since it will be reused.
    pub fn leave(&mut self, member: MemberId) -> Result<Seat> {
        let seat = self.seat(member)?;
        self.seats.remove(&member);
        self.ids.remove(seat.index);
        self.counted.remove(seat.index);
        self.joiner_count -= usize::from(self.joiners.remove(seat.index));
        self.version += 1;
        Ok(seat)
    }

    pub fn seat(&self, member: MemberId) -> Result<Seat> {
        match self.seats.get(&member) {
            Some(&seat) => Ok(seat),
            None => bail!(NotFound, "no member has id {member}"),
        }
    }

    pub fn round(&self) -> u64 {
        self.round
    }

    /// The round of a seat's next arrival, at the earliest.
    pub fn round_of(&self, seat: Seat) -> u64 {
        self.round + u64::from(!seat.counts())
    }

    /// Joiners included.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// How many count in this round.
    pub fn expected(&self) -> usize {
        self.len() - self.joiner_count
    }

    pub fn all_in(&self, arrivals: &Arrivals) -> bool {
        arrivals.counted == self.expected() && arrivals.counted > 0
    }

    /// Call after recording an arrival.
    pub fn note_if_last(&mut self, member: MemberId, seat: Seat, arrivals: &Arrivals) {
        if seat.counts() && self.all_in(arrivals) {
            self.note_last(member, 1, self.round);
            self.trace(seat, member, Entry::Mark(LAST));
        }
    }

    /// Notes that `member` came last so many `times`, the latest of them in `round`.
    pub fn note_last(&mut self, member: MemberId, times: u64, round: u64) {
        if let Some(seat) = self.seats.get_mut(&member) {
            seat.times_last += times;
        }
        if self.latest_last.is_none_or(|(latest, _)| latest <= round) {
            self.latest_last = Some((round, member));
        }
    }

    /// The few who have come last most often, and how often.
    pub fn laggards(&self) -> Vec<(MemberId, u64)> {
        let mut worst = Vec::<(MemberId, u64)>::new();
        for (_, member) in &self.ids {
            let times = self.seats[member].times_last;
            let place = worst.partition_point(|entry| entry.1 >= times);
            if times > 0 && place < Few::SHOWN {
                worst.truncate(Few::SHOWN - 1);
                worst.insert(place, (*member, times));
            }
        }
        worst
    }

    pub fn trace(&mut self, seat: Seat, member: MemberId, entry: Entry) {
        if trace::is_on() {
            self.timeline.of_member(seat.index, member, self.round_of(seat), entry);
        }
    }

    /// Puts `entry` on the track of each member who has arrived, or of each who has not.
    #[cold]
    pub fn trace_all(&mut self, arrivals: &Arrivals, has_arrived: bool, entry: Entry) {
        for index in self.counted.without(&Seats::default()) {
            if arrivals.seats.contains(index) == has_arrived {
                self.timeline.of_member(index, self.ids[index], self.round, entry);
            }
        }
    }

    /// From here on, whoever joins waits for a later round.
    pub fn begin(&mut self) {
        self.has_begun = true;
    }

    /// Forgets this round's arrivals, and keeps those of joiners who came early.
    pub fn clear(&self, arrivals: &mut Arrivals) {
        arrivals.seats.remove_all(&self.counted);
        arrivals.counted = 0;
    }

    pub fn next_round(&mut self) {
        self.round += 1;
        self.has_begun = false;
    }

    /// Counts the joiners from this round on. If there were any, `recount` all `Arrivals`.
    pub fn admit(&mut self) -> bool {
        let any = self.joiner_count > 0;
        if any {
            self.admit_joiners();
        }
        any
    }

    #[cold]
    fn admit_joiners(&mut self) {
        for index in std::mem::take(&mut self.joiners).without(&Seats::default()) {
            self.counted.insert(index);
            self.seats.entry(self.ids[index]).and_modify(|it| it.first_round = Some(self.round));
        }
        self.joiner_count = 0;
        self.version += 1;
    }

    /// The member in each of the first seats, if they hold everybody.
    pub fn seating<const SEATS: usize>(&self) -> Option<[Option<MemberId>; SEATS]> {
        let ids = std::array::from_fn(|seat| self.ids.get(seat).copied());
        (ids.iter().flatten().count() == self.len()).then_some(ids)
    }

    /// Whether nothing has happened since the last complete round.
    pub fn is_quiet(&self) -> bool {
        !self.has_begun && self.version == self.known_version
    }

    /// For a quiet roster: takes over plain rounds, and arrivals in the first 64 seats, from elsewhere.
    pub fn catch_up(&mut self, plain_rounds: u64, seats: u64, began: Instant) -> Arrivals {
        self.round += plain_rounds;
        self.outcomes.completed += plain_rounds;
        self.has_begun = seats != 0;
        Arrivals { counted: seats.count_ones() as usize, seats: Seats::from_bits(seats), began }
    }

    pub fn recount(&self, arrivals: &mut Arrivals) {
        arrivals.count_up_to(arrivals.seats.count_within(&self.counted));
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Later results report only the changes after `version`.
    pub fn acknowledge(&mut self, version: u64) {
        self.known_version = version;
    }

    pub fn report(&self) -> Round {
        Round {
            number: self.round,
            member_count: self.expected(),
            membership_changed: self.version != self.known_version,
            missing: None,
            unlisted: 0,
        }
    }

    /// Lists at most `listed` of them.
    pub fn report_missing(&self, arrivals: &Arrivals, listed: usize) -> Round {
        let ids = self.ids_of(&self.counted, &arrivals.seats, listed);
        let unlisted = self.expected() - arrivals.counted - ids.len();
        Round { missing: (!ids.is_empty()).then(|| Arc::new(ids)), unlisted, ..self.report() }
    }

    /// The first few of those who count and have arrived.
    pub fn arrived(&self, arrivals: &Arrivals) -> Vec<MemberId> {
        self.ids_of(&arrivals.seats, &self.joiners, Few::SHOWN)
    }

    fn ids_of(&self, seats: &Seats, without: &Seats, most: usize) -> Vec<MemberId> {
        let mut ids: Vec<_> =
            seats.without(without).take(most).map(|index| self.ids[index]).collect();
        ids.sort_unstable();
        ids
    }

    pub fn census(&self, arrivals: &Arrivals) -> Census {
        Census {
            round: self.round,
            members: self.expected(),
            joiners: self.joiner_count,
            arrived: arrivals.counted,
            open_ns: arrivals.began().map_or(0, |began| Instant::now().since(began)),
            outcomes: self.outcomes,
            last_member: self.latest_last.map(|(_, member)| member),
        }
    }
}
