//! A graph that has passed the checks at build, in the form that a carrier routes by.

use std::fmt;

use super::node::write_title;
use super::{Edge, Graph, Node, Role};
use crate::bail;
use crate::error::{Error, Result, Status};
use crate::interceptor::builtin::{BuiltIn, Goal};
use crate::interceptor::{Host, Id, Kind, digest, try_collect};
use crate::sync::Arc;

/// What a sender needs to know of a node.
pub struct Route {
    pub id: Id,
    pub name: Option<Box<str>>,
    pub rank: u32,
    pub thread: Option<u32>,
    pub capacity: u32,
    pub built_in: Option<BuiltIn>,
    pub serves: bool,
    pub goal: Goal,
}

impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write_title(out, self.id, self.name.as_deref())
    }
}

/// A node with the edges that touch it: what an interceptor is made from.
pub struct Part<H: Host> {
    pub node: Arc<Node<H>>,
    pub edges: Vec<Edge>,
}

pub struct Plan {
    /// In the order of their ids. A position here is a node's index everywhere in a carrier.
    pub routes: Box<[Route]>,
    /// The first id, and how many follow it without a gap, itself included.
    first_id: Id,
    consecutive: u64,
    /// The nodes without inputs, where micro-batches begin.
    pub origins: Vec<usize>,
    pub sinks: Vec<usize>,
    pub serving: Vec<usize>,
    /// For each rank, whether a post from outside may move a quiet run.
    awaiting_posts: Vec<bool>,
    /// Without built-in nodes a run has no end of its own.
    pub is_pipeline: bool,
    /// Equal on ranks that declared the same graph.
    pub fingerprint: u64,
}

impl Plan {
    pub fn build<H: Host>(graph: &Graph<H>, rank_count: u32) -> Result<(Self, Vec<Part<H>>)> {
        let (nodes, edges) = graph.snapshot()?;
        let mut parts =
            try_collect(nodes.into_iter().map(|node| Part { node, edges: Vec::new() }))?;
        let mut fingerprint = 0_u64;
        for edge in edges {
            for id in [edge.from, edge.to] {
                let Ok(index) = parts.binary_search_by_key(&id, |part| part.node.id) else {
                    bail!(NotFound, "{edge}: the graph has no node with id {id}");
                };
                parts[index].edges.try_reserve(1)?;
                parts[index].edges.push(edge);
            }
            let words = [edge.from as u64, edge.to as u64, edge.buffer.into(), edge.role as u64];
            fingerprint = fingerprint.wrapping_add(digest(words));
        }
        for Part { node, .. } in &parts {
            let built_in = node.built_in().map_or(0, |built_in| built_in as u64 + 1);
            let (rank, capacity) = (node.rank.into(), node.mailbox_capacity.into());
            let words =
                [node.id as u64, rank, capacity, node.firings, built_in, node.serves.into()];
            fingerprint = fingerprint.wrapping_add(digest(words));
        }
        let (mut routes, mut awaiting_posts) = (Vec::new(), vec![false; rank_count as usize]);
        routes.try_reserve_exact(parts.len())?;
        for part in &parts {
            routes.push(part.route(rank_count)?);
            awaiting_posts[part.node.rank as usize] |= part.node.awaits_posts;
        }
        let those = |test: fn(&Part<H>) -> bool| {
            try_collect((0..parts.len()).filter(|&index| test(&parts[index])))
        };
        let first_id = routes.first().map_or(0, |first| first.id);
        let in_line = routes.iter().zip(0..).take_while(|(route, n)| route.id - n == first_id);
        let plan = Self {
            first_id,
            consecutive: in_line.count() as u64,
            origins: those(Part::is_origin)?,
            sinks: those(|part| part.node.built_in() == Some(BuiltIn::Sink))?,
            serving: those(|part| part.node.serves)?,
            awaiting_posts,
            is_pipeline: routes.iter().any(|route| route.built_in.is_some()),
            routes: routes.into(),
            fingerprint,
        };
        Ok((plan, parts))
    }

    pub fn awaits_posts(&self, rank: u32) -> bool {
        !self.is_pipeline || self.awaiting_posts[rank as usize]
    }

    /// Consecutive ids, which are the usual kind, need no search.
    pub fn position(&self, id: Id) -> Option<usize> {
        let offset = id.wrapping_sub(self.first_id) as u64;
        if offset < self.consecutive { Some(offset as usize) } else { self.search(id) }
    }

    fn search(&self, id: Id) -> Option<usize> {
        self.routes.binary_search_by_key(&id, |route| route.id).ok()
    }

    pub fn index_of(&self, id: Id) -> Result<usize> {
        let Some(index) = self.position(id) else { bail!(NotFound, "no interceptor has id {id}") };
        Ok(index)
    }

    /// The index of a message's destination, if that can take the message.
    pub fn destination(&self, id: Id, kind: Kind) -> Result<usize> {
        let index = self.index_of(id)?;
        if self.routes[index].built_in.is_some() && !kind.is_credit() {
            return Err(not_credit(id, kind));
        }
        Ok(index)
    }
}

#[cold]
fn not_credit(id: Id, kind: Kind) -> Error {
    let code = kind.code();
    let text = format!("node {id} is built in: it takes ready and useless, not type {code}");
    Status::InvalidArgument.with(text)
}

impl<H: Host> Part<H> {
    pub fn inputs(&self) -> impl Iterator<Item = Edge> {
        self.edges.iter().copied().filter(|edge| edge.to == self.node.id)
    }

    pub fn outputs(&self) -> impl Iterator<Item = Edge> {
        self.edges.iter().copied().filter(|edge| edge.from == self.node.id)
    }

    fn is_origin(&self) -> bool {
        self.inputs().next().is_none() && (self.node.built_in().is_some() || !self.edges.is_empty())
    }

    fn route(&self, rank_count: u32) -> Result<Route> {
        let node = &*self.node;
        let Node { id, rank, thread, serves, .. } = *node;
        if rank >= rank_count {
            bail!(InvalidArgument, "{node} is on rank {rank}, but the count is {rank_count}");
        }
        if let Some(fault) = self.fault_of_edges() {
            bail!(InvalidArgument, "{node}: {fault}");
        }
        let built_in = node.built_in();
        let goal = match built_in {
            None => Goal::Unlimited,
            Some(_) if node.firings != 0 => Goal::Fixed(node.firings),
            Some(_) if serves || built_in == Some(BuiltIn::Sink) => Goal::MicroBatchesIfAny,
            Some(_) if self.is_origin() => Goal::MicroBatches,
            Some(_) => Goal::Unlimited,
        };
        let least_buffer = self.outputs().map(|edge| edge.buffer).min().filter(|_| serves);
        let capacity = least_buffer.unwrap_or(node.mailbox_capacity);
        Ok(Route {
            id,
            name: node.name().map(Box::from),
            rank,
            thread,
            capacity,
            built_in,
            serves,
            goal,
        })
    }

    fn fault_of_edges(&self) -> Option<&'static str> {
        let (inputs, outputs) = (self.inputs().count(), self.outputs().count());
        let backs = self.inputs().filter(|edge| edge.role == Role::Back).count();
        let loops = self.outputs().filter(|edge| edge.role == Role::Loop).count();
        match self.node.built_in() {
            Some(BuiltIn::Cond) => (inputs != 2 || backs != 1 || loops != 1)
                .then_some("a cond needs one entry edge, one loop edge and one back edge"),
            _ if backs + loops > 0 => {
                Some("only a cond has a loop edge going out or a back edge coming in")
            }
            Some(BuiltIn::Source) if inputs > 0 || outputs == 0 => {
                Some("a source needs an output, and takes no input")
            }
            Some(BuiltIn::Sink) if outputs > 0 || inputs == 0 => {
                Some("a sink needs an input, and has no output")
            }
            _ => None,
        }
    }
}
