//! The rights in a cluster that each feature needs.

use std::collections::BTreeMap;

use super::cluster::join_formats;
use super::{CheckResult, Finding, Unanswered};
use crate::model::cluster::ClusterState;
use crate::model::machine_spec::JoinFormat;
use crate::model::text::quoted;

const ADMISSION: &str = "admissionregistration.k8s.io";
const CAPI: &str = "cluster.x-k8s.io";

/// One thing that an API server allows or forbids.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Right {
    /// Such as `patch`.
    pub verb: &'static str,
    /// The API group, which is empty for the core.
    pub group: &'static str,
    /// Such as `nodes` or `pods/eviction`.
    pub resource: &'static str,
    /// The one namespace where it is needed.
    pub namespace: Option<String>,
    /// The one object for which it is needed.
    pub name: Option<String>,
}

/// The rights of one feature.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Need {
    feature: &'static str,
    /// What happens without them.
    loss: &'static str,
    /// How grave that is.
    verdict: CheckResult,
    /// The rights.
    pub rights: Vec<Right>,
}

/// What the nodeherd that would write to a cluster does there.
#[derive(Debug, Clone, Copy, Default)]
pub struct Duties<'a> {
    /// Whether it is a server.
    pub serves: bool,
    /// Whether it installs the admission policy.
    pub installs_policy: bool,
    /// The name of its webhook's configuration, and whether it makes that itself.
    pub webhook: Option<(&'a str, bool)>,
    /// Whether it follows the objects in the cluster's API.
    pub follows_crds: bool,
    /// The namespace in which it runs operations, if it does.
    pub operations_namespace: Option<&'a str>,
}

/// Each of the verbs on each of the resources.
fn may(verbs: &[&'static str], group: &'static str, resources: &[&'static str]) -> Vec<Right> {
    let right = |resource, verb| Right { verb, group, resource, namespace: None, name: None };
    resources.iter().flat_map(|resource| verbs.iter().map(move |verb| right(*resource, *verb))).collect()
}

fn only(namespace: Option<&str>, name: Option<&str>, rights: Vec<Right>) -> Vec<Right> {
    let confined =
        |right| Right { namespace: namespace.map(Into::into), name: name.map(Into::into), ..right };
    rights.into_iter().map(confined).collect()
}

fn need(feature: &'static str, verdict: CheckResult, loss: &'static str, rights: &[Vec<Right>]) -> Need {
    Need { feature, loss, verdict, rights: rights.concat() }
}

/// What is needed in a cluster, which need not be registered.
pub fn needs(state: Option<&ClusterState>, duties: Duties<'_>) -> Vec<Need> {
    use CheckResult::{Failed, Warning};
    let system = Some("kube-system");
    let leases = |verbs| may(verbs, "coordination.k8s.io", &["leases"]);
    let drain = [may(&["list"], "", &["pods"]), may(&["create"], "", &["pods/eviction"])].concat();
    let watches =
        if duties.serves || state.is_some_and(ClusterState::makes_machines) { Failed } else { Warning };
    let mut needs = vec![
        need(
            "nodes",
            Failed,
            "no Node can be changed",
            &[
                may(&["get", "list", "patch"], "", &["nodes"]),
                only(system, system, may(&["get"], "", &["namespaces"])),
            ],
        ),
        need(
            "lease",
            Failed,
            "nothing can be written",
            &[
                only(system, Some("nodeherd"), leases(&["get", "patch"])),
                only(system, None, leases(&["create"])),
            ],
        ),
        need(
            "watch",
            watches,
            "neither `serve` nor groups that make machines work",
            &[may(&["watch"], "", &["nodes"])],
        ),
        need(
            "impact",
            Warning,
            "a plan cannot tell all that it does to pods",
            &[
                may(&["list"], "", &["pods", "replicationcontrollers"]),
                may(&["list"], "policy", &["poddisruptionbudgets"]),
                may(&["list"], "", &["persistentvolumeclaims", "persistentvolumes", "namespaces"]),
                may(&["list"], "storage.k8s.io", &["csinodes"]),
                may(&["list"], "apps", &["deployments", "statefulsets", "daemonsets", "replicasets"]),
                may(&["list"], "batch", &["jobs", "cronjobs"]),
            ],
        ),
        need(
            "eviction",
            Warning,
            "no Node can be drained, and NoExecute cannot be added gently",
            std::slice::from_ref(&drain),
        ),
        need(
            "events",
            Warning,
            "Nodes get no Events",
            &[only(Some("default"), None, may(&["create"], "", &["events"]))],
        ),
    ];
    if let Some(state) = state.filter(|state| !state.scopes().is_empty()) {
        needs.push(need(
            "machines",
            Failed,
            "no machine can be drained and deleted",
            &[may(&["delete"], "", &["nodes"]), drain],
        ));
        if join_formats(state).any(|bootstrap| bootstrap.format == JoinFormat::Kubeadm) {
            let secrets = only(system, None, may(&["get", "create", "delete"], "", &["secrets"]));
            needs.push(need("tokens", Failed, "no machine can join with kubeadm", &[secrets]));
        }
    }
    needs.extend(duties.follows_crds.then(custom_need));
    needs.extend(duties.operations_namespace.map(|namespace| {
        let rights = only(Some(namespace), None, may(&["create", "delete"], "", &["pods"]));
        need("operations", Failed, "no operation can run", &[rights])
    }));
    if duties.installs_policy {
        let resources = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"];
        let rights =
            only(None, Some("nodeherd-annotations"), may(&["create", "patch"], ADMISSION, &resources));
        needs.push(need("policy", Warning, "the admission policy cannot be installed", &[rights]));
    }
    if let Some((name, is_own)) = duties.webhook {
        let verbs = if is_own { ["create", "patch"] } else { ["get", "patch"] };
        let rights = only(None, Some(name), may(&verbs, ADMISSION, &["mutatingwebhookconfigurations"]));
        needs.push(need("webhook", Failed, "the webhook cannot be set up", &[rights]));
    }
    needs
}

fn custom_need() -> Need {
    let definition =
        |name| only(None, Some(name), may(&["get"], "apiextensions.k8s.io", &["customresourcedefinitions"]));
    let rights = [
        may(&["list", "watch"], "nodeherd.io", &["nodegroups", "noderules", "nodeoperations"]),
        may(&["patch"], "nodeherd.io", &["nodegroups/status", "noderules/status", "nodeoperations/status"]),
        definition("nodegroups.nodeherd.io"),
        definition("noderules.nodeherd.io"),
        definition("nodeoperations.nodeherd.io"),
    ];
    need("crds", CheckResult::Failed, "no object in the cluster's API is followed", &rights)
}

/// What is needed in a namespace of a management cluster of Cluster API.
pub fn management_need(namespace: &str) -> Need {
    let rights = [
        may(&["list", "create", "patch", "delete"], CAPI, &["machinedeployments"]),
        may(&["list", "patch"], CAPI, &["machines"]),
        may(&["list"], CAPI, &["clusters", "machinesets"]),
        may(
            &["list", "create", "patch", "delete"],
            "bootstrap.cluster.x-k8s.io",
            &["kubeadmconfigtemplates"],
        ),
    ];
    need(
        "capi",
        CheckResult::Failed,
        "MachineDeployments cannot be kept",
        &[only(Some(namespace), None, rights.concat())],
    )
}

impl Need {
    /// Judges the rights that `user` was refused. The remedy has the rules of a role, ready to paste.
    pub fn judge(&self, user: Option<&str>, refused: &Result<Vec<Right>, Unanswered>) -> Finding {
        let check = format!("rights/{}", self.feature);
        let refused = match refused {
            Ok(refused) if refused.is_empty() => return Finding::ok(&check, "granted"),
            Ok(refused) => refused,
            Err(why) => return why.finding(&check, "review its own access"),
        };
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for Right { verb, group, resource, namespace, name } in refused {
            // A namespace is outside all namespaces, although its own roles reach it.
            let namespace = namespace.as_deref().filter(|_| *resource != "namespaces");
            rules.entry((namespace, *group, *resource, name.as_deref())).or_default().push(*verb);
        }
        let user = user.map_or("the kubeconfig's user".into(), quoted);
        let mut lacks = Vec::new();
        let mut lines = Vec::new();
        let mut role = None;
        for ((namespace, group, resource, name), verbs) in rules {
            if role.replace(namespace) != Some(namespace) {
                let kind =
                    namespace.map_or("a ClusterRole".into(), |namespace| format!("a Role in {namespace}"));
                lines.push(format!("add to {kind} that is bound to {user}:"));
            }
            let names = name.map(|name| format!(", resourceNames: [{name:?}]")).unwrap_or_default();
            lines.push(format!(
                "- {{apiGroups: [{group:?}], resources: [{resource}]{names}, verbs: [{}]}}",
                verbs.join(", ")
            ));
            lacks.push(format!("{} {resource}", verbs.join("/")));
        }
        let message = format!("{}, for want of {}", self.loss, lacks.join(", "));
        Finding::new(self.verdict, &check, message, lines.join("\n"))
    }
}
