//! From the core's types back to the objects of files.
//!
//! A spec is written from its stored form, less the fields at their defaults, so a new field is
//! exported without a word here. Only one that files spell otherwise needs a line.

use nodeherd_core::cluster::Cluster;
use nodeherd_core::edit::blank_spec;
use nodeherd_core::fleet::Fleet;
use nodeherd_core::name::Name;
use nodeherd_core::selector::Selector;
use nodeherd_core::sparse::set_fields;
use nodeherd_core::spec::{ClusterSpec, GroupSpec, RuleSpec};
use nodeherd_core::taint::Taint;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value, json};

use super::{API_VERSION, encode_machines};
use crate::decode::camel_case;

pub(super) type Fields = Map<String, Value>;

/// The fields that say what an object is about, which a reader looks for first.
const LEADING: [&str; 6] = ["cluster", "selector", "nodes", "groups", "driver", "nodeCount"];

/// The fields of a spec that may hold secrets.
pub const USER_DATA: [&str; 2] = ["bootstrap.cloudInit", "driver.capi.preKubeadmCommands"];

/// Those of [`USER_DATA`] that an object has.
pub fn user_data(object: &Value) -> impl Iterator<Item = &'static str> {
    USER_DATA
        .into_iter()
        .filter(|field| !field.split('.').fold(&object["spec"], |it, name| &it[name]).is_null())
}

pub(super) fn camel_cased(fields: Fields) -> Fields {
    fields.into_iter().map(|(field, value)| (camel_case(&field), value)).collect()
}

fn object(kind: &str, name: &str, fields: Fields) -> Value {
    let spec = camel_cased(fields);
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The short spelling reads back with an empty value, so a taint that has none keeps the long one.
fn put_taints(fields: &mut Fields, taints: &[Taint]) {
    let spelt = |taint: &Taint| if taint.value.is_some() { json!(taint.to_string()) } else { json!(taint) };
    if let Some(field) = fields.get_mut("node_taints") {
        *field = taints.iter().map(spelt).collect();
    }
}

/// A `Cluster`, with no credential.
pub fn cluster(cluster: &Cluster) -> Value {
    let mut fields = set_fields(&cluster.spec, &ClusterSpec::default());
    encode_machines::respell_cluster(&mut fields, &cluster.spec);
    if cluster.project != Name::default_project() {
        fields.insert("project".into(), json!(cluster.project));
    }
    object("Cluster", cluster.name.as_str(), fields)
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
    let (mut spec, outdated) = (spec.clone(), outdated_settings(spec));
    if let Some(settings) = &mut spec.labels {
        settings.retain(|key, _| !outdated.contains(&key.as_str()));
        spec.selector.take_if(|_| settings.contains_key("selector"));
        spec.target.take_if(|_| settings.contains_key("target"));
    }
    let mut fields = set_fields(&spec, &blank_spec(name));
    put_taints(&mut fields, &spec.node_taints);
    encode_machines::respell_group(&mut fields, &spec);
    fields.extend(cluster.map(|cluster| ("cluster".into(), json!(cluster))));
    object("NodeGroup", name.as_str(), fields)
}

/// A `NodeRule`.
pub fn rule(cluster: &Name, name: &Name, spec: &RuleSpec) -> Value {
    let mut fields = set_fields(spec, &RuleSpec::default());
    put_taints(&mut fields, &spec.node_taints);
    fields.insert("cluster".into(), json!(cluster));
    object("NodeRule", name.as_str(), fields)
}

/// Each `HostGroup` and `Project`, but for default ones that are as a new store has them.
pub fn fleet(fleet: &Fleet) -> Vec<Value> {
    let (new, members) = (Fleet::default(), fleet.members());
    let groups = fleet
        .groups
        .iter()
        .filter(|(id, group)| !fleet.hosts.is_empty() || new.groups.get(id) != Some(group));
    let groups = groups.map(|(id, group)| {
        let fields = json!({"description": group.description, "members": members.get(id)});
        object("HostGroup", &group.name, set_fields(&fields, &json!({"description": "", "members": null})))
    });
    let projects = fleet.projects.iter().filter(|(name, project)| new.projects.get(*name) != Some(project));
    let projects = projects.map(|(name, project)| {
        let fields = json!({"description": project.description, "config": fleet.project_config(project)});
        object("Project", name, set_fields(&fields, &json!({"description": "", "config": {}})))
    });
    groups.chain(projects).collect()
}

/// An object or its spec, with the leading fields first.
struct Ordered<'a>(&'a Value);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields: Vec<_> = self.0.as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(name, _)| LEADING.iter().position(|it| it == name).unwrap_or(usize::MAX));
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
