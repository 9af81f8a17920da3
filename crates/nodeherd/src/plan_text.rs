//! A plan, for people.

use nodeherd_core::model::text::{count, some_of};
use nodeherd_wire::v1::{
    ClusterPlan, FleetPlan, KeyAction, MachineAction, MachinePlan, ObjectAction, Plan, PlanChange,
    SourceKind, SourcePlan,
};

use crate::{impact_text, plan_holds};

/// Names shown before "and N more". JSON has them all.
const NAMES: usize = 6;

pub fn render(plan: &Plan) -> String {
    let endings =
        plan.clusters.iter().flat_map(|cluster| [impact_text::lines(cluster), plan_holds::lines(cluster)]);
    let endings = endings.filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
    [details(plan, Listed::WhatIsNamed)].into_iter().chain(endings).collect::<Vec<_>>().join("\n\n")
}

/// Which groups and rules a plan lists, besides those that it changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    WhatChanges,
    WhatIsNamed,
}

/// All but the impact and the holds.
pub fn details(plan: &Plan, listed: Listed) -> String {
    let stored = (!plan.changes.is_empty()).then(|| plan.changes.clone());
    let clusters = plan.clusters.iter().map(|cluster| cluster_lines(cluster, listed));
    let parts: Vec<_> = stored
        .into_iter()
        .chain(plan.fleet.iter().map(fleet_lines))
        .chain(clusters)
        .map(|lines| lines.join("\n"))
        .collect();
    if parts.is_empty() { "Nothing would change.".into() } else { parts.join("\n\n") }
}

/// What happens to a group or rule. One that Nodes carry is new only to this store, which says nothing.
fn action_of(source: &SourcePlan) -> ObjectAction {
    match source.action {
        ObjectAction::Create
            if source.on_nodes
                && source.changes.is_empty()
                && (source.kind != SourceKind::Operation || source.nodes.is_empty()) =>
        {
            ObjectAction::None
        }
        ObjectAction::Create if source.on_nodes => ObjectAction::Update,
        action => action,
    }
}

fn remark(action: ObjectAction) -> &'static str {
    match action {
        ObjectAction::Create => " (new)",
        ObjectAction::Update => " (changed)",
        ObjectAction::Delete => " (deleted)",
        ObjectAction::None => "",
    }
}

fn fleet_lines(object: &FleetPlan) -> Vec<String> {
    let removed = object.removed.iter().map(|fact| format!("  - {fact}"));
    let added = object.added.iter().map(|fact| format!("  + {fact}"));
    [format!("{} {}{}", object.kind, object.name, remark(object.action))]
        .into_iter()
        .chain(removed)
        .chain(added)
        .collect()
}

fn cluster_lines(cluster: &ClusterPlan, listed: Listed) -> Vec<String> {
    let head = format!("Cluster {} at {}", cluster.name, cluster.api_address);
    if let Some(error) = &cluster.error {
        return vec![format!("{head} is left out: {error}")];
    }
    let settings = if cluster.action == ObjectAction::Update { " (settings changed)" } else { "" };
    let compared = if cluster.objects.is_some() { ", compared with the objects in its API" } else { "" };
    let mut lines = vec![format!("{head}{settings}: {}{compared}", count(cluster.node_count, "node"))];
    for source in &cluster.sources {
        let is_own = |plan: &&MachinePlan| source.kind == SourceKind::Group && plan.nodegroup == source.name;
        let machines: Vec<_> = cluster.machines.iter().filter(is_own).collect();
        let changes = action_of(source) != ObjectAction::None
            || !source.changes.is_empty()
            || !source.arriving.is_empty()
            || machines
                .iter()
                .any(|machines| listed == Listed::WhatIsNamed || machines.action != MachineAction::Keep);
        let is_empty_default = source.name.starts_with("default-") && source.nodes.is_empty();
        let is_of_interest =
            source.named || (source.name.starts_with("default-") && source.kind == SourceKind::Group);
        if changes || (listed == Listed::WhatIsNamed && is_of_interest && !is_empty_default) {
            lines.push(String::new());
            lines.extend(source_lines(source, &machines));
        }
    }
    lines.push(String::new());
    lines.extend(
        cluster
            .notes
            .iter()
            .map(|note| format!("{}: {}: {}", note.severity, some_of(&note.nodes, NAMES), note.message)),
    );
    lines.extend(
        cluster.managed_elsewhere.iter().map(|refusal| format!("warning: apply would be refused: {refusal}")),
    );
    lines.push(match cluster.nodes_to_write.len() {
        0 => "No node needs a write.".into(),
        nodes => format!("{} to write, of {}.", count(nodes, "node"), cluster.node_count),
    });
    let totals =
        [MachineAction::Create, MachineAction::Replace, MachineAction::Delete, MachineAction::Update]
            .into_iter()
            .filter_map(|action| {
                let total: usize = cluster
                    .machines
                    .iter()
                    .filter(|machines| machines.action == action)
                    .map(|machines| machines.count)
                    .sum();
                (total > 0).then(|| format!("{total} to {action}"))
            });
    lines.extend(
        totals.reduce(|all, next| format!("{all}, {next}")).map(|totals| format!("Machines: {totals}.")),
    );
    lines
}

fn machine_line(plan: &MachinePlan) -> String {
    let sign = match plan.action {
        MachineAction::Create => '+',
        MachineAction::Delete => '-',
        MachineAction::Replace => '!',
        MachineAction::Update => '~',
        MachineAction::Keep => '=',
    };
    if plan.count == 0 {
        return format!("  {sign} {}", plan.reason);
    }
    let names = if plan.machines.is_empty() {
        String::new()
    } else {
        format!(" ({})", some_of(&plan.machines, NAMES))
    };

    format!("  {sign} {} {}{names}: {}", plan.action, count(plan.count, "machine"), plan.reason)
}

fn source_lines(source: &SourcePlan, machines: &[&MachinePlan]) -> Vec<String> {
    let action = remark(action_of(source));
    let members = match source.nodes.len() {
        0 if source.action == ObjectAction::Delete || !machines.is_empty() => String::new(),
        0 if source.kind == SourceKind::Operation => ": no node is waiting for it".into(),
        0 => ": matches no node".into(),
        nodes if source.kind == SourceKind::Operation => {
            format!(": yet to finish on {}: {}", count(nodes, "node"), some_of(&source.nodes, NAMES))
        }
        nodes => format!(": {}: {}", count(nodes, "node"), some_of(&source.nodes, NAMES)),
    };
    let mut lines = vec![format!("{} {}{action}{members}", source.kind, source.name)];
    lines.extend(
        source
            .arriving
            .iter()
            .map(|(group, nodes)| format!("  > from group {group}: {}", some_of(nodes, NAMES))),
    );
    for change in &source.changes {
        let place = if change.nodes == source.nodes {
            String::new()
        } else {
            format!(" on {}", some_of(&change.nodes, NAMES))
        };
        lines.push(format!(
            "  {}{place}{}",
            describe(change),
            if change.evicts { " (evicts pods)" } else { "" }
        ));
    }
    lines.extend(machines.iter().copied().map(machine_line));
    lines
}

/// A key with a value, as kubectl spells it.
pub fn spelled(change: &PlanChange, value: Option<&String>) -> String {
    format!("{} {}", change.kind, change.with_value(value.map_or("", String::as_str)))
}

fn describe(change: &PlanChange) -> String {
    let before = spelled(change, change.from.as_ref());
    let after = spelled(change, change.to.as_ref());
    let was = change
        .from
        .as_ref()
        .filter(|_| change.from != change.to)
        .map(|from| format!(" (was {from:?})"))
        .unwrap_or_default();
    match change.action {
        KeyAction::Add => format!("+ add {after}"),
        KeyAction::Change => format!("~ change {after}{was}"),
        KeyAction::TakeOver => format!("! take over {after}{was}"),
        KeyAction::Restore => format!("~ give back {after}{was}"),
        KeyAction::Remove => format!("- remove {before}"),
        KeyAction::Release => format!("= release {before}, which stays"),
    }
}
