//! The reasons for which one Node is wanted out.

use jiff::Timestamp;

use crate::model::disruption::{Disruption, DisruptionReason, DrainRequest, Removal};
use crate::model::name::{Name, Owner};
use crate::model::node::{Node, NodeTaint};
use crate::model::taint::Effect;
use crate::model::text::digest;
use crate::plan::{ActiveOperation, Change};

/// A Node, with what the planner of its keys knows of it.
pub(crate) struct Candidate<'a> {
    pub node: &'a Node,
    pub group: &'a Name,
    /// Its group and rules.
    pub owners: &'a [Owner],
    /// Other owners that it still lists.
    pub former: &'a [Owner],
    pub taint: Option<&'a TaintRequest>,
}

/// NoExecute taints that wait until no pod is in their way.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TaintRequest {
    /// The group or rule that gives the first of them.
    owner: Owner,
    /// Stands for them all.
    pub goal: String,
    /// The NoExecute taints that the Node is to have.
    taints: Vec<NodeTaint>,
    /// Whether they wait for a batch or a pause as well.
    pub is_held: bool,
}

impl TaintRequest {
    /// None unless there are changes that evict.
    pub fn new(evicting: &[&Change], taints: &[NodeTaint]) -> Option<Self> {
        let owner = evicting.first()?.owner.clone();
        let spelt: Vec<_> = evicting
            .iter()
            .map(|change| change.key.with_value(change.to.as_deref().unwrap_or_default()))
            .collect();
        Some(Self {
            owner,
            goal: digest(&spelt.join(","), 8),
            taints: taints
                .iter()
                .filter(|taint| taint.effect == Effect::NoExecute.as_str())
                .cloned()
                .collect(),
            is_held: false,
        })
    }
}

/// One reason to take a Node out.
#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Removal(&'a Removal),
    Manual(&'a DrainRequest),
    Operation(&'a ActiveOperation),
    Taint(&'a TaintRequest),
}

impl Request<'_> {
    pub fn reason(self) -> DisruptionReason {
        match self {
            Self::Removal(removal) => removal.reason,
            Self::Manual(_) => DisruptionReason::Manual,
            Self::Operation(_) => DisruptionReason::Operation,
            Self::Taint(_) => DisruptionReason::Taint,
        }
    }

    pub fn owner(self) -> Option<Owner> {
        match self {
            Self::Removal(removal) => Some(Owner::Group(removal.group.clone())),
            Self::Manual(_) => None,
            Self::Operation(operation) => Some(operation.owner()),
            Self::Taint(request) => Some(request.owner.clone()),
        }
    }

    pub fn goal(self) -> String {
        match self {
            Self::Removal(_) | Self::Manual(_) => String::new(),
            Self::Operation(operation) => operation.revision.clone(),
            Self::Taint(request) => request.goal.clone(),
        }
    }

    /// Whether a Node that is out in this way can go on for this request, without a new turn.
    pub fn continues(self, disruption: &Disruption) -> bool {
        match self {
            Self::Removal(_) => disruption.reason.is_removal(),
            Self::Manual(_) | Self::Taint(_) => disruption.reason == self.reason(),
            Self::Operation(operation) => {
                disruption.owner == Some(operation.owner()) && disruption.goal == operation.revision
            }
        }
    }

    /// Whether the Node is cordoned and drained for it.
    pub fn drains(self) -> bool {
        !matches!(self, Self::Operation(operation) if !operation.spec().drain)
    }

    /// The taints whose victims are evicted. With none, all pods are.
    pub fn taints(&self) -> Option<&[NodeTaint]> {
        if let Self::Taint(request) = self { Some(&request.taints) } else { None }
    }

    /// When it was last asked for. A drain is timed from no earlier.
    pub fn asked_at(self) -> Option<Timestamp> {
        match self {
            Self::Removal(removal) => Some(removal.since),
            Self::Manual(request) => Some(request.at),
            Self::Operation(operation) => operation.orders.retried_at,
            Self::Taint(_) => None,
        }
    }

    /// Why the pods are evicted, as the end of a sentence.
    pub fn purpose(self) -> String {
        match self {
            Self::Removal(removal) => format!("before its machine is deleted, since {}", removal.why),
            Self::Manual(request) => format!("since {request}"),
            Self::Operation(operation) => format!("before {} runs on it", operation.owner()),
            Self::Taint(request) => format!("before {} gives it a NoExecute taint", request.owner),
        }
    }

    /// What ends a drain that has timed out, besides mending its cause.
    pub fn way_out(self) -> &'static str {
        match self {
            Self::Removal(_) => "mend that and apply again, or set rollout.forceDrain",
            Self::Manual(_) => "mend that, or run `nodeherd node undrain`",
            Self::Operation(_) => "mend that, or set rollout.forceDrain",
            Self::Taint(_) => "mend that, undo the change, or set rollout.forceDrain",
        }
    }
}
