//! Where each label and taint of a Node comes from, and whether it has arrived.

use super::{KeyExplanation, KeySource, KeyState, Overridden, record_of};
use crate::model::cluster::ClusterState;
use crate::model::keys;
use crate::model::keys::{FACTS_PREFIX, GATE, JOIN, Key, NODEGROUP, OUR_PREFIX, Policy, REVISION};
use crate::model::label::Labels;
use crate::model::name::Owner;
use crate::model::node::Node;
use crate::model::owned::Record;
use crate::plan::claim::Claim;
use crate::plan::{KeyAction, NodePlan, Note};

struct Case<'a> {
    state: &'a ClusterState,
    node: &'a Node,
    plan: &'a NodePlan,
    claims: &'a [Claim<'a>],
    /// The Node once the plan is carried out.
    after: Node,
    /// Its record then.
    record: Record,
}

/// The labels, the taints and the annotations, each with what needs a look first.
pub(super) fn accounts(
    state: &ClusterState,
    node: &Node,
    (plan, claims): (&NodePlan, &[Claim<'_>]),
) -> [Vec<KeyExplanation>; 3] {
    let after = plan.patch.as_ref().map_or_else(|| node.clone(), |patch| node.patched(patch));
    let case = Case { state, node, plan, claims, record: record_of(&after), after };
    // Someone else's annotations can hold anything, and are not shown.
    let mut keys = crate::model::owned::annotations(node.owned.as_deref());
    let mut annotations = Vec::new();
    let mut labels = Vec::new();
    let mut taints = Vec::new();
    for node in [node, &case.after] {
        keys.extend(node.labels.iter().filter_map(|(key, _)| key.parse().ok().map(Key::Label)));
    }
    for taint in &node.taints {
        let text = format!("{}:{}", taint.key, taint.effect);
        match text.parse() {
            Ok(key) => drop(keys.insert(key)),
            // An effect of a later Kubernetes.
            Err(_) => taints.push(KeyExplanation::foreign(&text, Some(&taint.value))),
        }
    }
    for claim in claims {
        let declared =
            case.label_fields(&claim.source.owner).into_iter().flat_map(|(_, labels)| labels.keys());
        keys.extend(
            declared
                .cloned()
                .map(Key::Label)
                .chain(claim.source.values(&node.name).map(|(key, _)| key.clone())),
        );
    }
    for key in keys {
        let list = match key {
            Key::Label(_) => &mut labels,
            Key::Taint(..) => &mut taints,
            Key::Annotation(_) => &mut annotations,
        };
        list.push(case.account(&key));
    }
    [labels, taints, annotations].map(|mut list| {
        list.sort_by_key(|account| account.arrival);
        list
    })
}

impl Case<'_> {
    fn label_fields(&self, owner: &Owner) -> Vec<(&'static str, &Labels)> {
        match owner {
            Owner::Group(name) => {
                (self.state.groups.get(name).and_then(|group| group.in_force())).map(|spec| {
                    vec![("node_labels", &spec.node_labels), ("controller_labels", &spec.controller_labels)]
                })
            }
            Owner::Operation(_) => None,
            Owner::Rule(name) => {
                self.state.rules.get(name).map(|rule| vec![("node_labels", &rule.spec.node_labels)])
            }
        }
        .unwrap_or_default()
    }

    /// Where a claim's source declares a key, and with what value.
    fn declaration(&self, claim: &Claim<'_>, key: &Key) -> Option<(KeySource, String)> {
        let owner = &claim.source.owner;
        let name = &self.node.name;
        if let Some(value) = claim.source.per_node.get(name).and_then(|entry| entry.get(key)) {
            return Some((
                KeySource { owner: owner.clone(), field: Some(format!("per_node.{name}")) },
                value.clone(),
            ));
        }
        let (field, value) = match key {
            Key::Taint(..) => ("node_taints", claim.source.keys.get(key)?.as_str()),
            Key::Annotation(_) => ("node_annotations", claim.source.annotations.get(key)?.as_str()),
            Key::Label(key) => self
                .label_fields(owner)
                .into_iter()
                .find_map(|(field, labels)| Some((field, labels.get(key)?.as_str())))?,
        };
        Some((KeySource { owner: owner.clone(), field: Some(field.into()) }, value.to_string()))
    }

    fn account(&self, key: &Key) -> KeyExplanation {
        let account = KeyExplanation::foreign(&key.to_string(), self.node.value(key));
        let declared: Vec<_> = self.claims.iter().filter_map(|claim| self.declaration(claim, key)).collect();
        let account = if account.key.starts_with(OUR_PREFIX) || account.key.starts_with(GATE) {
            self.mark(key, account)
        } else if declared.is_empty() {
            self.undeclared(key, account)
        } else {
            self.declared(key, account, declared)
        };
        match self.pause(key).filter(|_| matches!(account.arrival, KeyState::Pending | KeyState::Removing)) {
            Some(pause) => account.is(KeyState::Blocked, pause),
            None => account,
        }
    }

    /// The pause of the Node or of a group that holds up the change of a key.
    fn pause(&self, key: &Key) -> Option<&Note> {
        if self.node.paused {
            return Some(&Note::Paused);
        }
        let change = self.plan.changes.iter().find(|change| change.key == *key)?;
        let pause = self.plan.notes.iter().find(|note| matches!(note, Note::GroupPaused(_)))?;
        let evicts =
            |owner: &Owner| self.plan.changes.iter().any(|change| change.owner == *owner && change.evicts());
        let (_, passing) =
            self.plan.without(self.node, |owner| matches!(owner, Owner::Group(_)) || evicts(owner));
        (!passing.contains(change)).then_some(pause)
    }

    fn holders(&self, key: &Key) -> impl Iterator<Item = &Owner> {
        self.record
            .iter()
            .filter(move |(_, owned_keys)| owned_keys.keys.contains(key))
            .map(|(owner, _)| owner)
    }

    fn declared(
        &self,
        key: &Key,
        account: KeyExplanation,
        declared: Vec<(KeySource, String)>,
    ) -> KeyExplanation {
        let end = self.after.value(key);
        let is_held = |(origin, value): &(KeySource, String)| {
            Some(value.as_str()) == end && self.holders(key).any(|owner| *owner == origin.owner)
        };
        let obstacle = self.plan.notes.iter().find(|note| match note {
            Note::Conflict { key: other, .. } => other == key,
            Note::Withheld(_, other) => other == key && !declared.iter().any(is_held),
            _ => false,
        });
        if obstacle.is_some() || !declared.iter().any(is_held) {
            let is_from =
                |claim: &&Claim<'_>| declared.iter().any(|(source, _)| source.owner == claim.source.owner);
            let (is_frozen, is_leaving) = (self.claims.iter().filter(is_from))
                .fold((false, true), |(frozen, leaving), claim| {
                    (frozen || claim.is_frozen, leaving && claim.left().is_some())
                });
            let wanted = declared.first().map(|(_, value)| value.clone());
            let account = KeyExplanation {
                wanted,
                origins: declared.into_iter().map(|declaration| declaration.0).collect(),
                ..account
            };
            return match obstacle {
                Some(note) => account.is(KeyState::Blocked, note),
                None if key.policy() == Policy::NeverWritten => {
                    account.is(KeyState::NotWritten, "only the kubelet knows it")
                }
                None if is_frozen => account.is(
                    KeyState::AwaitsReplacement,
                    "the node keeps the keys that it was made with, since its group replaces machines",
                ),
                None if is_leaving => account
                    .is(KeyState::NotWritten, "the node is leaving its source, which does not put it back"),
                None => account.is(KeyState::Blocked, "the node is left alone; its notes say why"),
            };
        }
        let (winners, losers): (Vec<_>, Vec<_>) = declared.into_iter().partition(is_held);
        let overridden = |origin, value| Overridden { origin, key: key.to_string(), value };
        let mut account = KeyExplanation {
            wanted: end.map(Into::into),
            arrival: if self.node.value(key) == end { KeyState::Arrived } else { KeyState::Pending },
            origins: winners.into_iter().map(|(origin, _)| origin).collect(),
            overrides: (losers.into_iter().filter(|(_, value)| Some(value.as_str()) != end))
                .map(|(origin, value)| overridden(Some(origin), value))
                .collect(),
            ..account
        };
        if let Some(change) =
            self.plan.changes.iter().find(|change| change.key == *key && change.action == KeyAction::TakeOver)
        {
            let earlier = change.from.clone().filter(|_| change.from != change.to);
            account.overrides.extend(earlier.map(|value| overridden(None, value)));
            return account.is(KeyState::Pending, "someone else put it there, and it is taken over");
        }
        let earlier = self.record.values().find_map(|owned_keys| owned_keys.was.get(key));
        account.overrides.extend(earlier.map(|value| overridden(None, value.clone())));
        account
    }

    fn undeclared(&self, key: &Key, account: KeyExplanation) -> KeyExplanation {
        let former = |owner: &Owner| KeySource { owner: owner.clone(), field: None };
        if let Some(change) = self.plan.changes.iter().find(|change| change.key == *key) {
            let account = KeyExplanation { origins: vec![former(&change.owner)], ..account };
            return match change.action {
                KeyAction::Release => {
                    account.is(KeyState::Foreign, "it is being released, and stays as it is")
                }
                KeyAction::Restore => KeyExplanation { wanted: change.to.clone(), ..account }
                    .is(KeyState::Pending, "it is no longer declared, and gets back the value that it had"),
                _ => account.is(KeyState::Removing, "it is no longer declared for this node"),
            };
        }
        let account = KeyExplanation { origins: self.holders(key).map(former).collect(), ..account };
        let Some(KeySource { owner, .. }) = account.origins.first().cloned() else {
            return match key.policy() {
                _ if account.key.starts_with(FACTS_PREFIX) => {
                    account.is(KeyState::Foreign, "the node agent reports it")
                }
                _ if self.node.value(key).is_some_and(|value| key.is_drain_mark(value)) => {
                    account.is(KeyState::Mark, "it keeps the node out of load balancers while it is drained")
                }
                Policy::Refused(why) => account.is(KeyState::Foreign, why),
                _ => account,
            };
        };
        if self.plan.notes.contains(&Note::Orphan(owner.clone())) {
            account.is(KeyState::Orphaned, Note::Orphan(owner))
        } else {
            account.is(KeyState::AwaitsReplacement, "it is no longer declared, and goes with the machine")
        }
    }

    fn mark(&self, key: &Key, account: KeyExplanation) -> KeyExplanation {
        let wanted = self.after.value(key);
        let arrival = match (self.node.value(key), wanted) {
            (Some(_), None) => KeyState::Removing,
            (value, _) if value != wanted => KeyState::Pending,
            _ => KeyState::Mark,
        };
        let group = self.plan.group.as_str();
        let is_sanitised = account.key == NODEGROUP && wanted.is_some_and(|value| value != group);
        let remark = match account.key.as_str() {
            NODEGROUP => "it names the node's group",
            keys::HOST => "it names the host of the node's machine",
            keys::SPREAD_DOMAIN => "it is the host's value of the setting that the node's group spreads by",
            JOIN => "it asks to join a group, and is never removed",
            REVISION => "it names the settings that the node registered with",
            _ if *key == Key::gate() => "it keeps pods off until the node is complete",
            _ if *key == Key::draining() => "it steers pods elsewhere, since this node is drained soon",
            _ => "nodeherd keeps its own records under this prefix",
        };
        let wanted = wanted.map(Into::into);
        let sanitised_from = is_sanitised.then(|| group.into());
        KeyExplanation { wanted, sanitised_from, ..account }.is(arrival, remark)
    }
}
