//! A plan, for a comment on a pull request. The details are the lines of the plain plan.

use nodeherd_core::model::text::count;
use nodeherd_wire::v1::{ClusterPlan, MachineAction, Plan, Severity};

use crate::markdown::{block, code};
use crate::plan_text::{self, Listed};
use crate::{impact_text, plan_holds};

/// GitHub takes comments of up to 65,536 characters. The rest is for whatever a workflow adds.
const MOST_BYTES: usize = 60_000;
const MOST_WARNINGS: usize = 20;
const CUT: &str = "Too long for a comment; `nodeherd plan` shows the rest.";

pub fn render(plan: &Plan, warnings: &[String]) -> String {
    // What needs a decision comes first, so that a cut costs only details.
    let mut parts = vec!["### nodeherd plan".to_owned()];
    parts.extend(plan.clusters.iter().flat_map(verdict));
    parts
        .extend(warnings.iter().take(MOST_WARNINGS).map(|warning| format!("**Warning:** {}", code(warning))));
    let more = warnings.len().saturating_sub(MOST_WARNINGS);
    parts.extend((more > 0).then(|| format!("And {}.", count(more, "more warning"))));
    let mut text = String::new();
    for part in parts {
        if text.len() + part.len() > MOST_BYTES {
            return text + CUT;
        }
        text = text + &part + "\n\n";
    }

    let impacts = plan.clusters.iter().map(impact_text::lines).filter(|lines| !lines.is_empty());
    let details = impacts.map(|lines| lines.join("\n") + "\n\n").collect::<String>()
        + &plan_text::details(plan, Listed::WhatChanges);
    let mut room = MOST_BYTES.saturating_sub(text.len());
    let lines: Vec<_> = details.lines().map(as_diff).collect();
    let fits = |line: &&String| room.checked_sub(line.len() + 1).map(|left| room = left).is_some();
    let shown: Vec<_> = lines.iter().take_while(fits).cloned().collect();
    text += &block("diff", &shown.join("\n"));
    if shown.len() < lines.len() { format!("{text}\n\n{CUT}") } else { text }
}

/// A diff is coloured by the first column.
fn as_diff(line: &str) -> String {
    match line.strip_prefix("  ").and_then(|rest| rest.split_at_checked(2)) {
        Some((mark @ ("+ " | "- " | "! "), rest)) => format!("{mark}  {rest}"),
        Some(("~ ", rest)) => format!("!   {rest}"),
        _ => line.into(),
    }
}

fn verdict(cluster: &ClusterPlan) -> Vec<String> {
    let name = code(&cluster.name);
    if let Some(error) = &cluster.error {
        return vec![format!("**Cluster {name} could not be planned:** {}", code(error))];
    }
    let mut parts = vec![match cluster.nodes_to_write.len() {
        0 => format!("Cluster {name}: no node needs a write."),
        nodes => format!("Cluster {name}: **{} to write**, of {}.", count(nodes, "node"), cluster.node_count),
    }];
    for action in [MachineAction::Create, MachineAction::Replace, MachineAction::Delete] {
        let total = cluster
            .machines
            .iter()
            .filter(|machines| machines.action == action)
            .map(|machines| machines.count)
            .sum();
        parts.extend((total > 0).then(|| format!("**{} to {action}.**", count(total, "machine"))));
    }
    if let Some(impact) = &cluster.impact {
        parts.extend(impact_text::harms(impact).iter().map(|harm| format!("**It {harm}.**")));
        let gaps = impact_text::gaps(impact).into_iter();
        parts.extend(gaps.map(|gap| format!("**Not judged:** {}", code(&gap))));
    }
    let errors = cluster.notes.iter().filter(|note| note.severity == Severity::Error);
    parts.extend(errors.map(|note| format!("**Error:** {}", code(&note.message))));
    let approved = cluster.holds.iter().filter(|hold| hold.approved);
    parts.extend(approved.map(|hold| format!("**Approved in the files:** {}", code(&hold.message))));
    parts.extend(plan_holds::without_code(cluster).map(|hold| format!("**Harm:** {}", code(&hold.message))));
    for approval in plan_holds::missing(cluster) {
        parts.extend(
            approval
                .holds
                .iter()
                .map(|hold| format!("**Held by {}:** {}", plan_holds::holder(cluster), code(&hold.message))),
        );
        let yaml = block("yaml", &format!("metadata:\n  annotations:\n    {}", approval.annotation));
        parts.push(format!(
            "To approve, add this to {}:\n\n{yaml}",
            approval.owner.map_or("any object".into(), code)
        ));
    }
    parts
}
