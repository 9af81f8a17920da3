//! The pod that runs one step.

use crate::disruption::job::StepPod;
use crate::model::name::Name;
use crate::model::node::Node;
use crate::model::operation::{OperationSpec, Run, Step};
use crate::model::text::digest;

/// It reboots only the boot that it was made for, so a pod that runs twice does no harm.
const REBOOT: &str = r#"[ "$(cat /proc/sys/kernel/random/boot_id)" != "$1" ] || systemctl reboot || reboot"#;

/// The same in every process, and another for each try at a step.
pub(super) fn pod_name(operation: &Name, node: &Node, run: &Run) -> String {
    let readable = operation.as_str().chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(30);
    let hash = digest(&format!("{operation}/{}/{}/{}", node.uid, run.revision, run.since), 10);
    format!("nodeherd-{}-{}-{hash}", readable.collect::<String>().to_lowercase(), run.step)
}

pub(super) fn step_pod(operation: &Name, spec: &OperationSpec, node: &Node, run: &Run) -> StepPod {
    let command = match run.step {
        Step::Check => spec.check.clone(),
        Step::Run => spec.run.clone(),
        Step::Reboot => {
            ["chroot", "/host", "/bin/sh", "-c", REBOOT, "sh", run.boot_id.as_deref().unwrap_or_default()]
                .map(String::from)
                .into()
        }
        Step::Verify => spec.verify.clone(),
        Step::Drain | Step::Done | Step::Skipped => Vec::new(),
    };
    StepPod {
        namespace: run.namespace.clone().unwrap_or_default(),
        name: pod_name(operation, node, run),
        operation: operation.label_value().to_string(),
        image: spec.image.clone().unwrap_or_default(),
        command,
        deadline_seconds: spec.timeout.whole_seconds().unwrap_or_default().max(1),
    }
}
