//! A group's machines, each with its Node, its observed state and the verdicts on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::ledger::ObservedByName;
use super::user_data::log_of;
use super::{MachineListing, ObservedMachine, PlannerInput, Power, Template};
use crate::hosts::Id;
use crate::hosts::placement::Placement;
use crate::model::cluster::{ClusterState, Lifecycle};
use crate::model::disruption::{DisruptionReason, DrainPhase, DrainStatus};
use crate::model::machine::{HostOrRegion, Machine, Order, ProviderScope, Stage};
use crate::model::machine_spec::{Healing, Rollout, UnhealthyCondition};
use crate::model::name::{Name, Owner};
use crate::model::node::{Node, Readiness};
use crate::model::problem::Problem;
use crate::model::spec::GroupSpec;
use crate::model::timeout::Timeout;
use crate::model::window::next_opening;

/// How a machine is, from best to worst.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Ready,
    Booting,
    Unready,
    /// Its driver says that it is broken, and it never joined. That says nothing of the cluster.
    FailedBeforeJoin(String),
    Failed(String),
}

pub(super) struct MachineState<'a> {
    pub machine: Arc<Machine>,
    pub node: Option<&'a Node>,
    pub observed: Option<&'a ObservedMachine>,
    /// The latest listing, if that reached its host or region.
    pub listing: Option<&'a MachineListing>,
    pub health: Health,
    /// How its Node's drain stands, whatever that is for.
    pub drain: Option<&'a DrainStatus>,
    /// Whether a pod has lately kept its Node from being taken out.
    pub has_opted_out_pod: bool,
    /// Why it is to be replaced, although it may be healthy.
    pub outdated: Option<Cause<'static>>,
    /// Its failure domain, if its group spreads over hosts or their settings.
    pub domain: Option<String>,
}

/// Why a machine goes: the kind of reason, and the words for it.
pub(crate) type Cause<'a> = (DisruptionReason, &'a str);

impl MachineState<'_> {
    pub fn stays(&self) -> bool {
        self.machine.leaving.is_none()
    }

    pub fn is_paused(&self) -> bool {
        self.node.is_some_and(|node| node.paused)
    }

    /// Whether it takes pods.
    pub fn is_schedulable(&self) -> bool {
        self.health == Health::Ready
            && self.runs()
            && !self.is_out()
            && self.node.is_some_and(|node| !node.is_closed())
    }

    /// False if its driver says that it does not. A Node stays Ready for a while after its machine has stopped.
    pub fn runs(&self) -> bool {
        let Some(listing) = self.listing else { return true };
        // A listing can be older than the machine's start.
        let has_come_up_since = self
            .node
            .is_some_and(|node| node.readiness == Readiness::Ready && listing.at < node.readiness_since);
        self.observed.is_some_and(|seen| seen.power == Power::Running || has_come_up_since)
    }

    /// Whether we have taken its Node out, or are about to.
    pub fn is_out(&self) -> bool {
        self.node.is_some_and(Node::is_out)
            || self.drain.is_some_and(|drain| drain.phase == DrainPhase::Evicting)
    }

    /// How the drain for its deletion stands.
    pub fn removal(&self) -> Option<&DrainStatus> {
        self.drain.filter(|drain| drain.reason.is_removal() && !self.stays() && !self.machine.is_gone())
    }

    /// Whether another machine had better be chosen for this reason.
    pub fn is_reluctant(&self, reason: DisruptionReason) -> bool {
        let of_node = |node: &Node| node.is_in_operation() || node.opt_out(reason).is_some();
        self.node.is_some_and(of_node) || (self.has_opted_out_pod && reason.is_voluntary())
    }

    /// Whether nothing is lost with it. The ledger cannot tell of an adopted machine, but the Node of
    /// one that has served has had its condition change some time after it registered.
    pub fn has_never_served(&self) -> bool {
        let has_changed = |node: &Node| node.readiness_since.duration_since(node.created_at).as_mins() >= 1;
        !self.machine.has_joined && !self.node.is_some_and(has_changed)
    }

    pub fn failure(&self) -> Option<&str> {
        if let Health::FailedBeforeJoin(why) | Health::Failed(why) = &self.health { Some(why) } else { None }
    }
}

/// What is to become of a group's machines.
pub(super) enum GroupGoal {
    /// There are to be so many of this template. The size is unknown until the scope has been listed.
    Keep(Arc<Template>, Option<usize>),
    /// The group is being deleted.
    Empty,
    /// They run on, and stop being ours.
    Release,
    /// The group is not declared here, so they are left alone.
    Unknown,
}

/// One group, ready to be planned.
pub(super) struct GroupMachines<'a> {
    pub name: Name,
    pub goal: GroupGoal,
    pub rollout: Rollout,
    /// When its next window opens, unless one is open.
    pub next_window: Option<Timestamp>,
    pub members: Vec<MachineState<'a>>,
    /// Nodes that the group made, and whose machines no listing has shown.
    pub orphan_nodes: Vec<&'a Node>,
}

impl GroupMachines<'_> {
    /// Orphan Nodes that take pods. Their machines run somewhere, as on a host that is not enrolled again
    /// yet, so none is made in their place.
    pub fn schedulable_orphans(&self) -> usize {
        self.orphan_nodes
            .iter()
            .filter(|node| node.readiness == Readiness::Ready && !node.unschedulable)
            .count()
    }

    /// The size of a group that has never been given one: what it has, less the surge of a roll.
    pub fn found_size(&self) -> usize {
        let staying = || self.members.iter().filter(|member| member.stays());
        let all = staying().count();
        let old = staying().filter(|member| member.outdated.is_some()).count();
        let is_rolling = 0 < old && old < all;
        let fits = |size: &usize| size + self.rollout.budget(*size).0 >= all;
        let size = if is_rolling { (old.max(all - old)..all).find(fits).unwrap_or(all) } else { all };
        size + self.schedulable_orphans()
    }

    /// The size to go on with for a group that has none on record. A file's `nodeCount` does not undo what the
    /// autoscaler has done, even if the store is lost, so it counts only while there are no machines.
    pub fn first_size(&self, spec: &GroupSpec) -> u32 {
        let found = u32::try_from(self.found_size()).unwrap_or(u32::MAX);
        spec.bounded(spec.node_count.filter(|_| found == 0).unwrap_or(found))
    }
}

impl<'a> PlannerInput<'a> {
    /// The hosts that a template's machines may go to.
    pub(super) fn placement(&self, template: &Template) -> Result<Placement<'a>, Problem> {
        let (ProviderScope::Lxd(project) | ProviderScope::Openstack(project)) = &template.scope;
        let placement = Placement::new(self.fleet, self.fleet.project(project)?, &template.target, true)?;
        let fits = self.listings.get(&template.scope).and_then(|listing| listing.fits.get(&template.group));
        Ok(fits.map_or(placement, |fits| placement.knowing(fits)))
    }

    /// Every group that makes machines or has some.
    pub(super) fn groups(
        &self,
        state: &ClusterState,
        by_name: &ObservedByName<'a>,
    ) -> Vec<GroupMachines<'a>> {
        let mut machines: BTreeMap<&Name, Vec<&Arc<Machine>>> = BTreeMap::new();
        for machine in state.machines.values() {
            machines.entry(&machine.group).or_default().push(machine);
        }
        for group in state.groups.values() {
            if state.scope_of(state.driver_of(&group.name, group.effective_spec())).is_some() {
                machines.entry(&group.name).or_default();
            }
        }
        let is_ours = |node: &Node| node.owned.is_some() || node.is_gated();
        let unclaimed: Vec<_> = self
            .nodes
            .values()
            .filter(|node| is_ours(node) && !state.machines.contains_key(node.name.as_str()))
            .collect();
        let group = |(name, machines): (&Name, Vec<&Arc<Machine>>)| {
            let group = state.groups.get(name);
            let is_deleted = group.map_or_else(
                || state.cluster.retired.contains(&Owner::Group(name.clone())),
                |group| group.life == Lifecycle::Deleting,
            );
            // A default group that nobody has declared says nothing about machines made in its name.
            let declared = group.filter(|group| group.life == Lifecycle::Declared);
            let template = declared.and_then(|group| Template::new(state, group)).map(Arc::new);
            let valid = group.and_then(|group| group.valid_spec());
            let rollout = valid.map(|spec| spec.rollout.clone()).unwrap_or_default();
            let max_age = rollout.max_age.filter(|_| template.is_some());
            let members = self.members(&machines, template.as_deref(), max_age, by_name);
            let made =
                |node: &&Node| template.as_ref().is_some_and(|template| template.namer.made(&node.name));
            let orphan_nodes = unclaimed.iter().map(|node| **node).filter(made).collect();
            let goal = match template {
                _ if state.releases_machines_of(name) => GroupGoal::Release,
                Some(template) => GroupGoal::Keep(
                    template,
                    group.and_then(|group| state.size_of(group)).map(|size| size as usize),
                ),
                None if is_deleted => GroupGoal::Empty,
                None => GroupGoal::Unknown,
            };
            let next_window = next_opening(&rollout.windows, self.now);
            GroupMachines { name: name.clone(), goal, rollout, next_window, members, orphan_nodes }
        };
        // Nothing is done to the machines of a group that is not declared here, and a plan says so.
        let is_planned = |group: &GroupMachines<'_>| {
            let is_left_alone =
                matches!(group.goal, GroupGoal::Unknown) && group.members.iter().all(MachineState::stays);
            self.scope.includes_group(&group.name) || is_left_alone
        };
        machines.into_iter().map(group).filter(is_planned).collect()
    }

    fn members(
        &self,
        machines: &[&Arc<Machine>],
        template: Option<&Template>,
        max_age: Option<Timeout>,
        by_name: &ObservedByName<'a>,
    ) -> Vec<MachineState<'a>> {
        let placement = template.and_then(|template| self.placement(template).ok());
        let host = |id: Id| self.fleet.hosts.get(&id);
        let member = |machine: &&Arc<Machine>| {
            let node = self.nodes.get(machine.name.as_str()).copied();
            let observed =
                by_name.get(machine.name.as_str()).map(|(_, seen)| *seen).filter(|_| !machine.is_gone());
            let is_outside = || match (&machine.location, &machine.zone) {
                (HostOrRegion::Host(id), _) => {
                    placement.zip(host(*id)).is_some_and(|(placement, host)| !placement.targets(*id, host))
                }
                (_, zone) => template.zip(zone.as_ref()).is_some_and(|(template, zone)| {
                    !template.zones.is_empty() && !template.zones.contains(zone)
                }),
            };
            let outdated = match template {
                _ if machine.order == Some(Order::Replace) => {
                    Some((DisruptionReason::Replace, "its replacement was asked for"))
                }
                _ if matches!(machine.location, HostOrRegion::Host(id) if host(id).is_some_and(|host| host.draining)) => {
                    Some((DisruptionReason::Replace, "its host is being drained"))
                }
                _ if max_age.is_some_and(|age| age.end(machine.created_at) <= self.now) => {
                    Some((DisruptionReason::Expiry, "it is older than maxAge"))
                }
                Some(template) => template
                    .drift(&machine.revision, is_outside)
                    .or_else(|| {
                        let (stamp, owned) = template.stamp.as_ref().zip(node?.owned.as_ref())?;
                        (!owned.contains(stamp))
                            .then_some("its labels or taints have changed, and the strategy is replace")
                    })
                    .map(|why| (DisruptionReason::Drift, why)),
                None => None,
            };
            MachineState {
                machine: Arc::clone(machine),
                node,
                observed,
                listing: self
                    .listings
                    .get(&machine.scope)
                    .filter(|listing| listing.reached.contains(&machine.location)),
                health: health(machine, node, observed, template, self.now),
                drain: self.drains.by_node.get(machine.name.as_str()),
                has_opted_out_pod: self.drains.opted_out.contains(machine.name.as_str()),
                domain: template
                    .and_then(|template| self.fleet.domain_at(&template.spread, &machine.location)),
                outdated,
            }
        };
        machines.iter().map(member).collect()
    }
}

fn health(
    machine: &Machine,
    node: Option<&Node>,
    observed: Option<&ObservedMachine>,
    template: Option<&Template>,
    now: Timestamp,
) -> Health {
    let Healing { join_timeout, unready_timeout, conditions, .. } =
        template.map(|template| template.healing.clone()).unwrap_or_default();
    let is_young = !machine.has_joined && now < join_timeout.end(machine.created_at);
    let since = node.map(|node| node.readiness_since).or(machine.node_missing_since);
    let lasts = |unhealthy: &&UnhealthyCondition| {
        let mut present = node.iter().flat_map(|node| &node.conditions);
        present.any(|own| {
            own.kind == unhealthy.kind
                && own.status == unhealthy.status
                && unhealthy.timeout.end(own.since) <= now
        })
    };
    // An operation may take the Node down on purpose, and has a timeout of its own.
    let is_in_operation = node.is_some_and(Node::is_in_operation);
    if let Some(UnhealthyCondition { kind, status, timeout }) =
        conditions.iter().find(lasts).filter(|_| !is_in_operation && !machine.is_gone())
    {
        return Health::Failed(format!("its Node has had {kind}={status} for {timeout}"));
    }
    match (machine.stage, observed.map(|seen| &seen.power), node) {
        (Stage::Gone(_), ..) => Health::Failed("it has vanished".into()),
        _ if is_in_operation => Health::Ready,
        // Nova also says ERROR of a server that runs on after a failed migration.
        (_, _, Some(node)) if node.readiness == Readiness::Ready => {
            if node.is_gated() {
                Health::Booting
            } else {
                Health::Ready
            }
        }
        (_, Some(Power::Failed(why)), _) if machine.has_joined => Health::Failed(why.clone()),
        (_, Some(Power::Failed(why)), _) => Health::FailedBeforeJoin(why.clone()),
        _ if is_young => Health::Booting,
        _ if since.is_some_and(|since| now < unready_timeout.end(since)) => Health::Unready,
        (.., None) if machine.has_joined => {
            Health::Failed(format!("its Node has been missing for {unready_timeout}"))
        }
        (.., Some(_)) => Health::Failed(format!("its Node has not been Ready for {unready_timeout}")),
        (.., None) => {
            let log = log_of(template.map(|template| template.bootstrap.format).unwrap_or_default());
            Health::Failed(format!(
                "it did not join within {join_timeout} (a machine logs its join to {log})"
            ))
        }
    }
}
