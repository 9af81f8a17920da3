//! The clusters, and the groups and rules of one, each beside its progress.

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::name::Owner;

use super::source::Outline;
use super::{Page, Place, Service, Who, live};
use crate::console::ROOT;
use crate::console::view::layout::{self, Section, Tab};
use crate::console::view::links;
use crate::console::view::paging::Sheet;
use crate::console::view::parts::{self, count};
use crate::console::view::tone::Tone;

fn contents(state: &ClusterState) -> String {
    let groups = state.groups.values().filter(|group| group.life != Lifecycle::Deleting).count();
    format!("{} and {}", count(groups, "group"), count(state.rules.len(), "rule"))
}

fn board(rows: &Markup, frame: &Markup) -> Markup {
    html! { div.board { ul.rows { (rows) } (frame) } }
}

pub async fn list(State(control): Service, Extension(viewer): Who, Query(place): Query<Place>) -> Page {
    let all = control.clusters.list(&viewer.caller).await?;
    let sheet = Sheet::of(&all, live::ROWS, place.page);
    let rows = html! {
        @for state in sheet.items {
            @let cluster = &state.cluster;
            li {
                div.line { a.name href=(links::cluster(cluster.name.as_str(), &[])) { (cluster.name) } }
                p.hint { (contents(state)) " · project " bdi { (cluster.project) } }
                p.hint { (cluster.api_address) }
            }
        }
    };
    let content = html! {
        div.heading { h1.title { "Clusters" } }
        @if all.is_empty() {
            div.card { (parts::empty("There is no cluster yet. `nodeherd cluster add NAME --kubeconfig FILE` registers one.")) }
        } @else {
            (parts::card(&count(all.len(), "cluster"), &live::switch(ROOT, &place), &board(&rows, &live::beside_clusters(&sheet, &place))))
            (sheet.pager(ROOT))
        }
    };
    Ok(layout::page(&viewer, Some(Section::Clusters), "Clusters", &content))
}

fn row(state: &ClusterState, owner: &Owner) -> Markup {
    let cluster = state.cluster.name.as_str();
    html! {
        li {
            div.line {
                a.name href=(links::source(cluster, owner)) { (owner.name()) } " "
                span.kind { (owner.kind()) }
            }
            @if let Some(outline) = Outline::of(state, owner) {
                p.hint { (outline.members()) }
                p.keys { (parts::keys(&outline.keys)) }
            }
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
    let all = live::sources(&state);
    let sheet = Sheet::of(&all, live::ROWS, place.page);
    let url = links::cluster(name, &[]);
    let rows = html! {
        li {
            div.line { a.name href=(links::cluster(name, &["map"])) { "All nodes" } }
            p.hint { (contents(&state)) }
        }
        @for owner in sheet.items { (row(&state, owner)) }
    };
    let holds = html! {
        @for hold in state.cluster.holds.iter().take(live::ROWS) {
            li { (Tone::Held.badge(hold.reason.word())) " " bdi { (hold.message) } p.hint { (layout::prose(&hold.remedy())) } }
        }
    };
    let content = html! {
    @if !state.cluster.holds.is_empty() {
                (parts::card("Held in the server's files", &html! { (count(state.cluster.holds.len(), "hold")) }, &html! { ul.verdicts { (holds) } }))
            }
            (parts::card("Groups and rules", &live::switch(&url, &place), &board(&rows, &live::beside_sources(name, &sheet, &place))))
            (sheet.pager(&url))
        };
    Ok(layout::in_cluster(&viewer, &state, Tab::Groups, None, &content))
}
