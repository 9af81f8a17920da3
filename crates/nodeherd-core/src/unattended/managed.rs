//! Which stored objects come from a server's files, so that nothing else changes them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Declarations, Hazard};
use crate::cluster::{ClusterState, Life};
use crate::fleet::{Fleet, FleetObject, Host};
use crate::name::Owner;
use crate::plan::Summary;
use crate::problem::{Kind, Problem};

const REMEDY: &str = "is managed by the files of `serve -f`; change it there, or take it out of them first";

/// What a server's files have in one cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Managed {
    /// Whether they declare the cluster's own settings.
    pub cluster: bool,
    /// Their groups and rules.
    pub owners: BTreeSet<Owner>,
    /// Groups and rules that they no longer have, and that are still as they left them.
    pub dropped: BTreeSet<Owner>,
    /// The [`Declarations::digest`] of what is in force.
    pub digest: Option<String>,
}

impl ClusterState {
    /// Records that these declarations are in force.
    pub fn mark_managed(&mut self, declarations: &Declarations) {
        self.mark_dropped(declarations);
        let managed = &mut self.cluster.managed;
        managed.owners = declarations.objects.keys().cloned().collect();
        (managed.cluster, managed.digest) = (declarations.cluster.is_some(), Some(declarations.digest()));
        managed.dropped.retain(|_| !declarations.prunes);
    }

    /// Records only what the files no longer have. It can then be deleted or released by hand.
    pub fn mark_dropped(&mut self, declarations: &Declarations) {
        let old = std::mem::take(&mut self.cluster.managed);
        let all = old.owners.iter().chain(&old.dropped).filter(|owner| self.says_something(owner));
        let dropped = all.filter(|owner| !declarations.objects.contains_key(owner)).cloned().collect();
        let owners =
            old.owners.iter().chain(&old.dropped).filter(|owner| declarations.objects.contains_key(owner));
        self.cluster.managed = Managed {
            cluster: old.cluster && declarations.cluster.is_some(),
            owners: owners.cloned().collect(),
            dropped,
            digest: old.digest.clone(),
        };
    }

    fn says_something(&self, owner: &Owner) -> bool {
        match owner {
            Owner::Rule(name) => self.rules.contains_key(name),
            Owner::Group(name) => self.groups.get(name).is_some_and(|group| {
                group.life == Life::Declared
                    && !(name.is_default_group() && group.spec == crate::edit::blank_spec(name))
            }),
        }
    }

    /// Only what a file declares counts, so that a change of state, such as a pause, is free.
    fn agrees_on(&self, other: &Self, owner: &Owner) -> bool {
        match owner {
            Owner::Group(name) => {
                let [one, other] = [self, other].map(|it| it.groups.get(name).map(|it| (it.life, &it.spec)));
                one == other
            }
            Owner::Rule(name) => {
                self.rules.get(name).map(|it| &it.spec) == other.rules.get(name).map(|it| &it.spec)
            }
        }
    }

    /// Refuses a change by other means than the files to anything that they manage.
    pub fn check_managed(&self, after: &Self) -> Result<(), Problem> {
        let (cluster, managed) = (&self.cluster, &self.cluster.managed);
        if managed.cluster
            && (&cluster.spec, &cluster.project) != (&after.cluster.spec, &after.cluster.project)
        {
            return Err(Problem::new(Kind::Invalid, format!("cluster {} {REMEDY}", cluster.name)));
        }
        let changed = managed.owners.iter().find(|owner| !self.agrees_on(after, owner));
        changed.map_or(Ok(()), |owner| Err(Problem::new(Kind::Invalid, format!("it {REMEDY}")).about(owner)))
    }

    /// Refuses to let go of a cluster for which the files have anything.
    pub fn check_unmanaged(&self) -> Result<(), Problem> {
        let (name, managed) = (&self.cluster.name, &self.cluster.managed);
        if managed.cluster || !managed.owners.is_empty() {
            let message = format!(
                "cluster {name} is managed by the files of `serve -f`; stop that server, or take the cluster out of them first"
            );
            return Err(Problem::new(Kind::Invalid, message));
        }
        Ok(())
    }

    /// Records that whatever differs from `before` is now the business of whoever changed it.
    pub fn mark_edited(&mut self, before: &Self) {
        let mut managed = std::mem::take(&mut self.cluster.managed);
        for owners in [&mut managed.owners, &mut managed.dropped] {
            owners.retain(|owner| self.agrees_on(before, owner));
        }
        self.cluster.managed = managed;
    }
}

impl Fleet {
    /// Whether files have to wait with making the hosts `after`, for the sake of a cluster with this plan.
    ///
    /// A host that leaves a host group can roll machines, and once that is stored no plan would hold it.
    pub fn waits_for(&self, after: &Self, plan: Option<&Summary>, makes_machines: bool) -> bool {
        let Some(Summary { holds, .. }) = plan else {
            let stays = |id, host: &Host| {
                after.hosts.get(id).is_none_or(|it| host.groups.iter().all(|group| it.groups.contains(group)))
            };
            return makes_machines && !self.hosts.iter().all(|(id, host)| stays(id, host));
        };
        holds.iter().any(|hold| hold.hazard == Hazard::Rolls) && holds.iter().any(|hold| !hold.is_approved)
    }

    /// Refuses a change to the host groups and projects of a server's files. Hosts may come and go,
    /// since a file cannot name one before it is enrolled.
    pub fn check_managed(&self, after: &Self, managed: &[FleetObject]) -> Result<(), Problem> {
        for object in managed {
            let (what, name, is_same) = match object {
                FleetObject::Project(name, ..) => {
                    let [old, new] = [self, after].map(|it| {
                        it.projects
                            .get(name)
                            .map(|project| (&project.description, it.project_config(project)))
                    });
                    ("project", name, old == new)
                }
                FleetObject::HostGroup(name, ..) => {
                    let [old, new] = [self, after].map(|fleet| {
                        let (id, group) = fleet.group(name).ok()?;
                        let members = fleet.hosts.iter().filter(|(host_id, host)| {
                            host.groups.contains(&id)
                                && self.hosts.contains_key(host_id)
                                && after.hosts.contains_key(host_id)
                        });
                        Some((&group.description, members.map(|(_, host)| &host.name).collect::<Vec<_>>()))
                    });
                    ("host group", name, old == new)
                }
            };
            if !is_same {
                return Err(Problem::new(Kind::Invalid, format!("{what} {name} {REMEDY}")));
            }
        }
        Ok(())
    }
}
