//! The nodes and edges of all ranks. Every mistake in them is refused before anything runs.
//!
//! | File | Job |
//! |---|---|
//! | `node` | one node or edge, and what can be checked of it alone |
//! | `builder` | the graph to which the host adds them |
//! | `plan` | the checks of the whole, and the form that a carrier routes by |
//! | `dot` | the graph as text for Graphviz |

mod builder;
mod dot;
mod node;
mod plan;

pub use builder::Graph;
pub use node::{BuiltIn, Edge, Node, Periods, Role};
pub use plan::{NodeWithEdges, Plan, UNLIMITED};
