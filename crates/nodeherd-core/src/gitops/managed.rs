//! Which stored objects come from a server's files, so that nothing else changes them.

use jiff::Timestamp;

use crate::change::Harm;
use crate::history::definition_of;
use crate::hosts::{Fleet, FleetObject};
use crate::input::Declarations;
use crate::model::cluster::{ClusterState, Lifecycle, Managed};
use crate::model::hold::{HazardKind, HoldReason, StoredHold};
use crate::model::name::Owner;
use crate::model::problem::{Kind, Problem};

const REMEDY: &str = "is managed by the files of `serve -f`; change it there, or take it out of them first";

/// Records that these declarations are in force, but for what is held.
pub fn mark_managed(state: &mut ClusterState, declarations: &Declarations, holds: Vec<StoredHold>) {
    mark_dropped(state, declarations);
    let managed = &mut state.cluster.managed;
    let is_held = |owner: &Owner| holds.iter().any(|hold| hold.object.as_ref() == Some(owner));
    managed.owners = declarations.objects.keys().cloned().collect();
    let sized = declarations.objects.iter().filter(|(_, declaration)| declaration.has_size);
    managed.sized = sized.map(|(owner, _)| owner.name().clone()).collect();
    managed.cluster = declarations.cluster.is_some();
    let replaced = managed.digest.replace(declarations.digest());
    if replaced != managed.digest && !managed.is_partial {
        managed.previous_digest = replaced;
    }
    managed.is_partial = !holds.is_empty();
    managed.follows_crds = declarations.follows_crds;
    managed
        .custom
        .retain(|owner, _| managed.dropped.contains(owner) || state.cluster.retired.contains(owner));
    managed
        .dropped
        .retain(|owner| !declarations.prunes || is_held(owner) || managed.custom.contains_key(owner));
    managed.custom.extend(declarations.custom.clone());
    state.cluster.holds = holds;
}

/// Records whether the files are refused as a whole. It says nothing of why, since tenants see it.
pub fn mark_refused(state: &mut ClusterState, is_refused: bool, now: Timestamp) {
    let cluster = &mut state.cluster;
    let is_refusal = |hold: &StoredHold| hold.reason == HoldReason::FilesRefused;
    let is_from_files = cluster.managed.cluster || !cluster.managed.owners.is_empty();
    if !is_refused {
        cluster.holds.retain(|hold| !is_refusal(hold));
    } else if is_from_files && !cluster.holds.iter().any(is_refusal) {
        let message = "the server's files are refused, and what was stored before stays in force".into();
        let reason = HoldReason::FilesRefused;
        cluster.holds.insert(0, StoredHold::new(None, reason, message, now));
    }
}

/// Records only what the files no longer have. It can then be deleted or released by hand.
pub fn mark_dropped(state: &mut ClusterState, declarations: &Declarations) {
    let old = std::mem::take(&mut state.cluster.managed);
    let all = old.owners.iter().chain(&old.dropped).filter(|owner| says_something(state, owner));
    let dropped = all.filter(|owner| !declarations.objects.contains_key(owner)).cloned().collect();
    let owners =
        old.owners.iter().chain(&old.dropped).filter(|owner| declarations.objects.contains_key(owner));
    state.cluster.managed = Managed {
        cluster: old.cluster && declarations.cluster.is_some(),
        owners: owners.cloned().collect(),
        sized: old.sized.clone(),
        dropped,
        digest: old.digest.clone(),
        is_partial: old.is_partial,
        previous_digest: old.previous_digest.clone(),
        follows_crds: old.follows_crds,
        custom: old.custom.clone(),
    };
}

fn says_something(state: &ClusterState, owner: &Owner) -> bool {
    match owner {
        Owner::Rule(name) => state.rules.contains_key(name),
        Owner::Operation(name) => state.cluster.operations.contains_key(name),
        Owner::Group(name) => state.groups.get(name).is_some_and(|group| {
            group.life == Lifecycle::Declared
                && !(name.is_default_group() && group.spec == crate::model::spec::blank_spec(name))
        }),
    }
}

/// Only what a file declares counts, so that a change of state, such as a pause, is free.
fn agrees_on(state: &ClusterState, other: &ClusterState, owner: &Owner) -> bool {
    match owner {
        Owner::Group(name) => {
            let is_same_size = !state.cluster.managed.sized.contains(name)
                || state.fixed_size(name) == other.fixed_size(name);
            let [one, other] =
                [state, other].map(|state| state.groups.get(name).map(|group| (group.life, &group.spec)));
            one == other && is_same_size
        }
        Owner::Operation(_) => definition_of(state, owner) == definition_of(other, owner),
        Owner::Rule(name) => {
            state.rules.get(name).map(|rule| &rule.spec) == other.rules.get(name).map(|rule| &rule.spec)
        }
    }
}

/// Refuses a change by other means than the files to anything that they manage.
pub fn check_managed(state: &ClusterState, after: &ClusterState) -> Result<(), Problem> {
    let cluster = &state.cluster;
    let managed = &state.cluster.managed;
    if managed.cluster && (&cluster.spec, &cluster.project) != (&after.cluster.spec, &after.cluster.project) {
        return Err(Problem::new(Kind::Invalid, format!("cluster {} {REMEDY}", cluster.name)));
    }
    let changed = managed.owners.iter().find(|owner| !agrees_on(state, after, owner));
    let remedy = |owner| {
        if managed.custom.contains_key(owner) {
            "is an object in the cluster's API; change it with kubectl"
        } else {
            REMEDY
        }
    };
    changed.map_or(Ok(()), |owner| {
        Err(Problem::new(Kind::Invalid, format!("it {}", remedy(owner))).about(owner))
    })
}

/// The refusal to release these groups and rules, or their keys, if one is an object in the cluster's API.
pub fn refusal_to_release<'a>(
    state: &ClusterState,
    owners: impl IntoIterator<Item = &'a Owner>,
) -> Option<Problem> {
    let managed = &state.cluster.managed;
    let owner = owners
        .into_iter()
        .find(|owner| managed.owners.contains(owner) && managed.custom.contains_key(owner))?;
    let message = "it is an object in the cluster's API, which would take its keys back; \
                pause its nodes with the annotation nodeherd.io/paused=true, take the key out or delete the object, and then release";
    Some(Problem::new(Kind::Invalid, message).about(owner))
}

/// Refuses to let go of a cluster for which the files have anything.
pub fn check_unmanaged(state: &ClusterState) -> Result<(), Problem> {
    let name = &state.cluster.name;
    let managed = &state.cluster.managed;
    if !managed.cluster
        && !managed.owners.is_empty()
        && managed.owners.iter().all(|owner| managed.custom.contains_key(owner))
    {
        let message =
            format!("cluster {name} has objects that `serve --crds` keeps in force; stop that server first");
        return Err(Problem::new(Kind::Invalid, message));
    }
    if managed.cluster || !managed.owners.is_empty() {
        let message = format!(
            "cluster {name} is managed by the files of `serve -f`; stop that server, or take the cluster out of them first"
        );
        return Err(Problem::new(Kind::Invalid, message));
    }
    Ok(())
}

/// Records that whatever differs from `before` is now the business of whoever changed it.
pub fn mark_edited(state: &mut ClusterState, before: &ClusterState) {
    let mut managed = state.cluster.managed.clone();
    for owners in [&mut managed.owners, &mut managed.dropped] {
        owners.retain(|owner| agrees_on(state, before, owner));
    }
    managed.custom.retain(|owner, _| agrees_on(state, before, owner));
    state.cluster.managed = managed;
    let mut holds = std::mem::take(&mut state.cluster.holds);
    holds.retain(|hold| hold.object.as_ref().is_none_or(|owner| agrees_on(state, before, owner)));
    state.cluster.holds = holds;
}

/// Whether files have to wait with a change of hosts that can move machines, for the sake of a cluster with these
/// hazards. With none, the cluster could not be planned.
///
/// A host that leaves a host group can roll machines, and once that is stored no plan would hold it.
pub fn host_changes_wait(harms: Option<&[Harm]>, makes_machines: bool) -> bool {
    let Some(harms) = harms else { return makes_machines };
    let rolling = || harms.iter().filter(|harm| harm.kind == HazardKind::Replace).map(|harm| &harm.owner);
    harms.iter().any(|harm| !harm.is_approved && rolling().any(|group| *group == harm.owner))
}

/// Refuses a change to the host groups and projects of a server's files. Hosts may come and go,
/// since a file cannot name one before it is enrolled.
pub fn check_managed_hosts(before: &Fleet, after: &Fleet, managed: &[FleetObject]) -> Result<(), Problem> {
    for object in managed {
        let (what, name, is_same) = match object {
            FleetObject::Project(name, ..) => {
                let [old, new] = [before, after].map(|fleet| {
                    fleet
                        .projects
                        .get(name)
                        .map(|project| (&project.description, fleet.project_config(project)))
                });
                ("project", name, old == new)
            }
            FleetObject::HostGroup(name, ..) => {
                let [old, new] = [before, after].map(|fleet| {
                    let (id, group) = fleet.group(name).ok()?;
                    let members = fleet.hosts.iter().filter(|(host_id, host)| {
                        host.groups.contains(&id)
                            && before.hosts.contains_key(host_id)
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
