//! What a change would do: the result of `plan`, and of any dry run.

use std::collections::BTreeMap;

use crate::change::Harm;
use crate::edit::EditOutcome;
use crate::hosts::FleetChange;
use crate::impact::Impact;
use crate::input::{ObjectStanding, Proposal};
use crate::machine::Forecast;
use crate::model::hold::StoredHold;
use crate::model::name::{Name, Owner};
use crate::model::problem::{Kind, Located, Problem};
use crate::model::text::some_of;
use crate::plan::{Note, Severity, Summary};

/// What a change does.
#[derive(Debug, Clone, Default)]
pub struct Preview {
    /// Of a set of objects: stands for what was stored when this was worked out, and for the hazards.
    pub fingerprint: String,
    /// Stands for the hazards, if there are any. See [`crate::change::agreement`].
    pub agreement: Option<String>,
    /// Of any other write: what it stores, in the words of the audit log.
    pub changes: Vec<String>,
    /// The running instances that would be stopped, each as `PROJECT/NAME`.
    pub stops: Vec<String>,
    /// Doubtful things in the objects. Those of a server's files may be errors.
    pub problems: Vec<Located>,
    /// Each cluster that it reaches.
    pub clusters: Vec<ClusterPreview>,
    /// Each host group and project that a set of objects declares.
    pub fleet: Vec<FleetChange>,
}

/// What a change does to one cluster.
#[derive(Debug, Clone)]
pub struct ClusterPreview {
    /// The cluster's name.
    pub name: Name,
    /// The address of its API server.
    pub api_address: String,
    /// What happens to the stored cluster.
    pub outcome: EditOutcome,
    /// What happens to the groups and rules that the change names.
    pub outcomes: BTreeMap<Owner, EditOutcome>,
    /// What happens to the Nodes, or why they cannot be seen.
    pub summary: Result<Summary, String>,
    /// Its hazards.
    pub harms: Vec<Harm>,
    /// Of a server's files: the changes that were left out.
    pub holds: Vec<StoredHold>,
    /// What happens to pods. None if that was not asked, or no Node changes in a way that a pod can tell.
    pub impact: Option<Impact>,
    /// What happens to machines.
    pub machines: Vec<Forecast>,
    /// How the request's groups and rules stand as objects in the cluster's API, if it was compared with those.
    pub objects: Option<BTreeMap<Owner, ObjectStanding>>,
    /// Why an apply from here would be refused.
    pub managed_elsewhere: Option<String>,
    /// Once applied: the generation that carries it out.
    pub generation: Option<u64>,
}

impl ClusterPreview {
    /// The preview of a proposal, with nothing yet on hazards, pods or machines.
    pub fn new(proposal: &Proposal, summary: Result<Summary, String>) -> Self {
        Self {
            name: proposal.after.cluster.name.clone(),
            api_address: proposal.after.cluster.api_address.clone(),
            outcome: proposal.outcome,
            outcomes: proposal.outcomes.clone(),
            summary,
            harms: Vec::new(),
            holds: Vec::new(),
            impact: None,
            machines: Vec::new(),
            objects: None,
            managed_elsewhere: None,
            generation: None,
        }
    }

    /// How much a note about these Nodes matters to this change. An error stops only what it concerns.
    pub fn severity_of(&self, note: &Note, nodes: &[String]) -> Severity {
        match note.severity() {
            Severity::Error if self.concerned(note, nodes).is_none() => Severity::Warning,
            severity => severity,
        }
    }

    /// A named group or rule that an error is about.
    fn concerned(&self, note: &Note, nodes: &[String]) -> Option<&Owner> {
        let named = |owner: &Owner| self.outcomes.get_key_value(owner).map(|(owner, _)| owner);
        match note {
            Note::Conflict { sides, .. } => sides.iter().find_map(|(owner, _)| named(owner)),
            Note::Outranked { loser, .. } => named(loser),
            _ => {
                let sources = self.summary.iter().flat_map(|summary| &summary.sources);
                let mut reaching =
                    sources.filter(|(_, source)| nodes.iter().any(|node| source.nodes.contains(node)));
                reaching.find_map(|(owner, _)| named(owner))
            }
        }
    }

    /// Why the Nodes cannot carry what the change names, such as two values for one key.
    pub fn errors(&self) -> Vec<Problem> {
        let notes = self.summary.iter().flat_map(|summary| &summary.notes);
        let errors =
            notes.filter(|(note, _)| note.severity() == Severity::Error).filter_map(|(note, nodes)| {
                let message = format!("on {} in cluster {}, {note}", some_of(nodes, 3), self.name);
                Some(Problem::new(Kind::Invalid, message).about(self.concerned(note, nodes)?))
            });
        errors.collect()
    }
}
