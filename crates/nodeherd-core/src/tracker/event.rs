//! What is told on a Node as a Kubernetes Event.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::cluster::Cluster;
use crate::model::event_reason::EventReason;
use crate::model::hold::StoredHold;
use crate::model::keys::Key;
use crate::model::name::Owner;
use crate::model::node::Node;
use crate::model::text::{quoted, some_of};
use crate::plan::{Change, KeyAction};
use crate::status::{CustomStatus, Phase, Reason};

/// The longest message that the API server takes for a new kind of Event.
const LONGEST: usize = 1024;
/// So many Events may come at once, and then one for each [`GAP`].
const BURST: i32 = 100;
const GAP: SignedDuration = SignedDuration::from_millis(200);

/// One Event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// The kind of the object that it is about, which has no namespace.
    pub kind: &'static str,
    /// That object's name.
    pub name: String,
    /// That object's UID.
    pub uid: String,
    /// Why it is written.
    pub reason: EventReason,
    /// What happened.
    pub message: String,
}

impl Event {
    pub(super) fn new(node: &Node, reason: EventReason, message: String) -> Self {
        Self { kind: "Node", name: node.name.clone(), uid: node.uid.clone(), reason, message }.shortened()
    }

    /// Tells of a hold, on the namespace by which the cluster is known.
    pub fn of_hold(cluster: &Cluster, hold: &StoredHold) -> Self {
        let name = "kube-system".into();
        let uid = cluster.uid.clone();
        Self { kind: "Namespace", name, uid, reason: EventReason::Held, message: hold.to_string() }
            .shortened()
    }

    /// Tells of the new status of an object in the cluster's API, unless it is only on its way.
    pub fn of_custom(owner: &Owner, uid: &str, status: &CustomStatus) -> Option<Self> {
        let reason = match status.phase() {
            Phase::Reconciling => return None,
            Phase::Ready => EventReason::Ready,
            Phase::Stalled if status.reason == Reason::Held => EventReason::Held,
            Phase::Stalled => EventReason::Stalled,
        };
        let name = owner.name().to_string();
        Some(
            Self {
                kind: owner.object_kind(),
                name,
                uid: uid.into(),
                reason,
                message: status.message.clone(),
            }
            .shortened(),
        )
    }

    /// Names the writer whose change was put right.
    #[must_use]
    pub fn blaming(mut self, key: &Key, manager: &str) -> Self {
        let field =
            if let Key::Taint(..) = key { "the taints".into() } else { format!("{} {key}", key.kind()) };
        self.message = format!("{}. Field manager {} had last set {field}", self.message, quoted(manager));
        self.shortened()
    }

    fn shortened(mut self) -> Self {
        self.message.truncate(self.message.floor_char_boundary(LONGEST));
        self
    }

    /// What a write did, if it changed any label or taint.
    pub(super) fn of_write(node: &Node, changes: &[Change]) -> Option<Self> {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for Change { key, action, from, to, owner } in changes.iter().filter(|change| change.is_felt()) {
            let verb = match action {
                KeyAction::Add => "added",
                KeyAction::Remove => "removed",
                KeyAction::Restore => "restored",
                KeyAction::Change | KeyAction::TakeOver | KeyAction::Release => "set",
            };
            let spelt = key.with_value(to.as_ref().or(from.as_ref()).map_or("", String::as_str));
            let was = from
                .as_ref()
                .filter(|_| to.is_some())
                .map(|from| format!(" (was {})", quoted(from)))
                .unwrap_or_default();
            by_owner.entry(owner).or_default().push(format!("{verb} {} {spelt}{was}", key.kind()));
        }
        let parts = by_owner.iter().map(|(owner, done)| format!("{owner}: {}", some_of(done, 6)));
        Some(Self::new(node, EventReason::Updated, parts.reduce(|all, next| format!("{all}; {next}"))?))
    }
}

/// Keeps a change to thousands of Nodes from costing the API server twice as many writes.
#[derive(Debug, Default)]
pub(super) struct EventRateLimit {
    /// The time up to which it has been spent.
    spent_until: Option<Timestamp>,
}

impl EventRateLimit {
    pub fn take(&mut self, now: Timestamp) -> bool {
        let start = self.spent_until.max(now.checked_sub(GAP * BURST).ok());
        let end = start.and_then(|start| start.checked_add(GAP).ok()).filter(|end| *end <= now);
        self.spent_until = end.or(self.spent_until);
        end.is_some()
    }
}
