//! Revisions, and the audit log.

use std::collections::{BTreeMap, BTreeSet};

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_core::history::{AuditEntry, Revision};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_wire::v1::{Difference, RevisionBody, RevisionList};
use serde::Deserialize;

use super::{Page, Place, Service, Who};
use crate::console::ROOT;
use crate::console::view::layout::{self, Section, Tab};
use crate::console::view::{links, parts};

const LATEST: u32 = 100;

fn difference(difference: &Difference) -> Markup {
    let [from, to] = difference.values();
    html! {
        li {
            code.field { (difference.field) } " "
            @if let Some(from) = from { del { span.unseen { "was " } (from) } " " }
            @if let Some(to) = to { ins { span.unseen { "is " } (to) } }
        }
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
                    @if let (Some(state), Ok(owner)) = (cluster, revision.owner.parse()) { p { (parts::source(state, &owner)) " " span.kind { (owner.kind()) } } }
                    p.hint[cluster.is_some()] {
                        "Revision " (revision.revision) ", "
                        @if let Some(earlier) = revision.goes_back_to { "an undo: back to revision " (earlier) } @else { (revision.action) }
                    }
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
    Query(place): Query<Place>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let page = u32::try_from(place.page.get()).unwrap_or(u32::MAX);
    let mut latest =
        control.groups.latest_revisions(&state, LATEST + 1, (page - 1).saturating_mul(LATEST)).await?;
    let has_earlier = latest.len() > LATEST as usize;
    latest.truncate(LATEST as usize);
    // Only an object's whole history tells an undo from any other change.
    let mut undos = BTreeMap::new();
    for owner in latest
        .iter()
        .filter(|(revision, _)| revision.number > 2)
        .map(|(revision, _)| &revision.owner)
        .collect::<BTreeSet<_>>()
    {
        let own = RevisionList::of_one(&control.groups.revisions(&state, owner).await?).revisions;
        undos.extend(own.into_iter().filter_map(|body| Some(((owner, body.revision), body.goes_back_to?))));
    }
    let body = |(revision, earlier): &(Revision, Option<Revision>)| RevisionBody {
        goes_back_to: undos.get(&(&revision.owner, revision.number)).copied(),
        ..RevisionBody::new(revision, earlier.as_ref())
    };
    let all: Vec<_> = latest.iter().map(body).collect();
    let to = |page: u32| {
        links::with(
            &links::cluster(state.cluster.name.as_str(), &["history"]),
            &[("page", &page.to_string())],
        )
    };
    let hint = layout::prose("`nodeherd nodegroup undo` takes a change back");
    let content = html! {
        (parts::card("Revisions, newest first", &hint, &revisions(Some(&state), &all)))
        nav.pager aria-label="Pages" {
            @if page > 1 { a.button href=(to(page - 1)) rel="prev" { "Later" } }
            @if has_earlier { a.button href=(to(page.saturating_add(1))) rel="next" { "Earlier" } }
        }
    };
    Ok(layout::in_cluster(&viewer, &state, Some(Tab::History), None, &content))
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
        nav.pager aria-label="Pages" {
            @if let Some(before) = earlier.before {
                a.button href={ (ROOT) "/audit" } { "Newest" }
                a.button href={ (ROOT) "/audit?before=" (before.saturating_add(LATEST.into())) } rel="prev" { "Later" }
            }
            @if let Some(last) = entries.get(LATEST as usize - 1) {
                a.button href={ (ROOT) "/audit?before=" (last.id) } rel="next" { "Earlier" }
            }
        }
    };
    Ok(layout::page(&viewer, Some(Section::Audit), "Audit log", &content))
}
