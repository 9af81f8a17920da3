//! Events.

use http::Method;
use jiff::Timestamp;
use nodeherd_core::tracker::Event;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Cluster, Error, JSON};

impl Cluster {
    /// Writes an Event, which `kubectl describe` shows with its object.
    pub async fn tell(&self, event: &Event) -> Result<(), Error> {
        let now = format!("{:.0}", Timestamp::now());
        let api_version = if super::CUSTOM_KINDS.contains(&event.kind) { "nodeherd.io/v1" } else { "v1" };
        let body = json!({
            // An Event about an object that has no namespace must be in `default`.
            "metadata": {"generateName": "nodeherd-", "namespace": "default"},
            "involvedObject": {"apiVersion": api_version, "kind": event.kind, "name": event.name, "uid": event.uid},
            "type": if event.reason.is_warning() { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "nodeherd"},
            "reportingComponent": "nodeherd",
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        self.write::<IgnoredAny>(Method::POST, "/api/v1/namespaces/default/events", JSON, &body)
            .await
            .map(drop)
    }
}
