//! A graph that has passed every check, in the form that a carrier routes by.

use std::fmt;

use super::builder::Graph;
use super::node::{BuiltIn, Edge, Node, Role, write_title};
use crate::bail;
use crate::error::{Error, Result, Status};
use crate::interceptor::message::{Id, Kind};
use crate::interceptor::support::{digest, try_collect};
use crate::sync::Arc;

/// The number of firings of a node that fires as often as it can.
pub const UNLIMITED: u64 = u64::MAX;

/// How often a node is to fire in a run.
#[derive(Clone, Copy)]
pub enum Goal {
    Unlimited,
    Fixed(u64),
    MicroBatches,
    /// The run's number of micro-batches, or unlimited if it names none.
    MicroBatchesIfAny,
}

impl Goal {
    pub fn given(self, micro_batches: u64) -> u64 {
        match self {
            Self::Unlimited => UNLIMITED,
            Self::Fixed(firings) => firings,
            Self::MicroBatchesIfAny if micro_batches == 0 => UNLIMITED,
            Self::MicroBatches | Self::MicroBatchesIfAny => micro_batches,
        }
    }
}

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

/// An interceptor is made from a node and the edges that touch it.
pub struct NodeWithEdges<T> {
    pub node: Arc<Node<T>>,
    pub edges: Vec<Edge>,
}

pub struct Plan {
    /// In the order of their ids. A position here is a node's index everywhere in a carrier.
    pub routes: Box<[Route]>,
    /// The ids from `first_id` on have no gap for `consecutive` nodes.
    first_id: Id,
    consecutive: u64,
    /// The nodes without inputs, where micro-batches begin.
    pub origins: Vec<usize>,
    sinks: Vec<usize>,
    pub serving: Vec<usize>,
    /// For each rank, whether a post from outside may move a quiet run.
    awaiting_posts: Vec<bool>,
    /// Whether it has built-in nodes. Without any, a run has no end of its own.
    pub is_pipeline: bool,
    /// Ranks that declared the same graph have the same fingerprint.
    pub fingerprint: u64,
}

impl Plan {
    pub fn build<T>(graph: &Graph<T>, rank_count: u32) -> Result<(Self, Vec<NodeWithEdges<T>>)> {
        let (nodes, edges) = graph.snapshot()?;
        let mut all =
            try_collect(nodes.into_iter().map(|node| NodeWithEdges { node, edges: Vec::new() }))?;
        let mut fingerprint = 0_u64;
        for edge in edges {
            for id in [edge.from, edge.to] {
                let Ok(index) = all.binary_search_by_key(&id, |one| one.node.id) else {
                    bail!(NotFound, "{edge}: the graph has no node with id {id}");
                };
                all[index].edges.try_reserve(1)?;
                all[index].edges.push(edge);
            }
            let words = [edge.from as u64, edge.to as u64, edge.buffer.into(), edge.role as u64];
            fingerprint = fingerprint.wrapping_add(digest(words));
        }
        for NodeWithEdges { node, .. } in &all {
            let built_in = node.built_in().map_or(0, |built_in| built_in as u64 + 1);
            let (rank, capacity) = (node.rank.into(), node.mailbox_capacity.into());
            let words =
                [node.id as u64, rank, capacity, node.firings, built_in, node.serves.into()];
            fingerprint = fingerprint.wrapping_add(digest(words));
        }
        let (mut routes, mut awaiting_posts) = (Vec::new(), vec![false; rank_count as usize]);
        routes.try_reserve_exact(all.len())?;
        for one in &all {
            routes.push(one.route(rank_count)?);
            awaiting_posts[one.node.rank as usize] |= one.node.awaits_posts;
        }
        let those = |test: fn(&NodeWithEdges<T>) -> bool| {
            try_collect((0..all.len()).filter(|&index| test(&all[index])))
        };
        let first_id = routes.first().map_or(0, |first| first.id);
        let in_line = routes.iter().zip(0..).take_while(|(route, n)| route.id - n == first_id);
        let plan = Self {
            first_id,
            consecutive: in_line.count() as u64,
            origins: those(NodeWithEdges::is_origin)?,
            sinks: those(|one| one.node.built_in() == Some(BuiltIn::Sink))?,
            serving: those(|one| one.node.serves)?,
            awaiting_posts,
            is_pipeline: routes.iter().any(|route| route.built_in.is_some()),
            routes: routes.into(),
            fingerprint,
        };
        Ok((plan, all))
    }

    pub fn awaits_posts(&self, rank: u32) -> bool {
        !self.is_pipeline || self.awaiting_posts[rank as usize]
    }

    /// The sinks that have a goal in a run of so many micro-batches.
    pub fn sinks_with_goal(&self, micro_batches: u64) -> impl Iterator<Item = usize> {
        let goal = move |index: usize| self.routes[index].goal.given(micro_batches);
        self.sinks.iter().copied().filter(move |&index| goal(index) != UNLIMITED)
    }

    pub fn index_of(&self, id: Id) -> Result<usize> {
        // Consecutive ids, which are the usual kind, need no search.
        let offset = id.wrapping_sub(self.first_id) as u64;
        if offset < self.consecutive { Ok(offset as usize) } else { self.search(id) }
    }

    #[cold]
    fn search(&self, id: Id) -> Result<usize> {
        let Ok(index) = self.routes.binary_search_by_key(&id, |route| route.id) else {
            bail!(NotFound, "no interceptor has id {id}");
        };
        Ok(index)
    }

    /// The index of a message's destination, if that can take this kind of message.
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

impl<T> NodeWithEdges<T> {
    /// The sum of its edges' buffers, which bounds the messages that they can bring at once.
    pub fn edge_slots(&self) -> u32 {
        self.edges.iter().fold(0, |sum, edge| sum.saturating_add(edge.buffer))
    }

    fn inputs(&self) -> impl Iterator<Item = Edge> {
        self.edges.iter().copied().filter(|edge| edge.to == self.node.id)
    }

    fn outputs(&self) -> impl Iterator<Item = Edge> {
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
