//! The things that need a person, each with its remedy.

use std::sync::Arc;

use maud::{Markup, html};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_wire::v1::{AttentionBody, AttentionReason};

use crate::console::ROOT;
use crate::console::view::layout::prose;
use crate::console::view::{links, parts};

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
pub fn list(clusters: &[Arc<ClusterState>], items: &[&AttentionBody]) -> Markup {
    html! {
        ul.verdicts {
            @for each in items.iter().take(ROWS) { (item(clusters, each)) }
            @if items.len() > ROWS {
                li.hint { "and " (parts::number(items.len() - ROWS)) " more; " code { "nodeherd status" } " has them all" }
            }
        }
    }
}
