//! Changing hosts, host groups and projects.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use http::Method;
use nodeherd_core::change::{Admitted, Permit, admit};
use nodeherd_core::history::fleet_changes;
use nodeherd_core::hosts::instance::Entry;
use nodeherd_core::hosts::{Fleet, is_marked};
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_drivers::lxd::Path;
use nodeherd_store::{Instances, Write};

use super::Hosts;
use crate::Error;
use crate::auth::require_admin;

/// For each `target` that node groups have: their clusters and names.
pub type Targets = BTreeMap<String, Vec<(String, String)>>;
/// The names of each project's instances.
pub type Usage = BTreeMap<String, Vec<String>>;

fn targets(clusters: &[Arc<ClusterState>]) -> Targets {
    let mut targets = Targets::new();
    for state in clusters {
        for (group, spec) in state.groups_in_force() {
            if let Some(target) = &spec.target {
                targets
                    .entry(target.clone())
                    .or_default()
                    .push((state.cluster.name.to_string(), group.name.to_string()));
            }
        }
    }
    targets
}

/// A change to the fleet that is under way.
pub(crate) struct Edit<'a> {
    pub write: Write<'a>,
    before: Arc<Fleet>,
    pub after: Fleet,
    hosts: &'a Hosts,
    consent: Consent,
    /// With none, only a change that can move no machine gets through for a caller who can be asked.
    permit: Option<Permit>,
}

impl Edit<'_> {
    /// The same edit, which has been judged and admitted.
    pub fn permitted(self, permit: Permit) -> Self {
        Self { permit: Some(permit), ..self }
    }

    pub async fn commit(self) -> Result<Arc<Fleet>, Error> {
        self.commit_with(&[]).await
    }

    /// Commits together with the instances of a new host.
    pub async fn commit_with(mut self, instances: &[Entry]) -> Result<Arc<Fleet>, Error> {
        self.hosts.gitops.guard_fleet(&self.before, &self.after)?;
        self.after.check()?;
        if self.consent == Consent::DryRun {
            return Err(Error::dry_run(
                [self.write.changes(), &fleet_changes(&self.before, &self.after)].concat(),
            ));
        }
        let permit = self.permit.map_or_else(|| admit(Vec::new(), None, &self.consent), Ok)?;
        let after = self.write.save_fleet(permit.cover_hosts(self.before, self.after)?).await?;
        for entry in instances {
            self.write.put_instance(entry).await?;
        }
        self.write.commit().await?;
        Ok(after)
    }

    /// The node groups that have this target, each with its cluster.
    pub async fn targeting(&mut self, target: &str) -> Result<Vec<String>, Error> {
        let users = targets(&self.write.clusters().await?).remove(target).unwrap_or_default();
        Ok(users.iter().map(|(cluster, group)| format!("{group} of {cluster}")).collect())
    }

    /// Has the node groups that target a host or host group follow it to its new name.
    async fn retarget(&mut self, old: &str, new: &str) -> Result<(), Error> {
        for before in self.write.clusters().await? {
            if let Some(renamed) = Admitted::renamed_target(before.clone(), old, new) {
                self.hosts.gitops.guard_files(&before, &mut renamed.after().clone())?;
                self.write.save(renamed).await?;
            }
        }
        Ok(())
    }
}

impl Hosts {
    pub(crate) async fn begin_edit(&self, caller: &Caller) -> Result<Edit<'_>, Error> {
        require_admin(caller, "only an admin changes hosts, host groups and projects")?;
        let mut write = self.context.store.begin().await?;
        let before = write.fleet().await?;
        Ok(Edit {
            write,
            after: Fleet::clone(&before),
            before,
            hosts: self,
            consent: caller.consent.clone(),
            permit: None,
        })
    }

    /// Changes the fleet with no other write in between, if the result is sound. It is for what can move no machine.
    pub async fn edit_fleet(
        &self,
        caller: &Caller,
        change: impl FnOnce(&mut Fleet) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut edit = self.begin_edit(caller).await?;
        change(&mut edit.after)?;
        edit.commit().await.map(drop)
    }

    /// The targets of the caller's node groups.
    pub async fn targets(&self, caller: &Caller) -> Result<Targets, Error> {
        Ok(targets(&self.context.clusters(caller).await?))
    }

    /// The instances of the projects that the caller may know of.
    pub async fn usage(&self, caller: &Caller) -> Result<Usage, Error> {
        let which = caller.grant.project.as_ref().map_or(Instances::All, |own| Instances::In(own.as_str()));
        let mut usage = Usage::new();
        let fleet = self.context.store.fleet().await?;
        for (project, name) in self
            .context
            .store
            .instances(which)
            .await?
            .into_iter()
            .filter(|entry| fleet.owns(entry))
            .map(|entry| entry.address)
        {
            usage.entry(project).or_default().push(name);
        }
        Ok(usage)
    }

    /// Renames a host.
    pub async fn rename_host(&self, caller: &Caller, name: &str, new: &str) -> Result<(), Error> {
        let mut edit = self.begin_edit(caller).await?;
        edit.after.rename_host(name, new)?;
        edit.retarget(name, new).await?;
        edit.commit().await.map(drop)
    }

    /// Renames a host group.
    pub async fn rename_host_group(&self, caller: &Caller, name: &str, new: &str) -> Result<(), Error> {
        let mut edit = self.begin_edit(caller).await?;
        edit.after.rename_group(name, new)?;
        edit.retarget(&format!("@{name}"), &format!("@{new}")).await?;
        edit.commit().await.map(drop)
    }

    /// Deletes a host group.
    pub async fn delete_host_group(&self, caller: &Caller, name: &str) -> Result<(), Error> {
        let mut edit = self.begin_edit(caller).await?;
        let users = edit.targeting(&format!("@{name}")).await?;
        edit.after.delete_group(name, &users)?;
        edit.commit().await.map(drop)
    }

    /// Deletes a project, or gives it a `new` name. Tokens and clusters refer to it by name, so they
    /// hold it too: else they would pass to whoever is given that name next.
    pub async fn move_project(&self, caller: &Caller, name: &str, new: Option<&str>) -> Result<(), Error> {
        let mut edit = self.begin_edit(caller).await?;
        edit.after.project(name)?;
        let instances = edit.write.instances(Instances::In(name)).await?;
        let clusters = edit.write.clusters().await?;
        let clusters =
            clusters.iter().map(|state| &state.cluster).filter(|cluster| cluster.project.as_str() == name);
        let tokens = edit
            .write
            .tokens()
            .await?
            .into_iter()
            .filter(|token| token.grant.project.as_ref().is_some_and(|own| own.as_str() == name));
        let users: Vec<_> = (instances
            .iter()
            .filter(|entry| edit.after.owns(entry))
            .map(|entry| format!("instance {}", entry.address.1)))
        .chain(clusters.map(|cluster| format!("cluster {}", cluster.name)))
        .chain(tokens.map(|token| format!("token {}", token.name)))
        .collect();
        edit.after.move_project(name, new, &users)?;
        let fleet = edit.commit().await?;

        // LXD deletes only an empty project, so the worst that a failure here leaves is an empty one.
        let remove = async |id| {
            let host = self.host(&fleet, id).await.ok()?;
            host.client().project(name).await.ok()?.filter(is_marked)?;
            host.client()
                .send(Method::DELETE, &Path::new(&["projects", name]), &serde_json::Value::Null)
                .await
                .ok()
        };
        let online: Vec<_> =
            fleet.hosts.iter().filter(|(_, host)| host.offline.is_none()).map(|(id, _)| *id).collect();
        join_all(online.into_iter().map(remove)).await;
        Ok(())
    }
}
