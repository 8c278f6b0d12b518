//! A graph as Graphviz DOT: a cluster for each rank, and each edge labelled with its buffer.

use std::fmt::{self, Display, Write};

use super::node::{Edge, Node, Role};
use crate::error::Result;
use crate::interceptor::support::try_collect;
use crate::observe::Text;
use crate::sync::Arc;

pub fn write<T>(nodes: &[Arc<Node<T>>], edges: &[Edge]) -> Result<String> {
    let mut by_rank = try_collect(nodes.iter().map(|node| i64::from(node.rank)).zip(0_u32..))?;
    by_rank.sort_unstable();
    let mut out = Text::default();
    writeln!(out, "digraph weir {{\n  rankdir=LR;\n  node [shape=box];");
    for cluster in by_rank.chunk_by(|one, next| one.0 == next.0) {
        let rank = cluster[0].0;
        writeln!(out, "  subgraph cluster_{rank} {{\n    label=\"rank {rank}\";");
        for node in cluster.iter().map(|&(_, position)| &nodes[position as usize]) {
            write!(out, "    \"{0}\" [label=\"{0}", node.id);
            if let Some(name) = node.name() {
                write!(out, " {}", Label(name));
            }
            writeln!(out, "\\n{}\"];", Label(node.type_name()));
        }
        writeln!(out, "  }}");
    }
    for Edge { from, to, buffer, role } in edges {
        let style = if *role == Role::Plain { "" } else { ", style=dashed" };
        writeln!(out, "  \"{from}\" -> \"{to}\" [label=\"{buffer}\"{style}];");
    }
    writeln!(out, "}}");
    out.finish()
}

/// In a label Graphviz expands backslash sequences and HTML entities.
struct Label<'a>(&'a str);

impl Display for Label<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '"' | '\\' => write!(out, "\\{letter}"),
            '&' => out.write_str("&amp;"),
            '\n' => out.write_str("\\n"),
            _ if letter.is_control() => out.write_char(char::REPLACEMENT_CHARACTER),
            _ => out.write_char(letter),
        })
    }
}
