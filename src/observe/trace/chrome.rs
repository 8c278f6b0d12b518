//! A recording as Chrome trace JSON: a process for each object, and a thread for each track.
//!
//! Slices and arrows are paired here, so that a viewer never sees half of one.

use foldhash::HashMap;

use super::{Event, Name, Phase, Recording};
use crate::error::Result;
use crate::observe::text::{Decimal, Escaped, Text};
use crate::sync::Instant;

pub(super) fn write(recording: &Recording) -> Result<String> {
    let (session, counts) = (&recording.session, recording.counts);
    let mut events = Vec::new();
    events.try_reserve_exact(counts.recorded as usize)?;
    // The index keeps the order in which one thread recorded events that share a time.
    let all = session.filled.iter().flatten().enumerate();
    events.extend(all.filter(|(_, event)| (event.track.0 as usize) < session.tracks.len()));
    events.sort_unstable_by_key(|&(index, event)| (event.time, index));

    let mut first_tracks = HashMap::default();
    let processes = (1..)
        .zip(&session.tracks)
        .map(|(id, (entry, _))| *first_tracks.entry(entry.serial).or_insert(id));
    let mut writer =
        Writer { recording, processes: processes.collect(), out: Text::default(), separator: "" };
    write!(writer.out, "{{\"displayTimeUnit\":\"ns\",\"otherData\":{{");
    write!(
        writer.out,
        "\"recorded_events\":{},\"lost_events\":{}}},",
        counts.recorded, counts.lost
    );
    write!(writer.out, "\"traceEvents\":[");
    writer.names();
    let partners = writer.pair(&events)?;
    let last = events.last().filter(|_| counts.lost > 0).map_or(recording.stopped, |it| it.1.time);
    for (index, (&(_, event), partner)) in events.iter().zip(partners).enumerate() {
        let partner = partner.map(|other| (other as usize, events[other as usize].1));
        writer.event(index, event, partner, last);
    }
    writeln!(writer.out, "\n]}}");
    writer.out.finish()
}

struct Writer<'a> {
    recording: &'a Recording,
    /// For each track, its object's id: one more than that object's first track. Threads' ids
    /// follow on, since viewers take a thread with its process's id for the main one.
    processes: Vec<u32>,
    out: Text,
    separator: &'static str,
}

impl Writer<'_> {
    fn names(&mut self) {
        for (track, (entry, name)) in self.recording.session.tracks.iter().enumerate() {
            let object = format!("{} {}", entry.kind, entry.name);
            let is_first = self.processes[track] as usize == track + 1;
            for (what, name) in
                [("thread", name)].into_iter().chain(is_first.then_some(("process", &object)))
            {
                let name = Escaped::Json(name);
                let rest = format!("\"name\":\"{what}_name\",\"args\":{{\"name\":\"{name}\"}}");
                self.put('M', track as u32, Instant::ZERO, &rest);
            }
        }
    }

    /// For each event, the index of the other end of its slice or arrow.
    fn pair(&self, events: &[(usize, &Event)]) -> Result<Vec<Option<u32>>> {
        let tracks = &self.recording.session.tracks;
        let mut partners = Vec::new();
        partners.try_reserve_exact(events.len())?;
        partners.resize(events.len(), None);
        let mut open = vec![Vec::new(); tracks.len()];
        let mut in_flight = HashMap::default();
        for (index, (_, event)) in (0u32..).zip(events) {
            let track = event.track.0 as usize;
            let arrow = (tracks[track].0.serial, event.value);
            let earlier = match event.phase {
                Phase::Begin => {
                    open[track].push(index);
                    None
                }
                Phase::Depart => {
                    in_flight.try_reserve(1)?;
                    in_flight.insert(arrow, index);
                    None
                }
                Phase::End => open[track].pop(),
                Phase::Arrive => in_flight.remove(&arrow).filter(|_| !open[track].is_empty()),
                Phase::Mark | Phase::Count => None,
            };
            if let Some(earlier) = earlier {
                partners[earlier as usize] = Some(index);
                partners[index as usize] = Some(earlier);
            }
        }
        Ok(partners)
    }

    fn event(
        &mut self,
        index: usize,
        event: &Event,
        partner: Option<(usize, &Event)>,
        last: Instant,
    ) {
        let (&Name(name, unit), track) = (event.name, event.track.0);
        let number =
            if unit.is_empty() { String::new() } else { format!("\"{unit}\":{}", event.value) };
        match (event.phase, partner) {
            (Phase::Begin, Some((_, end))) => self.slice(event, event.time, end.time, &number),
            (Phase::Begin, None) => {
                let comma = if number.is_empty() { "" } else { "," };
                self.slice(event, event.time, last, &format!("{number}{comma}\"unfinished\":true"));
            }
            (Phase::End, None) => {
                self.slice(event, Instant::ZERO, event.time, "\"began_earlier\":true")
            }
            (Phase::Mark, _) => self.slice(event, event.time, event.time, &number),
            (Phase::Count, _) => {
                let title = Escaped::Json(&self.recording.session.tracks[track as usize].1);
                let rest = format!("\"name\":\"{title}\",\"args\":{{\"{name}\":{}}}", event.value);
                self.put('C', track, event.time, &rest);
            }
            (Phase::Depart, _) => {
                self.slice(event, event.time, event.time, &number);
                if partner.is_some() {
                    self.arrow('s', event, name, index);
                }
            }
            (Phase::Arrive, Some((index, start))) => self.arrow('f', event, start.name.0, index),
            (Phase::End, Some(_)) | (Phase::Arrive, None) => {}
        }
    }

    fn slice(&mut self, event: &Event, from: Instant, to: Instant, arguments: &str) {
        let (name, from) = (event.name.0, from.max(self.recording.session.started));
        let length = Decimal(to.since(from).into(), 3);
        self.put(
            'X',
            event.track.0,
            from,
            &format!("\"dur\":{length},\"name\":\"{name}\",\"args\":{{{arguments}}}"),
        );
    }

    fn arrow(&mut self, phase: char, event: &Event, name: &str, id: usize) {
        self.put(
            phase,
            event.track.0,
            event.time,
            &format!("\"name\":\"{name}\",\"cat\":\"weir\",\"id\":{id},\"bp\":\"e\""),
        );
    }

    fn put(&mut self, phase: char, track: u32, time: Instant, rest: &str) {
        let session = &self.recording.session;
        let (process, thread) =
            (self.processes[track as usize], self.processes.len() + 1 + track as usize);
        let time = Decimal(time.since(session.started).into(), 3);
        let separator = std::mem::replace(&mut self.separator, ",");
        write!(self.out, "{separator}\n{{\"ph\":\"{phase}\",\"pid\":{process},\"tid\":{thread},");
        write!(self.out, "\"ts\":{time},{rest}}}");
    }
}
