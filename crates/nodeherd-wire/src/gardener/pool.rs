//! One worker pool. Fields are taken out of it one by one, and each goes into the group only if the
//! file decoder still accepts the group with it. What is left at the end was not carried over.

use nodeherd_core::machine::metadata::Metadata;
use nodeherd_core::model::label::kubelet_may_set;
use nodeherd_core::model::problem::Problem;
use nodeherd_core::model::spec::Declared;
use nodeherd_core::model::text::quoted;
use nodeherd_core::validate::{self, MAX_LABELS};
use serde_json::{Value, json};

use super::{Note, Options, group};
use crate::decode::camel_case_fields;
use crate::file::{self, Object};
use crate::tree::Tree;

/// The fields that only change their names. `maxUnavailable` comes first, so that a surge of 0 is valid.
const RENAMED: [(&str, &[&str]); 6] = [
    ("machine.type", &["flavorId"]),
    ("maxUnavailable", &["rollout", "maxUnavailable"]),
    ("maxSurge", &["rollout", "maxSurge"]),
    ("machineControllerManager.machineDrainTimeout", &["rollout", "drainTimeout"]),
    ("machineControllerManager.machineCreationTimeout", &["healing", "joinTimeout"]),
    ("machineControllerManager.machineHealthTimeout", &["healing", "unreadyTimeout"]),
];
/// The fields of which a part is carried over, so that notes name the rest singly.
const SPLIT: [&str; 5] = ["machine", "machine.image", "machineControllerManager", "providerConfig", "volume"];
const NEEDS_CLOUD: &str = "it is a setting of the driver; pass --cloud to give each group its own";

struct Pool<'a> {
    name: &'a str,
    rest: Value,
    spec: Value,
    notes: Vec<Note>,
}

/// The group, and what it lacks.
pub(super) fn convert(name: &str, worker: Value, options: &Options) -> Result<(Value, Vec<Note>), String> {
    let mut pool = Pool { name, rest: worker, spec: json!({}), notes: Vec::new() };
    if let Some(cluster) = &options.cluster {
        pool.spec["cluster"] = json!(cluster);
    }
    if let Some(cloud) = &options.cloud {
        pool.spec["driver"]["openstack"]["cloud"] = json!(cloud);
        if !options.networks.is_empty() {
            pool.spec["driver"]["openstack"]["networks"] = json!(options.networks);
        }
    }
    pool.fault(&pool.spec).map_or(Ok(()), Err)?;
    for field in ["name", "providerConfig.apiVersion", "providerConfig.kind"] {
        pool.take(field);
    }
    pool.sizes();
    pool.labels();
    pool.list("taints", "nodeTaints", &["key", "value", "effect"]);
    pool.list("providerConfig.machineLabels", "machineLabels", &["name", "value", "triggerRollingOnUpdate"]);
    pool.image();
    for (field, path) in RENAMED {
        if let Some(value) = pool.take(field) {
            pool.put(field, path, if path[0] == "rollout" { typed(value) } else { value });
        }
    }
    pool.placement(options.cloud.is_some());
    if pool.take("updateStrategy").is_some_and(|strategy| strategy != "AutoRollingUpdate") {
        pool.note("updateStrategy", "a new image always replaces the machines");
    }
    let rest = pool.rest.take();
    pool.note_rest("", &rest);
    Ok((group(name, &pool.spec), pool.notes))
}

/// Files are read as text. This gives a count or a flag its type back, for the reader's sake.
fn typed(value: Value) -> Value {
    let parsed = value.as_str().and_then(|text| text.parse::<Value>().ok());
    parsed.filter(|parsed| parsed.is_u64() || parsed.is_boolean()).unwrap_or(value)
}

/// A Kubernetes quantity in whole GiB, rounded up.
fn gibibytes(quantity: &str) -> Option<u64> {
    let (digits, unit) = quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit())?);
    let units: [(_, u64); 6] = [
        ("Mi", 1 << 20),
        ("Gi", 1 << 30),
        ("Ti", 1 << 40),
        ("M", 1_000_000),
        ("G", 1_000_000_000),
        ("T", 1_000_000_000_000),
    ];
    let (_, bytes) = units.into_iter().find(|(name, _)| *name == unit)?;
    Some(bytes.checked_mul(digits.parse().ok()?)?.div_ceil(1 << 30))
}

impl Pool<'_> {
    fn take(&mut self, field: &str) -> Option<Value> {
        let value = field.split('.').try_fold(&mut self.rest, |value, key| value.get_mut(key))?;
        Some(value.take()).filter(|value| !value.is_null())
    }

    fn note(&mut self, field: &str, reason: &str) {
        self.notes.push(Note { pool: Some(self.name.into()), field: field.into(), reason: reason.into() });
    }

    /// Why a file could not hold this spec, or Nova its metadata.
    fn fault(&self, spec: &Value) -> Option<String> {
        let (object, mut problems) = file::decode(&Tree::from(&group(self.name, spec)));
        if let Some(Object::Member(_, Declared::Group(name, spec))) = object {
            let metadata = Metadata::new(&spec, "");
            problems.extend(metadata.problems().into_iter().chain(metadata.nova_refusals()));
            problems.extend(spec.node_count.and_then(|size| validate::size(&name, &spec, size)));
        }
        problems.into_iter().find(Problem::is_error).map(|problem| camel_case_fields(&problem.message))
    }

    /// Sets a field of the group, or notes why it cannot have it. Returns whether it has.
    fn put(&mut self, field: &str, path: &[&str], value: Value) -> bool {
        let mut spec = self.spec.clone();
        *path.iter().fold(&mut spec, |place, key| &mut place[key]) = value;
        let fault = self.fault(&spec);
        match &fault {
            Some(fault) => self.note(field, fault),
            None => self.spec = spec,
        }
        fault.is_none()
    }

    fn sizes(&mut self) {
        let [least, most] = ["minimum", "maximum"].map(|field| self.take(field).map(typed));
        if let Some(least) = least.clone().filter(|least| self.put("minimum", &["nodeCount"], least.clone()))
        {
            self.put("minimum", &["minNodeCount"], least);
        }
        match most {
            Some(most) if most == 0 => self.note("maximum", "a maxNodeCount of 0 would mean no limit"),
            Some(most)
                if self.put("maximum", &["maxNodeCount"], most.clone()) && Some(&most) != least.as_ref() =>
            {
                self.note("maximum", "it bounds a resize, and nothing scales the group up to it by itself");
            }
            _ => {}
        }
    }

    fn labels(&mut self) {
        match self.take("labels") {
            Some(Value::Object(labels)) if labels.len() <= MAX_LABELS => {
                for (key, value) in labels {
                    let field = if kubelet_may_set(&key) { "nodeLabels" } else { "controllerLabels" };
                    let value = if value.is_null() { json!("") } else { value };
                    self.put(&format!("labels {}", quoted(&key)), &[field, &key], value);
                }
            }
            Some(_) => self.note("labels", &format!("it is no mapping of at most {MAX_LABELS} entries")),
            None => {}
        }
    }

    /// Carries over a list of records with these keys.
    fn list(&mut self, field: &str, target: &str, keys: &[&str]) {
        let items = match self.take(field) {
            Some(Value::Array(items)) if items.len() <= MAX_LABELS => items,
            Some(_) => return self.note(field, &format!("it is no list of at most {MAX_LABELS} entries")),
            None => return,
        };
        for (index, mut item) in items.into_iter().enumerate() {
            let field = format!("{field}.{index}");
            let mut record = json!({});
            for key in keys {
                if let Some(value) = item.get_mut(key).map(Value::take).filter(|value| !value.is_null()) {
                    record[key] = if *key == "triggerRollingOnUpdate" { typed(value) } else { value };
                }
            }
            let all = self.spec[target].as_array().into_iter().flatten().cloned().chain([record]).collect();
            if self.put(&field, &[target], all) {
                self.note_rest(&field, &item);
            }
        }
    }

    fn image(&mut self) {
        let parts = ["machine.image.name", "machine.image.version"].map(|field| self.take(field));
        let name = parts.iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join("-");
        if name.is_empty() {
            self.note("machine.image", "the pool names none; set imageId here or on the cluster");
        } else if self.put("machine.image", &["imageId"], json!(name)) {
            let reason = format!(
                "only the CloudProfile knows the cloud's name for it; check the imageId {}",
                quoted(&name)
            );
            self.note("machine.image", &reason);
        }
    }

    fn placement(&mut self, has_driver: bool) {
        if !has_driver {
            for field in ["zones", "volume"] {
                if self.take(field).is_some() {
                    self.note(field, NEEDS_CLOUD);
                }
            }
            return;
        }
        if let Some(zones) = self.take("zones") {
            self.put("zones", &["driver", "openstack", "availabilityZones"], zones);
        }
        let Some(size) = self.take("volume.size") else { return };
        let Some(size) = size.as_str().and_then(gibibytes) else {
            return self.note("volume.size", "it is no whole size such as 50Gi");
        };
        if self.put("volume.size", &["driver", "openstack", "bootVolume", "size"], json!(size))
            && let Some(kind) = self.take("volume.type")
        {
            self.put("volume.type", &["driver", "openstack", "bootVolume", "type"], kind);
        }
    }

    fn note_rest(&mut self, within: &str, rest: &Value) {
        for (key, value) in rest.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let field = if within.is_empty() { key.clone() } else { format!("{within}.{key}") };
            if value.is_object() && SPLIT.contains(&field.as_str()) {
                self.note_rest(&field, value);
            } else if key == "additionalSecurityGroups" {
                self.note(&field, "add these to the driver's securityGroups, beside the cluster's own");
            } else {
                self.note(&field, "a group has nothing like it");
            }
        }
    }
}
