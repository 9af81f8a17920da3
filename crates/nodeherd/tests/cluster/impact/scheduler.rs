//! Our verdict on whether a pod fits a Node, beside that of the real kube-scheduler.

use std::collections::BTreeMap;

use nodeherd_core::impact::PodSpec;
use nodeherd_core::model::node::Node;
use nodeherd_lab::{ControlPlane, Kube};
use serde_json::{Value, from_value, json};

use super::dice::Dice;
use crate::common::eventually;

const NODES: usize = 40;
const CASES: usize = 360;
const KEYS: [&str; 3] = ["a", "b", "example.com/c"];
const VALUES: [&str; 5] = ["1", "5", "010", "x", ""];
const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];

impl Dice {
    fn some(&mut self, counts: &[usize], mut make: impl FnMut(&mut Self) -> Value) -> Vec<Value> {
        (0..self.pick(counts)).map(|_| make(self)).collect()
    }

    fn node(&mut self, name: &str) -> Value {
        let mut labels = json!({"own": name});
        for key in KEYS {
            if self.below(4) > 0 {
                labels[key] = self.pick(&VALUES).into();
            }
        }
        let keys = &KEYS[..self.pick(&[0, 0, 1, 1, 2])];
        let taint = |key| json!({"key": key, "value": self.pick(&["x", ""]), "effect": self.pick(&EFFECTS)});
        let taints: Vec<_> = keys.iter().map(taint).collect();
        node(name, &labels, &json!({"taints": taints, "unschedulable": self.below(8) == 0}))
    }

    fn expression(&mut self) -> Value {
        let operator = self.pick(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
        let values = match operator {
            "In" | "NotIn" => self.some(&[1, 2, 4], |dice| dice.pick(&VALUES).into()),
            // The API server lets "x" through, and the scheduler cannot parse it.
            "Gt" | "Lt" => vec![self.pick(&["0", "1", "5", "9", "11", "x"]).into()],
            _ => Vec::new(),
        };
        json!({"key": self.pick(&KEYS), "operator": operator, "values": values})
    }

    fn toleration(&mut self) -> Value {
        let key = self.pick(&["a", "a", "b", "", "node.kubernetes.io/unschedulable"]);
        let operator = if key.is_empty() { "Exists" } else { self.pick(&["Exists", "Equal", ""]) };
        let value = if operator == "Exists" { "" } else { self.pick(&["x", ""]) };
        let effect = self.pick(&["", "", EFFECTS[0], EFFECTS[1], EFFECTS[2]]);
        let seconds = (effect == "NoExecute").then(|| self.pick(&[None, Some(0), Some(60)])).flatten();
        json!({"key": key, "operator": operator, "value": value, "effect": effect, "tolerationSeconds": seconds})
    }

    /// A label that no other Node has makes the scheduler's verdict one about `node`.
    fn pod(&mut self, node: &str) -> Value {
        let mut spec =
            json!({"nodeSelector": {"own": node}, "tolerations": self.some(&[0, 1, 2, 4], Self::toleration)});
        if self.below(6) == 0 {
            spec["nodeSelector"][self.pick(&KEYS)] = self.pick(&VALUES).into();
        }
        let field = |dice: &mut Self| json!({"key": "metadata.name", "operator": dice.pick(&["In", "NotIn"]), "values": [dice.pick(&[node, "n0"])]});
        let terms = self.some(&[0, 1, 2, 3], |dice| {
            json!({"matchExpressions": dice.some(&[0, 1, 1, 1, 2], Self::expression), "matchFields": dice.some(&[0, 0, 1], field)})
        });
        if !terms.is_empty() {
            spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": terms});
        }
        spec
    }
}

fn node(name: &str, labels: &Value, spec: &Value) -> Value {
    let status = json!({"capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"}});
    json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status})
}

/// Whether each pod that the scheduler has decided on was bound.
fn verdicts(api: &Kube) -> BTreeMap<String, bool> {
    let pods = api.get("/api/v1/pods").unwrap();
    let each = pods["items"].as_array().unwrap().iter().filter_map(|pod| {
        let is_bound = pod["spec"]["nodeName"].is_string();
        (is_bound || pod["status"]["conditions"][0]["reason"] == "Unschedulable")
            .then(|| (pod["metadata"]["name"].as_str().unwrap().into(), is_bound))
    });
    each.collect()
}

#[test]
fn the_real_scheduler_agrees_on_which_pods_fit() {
    let flag = "--disable-admission-plugins=TaintNodesByCondition";
    let lab = ControlPlane::builder().scheduler(true).apiserver_flag(flag).start().unwrap();
    let (api, mut dice) = (lab.api(), Dice(0x9e37_79b9_7f4a_7c15));
    let nodes: Vec<_> = (0..NODES)
        .map(|index| api.create("/api/v1/nodes", &dice.node(&format!("n{index}"))).unwrap())
        .collect();
    // Once the scheduler has seen the last Node, it has seen them all.
    api.create("/api/v1/nodes", &node("last", &json!({"own": "last"}), &json!({}))).unwrap();
    api.add_pod("first", json!({"nodeSelector": {"own": "last"}})).unwrap();
    eventually(|| verdicts(api).remove("first"), Some(true));

    let case = |index: usize| {
        let object = &nodes[index % NODES];
        let node = Node {
            name: object["metadata"]["name"].as_str().unwrap().into(),
            labels: from_value(object["metadata"]["labels"].clone()).unwrap(),
            taints: from_value::<Option<_>>(object["spec"]["taints"].clone()).unwrap().unwrap_or_default(),
            unschedulable: object["spec"]["unschedulable"] == true,
            ..Node::default()
        };
        (api.add_pod(&format!("p{index}"), dice.pod(&node.name)).unwrap()["spec"].take(), node)
    };
    let cases: Vec<_> = (0..CASES).map(case).collect();
    // The scheduler goes in order, and one pod is cheaper to poll than all.
    let last = format!("/api/v1/namespaces/default/pods/p{}", CASES - 1);
    eventually(|| api.get(&last).unwrap()["status"]["conditions"].is_array(), true);
    eventually(|| verdicts(api).len(), CASES + 1);

    let (theirs, mut fitting) = (verdicts(api), 0);
    for (index, (spec, node)) in cases.iter().enumerate() {
        let ours = from_value::<PodSpec>(spec.clone()).unwrap().fits(node);
        assert_eq!(ours, theirs[&format!("p{index}")], "case {index}: {spec:#}\non {node:#?}");
        fitting += usize::from(ours);
    }
    println!("{fitting} of {CASES} fit");
    assert!((CASES / 4..CASES * 3 / 4).contains(&fitting), "{fitting} of {CASES} fit");
}
