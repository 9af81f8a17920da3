//! The first page: whether anything needs a person, and how each cluster stands.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_wire::v1::{AttentionBody, AttentionReason};

use super::cluster::contents;
use super::{Page, Place, Service, Who, progress};
use crate::console::ROOT;
use crate::console::view::layout::{self, Section, prose};
use crate::console::view::links;
use crate::console::view::paging::Sheet;
use crate::console::view::parts::{self, count};

const ROWS: usize = 50;

fn item(clusters: &[Arc<ClusterState>], item: &AttentionBody) -> Markup {
    let state = clusters.iter().find(|state| item.cluster.as_deref() == Some(state.cluster.name.as_str()));
    let subject = html! {
        @if let Some(state) = state {
            a.name href=(links::cluster(state.cluster.name.as_str(), &[])) { (state.cluster.name) }
            @if let Some(owner) = item.object.as_ref().and_then(|object| object.parse().ok()) {
                " / " span.name { (parts::source(state, &owner)) } " " span.kind { (owner.kind()) }
            }
        } @else if let Some(host) = item.object.as_ref().and_then(|object| object.strip_prefix("host/")) {
            a.name href={ (ROOT) "/hosts" } { (host) } " " span.kind { "host" }
        } @else {
            span.name { "The server's files" }
        }
    };
    let is_approvable = item.reason == AttentionReason::Held
        && item.is_custom_resource
        && item.remedy.starts_with("to approve");
    html! {
        li {
            p { (parts::state(item.reason)) " " (subject) }
            p { (prose(&item.message)) }
            p.hint { (prose(&item.remedy)) }
            @if let (true, Some(cluster), Some(object)) = (is_approvable, &item.cluster, &item.object) {
                p.hint { "or see its whole plan first, with " code { "nodeherd approve " (cluster) " " (object) } }
            }
        }
    }
}

/// A list of what `nodeherd status` would print.
pub fn attention(clusters: &[Arc<ClusterState>], items: &[&AttentionBody]) -> Markup {
    html! {
        ul.verdicts {
            @for each in items.iter().take(ROWS) { (item(clusters, each)) }
            @if items.len() > ROWS {
                li.hint { "and " (parts::number(items.len() - ROWS)) " more; " code { "nodeherd status" } " has them all" }
            }
        }
    }
}

pub async fn show(State(control): Service, Extension(viewer): Who, Query(place): Query<Place>) -> Page {
    let all = control.clusters.list(&viewer.caller).await?;
    let watched = all.iter().map(|state| (state.clone(), None)).collect();
    let status = crate::attention::gather(&control, &viewer.caller, watched, true).await?;
    let (urgent, under_way): (Vec<_>, Vec<_>) =
        status.attention.iter().partition(|item| item.reason.needs_a_person());
    let title = match urgent.len() {
        0 => "Nothing needs you".into(),
        1 => "1 thing needs you".into(),
        things => format!("{} need you", count(things, "thing")),
    };
    let sheet = Sheet::of(&all, ROWS, &place.page);
    let rows = html! {
        @for state in sheet.items {
            @let cluster = &state.cluster;
            li {
                div {
                    a.name href=(links::cluster(cluster.name.as_str(), &[])) { (cluster.name) }
                    p.hint { (contents(state)) " · project " bdi { (cluster.project) } }
                    p.hint { (cluster.api_address) }
                }
                (progress::of_cluster(state))
            }
        }
    };
    let content = html! {
        div.heading { h1.title { (title) } }
        div #attention { @if !urgent.is_empty() { div.card { (attention(&all, &urgent)) } } }
        @if all.is_empty() {
            div.card { (parts::empty("There is no cluster yet. `nodeherd cluster add NAME --kubeconfig FILE` registers one.")) }
        } @else {
            (parts::card(&count(all.len(), "cluster"), &html! {}, &html! { ul.rows { (rows) } }))
            (sheet.pager(ROOT))
        }
        @if !under_way.is_empty() { (parts::card("Under way", &html! {}, &attention(&all, &under_way))) }
    };
    Ok(layout::page(&viewer, Some(Section::Overview), "Overview", &content).live())
}
