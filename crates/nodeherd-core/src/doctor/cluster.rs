//! Whether clusters, hosts and clouds can be reached, and who writes to a cluster.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{CheckResult, Finding, Unanswered};
use crate::hosts::TRUST_TOKEN_COMMANDS;
use crate::lease::{Lease, LeaseIdentity};
use crate::model::cluster::ClusterState;
use crate::model::hold::StoredHold;
use crate::model::machine_spec::Bootstrap;
use crate::model::text::{count, quoted, some_of};

/// Longer than the Lease lasts, since this compares the clocks of two machines.
const ABANDONED: SignedDuration = SignedDuration::from_mins(1);

/// The Lease, and when its holder last renewed it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SeenLease {
    /// What it says.
    pub lease: Lease,
    /// Its `renewTime`.
    pub renewed_at: Option<Timestamp>,
}

/// How each group whose machines are in the ledger joins.
pub(super) fn join_formats(state: &ClusterState) -> impl Iterator<Item = &Bootstrap> {
    let making = state.groups_in_force().filter(|(group, spec)| {
        state.scope_of(state.driver_of(&group.name, spec)).is_some()
            && (state.size_of(group).is_some_and(|size| size > 0) || state.autoscales(&group.name, spec))
    });
    making.map(|(_, spec)| state.bootstrap_of(spec))
}

/// Judges the answer of the API server at `address`: the UID of `kube-system`.
pub fn reach(address: &str, state: Option<&ClusterState>, uid: &Result<String, Unanswered>) -> Finding {
    const CHECK: &str = "reachable";
    let name = state.map_or("NAME", |state| state.cluster.name.as_str());
    match uid {
        Ok(uid) if state.is_some_and(|state| state.cluster.uid != *uid) => Finding::new(
            CheckResult::Failed,
            CHECK,
            format!("{address} is another cluster than the one registered"),
            format!(
                "use its own kubeconfig; if it was rebuilt, `nodeherd cluster remove {name}` and add it again"
            ),
        ),
        // The lack of that right is a finding of its own.
        Ok(_) | Err(Unanswered::Forbidden) => Finding::ok(CHECK, format!("{address} answers")),
        Err(Unanswered::Failed(why) | Unanswered::WebhookFailed(why)) => {
            let store = format!("; `nodeherd cluster add {name} --kubeconfig FILE` replaces the stored one");
            let remedy = format!(
                "try the kubeconfig with kubectl from where nodeherd runs{}",
                if state.is_some() { &store } else { "" }
            );
            Finding::new(CheckResult::Failed, CHECK, why, remedy)
        }
    }
}

/// Judges the Lease for a claimant, to whom the cluster may be a stranger.
pub fn lease(
    lease_identity: &LeaseIdentity,
    is_registered: bool,
    seen: &Result<SeenLease, Unanswered>,
    now: Timestamp,
) -> Finding {
    const CHECK: &str = "lease";
    let SeenLease { lease, renewed_at } = match seen {
        Ok(seen) => seen,
        Err(why) => return why.finding(CHECK, "read the Lease"),
    };
    let holder =
        lease.holder.as_deref().filter(|_| renewed_at.is_some_and(|at| now.duration_since(at) < ABANDONED));
    let is_foreign = lease_identity.refusal(lease).is_some();
    match (&lease.installation, holder) {
        (Some(other), _) if is_foreign && (is_registered || holder.is_none()) => Finding::new(
            if is_registered { CheckResult::Failed } else { CheckResult::Warning },
            CHECK,
            format!(
                "the cluster belongs to the installation {}, {}",
                quoted(&other.name),
                if holder.is_some() { "so this one may not write" } else { "which is not running" }
            ),
            format!(
                "go through it with --server {}, or replace it with --take-over",
                other.server.escape_debug()
            ),
        ),
        (Some(installation), Some(holder)) => Finding::ok(
            CHECK,
            format!("held by {}, of the installation {}", quoted(holder), quoted(&installation.name)),
        ),
        (None, Some(holder)) => Finding::ok(CHECK, format!("held by the command {}", quoted(holder))),
        (_, None) if is_registered && lease_identity.server.is_some() => Finding::new(
            CheckResult::Failed,
            CHECK,
            "nobody holds it, so this server does not keep the Nodes",
            "mend the other failures; the server's log says what it waits for",
        ),
        (Some(_), None) => Finding::new(
            CheckResult::Warning,
            CHECK,
            "this installation's server is not running, so new Nodes get nothing and gates stay on",
            "start `nodeherd serve`",
        ),
        (None, None) => Finding::ok(CHECK, "free"),
    }
}

/// Judges what a server's loop last reported.
pub fn progress(state: &ClusterState) -> Finding {
    const CHECK: &str = "nodes";
    let status = &state.status;
    let name = &state.cluster.name;
    let blocked =
        status.drains.iter().find(|(_, drain)| drain.is_blocked).map(|(node, drain)| (node, &drain.text));
    match (&status.error, status.all.failures.first().map(|(node, why)| (node, why)).or(blocked)) {
        (Some(outage), _) => Finding::new(
            CheckResult::Failed,
            CHECK,
            format!("the server cannot keep them: {}", outage.message),
            "mend that; it tries again by itself",
        ),
        (None, Some((node, why))) => Finding::new(
            CheckResult::Warning,
            CHECK,
            format!("some are out of step, such as {}: {why}", quoted(node)),
            format!("`nodeherd node list {name}` shows them"),
        ),
        (None, None) => Finding::ok(CHECK, "the server reports no fault"),
    }
}

/// Judges the changes in a server's files that are not in force, if there are any.
pub fn holds(holds: &[StoredHold]) -> Option<Finding> {
    let first = holds.first()?;
    let message = format!("{} not in force, such as this: {}", count(holds.len(), "change"), first.message);
    Some(Finding::new(
        CheckResult::Warning,
        "holds",
        message,
        format!("{}\n`nodeherd status` lists them all", first.remedy()),
    ))
}

/// Judges whether the credentials of drivers and the join tokens are stored, if any is needed.
pub fn credentials(state: &ClusterState) -> Option<Finding> {
    const CHECK: &str = "credentials";
    let drivers =
        state.groups_in_force().filter_map(|(group, spec)| state.driver_of(&group.name, spec).credential());
    let needed: BTreeSet<_> = drivers.chain(join_formats(state).filter_map(Bootstrap::credential)).collect();
    let missing: Vec<_> = needed
        .iter()
        .filter(|name| !state.credentials.contains_key(*name))
        .map(|name| quoted(name))
        .collect();
    (!needed.is_empty()).then(|| match &missing[..] {
        [] => Finding::ok(CHECK, format!("{} for drivers and joins", count(needed.len(), "credential"))),
        _ => Finding::new(
            CheckResult::Failed,
            CHECK,
            format!("none is stored for {}", some_of(&missing, 6)),
            "apply the files that set its cloudsFile, kubeconfig or tokenFile",
        ),
    })
}

/// Judges a listing of a cloud's servers by its errors.
pub fn cloud(name: &str, errors: &[String]) -> Finding {
    let check = format!("cloud/{name}");
    if errors.is_empty() {
        return Finding::ok(&check, "its servers can be listed");
    }
    let remedy = "try the cloud with `openstack server list`, and apply the file that sets cloudsFile to replace the stored credential";
    Finding::new(CheckResult::Failed, &check, some_of(errors, 3), remedy)
}

/// Judges a listing of a namespace of a management cluster.
pub fn management(namespace: &str, error: Option<&str>) -> Finding {
    let check = format!("capi/{namespace}");
    match error {
        None => Finding::ok(&check, "its objects can be listed"),
        Some(why) => Finding::new(
            CheckResult::Failed,
            &check,
            why,
            "mend the driver's kubeconfig, and apply the file that names it",
        ),
    }
}

/// Judges the answer of the host `name` at `url`. It is `Forbidden` if the host does not trust nodeherd.
pub fn host(name: &str, url: &str, answer: &Result<(), Unanswered>) -> Finding {
    const CHECK: &str = "reachable";
    match answer {
        Ok(()) => Finding::ok(CHECK, format!("{url} answers")),
        Err(Unanswered::Forbidden) => Finding::new(
            CheckResult::Failed,
            CHECK,
            format!("{url} does not trust nodeherd's certificate"),
            format!(
                "get a token there with {TRUST_TOKEN_COMMANDS}, and pass it to `nodeherd host add {name} --token`"
            ),
        ),
        Err(Unanswered::Failed(why) | Unanswered::WebhookFailed(why)) => Finding::new(
            CheckResult::Failed,
            CHECK,
            format!("{url}: {why}"),
            format!(
                "start its LXD or Incus and check core.https_address; {}",
                crate::hosts::attention::removal_advice(name)
            ),
        ),
    }
}
