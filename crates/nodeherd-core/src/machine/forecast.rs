//! What a change comes to for machines, once all its passes have run.

use super::decide::{DELETED, REMOVED, SURPLUS, is_current};
use super::group::{GroupGoal, GroupMachines, Health, MachineState};
use super::ledger::sync_ledger;
use super::metadata::MetadataEdit;
use super::{PlannerInput, Template};
use crate::model::cluster::ClusterState;
use crate::model::machine::Order;
use crate::model::name::Name;

/// What happens to a machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MachineFate {
    /// It is made.
    Create,
    /// It is drained and deleted, and another takes its place.
    Replace,
    /// It is drained and deleted.
    Delete,
    /// Its metadata changes in place.
    Update,
    /// It is left alone, although something is amiss.
    Keep,
}

/// Machines of one group that share a fate and a reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Forecast {
    /// The group.
    pub group: Name,
    /// What happens to them.
    pub fate: MachineFate,
    /// Why.
    pub reason: String,
    /// How many they are.
    pub count: usize,
    /// Their names, unless they are yet to be made.
    pub machines: Vec<String>,
}

struct ForecastBuilder<'a> {
    group: &'a GroupMachines<'a>,
    all: Vec<Forecast>,
}

impl ForecastBuilder<'_> {
    fn add(&mut self, fate: MachineFate, reason: &str, machine: Option<&str>, count: usize) {
        if !self.all.iter().any(|forecast| (forecast.fate, forecast.reason.as_str()) == (fate, reason))
            && count > 0
        {
            self.all.push(Forecast {
                group: self.group.name.clone(),
                fate,
                reason: reason.into(),
                count: 0,
                machines: Vec::new(),
            });
        }
        if let Some(entry) =
            self.all.iter_mut().find(|forecast| (forecast.fate, forecast.reason.as_str()) == (fate, reason))
        {
            entry.count += count;
            entry.machines.extend(machine.map(Into::into));
        }
    }

    fn one(&mut self, fate: MachineFate, reason: &str, member: &MachineState<'_>) {
        let needs_window = matches!(fate, MachineFate::Replace | MachineFate::Delete)
            && member.health == Health::Ready
            && !member.is_out();
        let proviso = match self.group.next_window {
            _ if member.is_paused() && fate != MachineFate::Keep => {
                "; it waits while its Node is paused".into()
            }
            Some(opening) if needs_window => {
                format!("; it waits for the next window, which opens at {opening:.0}")
            }
            _ => String::new(),
        };
        self.add(fate, &format!("{reason}{proviso}"), Some(member.machine.name.as_str()), 1);
    }
}

/// Why a machine goes whatever the size.
fn reason_to_replace<'v>(member: &'v MachineState<'_>) -> Option<&'v str> {
    let is_missing = member.listing.is_some() && member.observed.is_none() && member.machine.has_joined;
    let missing = is_missing.then_some("it has vanished");
    let removed = (member.machine.order == Some(Order::Remove)).then_some(REMOVED);
    removed.or(member.outdated).map(|(_, why)| why).or(member.failure()).or(missing)
}

impl PlannerInput<'_> {
    /// The machines to be made, replaced and deleted. `state` must have adopted the listings.
    pub fn forecast(&self, state: &ClusterState) -> Vec<Forecast> {
        let mut state = state.clone();
        let by_name = sync_ledger(&mut state, self);
        let mut all = Vec::new();
        for group in self.groups(&state, &by_name) {
            let mut forecasts = ForecastBuilder { group: &group, all: Vec::new() };
            let existing = || group.members.iter().filter(|member| !member.machine.is_tombstone());
            match &group.goal {
                GroupGoal::Unknown => existing().for_each(|member| {
                    forecasts.one(
                        MachineFate::Keep,
                        "its group is not declared here; --prune deletes it",
                        member,
                    );
                }),
                GroupGoal::Release => {
                    existing()
                        .for_each(|member| forecasts.one(MachineFate::Keep, "it is being released", member));
                }
                GroupGoal::Empty => {
                    existing().for_each(|member| forecasts.one(MachineFate::Delete, DELETED.1, member));
                }
                GroupGoal::Keep(template, size) => {
                    let spec = state.groups.get(&group.name).and_then(|group| group.in_force());
                    let size = size.or_else(|| Some(group.first_size(spec?) as usize)).unwrap_or(0);
                    self.forecast_group(&state, &group, template, size, &mut forecasts);
                }
            }
            for node in &group.orphan_nodes {
                forecasts.add(
                    MachineFate::Keep,
                    "it is a Node of this group, and no host or cloud shows its machine",
                    Some(&node.name),
                    1,
                );
            }
            forecasts.all.sort_by_key(|entry| entry.fate);
            all.extend(forecasts.all);
        }
        all
    }

    fn forecast_group(
        &self,
        state: &ClusterState,
        group: &GroupMachines<'_>,
        template: &Template,
        size: usize,
        forecasts: &mut ForecastBuilder<'_>,
    ) {
        let has_too_many_unhealthy = group.too_many_unhealthy(size).is_some();
        let members = |indexes: Vec<usize>| indexes.into_iter().filter_map(|index| group.members.get(index));
        let is_sound = |member: &MachineState<'_>| is_current(member) && reason_to_replace(member).is_none();
        let sound: Vec<_> = members(group.ranked_if_over(size, is_sound)).collect();
        let (surplus, kept) = sound.split_at(sound.len().saturating_sub(size));
        let mut lacking = size - kept.len();
        for member in surplus {
            forecasts.one(MachineFate::Delete, SURPLUS.1, member);
        }
        for member in kept {
            if member
                .observed
                .and_then(|seen| MetadataEdit::new(&template.metadata, &template.key_marks, seen))
                .is_some()
            {
                forecasts.one(MachineFate::Update, "its metadata differs", member);
            }
        }
        let flawed = |member: &MachineState<'_>| {
            !member.machine.is_tombstone() && (!member.stays() || reason_to_replace(member).is_some())
        };
        for member in members(group.ranked_if_over(lacking, flawed)).rev() {
            let reason = member
                .machine
                .leaving
                .as_ref()
                .map(|leaving| leaving.reason.as_str())
                .or_else(|| reason_to_replace(member));
            let is_held = has_too_many_unhealthy
                && member.stays()
                && member.machine.order.is_none()
                && member.outdated.is_none();
            match (lacking.checked_sub(1), reason_to_replace(member)) {
                (Some(_), _) if is_held => {
                    forecasts.one(
                        MachineFate::Keep,
                        "too many of the group are unhealthy to replace any",
                        member,
                    );
                }
                // Its drain is taken back.
                (Some(_), None)
                    if member.machine.leaving.as_ref().is_some_and(|leaving| !leaving.is_drained) => {}
                (Some(_), _) => forecasts.one(MachineFate::Replace, reason.unwrap_or_default(), member),
                (None, _) => forecasts.one(MachineFate::Delete, reason.unwrap_or_default(), member),
            }
            lacking = lacking.saturating_sub(1);
        }
        let obstacle =
            self.locations(state, template).err().map(|why| format!(", but none can be made yet: {why}"));
        let reason = format!("the group is smaller than its size{}", obstacle.unwrap_or_default());
        forecasts.add(
            MachineFate::Create,
            &reason,
            None,
            lacking.saturating_sub(group.schedulable_orphans()),
        );
    }
}
