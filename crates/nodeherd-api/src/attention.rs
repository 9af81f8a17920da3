//! All that needs attention, as `/v1/status` and the console both give it.

use std::sync::Arc;

use nodeherd_control::Control;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::cluster::LastChange;
use nodeherd_wire::v1::StatusBody;

use crate::error::Reply;

pub async fn gather(
    control: &Control,
    caller: &Caller,
    clusters: Vec<(Arc<ClusterState>, Option<LastChange>)>,
    with_hosts: bool,
) -> Reply<StatusBody> {
    let mut body = StatusBody::default();
    // A server with no files has none to speak of, and a tenant sees only the holds.
    if let Ok(files) = control.gitops.files(caller).await {
        body.add_files(files.reading.verdict);
    }
    for (state, last_change) in clusters {
        body.add_cluster(&state, last_change, &control.autoscaler.certificates(&state).await?);
    }
    // A tenant may have no hosts to see.
    if with_hosts && let Ok((fleet, _)) = control.hosts.hosts(caller).await {
        body.add_hosts(&fleet, control.host_maintenance.concerns(caller, &fleet).await?);
    }
    Ok(body)
}
