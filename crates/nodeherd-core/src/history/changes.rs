//! What a write changed, in the words of the audit log: objects and fields, never values.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::{definition_of, is_release};
use crate::hosts::{Fleet, Host};
use crate::model::cluster::ClusterState;
use crate::model::name::{Name, Owner};
use crate::operation::order_given;

/// What happened to something that is given by its fields, if anything did.
fn event(before: Option<&Value>, after: Option<&Value>) -> Option<String> {
    match (before, after) {
        (None, None) => None,
        (None, Some(_)) => Some("created".into()),
        (Some(_), None) => Some("deleted".into()),
        (Some(before), Some(after)) => {
            let fields =
                [before, after].into_iter().filter_map(Value::as_object).flat_map(|entries| entries.keys());
            let differing: BTreeSet<_> =
                fields.filter(|field| before[field] != after[field]).map(String::as_str).collect();
            (!differing.is_empty()).then(|| format!("changed {}", Vec::from_iter(differing).join(", ")))
        }
    }
}

/// A size is no secret, and is the one value that is given.
fn resize_of(before: &ClusterState, after: &ClusterState, name: &Name, revised: &[Owner]) -> Option<String> {
    let [old, new] = [before, after].map(|state| state.size_of(state.groups.get(name)?));
    let is_asked = match after.scale_of(name) {
        Some(scale) => scale.by.is_some() && Some(scale) != before.scale_of(name),
        None => before.scale_of(name).is_some() && !revised.contains(&Owner::Group(name.clone())),
    };
    let size = new.filter(|_| is_asked && old != new)?;
    Some(format!("group/{name} resized to {size}"))
}

/// What differs between two states of a cluster, of which `revised` are the groups and rules that do.
pub fn cluster_changes(
    before: Option<&ClusterState>,
    after: &ClusterState,
    revised: &[Owner],
) -> Vec<String> {
    let fields = |state: &ClusterState| {
        let mut fields = json!(state.cluster.spec);
        fields["project"] = json!(state.cluster.project);
        fields
    };
    let mut events = Vec::new();
    let has_changed = |old: &ClusterState| {
        (&old.cluster.spec, &old.cluster.project) != (&after.cluster.spec, &after.cluster.project)
    };
    if before.is_none_or(has_changed) {
        events.extend(event(before.map(fields).as_ref(), Some(&fields(after))));
    }
    if let Some(before) = before {
        let is_new = |(name, secret)| before.credentials.get(name) != Some(secret);
        if before.kubeconfig != after.kubeconfig || after.credentials.iter().any(is_new) {
            events.push("credentials replaced".into());
        }
        if after.cluster.released.cluster && !before.cluster.released.cluster {
            events.push("released".into());
        }
        events.extend(after.groups.keys().filter_map(|group| resize_of(before, after, group, revised)));
        let was = &before.cluster.paused;
        let is = &after.cluster.paused;
        events.extend(is.difference(was).map(|group| format!("group/{group} paused")));
        let resumed = was.difference(is).filter(|group| after.groups.contains_key(*group));
        events.extend(resumed.map(|group| format!("group/{group} resumed")));
        events.extend(
            after
                .cluster
                .operations
                .keys()
                .filter_map(|name| Some(format!("operation/{name} {}", order_given(before, after, name)?))),
        );
    }
    for owner in revised {
        let fields = |state: &ClusterState| definition_of(state, owner).map(|definition| definition.fields());
        let event = event(before.and_then(fields).as_ref(), fields(after).as_ref());
        let event = match event {
            Some(_) if is_release(before, after, owner) && fields(after).is_none() => Some("released".into()),
            Some(_) if is_release(before, after, owner) => Some("released some keys".into()),
            event => event,
        };
        events.extend(event.map(|event| format!("{owner} {event}")));
    }
    events.into_iter().map(|event| format!("cluster {}: {event}", after.cluster.name)).collect()
}

fn changes_in<K: Ord, V>(
    [before, after]: [&BTreeMap<K, Arc<V>>; 2],
    describe: impl Fn(&V) -> (String, Value),
) -> Vec<String> {
    let gone = before.keys().filter(|key| !after.contains_key(key));
    let changed = after.iter().filter(|(key, new)| !before.get(key).is_some_and(|old| Arc::ptr_eq(old, new)));
    let line = |key: &K| {
        let [old, new] = [before, after].map(|all| all.get(key).map(|item| describe(item)));
        let event =
            event(old.as_ref().map(|described| &described.1), new.as_ref().map(|described| &described.1))?;
        Some(format!("{}: {event}", new.or(old)?.0))
    };
    gone.chain(changed.map(|(key, _)| key)).filter_map(line).collect()
}

/// What differs between two states of the hosts, host groups and projects, besides their health.
pub fn fleet_changes(before: &Fleet, after: &Fleet) -> Vec<String> {
    let hosts = changes_in([&before.hosts, &after.hosts], |host| {
        let mut fields = json!(Host {
            offline: None,
            foreign_projects: Vec::new(),
            moves: Vec::new(),
            evacuated: BTreeSet::new(),
            ..host.clone()
        });
        fields["groups"] = json!(host.groups);
        (format!("host {}", host.name), fields)
    });
    let groups = changes_in([&before.groups, &after.groups], |group| {
        (format!("host group {}", group.name), json!({"name": group.name, "description": group.description}))
    });
    let projects = changes_in([&before.projects, &after.projects], |project| {
        (format!("project {}", project.name), json!(project))
    });
    [hosts, groups, projects].concat()
}
