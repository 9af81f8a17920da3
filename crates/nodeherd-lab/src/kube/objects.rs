//! Shorthands for the objects that tests make and read.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Kube;
use crate::wait_for;

const NODES: &str = "/api/v1/nodes";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const TIMEOUT: Duration = Duration::from_secs(30);

impl Kube {
    /// Registers a Node that has no kubelet, no taints and exactly these labels. Pods can be bound to it.
    pub fn add_node(&self, name: &str, labels: &[(&str, &str)]) -> Result<Value> {
        let labels: BTreeMap<_, _> = labels.iter().copied().collect();
        let status = json!({
            "capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        let mut node = self.create(
            &format!("{NODES}?fieldManager=kubelet"),
            &json!({"metadata": {"name": name, "labels": labels}, "status": status}),
        )?;
        // Admission adds this taint to every new Node. The patch is guarded because a controller under
        // test may be adding its own.
        wait_for("the not-ready taint to be removed", TIMEOUT, || {
            let taints: Vec<_> = items(&node["spec"]["taints"])
                .filter(|taint| taint["key"] != "node.kubernetes.io/not-ready")
                .collect();
            let body = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}});
            let path = format!("{NODES}/{name}");
            let (status, reply) =
                self.request("PATCH", &path, "application/merge-patch+json", Some(&body))?;
            if status == 409 {
                node = self.node(name)?;
                return Ok(None);
            }
            ensure!(status == 200, "PATCH {path}: {status} {reply}");
            Ok(Some(reply))
        })
    }

    /// One Node.
    pub fn node(&self, name: &str) -> Result<Value> {
        self.get(&format!("{NODES}/{name}"))
    }

    /// Every Node, by name.
    pub fn nodes(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(NODES)?["items"].take())?)
    }

    /// A Node's labels.
    pub fn labels(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let labels: Option<_> = serde_json::from_value(self.node(name)?["metadata"]["labels"].take())?;
        Ok(labels.unwrap_or_default())
    }

    /// A Node's taints, in its order, as `key=value:Effect` or `key:Effect`.
    pub fn taints(&self, name: &str) -> Result<Vec<String>> {
        let text =
            |taint: &Value| match ["key", "value", "effect"].map(|f| taint[f].as_str().unwrap_or_default()) {
                [key, "", effect] => format!("{key}:{effect}"),
                [key, value, effect] => format!("{key}={value}:{effect}"),
            };
        Ok(items(&self.node(name)?["spec"]["taints"]).map(text).collect())
    }

    /// Sets a Node's label, or removes it given `None`.
    pub fn label(&self, name: &str, key: &str, value: Option<&str>) -> Result<Value> {
        self.merge_patch(&format!("{NODES}/{name}"), &json!({"metadata": {"labels": {key: value}}}))
    }

    /// Makes a pod in the namespace `default`. The fields of `spec_extra` replace those of its spec.
    pub fn add_pod(&self, name: &str, spec_extra: Value) -> Result<Value> {
        let mut spec = json!({"containers": [{"name": "main", "image": "lab.local/busybox:1"}]});
        if let Value::Object(extra) = spec_extra {
            for (key, value) in extra {
                spec[key] = value;
            }
        }
        self.create("/api/v1/namespaces/default/pods", &json!({"metadata": {"name": name}, "spec": spec}))
    }

    /// Gives `user` a list of RBAC `rules` across the cluster, and returns once they are in force.
    pub fn grant(&self, user: &str, rules: Value) -> Result<()> {
        let mut role = json!({"metadata": {"generateName": "lab-"}});
        role["rules"] = rules;
        // The user may already hold the rules asked for, so one more tells when this role has arrived.
        let probe = format!("/lab/grants/{}", crate::secret::random());
        let rules = role["rules"].as_array_mut().context("the rules must be a list")?;
        rules.push(json!({"nonResourceURLs": [probe], "verbs": ["get"]}));
        let name = self.create(&format!("{RBAC}/clusterroles"), &role)?["metadata"]["name"].take();
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.create(&format!("{RBAC}/clusterrolebindings"), &binding)?;
        let review = json!({"spec": {"user": user, "nonResourceAttributes": {"path": probe, "verb": "get"}}});
        wait_for(&format!("the rights of {user}"), TIMEOUT, || {
            let verdict = self.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)?;
            Ok((verdict["status"]["allowed"] == true).then_some(()))
        })
    }

    /// How many PATCH and PUT requests for Nodes the API server has handled since it last started,
    /// counting conflicts and those that changed nothing. [`add_node`](Self::add_node) makes one.
    pub fn node_writes(&self) -> Result<u64> {
        self.node_requests(&[r#"verb="PATCH""#, r#"verb="PUT""#, r#"verb="APPLY""#])
    }

    /// How many listings of Nodes it has handled. Each page counts as one.
    pub fn node_listings(&self) -> Result<u64> {
        self.node_requests(&[r#"verb="LIST""#])
    }

    fn node_requests(&self, verbs: &[&str]) -> Result<u64> {
        self.count_requests(|labels| {
            labels.contains(r#",resource="nodes""#) && verbs.iter().any(|verb| labels.contains(verb))
        })
    }

    /// How many requests it has handled whose metric has all these labels, such as `verb="PATCH"`.
    pub fn requests(&self, wanted: &[&str]) -> Result<u64> {
        self.count_requests(|labels| wanted.iter().all(|label| labels.contains(label)))
    }

    fn count_requests(&self, counts: impl Fn(&str) -> bool) -> Result<u64> {
        let metrics = self.get("/metrics")?;
        let lines = metrics.as_str().context("the metrics are not text")?.lines();
        lines
            .filter_map(|line| line.strip_prefix("apiserver_request_total{")?.split_once("} "))
            .filter(|(labels, _)| counts(labels))
            .map(|(_, count)| count.parse::<u64>().with_context(|| format!("cannot read the count {count}")))
            .sum()
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
