//! What the admission webhook adds to a Node as it registers.

use jiff::Timestamp;

use super::{Desired, Severity};
use crate::model::keys::Key;
use crate::model::node::{Node, Patch};

impl Desired {
    /// Gives a registering Node what it would have had from its group's join settings, and the gate
    /// if that does not complete it.
    ///
    /// The request stays the kubelet's, so a label that a kubelet may not set would fail the whole
    /// registration, and our own policy would refuse `nodeherd.io/owned`. Ownership is therefore
    /// recorded by the revision label, as it is for flags.
    pub fn admit(&self, sent: &Node, now: Timestamp) -> Patch {
        if self.released.cluster {
            return Patch::default();
        }
        let node = Node { owned: None, paused: false, created_at: now, ..sent.clone() };
        let plan = self.plan(&node, &[], now);
        let mut patch = Patch::default();
        let group = self.group(plan.group.as_str());
        let launch = group.and_then(|group| self.launches.get_key_value(group.revision.as_ref()?));
        let mut is_complete = plan.notes.iter().all(|note| note.severity() < Severity::Failure);
        for change in
            plan.changes.iter().filter(|change| change.from != change.to && change.key != Key::gate())
        {
            match launch.filter(|(_, keys)| keys.contains_key(&change.key)) {
                Some((revision, _)) => {
                    patch.set(&node, &change.key, change.to.as_deref());
                    // An earlier revision must stay, for the sake of the keys that came with it.
                    if node.value(&Key::revision()).is_none() {
                        patch.set(&node, &Key::revision(), Some(revision));
                    }
                }
                // The first plan takes it over. A value that the Node came with is left to that plan, which records it.
                None if !change.key.affects_scheduling() && change.from.is_none() => {
                    patch.set(&node, &change.key, change.to.as_deref());
                }
                None => is_complete = false,
            }
        }
        let is_awaited = self
            .cluster
            .gate_until
            .as_ref()
            .is_some_and(|facts| !facts.matches(&node.patched(&patch).labels));
        if !is_complete || is_awaited {
            patch.set(&node, &Key::gate(), Some(node.value(&Key::gate()).unwrap_or_default()));
        }
        patch
    }
}
