//! What only a group has: its budget and windows, its Nodes and machines, and its size over time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, html};
use nodeherd_control::Control;
use nodeherd_core::disruption::budget_use;
use nodeherd_core::history::{Revision, SizeChange};
use nodeherd_core::model::cluster::{ClusterState, Group};
use nodeherd_core::model::disruption::DisruptionReason;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::window::{Window, next_opening};
use nodeherd_wire::v1::NodeBody;

use super::{nodes, progress};
use crate::console::view::layout::prose;
use crate::console::view::links;
use crate::console::view::parts::{self, count, number};
use crate::console::view::tone::Tone;
use crate::error::Reply;

/// How many Nodes the page lists. The list of Nodes has the rest.
const NODES: usize = 25;
const SIZES: usize = 12;

fn window(window: &Window) -> String {
    let days: Vec<_> = window.days.iter().map(ToString::to_string).collect();
    let days = if days.is_empty() { "Every day".into() } else { days.join(", ") };
    format!("{days} from {} {}, for {}", window.start, window.time_zone, window.duration)
}

fn budget(state: &ClusterState, group: &Group, members: &[&Node], now: Timestamp) -> Markup {
    let rollout = &group.effective_spec().rollout;
    let size = state.size_of(group).map_or(members.len(), |size| size as usize);
    let least = rollout.least_in_service(size, DisruptionReason::Taint);
    let users: Vec<_> = members.iter().filter_map(|node| Some((&node.name, budget_use(node)?))).collect();
    let room = (members.len() - users.len()).saturating_sub(least);
    let badge = match room {
        0 if users.is_empty() => html! {},
        0 => Tone::Warn.badge("used up"),
        _ => Tone::Plain.badge(format!("room for {}", number(room))),
    };
    let setting = match rollout.max_unavailable.to_string() {
        none if none == "0" && size > least => {
            "0, which counts as 1 where no new machine takes its place".into()
        }
        setting => setting,
    };
    let facts = html! {
        dl.facts #budget {
            dt { "May be out" }
            dd { (number(size - least)) " of " (count(size, "node")) span.hint { " (maxUnavailable: " (setting) ")" } }
            dt { "Out now" }
            dd {
                @if users.is_empty() { "None" }
                @for (name, why) in users.iter().take(NODES) {
                    p { a href=(links::cluster(state.cluster.name.as_str(), &["nodes", name])) { (name) } " " span.hint { (why) } }
                }
                @if users.len() > NODES { p.hint { "and " (number(users.len() - NODES)) " more" } }
            }
            dt { "Next window" }
            dd {
                @match next_opening(&rollout.windows, now) {
                    Some(opening) => { "Opens " (parts::time(opening)) },
                    None if rollout.windows.is_empty() => "None is set, so a drain may start at any time",
                    None => "Open now",
                }
                @for each in &rollout.windows { p.hint { (window(each)) } }
            }
        }
    };
    parts::card("Disruption budget", &badge, &facts)
}

fn node_table(state: &ClusterState, group: &Group, bodies: &[NodeBody]) -> Markup {
    let cluster = state.cluster.name.as_str();
    let rows = html! {
        @for node in bodies.iter().take(NODES) {
            tr {
                th scope="row" { a href=(links::cluster(cluster, &["nodes", &node.name])) { (node.name) } }
                td { (nodes::phase(node)) }
                td { @for note in &node.notes { p.hint { (prose(note)) } } }
            }
        }
    };
    let all = links::with(&links::cluster(cluster, &["nodes"]), &[("group", group.name.as_str())]);
    let aside = html! { @if bodies.len() > NODES { a href=(all) { "All " (number(bodies.len())) } } };
    let table = if bodies.is_empty() {
        parts::empty("It has none.")
    } else {
        parts::table(&["Node", "Phase", "Details"], &rows)
    };
    parts::card("Nodes", &aside, &table)
}

fn machines_by_host(state: &ClusterState, bodies: &[NodeBody]) -> Markup {
    let mut hosts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in bodies.iter().filter(|node| node.machine.is_some()) {
        let host = node.host.as_ref().or(node.labels.get(nodeherd_core::model::keys::HOST));
        hosts.entry(host.map_or("not known yet", String::as_str)).or_default().push(node.name.clone());
    }
    let rows = html! {
        @for (host, names) in &hosts {
            tr { th scope="row" { (host) } td { (number(names.len())) } td { (parts::nodes(state.cluster.name.as_str(), names)) } }
        }
    };
    html! {
        @if !hosts.is_empty() { (parts::card("Machines by host", &html! {}, &parts::table(&["Host or zone", "Machines", "Names"], &rows))) }
    }
}

fn sizes(changes: &[SizeChange]) -> Markup {
    let latest: Vec<_> = changes.iter().rev().take(SIZES).collect();
    let largest = latest.iter().map(|change| change.size).max().unwrap_or(0);
    let rows = html! {
        @for SizeChange { at, by, size } in &latest {
            tr {
                td { (parts::time(*at)) p.hint { "by " bdi { (by) } } }
                td.size { b { (size) } (progress::bar(&[(Tone::Busy, *size as usize), (Tone::Plain, (largest - size) as usize)])) }
            }
        }
    };
    html! {
        @if !latest.is_empty() { (parts::card("Size over time", &html! {}, &html! { div #sizes { (parts::table(&["When", "Machines"], &rows)) } })) }
    }
}

pub async fn details(
    control: &Control,
    state: &ClusterState,
    group: &Group,
    revisions: &[Revision],
) -> Reply<Markup> {
    let makes_machines = state.driver_of(&group.name, group.effective_spec()).makes_machines();
    let changes =
        if makes_machines { control.groups.sizes(state, group, revisions).await? } else { Vec::new() };
    let mut planned = match control.connections.watched_nodes(state).await {
        Ok(planned) => planned,
        Err(error) => {
            let unseen = parts::empty(&format!("They cannot be seen: {error}"));
            return Ok(html! { (parts::card("Nodes", &html! {}, &unseen)) (sizes(&changes)) });
        }
    };
    planned.retain(|(_, plan)| plan.group == group.name);
    let members: Vec<_> = planned.iter().map(|(node, _)| node).collect();
    let mut bodies = nodes::bodies(control, state, &planned).await?;
    bodies.retain(|node| node.nodegroup == group.name.as_str());
    bodies.sort_by_key(|node| (node.drain.is_none(), Tone::from(node.state)));
    Ok(html! {
        (budget(state, group, &members, control.now()))
        (node_table(state, group, &bodies))
        div.pair { (machines_by_host(state, &bodies)) (sizes(&changes)) }
    })
}
