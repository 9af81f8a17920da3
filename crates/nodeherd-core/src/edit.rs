//! Changes to a cluster's stored state. Check the result with [`crate::validate`] before saving it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::cluster::{
    Cluster, ClusterState, Group, History, Lifecycle, Managed, NodeOperation, Released, Rule, Secret,
};
use crate::model::machine::{Leaving, ProviderScope};
use crate::model::machine_spec::{Bootstrap, Driver, cloud_credential};
use crate::model::name::{DEFAULT_MASTER, DEFAULT_WORKER, Name, Owner};
use crate::model::operation::{OperationSpec, Orders};
use crate::model::problem::{Kind, Problem};
use crate::model::scope::WriteScope;
use crate::model::spec::{ClusterSpec, Declared, GroupSpec, RuleSpec, blank_spec};
use crate::model::text::{digest, quoted};
use crate::operation::change_orders;

/// What an edit did to one object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EditOutcome {
    /// It is new.
    Created,
    /// It differs from what was stored.
    Updated,
    /// It is as it was.
    Unchanged,
    /// It is gone, or going.
    Deleted,
}

/// What is known of a cluster when it is registered.
#[derive(Debug, Clone)]
pub struct Registration {
    /// A fresh id.
    pub uuid: String,
    /// Its name.
    pub name: Name,
    /// The UID of its `kube-system` namespace.
    pub uid: String,
    /// The address of its API server.
    pub api_address: String,
    /// How to reach it.
    pub kubeconfig: Secret,
}

/// A new cluster in the default project, with its two default groups.
pub fn register(registration: Registration, now: Timestamp) -> ClusterState {
    let Registration { uuid, name, uid, api_address, kubeconfig } = registration;
    let cluster = Cluster {
        uuid,
        name,
        uid,
        project: Name::default_project(),
        api_address,
        spec: ClusterSpec::default(),
        generation: 0,
        last_group_id: 0,
        retired: BTreeSet::new(),
        listed_scopes: BTreeSet::new(),
        pools: BTreeMap::new(),
        capi: crate::model::capi::CapiRecord::default(),
        managed: Managed::default(),
        released: Released::default(),
        paused: BTreeSet::new(),
        resumed_at: None,
        recorded_pauses: BTreeSet::new(),
        operations: BTreeMap::new(),
        orders: BTreeMap::new(),
        holds: Vec::new(),
        made_by_command: BTreeSet::new(),
        named_at: None,
        last_change: None,
        recorded_change: None,
        other_author: None,
        created_at: now,
        updated_at: None,
    };
    let mut state = ClusterState {
        cluster,
        kubeconfig,
        credentials: BTreeMap::new(),
        machines: Arc::default(),
        groups: BTreeMap::new(),
        rules: Arc::default(),
        status: Arc::default(),
    };
    for name in [DEFAULT_MASTER, DEFAULT_WORKER].map(Name::fixed) {
        insert_group(&mut state, name.clone(), blank_spec(&name), Lifecycle::Implied, now);
    }
    state
}

/// Replaces the cluster's settings and moves it to `project`.
pub fn configure(state: &mut ClusterState, spec: ClusterSpec, project: Name, now: Timestamp) -> EditOutcome {
    if (&state.cluster.spec, &state.cluster.project) == (&spec, &project) {
        return EditOutcome::Unchanged;
    }
    state.advance();
    state.cluster = Cluster { spec, project, updated_at: Some(now), ..state.cluster.clone() };
    retry(state, &WriteScope::All, now);
    EditOutcome::Updated
}

/// Gives the groups in `scope` another try: ends their pauses after failed launches, and starts their drains that
/// have timed out anew. Only a request that concerns a group does this, so that no other hides its failure.
pub fn retry(state: &mut ClusterState, scope: &WriteScope, now: Timestamp) {
    for (_, pool) in state.cluster.pools.iter_mut().filter(|(group, _)| scope.includes_group(group)) {
        pool.backoff = None;
    }
    for machine in state.machines.clone().values().filter(|machine| scope.includes_group(&machine.group)) {
        let spec = state.groups.get(&machine.group).and_then(|group| group.valid_spec());
        let rollout = spec.map(|spec| spec.rollout.clone()).unwrap_or_default();
        let has_timed_out =
            |leaving: &Leaving| !leaving.is_drained && rollout.drain_timeout.end(leaving.since) <= now;
        if !rollout.force_drain && machine.leaving.as_ref().is_some_and(has_timed_out) {
            state.change_machine(&machine.name, |machine| {
                machine.leaving = machine.leaving.take().map(|leaving| Leaving { since: now, ..leaving });
            });
        }
    }
}

/// Adds a group whose name is free.
pub fn create_group(
    state: &mut ClusterState,
    name: Name,
    spec: GroupSpec,
    now: Timestamp,
) -> Result<(), Problem> {
    if let Some(group) = state.group(name.as_str()) {
        let state =
            if group.life == Lifecycle::Deleting { "is still being deleted" } else { "already exists" };
        let message = format!("a node group {} {state} in this cluster", quoted(name.as_str()));
        return Err(Problem::new(Kind::Invalid, message));
    }
    state.cluster.made_by_command.insert(name.clone());
    insert_group(state, name, spec, Lifecycle::Declared, now);
    Ok(())
}

/// Adds a group or replaces its spec. A group that is being deleted comes back.
pub fn put_group(state: &mut ClusterState, name: &Name, spec: GroupSpec, now: Timestamp) -> EditOutcome {
    state.cluster.capi.pruned.remove(name);
    let Some(old) = state.groups.get(name).cloned() else {
        insert_group(state, name.clone(), spec, Lifecycle::Declared, now);
        return EditOutcome::Created;
    };
    if old.spec == spec && old.life == Lifecycle::Declared {
        return EditOutcome::Unchanged;
    }
    let valid = spec.malformed_labels.is_empty();
    let group = Group {
        last_valid: old.valid_spec().filter(|_| !valid).cloned().map(Box::new),
        // A spec that is not in force must not make a default group disown its recorded keys.
        life: if valid { Lifecycle::Declared } else { old.life },
        spec,
        history: next_version(state, &old.history, now),
        ..Group::clone(&old)
    };
    state.cluster.retired.remove(&group.owner());
    // A size that new bounds have moved does not come back with the old bounds.
    let bounded = state.size_of(&group).filter(|_| state.autoscales(name, group.effective_spec()));
    if let Some((scale, size)) =
        state.cluster.pools.get_mut(name).and_then(|pool| pool.scale.as_mut()).zip(bounded)
    {
        scale.size = size;
    }
    state.groups.insert(name.clone(), Arc::new(group));
    retry(state, &WriteScope::of([old.owner()]), now);
    EditOutcome::Updated
}

/// Has a group count as changed until its machines have its new size. Its spec stays, so there is no revision.
pub(crate) fn note_resize(state: &mut ClusterState, name: &Name, now: Timestamp) {
    if let Some(old) = state.groups.get(name).cloned() {
        let history = next_version(state, &old.history, now);
        state.groups.insert(name.clone(), Arc::new(Group { history, ..Group::clone(&old) }));
    }
}

/// Takes in a file's group. A `nodeCount` there ends an earlier resize, unless the group is autoscaled.
fn declare_group(state: &mut ClusterState, name: &Name, spec: &GroupSpec, now: Timestamp) -> EditOutcome {
    state.cluster.made_by_command.remove(name);
    // A MachineDeployment holds its own size, which others may have changed.
    let is_in_ledger = state.scope_of(state.driver_of(name, spec)).is_some();
    let kept =
        state.groups.get(name).and_then(|group| group.effective_spec().node_count).filter(|_| is_in_ledger);
    let ends_resize = !is_in_ledger || (spec.node_count.is_some() && !state.autoscales(name, spec));
    let ended = state.cluster.pools.get_mut(name).and_then(|pool| pool.scale.take_if(|_| ends_resize));
    let outcome =
        put_group(state, name, GroupSpec { node_count: spec.node_count.or(kept), ..spec.clone() }, now);
    if outcome == EditOutcome::Unchanged
        && ended.zip(spec.node_count).is_some_and(|(scale, size)| scale.size != size)
    {
        note_resize(state, name, now);
        return EditOutcome::Updated;
    }
    outcome
}

/// Starts to delete a group.
pub fn delete_group(state: &mut ClusterState, name: &Name, now: Timestamp) -> Result<(), Problem> {
    if name.is_default_group() {
        return Err(Problem::new(
            Kind::Malformed,
            format!("{name} is a default group and cannot be deleted"),
        ));
    }
    retire(state, &Owner::Group(name.clone()), now);
    Ok(())
}

/// Stops a group's rollout where it is, or lets it go on.
pub fn set_paused(
    state: &mut ClusterState,
    group: &Group,
    is_paused: bool,
    now: Timestamp,
) -> Result<(), Problem> {
    if !is_paused {
        end_pause(state, &group.name, now);
    } else if state.capi_place(&group.name, group.effective_spec()).is_some() {
        let message = "Cluster API rolls its machines; set spec.paused on its MachineDeployment";
        return Err(Problem::new(Kind::Invalid, message).about(&group.owner()));
    } else {
        state.cluster.paused.insert(group.name.clone());
    }
    state.advance();
    Ok(())
}

/// Adds a rule or replaces its spec.
pub fn put_rule(state: &mut ClusterState, name: &Name, spec: RuleSpec, now: Timestamp) -> EditOutcome {
    let (history, outcome) = match state.rules.get(name).cloned() {
        Some(old) if old.spec == spec => return EditOutcome::Unchanged,
        Some(old) => (next_version(state, &old.history, now), EditOutcome::Updated),
        None => (first_version(state, now), EditOutcome::Created),
    };
    let rule = Rule { name: name.clone(), spec, history };
    state.cluster.retired.remove(&rule.owner());
    Arc::make_mut(&mut state.rules).insert(name.clone(), Arc::new(rule));
    outcome
}

/// Adds an operation or replaces its spec.
pub fn put_operation(
    state: &mut ClusterState,
    name: &Name,
    spec: OperationSpec,
    now: Timestamp,
) -> EditOutcome {
    let (history, outcome) = match state.cluster.operations.get(name).cloned() {
        Some(old) if old.spec == spec => return EditOutcome::Unchanged,
        Some(old) => (next_version(state, &old.history, now), EditOutcome::Updated),
        None => (first_version(state, now), EditOutcome::Created),
    };
    let operation = NodeOperation { name: name.clone(), spec, history };
    state.cluster.retired.remove(&operation.owner());
    state.cluster.operations.insert(name.clone(), Arc::new(operation));
    outcome
}

/// Has the keys and marks of `owner` taken off the Nodes, and deletes it if it is stored.
pub fn retire(state: &mut ClusterState, owner: &Owner, now: Timestamp) {
    match owner {
        Owner::Group(name) if name.is_default_group() => {
            let node_count = state.live_machines().any(|machine| machine.group == *name).then_some(0);
            // Its machines are found by its driver, so that stays until they are gone.
            let driver = node_count.and_then(|_| state.groups.get(name)?.effective_spec().driver.clone());
            state.cluster.pools.remove(name);
            let may_have_deployment = !state.capi_places().is_empty();
            put_group(state, name, GroupSpec { driver, node_count, ..blank_spec(name) }, now);
            state.cluster.capi.pruned.extend(may_have_deployment.then(|| name.clone()));
            return;
        }
        Owner::Group(name) => {
            if let Some(old) =
                state.groups.get(name).filter(|group| group.life != Lifecycle::Deleting).cloned()
            {
                // A deletion is meant to happen. It can be paused anew.
                end_pause(state, name, now);
                let history = next_version(state, &old.history, now);
                let group = Group { life: Lifecycle::Deleting, history, ..Group::clone(&old) };
                state.groups.insert(name.clone(), Arc::new(group));
            }
        }
        Owner::Rule(name) => drop(Arc::make_mut(&mut state.rules).remove(name)),
        Owner::Operation(name) => {
            state.cluster.operations.remove(name);
            change_orders(state, name, now, |orders| *orders = Orders { at: orders.at, ..Orders::default() });
        }
    }
    state.advance();
    state.cluster.retired.insert(owner.clone());
}

/// Takes in a file's groups and rules. The stored ones that it lacks are deleted if it `prunes` them.
pub fn declare(
    state: &mut ClusterState,
    objects: &[Declared],
    prunes: impl Fn(&Owner) -> bool,
    now: Timestamp,
) -> BTreeMap<Owner, EditOutcome> {
    let mut outcomes = BTreeMap::new();
    state.cluster.released.cluster = false;
    for object in objects {
        let outcome = match object {
            Declared::Group(name, spec) => declare_group(state, name, spec, now),
            Declared::Rule(name, spec) => put_rule(state, name, spec.clone(), now),
            Declared::Operation(name, spec) => put_operation(state, name, OperationSpec::clone(spec), now),
        };
        outcomes.insert(object.owner(), outcome);
    }
    let is_bare_default =
        |group: &Group| group.name.is_default_group() && group.spec == blank_spec(&group.name);
    let groups =
        state.groups.values().filter(|group| group.life != Lifecycle::Deleting && !is_bare_default(group));
    let stored = groups
        .map(|group| group.owner())
        .chain(state.owners().filter(|owner| !matches!(owner, Owner::Group(_))));
    for owner in stored.filter(|owner| prunes(owner) && !outcomes.contains_key(owner)).collect::<Vec<_>>() {
        retire(state, &owner, now);
        outcomes.insert(owner, EditOutcome::Deleted);
    }
    outcomes
}

/// The same cluster as it was registered, before anything was declared for it.
pub fn without_objects(state: &ClusterState, now: Timestamp) -> ClusterState {
    let Cluster { uuid, name, uid, api_address, .. } = state.cluster.clone();
    register(Registration { uuid, name, uid, api_address, kubeconfig: state.kubeconfig.clone() }, now)
}

/// Undoes all that edits have done to one group or rule since `before`.
pub fn take_back(state: &mut ClusterState, before: &ClusterState, owner: &Owner) {
    fn copy_entry<V: Clone>(to: &mut BTreeMap<Name, V>, from: &BTreeMap<Name, V>, name: &Name) {
        to.remove(name);
        to.extend(from.get(name).map(|value| (name.clone(), value.clone())));
    }
    fn copy_member<T: Ord + Clone>(to: &mut BTreeSet<T>, from: &BTreeSet<T>, member: &T) {
        to.remove(member);
        to.extend(from.get(member).cloned());
    }
    let old = &before.cluster;
    copy_member(&mut state.cluster.retired, &old.retired, owner);
    match owner {
        Owner::Rule(name) => copy_entry(Arc::make_mut(&mut state.rules), &before.rules, name),
        Owner::Operation(name) => {
            copy_entry(&mut state.cluster.operations, &old.operations, name);
            copy_entry(&mut state.cluster.orders, &old.orders, name);
        }
        Owner::Group(name) => {
            copy_entry(&mut state.groups, &before.groups, name);
            copy_entry(&mut state.cluster.pools, &old.pools, name);
            copy_member(&mut state.cluster.capi.pruned, &old.capi.pruned, name);
            copy_member(&mut state.cluster.made_by_command, &old.made_by_command, name);
            if old.paused.contains(name) {
                state.cluster.paused.insert(name.clone());
                state.cluster.resumed_at = old.resumed_at;
            }
            for machine in before.machines.values().filter(|machine| machine.group == *name) {
                state.change_machine(&machine.name, |edited| edited.leaving.clone_from(&machine.leaving));
            }
        }
    }
}

fn end_pause(state: &mut ClusterState, group: &Name, now: Timestamp) {
    if state.cluster.paused.remove(group) {
        state.cluster.resumed_at = Some(now);
    }
}

fn insert_group(state: &mut ClusterState, name: Name, spec: GroupSpec, life: Lifecycle, now: Timestamp) {
    state.cluster.pools.remove(&name);
    state.cluster.last_group_id += 1;
    let id = state.cluster.last_group_id;
    let uuid = derived_uuid(&format!("{}/{id}", state.cluster.uuid));
    let group = Group {
        id,
        uuid,
        name: name.clone(),
        spec,
        last_valid: None,
        life,
        history: first_version(state, now),
    };
    if group.in_force().is_some() {
        state.cluster.retired.remove(&group.owner());
    }
    state.groups.insert(name, Arc::new(group));
}

fn first_version(state: &mut ClusterState, now: Timestamp) -> History {
    History { version: 1, generation: state.advance(), created_at: now, updated_at: None }
}

fn next_version(state: &mut ClusterState, old: &History, now: Timestamp) -> History {
    History { version: old.version + 1, generation: state.advance(), updated_at: Some(now), ..*old }
}

/// An id in the form of a random UUID, made from a seed that already holds one.
fn derived_uuid(seed: &str) -> String {
    let d = digest(seed, 30);
    format!("{}-{}-4{}-8{}-{}", &d[..8], &d[8..12], &d[12..15], &d[15..18], &d[18..])
}

/// Drops the credentials that nothing needs any more.
pub fn drop_unused_credentials(state: &mut ClusterState) {
    if state.credentials.is_empty() {
        return;
    }
    let specs = || {
        state.groups.values().flat_map(|group| group.last_valid.as_deref().into_iter().chain([&group.spec]))
    };
    let drivers = specs().filter_map(|spec| spec.driver.as_ref()).chain([&state.cluster.spec.driver]);
    let joins = specs().filter_map(|spec| spec.bootstrap.as_ref()).chain([&state.cluster.spec.bootstrap]);
    let clouds = state.scopes().into_iter().filter_map(|scope| match scope {
        ProviderScope::Openstack(cloud) => Some(cloud_credential(&cloud)),
        ProviderScope::Lxd(_) => None,
    });
    let needed: BTreeSet<_> = drivers
        .filter_map(Driver::credential)
        .chain(joins.filter_map(Bootstrap::credential))
        .chain(clouds)
        .chain(state.cluster.capi.credentials())
        .collect();
    state.credentials.retain(|name, _| needed.contains(name));
}
