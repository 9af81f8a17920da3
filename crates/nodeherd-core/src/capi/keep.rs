//! The writes that bring a declared group's objects into step.

use serde_json::{Value, json};

use super::objects::CapiObject;
use super::plan::{MarkedObjects, Planner, refused};
use super::render::DesiredDeployment;
use super::{CapiError, GroupPlan, Listing, Resource, Verb, Write, autoscaler, forecast, patch, status};
use crate::machine::MachineFate;
use crate::model::capi::{ManagementNamespace, Resize};
use crate::model::name::Name;
use crate::model::spec::GroupSpec;
use crate::model::status::PoolStatus;

/// Has Cluster API choose a Machine first as it scales down.
const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";
/// The id of the last resize that was carried out.
pub(super) const RESIZE: &str = "nodeherd.io/resize";
/// The store that last changed a deployment. It is written only along with a change.
pub(super) const WRITER: &str = "nodeherd.io/written-by";

impl<'a> Planner<'a> {
    pub(super) fn keep(
        &mut self,
        wanted: &DesiredDeployment<'_>,
        marked: &MarkedObjects<'a>,
    ) -> Result<GroupPlan, CapiError> {
        let name = wanted.group;
        let (place, listing) = self.listing(&wanted.place)?;
        let deployment = listing.find(place, Resource::Deployment, &wanted.name);
        let template = listing.find(place, Resource::Template, &wanted.template_name());
        let is_ours = |seen: &CapiObject<'_>| seen.group(&self.state.cluster.uid).as_ref() == Some(name);
        if let Some(stranger) = deployment.into_iter().chain(template).find(|seen| !is_ours(seen)) {
            let why = format!(
                "{stranger} exists and lacks this group's marks, so it is left alone; choose another name for the group"
            );
            return Ok(refused(why, PoolStatus::default()));
        }
        // Until the old place is known to be empty, a new deployment could double the machines.
        if let Some(home) = self.record.homes.get(name).filter(|_| deployment.is_none()) {
            self.listing(home)?;
        }
        let here: Vec<_> = listing.all(place, Resource::Template).filter(is_ours).collect();
        let elsewhere = |all: &[CapiObject<'a>], here: &[CapiObject<'a>]| {
            all.iter().copied().filter(|seen| !here.iter().any(|object| object.uid() == seen.uid())).collect()
        };
        let former = MarkedObjects {
            deployments: elsewhere(&marked.deployments, deployment.as_slice()),
            templates: elsewhere(&marked.templates, &here),
        };
        let mut plan = self.converge(wanted, place, listing, deployment, template);
        let cluster = listing.find(place, Resource::Cluster, &wanted.driver.cluster_name);
        plan.forecast.extend(cluster.and_then(|cluster| forecast::version_skew(wanted, cluster)));
        if let Some(mut clearing) = self.clear(name, &former, false) {
            clearing.forecast.extend(plan.forecast);
            return Ok(GroupPlan { refusal: clearing.refusal.or(plan.refusal), ..clearing });
        }
        if deployment.is_some() || !plan.writes.is_empty() {
            self.record.homes.insert(name.clone(), place.clone());
        }
        // Until Cluster API has seen the new reference, it may yet make a MachineSet with the old one.
        if plan.writes.is_empty()
            && deployment
                .is_some_and(|object| object.is_observed() && status::hold(object.cluster()).is_none())
        {
            let is_old = |object: &&CapiObject<'_>| {
                object.name() != wanted.template_name() && !object.is_in_use() && !object.is_leaving()
            };
            plan.writes.extend(here.iter().filter(is_old).map(|template| template.delete()));
        }
        Ok(plan)
    }

    /// The resize that is yet to be written. One that has been is taken off the record.
    fn open_resize(&mut self, name: &Name, deployment: Option<CapiObject<'_>>) -> Option<Resize> {
        let resize = self.record.resizes.get(name)?;
        if deployment.and_then(|object| object.annotation(RESIZE)) != Some(&resize.id) {
            return Some(resize.clone());
        }
        self.record.resizes.remove(name);
        None
    }

    fn converge(
        &mut self,
        wanted: &DesiredDeployment<'_>,
        place: &'a ManagementNamespace,
        listing: &'a Listing,
        deployment: Option<CapiObject<'a>>,
        template: Option<CapiObject<'a>>,
    ) -> GroupPlan {
        let name = wanted.group;
        let spec = wanted.spec;
        let is_resized = wanted.fixed_size.is_some() || self.record.resizes.contains_key(name);
        if deployment.is_none() && name.is_default_group() && *spec == GroupSpec::default() && !is_resized {
            return GroupPlan::default();
        }
        let resize = self.open_resize(name, deployment);
        let size = size(wanted, resize.as_ref(), deployment);
        let status = deployment.map_or_else(
            || PoolStatus { size: Some(size), ..PoolStatus::default() },
            |deployment| self.status(name, deployment, Some(size)),
        );
        if deployment.is_some_and(CapiObject::is_leaving) {
            let forecast = forecast::change(name, (None, &Value::Null), (size, &[]));
            return GroupPlan { status, forecast, ..GroupPlan::default() };
        }
        if wanted.driver.version.is_none() {
            return refused(
                "no machine can join without a Kubernetes version; set the driver's `version`".into(),
                status,
            );
        }
        if let Some(edited) =
            template.filter(|object| !patch::contains(&object.object["spec"], &wanted.template()["spec"]))
        {
            return refused(format!("{edited} has been edited; delete it, and it is made again"), status);
        }
        let create = |resource, name: String, fields: &Value| Write {
            place: place.clone(),
            resource,
            name,
            verb: Verb::Create(patch::fresh(fields)),
        };
        let mut writes = Vec::from_iter(
            template
                .is_none()
                .then(|| create(Resource::Template, wanted.template_name(), &wanted.template())),
        );
        let mut fields = wanted.deployment();
        fields["spec"]["replicas"] = size.into();
        for (key, value) in autoscaler::annotations(wanted, deployment) {
            fields["metadata"]["annotations"][key] = value;
        }
        if let Some(resize) = &resize {
            fields["metadata"]["annotations"][RESIZE] = resize.id.as_str().into();
        }
        let is_shrinking = deployment.is_some_and(|object| size < object.replicas());
        let remove = resize
            .filter(|resize| is_shrinking && resize.size as usize == size)
            .map(|resize| resize.remove)
            .unwrap_or_default();
        let leaving = deployment
            .into_iter()
            .flat_map(CapiObject::machines)
            .filter(|object| remove.iter().any(|name| name == object.name()));
        writes.extend(leaving.filter_map(|machine| {
            machine.patch(&json!({"metadata": {"annotations": {DELETE_FIRST: "yes"}}}))
        }));
        if deployment.is_none_or(|object| object.patch(&fields).is_some()) {
            fields["metadata"]["annotations"][WRITER] = self.state.cluster.uuid.as_str().into();
        }
        writes.extend(deployment.map_or_else(
            || Some(create(Resource::Deployment, wanted.name.clone(), &fields)),
            |object| object.patch(&fields),
        ));

        let mut forecast = forecast::change(name, (deployment, &fields), (size, &remove));
        let Some(last) = writes.last() else { return GroupPlan { status, ..GroupPlan::default() } };
        if forecast.is_empty() {
            forecast.push(forecast::remark(name, MachineFate::Update, last.to_string()));
        }
        let Some(cluster) = listing.find(place, Resource::Cluster, &wanted.driver.cluster_name) else {
            let cluster = &wanted.driver.cluster_name;
            let namespace = &place.namespace;
            return refused(
                format!("the management cluster has no Cluster {cluster} in the namespace {namespace}"),
                status,
            );
        };
        let plan = GroupPlan { status, forecast, ..GroupPlan::default() };
        match status::hold(Some(cluster)) {
            Some(why) => GroupPlan { status: refused(why, plan.status).status, ..plan },
            None => GroupPlan { writes, ..plan },
        }
    }
}

/// The replicas that a deployment is to have.
fn size(
    wanted: &DesiredDeployment<'_>,
    resize: Option<&Resize>,
    deployment: Option<CapiObject<'_>>,
) -> usize {
    let spec = wanted.spec;
    let ordered = resize.map(|resize| resize.size);
    let found = deployment.map(|object| u32::try_from(object.replicas()).unwrap_or(u32::MAX));
    let size = match (wanted.autoscales, ordered, found) {
        (true, None, Some(found)) => found,
        (true, ..) => spec.bounded(ordered.or(spec.node_count).unwrap_or(0)),
        (false, ..) => spec.bounded(wanted.fixed_size.or(ordered).or(found).unwrap_or(0)),
    };
    size as usize
}
