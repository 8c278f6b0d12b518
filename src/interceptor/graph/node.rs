//! One task node, one edge, and what can be checked of each by itself.

use std::ffi::CStr;
use std::fmt;

use crate::bail;
use crate::error::{Result, check_limit};
use crate::interceptor::message::{Id, SINK_ID};

const MAX_BUFFER: u32 = 1 << 30;

pub struct Node<T> {
    pub id: Id,
    pub rank: u32,
    pub type_name: Box<CStr>,
    pub name: Option<Box<CStr>>,
    /// How often it fires in a run. With 0, the run and the graph decide that.
    pub firings: u64,
    pub periods: Periods,
    /// The one thread that may run it, counted from 0.
    pub thread: Option<u32>,
    pub device: i32,
    pub mailbox_capacity: u32,
    /// Whether it is a source whose items the host submits.
    pub serves: bool,
    /// Posts from outside may move it, so a quiet run is neither over nor stalled.
    pub awaits_posts: bool,
    pub has_fire: bool,
    /// What the host has attached to it.
    pub task: T,
}

/// The types of node that Weir itself provides. Their order is part of a graph's fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuiltIn {
    Amplifier,
    Compute,
    Cond,
    Sink,
    Source,
}

impl BuiltIn {
    pub const NAMES: [(&str, Self); 5] = [
        ("amplifier", Self::Amplifier),
        ("compute", Self::Compute),
        ("cond", Self::Cond),
        ("sink", Self::Sink),
        ("source", Self::Source),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|row| row.0 == name).map(|row| row.1)
    }
}

/// An amplifier's filters on its count of earlier firings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Periods {
    pub run_per_steps: u32,
    pub run_at_offset: u32,
    pub send_down_per_steps: u32,
    pub reply_up_per_steps: u32,
}

impl Periods {
    pub const EVERY_STEP: Self =
        Self { run_per_steps: 1, run_at_offset: 0, send_down_per_steps: 1, reply_up_per_steps: 1 };
}

impl<T> Node<T> {
    pub(in crate::interceptor) fn type_name(&self) -> &str {
        self.type_name.to_str().unwrap_or_default()
    }

    pub(in crate::interceptor) fn name(&self) -> Option<&str> {
        self.name.as_ref()?.to_str().ok()
    }

    pub(in crate::interceptor) fn built_in(&self) -> Option<BuiltIn> {
        BuiltIn::named(self.type_name())
    }

    pub(super) fn check(&self) -> Result<()> {
        let Periods { run_per_steps: period, run_at_offset: offset, .. } = self.periods;
        let built_in = self.built_in();
        if self.id < SINK_ID {
            bail!(InvalidArgument, "{self}: an id is 0 or more, or -1 (source) or -2 (sink)");
        }
        check_limit("mailbox_capacity", self.mailbox_capacity, MAX_BUFFER)?;
        if offset >= period {
            bail!(InvalidArgument, "{self}: run_at_offset {offset} is past its period of {period}");
        }
        let fault = match built_in {
            Some(BuiltIn::Amplifier) | None => None,
            Some(_) if self.periods != Periods::EVERY_STEP => Some("only an amplifier has periods"),
            Some(BuiltIn::Cond) if self.firings != 0 => Some("a cond takes no number of firings"),
            Some(BuiltIn::Cond) if !self.has_fire => Some("a cond needs `fire`"),
            Some(_) => None,
        };
        if let Some(fault) = fault {
            bail!(InvalidArgument, "{self}: {fault}");
        }
        if self.serves && built_in != Some(BuiltIn::Source) {
            bail!(InvalidArgument, "{self}: only a source serves");
        }
        if built_in.is_none() && self.has_fire {
            bail!(InvalidArgument, "{self}: only a built-in type calls `fire`");
        }
        Ok(())
    }
}

impl<T> fmt::Display for Node<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write_title(out, self.id, self.name())
    }
}

pub(super) fn write_title(out: &mut fmt::Formatter, id: Id, name: Option<&str>) -> fmt::Result {
    write!(out, "node {id}")?;
    name.map_or(Ok(()), |name| write!(out, " ({name})"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: Id,
    pub to: Id,
    pub buffer: u32,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Plain,
    /// From a cond into its loop.
    Loop,
    /// From the end of a loop back to its cond.
    Back,
}

impl Edge {
    pub fn new(from: Id, to: Id, buffer: u64, role: Role) -> Result<Self> {
        let edge = Self { from, to, buffer: buffer as u32, role };
        if !(1..=MAX_BUFFER.into()).contains(&buffer) {
            bail!(InvalidArgument, "{edge}: buffer is {buffer}, not 1 to {MAX_BUFFER}");
        }
        if from == to {
            bail!(InvalidArgument, "{edge} joins a node to itself");
        }
        Ok(edge)
    }
}

impl fmt::Display for Edge {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "edge {} -> {}", self.from, self.to)
    }
}
