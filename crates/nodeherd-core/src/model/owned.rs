//! The `nodeherd.io/owned` annotation: which keys on a Node are nodeherd's, and for whom.
//!
//! ```json
//! {"v":1,"owners":{"group/gpu":{"keys":["workload","dedicated:NoSchedule"],"via":"3f6c0e1a"}}}
//! ```
//!
//! It lists none of nodeherd's values, so that changing one does not rewrite it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::keys::Key;
use super::name::Owner;

const VERSION: u64 = 1;
/// That of a record which lists annotations, each as `@KEY`. A release that knows none then leaves the Node alone.
const WITH_ANNOTATIONS: u64 = 2;

/// The API server's limit for the keys and values of all annotations of one object, in bytes.
pub const ANNOTATIONS_LIMIT: usize = 256 << 10;

/// What one group or rule holds on a Node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnedKeys {
    /// The labels (`KEY`), taints (`KEY:EFFECT`) and annotations (`@KEY`) that it owns.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub keys: BTreeSet<Key>,
    /// Those of `keys` that it also selects on. They stay on the Node when it lets go of them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub keep: BTreeSet<Key>,
    /// If the Node matched by its labels: `join`, or a hash of the selector. When the match is lost
    /// and this is still current, it was the Node that changed and not the declaration. For the
    /// Node of a machine: `keys-` and a hash of the keys that it was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    /// When the Node stopped matching.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<Timestamp>,
    /// The values of others that it has overwritten. Each returns when its key is let go.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub was: BTreeMap<Key, String>,
}

/// The holdings on one Node.
pub type Record = BTreeMap<Owner, OwnedKeys>;

/// Why an annotation cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    /// A later release wrote it, in this version of the format.
    Newer(u64),
    /// It is in no format that nodeherd ever wrote.
    Damaged,
}

#[derive(Serialize, Deserialize)]
struct Document<T> {
    v: u64,
    #[serde(default)]
    owners: T,
}

/// Reads the annotation.
pub fn read(text: &str) -> Result<Record, Unreadable> {
    if let Ok(Document { v: VERSION | WITH_ANNOTATIONS, owners }) = serde_json::from_str(text) {
        return Ok(owners);
    }
    match serde_json::from_str::<Document<serde::de::IgnoredAny>>(text) {
        Ok(document) if document.v > WITH_ANNOTATIONS => Err(Unreadable::Newer(document.v)),
        _ => Err(Unreadable::Damaged),
    }
}

/// The record in an annotation. One that is missing or unreadable is empty.
pub fn read_or_empty(text: Option<&str>) -> Record {
    text.and_then(|text| read(text).ok()).unwrap_or_default()
}

/// Writes the annotation. An empty record has none.
pub fn write(record: &Record) -> Option<String> {
    let has_annotations =
        record.values().flat_map(|owned_keys| &owned_keys.keys).any(|key| !key.affects_scheduling());
    let v = if has_annotations { WITH_ANNOTATIONS } else { VERSION };
    serde_json::to_string(&Document { v, owners: record }).ok().filter(|_| !record.is_empty())
}

/// The annotations that a record lists.
pub(crate) fn annotations(text: Option<&str>) -> BTreeSet<Key> {
    // Most records have none, and need not be parsed.
    let record = read_or_empty(text.filter(|text| text.contains(super::keys::ANNOTATION_MARK)));
    record
        .into_values()
        .flat_map(|owned_keys| owned_keys.keys)
        .filter(|key| !key.affects_scheduling())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_reads_whole_and_is_written_back_the_same() {
        let text = r#"{"v":1,"owners":{"group/gpu":{"keys":["pool","dedicated:NoSchedule"],"keep":["pool"],"via":"3f6c0e1a","left":"2026-01-02T03:04:05Z"},"rule/a/b":{"keys":["rack"]}}}"#;
        let record = read(text).unwrap();
        assert_eq!(record[&"rule/a/b".parse().unwrap()].keys, ["rack".parse().unwrap()].into());
        assert_eq!(write(&record).as_deref(), Some(text));
    }

    #[test]
    fn a_newer_version_is_told_from_damage() {
        assert_eq!(read(r#"{"v":3,"owners":[1]}"#), Err(Unreadable::Newer(3)));
        assert_eq!(read(r#"{"v":1,"owners":[1]}"#), Err(Unreadable::Damaged));
        assert_eq!(read("mine"), Err(Unreadable::Damaged));
    }
}
