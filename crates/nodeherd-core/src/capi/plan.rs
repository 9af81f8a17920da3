//! From what is declared and what is listed to the writes for each group.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::objects::CapiObject;
use super::render::DesiredDeployment;
use super::{CapiError, Listing, Listings, Resource, Write, forecast, status};
use crate::machine::{Forecast, MachineFate};
use crate::model::capi::{CapiRecord, ManagementNamespace};
use crate::model::cluster::{ClusterState, Lifecycle};
use crate::model::name::{Name, Owner};
use crate::model::scope::WriteScope;
use crate::model::spec::GroupSpec;
use crate::model::status::PoolStatus;
use crate::model::text::count;

/// What is to be done for one group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GroupPlan {
    /// In order. None may follow one that has failed.
    pub writes: Vec<Write>,
    /// How it stands before them.
    pub status: PoolStatus,
    /// What they come to.
    pub forecast: Vec<Forecast>,
    /// Why it cannot be planned as it is declared.
    pub refusal: Option<String>,
    /// Whether it has objects but is not declared here.
    pub is_orphan: bool,
}

/// What is to be done for a cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// Each group that has objects, or is to.
    pub groups: BTreeMap<Name, GroupPlan>,
    /// What must be stored before any write is sent.
    pub record: CapiRecord,
}

enum DeploymentGoal<'a> {
    Keep(Box<DesiredDeployment<'a>>),
    /// It has another driver now, so its objects go if no machine goes with them.
    Vacate,
    Delete,
    Leave,
    Release,
}

/// The objects that bear one group's marks. Two places can be one namespace, so each is here once.
#[derive(Default)]
pub(super) struct MarkedObjects<'a> {
    pub deployments: Vec<CapiObject<'a>>,
    pub templates: Vec<CapiObject<'a>>,
}

pub(super) struct Planner<'a> {
    pub state: &'a ClusterState,
    listings: &'a Listings,
    now: Timestamp,
    pub record: CapiRecord,
}

/// The groups that cannot be called converged, or gone, until the management clusters have been listed.
pub fn capi_groups(state: &ClusterState) -> BTreeSet<&Name> {
    let declared = (state.groups.values())
        .filter(|group| {
            group.life != Lifecycle::Implied
                && state.capi_place(&group.name, group.effective_spec()).is_some()
        })
        .map(|group| &group.name);
    let has_places = !state.capi_places().is_empty();
    let orphans = state.cluster.retired.iter().filter_map(|owner| match owner {
        Owner::Group(name) if has_places && !state.groups.contains_key(name) => Some(name),
        _ => None,
    });
    declared.chain(orphans).chain(state.cluster.capi.homes.keys()).chain(&state.cluster.capi.pruned).collect()
}

/// The status of a group whose objects have not been seen as they are now.
pub fn unlisted_pool(state: &ClusterState, group: &Name) -> PoolStatus {
    let PoolStatus { size, machines, ready, .. } = state.status.pools.get(group).cloned().unwrap_or_default();
    let activity = Some("listing its machines".into());
    PoolStatus { size, machines, ready, pending: 1, activity, ..PoolStatus::default() }
}

impl Plan {
    /// `listings` must hold each of [`ClusterState::capi_places`].
    pub fn new(state: &ClusterState, listings: &Listings, now: Timestamp) -> Self {
        let mut marked: BTreeMap<_, _> =
            capi_groups(state).into_iter().map(|name| (name.clone(), MarkedObjects::default())).collect();
        let mut uids = BTreeSet::new();
        for (place, listing) in
            listings.iter().filter_map(|(place, listed)| Some((place, listed.as_ref().ok()?)))
        {
            for seen in listing.all(place, Resource::Deployment).chain(listing.all(place, Resource::Template))
            {
                if let Some(group) = seen.group(&state.cluster.uid).filter(|_| uids.insert(seen.uid())) {
                    let MarkedObjects { deployments, templates } = marked.entry(group).or_default();
                    if seen.resource == Resource::Template { templates } else { deployments }.push(seen);
                }
            }
        }
        let mut planner = Planner { state, listings, now, record: state.cluster.capi.clone() };
        let groups =
            marked.iter().map(|(name, marked)| (name.clone(), planner.group(name, marked))).collect();
        Self { groups, record: planner.record }
    }

    /// Leaves out the groups that are outside `scope`.
    #[must_use]
    pub fn limited_to(mut self, scope: &WriteScope) -> Self {
        self.groups.retain(|name, group| group.is_orphan || scope.includes_group(name));
        self
    }
}

pub(super) fn refused(why: String, status: PoolStatus) -> GroupPlan {
    let status = PoolStatus { pending: status.pending.max(1), stuck: Some(why.clone()), ..status };
    GroupPlan { status, refusal: Some(why), ..GroupPlan::default() }
}

impl<'a> Planner<'a> {
    fn goal(&self, name: &Name) -> DeploymentGoal<'a> {
        let state = self.state;
        if state.releases_machines_of(name) {
            return DeploymentGoal::Release;
        }
        let Some(group) = state.groups.get(name) else {
            return if state.cluster.retired.contains(&Owner::Group(name.clone())) {
                DeploymentGoal::Delete
            } else {
                DeploymentGoal::Leave
            };
        };
        // Deleting a namesake that never was this driver's must not take the machines of another.
        let is_ours =
            state.capi_place(name, group.effective_spec()).is_some() || self.record.homes.contains_key(name);
        match group.life {
            _ if self.record.pruned.contains(name) => DeploymentGoal::Delete,
            Lifecycle::Deleting if is_ours => DeploymentGoal::Delete,
            Lifecycle::Declared
                if group.in_force().is_some_and(|spec| !state.has_lost_user_data(name, spec)) =>
            {
                DesiredDeployment::new(state, group)
                    .map_or(DeploymentGoal::Vacate, |wanted| DeploymentGoal::Keep(Box::new(wanted)))
            }
            _ => DeploymentGoal::Leave,
        }
    }

    pub(super) fn listing(
        &self,
        place: &ManagementNamespace,
    ) -> Result<(&'a ManagementNamespace, &'a Listing), CapiError> {
        let Some((place, listing)) = self.listings.get_key_value(place) else {
            return Err(CapiError {
                message: "its management cluster is yet to be listed".into(),
                is_transient: true,
            });
        };
        Ok((place, listing.as_ref().map_err(Clone::clone)?))
    }

    fn group(&mut self, name: &Name, marked: &MarkedObjects<'a>) -> GroupPlan {
        let planned = match self.goal(name) {
            DeploymentGoal::Keep(wanted) => self.keep(&wanted, marked),
            DeploymentGoal::Vacate => self.delete(name, marked, false),
            DeploymentGoal::Delete => self.delete(name, marked, true),
            DeploymentGoal::Release => self.release(name, marked),
            DeploymentGoal::Leave => Ok(self.leave(name, marked)),
        };
        let mut plan = planned.unwrap_or_else(|failure| {
            let mut status = unlisted_pool(self.state, name);
            failure.mark(&mut status);
            GroupPlan { status, refusal: Some(failure.message), ..GroupPlan::default() }
        });
        if let Some(first) = plan.writes.first() {
            plan.status.pending += plan.writes.len();
            plan.status.activity = Some(format!("about to {first}"));
            plan.status.fault = None;
            plan.status.stuck = None;
        }
        plan
    }

    pub(super) fn status(&self, name: &Name, deployment: CapiObject<'_>, size: Option<usize>) -> PoolStatus {
        let default = GroupSpec::default();
        let group = self.state.groups.get(name);
        status::of(deployment, size, group.and_then(|group| group.valid_spec()).unwrap_or(&default), self.now)
    }

    fn leave(&self, name: &Name, marked: &MarkedObjects<'_>) -> GroupPlan {
        let is_unknown = self.state.groups.get(name).is_none_or(|group| group.life == Lifecycle::Implied);
        let mut plan = GroupPlan::default();
        for seen in marked
            .deployments
            .iter()
            .chain(marked.templates.first().filter(|_| marked.deployments.is_empty()))
        {
            plan.is_orphan = is_unknown;
            plan.status.machines += seen.machine_count();
            let reason = format!("the group of {seen} is not declared here; --prune deletes it");
            plan.forecast.extend(is_unknown.then(|| forecast::whole(name, MachineFate::Keep, reason, *seen)));
        }
        plan
    }

    fn delete(
        &mut self,
        name: &Name,
        marked: &MarkedObjects<'a>,
        with_machines: bool,
    ) -> Result<GroupPlan, CapiError> {
        let declared =
            self.state.groups.get(name).and_then(|group| self.state.capi_place(name, group.effective_spec()));
        match self.record.homes.get(name).or(declared.as_ref()) {
            Some(place) => drop(self.listing(place)?),
            // Only the objects themselves could say where an orphan is.
            None if with_machines => {
                self.listings.keys().try_for_each(|place| self.listing(place).map(drop))?;
            }
            None => {}
        }
        self.record.resizes.remove(name);
        Ok(self.clear(name, marked, with_machines).unwrap_or_else(|| {
            self.record.homes.remove(name);
            self.record.pruned.remove(name);
            GroupPlan::default()
        }))
    }

    /// Deletes deployments, and their templates once they are gone. None if nothing is left to delete.
    pub(super) fn clear(
        &mut self,
        name: &Name,
        marked: &MarkedObjects<'_>,
        with_machines: bool,
    ) -> Option<GroupPlan> {
        let Some(&first) = marked.deployments.first() else {
            // The garbage collector takes a MachineSet some time after its deployment. To call the group gone
            // meanwhile would leave the set's template behind for good.
            if let Some(set) = marked.templates.iter().find_map(|template| template.leftover_machine_set()) {
                self.record.homes.insert(name.clone(), set.place.clone());
                let activity = Some(format!("waiting for {set} to be deleted"));
                let status = PoolStatus { pending: 1, activity, ..PoolStatus::default() };
                return Some(GroupPlan { status, ..GroupPlan::default() });
            }
            let unused = marked.templates.iter().filter(|object| !object.is_in_use() && !object.is_leaving());
            let writes: Vec<_> = unused.map(|template| template.delete()).collect();
            self.record.homes.insert(name.clone(), writes.first()?.place.clone());
            return Some(GroupPlan { writes, ..GroupPlan::default() });
        };
        let mut plan = GroupPlan { status: self.status(name, first, None), ..GroupPlan::default() };
        for &deployment in &marked.deployments {
            let entry =
                forecast::whole(name, MachineFate::Delete, format!("{deployment} is deleted"), deployment);
            if entry.count > 0 && !with_machines {
                let why = format!(
                    "{deployment} has {}, so the driver, its namespace and its cluster name cannot change; \
                     resize the group to 0 first, or make a new group",
                    count(entry.count, "machine")
                );
                return Some(refused(why, plan.status));
            }
            if !deployment.is_leaving() {
                plan.forecast.push(Forecast {
                    fate: if entry.count > 0 { MachineFate::Delete } else { MachineFate::Update },
                    ..entry
                });
                plan.writes.extend(status::hold(deployment.cluster()).is_none().then(|| deployment.delete()));
            }
        }
        self.record.homes.insert(name.clone(), first.place.clone());
        Some(plan)
    }
}
