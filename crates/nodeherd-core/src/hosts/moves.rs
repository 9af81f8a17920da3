//! Moving an instance from one host to another, so that exactly one of it is left whatever fails.
//!
//! ```text
//! store the move -> stop it -> the target pulls a marked copy -> store that it is whole -> delete the source
//!                |<----------- a crash here keeps the source ----------->|<--- and here, the copy --->|
//! ```
//!
//! Whoever carries a move out renews it as it goes. One that has lapsed is finished by anybody.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fit::Fit;
use super::instance::Address;
use super::{Fleet, Id};
use crate::model::problem::{Kind, Problem};
use crate::model::text::quoted;

/// The setting that marks a copy with the id of its move. No other instance is ever deleted as a copy.
pub const COPY_MARK: &str = "user.nodeherd.move";

/// How long a move may go without being renewed. It outlasts the 10 s for which a host waits for the other
/// to connect, so that no copy can begin after its move has been taken back.
const LAPSES_AFTER: SignedDuration = SignedDuration::from_secs(15);

/// A move that is under way. It is stored with the host that the instance leaves.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Move {
    /// The value of [`COPY_MARK`] on the copy.
    pub id: String,
    /// The instance.
    pub address: Address,
    /// The host that it goes to.
    pub to: Id,
    /// Whether it is stopped for the move, and so is started wherever it ends up.
    pub was_running: bool,
    /// Whether it leaves for a drain, and so can be brought back.
    pub is_evacuation: bool,
    /// Set once the copy is whole: the [`contents`] of the source that it was made from.
    pub copied: Option<String>,
    /// Set before the source is deleted. That can fail halfway, and then only the copy is whole.
    pub is_decided: bool,
    /// The instance's [`identity`].
    pub identity: Address,
    /// Who carries it out. Taking it over changes this, and so shuts the other out.
    pub runner: String,
    /// When the runner last showed that it lives.
    pub renewed_at: Timestamp,
}

/// Which of the two instances a move ends with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Survivor {
    /// The move is taken back.
    Source,
    /// The move is completed.
    Copy,
}

/// Its project, and what stays the same when it is moved or renamed and differs for a namesake.
pub fn identity(instance: &Value) -> Address {
    let text = |value: &Value| value.as_str().map(String::from);
    let id = text(&instance["config"]["volatile.uuid"]).or_else(|| text(&instance["name"]));
    (text(&instance["project"]).unwrap_or_default(), id.unwrap_or_default())
}

/// All that shows of a change to a stopped instance, or of its having run.
pub fn contents(instance: &Value) -> String {
    let config = instance["config"].as_object().into_iter().flatten();
    let settings: Vec<_> = config.filter(|(key, _)| !key.starts_with("volatile.")).collect();
    let snapshots: Vec<_> =
        instance["snapshots"].as_array().into_iter().flatten().map(|snapshot| &snapshot["name"]).collect();
    let fields = ["created_at", "last_used_at", "status", "description", "devices", "profiles"]
        .map(|field| &instance[field]);
    crate::model::text::digest(&json!([fields, settings, snapshots]).to_string(), 32)
}

/// The settings that say who an instance is, and that every LXD and Incus knows.
fn is_portable(key: &str) -> bool {
    let Some(key) = key.strip_prefix("volatile.") else { return true };
    ["apply_template", "base_image", "cloud-init.instance-id", "last_state.idmap", "uuid"].contains(&key)
        || key.starts_with("idmap.")
        || matches!(key.rsplit('.').next(), Some("hwaddr" | "name"))
}

/// The request with which another host makes the same instance. It lacks only a `source`.
pub fn request_for(instance: &Value) -> Value {
    let fields = ["name", "architecture", "type", "description", "ephemeral", "profiles", "devices"];
    let mut request: Value = fields.into_iter().map(|field| (field, instance[field].clone())).collect();
    let config = instance["config"].as_object().into_iter().flatten();
    request["config"] = Value::Object(
        config.filter(|(key, _)| is_portable(key)).map(|(key, value)| (key.clone(), value.clone())).collect(),
    );
    request
}

/// Why an instance cannot go to a host that shares no cluster with its own.
pub fn why_tied_to_host(instance: &Value) -> Option<String> {
    let devices = instance["expanded_devices"].as_object().into_iter().flatten();
    let mut hardware = devices.clone().filter(|(_, device)| {
        matches!(
            device["type"].as_str(),
            Some("unix-block" | "unix-char" | "usb" | "pci" | "gpu" | "infiniband")
        )
    });
    let mut local_disks = devices.filter(|(_, device)| {
        device["type"] == "disk"
            && device["source"].as_str().is_some_and(|source| !source.ends_with(":config"))
    });
    if let Some((name, _)) = local_disks.next() {
        Some(format!("the data of its disk {} would stay behind; remove that device first", quoted(name)))
    } else if let Some((name, _)) = hardware.next() {
        Some(format!("its device {} is hardware of its host; remove that first", quoted(name)))
    } else if instance["backups"].as_array().is_some_and(|backups| !backups.is_empty()) {
        Some("its backups would be lost; delete them on its host first".into())
    } else {
        let protection = instance["expanded_config"]["security.protection.delete"].as_str();
        let is_protected = protection
            .is_some_and(|value| ["true", "1", "yes", "on"].contains(&value.to_lowercase().as_str()));
        is_protected.then(|| "a move deletes it from its host; unset security.protection.delete first".into())
    }
}

/// How well a host suits an instance that is to move there, given its `answer` for a new one like it.
pub fn fit_for_move(instance: &Value, answer: Option<Fit>, shares_cluster: bool) -> Fit {
    if let Some(why) = why_tied_to_host(instance).filter(|_| !shares_cluster) {
        return Fit::Unfit(why);
    }
    match answer {
        None => Fit::Unfit("it does not answer".into()),
        // A cluster counts the instance once, wherever it is.
        Some(Fit::Full(_)) if shares_cluster => Fit::Fits,
        Some(Fit::Full(why)) => Fit::Unfit(why),
        Some(fit) => fit,
    }
}

/// Why a drain leaves an instance where it is.
pub fn why_left_by_drain(instance: &Value) -> Option<&'static str> {
    match (instance["status"].as_str(), instance["expanded_config"]["cluster.evacuate"].as_str()) {
        (_, Some("stop" | "force-stop" | "stateful-stop")) => Some("its cluster.evacuate says that it stays"),
        _ if instance["ephemeral"] == true => Some("it is ephemeral, so stopping it would delete it"),
        (Some("Running" | "Ready" | "Stopped"), _) => None,
        _ => Some("it is neither running nor stopped"),
    }
}

impl Move {
    /// Whether its runner is taken for dead.
    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        now.duration_since(self.renewed_at) > LAPSES_AFTER
    }

    /// The host whose instance does not count, given the host that it leaves.
    pub fn spare_host(&self, from: Id) -> Id {
        if self.copied.is_some() { from } else { self.to }
    }

    /// Whether an instance on the target is this move's copy.
    pub fn made(&self, instance: &Value) -> bool {
        instance["config"][COPY_MARK] == self.id
    }

    /// Decides from what the two hosts have now. The only one that is left is never given up.
    pub fn survivor(&self, source: Option<&Value>, on_target: Option<&Value>) -> Survivor {
        match (source, on_target) {
            (None, Some(_)) => Survivor::Copy,
            (Some(_), Some(copy)) if self.made(copy) && self.is_decided => Survivor::Copy,
            // Someone may have started or changed the source on its host since it was copied.
            (Some(source), Some(copy)) if self.made(copy) && self.copied == Some(contents(source)) => {
                Survivor::Copy
            }
            (Some(_), Some(_)) | (_, None) => Survivor::Source,
        }
    }
}

impl Fleet {
    /// The move of an instance, with the host that it leaves.
    pub fn move_of(&self, address: &Address) -> Option<(Id, &Move)> {
        self.moves().find(|(_, under_way)| under_way.address == *address)
    }

    /// Every move, with the host that it leaves.
    pub fn moves(&self) -> impl Iterator<Item = (Id, &Move)> {
        self.hosts.iter().flat_map(|(id, host)| host.moves.iter().map(|under_way| (*id, under_way)))
    }

    /// Refuses to forget a host while an instance is on its way to or from it, unless the host is written off.
    pub fn check_has_no_moves(&self, id: Id, is_forced: bool) -> Result<(), Problem> {
        let is_written_off = is_forced && self.hosts.get(&id).is_some_and(|host| host.offline.is_some());
        match self.moves().find(|(from, under_way)| !is_written_off && [*from, under_way.to].contains(&id)) {
            Some((_, under_way)) => {
                let message = format!(
                    "the instance {} is being moved to or from it; try again once that has ended",
                    under_way.address.1
                );
                Err(Problem::new(Kind::Invalid, message))
            }
            None => Ok(()),
        }
    }

    /// Stores a move in place of any other of the same instance.
    pub fn put_move(&mut self, from: Id, new: Move) {
        self.change_host(from, |host| {
            host.moves.retain(|old| old.address != new.address);
            host.moves.push(new);
        });
    }

    /// Forgets a move that is over. `arrived` is the [`identity`] of the copy, if that is what is left: in a
    /// restricted project, a host gives it a new one.
    pub fn end_move(&mut self, from: Id, ended: &Move, arrived: Option<Address>) {
        self.change_host(from, |host| host.moves.retain(|other| other.id != ended.id));
        let Some(arrived) = arrived else { return };
        let home =
            self.hosts.iter().find(|(_, host)| host.evacuated.contains(&ended.identity)).map(|(id, _)| *id);
        // A second drain does not change where it belongs.
        let home = home.unwrap_or(from);
        self.change_host(home, |host| {
            host.evacuated.remove(&ended.identity);
            host.evacuated.extend((ended.is_evacuation && home != ended.to).then_some(arrived));
        });
    }
}
