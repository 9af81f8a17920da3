//! The messages of the cluster autoscaler's externalgrpc provider, for its releases 1.30 to 1.36.
//!
//! Only the fields that nodeherd reads or writes are here. Calls whose messages have the same fields share a type.

use std::collections::BTreeMap;

use nodeherd_core::model::keys::PAUSED;
use nodeherd_core::scale::{self, InstanceState, NodeToDelete, ScaledGroup, TemplateNode};
use prost::Message;

/// What comes before the name of each call in its path.
pub const SERVICE: &str = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/";

/// A message with no fields, or none that matter.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Empty {}

/// The request of each call that reads one group.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct GroupRequest {
    /// The group's name.
    #[prost(string, tag = "1")]
    pub id: String,
}

/// The request of `NodeGroupIncreaseSize` and `NodeGroupDecreaseTargetSize`.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct ResizeRequest {
    /// By how many.
    #[prost(int32, tag = "1")]
    pub delta: i32,
    /// The group's name.
    #[prost(string, tag = "2")]
    pub id: String,
}

/// A Node in a question about its group. Its labels and annotations are skipped unread.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct NodeId {
    /// Its provider ID.
    #[prost(string, tag = "1")]
    pub provider_id: String,
}

/// The request of `NodeGroupForNode`.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct NodeRequest {
    /// The Node.
    #[prost(message, optional, tag = "1")]
    pub node: Option<NodeId>,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct AnnotatedNode {
    #[prost(string, tag = "1")]
    provider_id: String,
    #[prost(btree_map = "string, string", tag = "4")]
    annotations: BTreeMap<String, String>,
}

/// The request of `NodeGroupDeleteNodes`.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct DeleteNodesRequest {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<AnnotatedNode>,
    /// The group's name.
    #[prost(string, tag = "2")]
    pub id: String,
}

impl DeleteNodesRequest {
    /// The Nodes that it names.
    pub fn nodes(&self) -> Vec<NodeToDelete> {
        let named = |node: &AnnotatedNode| NodeToDelete {
            provider_id: node.provider_id.clone(),
            is_paused: node.annotations.contains_key(PAUSED),
        };
        self.nodes.iter().map(named).collect()
    }
}

fn int32(size: u32) -> i32 {
    size.try_into().unwrap_or(i32::MAX)
}

#[derive(Clone, PartialEq, Eq, Message)]
struct NodeGroup {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(int32, tag = "2")]
    min_size: i32,
    #[prost(int32, tag = "3")]
    max_size: i32,
}

impl From<&ScaledGroup> for NodeGroup {
    fn from(group: &ScaledGroup) -> Self {
        Self { id: group.name.to_string(), min_size: int32(group.min), max_size: int32(group.max) }
    }
}

/// The response of `NodeGroups`.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct GroupsResponse {
    #[prost(message, repeated, tag = "1")]
    node_groups: Vec<NodeGroup>,
}

impl<'a> FromIterator<&'a ScaledGroup> for GroupsResponse {
    fn from_iter<I: IntoIterator<Item = &'a ScaledGroup>>(groups: I) -> Self {
        Self { node_groups: groups.into_iter().map(Into::into).collect() }
    }
}

/// The response of `NodeGroupForNode`. A group with an empty id says that the Node is not ours.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct GroupResponse {
    #[prost(message, required, tag = "1")]
    node_group: NodeGroup,
}

impl From<Option<&ScaledGroup>> for GroupResponse {
    fn from(group: Option<&ScaledGroup>) -> Self {
        Self { node_group: group.map(Into::into).unwrap_or_default() }
    }
}

/// The response of `NodeGroupTargetSize`.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct TargetSizeResponse {
    #[prost(int32, tag = "1")]
    target_size: i32,
}

impl From<&ScaledGroup> for TargetSizeResponse {
    fn from(group: &ScaledGroup) -> Self {
        Self { target_size: int32(group.target) }
    }
}

/// The response of `GPULabel`.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct GpuLabelResponse {
    /// The label of Nodes that are not ready for pods until they report a GPU.
    #[prost(string, tag = "1")]
    pub label: String,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct ErrorInfo {
    #[prost(string, tag = "1")]
    code: String,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(int32, tag = "3")]
    class: i32,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct InstanceStatus {
    #[prost(int32, tag = "1")]
    state: i32,
    #[prost(message, optional, tag = "2")]
    error: Option<ErrorInfo>,
}

impl From<&InstanceState> for InstanceStatus {
    fn from(state: &InstanceState) -> Self {
        const RUNNING: i32 = 1;
        const CREATING: i32 = 2;
        const DELETING: i32 = 3;
        const OUT_OF_RESOURCES: i32 = 1;
        const OTHER_ERROR: i32 = 99;
        match state {
            InstanceState::Running => Self { state: RUNNING, error: None },
            InstanceState::Creating => Self { state: CREATING, error: None },
            InstanceState::Deleting => Self { state: DELETING, error: None },
            InstanceState::Failed { reason, is_out_of_room } => {
                let (code, class) = if *is_out_of_room {
                    ("OutOfResources", OUT_OF_RESOURCES)
                } else {
                    ("LaunchFailed", OTHER_ERROR)
                };
                Self {
                    state: CREATING,
                    error: Some(ErrorInfo { code: code.into(), message: reason.clone(), class }),
                }
            }
        }
    }
}

#[derive(Clone, PartialEq, Eq, Message)]
struct Instance {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(message, required, tag = "2")]
    status: InstanceStatus,
}

/// The response of `NodeGroupNodes`.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct NodesResponse {
    #[prost(message, repeated, tag = "1")]
    instances: Vec<Instance>,
}

impl From<&ScaledGroup> for NodesResponse {
    fn from(group: &ScaledGroup) -> Self {
        let instance = |own: &scale::Instance| Instance { id: own.id.clone(), status: (&own.state).into() };
        Self { instances: group.instances.iter().map(instance).collect() }
    }
}

#[derive(Clone, PartialEq, Eq, Message)]
struct ObjectMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct Taint {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
    #[prost(string, tag = "3")]
    effect: String,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct NodeSpec {
    #[prost(message, repeated, tag = "5")]
    taints: Vec<Taint>,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct Quantity {
    #[prost(string, tag = "1")]
    text: String,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct NodeCondition {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    status: String,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct NodeStatus {
    #[prost(btree_map = "string, message", tag = "1")]
    capacity: BTreeMap<String, Quantity>,
    #[prost(btree_map = "string, message", tag = "2")]
    allocatable: BTreeMap<String, Quantity>,
    #[prost(message, repeated, tag = "4")]
    conditions: Vec<NodeCondition>,
}

/// Kubernetes' own Node.
#[derive(Clone, PartialEq, Eq, Message)]
struct Node {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
    #[prost(message, required, tag = "2")]
    spec: NodeSpec,
    #[prost(message, required, tag = "3")]
    status: NodeStatus,
}

/// The response of `NodeGroupTemplateNodeInfo`. An embedded message and its bytes are the same on the wire.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct TemplateResponse {
    /// Read up to 1.34.
    #[prost(message, required, tag = "1")]
    node_info: Node,
    /// Read from 1.34.2.
    #[prost(message, required, tag = "2")]
    node_bytes: Node,
}

impl From<TemplateNode> for TemplateResponse {
    fn from(TemplateNode { name, labels, taints, capacity }: TemplateNode) -> Self {
        let capacity: BTreeMap<_, _> =
            capacity.into_iter().map(|(resource, text)| (resource, Quantity { text })).collect();
        let taints = taints.into_iter().map(|taint| Taint {
            key: taint.key,
            value: taint.value,
            effect: taint.effect,
        });
        let node = Node {
            metadata: ObjectMeta { name, labels: labels.into() },
            spec: NodeSpec { taints: taints.collect() },
            status: NodeStatus {
                allocatable: capacity.clone(),
                capacity,
                conditions: vec![NodeCondition { kind: "Ready".into(), status: "True".into() }],
            },
        };
        Self { node_info: node.clone(), node_bytes: node }
    }
}
