//! What a plan does to pods, for people. Its length is bounded, and JSON has it all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nodeherd_core::model::text::{count, some_of};
use nodeherd_wire::v1::{
    BudgetBody, BudgetPace, ClusterPlan, DaemonSetBody, EvictionBody, ImpactBody, Outlook, StrandedBody,
};

/// Lines in one section.
const LINES: usize = 15;
/// Names or reasons in one line.
const NAMES: usize = 3;

pub fn lines(cluster: &ClusterPlan) -> Vec<String> {
    let Some(impact) = &cluster.impact else { return Vec::new() };
    let sections = [
        stranded(impact),
        unplaced(impact),
        evictions(impact),
        until_restart(impact),
        budgets(impact),
        daemon_sets(impact),
    ]
    .concat();
    let verdict = match (sections.is_empty(), impact.unjudged.is_empty()) {
        (true, true) => " no pod is evicted, and no workload is stranded.",
        (true, false) => " not fully known.",
        (false, _) => "",
    };
    let head = format!("Impact on {}:{verdict}", cluster.name);
    let gaps = gaps(impact).into_iter().map(|gap| format!("  Not judged: {gap}."));
    [head].into_iter().chain(sections).chain(gaps).chain([format!("  {}", impact.limits)]).collect()
}

/// What has to be agreed to, as verbs with no names in them.
pub fn harms(impact: &ImpactBody) -> Vec<String> {
    let pods = impact.evictions.iter().map(|eviction| eviction.pods.len()).sum();
    let budgets_that = |test: fn(&&BudgetBody) -> bool| impact.budgets.iter().filter(test).count();
    let harms = [
        ("strands", impact.stranded.iter().filter(|stranded| stranded.is_certain()).count(), "workload"),
        ("may strand", impact.stranded.iter().filter(|stranded| !stranded.is_certain()).count(), "workload"),
        ("removes", pods, "running pod"),
        ("can break", budgets_that(|budget| budget.broken), "disruption budget"),
        ("is blocked by", budgets_that(|budget| is_blocking(budget)), "disruption budget"),
    ];
    let real = harms.into_iter().filter(|(_, number, _)| *number > 0);
    real.map(|(verb, number, noun)| format!("{verb} {}", count(number, noun))).collect()
}

/// What is unknown, and what to do about it.
pub fn gaps(impact: &ImpactBody) -> Vec<String> {
    let mut by_error = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for gap in &impact.unjudged {
        let (subjects, resources) = by_error.entry(&gap.error).or_default();
        subjects.push(gap.subject.as_str());
        resources.push(gap.resource.as_str());
    }
    let each = by_error.into_iter().map(|(error, (subjects, resources))| {
        let subjects = subjects.join("; ");
        let resources = resources.join(", ");
        match error {
            Some(error) => format!("{subjects}. Listing {resources} failed: {error}"),
            None => format!("{subjects}. Grant the kubeconfig's user list on {resources}, in all namespaces"),
        }
    });
    each.collect()
}

/// The gravest entries come first, so that a cut costs the least.
fn section<T, K: Ord>(
    title: &str,
    entries: &[T],
    gravity: impl Fn(&T) -> K,
    line: impl Fn(&T) -> String,
) -> Vec<String> {
    if entries.is_empty() {
        return Vec::new();
    }
    let mut ranked: Vec<_> = entries.iter().collect();
    ranked.sort_by_key(|entry| Reverse(gravity(entry)));
    let shown = ranked.into_iter().take(LINES).map(|entry| format!("    {}", line(entry)));
    let rest = (entries.len() > LINES)
        .then(|| format!("    and {} more; -o json has them all", entries.len() - LINES));
    [format!("  {title}:")].into_iter().chain(shown).chain(rest).collect()
}

fn reasons(stranded: &StrandedBody) -> String {
    let reasons = stranded.reasons.iter().map(|reason| match reason.node_count {
        0 => format!("{} on the nodes yet to be made ({})", reason.cause, reason.owner),
        nodes => format!("{} on {} ({})", reason.cause, count(nodes, "node"), reason.owner),
    });
    some_of(&reasons.collect::<Vec<_>>(), NAMES)
}

fn unplaced(impact: &ImpactBody) -> Vec<String> {
    let all: Vec<_> = impact.stranded.iter().filter(|stranded| stranded.outlook != Outlook::NoNode).collect();
    let line = |stranded: &&StrandedBody| {
        format!("{}: {}, as {}", stranded.workload, stranded.finding(), reasons(stranded))
    };
    let title = format!("{} not sure of a place", count(all.len(), "workload"));
    section(&title, &all, |stranded| (stranded.outlook, !stranded.runs_on, stranded.unplaced_count), line)
}

fn until_restart(impact: &ImpactBody) -> Vec<String> {
    let line = |staying: &EvictionBody| {
        let pods: Vec<_> = staying.pods.iter().map(|pod| format!("{} on {}", pod.name, pod.node)).collect();
        let causes = Vec::from_iter(staying.pods.iter().flat_map(|pod| &pod.causes).collect::<BTreeSet<_>>());
        format!("{}: {}, as {}", staying.workload, some_of(&pods, NAMES), some_of(&causes, NAMES))
    };
    let pods = count(impact.until_restart.iter().map(|staying| staying.pods.len()).sum(), "pod");
    section(
        &format!("{pods} left only until the kubelet restarts"),
        &impact.until_restart,
        |staying| staying.pods.len(),
        line,
    )
}

fn stranded(impact: &ImpactBody) -> Vec<String> {
    let all: Vec<_> = impact.stranded.iter().filter(|stranded| stranded.outlook == Outlook::NoNode).collect();
    let line = |stranded: &&StrandedBody| {
        let rest = match stranded.unavailable_node_count {
            0 => String::new(),
            nodes => format!("; that leaves {}, cordoned or unwell", count(nodes, "node")),
        };
        let is_known = !impact.unjudged.iter().any(|gap| gap.resource == "pods");
        let pods = if is_known { format!(" ({})", count(stranded.pod_count, "pod")) } else { String::new() };
        format!("{}{pods}: {}{rest}", stranded.workload, reasons(stranded))
    };
    let title = format!("{} left with no node that fits", count(all.len(), "workload"));
    section(&title, &all, |stranded| stranded.pod_count, line)
}

fn evictions(impact: &ImpactBody) -> Vec<String> {
    let line = |eviction: &EvictionBody| {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for pod in &eviction.pods {
            names.entry((pod.how, pod.after_seconds)).or_default().push(&pod.name);
        }
        let parts = names.into_iter().map(|((how, seconds), names)| {
            let how = if seconds == 0 { how.to_string() } else { format!("{how} after {seconds} s") };
            if eviction.has_controller {
                format!("{} of {} {how} ({})", names.len(), eviction.pod_count, some_of(&names, NAMES))
            } else {
                how
            }
        });
        let line = format!("{}: {}", eviction.workload, some_of(&parts.collect::<Vec<_>>(), NAMES));
        eviction.losses().into_iter().fold(line, |line, loss| format!("{line}, and {loss}"))
    };
    let pods = || impact.evictions.iter().flat_map(|eviction| &eviction.pods);
    let nodes: BTreeSet<_> = pods().map(|pod| &pod.node).collect();
    let causes = Vec::from_iter(pods().flat_map(|pod| &pod.causes).collect::<BTreeSet<_>>());
    let gone = count(pods().count(), "pod");
    let nodes = count(nodes.len(), "node");
    let title = format!("{gone} removed from {nodes}, as {}", some_of(&causes, NAMES));
    let gravity = |eviction: &EvictionBody| {
        (eviction.losses().len(), eviction.pods.len() == eviction.pod_count, eviction.pods.len())
    };
    section(&title, &impact.evictions, gravity, line)
}

fn is_blocking(budget: &BudgetBody) -> bool {
    !matches!(budget.pace, BudgetPace::Free | BudgetPace::Slowed)
}

fn budgets(impact: &ImpactBody) -> Vec<String> {
    let line = |budget: &BudgetBody| {
        let evictions = count(budget.evicted, "eviction");
        let evicted = match budget.pace {
            BudgetPace::Free => (budget.evicted > 0).then(|| format!("it lets {evictions} pass")),
            BudgetPace::Slowed => Some(format!("it slows {evictions}")),
            BudgetPace::Exhausted => Some(format!("it blocks {evictions} until it allows one")),
            BudgetPace::Starved => {
                Some(format!("it blocks some of {evictions}, since the pods do not come back"))
            }
            BudgetPace::Overlapped => Some("a pod that has a second budget cannot be evicted".into()),
        };
        let deleted = (budget.deleted > 0)
            .then(|| format!("Kubernetes deletes {} without asking it", count(budget.deleted, "pod")));
        let forced = budget.overridden.then(|| "forceDrain has the pods deleted after drainTimeout".into());
        let parts: Vec<_> = evicted.into_iter().chain(forced).chain(deleted).collect();
        let parts =
            if parts.is_empty() { "only pods that are not ready go".into() } else { parts.join("; ") };
        let breach = if budget.broken { " and is not kept" } else { "" };
        format!("{}/{} allows {} now{breach}: {parts}", budget.namespace, budget.name, budget.allowed)
    };
    let title = format!("{} touched", count(impact.budgets.len(), "disruption budget"));
    section(&title, &impact.budgets, |budget| (budget.broken, is_blocking(budget), budget.exceeded), line)
}

fn daemon_sets(impact: &ImpactBody) -> Vec<String> {
    let line = |daemon_set: &DaemonSetBody| {
        let lists = [
            ("loses", &daemon_set.loses),
            ("stays, but cannot start again, on", &daemon_set.lingers),
            ("gains", &daemon_set.gains),
        ];
        let parts = (lists.into_iter().filter(|(_, nodes)| !nodes.is_empty())).map(|(verb, nodes)| {
            format!("{verb} {} ({})", count(nodes.len(), "node"), some_of(nodes, NAMES))
        });
        let why = if daemon_set.causes.is_empty() {
            String::new()
        } else {
            format!(": {}", some_of(&daemon_set.causes, NAMES))
        };
        format!(
            "{}/{} {}{why}",
            daemon_set.workload.namespace,
            daemon_set.workload.name,
            parts.collect::<Vec<_>>().join("; ")
        )
    };
    let title = format!("{} affected", count(impact.daemon_sets.len(), "DaemonSet"));
    section(
        &title,
        &impact.daemon_sets,
        |daemon_set| (daemon_set.loses.len(), daemon_set.lingers.len(), daemon_set.gains.len()),
        line,
    )
}
