//! What a plan does to pods.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, Render, html};
use nodeherd_wire::v1::{
    BudgetBody, BudgetPace, ClusterPlan, DaemonSetBody, EvictionBody, ImpactBody, Outlook, StrandedBody,
    WorkloadBody,
};

use crate::console::view::parts::{self, count, number};
use crate::console::view::tone::Tone;

/// Rows of one kind. `nodeherd plan -o json` has them all.
const ROWS: usize = 500;

fn row(kind: &str, namespace: &str, name: &str, verdict: &Markup, details: &[impl Render]) -> Markup {
    html! {
        tr {
            th scope="row" { (namespace) "/" (name) p.hint { (kind) } }
            td { (verdict) }
            td { @for detail in details { div { (detail) } } }
        }
    }
}

fn of_workload(workload: &WorkloadBody, verdict: &Markup, details: &[impl Render]) -> Markup {
    row(&workload.kind, &workload.namespace, &workload.name, verdict, details)
}

fn named(what: &str, names: &[impl AsRef<str>]) -> Markup {
    html! { (what) ": " (parts::folded(names, |name| html! { span.whole { (name.as_ref()) } })) }
}

fn stranded(stranded: &StrandedBody) -> Markup {
    let reasons = stranded.reasons.iter().map(|reason| match reason.node_count {
        0 => format!("{} on the nodes yet to be made", reason.cause),
        nodes => format!("{} on {}", reason.cause, count(nodes, "node")),
    });
    let unwell = Some(stranded.unavailable_node_count).filter(|nodes| *nodes > 0);
    let unwell = unwell.map(|nodes| format!("that leaves {}, cordoned or unwell", count(nodes, "node")));
    let badge = match stranded.outlook {
        Outlook::NoNode => Tone::Bad.badge("no node fits"),
        Outlook::NoRoom => Tone::Bad.badge("will not fit"),
        Outlook::Preempts => Tone::Bad.badge("preempts"),
        Outlook::MayNotFit => Tone::Warn.badge("may not fit"),
        Outlook::Unjudged => Tone::Warn.badge("not judged"),
    };
    let finding = (stranded.outlook != Outlook::NoNode).then(|| stranded.finding());
    of_workload(
        &stranded.workload,
        &badge,
        &finding.into_iter().chain(reasons).chain(unwell).collect::<Vec<_>>(),
    )
}

fn until_restart(staying: &EvictionBody) -> Markup {
    let names: Vec<_> = staying.pods.iter().map(|pod| &pod.name).collect();
    let detail = named("a kubelet that restarts fails", &names);
    of_workload(&staying.workload, &Tone::Warn.badge("stays for now"), &[detail])
}

fn eviction(eviction: &EvictionBody) -> Markup {
    let mut fates = BTreeMap::<_, Vec<_>>::new();
    for pod in &eviction.pods {
        fates.entry((&pod.how, pod.after_seconds)).or_default().push(&pod.name);
    }
    let details = fates.into_iter().map(|((how, seconds), pods)| match seconds {
        0 => named(&how.to_string(), &pods),
        _ => named(&format!("{how} after {seconds} s"), &pods),
    });
    let lost = eviction.losses().into_iter().map(|loss| html! { (loss) });
    let tone = if eviction.has_controller { Tone::Warn } else { Tone::Bad };
    let verdict =
        tone.badge(format!("loses {} of {}", number(eviction.pods.len()), count(eviction.pod_count, "pod")));
    of_workload(&eviction.workload, &verdict, &details.chain(lost).collect::<Vec<_>>())
}

fn budget(budget: &BudgetBody) -> Markup {
    let (tone, verdict, why) = match budget.pace {
        _ if budget.overridden => (Tone::Bad, "not kept", Some("forceDrain ends the drain that it blocks")),
        _ if budget.broken => (Tone::Bad, "not kept", Some("Kubernetes deletes pods without asking it")),
        BudgetPace::Exhausted => (Tone::Bad, "blocks", Some("until it allows a disruption")),
        BudgetPace::Starved => (Tone::Bad, "blocks", Some("too many of its pods do not come back")),
        BudgetPace::Overlapped => (Tone::Bad, "blocks", Some("a pod has a second budget")),
        BudgetPace::Slowed => (Tone::Warn, "slows the drain", None),
        BudgetPace::Free => (Tone::Good, "kept", None),
    };
    let figures = format!(
        "allows {} now, and covers {} of the pods that go",
        number(budget.allowed),
        number(budget.pod_count)
    );
    let details: Vec<_> = [figures].into_iter().chain(why.map(Into::into)).collect();
    row("PodDisruptionBudget", &budget.namespace, &budget.name, &tone.badge(verdict), &details)
}

fn daemon_set(daemon_set: &DaemonSetBody) -> Markup {
    let lists = [
        ("loses", &daemon_set.loses),
        ("stays, but cannot start again, on", &daemon_set.lingers),
        ("gains", &daemon_set.gains),
    ];
    let details = (lists.into_iter().filter(|(_, nodes)| !nodes.is_empty()))
        .map(|(verb, nodes)| named(&format!("{verb} {}", count(nodes.len(), "node")), nodes));
    of_workload(&daemon_set.workload, &Tone::Busy.badge("other nodes"), &details.collect::<Vec<_>>())
}

/// The gravest come first, so that a cut costs the least.
fn rows<T, K: Ord>(all: &[T], gravity: impl Fn(&T) -> K, show: fn(&T) -> Markup) -> Markup {
    let mut ranked: Vec<_> = all.iter().collect();
    ranked.sort_by_key(|item| Reverse(gravity(item)));
    html! {
        @for item in ranked.iter().take(ROWS) { (show(item)) }
        @if all.len() > ROWS {
            tr { td.hint colspan="3" { "and " (number(all.len() - ROWS)) " more; " code { "nodeherd plan -o json" } " has them all" } }
        }
    }
}

fn findings(impact: &ImpactBody) -> Markup {
    let totals = [
        (impact.evictions.iter().map(|eviction| eviction.pods.len()).sum(), "Pods removed", Tone::Warn),
        (impact.stranded.len(), "Workloads stranded", Tone::Bad),
        (impact.budgets.len(), "Budgets touched", Tone::Warn),
        (impact.daemon_sets.len(), "DaemonSets moved", Tone::Busy),
    ];
    let all = html! {
        (rows(&impact.stranded, |stranded| (stranded.outlook, stranded.pod_count), stranded))
        (rows(&impact.evictions, |eviction| (!eviction.has_controller, eviction.pods.len()), eviction))
        (rows(&impact.until_restart, |staying| staying.pods.len(), until_restart))
        (rows(&impact.budgets, |budget| (budget.broken, budget.exceeded), budget))
        (rows(&impact.daemon_sets, |daemon_set| daemon_set.loses.len(), daemon_set))
    };
    // A count that rests on a failed listing is only a lower bound.
    let more = if impact.unjudged.is_empty() { "" } else { "+" };
    html! {
        ul.totals {
            @for (total, what, tone) in totals {
                li class=[(total > 0).then(|| tone.class())] { b { (number(total)) (more) } (what) }
            }
        }
        @if !all.0.is_empty() { (parts::table(&["Object", "Outcome", "Details"], &all)) }
        p.hint.footnote { (impact.limits) }
    }
}

pub fn show(plan: &ClusterPlan) -> Markup {
    let Some(impact) = &plan.impact else {
        return parts::card(
            "Impact on pods",
            &html! {},
            &parts::empty("No node changes in a way that a pod can tell."),
        );
    };
    let gaps: BTreeSet<_> = (impact.unjudged.iter())
        .map(|gap| {
            let why = gap.error.as_deref().unwrap_or("the cluster's kubeconfig lacks the right");
            format!("Not judged: {}. Listing {} failed: {why}", gap.subject, gap.resource)
        })
        .collect();
    html! {
        @if !gaps.is_empty() { div.alert { @for gap in gaps { p { (gap) } } } }
        (parts::card("Impact on pods", &html! {}, &findings(impact)))
    }
}
