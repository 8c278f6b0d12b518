//! Who the members are, which round it is, and who has arrived.
//!
//! Each member has a seat, a small number that is reused after it leaves, and arrivals are a set
//! of seats. So joining, arriving and leaving take constant time, and nobody is counted twice.
//! Whoever joins a round that has begun is a *joiner*, and counts only once it is admitted.

use foldhash::HashMap;
use slab::Slab;

use super::Round;
use super::seats::Seats;
use crate::bail;
use crate::error::{Result, check_limit};
use crate::sync::Arc;

pub type MemberId = u64;

pub const MAX_MEMBERS: usize = 65_536;

#[derive(Clone, Copy)]
pub struct Seat {
    index: usize,
    /// The round that `join` stated.
    pub stated_round: u64,
    /// The first round that counts it; `None` for a joiner. Only a monitor's is ever later.
    pub first_round: Option<u64>,
}

impl Seat {
    #[inline]
    pub fn counts(self) -> bool {
        self.first_round.is_some()
    }
}

#[derive(Clone, Default)]
pub struct Arrivals {
    /// How many of the seats count in this round. The others are joiners who came early.
    counted: usize,
    seats: Seats,
}

impl Arrivals {
    /// False if it had arrived already.
    #[inline]
    pub fn record(&mut self, seat: Seat) -> bool {
        let is_new = self.seats.insert(seat.index);
        self.counted += usize::from(is_new && seat.counts());
        is_new
    }

    /// False if it had not arrived.
    pub fn withdraw(&mut self, seat: Seat) -> bool {
        let had_arrived = self.seats.remove(seat.index);
        self.counted -= usize::from(had_arrived && seat.counts());
        had_arrived
    }

    #[inline]
    pub fn has(&self, seat: Seat) -> bool {
        self.seats.contains(seat.index)
    }

    /// Joiners included.
    pub fn is_empty(&self) -> bool {
        self.counted == 0 && self.seats.without(&Seats::default()).next().is_none()
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.counted
    }
}

/// The numbers that a host can read.
#[derive(Clone, Copy)]
pub struct Census {
    pub round: u64,
    pub members: usize,
    pub joiners: usize,
    pub arrived: usize,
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
}

impl Roster {
    pub fn new(members: &[MemberId]) -> Result<Self> {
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
        };
        for &member in members {
            roster.join(member)?;
        }
        roster.known_version = roster.version;
        Ok(roster)
    }

    /// Takes the members of `fresh`, a new roster, and goes on counting rounds.
    pub fn replace_members(&mut self, mut fresh: Self) {
        let round = self.round;
        for seat in fresh.seats.values_mut() {
            (seat.stated_round, seat.first_round) = (round, Some(round));
        }
        *self = Self { round, version: fresh.version + 1, ..fresh };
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
        let stated_round = self.round + u64::from(self.has_begun);
        let first_round = (!self.has_begun).then_some(self.round);
        if self.has_begun {
            self.joiners.insert(index);
            self.joiner_count += 1;
        } else {
            self.counted.insert(index);
            self.version += 1;
        }
        self.seats.insert(member, Seat { index, stated_round, first_round });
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

    #[inline]
    pub fn seat(&self, member: MemberId) -> Result<Seat> {
        match self.seats.get(&member) {
            Some(&seat) => Ok(seat),
            None => bail!(NotFound, "no member has id {member}"),
        }
    }

    #[inline]
    pub fn round(&self) -> u64 {
        self.round
    }

    /// The round of a seat's next arrival, at the earliest.
    #[inline]
    pub fn round_of(&self, seat: Seat) -> u64 {
        self.round + u64::from(!seat.counts())
    }

    /// Joiners included.
    #[inline]
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// How many count in this round.
    #[inline]
    pub fn expected(&self) -> usize {
        self.len() - self.joiner_count
    }

    #[inline]
    pub fn all_in(&self, arrivals: &Arrivals) -> bool {
        arrivals.counted == self.expected() && arrivals.counted > 0
    }

    /// From here on, whoever joins waits for a later round.
    #[inline]
    pub fn begin(&mut self) {
        self.has_begun = true;
    }

    /// Forgets this round's arrivals, and keeps those of joiners who came early.
    #[inline]
    pub fn clear(&self, arrivals: &mut Arrivals) {
        arrivals.seats.remove_all(&self.counted);
        arrivals.counted = 0;
    }

    #[inline]
    pub fn next_round(&mut self) {
        self.round += 1;
        self.has_begun = false;
    }

    /// Counts the joiners from this round on. If there were any, `recount` all `Arrivals`.
    #[inline]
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
    #[inline]
    pub fn is_quiet(&self) -> bool {
        !self.has_begun && self.version == self.known_version
    }

    /// For a quiet roster: takes over plain rounds, and arrivals in the first 64 seats, from elsewhere.
    pub fn catch_up(&mut self, plain_rounds: u64, seats: u64, arrivals: &mut Arrivals) {
        self.round += plain_rounds;
        self.has_begun = seats != 0;
        *arrivals =
            Arrivals { counted: seats.count_ones() as usize, seats: Seats::from_bits(seats) };
    }

    pub fn recount(&self, arrivals: &mut Arrivals) {
        arrivals.counted = arrivals.seats.count_within(&self.counted);
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Later results report only the changes after `version`.
    #[inline]
    pub fn acknowledge(&mut self, version: u64) {
        self.known_version = version;
    }

    #[inline]
    pub fn report(&self) -> Round {
        Round {
            number: self.round,
            member_count: self.expected(),
            membership_changed: self.version != self.known_version,
            missing: None,
        }
    }

    pub fn report_missing(&self, arrivals: &Arrivals) -> Round {
        let absent = self.counted.without(&arrivals.seats);
        let mut ids: Vec<_> = absent.map(|index| self.ids[index]).collect();
        ids.sort_unstable();
        Round { missing: (!ids.is_empty()).then(|| Arc::new(ids)), ..self.report() }
    }

    pub fn census(&self, arrived: usize) -> Census {
        Census { round: self.round, members: self.expected(), joiners: self.joiner_count, arrived }
    }
}
