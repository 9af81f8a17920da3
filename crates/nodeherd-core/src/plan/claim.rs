//! Membership: the one group and the rules that hold a Node.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;

use super::Note;
use super::desired::Desired;
use super::index::in_order;
use super::source::Source;
use crate::model::keys::{JOIN, Key, REVISION};
use crate::model::name::{DEFAULT_MASTER, DEFAULT_WORKER, Name, Owner};
use crate::model::node::{Node, NodeLabels};
use crate::model::owned::Record;
use crate::model::timeout::Timeout;

const VIA_JOIN: &str = "join";

/// Why a Node is in its group, or matches a rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    /// It is labelled as part of the control plane.
    ControlPlane,
    /// The group made its machine.
    Machine,
    /// It is listed in `nodes`.
    Name,
    /// It has the join label.
    Join,
    /// It matches the selector.
    Selector,
    /// Its group is listed in the rule's `groups`.
    Group,
    /// Its labels stopped matching at this time, and `leave_after` has not passed.
    Leaving(Timestamp),
    /// Nothing else claims it.
    Default,
    /// Its annotation names a group that is not declared here.
    Recorded,
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ControlPlane => "control-plane",
            Self::Machine => "machine",
            Self::Name => "name",
            Self::Join => "join-label",
            Self::Selector => "selector",
            Self::Group => "group",
            Self::Leaving(_) => "leaving",
            Self::Default => "default",
            Self::Recorded => "undeclared",
        })
    }
}

/// One source's claim on a Node.
pub(super) struct Claim<'a> {
    pub source: &'a Source,
    pub membership: Membership,
    /// Whether the Node could not have brought the claim about by labelling itself.
    pub trusted: bool,
    /// See [`crate::model::owned::OwnedKeys::via`].
    pub via: Option<String>,
    /// Whether the Node keeps the keys of an earlier revision, until its machine is replaced.
    pub is_frozen: bool,
}

impl Claim<'_> {
    pub fn left(&self) -> Option<Timestamp> {
        if let Membership::Leaving(left) = self.membership { Some(left) } else { None }
    }
}

/// Everything that holds a Node.
pub(super) struct Claims<'a> {
    pub group: Name,
    pub membership: Membership,
    /// The group's claim, unless it is undeclared, then those of the rules.
    pub all: Vec<Claim<'a>>,
}

struct Candidate<'a> {
    node: &'a Node,
    labels: &'a NodeLabels,
    record: &'a Record,
    /// Whether the ledger has a machine of its name.
    is_machine: bool,
    now: Timestamp,
}

impl Candidate<'_> {
    fn is_selected_by(&self, source: &Source) -> bool {
        source.selector.as_ref().is_some_and(|selector| selector.matches(self.labels))
    }

    fn claim<'s>(&self, source: &'s Source, membership: Membership) -> Claim<'s> {
        let by_trusted_selector = source
            .selector
            .as_ref()
            .is_some_and(|selector| selector.is_trusted() && selector.matches(self.labels));
        let via = match membership {
            _ if source.leave_after == Timeout::NONE => None,
            Membership::Join => Some(VIA_JOIN.to_owned()),
            Membership::Selector => source.selector_hash.clone(),
            _ => None,
        };
        let is_vouched =
            membership == Membership::Name || (membership == Membership::Machine && self.is_machine);
        let claim =
            Claim { source, membership, trusted: is_vouched || by_trusted_selector, via, is_frozen: false };
        let made = if source.maker.as_ref().is_some_and(|maker| maker.namer.is_some()) {
            Membership::Machine
        } else {
            Membership::Join
        };
        let Some(maker) = source.maker.as_ref().filter(|_| membership == made) else { return claim };
        let recorded = self.record.get(&source.owner).and_then(|owned_keys| owned_keys.via.clone());
        let launched =
            self.node.labels.get(REVISION).filter(|revision| Some(*revision) != source.revision.as_deref());
        let given = recorded
            .filter(|via| via.starts_with("keys-"))
            .or_else(|| Some(format!("keys-at-{}", launched?)));
        match given.filter(|given| maker.replaces && *given != maker.stamp) {
            Some(earlier) => Claim { via: Some(earlier), is_frozen: true, ..claim },
            None => Claim { via: Some(maker.stamp.clone()), ..claim },
        }
    }

    /// The claim that a source keeps for a while on a Node whose own labels stopped matching.
    fn leaving<'s>(&self, source: &'s Source) -> Option<Claim<'s>> {
        let owned_keys = self.record.get(&source.owner)?;
        let via = owned_keys
            .via
            .as_ref()
            .filter(|via| *via == VIA_JOIN || Some(*via) == source.selector_hash.as_ref())?;
        let left = owned_keys.left.unwrap_or(self.now);
        (self.now < source.leave_after.end(left)).then(|| Claim {
            source,
            membership: Membership::Leaving(left),
            trusted: false,
            via: Some(via.clone()),
            is_frozen: false,
        })
    }
}

impl Desired {
    pub(super) fn claims(
        &self,
        node: &Node,
        record: &Record,
        now: Timestamp,
        notes: &mut Vec<Note>,
    ) -> Claims<'_> {
        let labels = self.labels_to_select_on(node);
        let is_machine = self.machines.contains_key(node.name.as_str());
        let candidate = Candidate { node, labels: &labels, record, is_machine, now };
        let mut claims = self.group_of(&candidate, notes);
        let group_is_trusted = claims.all.first().is_some_and(|claim| claim.trusted);
        for rule in self.rules_to_try(&candidate, &claims.group) {
            let in_group = rule.groups.contains(&claims.group);
            let claim = if rule.names(&node.name) {
                Some(candidate.claim(rule, Membership::Name))
            } else if candidate.is_selected_by(rule) {
                Some(candidate.claim(rule, Membership::Selector))
            } else if in_group {
                Some(Claim { trusted: group_is_trusted, ..candidate.claim(rule, Membership::Group) })
            } else {
                candidate.leaving(rule)
            };
            match claim {
                Some(_) if node.is_control_plane() && !rule.include_control_plane => {
                    notes.push(Note::ControlPlane(rule.owner.clone()));
                }
                claim => claims.all.extend(claim),
            }
        }
        claims
    }

    /// Every rule that matches the Node or that it may be leaving, and few others.
    fn rules_to_try(
        &self,
        candidate: &Candidate<'_>,
        group: &Name,
    ) -> impl Iterator<Item = &Source> + use<'_> {
        let index = &self.rules.index;
        let mut positions = index.naming(&candidate.node.name);
        positions.extend(index.selecting(candidate.labels));
        positions.extend(index.listing(group));
        positions.extend(candidate.record.keys().filter_map(|owner| index.named(owner.name().as_str())));
        self.rules.at(in_order(positions))
    }

    fn group_of(&self, candidate: &Candidate<'_>, notes: &mut Vec<Note>) -> Claims<'_> {
        let node = candidate.node;
        if let Some(group) = self.dissolved_group(node) {
            return Claims { group: group.clone(), membership: Membership::Machine, all: Vec::new() };
        }
        let mut matching = self.groups_asked_for(node);
        if let Some(join) = node.labels.get(JOIN).filter(|join| self.index.joined(join).is_empty()) {
            notes.push(Note::UnknownJoin(join.into()));
        }
        let selecting = self
            .groups_at(self.index.selecting(candidate.labels))
            .filter(|group| candidate.is_selected_by(group));
        matching.extend(selecting.map(|group| (group, Membership::Selector)));

        let claim = if node.is_control_plane() {
            matching.dedup_by_key(|(group, _)| &group.owner);
            notes.extend(matching.iter().map(|(group, _)| Note::ControlPlane(group.owner.clone())));
            None
        } else if let Some(&(winner, membership)) = matching.first() {
            let rivals =
                matching.iter().filter(|(group, other)| *other == membership && group.owner != winner.owner);
            notes.extend(rivals.map(|(loser, _)| Note::Overlap {
                winner: winner.owner.clone(),
                loser: loser.owner.clone(),
                is_by_priority: winner.priority != loser.priority,
            }));
            Some(candidate.claim(winner, membership))
        } else {
            let recorded =
                candidate.record.keys().filter_map(|owner| self.index.named(owner.name().as_str()));
            self.groups_at(recorded.collect::<BTreeSet<_>>()).find_map(|group| candidate.leaving(group))
        };
        if let Some(claim) = claim {
            return Claims {
                group: claim.source.owner.name().clone(),
                membership: claim.membership,
                all: vec![claim],
            };
        }

        let (name, membership) = if node.is_control_plane() {
            (DEFAULT_MASTER, Membership::ControlPlane)
        } else {
            (DEFAULT_WORKER, Membership::Default)
        };
        let undeclared = |owner: &&Owner| {
            matches!(owner, Owner::Group(name) if !name.is_default_group()) && !self.is_known(owner)
        };
        if let Some(owner) = candidate.record.keys().find(undeclared).filter(|_| !node.is_control_plane()) {
            return Claims { group: owner.name().clone(), membership: Membership::Recorded, all: Vec::new() };
        }
        let all = self.group(name).map(|group| candidate.claim(group, membership)).into_iter().collect();
        Claims { group: Name::fixed(name), membership, all }
    }

    /// Whether a group in force matches the Node, although another may outrank it.
    pub(crate) fn group_matches(&self, group: &Name, node: &Node) -> bool {
        let Some(group) = self.group(group.as_str()) else { return false };
        self.groups_asked_for(node).iter().any(|(other, _)| other.owner == group.owner)
            || group
                .selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&self.labels_to_select_on(node)))
    }

    /// The deleted group whose machine this Node is. It keeps its keys to the end, so that no pod
    /// lands on it for want of a taint.
    pub(super) fn dissolved_group(&self, node: &Node) -> Option<&Name> {
        let Some(machine) = self.machines.get(node.name.as_str()) else {
            return self.dissolving.get(node.labels.get(JOIN).filter(|_| !self.dissolving.is_empty())?);
        };
        let owner = Owner::Group(machine.group.clone());
        (self.is_known(&owner) && self.group(machine.group.as_str()).is_none()).then_some(&machine.group)
    }

    /// The group that made the Node, those that name it, then the one that it asks to join.
    pub(super) fn groups_asked_for(&self, node: &Node) -> Vec<(&Source, Membership)> {
        let join = node.labels.get(JOIN).filter(|join| *join != DEFAULT_MASTER);
        let named = self.groups_at(self.index.naming(&node.name));
        let joined = self.groups_at(join.into_iter().flat_map(|join| self.index.joined(join)).copied());
        let made = |group: &&Source| {
            group
                .maker
                .as_ref()
                .and_then(|maker| maker.namer.as_ref())
                .is_some_and(|namer| namer.made(&node.name))
        };
        (self
            .groups_at(self.index.makers.iter().copied())
            .filter(made)
            .map(|group| (group, Membership::Machine)))
        .chain(named.map(|group| (group, Membership::Name)))
        .chain(joined.map(|group| (group, Membership::Join)))
        .collect()
    }

    /// The Node's labels, with the selected ones that it is about to be given. Only a claim that
    /// does not rest on a selector can bring such a label, so one step ahead is the end state.
    pub(super) fn labels_to_select_on<'a>(&self, node: &'a Node) -> Cow<'a, NodeLabels> {
        let is_worker = !node.is_control_plane();
        let group = self.groups_asked_for(node).into_iter().next().filter(|_| is_worker);
        let naming = self.rules.at(self.rules.index.naming(&node.name));
        let rules = naming.filter(|rule| is_worker || rule.include_control_plane);
        let mut coming: BTreeMap<&Key, Option<&str>> = BTreeMap::new();
        for (source, membership) in group.into_iter().chain(rules.map(|rule| (rule, Membership::Name))) {
            let given =
                |key: &Key| self.is_selected(key) && (membership != Membership::Join || !key.is_restricted());
            for (key, value) in source.values(&node.name).filter(|(key, _)| given(key)) {
                // Sources that disagree leave the label as it is.
                let agreed = coming.entry(key).or_insert(Some(value));
                *agreed = agreed.filter(|agreed| *agreed == value);
            }
        }
        let mut labels = Cow::Borrowed(&node.labels);
        for (key, value) in coming {
            if let Some(value) = value.filter(|value| node.value(key) != Some(value)) {
                labels.to_mut().set(&key.to_string(), Some(value));
            }
        }
        labels
    }
}
