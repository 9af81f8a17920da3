//! The objects that stand for a group.

use serde_json::{Value, json};

use super::objects::{CLUSTER_MARK, DEPLOYMENT_LABEL, GROUP_MARK, GROUP_NAME, OWN_NAME};
use super::{Resource, names};
use crate::model::capi::ManagementNamespace;
use crate::model::cluster::{ClusterState, Group};
use crate::model::machine_spec::{Amount, CapiDriver, Driver};
use crate::model::name::Name;
use crate::model::spec::GroupSpec;
use crate::model::text::digest;
use crate::plan::keys_for_autoscaler;
use crate::registration::{JoinSettings, keys_stamp};

const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// A group in force whose driver is `capi`.
pub(super) struct DesiredDeployment<'a> {
    pub group: &'a Name,
    pub spec: &'a GroupSpec,
    pub driver: &'a CapiDriver,
    pub place: ManagementNamespace,
    /// The name of its MachineDeployment.
    pub name: String,
    pub autoscales: bool,
    pub fixed_size: Option<u32>,
    state: &'a ClusterState,
    zone: Option<String>,
    join: JoinSettings,
}

fn amount(amount: Amount) -> Value {
    match amount {
        Amount::Count(count) => count.into(),
        Amount::Percent(_) => amount.to_string().into(),
    }
}

impl<'a> DesiredDeployment<'a> {
    pub fn new(state: &'a ClusterState, group: &'a Group) -> Option<Self> {
        let spec = group.in_force()?;
        let Driver::Capi(driver) = state.driver_of(&group.name, spec) else { return None };
        Some(Self {
            group: &group.name,
            spec,
            driver,
            place: state.capi_place(&group.name, spec)?,
            name: names::deployment(&driver.cluster_name, &group.name),
            autoscales: state.asks_to_autoscale(spec),
            fixed_size: state.fixed_size(&group.name),
            state,
            zone: state.zones_of(&group.name, spec).pop(),
            join: JoinSettings::new(group, false).ok()?,
        })
    }

    /// What a new Node of it carries once it is complete.
    pub fn new_node(&self) -> JoinSettings {
        keys_for_autoscaler(self.state, self.group).unwrap_or_default().into()
    }

    /// The value of the kubelet's `--node-labels`.
    pub fn node_labels(&self) -> String {
        self.join.label_pairs().join(",")
    }

    /// Controller labels are in no template, but a Node keeps those that it was first given, so they
    /// count too. Each input is spelt out, so that a new release or field rolls nothing.
    pub fn template_name(&self) -> String {
        let CapiDriver { node_name, kubelet_args, pre_kubeadm_commands, .. } = self.driver;
        let keys = keys_stamp(&self.spec.keys());
        let inputs = json!([
            keys,
            self.spec.node_labels.keys().collect::<Vec<_>>(),
            node_name,
            kubelet_args,
            pre_kubeadm_commands
        ]);
        format!("{}-{}", self.name, digest(&inputs.to_string(), 10))
    }

    fn labels(&self) -> Value {
        json!({CLUSTER_MARK: self.state.cluster.uid, GROUP_MARK: self.group.label_value(), CLUSTER_LABEL: self.driver.cluster_name})
    }

    fn object(&self, resource: Resource, name: &str, spec: &Value) -> Value {
        json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind(),
            "metadata": {"name": name, "labels": self.labels(), "annotations": {GROUP_NAME: self.group, OWN_NAME: name}},
            "spec": spec,
        })
    }

    /// Its KubeadmConfigTemplate.
    pub fn template(&self) -> Value {
        let labels = self.node_labels();
        let own = self.driver.kubelet_args.iter();
        let args =
            [("node-labels", &labels)].into_iter().chain(own.map(|(name, value)| (name.as_str(), value)));
        let args: Vec<_> = args.map(|(name, value)| json!({"name": name, "value": value})).collect();
        // Cluster API's own writes drop an empty value.
        let taints = self.join.taints.iter().cloned().map(|mut taint| {
            taint.value.take_if(|value| value.as_str().is_empty());
            taint
        });
        let registration = json!({"name": self.driver.node_name, "kubeletExtraArgs": args, "taints": taints.collect::<Vec<_>>()});
        let commands = Some(&self.driver.pre_kubeadm_commands).filter(|commands| !commands.is_empty());
        let spec =
            json!({"joinConfiguration": {"nodeRegistration": registration}, "preKubeadmCommands": commands});
        self.object(Resource::Template, &self.template_name(), &json!({"template": {"spec": spec}}))
    }

    /// The fields of its MachineDeployment that are ours, but for the replicas and the autoscaler's annotations.
    pub fn deployment(&self) -> Value {
        let driver = self.driver;
        let rollout = &self.spec.rollout;
        let infrastructure = &driver.infrastructure_template;
        let mut labels = self.labels();
        labels[DEPLOYMENT_LABEL] = self.name.as_str().into();
        // When its timeout passes Cluster API deletes the machine with its pods, and to it 0 means never.
        // A pod that outlasted the drain still has its volumes, so the wait for those needs an end too.
        let drain = rollout
            .drain_timeout
            .whole_seconds()
            .filter(|_| rollout.force_drain)
            .map(|seconds| seconds.max(1));
        let spec = json!({
            "clusterName": driver.cluster_name,
            "selector": {"matchLabels": {CLUSTER_LABEL: driver.cluster_name, DEPLOYMENT_LABEL: self.name}},
            "rollout": {"strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": amount(rollout.max_surge), "maxUnavailable": amount(rollout.max_unavailable)},
            }},
            "template": {"metadata": {"labels": labels}, "spec": {
                "clusterName": driver.cluster_name,
                // Its webhook adds the v, so a version without one would differ for ever.
                "version": driver.version.as_ref().map(|version| format!("v{}", version.trim_start_matches('v'))),
                "failureDomain": self.zone,
                "bootstrap": {"configRef": {
                    "apiGroup": "bootstrap.cluster.x-k8s.io",
                    "kind": Resource::Template.kind(),
                    "name": self.template_name(),
                }},
                "infrastructureRef": {"apiGroup": infrastructure.api_group, "kind": infrastructure.kind, "name": infrastructure.name},
                "deletion": {"nodeDrainTimeoutSeconds": drain, "nodeVolumeDetachTimeoutSeconds": drain},
            }},
        });
        self.object(Resource::Deployment, &self.name, &spec)
    }
}
