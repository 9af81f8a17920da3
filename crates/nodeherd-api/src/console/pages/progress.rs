//! How far a cluster, group, rule or operation is: the typed status, as a badge, a figure and a bar.

use maud::{Markup, html};
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::operation::OperationStatus;
use nodeherd_core::model::status::{NodeCounts, PoolStatus};
use nodeherd_core::status::{
    Condition, Operation, Phase, Reason, cluster_condition, condition_of, needs_attention,
};
use nodeherd_wire::v1::AttentionReason;

use crate::console::view::layout::prose;
use crate::console::view::parts::{count, number};
use crate::console::view::tone::Tone;

/// A figure in words, and its shares for the bar.
struct Tally {
    text: String,
    shares: Vec<(Tone, usize)>,
}

/// The groups, with the default ones last, and then the rules.
pub fn sources(state: &ClusterState) -> Vec<Owner> {
    let mut groups: Vec<_> = state.groups.values().collect();
    groups.sort_by_key(|group| group.life == Lifecycle::Implied);
    groups.iter().map(|group| group.owner()).chain(state.rules.values().map(|rule| rule.owner())).collect()
}

fn of_nodes(counts: &NodeCounts) -> Tally {
    let in_step = counts.in_step();
    let mut parts = vec![if in_step == counts.nodes && counts.leaving == 0 {
        count(in_step, "node")
    } else {
        format!("{} of {} in step", number(in_step), count(counts.nodes, "node"))
    }];
    let others = [(counts.leaving, "leaving"), (counts.failed, "failed"), (counts.gated, "behind the gate")];
    parts.extend(
        others
            .iter()
            .filter(|(nodes, _)| *nodes > 0)
            .map(|(nodes, what)| format!("{} {what}", number(*nodes))),
    );
    let shares = vec![
        (Tone::Good, in_step),
        (Tone::Gated, counts.gated),
        (Tone::Busy, counts.pending),
        (Tone::Held, counts.paused),
        (Tone::Bad, counts.failed),
    ];
    Tally { text: parts.join(", "), shares }
}

fn of_machines(pool: &PoolStatus) -> Tally {
    let size = pool.size.unwrap_or(pool.machines);
    let current = pool.ready.saturating_sub(pool.outdated).min(size);
    let outdated =
        if pool.outdated > 0 { format!(", {} outdated", number(pool.outdated)) } else { String::new() };
    let text = format!("{} of {} ready{outdated}", number(pool.ready), count(size, "machine"));
    Tally { text, shares: vec![(Tone::Good, current), (Tone::Busy, size - current)] }
}

fn of_operation(status: &OperationStatus) -> Tally {
    let done = status.done + status.skipped;
    let rest = if status.failure.is_some() { Tone::Bad } else { Tone::Busy };
    let text = format!("{} of {} done", number(done), count(status.nodes, "node"));
    Tally { text, shares: vec![(Tone::Good, done), (rest, status.pending())] }
}

fn verdict(condition: &Condition, is_operation: bool) -> Markup {
    let (tone, word) = match (condition.reason, condition.phase()) {
        (Reason::Held, _) => (Tone::Held, "Held"),
        (Reason::ClusterUnreachable, _) => (Tone::Bad, "Unreachable"),
        (Reason::NotObserved, _) => (Tone::Absent, "Not seen yet"),
        (Reason::WaitingForWindow, _) => (Tone::Held, "Waits for a window"),
        (Reason::Paused, _) => (Tone::Held, "Paused"),
        (Reason::Cancelled, _) => (Tone::Held, "Cancelled"),
        (Reason::OperationsOff, _) => (Tone::Warn, "Not allowed"),
        (_, Phase::Stalled) => (Tone::Bad, "Failed"),
        _ if condition.operation == Operation::Delete => (Tone::Busy, "Deleting"),
        (_, Phase::Ready) => (Tone::Good, if is_operation { "Done" } else { "In step" }),
        (_, Phase::Reconciling) => (Tone::Busy, if is_operation { "Running" } else { "Rolling out" }),
    };
    tone.badge(word)
}

fn show(state: &ClusterState, badges: &Markup, tally: &Tally, message: &str) -> Markup {
    // What was last counted is not known to hold now, so none of it is green.
    let is_unseen = state.status.error.is_some() || state.status.waiting.is_some();
    html! {
        div.progress {
            div.line { (badges) " " span.figure { (tally.text) @if is_unseen { ", when last seen" } } }
            (bar(if is_unseen { &[] } else { &tally.shares }))
            p.reason { (prose(message)) }
        }
    }
}

pub fn of_cluster(state: &ClusterState) -> Markup {
    let condition = cluster_condition(state);
    let attention = needs_attention(state);
    let mut urgent: Vec<_> =
        attention.iter().filter(|item| AttentionReason::from(item.reason).needs_a_person()).collect();
    urgent.sort_by_key(|item| AttentionReason::from(item.reason) != AttentionReason::Failed);
    let (badge, message) = match urgent[..] {
        [first, ..] if condition.reason != Reason::ClusterUnreachable => {
            let subject = first
                .object
                .as_ref()
                .map(Owner::to_string)
                .filter(|object| !first.message.starts_with(object));
            let subject = subject.map(|object| format!("{object}: ")).unwrap_or_default();
            let more =
                if urgent.len() > 1 { format!(" (and {} more)", urgent.len() - 1) } else { String::new() };
            (Tone::Warn.badge("Needs attention"), format!("{subject}{}{more}", first.message))
        }
        _ => match attention.first().filter(|_| condition.phase() == Phase::Ready) {
            Some(item) => (Tone::Busy.badge("Under way"), item.message.clone()),
            None => (verdict(&condition, false), condition.message.unwrap_or_default()),
        },
    };
    show(state, &badge, &of_nodes(&state.status.all), &message)
}

pub fn of_object(state: &ClusterState, owner: &Owner) -> Markup {
    let Some(condition) = condition_of(state, owner) else { return html! {} };
    let name = owner.name();
    let is_group = matches!(owner, Owner::Group(_));
    let pool = state.status.pools.get(name).filter(|_| is_group);
    let tally = match (owner, pool.filter(|pool| pool.pending > 0 || pool.outdated > 0)) {
        (Owner::Operation(_), _) => {
            of_operation(&state.status.operations.get(name).cloned().unwrap_or_default())
        }
        (_, Some(pool)) => of_machines(pool),
        (_, None) => of_nodes(state.status.sources.get(owner).unwrap_or(&NodeCounts::default())),
    };
    let is_paused_too = is_group && state.cluster.paused.contains(name) && condition.reason != Reason::Paused;
    let imbalance = pool.and_then(|pool| pool.imbalance.as_ref());
    let badges = html! {
        (verdict(&condition, matches!(owner, Owner::Operation(_))))
        @if is_paused_too { " " (Tone::Held.badge("Paused")) }
        @if imbalance.is_some() { " " (Tone::Warn.badge("Uneven")) }
    };
    show(
        state,
        &badges,
        &tally,
        &condition.message.or(imbalance.map(ToString::to_string)).unwrap_or_default(),
    )
}

/// The figure beside it says the same in words.
pub fn bar(shares: &[(Tone, usize)]) -> Markup {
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
