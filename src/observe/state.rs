//! Who holds what, who waits for what, and since when, as an object tells it.

use std::fmt::Arguments;

use crate::sync::Instant;

/// What a watchdog can watch, in the order of their numbers in the C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Batch,
    Round,
    Allocation,
    Handler,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Waits,
    Holds,
    Runs,
}

/// One line of the dump, such as "`who` has waited 4.2 s for `what` (`detail`)".
pub struct Fact {
    pub(super) verb: Verb,
    pub(super) who: String,
    pub(super) what: String,
    pub(super) detail: String,
    pub(super) since: Instant,
    pub(super) activity: Option<Activity>,
    /// The object within which `what` means one thing.
    pub(super) scope: Option<u64>,
}

impl Fact {
    pub fn detail(&mut self, detail: Arguments<'_>) -> &mut Self {
        self.detail = detail.to_string();
        self
    }

    /// Lets watchdogs see it. `since` must stay the same for as long as it lasts.
    pub fn watch(&mut self, activity: Activity) -> &mut Self {
        self.activity = Some(activity);
        self
    }
}

/// What a `Source` describes itself to. A wait is shown with the holders of the same `what`.
#[derive(Default)]
pub struct State {
    pub(super) summary: String,
    pub(super) facts: Vec<Fact>,
}

impl State {
    /// The object as a whole, in a few words.
    pub fn summary(&mut self, summary: Arguments<'_>) {
        self.summary = summary.to_string();
    }

    /// "`who` has waited 4.2 s for `what`"
    pub fn waits(&mut self, who: Arguments<'_>, what: Arguments<'_>, since: Instant) -> &mut Fact {
        self.add(Verb::Waits, who, what, since)
    }

    /// "`who` has held `what` for 4.2 s". With `Instant::NEVER`, just "`who` holds `what`".
    pub fn holds(&mut self, who: Arguments<'_>, what: Arguments<'_>, since: Instant) -> &mut Fact {
        self.add(Verb::Holds, who, what, since)
    }

    /// "`who` has been running `what` for 4.2 s"
    pub fn runs(&mut self, who: Arguments<'_>, what: Arguments<'_>, since: Instant) -> &mut Fact {
        self.add(Verb::Runs, who, what, since)
    }

    fn add(
        &mut self,
        verb: Verb,
        who: Arguments<'_>,
        what: Arguments<'_>,
        since: Instant,
    ) -> &mut Fact {
        let (who, what, detail) = (who.to_string(), what.to_string(), String::new());
        let index = self.facts.len();
        self.facts.push(Fact { verb, who, what, detail, since, activity: None, scope: None });
        &mut self.facts[index]
    }
}
