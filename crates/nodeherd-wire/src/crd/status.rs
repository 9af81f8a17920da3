//! The `status` of an object in the Kubernetes API.

use jiff::Timestamp;
use nodeherd_core::input::Reported;
use nodeherd_core::model::hold::{HazardKind, HoldReason, StoredHold};
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::status::{CustomStatus, Phase, Reason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::v1::ObjectState;

/// Kubernetes' own conditions allow 32,768 bytes, and four of these must fit beside two specs.
const LONGEST_MESSAGE: usize = 4096;

/// An object's `status`. The CRD describes each field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectStatus {
    observed_generation: i64,
    cluster: Option<Name>,
    state: ObjectState,
    nodes: usize,
    in_step: usize,
    conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    holds: Vec<Hold>,
    /// The spec that the Nodes follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec_in_force: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: Reason,
    message: String,
    observed_generation: i64,
    last_transition_time: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Hold {
    #[serde(skip_serializing_if = "Option::is_none")]
    hazard: Option<HazardKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<String>,
    message: String,
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_MESSAGE)].into()
}

impl ObjectStatus {
    /// The status that an object has. One that cannot be read counts as none.
    pub fn of(object: &Value) -> Self {
        Self::deserialize(&object["status"]).unwrap_or_default()
    }

    /// Whether it is about the object's present spec.
    pub fn is_current(&self, object: &Value) -> bool {
        object["metadata"]["generation"] == self.observed_generation
    }

    /// What it says, if it is about the object's present spec.
    pub(super) fn reported(&self, owner: &Owner, object: &Value) -> Option<Reported> {
        let ready = self
            .conditions
            .iter()
            .find(|condition| condition.kind == "Ready")
            .filter(|_| self.is_current(object))?;
        let since = ready.last_transition_time.parse().unwrap_or_default();
        Some(Reported {
            cluster: self.cluster.clone()?,
            reason: ready.reason,
            message: ready.message.clone(),
            holds: self.stored_holds(owner, since),
        })
    }

    fn stored_holds(&self, owner: &Owner, since: Timestamp) -> Vec<StoredHold> {
        let codes: Vec<_> = self.holds.iter().filter_map(|hold| hold.approval.as_deref()).collect();
        let stored = |Hold { hazard, approval, message }| {
            let reason = match Option::zip(hazard, approval) {
                Some((kind, approval)) => HoldReason::Hazard { kind, approval, is_declared: true },
                None if self.state == ObjectState::Stalled => HoldReason::Invalid,
                None => HoldReason::Waits,
            };
            let all_approvals = (codes.len() > 1).then(|| codes.join(","));
            StoredHold { all_approvals, ..StoredHold::new(Some(owner.clone()), reason, message, since) }
        };
        self.holds.iter().cloned().map(stored).collect()
    }

    /// What follows this status, which `object` has, now that it stands as `new` says.
    #[must_use]
    pub fn updated(&self, object: &Value, cluster: &Name, new: &CustomStatus, now: Timestamp) -> Self {
        // A server that has just started looks at the Nodes within moments, and need not flip every object meanwhile.
        if new.reason == Reason::NotObserved
            && new.is_in_force
            && self.state == ObjectState::Ready
            && self.is_current(object)
        {
            return self.clone();
        }
        let observed_generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
        let phase = new.phase();
        let state = ObjectState::from(new.reason);
        let condition = |(kind, is_true): (&str, bool)| {
            let status = if is_true { "True" } else { "False" };
            let earlier = self.conditions.iter().find(|old| old.kind == kind && old.status == status);
            Condition {
                kind: kind.into(),
                status: status.into(),
                reason: new.reason,
                message: if is_true || kind == "Ready" { shortened(&new.message) } else { String::new() },
                observed_generation,
                last_transition_time: earlier
                    .map_or_else(|| format!("{now:.0}"), |old| old.last_transition_time.clone()),
            }
        };
        let truths = [
            ("Ready", phase == Phase::Ready),
            ("Reconciling", phase == Phase::Reconciling),
            ("Stalled", phase == Phase::Stalled),
            ("Held", state == ObjectState::Held),
        ];
        let hold = |stored: &StoredHold| {
            let code = if let HoldReason::Hazard { kind, approval, .. } = &stored.reason {
                Some((*kind, approval.clone()))
            } else {
                None
            };
            let (hazard, approval) = code.unzip();
            Hold { hazard, approval, message: shortened(&stored.message) }
        };
        let spec = || object.get("spec").cloned().unwrap_or_else(|| json!({}));
        Self {
            observed_generation,
            cluster: Some(cluster.clone()),
            state,
            nodes: new.nodes,
            in_step: new.in_step,
            conditions: truths.map(condition).into(),
            holds: new.holds.iter().take(32).map(hold).collect(),
            spec_in_force: if new.is_in_force { Some(spec()) } else { self.spec_in_force.clone() },
        }
    }

    /// Whether going from this status to `new` deserves an Event.
    pub fn is_news(&self, new: &Self) -> bool {
        (self.state, self.observed_generation) != (new.state, new.observed_generation)
    }
}
