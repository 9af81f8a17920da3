//! The API server: Nodes, a DaemonSet that selects `edge=yes`, and the Lease.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use nodeherd_core::impact::{PodIndex, Resource};
use nodeherd_core::lease::Lease;
use nodeherd_core::model::node::Node;
use nodeherd_core::record::ClusterRecord;
use serde_json::{from_value, json};

use crate::checker::Violation;
use crate::dice::Dice;
use crate::world::{keys, node};

#[derive(Default)]
pub struct Cluster {
    pub now: Timestamp,
    pub nodes: BTreeMap<String, Node>,
    pub lease: Lease,
    pub renewed_at: Timestamp,
    pub transitions: u32,
    pub record: Option<ClusterRecord>,
    /// By Node and key, the store whose command last wrote it.
    pub writers: BTreeMap<(String, String), String>,
    /// When each Node was last changed by hand.
    pub edited_at: BTreeMap<String, Timestamp>,
    pub violations: Vec<Violation>,
    /// What has happened at least once, so that a test can tell that it tests something.
    pub happenings: BTreeSet<&'static str>,
    pub log: Vec<String>,
}

impl Cluster {
    pub fn new() -> Self {
        let labels = ["pool=a", "pool=a owner=ann", "pool=b edge=yes", "pool=b", "tier=own"];
        let nodes = labels.iter().enumerate().map(|(number, labels)| node(&format!("n{number}"), labels));
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24);
        Self { now, nodes: nodes.map(|node| (node.name.clone(), node)).collect(), ..Self::default() }
    }

    pub fn pass_a_second(&mut self) {
        self.now += SignedDuration::from_secs(1);
    }

    pub fn note(&mut self, who: &str, what: &'static str, detail: impl std::fmt::Display) {
        self.happenings.insert(what);
        self.log.push(format!("{} {who}: {what} {detail}", self.now.strftime("%M:%S")));
    }

    pub fn list(&self) -> Vec<Node> {
        self.nodes.values().cloned().collect()
    }

    /// Stores a Node under its next version, and returns it.
    pub fn put(&mut self, mut node: Node) -> Node {
        node.resource_version = (node.resource_version.parse::<u64>().unwrap() + 1).to_string();
        self.nodes.insert(node.name.clone(), node.clone());
        node
    }

    pub fn edit_by_hand(&mut self, dice: &mut Dice) {
        let name = format!("n{}", dice.below(6));
        let mut edited = self.nodes.get(&name).cloned().unwrap_or_else(|| node(&name, "pool=a"));
        let key = dice.pick(&["pool", "owner", "tier", "edge", "out:NoExecute"]);
        match key {
            "pool" => edited.labels.set(key, Some(dice.pick(&["a", "b", "none"]))),
            "out:NoExecute" => edited.taints.retain(|taint| taint.key != "out"),
            _ => edited.labels.set(key, dice.pick(&[Some("yes"), Some("ann"), None])),
        }
        self.note("someone", "edited", format_args!("{name}: {}", keys(&edited)));
        self.writers.remove(&(name.clone(), key.into()));
        self.edited_at.insert(name, self.now);
        self.put(edited);
    }

    pub fn pods(&self) -> PodIndex {
        let mut pod_index = PodIndex::default();
        let mut spec = json!({"nodeSelector": {"edge": "yes"}, "tolerations": [{"operator": "Exists"}]});
        let daemon_set =
            json!({"metadata": {"namespace": "ns", "name": "proxy"}, "spec": {"template": {"spec": spec}}});
        pod_index.add_workload(Resource::DaemonSets, from_value(daemon_set).unwrap());
        let owners =
            json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "proxy", "controller": true}]);
        for node in self.nodes.values().filter(|node| node.labels.get("edge") == Some("yes")) {
            spec["nodeName"] = node.name.as_str().into();
            let metadata = json!({"namespace": "ns", "name": node.name, "ownerReferences": owners});
            pod_index.add_pod(
                from_value(json!({"metadata": metadata, "spec": spec, "status": {"phase": "Running"}}))
                    .unwrap(),
            );
        }
        pod_index
    }
}
