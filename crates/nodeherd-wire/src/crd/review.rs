//! Kubernetes's `AdmissionReview`, for a change to one of nodeherd's objects.

use nodeherd_core::model::hold::APPROVE;
use nodeherd_core::model::text::{count, some_of};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::v1::{ClusterPlan, Outlook, Severity};

/// An API server passes on 4,096 characters of warnings whole, and may cut each to 256 beyond that.
const LONGEST_WARNING: usize = 256;
const MOST_OF_A_KIND: usize = 4;

/// A request of the API server to the validating webhook.
#[derive(Debug, Deserialize)]
pub struct ObjectReview {
    request: Request,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    object: Option<Value>,
    old_object: Option<Value>,
}

impl ObjectReview {
    /// The object as it would be, or else as it is before it is deleted. None if its spec stays as it is, since
    /// nothing must stand in the way of an approval or a label.
    pub fn subject(&self) -> Option<&Value> {
        match (&self.request.object, &self.request.old_object) {
            (Some(new), Some(old)) if new["spec"] == old["spec"] => None,
            (new, old) => new.as_ref().or(old.as_ref()),
        }
    }

    /// Whether the object is being deleted.
    pub fn is_deletion(&self) -> bool {
        self.request.object.is_none()
    }

    /// Lets the change through.
    pub fn allow(&self, warnings: &[String]) -> Value {
        let fitted = |warning: &String| {
            warning.chars().filter(|c| !c.is_control()).take(LONGEST_WARNING).collect::<String>()
        };
        reply(
            &json!({"uid": self.request.uid, "allowed": true, "warnings": warnings.iter().map(fitted).collect::<Vec<_>>()}),
        )
    }

    /// Refuses it.
    pub fn deny(&self, message: &str) -> Value {
        reply(
            &json!({"uid": self.request.uid, "allowed": false, "status": {"code": 400, "message": message}}),
        )
    }
}

fn reply(response: &Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

fn first_few(noun: &str, all: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = all.collect();
    let more = lines.len().saturating_sub(MOST_OF_A_KIND);
    lines.truncate(MOST_OF_A_KIND);
    lines.extend(
        (more > 0)
            .then(|| format!("and {}; `nodeherd plan` shows all", count(more, &format!("more {noun}")))),
    );
    lines
}

/// What kubectl prints of the plan for one object. A harmless change gets nothing.
pub fn warnings(plan: &ClusterPlan) -> Vec<String> {
    let mut lines = first_few("hazard", plan.holds.iter().map(|harm| harm.message.clone()));
    let codes: Vec<_> = plan
        .holds
        .iter()
        .filter(|harm| !harm.approved && !harm.approval.is_empty())
        .map(|harm| harm.approval.as_str())
        .collect();
    if !codes.is_empty() {
        lines.push(format!(
            "by itself, it is held until `nodeherd approve`, or the annotation {APPROVE}={}",
            codes.join(",")
        ));
    }
    if let Some(impact) = &plan.impact {
        let evictions = impact.evictions.iter().map(|eviction| {
            let names: Vec<_> = eviction.pods.iter().map(|pod| &pod.name).collect();
            let line = format!(
                "evicts {} of {}: {}",
                count(names.len(), "pod"),
                eviction.workload,
                some_of(&names, 3)
            );
            eviction.losses().into_iter().fold(line, |line, loss| format!("{line}; {loss}"))
        });
        lines.extend(first_few("workload", evictions));
        let stranded = impact.stranded.iter().map(|stranded| {
            let causes: Vec<_> = stranded.reasons.iter().map(|reason| &reason.cause).collect();
            let verb = if stranded.is_certain() { "strands" } else { "may strand" };
            let why =
                if stranded.outlook == Outlook::NoNode { some_of(&causes, 2) } else { stranded.finding() };
            format!("{verb} {}: {why}", stranded.workload)
        });
        lines.extend(first_few("stranded workload", stranded));
        let deselected = impact.until_restart.iter().map(|pods| {
            format!(
                "leaves {} of {} only until their kubelet restarts",
                count(pods.pods.len(), "pod"),
                pods.workload
            )
        });
        lines.extend(first_few("workload", deselected));
        let unlisted: Vec<_> = impact.unjudged.iter().map(|gap| &gap.resource).collect();
        lines.extend(
            (!unlisted.is_empty()).then(|| {
                format!("could not judge all of it, since it cannot list {}", some_of(&unlisted, 3))
            }),
        );
    }
    let errors = plan.notes.iter().filter(|note| note.severity == Severity::Error);
    lines.extend(first_few(
        "error",
        errors.map(|note| format!("{}: {}", some_of(&note.nodes, 3), note.message)),
    ));
    lines
}
