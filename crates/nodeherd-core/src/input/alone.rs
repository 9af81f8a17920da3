//! Checking an input as a whole, with no store and no cluster.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Input, MemberInput, duplicates, locate};
use crate::edit::{self, Registration};
use crate::hosts::{Fleet, FleetObject, GroupEdit};
use crate::model::cluster::{ClusterState, Secret};
use crate::model::name::Name;
use crate::model::problem::{Kind, Located, Problem};
use crate::validate;

impl Input {
    /// The problems that the objects would have if nothing else were stored. Those that a stored
    /// object could mend, such as a group or a cluster that is not declared, are only warnings.
    pub fn check_alone(&self) -> Vec<Located> {
        let only = if let [only] = &self.clusters[..] { Some(&only.name) } else { None };
        let mut by_cluster: BTreeMap<_, Vec<&MemberInput>> = BTreeMap::new();
        for member in &self.members {
            by_cluster.entry(member.cluster.as_ref().or(only)).or_default().push(member);
        }
        let mut problems = self.check_fleet();
        for (name, members) in by_cluster {
            let mut state = blank_cluster();
            let cluster = self.clusters.iter().find(|cluster| Some(&cluster.name) == name);
            state.cluster.spec = cluster.map(|cluster| cluster.spec.clone()).unwrap_or_default();
            let objects: Vec<_> = members.iter().map(|member| member.declared.clone()).collect();
            edit::declare(&mut state, &objects, |_| false, Timestamp::UNIX_EPOCH);
            trust_credentials(&mut state);
            let certain = validate::among(&objects);
            let soften = |problem: Problem| {
                let is_settled =
                    cluster.is_some() && problem.path.first().is_none_or(|field| field != "groups");
                if is_settled || certain.contains(&problem) {
                    problem
                } else {
                    Problem { kind: Kind::Warning, ..problem }
                }
            };
            problems.extend(duplicates(&members));
            problems.extend(locate(&members, validate::together(&state).into_iter().map(soften).collect()));
        }
        problems
    }

    /// Hosts, and the host groups that projects name, are taken on trust.
    fn check_fleet(&self) -> Vec<Located> {
        let mut fleet = Fleet::default();
        let mut objects = self.fleet.clone();
        let mut named = BTreeSet::new();
        for (_, object) in &mut objects {
            match object {
                FleetObject::HostGroup(_, _, members) => members.clear(),
                FleetObject::Project(_, _, config) => {
                    let groups = config.get("restricted.cluster.groups");
                    named.extend(
                        groups.iter().flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()),
                    );
                }
            }
        }
        for name in named {
            fleet.add_group(&name, GroupEdit::default()).ok();
        }
        fleet.declare(&objects).err().unwrap_or_default()
    }
}

/// A credential is in a file that is not opened here, or is stored.
fn trust_credentials(state: &mut ClusterState) {
    let needs = state.groups_in_force().flat_map(|(group, spec)| {
        [state.driver_of(&group.name, spec).credential(), state.bootstrap_of(spec).credential()]
    });
    state.credentials = needs.flatten().map(|name| (name, Secret::new("trusted"))).collect();
}

fn blank_cluster() -> ClusterState {
    let (uuid, uid, api_address) = Default::default();
    let registration =
        Registration { uuid, name: Name::fixed("files"), uid, api_address, kubeconfig: Secret::new("") };
    edit::register(registration, Timestamp::UNIX_EPOCH)
}
