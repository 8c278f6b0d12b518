//! Random histories of a model with streams, tenants, deadlines and promotion, checked against the
//! references.
//!
//! Three things are taken from the model and only checked for being allowed: the tenants' places,
//! which waiting stream gets a slot, and what a learned estimate drops or cuts. The tests in
//! `tenants` and `deadlines` show that those choices are good.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::property::random_batching;
use super::reference::{Item, Reference};
use super::reference_streams::{ReferenceStreams, Stream};
use super::simulation::{Doing, Simulation, WorkerId, ms, need};
use crate::error::Status;
use crate::scheduler::options::*;
use crate::scheduler::policy::{Entry, Sorting};
use crate::sync::Timeout;

const SLOTS: usize = 2;

struct History {
    random: Rng,
    simulation: Simulation,
    reference: Reference,
    streams: ReferenceStreams,
    weights: BTreeMap<u64, u64>,
    /// For each worker, the batch that it holds, and whether its instance is open.
    workers: Vec<(Vec<Item>, bool)>,
    /// How often each accepted payload has ended, by its data.
    outcomes: Vec<u32>,
    cancelled_late: Vec<usize>,
    has_deadlines: bool,
    has_pool: bool,
    /// How often each kind of event was seen.
    seen: BTreeMap<String, usize>,
}

#[test]
fn random_histories_with_terms_follow_the_references() {
    let mut seen = BTreeMap::new();
    for seed in 0..300 {
        println!("seed {seed}");
        let mut history = History::new(seed);
        (0..1000).for_each(|_| history.step());
        history.finish();
        history.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_insert(0) += count);
    }
    // Five kinds of notice, six reasons for a drop, and batches that were cut or whole.
    assert!(seen.len() == 13 && seen.values().all(|&count| count >= 100), "{seen:?}");
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let level = |_| LevelOptions {
            timeout: ms(random.u64(..3) * 60).or(Timeout::FOREVER),
            demote: random.bool(),
            ..LevelOptions::default()
        };
        let (levels, padded) = ((0..3).map(level).collect(), random.bool());
        let options = ModelOptions {
            levels,
            batch: random_batching(&mut random, padded, seed % 2 == 0),
            limit: QueueLimit { size: random.u64(5..40), cost: UNLIMITED },
            earliest_deadline_first: random.bool(),
            promote_after: random.bool().then_some(ms(20)),
            streams: StreamOptions { idle_timeout: ms(15), max_backlog: MAX_BACKLOG },
            ..ModelOptions::default()
        };
        let mut simulation = Simulation::default();
        simulation.add_model(&options);
        let (reference, has_deadlines) =
            (Reference { options, waiting: Vec::new() }, seed % 3 == 0);
        let (streams, weights, workers, outcomes, cancelled_late, seen) = Default::default();
        let has_pool = seed % 5 == 0;
        let mut history = Self {
            random,
            simulation,
            reference,
            streams,
            weights,
            workers,
            outcomes,
            cancelled_late,
            has_deadlines,
            has_pool,
            seen,
        };
        (0..history.random.u8(1..4)).for_each(|_| history.add_instance());
        history
    }

    fn add_instance(&mut self) {
        let needs = self.has_pool.then(|| need("gpu", 1)).into_iter().collect();
        let options = InstanceOptions { needs, stream_slots: SLOTS as u32, ..Default::default() };
        self.simulation.add_worker(0, &options, Timeout::FOREVER).unwrap();
        self.workers.push((Vec::new(), true));
    }

    fn step(&mut self) {
        let is_active = |&it: &WorkerId| self.simulation.workers[it].doing != Doing::Done;
        let active: Vec<WorkerId> = (0..self.workers.len()).filter(is_active).collect();
        let worker = active[self.random.usize(..active.len())];
        let is_running = self.simulation.is_running(worker);
        match self.random.u8(..100) {
            0..35 => self.enqueue(),
            35..60 if is_running => self.release(worker),
            60..75 => self.check_nothing_runnable_waits(),
            75..88 => {
                self.simulation.now = self.simulation.now.after(ms(self.random.u64(1..6)));
                // The model is told the time only if it asked, so that a wrong deadline shows.
                if self.simulation.models[0].queue.next_deadline() <= self.simulation.now {
                    self.simulation.with(0, |_, _| ());
                }
            }
            88 if is_running => self.cancel_running(worker),
            88..91 => self.cancel(),
            91..93 => self.cancel_stream(),
            93..96 if is_running => self.hand_back(worker),
            96..98 => {
                let (tenant, weight) = (self.random.u64(..4), self.random.u32(1..4));
                self.weights.insert(tenant, weight.into());
                self.simulation
                    .with(0, |it, _| it.queue.set_tenant_weight(tenant, weight))
                    .unwrap();
            }
            98 if self.workers[worker].1 && self.random.bool() => self.abort_instance(worker),
            _ => {}
        }
        self.settle(Vec::new());
    }

    fn enqueue(&mut self) {
        let random = &mut self.random;
        let stream = random.u64(..12).saturating_sub(4);
        let is_first = stream != 0
            && random.u8(..if self.streams.open(stream).is_some() { 10 } else { 1 }) == 0;
        let is_first = is_first && random.u8(..10) > 0;
        let payload = Payload {
            data: self.outcomes.len(),
            rows: random.u32(1..=3),
            cost: random.u64(1..=3),
            key: random.u64(..8).saturating_sub(6),
            level: random.u32(1..=3),
            // The first tenant and the first deadline come when payloads wait already.
            tenant: if self.outcomes.len() > 20 { random.u64(..8).saturating_sub(4) } else { 0 },
            deadline: ms(
                random.u64(..60) * u64::from(self.has_deadlines && self.outcomes.len() > 10)
            ),
            chunk: Chunk { stream, is_first, is_last: stream != 0 && random.u8(..5) == 0, slot: 0 },
            ..Payload::default()
        };
        let item = Item::new(payload, None, self.simulation.now);
        let (is_awaited, victims) = (self.is_awaited(payload.chunk), self.victims(payload.tenant));
        let must_displace = !self.reference.has_room(&item) && !is_awaited;
        let outcome = self.simulation.enqueue(0, payload);
        let refusal = match () {
            () if stream != 0 && !is_first && self.streams.open(stream).is_none() => {
                Some(Status::NotFound)
            }
            () if must_displace && victims.is_empty() => Some(Status::Full),
            // Tenants with the same load for their weights may differ in whether they give way.
            () if must_displace && victims.contains(&None) && outcome.is_err() => {
                Some(Status::Full)
            }
            () => None,
        };
        assert_eq!(outcome.as_ref().err().map(|error| error.status), refusal);
        let Ok(ticket) = outcome else { return };
        self.reference.waiting.push(Item {
            ticket,
            timeout_at: self.reference.timeout_at(&item),
            ..item
        });
        self.streams.accept(&payload);
        self.outcomes.push(0);
        let victim = self.simulation.dropped.iter().find(|it| it.1 == Status::Full).map(|it| it.0);
        assert!(if must_displace {
            victim.is_some() && victims.contains(&victim)
        } else {
            victim.is_none()
        });
        self.settle(victim.map(|data| (data, Status::Full)).into_iter().collect());
    }

    fn is_awaited(&mut self, chunk: Chunk) -> bool {
        let waits = |data: &usize| self.reference.waiting.iter().any(|it| it.payload.data == *data);
        let stream = self.streams.open(chunk.stream).filter(|_| !chunk.is_first);
        stream.is_some_and(|it| it.slot.is_some() && !it.payloads.iter().any(waits))
    }

    /// For each of the largest tenants, its newest payload if it would give way to `newcomer`.
    fn victims(&self, newcomer: u64) -> Vec<Option<usize>> {
        let counted = |tenant| {
            let items = self.reference.waiting.iter().filter(|it| it.time_run.is_none());
            items.filter(move |it| it.payload.tenant == tenant).map(|it| it.payload.data)
        };
        // The weights all divide 6.
        let load = |tenant, less| {
            (counted(tenant).count() as i64 - less) * 6
                / *self.weights.get(&tenant).unwrap_or(&1) as i64
        };
        let largest = (0..4).filter(|&it| (0..4).all(|other| load(other, 0) <= load(it, 0)));
        let victims: Vec<_> = largest
            .map(|it| counted(it).max().filter(|_| load(it, 1) > load(newcomer, 0)))
            .collect();
        if victims.iter().any(Option::is_some) { victims } else { Vec::new() }
    }

    /// Takes the drops that a step caused, with all that follows from them and from the time.
    fn settle(&mut self, mut causes: Vec<(usize, Status)>) {
        let now = self.simulation.now;
        let mut dropped: Vec<_> =
            self.simulation.dropped.drain(..).map(|it| (it.0, it.1)).collect();
        let timed_out = self.reference.expire(now);
        for &(data, _) in dropped.iter().filter(|it| it.1 == Status::Expired) {
            let item = self.reference.waiting.iter().find(|it| it.payload.data == data).unwrap();
            assert!(timed_out.contains(&data) || item.payload.has_deadline());
            causes.push((data, Status::Expired));
        }
        let mut expected = Vec::new();
        causes.sort_unstable_by_key(|it| std::cmp::Reverse(it.0));
        for (data, reason) in causes {
            let later = self.streams.drop_payload(data, StreamEnd::Broken);
            expected.extend(
                later.into_iter().map(|it| (it, Status::InvalidState)).chain([(data, reason)]),
            );
        }
        dropped.sort_unstable_by_key(|it| it.0);
        expected.sort_unstable_by_key(|it| it.0);
        assert_eq!(dropped, expected);
        for (data, reason) in dropped {
            *self.seen.entry(format!("{reason:?}")).or_insert(0) += 1;
            self.outcomes[data] += 1;
            self.reference.waiting.retain(|it| it.payload.data != data);
        }
        // Only the alarm, or the next call, drops a payload that is overdue when it comes.
        if self.simulation.models[0].queue.next_deadline() <= now {
            self.simulation.with(0, |_, _| ());
            return self.settle(Vec::new());
        }
        assert!(self.reference.expire(now).is_empty());
        assert!(self.reference.waiting.iter().all(|it| it.deadline() > now));
        self.streams.tidy(self.reference.options.streams.idle_timeout, now);
        self.check_slots();
    }

    fn check_slots(&mut self) {
        let model = &self.simulation.models[0];
        for index in
            (0..self.streams.0.len()).filter(|&it| self.streams.is_in_line(it)).collect::<Vec<_>>()
        {
            let mut stream = model.queue.streams.find(self.streams.0[index].id).unwrap();
            while let Some(earlier) = model.queue.streams[stream].earlier {
                stream = earlier;
            }
            let Some((instance, slot)) = model.queue.streams[stream].slot else { continue };
            let slot = (instance as WorkerId, slot);
            assert!(self.workers[slot.0].1 && (slot.1 as usize) < SLOTS);
            assert!(self.streams.0.iter().all(|it| it.slot != Some(slot)), "a slot is used twice");
            self.streams.0[index].slot = Some(slot);
        }
        let has_room = |it: WorkerId| self.workers[it].1 && self.streams.slots_taken(it) < SLOTS;
        let any_waits = (0..self.streams.0.len()).any(|it| self.streams.is_in_line(it));
        assert!(
            !any_waits || !(0..self.workers.len()).any(has_room),
            "a free slot is not refilled"
        );
        let stats = model.stats();
        assert_eq!(
            (stats.streams_in_slots + stats.streams_in_backlog) as usize,
            self.streams.0.len()
        );
        assert_eq!(stats.waiting as usize, self.reference.waiting.len());
    }

    /// The batch that the rules give, of the payloads that no stream holds back.
    fn expected(&mut self, worker: WorkerId) -> Option<Vec<Item>> {
        let mut waiting = self.reference.waiting.clone();
        waiting.retain_mut(|item| {
            let entry = &self.simulation.models[0].queue.entries[Entry::slot_of(item.ticket)];
            item.place = (entry.sorting == Sorting::Place).then_some(entry.sort_key);
            let Some(stream) = self.streams.of(item.payload.data) else {
                return self.workers[worker].1;
            };
            item.pin = stream.slot.map(|slot| slot.0);
            item.pin.is_some() && stream.payloads[0] == item.payload.data
        });
        let reference = Reference { options: self.reference.options.clone(), waiting };
        reference.batch(worker, true, UNLIMITED, self.simulation.now)
    }

    fn notices(&self, worker: WorkerId) -> Vec<(u64, u32, StreamEnd)> {
        let own =
            self.streams.0.iter().filter(|it| it.needs_notice() && it.slot.unwrap().0 == worker);
        own.map(|it| (it.id, it.slot.unwrap().1, it.end.unwrap())).collect()
    }

    fn dequeue(&mut self, worker: WorkerId) {
        self.simulation.with(0, |it, _| it.prepare_work(worker as u32));
        self.settle(Vec::new());
        let (expected, notices) = (self.expected(worker), self.notices(worker));
        if !self.simulation.dequeue(worker, true) {
            return;
        }
        let started = self.simulation.started.last().unwrap();
        if let Some(notice) = started.ended {
            assert!(notices.contains(&notice), "{notice:?} is not among {notices:?}");
            return *self.seen.entry(format!("notice {:?}", notice.2)).or_insert(0) += 1;
        }
        assert!(notices.is_empty());
        let expected: Vec<usize> = expected.iter().flatten().map(|it| it.payload.data).collect();
        let is_whole = started.data == expected;
        let has_delay = self.reference.options.batch.max_delay.waits();
        // A deadline can cut a batch, or end the delay of a lane that the reference has waiting.
        assert!(
            is_whole || (self.has_deadlines && (has_delay || expected.starts_with(&started.data)))
        );
        *self.seen.entry(format!("whole: {is_whole}")).or_insert(0) += 1;
        for payload in &started.payloads {
            let index =
                self.reference.waiting.iter().position(|it| it.payload.data == payload.data);
            let item = self.reference.waiting.remove(index.unwrap());
            let (sent, slot) = (item.payload, payload.chunk.slot);
            assert_eq!(
                (payload.tenant, payload.chunk),
                (sent.tenant, Chunk { slot, ..sent.chunk })
            );
            if let Some(stream) = self.streams.of(payload.data) {
                assert_eq!((stream.payloads[0], stream.slot), (payload.data, Some((worker, slot))));
                stream.has_started = true;
            }
            self.workers[worker].0.push(item);
        }
    }

    fn release(&mut self, worker: WorkerId) {
        let batch = &self.simulation.workers[worker].batch;
        if batch.operation == Operation::EndStream {
            self.streams.0.retain(|it| it.slot != Some((worker, batch.notice.slot)));
        }
        self.simulation.release(worker);
        for item in std::mem::take(&mut self.workers[worker].0) {
            self.outcomes[item.payload.data] += 1;
            self.streams.complete(&item.payload, self.simulation.now);
        }
        self.settle(Vec::new());
    }

    fn hand_back(&mut self, worker: WorkerId) {
        let Some(index) = self.random.choice(0..self.workers[worker].0.len()) else { return };
        self.simulation
            .with_batch(worker, |it, id, batch, _| it.hand_back(id, batch, (&[index], &[])))
            .unwrap();
        let mut item = self.workers[worker].0.remove(index);
        let time_run = self.simulation.now.since(self.simulation.workers[worker].batch.started);
        item.time_run = Some(item.time_run.unwrap_or(0) + time_run);
        self.reference.waiting.push(item);
        let (data, is_pinned) = (item.payload.data, item.payload.chunk.stream != 0);
        let removed = (is_pinned && !self.workers[worker].1).then_some(Status::Removed);
        let reason = self.cancelled_late.contains(&data).then_some(Status::Cancelled).or(removed);
        self.settle(reason.map(|reason| (data, reason)).into_iter().collect());
    }

    fn cancel(&mut self) {
        if let Some(&item) = self.random.choice(&self.reference.waiting) {
            self.simulation.with(0, |it, _| it.queue.cancel(item.ticket)).unwrap();
            self.settle(vec![(item.payload.data, Status::Cancelled)]);
        }
    }

    fn cancel_running(&mut self, worker: WorkerId) {
        let Some(&item) = self.random.choice(&self.workers[worker].0) else { return };
        self.simulation.with(0, |it, _| it.queue.cancel(item.ticket)).unwrap_err();
        let data = item.payload.data;
        self.cancelled_late.push(data);
        let is_own = |it: &Stream| it.payloads.contains(&data);
        let causes = self.end_streams(StreamEnd::Broken, Status::InvalidState, is_own);
        self.settle(causes);
    }

    fn cancel_stream(&mut self) {
        let id = self.random.u64(1..8);
        let outcome = self.simulation.with(0, |it, _| it.queue.cancel_stream(id));
        assert_eq!(outcome.is_ok(), self.streams.known(id).next().is_some());
        self.cancelled_late
            .extend(self.streams.0.iter().filter(|it| it.id == id).flat_map(|it| &it.payloads));
        let causes = self.end_streams(StreamEnd::Cancelled, Status::Cancelled, |it| it.id == id);
        self.settle(causes);
    }

    fn abort_instance(&mut self, worker: WorkerId) {
        self.workers[worker].1 = false;
        self.simulation
            .with(0, |it, pools| it.close_instance(worker as u32, CloseMode::Abort, pools));
        let is_own = |it: &Stream| it.slot.is_some_and(|slot| slot.0 == worker);
        let causes = self.end_streams(StreamEnd::Closed, Status::Removed, is_own);
        self.add_instance();
        self.settle(causes);
    }

    /// Returns the drops of what the chosen streams have waiting.
    fn end_streams(
        &mut self,
        end: StreamEnd,
        reason: Status,
        is_chosen: impl Fn(&Stream) -> bool,
    ) -> Vec<(usize, Status)> {
        let mut causes = Vec::new();
        for stream in self.streams.0.iter_mut().filter(|it| is_chosen(it)) {
            stream.end.get_or_insert(end);
            stream.is_aborted |= end == StreamEnd::Closed;
            let waits =
                |data: &usize| self.reference.waiting.iter().any(|it| it.payload.data == *data);
            causes
                .extend(stream.payloads.iter().filter(|it| waits(it)).map(|&data| (data, reason)));
            stream.payloads.retain(|data| !waits(data));
        }
        causes
    }

    fn check_nothing_runnable_waits(&mut self) {
        while let Some(worker) = self.simulation.next_to_dequeue() {
            self.dequeue(worker);
        }
        let is_pool_taken =
            self.has_pool && (0..self.workers.len()).any(|it| self.simulation.is_running(it));
        for worker in 0..self.workers.len() {
            if self.simulation.workers[worker].doing == Doing::Waiting {
                assert!(self.notices(worker).is_empty());
                assert!(is_pool_taken || self.expected(worker).is_none(), "runnable work waits");
                assert!(self.workers[worker].1, "a closed instance's worker was not woken");
            }
        }
    }

    fn finish(&mut self) {
        self.simulation.with(0, |it, _| it.close(CloseMode::Abort, Status::Closed, false));
        self.workers.iter_mut().for_each(|it| it.1 = false);
        self.end_streams(StreamEnd::Closed, Status::Closed, |_| true);
        self.settle(
            self.reference.waiting.iter().map(|it| (it.payload.data, Status::Closed)).collect(),
        );
        while let Some(worker) =
            self.simulation.workers.iter().position(|it| it.doing != Doing::Done)
        {
            if self.simulation.is_running(worker) {
                self.release(worker);
            }
            self.check_nothing_runnable_waits();
        }
        assert!(self.outcomes.iter().all(|&count| count == 1) && self.streams.0.is_empty());
        assert_eq!(self.simulation.models[0].stats().tenants, 0);
    }
}
