//! One operation: each Node's step, and the output of the step that failed.

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_control::find_operation;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::plan::ActiveOperation;
use nodeherd_wire::v1::{FailureBody, OperationBody, OperationNode};

use super::{Page, Place, Service, Who, progress};
use crate::console::view::layout::{self, Tab, prose};
use crate::console::view::paging::Sheet;
use crate::console::view::tone::Tone;
use crate::console::view::{links, parts};

const ROWS: usize = 100;

fn failure(cluster: &str, name: &str, failure: &FailureBody) -> Markup {
    let remedy = format!("Mend the cause, then `nodeherd operation retry {cluster} {name}`");
    let content = html! {
        p.note { (failure.message) }
        @if let Some(output) = &failure.output { pre #output tabindex="0" { (output) } }
    };
    parts::card(&format!("{} failed on {}", failure.step, failure.node), &prose(&remedy), &content)
}

fn row(state: &ClusterState, node: &OperationNode) -> Markup {
    html! {
        tr {
            th scope="row" { a href=(links::cluster(state.cluster.name.as_str(), &["nodes", &node.name])) { (node.name) } }
            td { @if node.failed { (Tone::Bad.badge(format!("{} failed", node.step))) } @else { (parts::state(node.step)) } }
            td { (parts::group(state, &node.nodegroup)) }
            td {
                @if let Some(since) = node.since.as_ref().and_then(|since| since.parse().ok()) { p.hint { "since " (parts::time(since)) } }
                @if let Some(message) = &node.message { p { (prose(message)) } }
            }
        }
    }
}

pub async fn show(
    State(control): Service,
    Extension(viewer): Who,
    Path((cluster, name)): Path<(String, String)>,
    Query(place): Query<Place>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let stored = find_operation(&state, &name)?;
    let body = OperationBody::new(&state, &stored, &viewer.caller);
    let active = ActiveOperation::new(&state, &stored);
    let table = match control.connections.watched_nodes(&state).await {
        Ok(nodes) => {
            let mut nodes: Vec<_> = nodes
                .iter()
                .filter_map(|planned| OperationNode::new(&state, &active, planned, control.now()))
                .collect();
            nodes.sort_by_cached_key(|node| (!node.failed, Tone::from(node.step), node.name.clone()));
            let sheet = Sheet::of(&nodes, ROWS, &place.page);
            let rows = html! { @for node in sheet.items { (row(&state, node)) } };
            html! {
                (parts::card("Nodes", &html! {}, &parts::table(&["Node", "Step", "Group", "Details"], &rows)))
                (sheet.pager(&links::source(state.cluster.name.as_str(), &stored.owner())))
            }
        }
        Err(error) => {
            parts::card("Nodes", &html! {}, &parts::empty(&format!("They cannot be seen: {error}")))
        }
    };
    let fields = body
        .spec
        .iter()
        .filter_map(|spec| spec.as_object())
        .flatten()
        .filter(|(field, _)| *field != "cluster");
    let definition = html! {
        dl.facts { @for (field, value) in fields { dt { (field) } dd { code { (value.as_str().map_or_else(|| value.to_string(), String::from)) } } } }
    };
    let content = html! {
        div.subject { h1 { (name) } span.kind { "operation" } }
        div.card { (progress::of_object(&state, &stored.owner())) }
        div { @if let Some(failed) = &body.failure { (failure(state.cluster.name.as_str(), &name, failed)) } }
        (table)
        @if body.spec.is_some() { (parts::card("Definition", &html! {}, &definition)) }
    };
    Ok(layout::in_cluster(&viewer, &state, Some(Tab::Groups), Some(&name), &content).live())
}
