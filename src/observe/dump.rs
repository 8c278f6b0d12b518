//! The state dump: every object's facts, as text for people or as JSON.

use foldhash::HashMap;

use super::listing::{Entry, for_each_source};
use super::state::{Fact, State, Verb};
use super::text::{Age, Escaped, Text};
use crate::error::Result;
use crate::sync::{Arc, Instant};

/// A wait names so many of those who hold what it waits for. All have lines of their own.
const NAMED_HOLDERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

/// Every object's state. Each was read at one moment, but not all at the same one.
pub(super) struct Snapshot {
    objects: Vec<(Arc<Entry>, State)>,
    now: Instant,
}

type Holders<'a> = HashMap<(Option<u64>, &'a str), Vec<&'a Fact>>;

impl Snapshot {
    pub fn take() -> Self {
        let mut objects = Vec::new();
        for_each_source(&mut |entry, source| {
            let mut state = State::default();
            source.state(&mut state);
            state.facts.iter_mut().for_each(|fact| fact.scope = fact.scope.or(Some(entry.serial)));
            objects.push((entry.clone(), state));
        });
        Self { objects, now: Instant::now() }
    }

    pub fn facts(&self) -> impl Iterator<Item = (&Entry, &Fact)> {
        self.objects.iter().flat_map(|(entry, state)| state.facts.iter().map(|it| (&**entry, it)))
    }

    pub fn age(&self, fact: &Fact) -> Option<u64> {
        (fact.since != Instant::NEVER).then(|| self.now.since(fact.since))
    }

    pub fn write(&self, format: Format) -> Result<String> {
        let (mut out, holders) = (Text::default(), self.holders());
        match format {
            Format::Text => self.write_text(&holders, &mut out),
            Format::Json => self.write_json(&holders, &mut out),
        }
        out.finish()
    }

    /// One fact as the text shows it, after the name of its object.
    pub fn line(&self, entry: &Entry, fact: &Fact) -> Result<String> {
        let mut out = Text::default();
        write!(out, "{} {}: ", entry.kind, Escaped::Line(&entry.name));
        self.write_sentence(fact, &self.holders(), &mut out);
        out.finish()
    }

    fn holders(&self) -> Holders<'_> {
        let mut holders = Holders::default();
        for (_, fact) in self.facts().filter(|(_, fact)| fact.verb == Verb::Holds) {
            holders.entry((fact.scope, &fact.what)).or_default().push(fact);
        }
        holders
    }

    fn write_text(&self, holders: &Holders<'_>, out: &mut Text) {
        for (entry, state) in &self.objects {
            let (name, summary) = (Escaped::Line(&entry.name), Escaped::Line(&state.summary));
            writeln!(out, "{} {name}: {summary}", entry.kind);
            for fact in &state.facts {
                write!(out, "  ");
                self.write_sentence(fact, holders, out);
                writeln!(out);
            }
        }
    }

    fn write_sentence(&self, fact: &Fact, holders: &Holders<'_>, out: &mut Text) {
        let (who, what) = (Escaped::Line(&fact.who), Escaped::Line(&fact.what));
        match (fact.verb, self.age(fact).map(Age)) {
            (Verb::Waits, Some(age)) => write!(out, "{who} has waited {age} for {what}"),
            (Verb::Holds, Some(age)) => write!(out, "{who} has held {what} for {age}"),
            (Verb::Runs, Some(age)) => write!(out, "{who} has been running {what} for {age}"),
            (Verb::Waits, None) => write!(out, "{who} waits for {what}"),
            (Verb::Holds, None) => write!(out, "{who} holds {what}"),
            (Verb::Runs, None) => write!(out, "{who} runs {what}"),
        }
        if !fact.detail.is_empty() {
            write!(out, " ({})", Escaped::Line(&fact.detail));
        }
        let blockers = blockers(fact, holders);
        for (index, holder) in blockers.iter().take(NAMED_HOLDERS).enumerate() {
            let lead = if index == 0 { "; held by" } else { "," };
            write!(out, "{lead} {}", Escaped::Line(&holder.who));
            if let Some(age) = self.age(holder) {
                write!(out, " for {}", Age(age));
            }
        }
        if blockers.len() > NAMED_HOLDERS {
            write!(out, " and {} more", blockers.len() - NAMED_HOLDERS);
        }
    }

    fn write_json(&self, holders: &Holders<'_>, out: &mut Text) {
        write!(out, "{{\"objects\":[");
        for (index, (entry, state)) in self.objects.iter().enumerate() {
            let (name, summary) = (Escaped::Json(&entry.name), Escaped::Json(&state.summary));
            write!(out, "{}\n{{\"kind\":\"{}\",\"name\":\"{name}\",", comma(index), entry.kind);
            write!(out, "\"summary\":\"{summary}\",\"facts\":[");
            for (index, fact) in state.facts.iter().enumerate() {
                write!(out, "{}", comma(index));
                self.write_json_fact(fact, holders, out);
            }
            write!(out, "]}}");
        }
        writeln!(out, "\n]}}");
    }

    fn write_json_fact(&self, fact: &Fact, holders: &Holders<'_>, out: &mut Text) {
        let verb = ["waits", "holds", "runs"][fact.verb as usize];
        let [who, what, detail] = [&fact.who, &fact.what, &fact.detail].map(|it| Escaped::Json(it));
        write!(out, "{{\"who\":\"{who}\",\"verb\":\"{verb}\",\"what\":\"{what}\",");
        match self.age(fact) {
            Some(age) => write!(out, "\"for_ns\":{age}"),
            None => write!(out, "\"for_ns\":null"),
        }
        write!(out, ",\"detail\":\"{detail}\",\"held_by\":[");
        for (index, holder) in blockers(fact, holders).iter().take(NAMED_HOLDERS).enumerate() {
            write!(out, "{}\"{}\"", comma(index), Escaped::Json(&holder.who));
        }
        write!(out, "]}}");
    }
}

fn blockers<'a>(fact: &'a Fact, holders: &'a Holders<'a>) -> &'a [&'a Fact] {
    let found = holders.get(&(fact.scope, &fact.what)).filter(|_| fact.verb == Verb::Waits);
    found.map_or(&[], Vec::as_slice)
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}

pub fn export_state(format: Format) -> Result<String> {
    Snapshot::take().write(format)
}
