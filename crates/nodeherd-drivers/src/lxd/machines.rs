//! Instances that are a group's machines. Marks are `user.nodeherd.*`, and metadata is `user.meta.*`.

use std::collections::BTreeMap;

use http::Method;
use nodeherd_core::machine::metadata::{Entries, MetadataEdit};
use nodeherd_core::machine::{Marks, ObservedMachine, Power, Template};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::machine::{HostOrRegion, Quantities};
use nodeherd_core::model::machine_spec::{Driver, JoinFormat};
use nodeherd_core::model::quantity::thousandths;
use serde_json::{Map, Value, json};

use super::{Error, Host, Path, optional};

const MARKS: &str = "user.nodeherd.";
const META: &str = "user.meta.";
/// The settings that hold a join token.
const USER_DATA: [&str; 2] = ["cloud-init.user-data", "user.user-data"];

/// Puts a machine's user data into an edit of it. Whoever wrote the edit was never shown that.
pub fn keep_user_data(instance: &Value, config: &mut Map<String, Value>) {
    for key in USER_DATA.into_iter().filter(|_| is_machine(instance)) {
        config.extend(instance["config"].get(key).map(|value| (key.to_owned(), value.clone())));
    }
}

fn meta(entries: &Entries) -> impl Iterator<Item = (String, Value)> {
    entries.iter().map(|(key, value)| (format!("{META}{key}"), json!(value)))
}

fn keys_mark<'a>(keys: impl IntoIterator<Item = &'a String>) -> (String, Value) {
    (format!("{MARKS}keys"), json!(keys.into_iter().map(String::as_str).collect::<Vec<_>>().join(",")))
}

/// The request that creates a machine.
pub fn creation(template: &Template, marks: &Marks, user_data: &Secret) -> Value {
    let named = [
        ("cluster", &marks.cluster),
        ("group", &marks.group),
        ("machine", &marks.machine),
        ("revision", &marks.revision),
    ];
    let config: Map<_, _> = (named.into_iter().map(|(key, value)| (format!("{MARKS}{key}"), json!(value))))
        .chain([keys_mark(&marks.keys), (USER_DATA[0].into(), json!(user_data.expose()))])
        .chain(meta(&template.metadata))
        .collect();
    let own = template.flavor.as_deref().filter(|profile| *profile != "default");
    let is_virtual = matches!(&template.driver, Driver::Lxd(driver) if driver.virtual_machines);
    // Kairos does not ask the host for its user data. It looks for a disk that holds it.
    let devices = match template.bootstrap.format {
        JoinFormat::Kairos => json!({"cloud-init": {"type": "disk", "source": "cloud-init:config"}}),
        JoinFormat::Kubeadm | JoinFormat::K3s | JoinFormat::K0s => json!({}),
    };
    json!({
        "name": marks.machine,
        "devices": devices,
        "type": if is_virtual { "virtual-machine" } else { "container" },
        "profiles": std::iter::once("default").chain(own).collect::<Vec<_>>(),
        "source": {"type": "image", "alias": template.image},
        "config": config,
    })
}

/// Whether an instance is some group's machine, or a copy of one.
pub fn is_machine(instance: &Value) -> bool {
    instance["config"].get(format!("{MARKS}machine")).is_some()
}

/// Takes the user data out of a machine and its snapshots, since it holds a join token.
pub fn hide_user_data(value: &mut Value) {
    let is_own = is_machine(value);
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide_user_data),
        Value::Object(fields) => {
            for (name, field) in fields {
                match (name.as_str(), field) {
                    ("config" | "expanded_config", Value::Object(config)) if is_own => {
                        config.retain(|key, _| !USER_DATA.contains(&key.as_str()));
                    }
                    ("snapshots", snapshots) => hide_user_data(snapshots),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// An instance as a machine. A copy has the marks of its original and another name, and is none.
pub fn observed_machine(instance: &Value, location: HostOrRegion) -> Option<ObservedMachine> {
    let config = instance["config"].as_object()?;
    let mark = |key: &str| Some(config.get(&format!("{MARKS}{key}"))?.as_str()?.to_owned());
    let time = |field: &str| {
        instance[field].as_str()?.parse::<jiff::Timestamp>().ok().filter(|time| time.as_second() > 0)
    };
    let marks = Marks {
        cluster: mark("cluster")?,
        group: mark("group")?,
        machine: mark("machine").filter(|name| instance["name"] == **name)?,
        revision: mark("revision").unwrap_or_default(),
        keys: mark("keys").unwrap_or_default().split_terminator(',').map(Into::into).collect(),
    };
    let power = match instance["status"].as_str()? {
        "Running" | "Ready" => Power::Running,
        "Error" => Power::Failed("its host reports it in the state Error".into()),
        "Stopped" if time("last_used_at").is_none() => Power::Unstarted,
        _ => Power::Stopped,
    };
    let entry =
        |(key, value): (&String, &Value)| Some((key.strip_prefix(META)?.into(), value.as_str()?.into()));
    let metadata = config.iter().filter_map(entry).collect();
    Some(ObservedMachine {
        marks,
        location,
        zone: None,
        id: None,
        host_id: None,
        created_at: time("created_at")?,
        power,
        metadata,
    })
}

/// The CPU and memory that these settings give an instance. A share of its host's memory says nothing.
fn capacity(config: &BTreeMap<String, String>) -> Quantities {
    // A bare number is a count. Anything else lists the cores to pin it to, such as `0-3,8`.
    let cores = |text: &String| {
        let in_range = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            last.trim().parse::<u64>().ok()?.checked_sub(first.trim().parse().ok()?)?.checked_add(1)
        };
        text.parse()
            .ok()
            .or_else(|| text.split(',').try_fold(0_u64, |sum, range| sum.checked_add(in_range(range)?)))
    };
    // LXD's units are Kubernetes' with a `B` at the end.
    let bytes = |text: &String| {
        Some(text.replace(' ', "").trim_end_matches('B').to_owned())
            .filter(|quantity| thousandths(quantity).is_some())
    };
    let cpu = config.get("limits.cpu").and_then(cores).map(|cores| ("cpu".into(), cores.to_string()));
    cpu.into_iter()
        .chain(config.get("limits.memory").and_then(bytes).map(|memory| ("memory".into(), memory)))
        .collect()
}

impl Host {
    /// What a machine of this profile has, as far as that and the default profile limit it. None if either is missing.
    pub async fn capacity(&self, project: &str, profile: Option<&str>) -> Result<Option<Quantities>, Error> {
        let mut config = BTreeMap::new();
        for name in std::iter::once("default").chain(profile) {
            let path = Path::new(&["profiles", name]).with("project", project);
            let Some(profile) = optional(self.get(&path).await)? else { return Ok(None) };
            let settings = profile["config"].as_object().into_iter().flatten();
            config
                .extend(settings.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))));
        }
        Ok(Some(capacity(&config)))
    }
    /// Reads an instance, if it exists.
    pub async fn instance(&self, project: &str, name: &str) -> Result<Option<Value>, Error> {
        optional(self.get(&Path::new(&["instances", name]).with("project", project)).await)
    }

    /// Starts an instance, or stops it at once.
    pub async fn set_running(&self, project: &str, name: &str, is_running: bool) -> Result<(), Error> {
        let path = Path::new(&["instances", name, "state"]).with("project", project);
        let body =
            if is_running { json!({"action": "start"}) } else { json!({"action": "stop", "force": true}) };
        self.finish(project, self.start(Method::PUT, &path, &body).await?).await
    }

    /// Deletes an instance that is stopped.
    pub async fn delete_instance(&self, project: &str, name: &str) -> Result<(), Error> {
        let path = Path::new(&["instances", name]).with("project", project);
        self.finish(project, self.start(Method::DELETE, &path, &Value::Null).await?).await
    }

    /// Takes a machine's marks off it. To LXD an empty value is no entry.
    pub async fn unmark(&self, project: &str, name: &str) -> Result<(), Error> {
        let marks = ["cluster", "group", "machine", "revision", "keys"];
        let config: Map<_, _> = marks.into_iter().map(|key| (format!("{MARKS}{key}"), json!(""))).collect();
        let path = Path::new(&["instances", name]).with("project", project);
        self.send(Method::PATCH, &path, &json!({"config": config})).await
    }

    /// Changes a machine's metadata and its marks in one write.
    pub async fn edit_metadata(&self, project: &str, name: &str, edit: &MetadataEdit) -> Result<(), Error> {
        let removed = edit.remove.iter().map(|key| (format!("{META}{key}"), json!("")));
        let config: Map<_, _> = removed.chain(meta(&edit.set)).chain([keys_mark(&edit.keys)]).collect();
        let path = Path::new(&["instances", name]).with("project", project);
        self.send(Method::PATCH, &path, &json!({"config": config})).await
    }
}

#[cfg(test)]
mod capacity_tests {
    use super::*;

    #[test]
    fn limits_become_quantities() {
        let read = |cpu: &str, memory: &str| {
            let found = capacity(
                &[("limits.cpu".into(), cpu.into()), ("limits.memory".into(), memory.into())].into(),
            );
            found.into_values().collect::<Vec<_>>()
        };
        assert_eq!(read("4", "8GiB"), ["4", "8Gi"]);
        assert_eq!(read("0-3,8", "500MB"), ["5", "500M"]);
        assert_eq!(read("2-2", "1024"), ["1", "1024"]);
        assert_eq!(read("3-1", "50%"), [""; 0]);
    }
}
