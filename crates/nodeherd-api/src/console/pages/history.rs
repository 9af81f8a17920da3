//! Revisions, and the audit log.

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_core::history::AuditEntry;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::Owner;
use nodeherd_wire::v1::{Difference, RevisionBody};
use serde::Deserialize;

use super::{Page, Service, Who};
use crate::console::ROOT;
use crate::console::view::layout::{self, Section, Tab};
use crate::console::view::parts;

const LATEST: u32 = 100;

fn difference(Difference { field, from, to }: &Difference) -> Markup {
    html! {
        li {
            code.field { (field) } " "
            @if let Some(from) = from { del { span.unseen { "was " } (from) } " " }
            @if let Some(to) = to { ins { span.unseen { "is " } (to) } }
        }
    }
}

fn subject(state: &ClusterState, owner: &Owner) -> Markup {
    let exists = match owner {
        Owner::Group(name) => state.groups.contains_key(name),
        Owner::Rule(name) => state.rules.contains_key(name),
        // It has no page to link to.
        Owner::Operation(_) => false,
    };
    html! {
        @if exists { (parts::source(state.cluster.name.as_str(), owner)) } @else { bdi { (owner.name()) } }
        " " span.kind { (owner.kind()) }
    }
}

/// A table of revisions. With a cluster, they are of several groups and rules, and each says whose it is.
pub fn revisions(cluster: Option<&ClusterState>, all: &[RevisionBody]) -> Markup {
    if all.is_empty() {
        return parts::empty("Nothing has been declared yet.");
    }
    let rows = html! {
        @for revision in all {
            tr {
                td { @if let Ok(at) = revision.at.parse() { (parts::time(at)) } p.hint { "by " bdi { (revision.by) } } }
                td {
                    @if let (Some(state), Ok(owner)) = (cluster, revision.owner.parse()) { p { (subject(state, &owner)) } }
                    p.hint[cluster.is_some()] { "Revision " (revision.revision) ", " (revision.action) }
                }
                td { ul.differences { @for change in &revision.differences { (difference(change)) } } }
            }
        }
    };
    parts::table(&["When", "What", "Differences"], &rows)
}

pub async fn of_cluster(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let pairs = control.groups.latest_revisions(&state, LATEST).await?;
    let all: Vec<_> =
        pairs.iter().map(|(revision, earlier)| RevisionBody::new(revision, earlier.as_ref())).collect();
    let hint = layout::prose("`nodeherd nodegroup undo` takes a change back");
    let content = parts::card("Latest revisions", &hint, &revisions(Some(&state), &all));
    Ok(layout::in_cluster(&viewer, &state, Tab::History, None, &content))
}

#[derive(Deserialize)]
pub struct Earlier {
    before: Option<u64>,
}

pub async fn audit(State(control): Service, Extension(viewer): Who, Query(earlier): Query<Earlier>) -> Page {
    let entries = control.audit_log.audit(&viewer.caller, earlier.before, LATEST).await?;
    let rows = html! {
        @for AuditEntry { at, actor, changes, .. } in &entries {
            tr {
                td { (parts::time(*at)) }
                td { (actor.name) }
                td.request { code { (actor.action) } }
                td { @for change in changes { p { (change) } } }
            }
        }
    };
    let table = if entries.is_empty() {
        parts::empty("There are no entries.")
    } else {
        parts::table(&["When", "Who", "Request", "Changes"], &rows)
    };
    let content = html! {
        div.heading { h1.title { "Audit log" } }
        (parts::card("Writes, newest first", &html! {}, &table))
        @if let Some(last) = entries.get(LATEST as usize - 1) {
            nav.pager aria-label="Pages" { a.button href={ (ROOT) "/audit?before=" (last.id) } rel="next" { "Earlier" } }
        }
    };
    Ok(layout::page(&viewer, Some(Section::Audit), "Audit log", &content))
}
