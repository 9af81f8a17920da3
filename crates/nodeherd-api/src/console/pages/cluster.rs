//! The groups, rules and operations of one cluster, each beside its progress.

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::name::Owner;
use nodeherd_wire::v1::{AttentionReason, StatusBody};

use super::source::Outline;
use super::{Page, Place, Service, Who, attention, progress};
use crate::console::view::layout::{self, Tab};
use crate::console::view::links;
use crate::console::view::paging::Sheet;
use crate::console::view::parts::{self, count};

const ROWS: usize = 50;

pub fn contents(state: &ClusterState) -> String {
    let groups = state.groups.values().filter(|group| group.life != Lifecycle::Deleting).count();
    format!("{} and {}", count(groups, "group"), count(state.rules.len(), "rule"))
}

fn row(state: &ClusterState, owner: &Owner) -> Markup {
    html! {
        li {
            div {
                div.line { span.name { (parts::source(state, owner)) } " " span.kind { (owner.kind()) } }
                @if let Some(outline) = Outline::of(state, owner) {
                    p.hint { (outline.members()) }
                    p.keys { (parts::keys(&outline.keys)) }
                }
            }
            (progress::of_object(state, owner))
        }
    }
}

pub async fn show(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
    Query(place): Query<Place>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let name = state.cluster.name.as_str();
    let all = progress::sources(&state);
    let sheet = Sheet::of(&all, ROWS, &place.page);
    let rows = html! {
        li {
            div { a.name href=(links::cluster(name, &["map"])) { "All nodes" } p.hint { (contents(&state)) } }
            (progress::of_cluster(&state))
        }
        @for owner in sheet.items { (row(&state, owner)) }
    };
    let mut status = StatusBody::default();
    status.add_cluster(&state, None, &[]);
    let held: Vec<_> = status.attention.iter().filter(|item| item.reason == AttentionReason::Held).collect();
    let operations =
        html! { @for operation in state.cluster.operations.values() { (row(&state, &operation.owner())) } };
    let content = html! {
        div { @if !held.is_empty() { (parts::card("Held changes", &html! {}, &attention::list(std::slice::from_ref(&state), &held))) } }
        (parts::card("Groups and rules", &html! {}, &html! { ul.rows { (rows) } }))
        (sheet.pager(&links::cluster(name, &[])))
        @if !state.cluster.operations.is_empty() { (parts::card("Operations", &html! {}, &html! { ul.rows { (operations) } })) }
    };
    Ok(layout::in_cluster(&viewer, &state, Some(Tab::Groups), None, &content).live())
}
