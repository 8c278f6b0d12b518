//! The graph to which the host adds its nodes and edges.

use std::collections::{HashMap, HashSet};

use foldhash::fast::FixedState;

use super::dot;
use super::node::{Edge, Node};
use crate::bail;
use crate::error::{Result, check_limit};
use crate::interceptor::message::Id;
use crate::interceptor::support::try_collect;
use crate::sync::{Arc, Family, Mutex};

const MAX_NODES: usize = 1 << 20;
const MAX_EDGES: usize = 1 << 22;

/// `T` is what the host attaches to each node.
pub struct Graph<T> {
    declared: Mutex<Declared<T>>,
    family: Family,
}

type Nodes<T> = Vec<Arc<Node<T>>>;

struct Declared<T> {
    nodes: Nodes<T>,
    /// Where each id is in `nodes`.
    positions: HashMap<Id, usize, FixedState>,
    /// In the order of declaration, which is the order of a node's inputs.
    edges: Vec<Edge>,
    joined: HashSet<(Id, Id), FixedState>,
}

impl<T> Default for Graph<T> {
    fn default() -> Self {
        let (nodes, positions, edges, joined) = Default::default();
        let declared = Mutex::new(Declared { nodes, positions, edges, joined });
        Self { declared, family: Family::new() }
    }
}

impl<T> Graph<T> {
    pub fn family(&self) -> Family {
        self.family
    }

    pub fn add_node(&self, node: Node<T>) -> Result<()> {
        node.check()?;
        // Parameters are dropped last, so a refused node's destructor runs after the unlock.
        let mut declared = self.declared.lock();
        check_limit("the count of nodes", declared.nodes.len() + 1, MAX_NODES)?;
        if declared.positions.contains_key(&node.id) {
            bail!(AlreadyExists, "the graph already has a node with id {}", node.id);
        }
        declared.nodes.try_reserve(1)?;
        declared.positions.try_reserve(1)?;
        let position = declared.nodes.len();
        declared.positions.insert(node.id, position);
        declared.nodes.push(Arc::new(node));
        Ok(())
    }

    /// Its ends may be added later.
    pub fn add_edge(&self, edge: Edge) -> Result<()> {
        let mut declared = self.declared.lock();
        check_limit("the count of edges", declared.edges.len() + 1, MAX_EDGES)?;
        declared.edges.try_reserve(1)?;
        declared.joined.try_reserve(1)?;
        if !declared.joined.insert((edge.from, edge.to)) {
            bail!(AlreadyExists, "{edge} is already declared");
        }
        declared.edges.push(edge);
        Ok(())
    }

    pub fn node(&self, id: Id) -> Result<Arc<Node<T>>> {
        let declared = self.declared.lock();
        match declared.positions.get(&id) {
            Some(&position) => Ok(declared.nodes[position].clone()),
            None => bail!(NotFound, "the graph has no node with id {id}"),
        }
    }

    pub fn to_dot(&self) -> Result<String> {
        let (nodes, edges) = self.snapshot()?;
        dot::write(&nodes, &edges)
    }

    /// The nodes in the order of their ids, and the edges.
    pub(super) fn snapshot(&self) -> Result<(Nodes<T>, Vec<Edge>)> {
        let declared = self.declared.lock();
        let mut by_id = try_collect(declared.nodes.iter().map(|node| node.id).zip(0_u32..))?;
        by_id.sort_unstable();
        let nodes = try_collect(by_id.iter().map(|it| declared.nodes[it.1 as usize].clone()))?;
        Ok((nodes, try_collect(declared.edges.iter().copied())?))
    }
}
