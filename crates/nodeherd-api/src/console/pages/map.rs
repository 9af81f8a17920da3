//! Every Node as one mark, by group and state.
//!
//! The marks are for the pointer. The keyboard gets a link for each state of each group, which leads to
//! the list, since nobody wants 5,000 stops of the Tab key.

use std::collections::BTreeMap;

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_wire::v1::NodeBody;

use super::nodes::Filter;
use super::{Page, Service, Who};
use crate::console::view::layout::{self, Tab};
use crate::console::view::links;
use crate::console::view::parts::{self, count, number};
use crate::console::view::tone::Tone;

/// The most marks for one group: as many Nodes as Kubernetes supports in a cluster.
const MOST_MARKS: usize = 5_000;
/// A group with more gets the whole width.
const NARROW: usize = 150;
/// A cluster with more gets small marks.
const FEW: usize = 600;

type Mark<'a> = &'a (NodeBody, bool);

/// A link to the list for each state among the Nodes that pass, worst first.
fn legend(cluster: &str, filter: &Filter, marks: &[Mark<'_>]) -> Markup {
    let mut states: BTreeMap<_, usize> = BTreeMap::new();
    for (node, _) in marks.iter().filter(|(_, passes)| *passes) {
        *states.entry((Tone::from(node.state), node.state.to_string())).or_default() += 1;
    }
    let list = |state: &str| {
        let mut filter = filter.clone();
        filter.state = state.into();
        filter.url(cluster, "nodes")
    };
    html! {
        @for ((tone, state), nodes) in states {
            a.badge.(tone.class()) href=(list(&state)) { (number(nodes)) " " (state.replace('-', " ")) } " "
        }
    }
}

fn panel(state: &ClusterState, filter: &Filter, group: &str, marks: &[Mark<'_>]) -> Markup {
    let cluster = state.cluster.name.as_str();
    let mut own = filter.clone();
    own.group = group.into();
    html! {
        section.herd.wide[marks.len() > NARROW] {
            header {
                h3 { (parts::group(state, group)) }
                span.hint { (count(marks.len(), "node")) }
                div.aside { (legend(cluster, &own, marks)) }
            }
            div.marks aria-hidden="true" {
                @for (node, passes) in marks.iter().take(MOST_MARKS) {
                    a.(Tone::from(node.state).class()).dim[!passes] href={ "nodes/" (links::escaped(&node.name)) }
                        title={ (node.name) ": " (node.state) } tabindex="-1" {}
                }
            }
            @if marks.len() > MOST_MARKS { p.hint { "and " (number(marks.len() - MOST_MARKS)) " more" } }
        }
    }
}

pub async fn show(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
    Query(filter): Query<Filter>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let cluster = state.cluster.name.as_str();
    let found = filter.find(&control, &state).await?;
    let mut all: Vec<_> = found.nodes.iter().collect();
    all.sort_by_key(|(node, passes)| (&node.nodegroup, !passes, Tone::from(node.state)));
    let mut groups: Vec<_> = all.chunk_by(|one, other| one.0.nodegroup == other.0.nodegroup).collect();
    groups.sort_by_key(|marks| (!marks[0].1, marks.len() > NARROW));
    let (title, narrowed) = filter.summary(cluster, "map", &found);
    let map = html! {
        @if all.is_empty() { (parts::empty("The cluster has no nodes.")) }
        div.map.dense[all.len() > FEW] {
            @for marks in groups { (panel(&state, &filter, &marks[0].0.nodegroup, marks)) }
        }
    };
    let content = html! {
        (filter.form(cluster, "map", &found))
        (parts::card(&title, &html! { (legend(cluster, &filter, &all)) (narrowed) }, &map))
    };
    Ok(layout::in_cluster(&viewer, &state, Some(Tab::Map), None, &content))
}
