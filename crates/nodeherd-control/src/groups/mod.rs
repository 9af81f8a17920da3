//! Changing one group or rule.

mod history;
mod scale;

use std::sync::Arc;

use nodeherd_core::input::Credential;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, Group, Lifecycle, Rule};
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_core::release::check_not_released;
use nodeherd_core::{edit, orders, validate};

use crate::Error;
use crate::changes::{Changes, Edit, EditOptions, Made};
use crate::connections::{Connections, Purpose};
use crate::context::Context;
use crate::providers::Providers;
use crate::reconcile::Reconcilers;

/// A group that was written.
#[derive(Debug)]
pub struct Written {
    /// Its cluster, afterwards.
    pub state: Arc<ClusterState>,
    /// The group, afterwards.
    pub group: Arc<Group>,
    /// What is doubtful about it.
    pub warnings: Vec<Problem>,
}

/// The group with this name or uuid.
pub fn find_group(state: &ClusterState, id: &str) -> Result<Arc<Group>, Error> {
    state.group(id).cloned().ok_or_else(|| Error::missing("node group", id))
}

/// The rule with this name.
pub fn find_rule<'a>(state: &'a ClusterState, name: &str) -> Result<&'a Rule, Error> {
    state.rules.get(name).map(AsRef::as_ref).ok_or_else(|| Error::missing("rule", name))
}

impl Written {
    fn new(state: Arc<ClusterState>, name: &Name, mut warnings: Vec<Problem>) -> Result<Self, Error> {
        let group = find_group(&state, name.as_str())?;
        warnings.retain(|warning| warning.owner == Some(group.owner()));
        let faults =
            group.spec.label_faults().map(|fault| Problem::new(Kind::Warning, fault).about(&group.owner()));
        warnings.extend(faults.map(|fault| fault.at(&["node_labels"])));
        Ok(Self { state, group, warnings })
    }
}

/// Changes one group or rule at a time.
pub struct Groups {
    pub(crate) context: Arc<Context>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) providers: Arc<Providers>,
    pub(crate) reconcilers: Arc<Reconcilers>,
}

impl Groups {
    /// Changes one group, given by its name or uuid.
    pub(crate) async fn edit_group(
        &self,
        caller: &Caller,
        cluster: &str,
        id: &str,
        change: impl Fn(&mut Edit, &Group) -> Result<(), Error>,
    ) -> Result<Made<Name>, Error> {
        let edit = |edit: &mut Edit| {
            let group = find_group(&edit.state, id)?;
            edit.named.push(group.owner());
            change(edit, &group)?;
            check_not_released(&edit.state)?;
            Ok(group.name.clone())
        };
        self.changes.make(caller, cluster, EditOptions::default(), edit).await
    }

    /// Adds a group. If others make its Nodes, its size is only checked against its bounds.
    pub async fn create_group(
        &self,
        caller: &Caller,
        cluster: &str,
        (name, spec, credentials): (Name, GroupSpec, Vec<Credential>),
    ) -> Result<Written, Error> {
        let change = |Edit { state, problems, .. }: &mut Edit| {
            check_not_released(state)?;
            let mut spec = spec.clone();
            problems.extend(validate::group(&name, &spec));
            problems.extend(orders::set_initial_size(state, &name, &mut spec));
            let given = credentials
                .iter()
                .cloned()
                .filter_map(|credential| Some((credential.name, credential.secret?)));
            state.credentials.extend(given);
            Ok(edit::create_group(state, name.clone(), spec, self.context.now())?)
        };
        let made = self.changes.make(caller, cluster, EditOptions::default(), change).await?;
        Written::new(made.state, &name, made.warnings)
    }

    /// Replaces a group's spec with what `update` makes of the group, with no write in between.
    pub async fn update_group(
        &self,
        caller: &Caller,
        cluster: &str,
        id: &str,
        update: impl Fn(&ClusterState, &Group) -> Result<GroupSpec, Error>,
    ) -> Result<Written, Error> {
        let change = |Edit { state, problems, .. }: &mut Edit, group: &Group| {
            if group.life == Lifecycle::Deleting {
                return Err(Problem::new(Kind::Invalid, "it is being deleted").about(&group.owner()).into());
            }
            let spec = update(state, group)?;
            problems.extend(validate::group(&group.name, &spec));
            edit::put_group(state, &group.name, spec, self.context.now());
            Ok(())
        };
        let made = self.edit_group(caller, cluster, id, change).await?;
        Written::new(made.state, &made.value, made.warnings)
    }

    /// Deletes a group, if `check` agrees. It stays in view until its keys are off the Nodes.
    pub async fn delete_group(
        &self,
        caller: &Caller,
        cluster: &str,
        id: &str,
        check: impl Fn(&Group) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let change = |edit: &mut Edit, group: &Group| {
            check(group)?;
            Ok(edit::delete_group(&mut edit.state, &group.name, self.context.now())?)
        };
        self.edit_group(caller, cluster, id, change).await.map(drop)
    }

    /// Deletes a rule, and has its keys taken off the Nodes. With no server, it also finishes a deletion that was
    /// cut short.
    pub async fn delete_rule(&self, caller: &Caller, cluster: &str, name: &str) -> Result<(), Error> {
        let change = |Edit { state, named, .. }: &mut Edit| {
            check_not_released(state)?;
            let is_unfinished =
                |owner: &Owner| !self.context.is_server() && state.cluster.retired.contains(owner);
            let owner = match name.parse().ok().map(Owner::Rule).filter(is_unfinished) {
                Some(owner) => owner,
                None => find_rule(state, name)?.owner(),
            };
            edit::retire(state, &owner, self.context.now());
            named.push(owner);
            Ok(())
        };
        self.changes.make(caller, cluster, EditOptions::default(), change).await.map(drop)
    }
}
