//! Where each metadata key of a machine comes from, and whether it has arrived.

use super::metadata::{Entry, Metadata, MetadataEdit, key_mark};
use crate::machine::group::{GroupGoal, GroupMachines, MachineState};
use crate::machine::ledger::observed_by_name;
use crate::machine::{PlannerInput, Template};
use crate::model::cluster::ClusterState;
use crate::model::name::Owner;
use crate::plan::Note;
use crate::plan::explain::{KeyExplanation, KeySource, KeyState, Overridden};

impl PlannerInput<'_> {
    /// The metadata of the machine with this name. None if it is not on record.
    ///
    /// The values of other people's keys are left out: a cloud's metadata can hold secrets.
    pub fn explain_metadata(&self, state: &ClusterState, machine: &str) -> Option<Vec<KeyExplanation>> {
        let groups = self.groups(state, &observed_by_name(state, self.listings));
        let (group, member) = groups.iter().find_map(|group| {
            Some((group, group.members.iter().find(|member| member.machine.name.as_str() == machine)?))
        })?;
        let template = if let GroupGoal::Keep(template, _) = &group.goal { Some(&**template) } else { None };
        let mut accounts = template.map(|template| declared(state, template, member)).unwrap_or_default();
        let present = member.observed.iter().flat_map(|seen| &seen.metadata);
        let rest =
            present.filter(|(key, _)| template.is_none_or(|template| !template.metadata.contains_key(*key)));
        accounts.extend(rest.map(|(key, value)| undeclared(group, member, key, value)));
        let is_due =
            |account: &KeyExplanation| matches!(account.arrival, KeyState::Pending | KeyState::Removing);
        if state.cluster.paused.contains(&group.name) {
            for account in accounts.iter_mut().filter(|account| is_due(account)) {
                *account = account.clone().is(KeyState::Blocked, Note::GroupPaused(group.name.clone()));
            }
        }
        accounts.sort_by_key(|account| account.arrival);
        Some(accounts)
    }
}

fn is_ours(member: &MachineState<'_>, key: &str) -> bool {
    member.observed.is_some_and(|seen| seen.marks.keys.contains(&key_mark(key)))
}

/// Why the machine's metadata stays as it is, if it does.
fn why_frozen(member: &MachineState<'_>) -> Option<String> {
    let leaving = member.machine.leaving.as_ref().map(|leaving| leaving.reason.as_str());
    let why = leaving.or(member.failure()).or(member.outdated.map(|(_, why)| why))?;
    Some(format!("the machine keeps its metadata until it goes: {why}"))
}

fn declared(state: &ClusterState, template: &Template, member: &MachineState<'_>) -> Vec<KeyExplanation> {
    let Some(spec) = state.groups.get(&template.group).and_then(|group| group.in_force()) else {
        return Vec::new();
    };
    let Metadata { winners, collisions } = Metadata::new(spec, &state.technical_id());
    let origin = |entry: &Entry| {
        let field = entry.path.first()?.clone();
        Some(KeySource { owner: Owner::Group(template.group.clone()), field: Some(field) })
    };
    let account =
        |entry: &Entry| {
            let found = member.observed.and_then(|seen| seen.metadata.get(&entry.key));
            let has_arrived = found == Some(&entry.value);
            let losers = collisions.iter().filter(|(_, winner)| winner == entry).map(|(loser, _)| {
                Overridden { origin: origin(loser), key: loser.declared.clone(), value: loser.value.clone() }
            });
            let account = KeyExplanation {
                key: entry.key.clone(),
                value: found.filter(|_| has_arrived || is_ours(member, &entry.key)).cloned(),
                wanted: Some(entry.value.clone()),
                arrival: if has_arrived { KeyState::Arrived } else { KeyState::Pending },
                origins: origin(entry).into_iter().collect(),
                overrides: losers.collect(),
                sanitised_from: (entry.declared != entry.key).then(|| entry.declared.clone()),
                remark: entry.path.is_empty().then(|| "every machine of the cluster has it".into()),
            };
            match why_frozen(member) {
                _ if !template.metadata.contains_key(&entry.key) => KeyExplanation { value: None, ..account }
                    .is(KeyState::NotWritten, "to LXD an empty value is no entry"),
                _ if member.observed.is_none() => {
                    account.is(KeyState::Unknown, "the machine is not in its driver's list")
                }
                Some(why) if !has_arrived => account.is(KeyState::AwaitsReplacement, why),
                _ => account,
            }
        };
    winners.iter().map(account).collect()
}

fn undeclared(
    group: &GroupMachines<'_>,
    member: &MachineState<'_>,
    key: &String,
    value: &str,
) -> KeyExplanation {
    if !is_ours(member, key) {
        return KeyExplanation::foreign(key, None);
    }
    let origins = vec![KeySource { owner: Owner::Group(group.name.clone()), field: None }];
    let account = KeyExplanation { origins, ..KeyExplanation::foreign(key, Some(value)) };
    let (GroupGoal::Keep(template, _), Some(seen)) = (&group.goal, member.observed) else {
        return account.is(KeyState::Orphaned, "its group no longer keeps this machine");
    };
    let edit = MetadataEdit::new(&template.metadata, &template.key_marks, seen);
    match why_frozen(member) {
        _ if template.released.contains(key) => {
            account.is(KeyState::Foreign, "it is released, and stays as it is")
        }
        Some(why) => account.is(KeyState::AwaitsReplacement, why),
        None if edit.is_some_and(|edit| edit.remove.contains(key)) => {
            account.is(KeyState::Removing, "it is no longer declared")
        }
        None => account
            .is(KeyState::Foreign, "it stays, since removing it would take a namesake of someone else's too"),
    }
}
