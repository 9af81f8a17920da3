//! What an import found, for people.

use nodeherd_core::adopt::{Adopted, Adoption, Outlier};
use nodeherd_core::model::keys::Key;
use nodeherd_core::model::label::LabelKey;
use nodeherd_core::model::text::{count, some_of};

/// Names shown before "and N more". JSON has them all.
const NAMES: usize = 6;

pub fn render(adoption: &Adoption, by: &LabelKey, server: &str) -> String {
    let members = count(adoption.groups.iter().map(|group| group.nodes).sum(), "node");
    let mut lines = vec![format!("{} with {members}, from {server}.", count(adoption.groups.len(), "group"))];
    lines.extend(adoption.groups.iter().flat_map(group_lines));
    for (why, keys) in &adoption.left_out {
        lines.push(format!("Left out, {why}: {}", some_keys(keys)));
    }
    let nodes = [
        (&adoption.ungrouped, format!("In no group, for want of the label {by}")),
        (&adoption.control_plane, "In no group, as control plane".into()),
        (
            &adoption.managed,
            "warning: nodeherd manages these already, and would move them; see `nodeherd export`".into(),
        ),
    ];
    for (nodes, what) in nodes.iter().filter(|(nodes, _)| !nodes.is_empty()) {
        lines.push(format!("{what}: {}", some_of(nodes, NAMES)));
    }
    lines.join("\n")
}

/// What was left out and why, for the top of the file.
pub fn comment(adoption: &Adoption) -> String {
    let mut lines = Vec::new();
    for (why, keys) in &adoption.left_out {
        lines.push(format!("# Left out, {why}:"));
        lines.extend(keys.iter().map(|key| format!("#   {} {key}", key.kind())));
    }
    for group in &adoption.groups {
        let taints = group.outliers.iter().filter(|outlier| matches!(outlier.key, Key::Taint(..)));
        lines.extend(
            taints.map(|taint| format!("# Left out of {}: {}", group.name, describe(taint, group.nodes))),
        );
    }
    lines.join("\n")
}

fn some_keys<'a>(keys: impl IntoIterator<Item = &'a Key>) -> String {
    some_of(&keys.into_iter().map(ToString::to_string).collect::<Vec<_>>(), NAMES)
}

fn group_lines(group: &Adopted) -> Vec<String> {
    let alone = if group.nodes == 1 { ", so all its keys count as shared" } else { "" };
    let mut lines = vec![format!("{}: {}{alone}", group.name, count(group.nodes, "node"))];
    lines.extend(
        group.outliers.iter().map(|outlier| format!("  outlier: {}", describe(outlier, group.nodes))),
    );
    if !group.varying.is_empty() {
        lines.push(format!("  differs from node to node: {}", some_keys(&group.varying)));
    }
    lines
}

fn describe(Outlier { key, usual, others }: &Outlier, members: usize) -> String {
    let rest = members - others.values().map(Vec::len).sum::<usize>();
    let differences = others.iter().map(|(value, nodes)| match value {
        Some(value) => format!("{} on {}", key.with_value(value), some_of(nodes, NAMES)),
        None => format!("missing on {}", some_of(nodes, NAMES)),
    });
    let differences = differences.collect::<Vec<_>>();
    let differences = differences.iter().take(NAMES).cloned().collect::<Vec<_>>().join("; ")
        + if differences.len() > NAMES { "; and more" } else { "" };
    match usual {
        Some(usual) => {
            format!("{} {} is on {rest} of {members}, but {differences}", key.kind(), key.with_value(usual))
        }
        None => format!("{} {differences} only", key.kind()),
    }
}
