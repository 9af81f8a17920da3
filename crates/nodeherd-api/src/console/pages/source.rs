//! One group or rule: its progress, what it declares, and its revisions.

use axum::Extension;
use axum::extract::{Path, State};
use maud::{Markup, html};
use nodeherd_control::{Control, find_group, find_rule};
use nodeherd_core::model::cluster::{ClusterState, Group};
use nodeherd_core::model::keys::{JOIN, Key, KeySet};
use nodeherd_core::model::machine_spec::Driver;
use nodeherd_core::model::name::{DEFAULT_MASTER, DEFAULT_WORKER, Name, NodePattern, Owner};
use nodeherd_core::model::selector::Selector;
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_core::model::text::some_of;
use nodeherd_wire::v1::RevisionList;

use super::{Page, Service, Who, history};
use crate::console::view::layout::{self, Tab};
use crate::console::view::{links, parts};
use crate::console::viewer::Viewer;

/// Revisions shown here.
const LATEST: usize = 20;

/// What a group and a rule have in common.
pub struct Outline<'a> {
    owner: &'a Owner,
    selector: Option<&'a Selector>,
    nodes: &'a [NodePattern],
    groups: &'a [Name],
    group: Option<(&'a GroupSpec, &'a Driver)>,
    pub keys: KeySet,
    annotations: &'a nodeherd_core::model::keys::Annotations,
    entries: usize,
}

impl<'a> Outline<'a> {
    pub fn of(state: &'a ClusterState, owner: &'a Owner) -> Option<Self> {
        Some(match owner {
            Owner::Group(name) => {
                let stored = state.groups.get(name)?;
                let spec = stored.effective_spec();
                let group = Some((spec, state.driver_of(name, spec)));
                Self {
                    owner,
                    selector: spec.selector.as_ref(),
                    nodes: &spec.nodes,
                    groups: &[],
                    group,
                    keys: spec.keys(),
                    annotations: &spec.node_annotations,
                    entries: 0,
                }
            }
            Owner::Operation(_) => return None,
            Owner::Rule(name) => {
                let spec = &state.rules.get(name)?.spec;
                let selector = spec.selector.as_ref();
                let keys = spec.keys();
                Self {
                    owner,
                    selector,
                    nodes: &spec.nodes,
                    groups: &spec.groups,
                    group: None,
                    keys,
                    annotations: &spec.node_annotations,
                    entries: spec.per_node.len(),
                }
            }
        })
    }

    /// Which Nodes it has, in a line.
    pub fn members(&self) -> String {
        let list = |what: &str, items: Vec<String>| {
            (!items.is_empty()).then(|| format!("{what} {}", some_of(&items, 6)))
        };
        let ways = [
            self.group
                .filter(|(_, driver)| driver.makes_machines())
                .map(|(_, group)| format!("Makes machines with {}", group.name())),
            self.selector.map(|selector| format!("Selects {selector}")),
            list("Names", self.nodes.iter().map(ToString::to_string).collect()),
            (self.entries > 0).then(|| {
                format!("Has an entry for {}", nodeherd_core::model::text::count(self.entries, "node"))
            }),
            list("Covers the groups", self.groups.iter().map(ToString::to_string).collect()),
        ];
        let ways = ways.into_iter().flatten().reduce(|all, way| format!("{all} · {way}"));
        ways.unwrap_or_else(|| match self.owner.name().as_str() {
            DEFAULT_MASTER => "The control plane".into(),
            DEFAULT_WORKER => "Workers that no other group claims".into(),
            _ => format!("Nodes labelled {JOIN}={}", self.owner.name().label_value()),
        })
    }

    /// Fields are shown one by one, so that user data and a later secret never are.
    fn facts(&self) -> Markup {
        let (labels, taints): (KeySet, KeySet) =
            self.keys.clone().into_iter().partition(|(key, _)| matches!(key, Key::Label(_)));
        html! {
            dl.facts {
                dt { "Members" } dd { (self.members()) }
                dt { "Labels" } dd { @if labels.is_empty() { "None" } @else { (parts::keys(&labels)) } }
                dt { "Taints" } dd { @if taints.is_empty() { "None" } @else { (parts::keys(&taints)) } }
                @if !self.annotations.is_empty() {
                    dt { "Annotations" }
                    dd { @for (key, value) in self.annotations { code.chip { (Key::Annotation(key.clone()).with_value(value)) } " " } }
                }
                @if let Some((spec, driver)) = self.group {
                    dt { "Priority" } dd { (spec.priority) }
                    @if let Some(batch) = spec.rollout.batch {
                        dt { "Pace" }
                        dd { (batch) " at a time" @if let Some(interval) = spec.rollout.interval { ", " (interval) " apart" } }
                    }
                    @if driver.makes_machines() {
                        @let fields = [("Image", &spec.image_id), ("Flavor", &spec.flavor_id), ("Target", &spec.target)];
                        @for (field, value) in fields { @if let Some(value) = value { dt { (field) } dd { (value) } } }
                        dt { "Spread" } dd { (spec.spread) }
                        dt { "Replacing" }
                        dd { "Surge " (spec.rollout.max_surge) ", unavailable " (spec.rollout.max_unavailable) }
                    }
                    @if !spec.machine_labels.is_empty() {
                        dt { "Machine labels" }
                        dd { @for label in &spec.machine_labels { code.chip { (label.name) "=" (label.value) } " " } }
                    }
                }
            }
        }
    }
}

async fn show(
    control: &Control,
    viewer: &Viewer,
    state: &ClusterState,
    owner: &Owner,
    group: Option<&Group>,
) -> Page {
    let cluster = state.cluster.name.as_str();
    let name = owner.name().as_str();
    let stored = control.groups.revisions(state, owner).await?;
    let revisions = RevisionList::of_one(&stored).revisions;
    let mut details = html! {};
    if let Some(group) = group {
        details = super::group::details(control, state, group, &stored).await?;
    }
    let link =
        |page: &str, parameter: (&str, &str)| links::with(&links::cluster(cluster, &[page]), &[parameter]);
    let holds = state.cluster.holds.iter().filter(|hold| hold.object.as_ref() == Some(owner));
    let content = html! {
        div.subject {
            h1 { (name) }
            span.kind { (owner.kind()) }
            div.actions {
                a.button href=(link("nodes", (owner.kind(), name))) { "List its nodes" }
                a.button.primary href=(link("what-if", ("of", &owner.to_string()))) { "Try a change" }
            }
        }
        div.card { (super::progress::of_object(state, owner)) }
        @if let Some(outline) = Outline::of(state, owner) {
            (parts::card("Definition", &html! { @if holds.count() > 0 { "What is in force, without the held change" } }, &outline.facts()))
        }
        div { (details) }
        (parts::card("Revisions", &html! {}, &history::revisions(None, &revisions[..revisions.len().min(LATEST)])))
    };
    Ok(layout::in_cluster(viewer, state, Some(Tab::Groups), Some(name), &content).live())
}

pub async fn group(
    State(control): Service,
    Extension(viewer): Who,
    Path((cluster, name)): Path<(String, String)>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let group = find_group(&state, &name)?;
    show(&control, &viewer, &state, &group.owner(), Some(&group)).await
}

pub async fn rule(
    State(control): Service,
    Extension(viewer): Who,
    Path((cluster, name)): Path<(String, String)>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    show(&control, &viewer, &state, &find_rule(&state, &name)?.owner(), None).await
}
