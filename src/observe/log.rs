//! Lines about rare events. They are queued for each logger's own thread, so `write` may be called
//! under any lock, and a slow logger loses lines rather than holding up the work.

use std::fmt::Arguments;

use slab::Slab;

use super::Listing;
use super::callback_thread::{CallbackThread, Control};
use super::text::Escaped;
use crate::error::Result;
use crate::sync::global::{InnerMutex, Mutex};
use crate::sync::{Arc, Family, Instant, check_heap};

/// How many lines may wait for one logger.
const BACKLOG: usize = 1024;

/// The numbers are part of the C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// An object was closed, or the like.
    Info = 20,
    /// Work was given up, or the host is slow or stuck.
    Warning = 30,
    /// An object or a run has failed.
    Error = 40,
}

pub type OnLine = Box<dyn Fn(Level, String) + Send>;

pub struct Logger {
    key: usize,
    thread: CallbackThread,
}

#[derive(Default)]
struct Inbox {
    lines: Vec<(Level, String)>,
    lost: u64,
}

struct Reader {
    least: Level,
    inbox: Arc<InnerMutex<Inbox>>,
    control: Arc<Control>,
}

static READERS: Mutex<Slab<Reader>> = Mutex::new(Slab::new());

/// Logs "`kind` `name`: `message`". It takes a lock that the whole process shares: for rare events.
#[cold]
pub fn write(level: Level, about: &Listing, message: Arguments<'_>) {
    let listens = |reader: &Reader| level >= reader.least && !reader.control.family.is_lost();
    for (_, reader) in READERS.lock().iter().filter(|(_, reader)| listens(reader)) {
        let mut inbox = reader.inbox.lock();
        if check_heap().is_err() {
            // The logger's thread needs the heap too, so it hears of the loss with the next line.
            inbox.lost += 1;
            continue;
        }
        if inbox.lines.len() < BACKLOG {
            let line = format!("{} {}: {message}", about.0.kind, about.name());
            inbox.lines.push((level, Escaped::Line(&line).to_string()));
        } else {
            inbox.lost += 1;
        }
        drop(inbox);
        reader.control.bell.ring();
    }
}

impl Logger {
    pub fn start(least: Level, on_line: OnLine) -> Result<Self> {
        let inbox = Arc::<InnerMutex<Inbox>>::default();
        let own = inbox.clone();
        let round = move |_| {
            let Inbox { lines, lost } = std::mem::take(&mut *own.lock());
            lines.into_iter().for_each(|(level, line)| on_line(level, line));
            if lost > 0 {
                let line = format!("{lost} lines were lost: the log callback is too slow");
                on_line(Level::Warning.max(least), line);
            }
            Instant::NEVER
        };
        let thread = CallbackThread::start("weir-log", Box::new(round))?;
        let key = READERS.lock().insert(Reader { least, inbox, control: thread.control.clone() });
        Ok(Self { key, thread })
    }

    pub fn family(&self) -> Family {
        self.thread.control.family
    }
}

impl Drop for Logger {
    fn drop(&mut self) {
        READERS.lock().remove(self.key);
    }
}
