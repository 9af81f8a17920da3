//! Random small clusters, each with workloads and one change. Many share an API server, since no pod of one can use
//! a Node of another, or count one of its pods or domains.

use serde_json::{Value, json};

use super::dice::Dice;

pub const NAMESPACES: [&str; 2] = ["blue", "green"];
const DRIVER: &str = "disks.example.com";
const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// A path, and the object to post there.
pub type Object = (String, Value);

/// What is done to the chosen Nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    NoExecute,
    NoSchedule,
    /// Their label `tier` is no longer `gold`.
    Relabel,
}

pub struct Case {
    pub name: String,
    /// Nodes, claims and volumes.
    pub objects: Vec<Object>,
    pub pods: Vec<Value>,
    pub change: Change,
    pub chosen: Vec<String>,
    /// A Node that moves to another rack meanwhile.
    pub moved: Option<(String, String)>,
    /// Whether the pods that never found a place go on waiting.
    pub keeps_pending: bool,
    nodes: usize,
    dice: Dice,
}

/// What all cases refer to.
pub fn shared() -> Vec<Object> {
    let namespace =
        |name| ("/api/v1/namespaces".into(), json!({"metadata": {"name": name, "labels": {"colour": name}}}));
    let class = |name, policy| {
        (
            "/apis/scheduling.k8s.io/v1/priorityclasses".into(),
            json!({"metadata": {"name": name}, "value": 100, "preemptionPolicy": policy}),
        )
    };
    let runtime =
        json!({"metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "500m"}}});
    let mut all = NAMESPACES.map(namespace).to_vec();
    all.extend([
        class("patient", "Never"),
        ("/apis/node.k8s.io/v1/runtimeclasses".into(), runtime),
        class("high", "PreemptLowerPriority"),
    ]);
    all
}

impl Case {
    pub fn new(number: u64) -> Self {
        let mut dice = Dice((number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let name = format!("c{number}");
        let nodes = 3 + dice.below(4);
        let change = dice.pick(&[
            Change::NoExecute,
            Change::NoExecute,
            Change::NoExecute,
            Change::NoSchedule,
            Change::Relabel,
        ]);
        let chosen = (0..dice.pick(&[1, 1, 1, 2])).map(|node| format!("{name}-n{node}")).collect();
        let moved = (change == Change::NoExecute && dice.one_in(5))
            .then(|| (format!("{name}-n2"), format!("r{}", dice.below(4))));
        let keeps_pending = dice.one_in(4);
        let mut case = Self {
            name,
            objects: Vec::new(),
            pods: Vec::new(),
            change,
            chosen,
            moved,
            keeps_pending,
            nodes,
            dice,
        };
        for node in 0..nodes {
            case.add_node(node);
        }
        for workload in 0..2 + case.dice.below(3) {
            case.add_workload(workload);
        }
        case
    }

    pub fn rack_key(&self) -> String {
        format!("{}-rack", self.name)
    }

    /// Whether the change would have its Node refuse a pod, by the test's own reading.
    pub fn removes(&self, pod: &Value) -> bool {
        let spec = &pod["spec"];
        let is_tolerant =
            spec["tolerations"].as_array().into_iter().flatten().any(|toleration| toleration["key"] == "out");
        let is_refused = if self.change == Change::Relabel {
            spec["nodeSelector"]["tier"] == "gold"
        } else {
            !is_tolerant
        };
        is_refused && self.chosen.iter().any(|node| spec["nodeName"] == **node)
    }

    fn add_node(&mut self, number: usize) {
        let name = format!("{}-n{number}", self.name);
        let rack = self.rack_key();
        let dice = &mut self.dice;
        let mut labels =
            json!({"case": self.name, "kubernetes.io/hostname": name, format!("{}-host", self.name): name});
        labels["tier"] = if number < 2 { "gold" } else { dice.pick(&["gold", "gold", "plain"]) }.into();
        for (key, value) in
            [(rack.as_str(), format!("r{}", dice.below(3))), (ZONE, format!("z{}", dice.below(2)))]
        {
            if !dice.one_in(12) {
                labels[key] = value.into();
            }
        }
        let capacity = json!({
            "cpu": dice.pick(&["2", "4", "4", "7500m"]), "memory": dice.pick(&["4Gi", "8Gi", "8G"]), "pods": dice.pick(&["2", "3", "110", "110", "110"]),
            "ephemeral-storage": "20Gi", "example.com/gpu": dice.pick(&["0", "1", "2"]),
        });
        let is_other = number >= self.chosen.len();
        let taints = Vec::from_iter(
            (is_other && dice.one_in(10)).then(|| json!({"key": "own", "effect": "NoSchedule"})),
        );
        let is_cordoned = is_other && dice.one_in(15);
        // The node controller gives a cordoned Node this taint, which a spread can heed.
        let cordon =
            is_cordoned.then(|| json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}));
        let spec = json!({"taints": taints.into_iter().chain(cordon).collect::<Vec<_>>(), "unschedulable": is_cordoned});
        let driver =
            json!({"name": DRIVER, "nodeID": name, "allocatable": {"count": dice.pick(&[1, 1, 2, 25])}});
        self.objects.push((
            "/apis/storage.k8s.io/v1/csinodes".into(),
            json!({"metadata": {"name": name}, "spec": {"drivers": [driver]}}),
        ));
        self.objects.push(("/api/v1/nodes".into(), json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": {"capacity": capacity}})));
    }

    fn container(&mut self, name: &str) -> Value {
        let dice = &mut self.dice;
        let requests = json!({"cpu": dice.pick(&["0", "100m", "100m", "0.5", "0.5", "1", "1500m"]), "memory": dice.pick(&["64Mi", "512Mi", "1G", "2Gi"])});
        let mut container = json!({"name": name, "image": "none", "resources": {"requests": requests}});
        match dice.below(20) {
            0 => container["resources"]["limits"] = json!({"example.com/gpu": 1}),
            1 => container["resources"]["requests"]["ephemeral-storage"] = "12Gi".into(),
            2..5 => {
                let port = json!({"containerPort": 80, "hostPort": if name == "main" { 80 } else { 81 }, "protocol": dice.pick(&["TCP", "TCP", "UDP"]), "hostIP": dice.pick(&["", "", "10.0.0.1", "10.0.0.2"])});
                container["ports"] = json!([port]);
            }
            _ => {}
        }
        container
    }

    fn selector(&mut self, own: usize) -> Value {
        let app = if self.dice.one_in(3) { self.dice.below(own + 1) } else { own };
        json!({"matchLabels": {"app": format!("{}-w{app}", self.name)}})
    }

    fn term(&mut self, own: usize) -> Value {
        let key = if self.dice.one_in(2) { "kubernetes.io/hostname".into() } else { self.rack_key() };
        let mut term = json!({"labelSelector": self.selector(own), "topologyKey": key});
        match self.dice.below(6) {
            0 => term["namespaces"] = json!(NAMESPACES),
            1 => term["namespaceSelector"] = json!({}),
            2 => term["namespaceSelector"] = json!({"matchLabels": {"colour": "blue"}}),
            _ => {}
        }
        term
    }

    fn spread(&mut self, own: usize, key: &str) -> Value {
        json!({
            "topologyKey": format!("{}-{key}", self.name), "whenUnsatisfiable": "DoNotSchedule", "labelSelector": self.selector(own),
            "maxSkew": self.dice.pick(&[1, 1, 2]), "minDomains": self.dice.pick(&[None, None, None, Some(3)]),
            "matchLabelKeys": self.dice.pick(&[None, None, Some(["version"])]),
            "nodeAffinityPolicy": self.dice.pick(&[None, None, Some("Ignore")]), "nodeTaintsPolicy": self.dice.pick(&[None, Some("Honor")]),
        })
    }

    fn spec(&mut self, own: usize) -> Value {
        let mut spec = json!({"containers": [self.container("main")], "nodeSelector": {"case": self.name}, "terminationGracePeriodSeconds": 0});
        if self.dice.one_in(if self.change == Change::Relabel { 2 } else { 6 }) {
            spec["nodeSelector"]["tier"] = "gold".into();
        }
        if self.dice.one_in(6) {
            spec["tolerations"] = json!([{"key": self.dice.pick(&["out", "own"]), "operator": "Exists"}]);
        }
        match self.dice.below(14) {
            0 => spec["initContainers"] = json!([self.container("init")]),
            1 => {
                spec["initContainers"] = json!([self.container("sidecar"), {"name": "init", "image": "none", "resources": {"requests": {"cpu": "1"}}}]);
                spec["initContainers"][0]["restartPolicy"] = "Always".into();
            }
            2 => spec["runtimeClassName"] = "heavy".into(),
            3 => spec["resources"] = json!({"requests": {"cpu": "2"}}),
            4 | 5 => spec["priorityClassName"] = self.dice.pick(&["high", "high", "patient"]).into(),
            _ => {}
        }
        match self.dice.below(12) {
            0 | 1 => spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([self.term(own)]),
            2 => spec["affinity"]["podAffinity"][REQUIRED] = json!([self.term(own)]),
            3 => {
                spec["affinity"]["podAffinity"][REQUIRED] = json!([self.term(own)]);
                spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([self.term(own)]);
            }
            _ => {}
        }
        let keys = self.dice.pick(&[
            &["rack"][..],
            &["host"],
            &["rack", "host"],
            &[],
            &[],
            &[],
            &[],
            &[],
            &[],
            &[],
            &[],
            &[],
        ]);
        spec["topologySpreadConstraints"] = keys.iter().map(|key| self.spread(own, key)).collect();
        spec
    }

    fn add_volume(&mut self, namespace: &str, name: &str) {
        let mut spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": DRIVER, "volumeHandle": name}});
        let mut labels = json!({});
        let pinned = |key: &str, value: String| json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}});
        match self.dice.below(6) {
            0 => {
                spec["nodeAffinity"] = pinned(
                    "kubernetes.io/hostname",
                    format!("{}-n{}", self.name, self.dice.below(self.nodes)),
                );
            }
            1 => spec["nodeAffinity"] = pinned(&self.rack_key(), format!("r{}", self.dice.below(3))),
            2 | 3 => {
                labels[self.dice.pick(&[ZONE, "failure-domain.beta.kubernetes.io/zone"])] =
                    self.dice.pick(&["z0", "z1", "z0__z9"]).into();
            }
            _ => {}
        }
        self.objects.push((
            "/api/v1/persistentvolumes".into(),
            json!({"metadata": {"name": name, "labels": labels}, "spec": spec}),
        ));
        let metadata = json!({"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name});
        self.objects.push((
            format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"),
            json!({"metadata": metadata, "spec": claim}),
        ));
    }

    fn add_workload(&mut self, number: usize) {
        let app = format!("{}-w{number}", self.name);
        let namespace = self.dice.pick(&[NAMESPACES[0], NAMESPACES[0], NAMESPACES[0], NAMESPACES[1]]);
        let mut spec = self.spec(number);
        let has_volumes = self.dice.one_in(4);
        for replica in 0..self.dice.pick(&[1, 2, 2, 3, 4]) {
            let name = format!("{app}-{replica}");
            if has_volumes {
                self.add_volume(namespace, &name);
                spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
            }
            let owner = json!({"apiVersion": "example.com/v1", "kind": "App", "name": app, "uid": app, "controller": true});
            let labels = json!({"app": app, "version": self.dice.pick(&["1", "1", "1", "2"])});
            self.pods.push(json!({"metadata": {"namespace": namespace, "name": name, "labels": labels, "ownerReferences": [owner]}, "spec": spec}));
        }
    }
}
