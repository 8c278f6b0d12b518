//! The nodes and edges of all ranks, as the host declares them.

mod dot;
mod node;
mod plan;

use std::collections::HashSet;

use foldhash::fast::FixedState;

pub use node::{Edge, Node, Periods, Role};
pub(super) use plan::{Part, Plan, Route};

use super::{Host, Id, Numbers, try_collect};
use crate::bail;
use crate::error::{Result, check_limit};
use crate::sync::{Arc, Mutex};

const MAX_NODES: usize = 1 << 20;
const MAX_EDGES: usize = 1 << 22;

pub struct Graph<H: Host>(Mutex<Declared<H>>);

type Nodes<H> = Vec<Arc<Node<H>>>;

struct Declared<H: Host> {
    nodes: Nodes<H>,
    /// Of each id in `nodes`.
    positions: Numbers,
    /// In the order of declaration, which is the order of a node's inputs.
    edges: Vec<Edge>,
    joined: HashSet<(Id, Id), FixedState>,
}

impl<H: Host> Default for Graph<H> {
    fn default() -> Self {
        let (nodes, positions, edges, joined) = Default::default();
        Self(Mutex::new(Declared { nodes, positions, edges, joined }))
    }
}

impl<H: Host> Graph<H> {
    pub fn add_node(&self, node: Node<H>) -> Result<()> {
        node.check()?;
        // A refused node is a parameter, and so is dropped after this guard.
        let mut declared = self.0.lock();
        check_limit("the count of nodes", declared.nodes.len() + 1, MAX_NODES)?;
        if declared.positions.contains_key(&node.id) {
            bail!(AlreadyExists, "the graph already has a node with id {}", node.id);
        }
        declared.nodes.try_reserve(1)?;
        declared.positions.try_reserve(1)?;
        let position = declared.nodes.len() as u64;
        declared.positions.insert(node.id, position);
        declared.nodes.push(Arc::new(node));
        Ok(())
    }

    /// Its ends may be added later.
    pub fn add_edge(&self, edge: Edge) -> Result<()> {
        let mut declared = self.0.lock();
        check_limit("the count of edges", declared.edges.len() + 1, MAX_EDGES)?;
        declared.edges.try_reserve(1)?;
        declared.joined.try_reserve(1)?;
        if !declared.joined.insert((edge.from, edge.to)) {
            bail!(AlreadyExists, "{edge} is already declared");
        }
        declared.edges.push(edge);
        Ok(())
    }

    pub fn node(&self, id: Id) -> Result<Arc<Node<H>>> {
        let declared = self.0.lock();
        match declared.positions.get(&id) {
            Some(&position) => Ok(declared.nodes[position as usize].clone()),
            None => bail!(NotFound, "the graph has no node with id {id}"),
        }
    }

    pub fn to_dot(&self) -> Result<String> {
        let (nodes, edges) = self.snapshot()?;
        dot::write(&nodes, &edges)
    }

    /// The nodes in the order of their ids, and the edges.
    fn snapshot(&self) -> Result<(Nodes<H>, Vec<Edge>)> {
        let declared = self.0.lock();
        let mut by_id = try_collect(declared.nodes.iter().map(|node| node.id).zip(0_u32..))?;
        by_id.sort_unstable();
        let nodes = try_collect(by_id.iter().map(|it| declared.nodes[it.1 as usize].clone()))?;
        Ok((nodes, try_collect(declared.edges.iter().copied())?))
    }
}
