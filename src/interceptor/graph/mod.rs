//! The nodes and edges of all ranks, as the host declares them.

mod dot;
mod node;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

pub use node::{Edge, Node, Periods, Role};
pub(super) use plan::{Part, Plan};

use super::{Host, Id, try_collect};
use crate::bail;
use crate::error::{Result, check_limit};
use crate::sync::{Arc, Mutex};

const MAX_NODES: usize = 1 << 20;
const MAX_EDGES: usize = 1 << 22;

pub struct Graph<H: Host>(Mutex<Declared<H>>);

type Nodes<H> = Vec<Arc<Node<H>>>;

struct Declared<H: Host> {
    nodes: BTreeMap<Id, Arc<Node<H>>>,
    /// In the order of declaration, which is the order of a node's inputs.
    edges: Vec<Edge>,
    joined: BTreeSet<(Id, Id)>,
}

impl<H: Host> Default for Graph<H> {
    fn default() -> Self {
        let nodes = BTreeMap::new();
        Self(Mutex::new(Declared { nodes, edges: Vec::new(), joined: BTreeSet::new() }))
    }
}

impl<H: Host> Graph<H> {
    pub fn add_node(&self, node: Node<H>) -> Result<()> {
        node.check()?;
        // A refused node is a parameter, and so is dropped after this guard.
        let mut declared = self.0.lock();
        check_limit("the count of nodes", declared.nodes.len() + 1, MAX_NODES)?;
        if declared.nodes.contains_key(&node.id) {
            bail!(AlreadyExists, "the graph already has a node with id {}", node.id);
        }
        declared.nodes.insert(node.id, Arc::new(node));
        Ok(())
    }

    /// Its ends may be added later.
    pub fn add_edge(&self, edge: Edge) -> Result<()> {
        let mut declared = self.0.lock();
        check_limit("the count of edges", declared.edges.len() + 1, MAX_EDGES)?;
        declared.edges.try_reserve(1)?;
        if !declared.joined.insert((edge.from, edge.to)) {
            bail!(AlreadyExists, "{edge} is already declared");
        }
        declared.edges.push(edge);
        Ok(())
    }

    pub fn node(&self, id: Id) -> Result<Arc<Node<H>>> {
        match self.0.lock().nodes.get(&id) {
            Some(node) => Ok(node.clone()),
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
        let nodes = try_collect(declared.nodes.values().cloned())?;
        Ok((nodes, try_collect(declared.edges.iter().copied())?))
    }
}
