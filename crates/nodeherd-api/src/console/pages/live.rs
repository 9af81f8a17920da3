//! Progress, in a frame that refreshes itself.
//!
//! The frame holds nothing that takes focus. A page keeps its links in a list beside it, whose rows
//! are as high as the frame's, so a refresh disturbs neither the keyboard nor a form.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::status::{NodeCounts, PoolStatus};
use nodeherd_core::model::text::digest;
use nodeherd_core::status::{
    Condition, Operation, Phase, Reason, cluster_condition, group_condition, rule_condition,
};
use serde::Deserialize;

use super::{Page, Place, Service, Who};
use crate::console::LIVE;
use crate::console::view::paging::Sheet;
use crate::console::view::parts::{count, number};
use crate::console::view::tone::Tone;
use crate::console::view::{layout, links};

/// Rows on one page.
pub const ROWS: usize = 50;

/// Which rows a frame is for.
#[derive(Deserialize)]
pub struct Asked {
    page: Option<usize>,
    /// Only this group or rule, in full.
    of: Option<Owner>,
    /// Stands for the rows of the page around it.
    #[serde(default)]
    rows: String,
    #[serde(default)]
    live: String,
}

/// A cluster's own groups, its default ones, then its rules.
pub fn sources(state: &ClusterState) -> Vec<Owner> {
    let mut groups: Vec<_> = state.groups.values().collect();
    groups.sort_by_key(|group| group.life == Lifecycle::Implied);
    groups.iter().map(|group| group.owner()).chain(state.rules.values().map(|rule| rule.owner())).collect()
}

fn stamp(names: impl Iterator<Item = String>) -> String {
    digest(&names.collect::<Vec<_>>().join("\n"), 12)
}

fn cluster_stamp(clusters: &[Arc<ClusterState>]) -> String {
    stamp(clusters.iter().map(|state| state.cluster.name.to_string()))
}

fn frame(url: &str, place: &Place) -> Markup {
    html! { iframe src=(links::with(url, &[("live", &place.live)])) title="Progress" tabindex="-1" {} }
}

/// The frame beside a page of clusters.
pub fn beside_clusters(sheet: &Sheet<'_, Arc<ClusterState>>, place: &Place) -> Markup {
    frame(
        &links::with(LIVE, &[("page", &sheet.number.to_string()), ("rows", &cluster_stamp(sheet.items))]),
        place,
    )
}

/// The frame beside a page of groups and rules. Its first row is the whole cluster.
pub fn beside_sources(cluster: &str, sheet: &Sheet<'_, Owner>, place: &Place) -> Markup {
    let page = sheet.number.to_string();
    let rows = stamp(sheet.items.iter().map(Owner::to_string));
    frame(
        &links::with(&format!("{LIVE}/{}", links::escaped(cluster)), &[("page", &page), ("rows", &rows)]),
        place,
    )
}

/// The frame of one group or rule.
pub fn of_one(cluster: &str, owner: &Owner, place: &Place) -> Markup {
    frame(&links::with(&format!("{LIVE}/{}", links::escaped(cluster)), &[("of", &owner.to_string())]), place)
}

/// The link that stops the refreshing, or starts it again. `url` is the page's.
pub fn switch(url: &str, place: &Place) -> Markup {
    let url = links::with(url, &[("page", &place.page.map(|page| page.to_string()).unwrap_or_default())]);
    html! {
        @if place.live == "off" {
            "Not updating · " a href=(url) { "Go live" }
        } @else {
            (Tone::Good.badge("Live")) " " a href=(links::with(&url, &[("live", "off")])) { "Stop updating" }
        }
    }
}

fn outdated() -> Markup {
    html! { p.stale { "This list has changed. Reload the page." } }
}

pub async fn of_clusters(
    State(control): Service,
    Extension(viewer): Who,
    Query(asked): Query<Asked>,
) -> Page {
    let all = control.clusters.list(&viewer.caller).await?;
    let sheet = Sheet::of(&all, ROWS, asked.page);
    if cluster_stamp(sheet.items) != asked.rows {
        return Ok(layout::frame(false, &outdated()));
    }
    Ok(layout::frame(
        asked.live != "off",
        &html! { ul.rows { @for state in sheet.items { (whole(state)) } } },
    ))
}

pub async fn of_sources(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
    Query(asked): Query<Asked>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let all = sources(&state);
    let sheet = Sheet::of(&all, ROWS, asked.page);
    let rows = match &asked.of {
        Some(owner) if all.contains(owner) => html! { ul.rows.alone { (source(&state, owner)) } },
        None if stamp(sheet.items.iter().map(Owner::to_string)) == asked.rows => {
            html! { ul.rows { (whole(&state)) @for owner in sheet.items { (source(&state, owner)) } } }
        }
        _ => return Ok(layout::frame(false, &outdated())),
    };
    Ok(layout::frame(asked.live != "off", &rows))
}

fn whole(state: &ClusterState) -> Markup {
    let mut condition = cluster_condition(state);
    let verdict = match &state.status.error {
        Some(outage) => {
            condition.message = Some(outage.message.clone());
            Tone::Bad.badge("Unreachable")
        }
        None => verdict(&condition, is_held_up(&state.status.all)),
    };
    row(state.cluster.name.as_str(), &verdict, &condition, &state.status.all, None)
}

fn source(state: &ClusterState, owner: &Owner) -> Markup {
    let name = owner.name();
    let (condition, pool, is_paused) = match owner {
        Owner::Group(_) => (
            state.groups.get(name).map(|group| group_condition(state, group)),
            state.status.pools.get(name),
            state.cluster.paused.contains(name),
        ),
        Owner::Operation(_) => (None, None, false),
        Owner::Rule(_) => (state.rules.get(name).map(|rule| rule_condition(state, rule)), None, false),
    };
    let (Some(condition), none) = (condition, NodeCounts::default()) else { return html! {} };
    let counts = state.status.sources.get(owner).unwrap_or(&none);
    row(&owner.to_string(), &verdict(&condition, is_paused || is_held_up(counts)), &condition, counts, pool)
}

/// Whether all that is left to do waits for a pause to end.
fn is_held_up(counts: &NodeCounts) -> bool {
    counts.pending == 0 && counts.paused > 0
}

fn verdict(condition: &Condition, is_paused: bool) -> Markup {
    match (condition.phase(), condition.operation) {
        _ if condition.reason == Reason::Held => Tone::Held.badge("Held"),
        _ if condition.reason == Reason::ClusterUnreachable => Tone::Bad.badge("Unreachable"),
        _ if condition.reason == Reason::WaitingForWindow => Tone::Held.badge("Waits for a window"),
        (Phase::Stalled, _) => Tone::Bad.badge("Failed"),
        _ if is_paused => Tone::Held.badge("Paused"),
        (_, Operation::Delete) => Tone::Busy.badge("Deleting"),
        (Phase::Ready, _) => Tone::Good.badge("In step"),
        (Phase::Reconciling, _) => Tone::Busy.badge("Rolling out"),
    }
}

fn row(
    name: &str,
    verdict: &Markup,
    condition: &Condition,
    counts: &NodeCounts,
    pool: Option<&PoolStatus>,
) -> Markup {
    let in_step = counts.nodes.saturating_sub(counts.pending + counts.gated + counts.paused + counts.failed);
    let (shares, figure) = match pool.filter(|pool| pool.pending > 0 || pool.outdated > 0) {
        Some(pool) => {
            let size = pool.size.unwrap_or(pool.machines);
            let current = pool.ready.saturating_sub(pool.outdated);
            let shares = vec![(Tone::Good, current.min(size)), (Tone::Busy, size.saturating_sub(current))];
            let outdated = if pool.outdated > 0 {
                format!(", {} outdated", number(pool.outdated))
            } else {
                String::new()
            };
            (shares, format!("{} of {} ready{outdated}", number(pool.ready), count(size, "machine")))
        }
        None => (
            vec![
                (Tone::Good, in_step),
                (Tone::Gated, counts.gated),
                (Tone::Busy, counts.pending),
                (Tone::Held, counts.paused),
                (Tone::Bad, counts.failed),
            ],
            if in_step == counts.nodes {
                count(in_step, "node")
            } else {
                format!("{} of {} in step", number(in_step), count(counts.nodes, "node"))
            },
        ),
    };
    let gated = (counts.gated > 0).then(|| format!("{} behind the gate", count(counts.gated, "node")));
    let reason = condition.message.clone().or(gated).unwrap_or_default();
    html! {
        li {
            span.unseen { (name) ": " }
            div.line { (verdict) " " span.figure { (figure) } }
            (bar(&shares))
            p.reason title=(reason) { (layout::prose(&reason)) }
        }
    }
}

/// The policy forbids inline styles, and a drawing needs none.
fn bar(shares: &[(Tone, usize)]) -> Markup {
    let total: usize = shares.iter().map(|(_, share)| share).sum();
    let starts = shares.iter().scan(0, |end, (_, share)| Some(std::mem::replace(end, *end + share)));
    html! {
        svg.bar viewBox={ "0 0 " (total.max(1)) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for ((tone, share), start) in shares.iter().zip(starts) {
                @if *share > 0 { rect.(tone.class()) x=(start) width=(share) height="1" {} }
            }
        }
    }
}
