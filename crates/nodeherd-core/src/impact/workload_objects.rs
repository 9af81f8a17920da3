//! Pods and the objects that make them, as the API server sends them.

use serde::Deserialize;

use super::objects::{Metadata, Status};
use super::pod_spec::PodSpec;

/// A pod.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodObject {
    pub(super) metadata: Metadata,
    pub(super) spec: PodSpec,
    pub(super) status: Status,
}

/// Any of [`super::Resource::WORKLOADS`].
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkloadObject {
    pub(super) metadata: Metadata,
    pub(super) spec: WorkloadSpec,
    pub(super) status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WorkloadSpec {
    template: Option<Template<PodSpec>>,
    job_template: Option<Box<Template<WorkloadSpec>>>,
}

#[derive(Debug, Deserialize)]
struct Template<T> {
    spec: Option<T>,
}

impl WorkloadSpec {
    pub fn into_pod(self) -> Option<PodSpec> {
        match self.job_template {
            Some(job) => job.spec?.template?.spec,
            None => self.template?.spec,
        }
    }
}
