//! A cluster's declarations and a clock, written briefly.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use nodeherd_core::change::{Evidence, Judgement, PodEvidence, Predecessor, find_hazards};
use nodeherd_core::edit::{self, Registration};
use nodeherd_core::input::{Input, MemberInput, Probes, Proposal};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::spec::Declared;
use nodeherd_core::model::taint::Taint;
use nodeherd_core::plan::{Desired, NodePlan, Summary};
use serde_json::{Value, json};

pub struct World {
    pub state: ClusterState,
    pub now: Timestamp,
}

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// A Node with labels `k=v` and taints `k=v:Effect`, separated by spaces.
pub fn node(name: &str, keys: &str) -> Node {
    let mut node =
        Node { name: name.into(), uid: name.into(), resource_version: "1".into(), ..Node::default() };
    for key in keys.split_whitespace() {
        match (key.parse::<Taint>(), key.split_once('=')) {
            (Ok(taint), _) => node.taints.push(serde_json::from_value(json!(taint)).unwrap()),
            (_, pair) => node.labels.set(pair.unwrap().0, Some(pair.unwrap().1)),
        }
    }
    node
}

/// A Node's labels and taints in that same form, less the group label.
pub fn keys(node: &Node) -> String {
    let labels = node.labels.iter().filter(|(key, _)| *key != "nodeherd.io/nodegroup");
    let labels = labels.map(|(key, value)| format!("{key}={value}"));
    labels.chain(node.taints.iter().map(ToString::to_string)).collect::<Vec<_>>().join(" ")
}

/// A spec in its stored form, but with taints as strings.
pub fn spec<T: serde::de::DeserializeOwned>(mut fields: Value) -> T {
    for taint in fields.get_mut("node_taints").and_then(Value::as_array_mut).into_iter().flatten() {
        *taint = json!(taint.as_str().unwrap().parse::<Taint>().unwrap());
    }
    serde_json::from_value(fields).unwrap()
}

/// Files for the cluster `c`. `objects` maps `group/NAME` and `rule/NAME` to specs.
pub fn files(objects: &Value) -> Input {
    let member = |(index, (owner, fields)): (usize, (&String, &Value))| {
        let declared = match owner.split_once('/').unwrap() {
            ("group", group) => Declared::Group(name(group), spec(fields.clone())),
            (_, rule) => Declared::Rule(name(rule), spec(fields.clone())),
        };
        MemberInput { index, cluster: Some(name("c")), declared }
    };
    Input {
        members: objects.as_object().unwrap().iter().enumerate().map(member).collect(),
        ..Input::default()
    }
}

impl World {
    pub fn propose(&self, input: &Input) -> Proposal {
        input
            .resolve(&[Arc::new(self.state.clone())], &Probes::default(), self.now)
            .proposals
            .remove("c")
            .unwrap()
    }

    /// The hazards of a proposal to a server.
    pub fn judge(
        &self,
        proposal: &Proposal,
        nodes: &[Node],
        pods: Option<PodEvidence<'_>>,
        predecessor: Option<Predecessor<'_>>,
    ) -> Judgement {
        let desired = Desired::new(&proposal.after);
        let running = proposal.before.as_deref().map(Desired::new);
        let summary = Summary::new(&desired, nodes, self.now);
        let evidence = Evidence {
            nodes,
            desired: &desired,
            summary: &summary,
            running: running.as_ref(),
            losses: &[],
            pods,
            predecessor,
            missed: None,
            now: self.now,
        };
        find_hazards(proposal, evidence)
    }
    pub fn new() -> Self {
        let (uuid, uid, api_address) = ("u".into(), "k".into(), "https://k".into());
        let registration =
            Registration { uuid, name: name("c"), uid, api_address, kubeconfig: Secret::new("") };
        Self { state: edit::register(registration, Timestamp::UNIX_EPOCH), now: Timestamp::UNIX_EPOCH }
    }

    pub fn group(&mut self, group: &str, fields: Value) -> &mut Self {
        edit::put_group(&mut self.state, &name(group), spec(fields), self.now);
        self
    }

    pub fn rule(&mut self, rule: &str, fields: Value) -> &mut Self {
        edit::put_rule(&mut self.state, &name(rule), spec(fields), self.now);
        self
    }

    pub fn retire(&mut self, owner: &str) {
        edit::retire(&mut self.state, &owner.parse().unwrap(), self.now);
    }

    pub fn pass(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    pub fn plan(&self, node: &Node) -> NodePlan {
        Desired::new(&self.state).plan(node, &[], self.now)
    }

    /// Writes the Node's patch, checks that a second pass has none, and returns the first plan.
    pub fn settle(&self, node: &mut Node) -> NodePlan {
        let plan = self.plan(node);
        if let Some(patch) = &plan.patch {
            *node = node.patched(patch);
        }
        assert_eq!(self.plan(node).patch, None, "a second pass must write nothing");
        plan
    }
}
