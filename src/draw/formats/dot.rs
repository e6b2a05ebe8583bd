//! DOT. An edge's head is labelled with its operand's position, where a box has several.

use std::fmt::{self, Formatter};

use crate::draw::caption::Caption;
use crate::draw::net::{Kind, Net, Node};
use crate::draw::style::{Paint, Role, visible};
use crate::draw::{Direction, Drawing};

pub(in crate::draw) fn document(net: &Net, drawing: &Drawing) -> String {
    let write = |f: &mut Formatter| {
        writeln!(f, "digraph \"{}\" {{", escaped(&drawing.name))?;
        writeln!(f, "rankdir={};", if drawing.direction == Some(Direction::Right) { "LR" } else { "TB" })?;
        writeln!(f, r#"graph [fontname=Helvetica]; node [fontname=Helvetica, fontsize=12, shape=box, style=filled];"#)?;
        writeln!(f, "edge [fontname=Helvetica, fontsize=10, arrowsize=0.6];")?;
        if let Some(error) = drawing.fault() {
            let lines: String = error.to_string().lines().map(|line| escaped(line) + r"\l").collect();
            writeln!(f, "label=\"error: {lines}\";")?;
        }
        write_net(f, net, "n", false)?;
        writeln!(f, "}}")
    };
    fmt::from_fn(write).to_string()
}

/// A node's identifier is `prefix` and its position.
fn write_net(f: &mut Formatter, net: &Net, prefix: &str, is_framed: bool) -> fmt::Result {
    let mut sources = vec![String::new(); net.strands.len()];
    let mut is_read = vec![false; net.strands.len()];
    let mut edges = Vec::new();
    for (index, node) in net.nodes.iter().enumerate() {
        let id = format!("{prefix}{index}");
        let [entries, exits] = write_node(f, node, &id, is_framed)?;
        let first = node.sides[0].len();
        let count = node.operands.len() + node.sides.iter().map(Vec::len).sum::<usize>();
        let port = |position: usize| if count > 1 { format!(", headlabel={position}") } else { String::new() };
        let positions = (0..first).chain(first + node.operands.len()..);
        for (position, caption) in positions.zip(node.sides.iter().flatten()) {
            writeln!(f, "{id}c{position} [{}];", attributes(caption))?;
            writeln!(f, "{id}c{position} -> {id} [style=dashed{}];", port(position))?;
        }
        for (position, (&strand, entry)) in node.operands.iter().zip(entries).enumerate() {
            is_read[strand] = true;
            edges.push((strand, entry, port(first + position)));
        }
        node.results.iter().zip(exits).for_each(|(&strand, exit)| sources[strand] = exit);
    }
    for strand in (0..net.strands.len()).filter(|&strand| !is_read[strand]) {
        writeln!(f, "{prefix}end{strand} [shape=point];")?;
        edges.push((strand, format!("{prefix}end{strand}"), String::new()));
    }
    edges.into_iter().try_for_each(|(strand, target, port)| {
        writeln!(f, "{} -> {target} [label=\"{}\"{port}];", sources[strand], escaped(&net.strands[strand].hint))
    })
}

/// Gives the identifiers at which the node's operands arrive, and those from which its results leave.
fn write_node(f: &mut Formatter, node: &Node, id: &str, is_framed: bool) -> Result<[Vec<String>; 2], fmt::Error> {
    match &node.kind {
        Kind::Frame(inside) => {
            writeln!(f, "subgraph cluster_{id} {{\nlabel=\"{}\"; style=rounded;", label(&node.caption))?;
            write_net(f, inside, &format!("{id}_"), true)?;
            writeln!(f, "}}")?;
            let ports = |is_port: fn(&Kind) -> bool| {
                let positions = (0..inside.nodes.len()).filter(|&index| is_port(&inside.nodes[index].kind));
                positions.map(|index| format!("{id}_{index}")).collect()
            };
            return Ok([ports(|kind| matches!(kind, Kind::Input)), ports(|kind| matches!(kind, Kind::Output))]);
        }
        Kind::Input | Kind::Output if is_framed => writeln!(f, "{id} [shape=point];")?,
        Kind::Input | Kind::Output => {
            writeln!(f, "{id} [label=\"{}\", shape=plain, style=solid];", label(&node.caption))?
        }
        Kind::Constant | Kind::Box => writeln!(f, "{id} [{}];", attributes(&node.caption))?,
    }
    Ok([node.operands.len(), node.results.len()].map(|count| vec![id.to_owned(); count]))
}

fn attributes(caption: &Caption) -> String {
    let Paint { fill: [fill, _], line: [line, _], .. } = caption.role.paint();
    let rounded = if matches!(caption.role, Role::Param | Role::Literal) { r#", style="filled,rounded""# } else { "" };
    format!(r##"label="{}", fillcolor="#{fill:06x}", color="#{line:06x}"{rounded}"##, label(caption))
}

fn label(caption: &Caption) -> String {
    caption.lines.iter().map(|line| escaped(&line.text)).collect::<Vec<_>>().join(r"\n")
}

/// Text for a quoted string, in which Graphviz reads both backslashes and HTML's entities.
fn escaped(text: &str) -> String {
    visible(text).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
}
