//! The selector box, and the list of the Nodes that match.

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_control::Control;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::selector::Selector;
use nodeherd_core::plan::NodePlan;
use nodeherd_wire::v1::{NodeBody, NodeList, NodeState};
use serde::Deserialize;

use super::{Page, Service, Who};
use crate::console::view::layout::{self, Tab};
use crate::console::view::links;
use crate::console::view::paging::{PageNumber, Sheet};
use crate::console::view::parts::{self, count, number};
use crate::console::view::tone::Tone;
use crate::error::Reply;

const ROWS: usize = 100;

/// Which Nodes to show. An empty field lets all pass.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    selector: String,
    /// A part of the name.
    name: String,
    pub group: String,
    rule: String,
    pub state: String,
    page: PageNumber,
}

/// The Nodes of a cluster and the machines that have none, each with whether it passes a filter.
pub struct Found {
    pub nodes: Vec<(NodeBody, bool)>,
    selector: Option<Selector>,
    /// Why the selector cannot be read. Nothing then passes.
    fault: Option<String>,
}

/// The Nodes as `node list` has them, with the machines that have none yet.
pub async fn bodies(
    control: &Control,
    state: &ClusterState,
    nodes: &[(Node, NodePlan)],
) -> Reply<Vec<NodeBody>> {
    let machines =
        control.providers.machines(state, &nodes.iter().map(|(node, _)| node).collect::<Vec<_>>()).await?;
    let bodies = nodes.iter().map(|(node, plan)| {
        NodeBody::new(node, plan, state.status.failure(&node.name).as_deref())
            .draining(state.status.drains.get(&node.name))
    });
    Ok(NodeList::new(bodies, machines).nodes)
}

/// How a Node stands: its keys, its drain and its machine.
pub fn phase(node: &NodeBody) -> Markup {
    html! {
        (parts::state(node.state))
        @if let Some(drain) = &node.drain { " " (Tone::Warn.badge(format!("drain: {}", drain.phase))) }
        @if let Some(phase) = node.phase { " " (Tone::from(phase).badge(format!("machine {phase}"))) }
    }
}

impl Filter {
    fn fields(&self) -> [(&str, &str); 5] {
        [
            ("selector", self.selector.trim()),
            ("name", self.name.trim()),
            ("group", &self.group),
            ("rule", &self.rule),
            ("state", &self.state),
        ]
    }

    pub fn is_empty(&self) -> bool {
        self.fields().iter().all(|(_, value)| value.is_empty())
    }

    /// The URL of the list or the map with this filter.
    pub fn url(&self, cluster: &str, page: &str) -> String {
        links::with(&links::cluster(cluster, &[page]), &self.fields())
    }

    pub async fn find(&self, control: &Control, state: &ClusterState) -> Reply<Found> {
        let parsed = Some(self.selector.trim())
            .filter(|text| !text.is_empty())
            .map(str::parse::<Selector>)
            .transpose();
        let (selector, fault) =
            parsed.map_or_else(|fault| (None, Some(fault.0)), |selector| (selector, None));
        let bodies = bodies(control, state, &control.connections.nodes(state).await?).await?;
        let name = self.name.trim().to_lowercase();
        // A name that has been through the form comes back as the page spelt it.
        let is =
            |asked: &str, value: &str| asked.is_empty() || asked == value || asked == layout::visible(value);
        let passes = |node: &NodeBody| {
            fault.is_none()
                && node.name.contains(&name)
                && is(&self.group, &node.nodegroup)
                && is(&self.state, &node.state.to_string())
                && (self.rule.is_empty() || node.rules.iter().any(|rule| is(&self.rule, rule)))
                && selector.as_ref().is_none_or(|selector| {
                    node.state != NodeState::Absent && selector.matches(&node.labels.clone().into())
                })
        };
        let nodes = bodies.into_iter().map(|node| (passes(&node), node));
        Ok(Found { nodes: nodes.map(|(passes, node)| (node, passes)).collect(), selector, fault })
    }

    /// The box. Enter stays on `page`, and a second button goes to the other view.
    pub fn form(&self, cluster: &str, page: &str, found: &Found) -> Markup {
        let action = |page: &str| links::cluster(cluster, &[page]);
        let mut views = [("nodes", "List matches"), ("map", "Show on the map")];
        views.sort_by_key(|(view, _)| *view != page);
        let narrowed = [("group", &self.group), ("rule", &self.rule), ("state", &self.state)];
        html! {
            form.card.filter role="search" action=(action(page)) {
                div.field.wide {
                    label for="selector" { "Label selector" }
                    input #selector name="selector" value=(self.selector.replace('\t', " ")) placeholder="accelerator=nvidia,zone in (a,b),!spot"
                        spellcheck="false" autocapitalize="none" aria-invalid=[found.fault.as_ref().map(|_| "true")];
                }
                div.field {
                    label for="name" { "Name contains" }
                    input #name name="name" value=(self.name) spellcheck="false" autocapitalize="none";
                }
                @for (field, value) in narrowed { @if !value.is_empty() { input type="hidden" name=(field) value=(value); } }
                @for (view, text) in views { button.primary[view == page] formaction=(action(view)) { (text) } }
            }
            @if let Some(fault) = &found.fault { p.alert.bad role="alert" { (fault) } }
        }
    }

    /// How many pass, and what narrows them besides the box.
    pub fn summary(&self, cluster: &str, page: &str, found: &Found) -> (String, Markup) {
        let all = found.nodes.len();
        let passing = found.nodes.iter().filter(|(_, passes)| *passes).count();
        let verb = if passing == 1 { "matches" } else { "match" };
        let title = if self.is_empty() {
            count(all, "node")
        } else {
            format!("{} of {} {verb}", number(passing), count(all, "node"))
        };
        let narrowed = html! {
            @for (field, value) in &self.fields()[2..] { @if !value.is_empty() { span.chip { (field) ": " bdi { (value) } } " " } }
            @if !self.is_empty() { a href=(links::cluster(cluster, &[page])) { "Show all" } }
        };
        (title, narrowed)
    }
}

fn row(state: &ClusterState, node: &NodeBody, selector: Option<&Selector>) -> Markup {
    let cluster = state.cluster.name.as_str();
    let mut keys: Vec<_> = selector.into_iter().flat_map(Selector::keys).collect();
    keys.dedup();
    html! {
        tr {
            th scope="row" { a href=(links::cluster(cluster, &["nodes", &node.name])) { (node.name) } }
            td { (phase(node)) }
            td { (parts::group(state, &node.nodegroup)) span.hint { " by " (node.membership) } }
            td { @for rule in &node.rules { a href=(links::cluster(cluster, &["rules", rule])) { (rule) } " " } }
            td {
                @for key in keys { @if let Some(value) = node.labels.get(key.as_str()) { code.chip { (key) "=" (value) } " " } }
                @for taint in &node.taints { code.chip.taint { (taint) } " " }
                @for note in &node.notes { p.hint { (layout::prose(note)) } }
            }
        }
    }
}

pub async fn list(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
    Query(filter): Query<Filter>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let cluster = state.cluster.name.as_str();
    let found = filter.find(&control, &state).await?;
    let passing: Vec<_> = found.nodes.iter().filter(|(_, passes)| *passes).map(|(node, _)| node).collect();
    let sheet = Sheet::of(&passing, ROWS, &filter.page);
    let (title, narrowed) = filter.summary(cluster, "nodes", &found);
    let last =
        if found.selector.is_some() { "Selected labels, taints and notes" } else { "Taints and notes" };
    let rows = html! { @for node in sheet.items { (row(&state, node, found.selector.as_ref())) } };
    let table = if passing.is_empty() {
        parts::empty("No node matches.")
    } else {
        parts::table(&["Node", "State", "Group", "Rules", last], &rows)
    };
    let content = html! {
        (filter.form(cluster, "nodes", &found))
        @if found.fault.is_none() { (parts::card(&title, &narrowed, &table)) }
        (sheet.pager(&filter.url(cluster, "nodes")))
    };
    Ok(layout::in_cluster(&viewer, &state, Some(Tab::Nodes), None, &content))
}
