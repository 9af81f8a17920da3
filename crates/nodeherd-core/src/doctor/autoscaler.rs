//! Whether a cluster's autoscaler can reach its groups.

use jiff::Timestamp;

use super::certificates::{Role, Validity, certificate};
use super::{CheckResult, Finding};
use crate::model::access::Token;
use crate::model::cluster::ClusterState;
use crate::model::text::{count, some_of};

/// Judges each certificate that was made for a cluster's autoscaler, and gives it with its expiry.
pub fn autoscaler_certificates(
    state: &ClusterState,
    tokens: &[Token],
    now: Timestamp,
) -> Vec<(Timestamp, Finding)> {
    let judge = |token: &Token| {
        let grant = token.autoscaler.as_ref().filter(|grant| grant.cluster_uuid == state.cluster.uuid)?;
        let found = certificate(
            Role::Autoscaler,
            &[Validity { from: Timestamp::MIN, until: grant.expires_at }],
            now,
        )?;
        let remedy = format!(
            "give it a new one with `nodeherd autoscaler config {} --out DIR`, restart it, and run `nodeherd token revoke {}`",
            state.cluster.name, token.name
        );
        Some((grant.expires_at, Finding { remedy: found.remedy.is_some().then_some(remedy), ..found }))
    };
    tokens.iter().filter_map(judge).collect()
}

/// Judges whether an autoscaler can scale the groups that are its to scale. `address` is where this server answers it.
pub fn autoscaler(
    state: &ClusterState,
    address: Option<&str>,
    tokens: &[Token],
    now: Timestamp,
) -> Vec<Finding> {
    const CHECK: &str = "autoscaler";
    let certificates = autoscaler_certificates(state, tokens, now);
    let groups: Vec<_> = state.autoscaled_groups().collect();
    let unknown = groups.iter().filter(|(group, spec)| state.capacity_of(&group.name, spec).is_none());
    let unknown: Vec<_> = unknown.map(|(group, _)| group.name.as_str()).collect();
    let warning = |message: &str, remedy: &str| Finding::new(CheckResult::Warning, CHECK, message, remedy);
    let finding = match address {
        _ if groups.is_empty() => None,
        None => Some(warning(
            "no autoscaler is answered here, so no group is scaled",
            "run `nodeherd serve --autoscaler-listen ADDR`",
        )),
        Some(_) if certificates.is_empty() => Some(warning(
            "no autoscaler has a certificate, so no group is scaled",
            &format!("make one with `nodeherd autoscaler config {} --out DIR`", state.cluster.name),
        )),
        Some(_) if !unknown.is_empty() => Some(warning(
            &format!("the capacity of {} is not known, so it cannot grow from zero", some_of(&unknown, 3)),
            "set cpu and memory in its `capacity`",
        )),
        Some(address) => {
            Some(Finding::ok(CHECK, format!("{} on offer at {address}", count(groups.len(), "group"))))
        }
    };
    finding.into_iter().chain(certificates.into_iter().map(|(_, finding)| finding)).collect()
}
