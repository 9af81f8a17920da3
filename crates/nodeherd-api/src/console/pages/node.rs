//! One Node, explained.

use axum::Extension;
use axum::extract::{Path, State};
use maud::{Markup, html};
use nodeherd_control::clusters::Explained;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_wire::v1::{
    AccountBody, CandidacyBody, ExplanationBody, KeyState, MatchVerdict, NodeBody, NodeState,
};

use super::{Page, Service, Who};
use crate::console::view::layout::{self, Tab};
use crate::console::view::parts;

/// Groups or rules that do not match, shown before the rest are folded away.
const MISSES: usize = 12;

fn candidacies(state: &ClusterState, title: &str, kind: &str, all: &[CandidacyBody]) -> Markup {
    let list = |part: &[CandidacyBody]| {
        html! {
            ul.verdicts {
                @for CandidacyBody { name, verdict, reasons } in part {
                    li {
                        div.line { span.name { @if let Ok(owner) = format!("{kind}/{name}").parse() { (parts::source(state, &owner)) } } " " (parts::state(*verdict)) }
                        @for reason in reasons { p.hint { (reason) } }
                    }
                }
            }
        }
    };
    let matching = all.iter().filter(|candidate| candidate.verdict != MatchVerdict::NoMatch).count();
    let (shown, folded) = all.split_at(all.len().min(matching + MISSES));
    let content = html! {
        @if all.is_empty() { (parts::empty("The cluster has none.")) } @else { (list(shown)) }
        @if !folded.is_empty() { details { summary { (parts::number(folded.len())) " more that do not match" } (list(folded)) } }
    };
    parts::card(title, &html! {}, &content)
}

fn value(text: &str) -> Markup {
    html! { @if text.is_empty() { span.hint { "(empty)" } } @else { code { (text) } } }
}

fn account(state: &ClusterState, account: &AccountBody, is_taint: bool) -> Markup {
    let wanted = account.wanted.as_ref().filter(|wanted| Some(*wanted) != account.value.as_ref());
    html! {
        tr {
            th scope="row" { code { (account.key) } }
            td {
                @if let Some(now) = account.value.as_ref().filter(|now| !is_taint || !now.is_empty()) { (value(now)) }
                @if let Some(wanted) = wanted {
                    @if account.state == KeyState::Blocked {
                        p.hint { "declared: " (value(wanted)) }
                    } @else if account.value.is_some() {
                        span.hint { " to become " } (value(wanted))
                    } @else if wanted.is_empty() {
                        span.hint { "to be added" }
                    } @else {
                        span.hint { "to be " } (value(wanted))
                    }
                }
            }
            td { (parts::state(account.state)) }
            td {
                @for source in &account.sources {
                    p {
                        @if let Ok(owner) = source.owner.parse() { (parts::source(state, &owner)) span.hint { " " (owner.kind()) } }
                        @if let Some(field) = &source.field { span.hint { ", " (heck::AsLowerCamelCase(field)) } }
                    }
                }
                @for detail in account.details() { p.hint { (layout::prose(&detail)) } }
            }
        }
    }
}

fn accounts(state: &ClusterState, title: &str, all: &[AccountBody]) -> Markup {
    let rows = html! { @for key in all { (account(state, key, key.key.contains(':'))) } };
    let table = html! { div.accounts { (parts::table(&["Key", "Value", "State", "Source"], &rows)) } };
    parts::card(
        title,
        &html! {},
        &if all.is_empty() { parts::empty("It has none, and none is declared for it.") } else { table },
    )
}

fn machine(node: &NodeBody) -> Markup {
    let fields = [("Id", &node.machine), ("Host or zone", &node.host), ("Revision", &node.revision)];
    let facts = html! {
        dl.facts { @for (field, value) in fields { @if let Some(value) = value { dt { (field) } dd { (value) } } } }
    };
    parts::card("Machine", &node.phase.map(parts::state).unwrap_or_default(), &facts)
}

pub async fn show(
    State(control): Service,
    Extension(viewer): Who,
    Path((cluster, name)): Path<(String, String)>,
) -> Page {
    let Explained { state, node, machine: made } =
        control.clusters.explain(&viewer.caller, &cluster, &name).await?;

    let has_node = node.is_some();
    let ExplanationBody { node, groups, rules, labels, taints, annotations, metadata } =
        ExplanationBody::new(&state.status, node, made);
    let content = html! {
        div.subject {
            h1 { (node.name) } (parts::state(node.state))
            span.hint { "in " (parts::group(&state, &node.nodegroup)) }
        }
        @for note in &node.notes { p.alert.bad[node.state == NodeState::Failed] { (layout::prose(note)) } }
        @if has_node {
            div.pair {
                (candidacies(&state, "Why this group", "group", &groups))
                (candidacies(&state, "Which rules match", "rule", &rules))
            }
            (accounts(&state, "Labels", &labels))
            (accounts(&state, "Taints", &taints))
            (accounts(&state, "Annotations", &annotations))
        }
        @if node.machine.is_some() { (machine(&node)) (accounts(&state, "Machine metadata", &metadata)) }
    };
    Ok(layout::in_cluster(&viewer, &state, Some(Tab::Nodes), Some(&node.name), &content))
}
