//! The `spec` of a `Cluster`.

use nodeherd_core::model::spec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::driver::Driver;
use super::labels::Settings;
use super::machines::Bootstrap;
use super::mirror::{Mirror, mirror};
use super::selector::Selector;
use super::text::{Duration, FilePath, FreeText, ObjectName, ShortText, TechnicalId};
use crate::decode::Place;

/// A Kubernetes cluster that someone else runs.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "Cluster", rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct ClusterSpec {
    /// The path of its kubeconfig, relative to this file.
    pub kubeconfig: Option<FilePath>,
    /// The context to take from that kubeconfig.
    pub context: Option<FreeText>,
    /// The UID of its kube-system namespace. With it, the files are refused for any other cluster.
    pub uid: Option<ShortText>,
    /// The tenant that owns it.
    #[schemars(extend("default" = "default"))]
    pub project: Option<ObjectName>,
    /// Magnum's settings, which its groups inherit. They reach no Node.
    labels: Settings,
    /// A new Node keeps the gate taint until it matches this.
    gate_until: Option<Selector>,
    /// How long after its creation a Node is let through without matching.
    gate_timeout: Duration,
    /// The driver of the groups that name none.
    driver: Driver,
    /// Its name in the metadata of its machines.
    technical_id: Option<TechnicalId>,
    /// The flavor of the groups that name none.
    flavor_id: Option<ShortText>,
    /// The image of the groups that name none.
    image_id: Option<ShortText>,
    /// How machines join, for the groups that do not say.
    bootstrap: Bootstrap,
}

mirror!(
    default ClusterSpec => spec::ClusterSpec,
    both: [labels, gate_until, gate_timeout, driver, technical_id, flavor_id, image_id, bootstrap],
    only_written: [kubeconfig, context, uid, project],
);

impl ClusterSpec {
    /// The stored form of the spec that was read at `place`. It reports fields that contradict each other,
    /// and notes the credentials that are named.
    pub fn finish(self, place: &Place<'_>) -> spec::ClusterSpec {
        Driver::note_credential(Some(&self.driver), place);
        Bootstrap::check(Some(&self.bootstrap), place);
        self.into_stored()
    }
}
