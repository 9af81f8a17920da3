//! From the claims on a Node to the one patch that satisfies them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::claim::{Claim, Claims, Membership};
use super::scope::NodeScope;
use super::{Change, Desired, Dispute, KeyAction, NodePlan, Note, Severity};
use crate::model::keys::{Key, KeySet, NODEGROUP, OWNED, Policy, REVISION};
use crate::model::label::LabelValue;
use crate::model::name::Owner;
use crate::model::node::{Node, Patch};
use crate::model::owned::{self, OwnedKeys, Record, Unreadable};
use crate::model::spread::Topology;
use crate::model::taint::Effect;

const KARPENTER_POOL: &str = "karpenter.sh/nodepool";
/// How long a Node without the gate counts as newly registered.
const ARRIVAL: SignedDuration = SignedDuration::from_hours(1);

/// The plan for one Node, while it is being made.
struct Draft<'a> {
    desired: &'a Desired,
    node: &'a Node,
    disputes: &'a [Dispute],
    before: &'a Record,
    scope: &'a NodeScope<'a>,
    /// The keys that were ours before this plan, each with one of its owners.
    held: BTreeMap<&'a Key, &'a Owner>,
    /// The keys of owners that are not declared here, or are out of scope.
    orphaned: BTreeMap<&'a Key, &'a Owner>,
    after: Record,
    patch: Patch,
    changes: Vec<Change>,
    notes: Vec<Note>,
    rechecks: Vec<Timestamp>,
}

impl Desired {
    /// Plans one Node. Keys in `disputes` are left as they are.
    pub fn plan(&self, node: &Node, disputes: &[Dispute], now: Timestamp) -> NodePlan {
        if let Some(plan) = self.plan_release(node, disputes, now) {
            return plan;
        }
        let mut notes = Vec::new();
        let before = node.owned.as_deref().map_or(Ok(Record::new()), owned::read).unwrap_or_else(|fault| {
            notes.push(match fault {
                Unreadable::Newer(version) => Note::NewerRecord(version),
                Unreadable::Damaged => Note::DamagedRecord,
            });
            Record::new()
        });
        let is_newer = matches!(notes[..], [Note::NewerRecord(_)]);
        let mut claims = self.claims(node, &before, now, &mut notes);
        let group = Owner::Group(claims.group.clone());

        let scope = NodeScope::new(self, node, &before, &claims);
        let operations = || node.runs.keys().cloned().map(Owner::Operation);
        notes.extend(operations().filter(|owner| !self.is_known(owner)).map(Note::Orphan));
        let may_lift_gate = scope.may_lift_gate(node, &claims);
        let owners = claims.all.iter().map(|claim| &claim.source.owner);
        let rules =
            owners.filter(|owner| matches!(owner, Owner::Rule(_))).map(|rule| rule.name().clone()).collect();
        claims.all.retain(|claim| scope.includes(&claim.source.owner));

        let mut draft = Draft::new(self, node, disputes, &before, &scope, notes);
        if scope.includes(&group) {
            draft.take_in_launch(&group, now);
            draft.write_topology(&claims);
        }
        let wanted = draft.write_wanted(&claims);
        draft.shed_all_but(&wanted);

        draft.record(&claims);
        if may_lift_gate {
            draft.lift_gate(&group, now);
        }

        let Draft { patch, mut changes, mut notes, rechecks, .. } = draft;
        let is_too_large =
            (patch.owned != node.owned || !patch.annotations.is_empty()) && !annotations_fit(node, &patch);
        notes.extend(is_too_large.then_some(Note::RecordTooLarge));
        let is_writable = !is_newer && !is_too_large && self.dissolved_group(node).is_none();
        let mut patch = Some(patch).filter(|patch| patch.changes(node) && is_writable);
        if let Some(dispute) = disputes.iter().find(|dispute| dispute.key.is_none())
            && patch
                .take_if(|patch| !changes.iter().any(Change::is_felt) && patch.owned == dispute.value)
                .is_some()
        {
            notes.push(Note::Disputed(dispute.clone()));
        }
        // The held group might have claimed it.
        let joins_default = claims.membership == Membership::Default
            && !before.contains_key(&group)
            && node.value(&Key::gate()).is_none();
        if let Some(held @ Owner::Group(_)) = self.awaited.as_ref().filter(|_| joins_default)
            && patch.take_if(|_| changes.iter().any(|change| change.owner == group)).is_some()
        {
            notes.push(Note::LeftForHold(held.clone()));
        }
        if node.paused && patch.take().is_some() {
            notes.push(Note::Paused);
        }
        if patch.is_none() {
            changes.clear();
        }

        let rechecks = rechecks.into_iter().chain(disputes.iter().map(|dispute| dispute.until));
        let mut plan = NodePlan {
            rules,
            group: claims.group,
            membership: claims.membership,
            recorded: before.keys().cloned().chain(operations()).collect(),
            changes,
            notes,
            patch,
            recheck_at: rechecks.filter(|time| now < *time && *time < Timestamp::MAX).min(),
        };
        self.note_pace(node, &mut plan, now);
        plan
    }
}

fn annotations_fit(node: &Node, patch: &Patch) -> bool {
    let record = patch.owned.as_ref().map_or(0, |text| OWNED.len() + text.len());
    patch.other_annotations_size(node) + record <= owned::ANNOTATIONS_LIMIT
}

impl<'a> Draft<'a> {
    fn new(
        desired: &'a Desired,
        node: &'a Node,
        disputes: &'a [Dispute],
        before: &'a Record,
        scope: &'a NodeScope<'a>,
        mut notes: Vec<Note>,
    ) -> Self {
        let mut held = BTreeMap::new();
        let mut orphaned = BTreeMap::new();
        let mut after = Record::new();
        for (owner, owned_keys) in before {
            let keys = owned_keys.keys.iter().map(|key| (key, owner));
            let is_known = desired.is_known(owner);
            if is_known && scope.includes(owner) {
                held.extend(keys);
            } else if is_known || !owned_keys.keys.is_empty() || !owner.name().is_default_group() {
                orphaned.extend(keys);
                after.insert(owner.clone(), owned_keys.clone());
                notes.extend((!is_known).then(|| Note::Orphan(owner.clone())));
            }
        }
        let patch = Patch::default();
        let changes = Vec::new();
        let rechecks = Vec::new();
        Self {
            desired,
            node,
            disputes,
            before,
            scope,
            held,
            orphaned,
            after,
            patch,
            changes,
            notes,
            rechecks,
        }
    }

    /// The value of someone else's that this key had before it became ours.
    fn overwritten(&self, key: &Key) -> Option<&'a str> {
        self.before.values().find_map(|owned_keys| owned_keys.was.get(key)).map(String::as_str)
    }

    /// Counts what the Node registered with as ours.
    fn take_in_launch(&mut self, group: &'a Owner, now: Timestamp) {
        let node = self.node;
        let Some(revision) = node.labels.get(REVISION) else { return };
        let Some(keys): Option<&'a KeySet> = self.desired.launches.get(revision) else {
            self.notes.push(Note::UnknownRevision(revision.into()));
            return;
        };
        // A kubelet can set the revision label at any time, but a taint only as it registers.
        let is_arriving = node.value(&Key::gate()).is_some()
            || (node.owned.is_none() && now.duration_since(node.created_at) < ARRIVAL);
        for (key, value) in keys.iter().filter(|(key, _)| !self.desired.is_released(key)) {
            if node.value(key) == Some(value.as_str()) && (is_arriving || matches!(key, Key::Label(_))) {
                self.held.entry(key).or_insert(group);
            }
        }
        self.patch.set_label(node, REVISION, None);
    }

    /// Has the Node of a machine say where that runs.
    fn write_topology(&mut self, claims: &Claims<'a>) {
        let machine = self.desired.machines.get(self.node.name.as_str());
        let topology = machine
            .filter(|_| claims.membership == Membership::Machine)
            .and_then(|machine| machine.topology.as_ref());
        for (key, value) in topology.into_iter().flat_map(Topology::labels) {
            self.patch.set_label(self.node, key, value.map(LabelValue::as_str));
        }
    }

    /// The keys that a claim gives this Node.
    fn given(&mut self, claim: &Claim<'a>) -> Vec<(&'a Key, &'a str)> {
        let mut given = Vec::new();
        let node = self.node;
        let owner = &claim.source.owner;
        if claim.is_frozen {
            let recorded = self.before.get(owner).into_iter().flat_map(|owned_keys| &owned_keys.keys);
            let launched = self.held.iter().filter(|(_, holder)| **holder == owner).map(|(key, _)| *key);
            let keys: BTreeSet<_> = recorded.chain(launched).filter(|key| key.affects_scheduling()).collect();
            let annotations = claim.source.annotations.iter().map(|(key, value)| (key, value.as_str()));
            return keys
                .into_iter()
                .filter_map(|key| Some((key, node.value(key)?)))
                .chain(annotations)
                .collect();
        }
        for (key, value) in claim.source.values(&node.name) {
            let is_there = self.node.value(key) == Some(value) && self.held.contains_key(key);
            // Putting back a selected label would make a leaving Node match again for good.
            if claim.left().is_some() && (key.is_restricted() || self.desired.is_selected(key)) {
                given.extend(is_there.then_some((key, value)));
            } else if key.is_restricted()
                && !claim.trusted
                && !(is_there && claim.membership == Membership::Machine)
            {
                self.notes.push(Note::Withheld(claim.source.owner.clone(), key.clone()));
            } else {
                given.push((key, value));
            }
        }
        given
    }

    /// Brings each declared key to its value, and returns them all.
    fn write_wanted(&mut self, claims: &Claims<'a>) -> BTreeSet<&'a Key> {
        let mut wanted: BTreeMap<&'a Key, Vec<(&Claim<'a>, &'a str)>> = BTreeMap::new();
        for claim in &claims.all {
            for (key, value) in self.given(claim) {
                wanted.entry(key).or_default().push((claim, value));
            }
        }
        for (&key, wishes) in &mut wanted {
            // A source that the Node is leaving gives way to one that it matches.
            if let Some(&(_, firm)) = wishes.iter().find(|(claim, _)| claim.left().is_none()) {
                wishes.retain(|(claim, value)| claim.left().is_none() || *value == firm);
            }
            let Some(&(first, value)) = wishes.first() else { continue };
            let current = self.node.value(key);
            let is_drain_mark = current.is_some_and(|current| key.is_drain_mark(current));
            let was_ours = self.held.contains_key(key) || self.orphaned.contains_key(key) || is_drain_mark;
            let rival = wishes
                .iter()
                .find(|(_, other)| *other != value)
                .map(|(claim, other)| (&claim.source.owner, *other));
            let orphan = self.orphaned.get(key).copied().zip(current).filter(|(_, other)| *other != value);
            let mut overwritten = self.overwritten(key);
            if let Some((other, other_value)) = rival.or(orphan) {
                // Sources that the Node is leaving write nothing more, so their difference ends by itself.
                if first.left().is_none() {
                    let sides =
                        [(first.source.owner.clone(), value.into()), (other.clone(), other_value.into())];
                    let undeclared = !self.desired.is_known(other);
                    self.notes.push(Note::Conflict { key: key.clone(), sides, undeclared });
                }
                if !self.held.contains_key(key) {
                    continue;
                }
            } else if current.is_none() {
                self.change(key, KeyAction::Add, Some(value), &first.source.owner);
                let bars_pods = matches!(key, Key::Taint(_, Effect::NoSchedule | Effect::NoExecute));
                if bars_pods && self.node.labels.get(KARPENTER_POOL).is_some() {
                    self.notes.push(Note::UnknownToKarpenter(key.clone()));
                }
            } else if !was_ours {
                self.change(key, KeyAction::TakeOver, Some(value), &first.source.owner);
                // What a new Node has from join settings that only a lost store knew is nobody else's.
                let is_from_launch =
                    self.node.owned.is_none() && self.desired.unknown_revision(self.node).is_some();
                overwritten = current.filter(|current| *current != value && !is_from_launch);
            } else if current != Some(value) {
                self.change(key, KeyAction::Change, Some(value), &first.source.owner);
            }
            for (claim, _) in wishes.iter() {
                let owned_keys = self.after.entry(claim.source.owner.clone()).or_default();
                owned_keys.keys.insert(key.clone());
                owned_keys.was.extend(overwritten.map(|value| (key.clone(), value.to_owned())));
                if self.desired.is_selected(key) {
                    owned_keys.keep.insert(key.clone());
                }
            }
        }
        wanted.into_keys().collect()
    }

    /// Lets go of what was ours and is no longer declared.
    fn shed_all_but(&mut self, wanted: &BTreeSet<&Key>) {
        for (key, owner) in std::mem::take(&mut self.held) {
            let Some(current) = self.node.value(key) else { continue };
            if wanted.contains(key) || self.orphaned.contains_key(key) {
                continue;
            }
            // A label that a selector reads keeps its value, or letting it go would change who matches.
            let is_selected = self.desired.is_selected(key)
                || self.before.values().any(|owned_keys| owned_keys.keep.contains(key));
            if let Some(earlier) = self.overwritten(key).filter(|_| !is_selected) {
                self.change(key, KeyAction::Restore, Some(earlier), owner);
            } else if is_selected || key.policy() != Policy::Ordinary {
                self.change(key, KeyAction::Release, Some(current), owner);
            } else {
                self.change(key, KeyAction::Remove, None, owner);
            }
        }
    }

    /// Writes the annotation and the group label, or takes them off a Node with nothing to carry.
    fn record(&mut self, claims: &Claims<'a>) {
        // The Node of a machine always says so, which is how it is known if its machine is not.
        let is_made = |claim: &Claim<'_>| {
            claim.source.maker.is_some() && claim.via.as_ref().is_some_and(|via| via.starts_with("keys-"))
        };
        let carries = !self.after.is_empty() || claims.all.iter().any(is_made);
        for claim in claims.all.iter().filter(|_| carries) {
            let owner = &claim.source.owner;
            // A group is recorded even with no keys, so that rules which name it survive a flap.
            let is_own_group = matches!(owner, Owner::Group(name) if !name.is_default_group());
            if self.desired.is_known(owner)
                && (is_own_group || is_made(claim) || self.after.contains_key(owner))
            {
                let owned_keys = self.after.entry(owner.clone()).or_default();
                *owned_keys =
                    OwnedKeys { via: claim.via.clone(), left: claim.left(), ..std::mem::take(owned_keys) };
                if let Some(left) = claim.left() {
                    let until = claim.source.leave_after.end(left);
                    self.rechecks.push(until);
                    self.notes.push(Note::Leaving(owner.clone(), until));
                }
            }
        }
        self.patch.owned = if self.after == *self.before && carries {
            self.node.owned.clone()
        } else {
            owned::write(&self.after)
        };
        let is_in_scope = self.scope.includes(&Owner::Group(claims.group.clone()));
        // Out of scope, the label only comes with the first key and goes with the last.
        let follows_record =
            self.patch.owned != self.node.owned && (!carries || self.node.labels.get(NODEGROUP).is_none());
        if claims.membership != Membership::Recorded && (is_in_scope || follows_record) {
            let label = claims.group.label_value();
            self.patch.set_label(self.node, NODEGROUP, carries.then_some(label.as_str()));
        }
    }

    fn lift_gate(&mut self, group: &Owner, now: Timestamp) {
        let gate = Key::gate();
        let cluster = &self.desired.cluster;
        // A machine that joins on its way out may have been drained already.
        let is_leaving = || {
            self.desired
                .machines
                .get(self.node.name.as_str())
                .is_some_and(|machine| machine.leaving.is_some())
        };
        if self.node.value(&gate).is_none()
            || is_leaving()
            || self.notes.iter().any(|note| note.severity() >= Severity::Failure)
        {
            return;
        }
        if let Some(held) = &self.desired.awaited {
            self.notes.push(Note::GatedByHold(held.clone()));
            return;
        }
        let until = cluster.gate_timeout.end(self.node.created_at);
        let awaited = cluster.gate_until.as_ref().filter(|_| now < until);
        if awaited.is_some_and(|selector| !selector.matches(&self.node.patched(&self.patch).labels)) {
            self.rechecks.push(until);
            self.notes.push(Note::Gated);
        } else {
            self.change(&gate, KeyAction::Remove, None, group);
        }
    }

    fn change(&mut self, key: &Key, action: KeyAction, to: Option<&str>, owner: &Owner) {
        let from = self.node.value(key);
        if let Some(dispute) = self.disputes.iter().find(|dispute| from != to && dispute.covers(key, to)) {
            self.notes.push(Note::Disputed(dispute.clone()));
            return;
        }
        self.patch.set(self.node, key, to);
        let from = from.map(Into::into);
        let to = to.map(Into::into);
        self.changes.push(Change { key: key.clone(), action, from, to, owner: owner.clone() });
    }
}
