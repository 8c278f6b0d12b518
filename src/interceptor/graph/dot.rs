//! A graph as Graphviz DOT: a cluster for each rank, and each edge labelled with its buffer.

use std::collections::BTreeMap;

use super::{Edge, Node, Role};
use crate::interceptor::Host;
use crate::sync::Arc;

pub fn write<H: Host>(nodes: &[Arc<Node<H>>], edges: &[Edge]) -> String {
    let mut ranks = BTreeMap::<u32, String>::new();
    for node in nodes {
        let name = node.name.as_ref().map(|name| format!(" {}", name.to_string_lossy()));
        let label = format!("{}{}\n{}", node.id, name.unwrap_or_default(), node.type_name());
        *ranks.entry(node.rank).or_default() +=
            &format!("    \"{}\" [label=\"{}\"];\n", node.id, escaped(&label));
    }
    let mut dot = String::from("digraph weir {\n  rankdir=LR;\n  node [shape=box];\n");
    for (rank, nodes) in ranks {
        dot += &format!("  subgraph cluster_{rank} {{\n    label=\"rank {rank}\";\n{nodes}  }}\n");
    }
    for Edge { from, to, buffer, role } in edges {
        let style = if *role == Role::Plain { "" } else { ", style=dashed" };
        dot += &format!("  \"{from}\" -> \"{to}\" [label=\"{buffer}\"{style}];\n");
    }
    dot + "}\n"
}

/// In a label Graphviz expands backslash sequences and HTML entities.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '"' | '\\' => escaped.extend(['\\', character]),
            '&' => escaped += "&amp;",
            '\n' => escaped += "\\n",
            _ if character.is_control() => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}
