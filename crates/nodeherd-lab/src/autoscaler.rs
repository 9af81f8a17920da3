//! Stands in for the cluster autoscaler. It calls through grpcurl, whose protobuf and gRPC are Go's.

use std::collections::BTreeMap;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::command::output;
use crate::tools;

const PROTO: &str = include_str!("../../../lab/autoscaler.proto");
const SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

/// A client with the files of `nodeherd autoscaler config`.
pub struct Autoscaler {
    /// grpcurl with its flags. Each call runs a copy of it.
    command: Command,
    /// Where it connects.
    pub address: String,
}

/// What one loop has learnt of a group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SeenGroup {
    /// Its target size.
    pub target: u64,
    /// Its template Node.
    pub template: Value,
    /// The status of each instance, by its id.
    pub instances: BTreeMap<String, Value>,
    /// The names of its Nodes.
    pub nodes: Vec<String>,
}

impl Autoscaler {
    /// `release` is `1.30` or `1.36`, which differ on the wire. `enter` makes a command that runs in the right network.
    pub fn new(directory: &Path, release: &str, enter: impl FnOnce(PathBuf) -> Command) -> Result<Self> {
        let is_kept = |line: &&str| line.rsplit_once("; // ").is_none_or(|(_, only)| only == release);
        let proto = format!("{release}.proto");
        fs::write(directory.join(&proto), PROTO.lines().filter(is_kept).collect::<Vec<_>>().join("\n"))?;
        let config = fs::read_to_string(directory.join("cloud-config.yaml"))?;
        let address = config
            .lines()
            .find_map(|line| line.strip_prefix("address: "))
            .context("the configuration has no address")?;
        let mut command = enter(tools::program("grpcurl")?);
        for (flag, file) in
            [("-cacert", "ca.crt"), ("-cert", "tls.crt"), ("-key", "tls.key"), ("-import-path", "")]
        {
            command.arg(flag).arg(directory.join(file));
        }
        command.args(["-emit-defaults", "-proto", &proto]);
        Ok(Self { command, address: address.trim_matches(['"', '\'']).into() })
    }

    /// Makes one call. An error has its status code and message.
    pub fn call(&self, name: &str, request: &Value) -> Result<Value> {
        let mut command = Command::new(self.command.get_program());
        command
            .args(self.command.get_args())
            .envs(self.command.get_envs().filter_map(|(key, value)| Some((key, value?))));
        let printed =
            output(command.args(["-d", &request.to_string(), &self.address, &format!("{SERVICE}/{name}")]))?;
        Ok(serde_json::from_str(&printed)?)
    }

    /// The reading calls of one loop, in the autoscaler's order, for these Nodes.
    pub fn look(&self, nodes: &[Value]) -> Result<BTreeMap<String, SeenGroup>> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        self.call("Refresh", &json!({}))?;
        let listed = self.call("NodeGroups", &json!({}))?;
        let mut groups: BTreeMap<_, _> = listed["nodeGroups"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|group| (text(&group["id"]), SeenGroup::default()))
            .collect();
        for node in nodes {
            let owner = self.call("NodeGroupForNode", &json!({"node": named(node)}))?;
            if let Some(group) = groups.get_mut(&text(&owner["nodeGroup"]["id"])) {
                group.nodes.push(text(&node["metadata"]["name"]));
            }
        }
        for (id, group) in &mut groups {
            let id = json!({"id": id});
            group.template = self.call("NodeGroupTemplateNodeInfo", &id)?["node"].take();
            group.target =
                self.call("NodeGroupTargetSize", &id)?["targetSize"].as_u64().context("no target size")?;
            let instances = self.call("NodeGroupNodes", &id)?;
            let instances = instances["instances"].as_array().into_iter().flatten();
            group.instances =
                instances.map(|instance| (text(&instance["id"]), instance["status"].clone())).collect();
            let options = self.call("NodeGroupGetOptions", &id);
            ensure!(
                options.is_err_and(|error| format!("{error:#}").contains("Unimplemented")),
                "options were not declined"
            );
        }
        Ok(groups)
    }

    /// Asks for more machines.
    pub fn increase(&self, group: &str, delta: i32) -> Result<()> {
        self.call("NodeGroupIncreaseSize", &json!({"id": group, "delta": delta})).map(drop)
    }

    /// Asks for these Nodes to go.
    pub fn delete(&self, group: &str, nodes: &[Value]) -> Result<()> {
        self.call(
            "NodeGroupDeleteNodes",
            &json!({"id": group, "nodes": nodes.iter().map(named).collect::<Vec<_>>()}),
        )
        .map(drop)
    }
}

fn named(node: &Value) -> Value {
    let metadata = &node["metadata"];
    json!({"providerID": node["spec"]["providerID"], "name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]})
}
