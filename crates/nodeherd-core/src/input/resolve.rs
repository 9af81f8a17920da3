//! Which cluster each object is for, and what each cluster's stored state becomes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{ClusterInput, Declarations, Input, MemberInput, Proposal, duplicates, locate, no_objects};
use crate::edit::{self, EditOutcome, Registration};
use crate::hosts::Fleet;
use crate::model::access::{Caller, Grant};
use crate::model::cluster::ClusterState;
use crate::model::name::{Name, Owner};
use crate::model::problem::{Kind, Located, Problem};
use crate::model::text::{closest, digest, quoted};
use crate::validate;

/// What a kubeconfig leads to.
#[derive(Debug, Clone)]
pub struct Probe {
    /// The cluster, named after the kubeconfig's context. Its `uid` is empty if it did not answer.
    pub registration: Registration,
    /// Why it did not answer.
    pub error: Option<String>,
}

/// The probes of an input's kubeconfigs.
#[derive(Debug, Clone, Default)]
pub struct Probes {
    /// That of the default kubeconfig.
    pub default: Option<Probe>,
    /// Those of `Cluster` objects, by name.
    pub named: BTreeMap<Name, Probe>,
    /// Whether the default kubeconfig replaces a stored one. A server does not take a user's, which
    /// may expire within the hour.
    pub refresh: bool,
}

/// The proposals for all clusters of an input. They hold only if no problem is an error.
#[derive(Debug, Clone, Default)]
pub struct Resolution {
    /// The proposals, by cluster.
    pub proposals: BTreeMap<Name, Proposal>,
    /// Errors and warnings.
    pub problems: Vec<Located>,
}

impl Resolution {
    /// A hash of what is stored for these clusters.
    pub fn fingerprint(&self) -> String {
        let stored =
            self.proposals.values().map(|proposal| proposal.before.as_ref().map(|state| state.fingerprint()));
        digest(&stored.map(Option::unwrap_or_default).collect::<Vec<_>>().join(","), 32)
    }
}

struct Resolver<'a> {
    stored: &'a [Arc<ClusterState>],
    now: Timestamp,
    resolution: Resolution,
}

impl Input {
    /// Works out the end state of each cluster named, and checks it.
    pub fn resolve(&self, stored: &[Arc<ClusterState>], probes: &Probes, now: Timestamp) -> Resolution {
        let mut resolver = Resolver { stored, now, resolution: Resolution::default() };
        if self.clusters.is_empty() && self.members.is_empty() && self.custom.is_none() {
            resolver
                .resolution
                .problems
                .extend(self.fleet.is_empty().then(|| (None, no_objects(self.prune))));
            return resolver.resolution;
        }
        for cluster in &self.clusters {
            resolver.declare_cluster(cluster, probes);
        }
        let default = resolver.default_cluster(self, probes);
        // Else a stray flag would send the files' groups elsewhere, and prune their own cluster bare.
        if let Some(name) =
            default.as_ref().filter(|name| !self.clusters.iter().any(|cluster| cluster.name == **name))
            && let Some((declared, member)) =
                self.clusters.first().zip(self.members.iter().find(|member| member.cluster.is_none()))
        {
            let message = format!(
                "the files declare cluster {}, but the command is for {name}; drop the flag, or set `cluster`",
                declared.name
            );
            resolver.refuse(Some(member.index), &[], message);
        }
        let mut by_cluster: BTreeMap<Name, Vec<&MemberInput>> = BTreeMap::new();
        if self.custom.is_some() {
            by_cluster.extend(default.clone().map(|name| (name, Vec::new())));
        }
        for member in &self.members {
            match member.cluster.as_ref().or(default.as_ref()) {
                Some(name) if resolver.open(name, Some(member.index)) => {
                    by_cluster.entry(name.clone()).or_default().push(member);
                }
                Some(_) => {}
                None if probes.default.is_some() || self.default_cluster.is_some() => {}
                None => resolver.refuse(
                    Some(member.index),
                    &[],
                    "it is for no cluster; pass --kubeconfig or --cluster, or set `cluster`",
                ),
            }
        }
        let is_used = |name: &Name| {
            by_cluster.contains_key(name) || self.clusters.iter().any(|cluster| cluster.name == *name)
        };
        if let Some(unused) =
            default.as_ref().filter(|name| !is_used(name) && resolver.resolution.problems.is_empty())
        {
            resolver.refuse(
                None,
                &[],
                format!("the command is for cluster {unused}, but every object names another"),
            );
        }

        let Resolution { mut proposals, mut problems } = resolver.resolution;
        for (name, proposal) in &mut proposals {
            let members = by_cluster.remove(name).unwrap_or_default();
            let objects: Vec<_> = members.iter().map(|member| member.declared.clone()).collect();
            let stored = proposal.before.clone();

            let prunes =
                |owner: &Owner| stored.as_ref().is_some_and(|stored| self.prunes_stored(stored, owner));
            proposal.outcomes = edit::declare(&mut proposal.after, &objects, prunes, now);
            if proposal.outcome == EditOutcome::Updated {
                proposal.name_machine_groups();
            }
            let declared =
                self.clusters.iter().filter(|cluster| cluster.name == *name).map(|cluster| cluster.index);
            let own: Vec<_> = declared.chain(members.iter().map(|member| member.index)).collect();
            problems.extend(self.store_credentials(&own, &mut proposal.after));
            proposal.declarations = Some(Declarations::new(self, name, &members));
            if let Some(custom) = self.custom.as_ref().filter(|_| default.as_ref() == Some(name)) {
                proposal.take_in_custom(custom);
                problems.extend(locate(&members, custom.misplaced(name)));
            }
            problems.extend(duplicates(&members));
            problems.extend(locate(&members, validate::together(&proposal.after)));
        }
        Resolution { proposals, problems }
    }

    /// A source prunes only what it declared.
    fn prunes_stored(&self, stored: &ClusterState, owner: &Owner) -> bool {
        let managed = &stored.cluster.managed;
        let definition = managed.custom.get(owner);
        if self.is_served {
            return (managed.owners.contains(owner) || managed.dropped.contains(owner))
                && self.prunes(owner, definition);
        }
        let is_from_command =
            matches!(owner, Owner::Group(name) if stored.cluster.made_by_command.contains(name));
        self.may_prune(owner)
            && !is_from_command
            && definition.is_some() == self.compared.contains_key(&stored.cluster.name)
    }

    /// Whether a command's prune reaches this kind of object.
    pub fn may_prune(&self, owner: &Owner) -> bool {
        self.prune && !(self.spares_operations && matches!(owner, Owner::Operation(_)))
    }

    /// The problems with the operations of a resolution. `refusal` is why none may be declared here, if none may.
    pub fn check_operations(
        &self,
        resolution: &Resolution,
        caller: &Caller,
        refusal: Option<&str>,
    ) -> Vec<Located> {
        let of_cluster = |(name, proposal): (&Name, &Proposal)| {
            self.locate(
                name,
                validate::operation::change(proposal.before.as_deref(), &proposal.after, caller, refusal),
            )
        };
        resolution.proposals.iter().flat_map(of_cluster).collect()
    }

    /// The proposal for a cluster that no object is for, and whose machines the input's host groups may reach.
    pub fn bystander(&self, stored: &Arc<ClusterState>) -> Proposal {
        let declarations = Some(Declarations::new(self, &stored.cluster.name, &[]));
        let mut proposal =
            Proposal { declarations, ..Proposal::of_edit(stored.clone(), ClusterState::clone(stored), []) };
        proposal.name_machine_groups();
        proposal
    }

    /// Gives a cluster the credentials of the objects at these places.
    fn store_credentials(&self, objects: &[usize], state: &mut ClusterState) -> Vec<Located> {
        let mut given = BTreeMap::new();
        let mut problems = Vec::new();
        for (index, credential) in self.credentials.iter().filter(|(index, _)| objects.contains(index)) {
            let Some(secret) = &credential.secret else { continue };
            if given.insert(credential.name.clone(), secret.clone()).is_some_and(|other| other != *secret) {
                let message = format!(
                    "another object gives {} a different credential; keep one",
                    quoted(&credential.name)
                );
                problems.push((Some(*index), Problem::new(Kind::Invalid, message)));
            }
        }
        state.credentials.extend(given);
        problems
    }

    /// The problems of a resolution that depend on the caller and on the hosts as this input leaves them.
    pub fn check_machines(&self, resolution: &Resolution, fleet: &Fleet, caller: &Caller) -> Vec<Located> {
        let of_cluster = |(name, proposal): (&Name, &Proposal)| {
            let check = |caller: &Caller| {
                validate::machines::change(proposal.before.as_deref(), &proposal.after, fleet, caller)
            };
            let mut problems = check(caller);

            if let Some(custom) =
                proposal.declarations.as_ref().map(|files| &files.custom).filter(|custom| !custom.is_empty())
            {
                // Whoever may write these objects has a tenant's powers.
                let grant = Grant { project: Some(proposal.after.cluster.project.clone()), read_only: false };
                let of_tenant = check(&Caller { grant, ..caller.clone() });
                problems.extend(of_tenant.into_iter().filter(|problem| {
                    problem.owner.as_ref().is_some_and(|owner| custom.contains_key(owner))
                }));
            }
            self.locate(name, problems)
        };
        resolution.proposals.iter().flat_map(of_cluster).collect()
    }
}

impl Resolver<'_> {
    fn refuse(&mut self, index: Option<usize>, path: &[&str], message: impl std::fmt::Display) {
        self.resolution.problems.push((index, Problem::new(Kind::Invalid, message).at(path)));
    }

    fn find(&self, is: impl Fn(&ClusterState) -> bool) -> Option<&ClusterState> {
        let proposed = self.resolution.proposals.values().map(|proposal| &proposal.after);
        proposed.chain(self.stored.iter().map(Arc::as_ref)).find(|state| is(state))
    }

    /// The name under which the probed cluster is already known.
    fn known_as(&self, probe: &Probe) -> Option<Name> {
        let seen = &probe.registration;
        let same = |state: &ClusterState| match seen.uid.as_str() {
            "" => state.cluster.api_address == seen.api_address,
            uid => state.cluster.uid == uid,
        };
        self.find(same).map(|state| state.cluster.name.clone())
    }

    /// Starts the proposal for a registered cluster.
    fn open(&mut self, name: &Name, index: Option<usize>) -> bool {
        if self.resolution.proposals.contains_key(name) {
            return true;
        }
        let Some(before) = self.stored.iter().find(|state| state.cluster.name == *name) else {
            let proposed = self.resolution.proposals.keys();
            let names: Vec<_> = proposed
                .chain(self.stored.iter().map(|state| &state.cluster.name))
                .map(Name::as_str)
                .collect();
            let remedy = match closest(name.as_str(), names) {
                Some(other) => format!("did you mean {other}?"),
                None => "register it with `nodeherd cluster add` or a Cluster object, or leave `cluster` out"
                    .into(),
            };
            self.refuse(
                index,
                &["cluster"],
                format!("cluster {} is not registered; {remedy}", quoted(name.as_str())),
            );
            return false;
        };
        self.propose(Some(before.clone()), ClusterState::clone(before), None);
        true
    }

    fn propose(&mut self, before: Option<Arc<ClusterState>>, after: ClusterState, error: Option<String>) {
        let outcome = if before.is_some() { EditOutcome::Unchanged } else { EditOutcome::Created };
        let (outcomes, declarations, in_force) = Default::default();
        let proposal = Proposal { before, after, outcome, outcomes, declarations, in_force, error };
        self.resolution.proposals.insert(proposal.after.cluster.name.clone(), proposal);
    }

    /// Has `name` stand for the probed cluster. One cluster has one name, and one name one cluster.
    fn bind(&mut self, name: &Name, probe: &Probe, refresh: bool, index: Option<usize>) -> bool {
        let seen = &probe.registration;
        let is_taken = self.find(|state| state.cluster.name == *name).is_some();
        match self.known_as(probe) {
            Some(other) if other != *name => {
                self.refuse(
                    index,
                    &["kubeconfig"],
                    format!("that cluster is already registered as {other}; use that name"),
                );
                return false;
            }
            None if is_taken && !seen.uid.is_empty() => {
                let message = format!(
                    "{name} is the name of another cluster than the one at {}; choose a new name with \
                     `nodeherd cluster add`, or forget the old cluster with `nodeherd cluster remove`",
                    seen.api_address
                );
                self.refuse(index, &["kubeconfig"], message);
                return false;
            }
            _ if is_taken => drop(self.open(name, index)),
            _ => {
                let state = edit::register(Registration { name: name.clone(), ..seen.clone() }, self.now);
                self.propose(None, state, None);
            }
        }
        if let Some(proposal) = self.resolution.proposals.get_mut(name) {
            proposal.error = proposal.error.take().or_else(|| probe.error.clone());
            if refresh {
                proposal.after.kubeconfig = seen.kubeconfig.clone();
                proposal.after.cluster.api_address.clone_from(&seen.api_address);
            }
        }
        true
    }

    fn declare_cluster(&mut self, input: &ClusterInput, probes: &Probes) {
        let name = &input.name;
        let index = Some(input.index);
        let is_stored = self.stored.iter().any(|state| state.cluster.name == *name);
        let is_bound = match (probes.named.get(name), &probes.default) {
            (None, _) if is_stored => self.open(name, index),
            (Some(probe), _) | (None, Some(probe)) => self.bind(name, probe, true, index),
            (None, None) => {
                self.refuse(
                    index,
                    &[],
                    format!("cluster {name} is new; set `kubeconfig`, or pass --kubeconfig"),
                );
                false
            }
        };
        if let Some(proposal) = self.resolution.proposals.get_mut(name).filter(|_| is_bound) {
            let outcome =
                edit::configure(&mut proposal.after, input.spec.clone(), input.project.clone(), self.now);
            if proposal.before.is_some() {
                proposal.outcome = outcome;
            }
            let cluster = &proposal.after.cluster;
            let problem = match (input.uid.as_deref(), cluster.uid.as_str()) {
                (Some(_), "") if proposal.error.is_none() => Some(Problem::new(
                    Kind::Warning,
                    "it cannot be checked; grant the kubeconfig's user get on the namespace kube-system",
                )),
                (Some(pinned), seen) if pinned != seen && !seen.is_empty() => Some(Problem::new(
                    Kind::Invalid,
                    format!(
                        "the cluster at {} has the UID {seen}, so these files are not for it; check the kubeconfig",
                        cluster.api_address
                    ),
                )),
                _ => None,
            };
            self.resolution.problems.extend(problem.map(|problem| (index, problem.at(&["uid"]))));
        }
    }

    fn default_cluster(&mut self, input: &Input, probes: &Probes) -> Option<Name> {
        match (&probes.default, &input.default_cluster, &input.clusters[..]) {
            (Some(probe), named, _) => {
                let name = named
                    .clone()
                    .or_else(|| self.known_as(probe))
                    .unwrap_or_else(|| probe.registration.name.clone());
                let refresh = probes.refresh && !probes.named.contains_key(&name);
                self.bind(&name, probe, refresh, None).then_some(name)
            }
            (None, Some(name), _) => self.open(name, None).then(|| name.clone()),
            (None, None, [only]) => Some(only.name.clone()),
            (None, None, _) => None,
        }
    }
}
