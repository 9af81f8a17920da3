//! The flags that set a group's fields.

use anyhow::{Context as _, Result};
use clap::Args;
use nodeherd_wire::flags::{entries, pairs};
use serde_json::{Map, Value, json};

/// The fields that an update can change. Each list is repeatable, and can be packed with `,` or `;`.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Fields {
    /// Labels for its nodes; repeatable, and packed with , or ;
    #[arg(long, value_name = "KEY=VALUE,...")]
    node_labels: Vec<String>,
    /// Taints for its nodes; repeatable, and packed with , or ;
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT,...")]
    node_taints: Vec<String>,
    /// An annotation for its nodes, whose value can be any text; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    node_annotations: Vec<String>,
    /// Labels that a kubelet may not set, such as node-role.kubernetes.io/gpu=
    #[arg(long, value_name = "KEY=VALUE,...")]
    controller_labels: Vec<String>,
    /// Members by label, as kubectl's --selector has it
    #[arg(long)]
    selector: Option<String>,
    /// Members by name or glob
    #[arg(long, value_name = "NAME,...")]
    nodes: Vec<String>,
    /// Among groups that match one node, the highest wins
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// How long a node whose own labels stopped matching stays: 10m, 0s, never
    #[arg(long, value_name = "TIME")]
    leave_after: Option<String>,
    /// The lower bound of a resize
    #[arg(long, value_name = "COUNT")]
    min_nodes: Option<u32>,
    /// The upper bound of a resize; 0 for none
    #[arg(long, value_name = "COUNT")]
    max_nodes: Option<u32>,
    /// Whether the cluster autoscaler sets its size
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    autoscale: Option<bool>,
    /// The size of its machines; for lxd, a profile
    #[arg(long)]
    flavor: Option<String>,
    /// The image of its machines
    #[arg(long)]
    image: Option<String>,
    /// Where its machines run
    #[arg(long, value_name = "HOST|@GROUP")]
    target: Option<String>,
    /// What its machines are kept even over
    #[arg(long, value_name = "hosts|none|user.KEY")]
    spread: Option<String>,
    /// How many nodes are changed in place at a time [default: all]
    #[arg(long, value_name = "COUNT|PERCENT%")]
    batch: Option<String>,
    /// The pause between two batches
    #[arg(long, value_name = "TIME")]
    interval: Option<String>,
    /// How many nodes are drained at a time
    #[arg(long, value_name = "COUNT|PERCENT%")]
    max_unavailable: Option<String>,
}

#[derive(Args)]
pub struct Fixed {
    /// How many machines it makes [default: 1]
    #[arg(long, value_name = "COUNT")]
    node_count: Option<u32>,
    /// Where its nodes come from [default: the cluster's driver]
    #[arg(long, value_parser = ["existing", "lxd"])]
    driver: Option<String>,
    /// Any word but master [default: worker]
    #[arg(long)]
    role: Option<String>,
    /// Magnum labels, which reach no node [default: the cluster's]
    #[arg(long, value_name = "KEY=VALUE,...")]
    labels: Vec<String>,
    /// Add --labels to the cluster's rather than replace them
    #[arg(long, requires = "labels")]
    merge_labels: bool,
}

fn map_flag(values: &[String]) -> Result<Option<Value>> {
    Ok(Some(json!(pairs(entries(values))?)).filter(|_| !values.is_empty()))
}

/// A value is not split at its commas. An empty flag stands for no annotations.
fn annotations(values: &[String]) -> Result<Option<Value>> {
    let pair = |text: &String| {
        text.split_once('=')
            .map(|(key, value)| (key.into(), value.into()))
            .context("--node-annotations takes KEY=VALUE")
    };
    let all: Map<String, Value> =
        values.iter().filter(|text| !text.is_empty()).map(pair).collect::<Result<_>>()?;
    Ok((!values.is_empty()).then(|| all.into()))
}

impl Fields {
    /// The fields that were given, by their paths in the API.
    pub fn given(&self) -> Result<Map<String, Value>> {
        let list = |values: &[String]| (!values.is_empty()).then(|| entries(values).collect());
        let text = |value: &Option<String>| {
            value.as_ref().map(|text| json!(Some(text).filter(|text| !text.is_empty())))
        };
        let fields = [
            ("node_labels", map_flag(&self.node_labels)?),
            ("node_taints", list(&self.node_taints)),
            ("node_annotations", annotations(&self.node_annotations)?),
            ("controller_labels", map_flag(&self.controller_labels)?),
            ("selector", text(&self.selector)),
            ("nodes", list(&self.nodes)),
            ("priority", self.priority.map(Into::into)),
            ("leave_after", text(&self.leave_after)),
            ("min_node_count", self.min_nodes.map(Into::into)),
            ("max_node_count", self.max_nodes.map(Into::into)),
            ("autoscale", self.autoscale.map(Into::into)),
            ("flavor_id", text(&self.flavor)),
            ("image_id", text(&self.image)),
            ("target", text(&self.target)),
            ("spread", text(&self.spread)),
            ("rollout/batch", text(&self.batch)),
            ("rollout/interval", text(&self.interval)),
            ("rollout/max_unavailable", text(&self.max_unavailable)),
        ];
        Ok(fields.into_iter().filter_map(|(field, value)| Some((field.into(), value?))).collect())
    }
}

impl Fixed {
    /// The body that creates a group.
    pub fn body(&self, name: &str, fields: &Fields) -> Result<Value> {
        let mut body = json!({
            "name": name,
            "role": self.role,
            "labels": map_flag(&self.labels)?,
            "merge_labels": self.merge_labels,
            "node_count": self.node_count,
            "driver": self.driver,
        });
        for (field, value) in fields.given()? {
            *field.split('/').fold(&mut body, |parent, name| &mut parent[name]) = value;
        }
        Ok(body)
    }
}
