//! What a tenant may ask of a host. nodeherd speaks to hosts as their admin, so a tenant's request is
//! never passed on: a new one is built from the parts of it that are listed here.
//!
//! The project's restrictions are in force on the host as well. This is the tighter of the two.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::project_keys::IMAGE_SERVERS;
use super::{Config, Devices, Project};
use crate::model::problem::{Kind, Problem};
use crate::model::text::quoted;

/// Settings whose values LXD only stores, so that they may span lines.
const FREE_TEXT: [&str; 2] = ["user.", "cloud-init."];
const ONE_LINE: [&str; 9] = [
    "environment.",
    "boot.autostart",
    "boot.mode",
    "limits.cpu",
    "limits.memory",
    "limits.processes",
    "security.idmap.isolated",
    "security.protection.delete",
    "security.secureboot",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Launch {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    description: String,
    ephemeral: bool,
    instance_type: String,
    profiles: Option<Vec<String>>,
    config: Option<Config>,
    devices: Option<Devices>,
    source: Source,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Source {
    #[serde(rename = "type")]
    kind: String,
    alias: String,
    fingerprint: String,
    server: String,
    protocol: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    action: String,
    timeout: i32,
    force: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Exec {
    command: Vec<String>,
    environment: Option<Config>,
    wait_for_websocket: bool,
    interactive: bool,
    width: u16,
    height: u16,
    user: u32,
    group: u32,
    cwd: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Console {
    #[serde(rename = "type")]
    kind: String,
    width: u16,
    height: u16,
    force: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Snapshot {
    name: String,
    stateful: bool,
    expires_at: Option<String>,
}

/// All that an edit, a restore or a copy can set on an instance.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    description: String,
    ephemeral: bool,
    profiles: Option<Vec<String>>,
    config: Option<Config>,
    devices: Option<Devices>,
}

fn read<T: serde::de::DeserializeOwned>(body: &Value) -> Result<T, Problem> {
    T::deserialize(body).map_err(|error| {
        Problem::new(Kind::Malformed, format!("the body has the wrong shape: {:.300}", error.to_string()))
    })
}

fn forbid(what: impl std::fmt::Display) -> Result<(), Problem> {
    Err(Problem::new(Kind::Forbidden, format!("a tenant of this project may not {what}")))
}

/// LXD writes names and values into the lines of a container's configuration.
fn is_one_line(text: &str) -> bool {
    !text.chars().any(char::is_control)
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn check_setting(project: &Project, key: &str, value: &str) -> Result<(), Problem> {
    let is_allowed = match key {
        _ if !is_word(key) || key.starts_with("user.nodeherd.") => false,
        _ if FREE_TEXT.iter().any(|start| key.starts_with(start)) => true,
        _ if !is_one_line(value) => false,
        "security.nesting" => value == "false" || project.has("restricted.containers.nesting", "allow"),
        "security.privileged" => value == "false" || project.has("restricted.containers.privilege", "allow"),
        _ => ONE_LINE.iter().any(|start| key.starts_with(start)),
    };
    if is_allowed { Ok(()) } else { forbid(format_args!("set {} to {}", quoted(key), quoted(value))) }
}

fn check_device(project: &Project, name: &str, device: &Config) -> Result<(), Problem> {
    let get = |key: &str| device.get(key).map(String::as_str);
    let keys: &[&str] = match get("type") {
        Some("none") => &["type"],
        Some("disk") if get("path") == Some("/") => &["type", "path", "pool", "size"],
        Some("nic") if project.has("restricted.devices.nic", "allow") => {
            &["type", "name", "network", "nictype", "parent"]
        }
        Some("nic") if !project.has("restricted.devices.nic", "block") => &["type", "name", "network"],
        _ => &[],
    };
    let is_plain =
        |(key, value): (&String, &String)| keys.contains(&key.as_str()) && (key == "path" || is_word(value));
    if is_word(name) && !keys.is_empty() && device.iter().all(is_plain) {
        return Ok(());
    }
    forbid(format_args!(
        "have the device {}; only a root disk and interfaces on managed networks are allowed, and with restricted.devices.nic=allow others",
        quoted(name)
    ))
}

fn check_source(project: &Project, source: &Source) -> Result<(), Problem> {
    // With any other protocol, LXD takes the image's name for the end of a path on the host.
    let is_plain = matches!(source.protocol.as_str(), "" | "lxd" | "incus" | "simplestreams")
        && source.fingerprint.chars().all(|c| c.is_ascii_hexdigit())
        && (source.alias.is_empty() || source.alias.split('/').all(is_word));
    if !is_plain {
        return forbid(
            "name an image that way; use a plain alias or a fingerprint, and the protocol lxd, incus or simplestreams",
        );
    }
    match source.kind.as_str() {
        "image" | "none" if source.server.is_empty() || project.allows_image_server(&source.server) => Ok(()),
        "image" => forbid(format_args!(
            "fetch images from {}, which is not in {IMAGE_SERVERS}",
            quoted(&source.server)
        )),
        other => forbid(format_args!("make an instance from the source {}; use an image", quoted(other))),
    }
}

/// The request with which to create a tenant's instance.
pub fn launch(project: &Project, body: &Value) -> Result<Value, Problem> {
    let launch: Launch = read(body)?;
    let config = launch.config.unwrap_or_default();
    let devices = launch.devices.unwrap_or_default();
    check_source(project, &launch.source)?;
    config.iter().try_for_each(|(key, value)| check_setting(project, key, value))?;
    devices.iter().try_for_each(|(name, device)| check_device(project, name, device))?;
    if !launch.instance_type.is_empty() {
        forbid("name an instance type; set limits.cpu and limits.memory")?;
    }
    Ok(json!({
        "name": launch.name,
        "type": launch.kind,
        "description": launch.description,
        "ephemeral": launch.ephemeral,
        "profiles": launch.profiles,
        "config": config,
        "devices": devices,
        "source": launch.source,
    }))
}

/// The request with which to start or stop a tenant's instance.
pub fn state(body: &Value) -> Result<Value, Problem> {
    read::<State>(body).map(|state| json!(state))
}

/// The request with which to run a command in a tenant's instance. Its output is not recorded, since
/// that would write to the host.
pub fn exec(body: &Value) -> Result<Value, Problem> {
    read::<Exec>(body).map(|exec| json!(exec))
}

/// The body of a request for a console.
pub fn console(body: &Value) -> Result<Value, Problem> {
    read::<Console>(body).map(|console| json!(console))
}

/// The body that takes a snapshot, or sets when one expires.
pub fn snapshot(body: &Value) -> Result<Value, Problem> {
    let snapshot: Snapshot = read(body)?;
    if !snapshot.name.is_empty() {
        super::requests::check_snapshot_name(&snapshot.name)?;
    }
    if snapshot.stateful {
        forbid("take a stateful snapshot; drop --stateful")?;
    }
    Ok(json!(snapshot))
}

/// Whether the host itself keeps this setting on an instance. A tenant's word on it never counts.
fn is_kept_by_host(key: &str) -> bool {
    key.starts_with("volatile.") || key.starts_with("image.") || key == super::moves::COPY_MARK
}

impl Settings {
    fn without_what_hosts_keep(instance: &Value) -> Result<Self, Problem> {
        let mut settings: Self = read(instance)?;
        settings.config.get_or_insert_default().retain(|key, _| !is_kept_by_host(key));
        Ok(settings)
    }

    /// Holds each difference to the rules of a launch. So what an admin has set beyond them stays as it is.
    fn check_change_to(&self, new: &Self, project: &Project) -> Result<(), Problem> {
        let [old_config, new_config] =
            [self, new].map(|settings| settings.config.clone().unwrap_or_default());
        for (key, value) in new_config.iter().filter(|(key, value)| old_config.get(*key) != Some(value)) {
            check_setting(project, key, value)?;
        }
        for key in old_config.keys().filter(|key| !new_config.contains_key(*key)) {
            // Every setting that a tenant may have at all may be false.
            check_setting(project, key, "false")
                .or_else(|_| forbid(format_args!("unset {}", quoted(key))))?;
        }
        let [old_devices, new_devices] =
            [self, new].map(|settings| settings.devices.clone().unwrap_or_default());
        for (name, device) in
            new_devices.iter().filter(|(name, device)| old_devices.get(*name) != Some(device))
        {
            check_device(project, name, device)?;
        }
        for (name, device) in
            old_devices.iter().filter(|(name, device)| new_devices.get(*name) != Some(device))
        {
            check_device(project, name, device).or_else(|_| {
                forbid(format_args!("change the device {}, which an admin has added", quoted(name)))
            })?;
        }
        Ok(())
    }
}

/// The body that gives an instance the settings of `body`, given what it has now.
pub fn edit(project: &Project, instance: &Value, body: &Value) -> Result<Value, Problem> {
    let new: Settings = read(body)?;
    read::<Settings>(instance)?.check_change_to(&new, project)?;
    Ok(json!({
        "architecture": instance["architecture"],
        "description": new.description,
        "ephemeral": new.ephemeral,
        "profiles": new.profiles,
        "config": new.config,
        "devices": new.devices,
    }))
}

/// A host restores a snapshot's settings unchecked, so they are checked here, as the edit that they are.
pub fn check_restore(project: &Project, instance: &Value, snapshot: &Value) -> Result<(), Problem> {
    let restored = Settings::without_what_hosts_keep(snapshot)?;
    let checked = Settings::without_what_hosts_keep(instance)?.check_change_to(&restored, project);
    checked.map_err(|problem| Problem { message: format!("{problem}, as this snapshot would"), ..problem })
}

/// Whether the tenant could have launched this instance or snapshot. A host gives a copy all that its source has.
pub fn check_copyable(project: &Project, source: &Value) -> Result<(), Problem> {
    let checked = Settings::default().check_change_to(&Settings::without_what_hosts_keep(source)?, project);
    checked.map_err(|problem| Problem { message: format!("{problem}; the original has that"), ..problem })
}

/// The body that copies `source`, with no word on where that is.
pub fn copy(project: &Project, source: &Value, body: &Value) -> Result<Value, Problem> {
    check_copyable(project, source)?;
    let own = Settings::without_what_hosts_keep(body)?;
    Settings::default().check_change_to(&own, project)?;
    Ok(json!({
        "name": body["name"],
        "description": own.description,
        "ephemeral": own.ephemeral,
        "profiles": own.profiles,
        "config": own.config,
        "devices": own.devices,
    }))
}
