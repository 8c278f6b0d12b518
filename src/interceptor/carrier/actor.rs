//! One interceptor.

use super::desk::Label;
use super::meter::Pace;
use crate::error::{Result, Status};
use crate::interceptor::builtin::Shell;
use crate::interceptor::graph::Part;
use crate::interceptor::{Edge, Host, Id, NO_ID, Node, Registry};
use crate::sync::Arc;

pub(super) struct Actor<H: Host> {
    pub node: Arc<Node<H>>,
    pub label: Label,
    pub pace: Pace,
    /// Whom it last sent to, and who therefore runs next.
    pub last_receiver: Id,
    /// For a built-in type, unless it is having its turn.
    pub shell: Option<Box<Shell<H>>>,
    /// These two are for a registered type.
    pub state: Option<H::Actor>,
    pub edges: Box<[Edge]>,
    /// For other ranks: how many of their messages it has taken and not yet told them of.
    pub owed: Vec<(u32, u32)>,
}

impl<H: Host> Actor<H> {
    pub fn new(part: Part<H>, label: Label, registry: &Registry<H>) -> Result<Box<Self>> {
        let node = &*part.node;
        let (shell, state, edges) = match node.built_in() {
            Some(built_in) => (Some(Box::new(Shell::new(built_in, &part)?)), None, Box::default()),
            None => {
                let found = registry.find(node.type_name());
                let found = found
                    .map_err(|error| error.status.formatted(format_args!("{node}: {error}")))?;
                let state = H::create(found, node).map_err(|error| {
                    Status::HostError
                        .formatted(format_args!("{node} could not be created: {error}"))
                })?;
                (None, Some(state), part.edges.into())
            }
        };
        let (node, pace) = (part.node, Pace::new());
        Ok(Box::new(Self {
            node,
            label,
            pace,
            last_receiver: NO_ID,
            shell,
            state,
            edges,
            owed: Vec::new(),
        }))
    }
}
