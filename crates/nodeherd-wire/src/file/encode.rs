//! From the core's types back to the objects of files.
//!
//! A spec is written as its manifest, less the fields at their defaults. None names a credential, so the
//! stored one stays in use.

use nodeherd_core::hosts::Fleet;
use nodeherd_core::model::cluster::Cluster;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::operation::OperationSpec;
use nodeherd_core::model::selector::Selector;
use nodeherd_core::model::spec::{GroupSpec, RuleSpec, blank_spec};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::manifest::{
    API_VERSION, ClusterSpec, Mirror, NodeGroupSpec, NodeOperationSpec, NodeRuleSpec, SCHEMA,
    without_defaults,
};

/// The fields that say what an object is about, which a reader looks for first.
const LEADING: [&str; 6] = ["cluster", "selector", "nodes", "groups", "driver", "nodeCount"];

/// The fields of a spec that may hold secrets.
pub const USER_DATA: [&str; 2] = ["bootstrap.cloudInit", "driver.capi.preKubeadmCommands"];

/// Those of [`USER_DATA`] that an object has.
pub fn user_data(object: &Value) -> impl Iterator<Item = &'static str> {
    USER_DATA
        .into_iter()
        .filter(|field| !field.split('.').fold(&object["spec"], |parent, name| &parent[name]).is_null())
}

fn object(kind: &str, name: &str, spec: &impl Serialize) -> Value {
    let spec = without_defaults(json!(spec), &SCHEMA["definitions"][kind]);
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A `Cluster`, with no credential.
pub fn cluster(cluster: &Cluster) -> Value {
    let mut written = ClusterSpec::from_stored(&cluster.spec);
    written.project = Some(Mirror::from_stored(&cluster.project));
    object("Cluster", cluster.name.as_str(), &written)
}

/// The entries of a group's `labels` that once set a field, and no longer agree with it. A file cannot
/// have both.
pub fn outdated_settings(spec: &GroupSpec) -> Vec<&'static str> {
    let setting = |key: &str| spec.labels.as_ref()?.get(key);
    let selector = setting("selector").is_some_and(|text| text.parse::<Selector>().ok() != spec.selector);
    let target = setting("target").is_some_and(|text| Some(text) != spec.target.as_ref());
    [("selector", selector), ("target", target)]
        .into_iter()
        .filter_map(|(key, is)| is.then_some(key))
        .collect()
}

/// A `NodeGroup`.
pub fn group(cluster: Option<&Name>, name: &Name, spec: &GroupSpec) -> Value {
    let outdated = outdated_settings(spec);
    let mut spec = spec.clone();
    if let Some(settings) = &mut spec.labels {
        settings.retain(|key, _| !outdated.contains(&key.as_str()));
        spec.selector.take_if(|_| settings.contains_key("selector"));
        spec.target.take_if(|_| settings.contains_key("target"));
    }
    // `default-master` has its role without saying so.
    if spec.role == blank_spec(name).role {
        spec.role = GroupSpec::default().role;
    }
    let mut written = NodeGroupSpec::from_stored(&spec);
    written.cluster = cluster.map(Mirror::from_stored);
    object("NodeGroup", name.as_str(), &written)
}

/// A `NodeRule`.
pub fn rule(cluster: Option<&Name>, name: &Name, spec: &RuleSpec) -> Value {
    let mut written = NodeRuleSpec::from_stored(spec);
    written.cluster = cluster.map(Mirror::from_stored);
    object("NodeRule", name.as_str(), &written)
}

/// A `NodeOperation`.
pub fn operation(cluster: &Name, name: &Name, spec: &OperationSpec) -> Value {
    let mut written = NodeOperationSpec::from_stored(spec);
    written.cluster = Some(Mirror::from_stored(cluster));
    object("NodeOperation", name.as_str(), &written)
}

/// Each `HostGroup` and `Project`, but for default ones that are as a new store has them.
pub fn fleet(fleet: &Fleet) -> Vec<Value> {
    let new = Fleet::default();
    let members = fleet.members();
    let groups = fleet
        .groups
        .iter()
        .filter(|(id, group)| !fleet.hosts.is_empty() || new.groups.get(id) != Some(group));
    let groups = groups.map(|(id, group)| {
        let description = Some(&group.description).filter(|text| !text.is_empty());
        object("HostGroup", &group.name, &json!({"description": description, "members": members.get(id)}))
    });
    let projects = fleet.projects.iter().filter(|(name, project)| new.projects.get(*name) != Some(project));
    let projects = projects.map(|(name, project)| {
        let description = Some(&project.description).filter(|text| !text.is_empty());
        object("Project", name, &json!({"description": description, "config": fleet.project_config(project)}))
    });
    groups.chain(projects).collect()
}

/// An object or its spec, with the leading fields first.
struct Ordered<'a>(&'a Value);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields: Vec<_> = self.0.as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(name, _)| {
            LEADING.iter().position(|leading| leading == name).unwrap_or(usize::MAX)
        });
        let mut map = serializer.serialize_map(Some(fields.len()))?;
        for (name, value) in fields {
            if name == "spec" {
                map.serialize_entry(name, &Self(value))
            } else {
                map.serialize_entry(name, value)
            }?;
        }
        map.end()
    }
}

/// Objects as the documents of one YAML file.
pub fn documents(objects: &[Value]) -> Result<String, serde_saphyr::ser::Error> {
    Ok(objects
        .iter()
        .map(|object| crate::to_yaml(&Ordered(object)))
        .collect::<Result<Vec<_>, _>>()?
        .join("---\n"))
}
