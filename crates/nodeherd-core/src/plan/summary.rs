//! The plans of all Nodes, turned round to read by group and rule.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{ActiveOperation, Change, Desired, Note, Severity};
use crate::model::keys::NODEGROUP;
use crate::model::name::Owner;
use crate::model::node::Node;

/// What a plan holds for one group or rule. Nodes are given by name.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SourceSummary {
    /// Its members. For an operation, the Nodes on which it has yet to finish.
    pub nodes: Vec<String>,
    /// Members that come from another group, by that group's label.
    pub arriving: BTreeMap<String, Vec<String>>,
    /// Each change made for it, and where.
    pub changes: BTreeMap<Change, Vec<String>>,
}

/// The plan for a whole cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    /// How many Nodes it has.
    pub nodes: usize,
    /// The Nodes that will be written to.
    pub written: Vec<String>,
    /// Every group and rule that is in force or has something to shed.
    pub sources: BTreeMap<Owner, SourceSummary>,
    /// The Nodes that are out of step and are not written to, since they are paused or at fault.
    pub stuck: Vec<String>,
    /// The groups and rules that some Node's annotation lists.
    pub recorded: BTreeSet<Owner>,
    /// Each note, and the Nodes that it is about.
    pub notes: BTreeMap<Note, Vec<String>>,
}

impl Summary {
    /// Plans every Node.
    pub fn new(desired: &Desired, nodes: &[Node], now: Timestamp) -> Self {
        let sources = desired.groups.iter().chain(&desired.rules.sources);
        let owners = sources
            .map(|source| source.owner.clone())
            .chain(desired.operations().map(ActiveOperation::owner));
        let sources = owners.map(|owner| (owner, SourceSummary::default())).collect();
        let mut summary = Self { nodes: nodes.len(), sources, ..Self::default() };
        for node in nodes {
            let mut plan = desired.plan(node, &[], now);
            let name = || node.name.clone();
            let operations = desired.pending_operations(node, &plan, now);
            let window = operations
                .first()
                .filter(|_| !node.is_out())
                .and_then(|_| desired.window_note(&plan.group, now));
            plan.notes.extend(window.filter(|note| !plan.notes.contains(note)));
            for owner in plan.owners().chain(operations) {
                summary.sources.entry(owner).or_default().nodes.push(name());
            }
            for owner in &plan.recorded {
                if !summary.recorded.contains(owner) {
                    summary.recorded.insert(owner.clone());
                }
            }
            if plan.notes.iter().any(|note| *note == Note::Paused || note.severity() >= Severity::Failure) {
                summary.stuck.push(name());
            }
            if let Some(patch) = &plan.patch {
                summary.written.push(name());
                let is_explained = !plan.changes.is_empty()
                    || plan.notes.iter().any(|note| matches!(note, Note::Leaving(..)));
                plan.notes.extend((!is_explained).then(|| Note::OnlyRecord(plan.group.clone())));
                if let Some(old) =
                    node.labels.get(NODEGROUP).filter(|old| *old != plan.group.label_value().as_str())
                    && patch.labels.contains_key(NODEGROUP)
                {
                    let group = summary.sources.entry(Owner::Group(plan.group.clone())).or_default();
                    group.arriving.entry(old.into()).or_default().push(name());
                }
            }
            for change in plan.changes {
                let source = summary.sources.entry(change.owner.clone()).or_default();
                source.changes.entry(change).or_default().push(name());
            }
            for note in plan.notes {
                summary.notes.entry(note).or_default().push(name());
            }
        }
        summary
    }

    /// Makes an error of each overlap that leaves a `declared` group with no Node, in favour of one that is not.
    pub fn flag_outranked(&mut self, is_declared: impl Fn(&Owner) -> bool) {
        let notes = std::mem::take(&mut self.notes).into_iter().map(|(note, nodes)| match note {
            Note::Overlap { winner, loser, is_by_priority: false }
                if is_declared(&loser)
                    && !is_declared(&winner)
                    && self.sources.get(&loser).is_none_or(|source| source.nodes.is_empty()) =>
            {
                (Note::Outranked { winner, loser }, nodes)
            }
            other => (other, nodes),
        });
        self.notes = notes.collect();
    }

    /// The owners that Nodes list and that are not declared here.
    pub fn orphans(&self) -> impl Iterator<Item = &Owner> {
        self.notes.keys().filter_map(|note| if let Note::Orphan(owner) = note { Some(owner) } else { None })
    }
}
