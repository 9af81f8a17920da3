//! How machines join, are labelled, are rolled and are healed.

use nodeherd_core::input::{Credential, CredentialSource};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::{machine_spec, window};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::List;
use super::labels::KubeletArgs;
use super::mirror::{Mirror, mirror, mirror_variants};
use super::text::{
    Amount, ConditionStatus, Day, Duration, FilePath, JoinToken, MetadataKey, MetadataValue,
    PositiveDuration, ServerUrl, ShortText, TimeOfDay, TimeZone, UserData,
};
use crate::decode::Place;

/// How a machine becomes a Node.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "bootstrap", rename_all = "camelCase", default, deny_unknown_fields)]
pub(super) struct Bootstrap {
    /// The program that joins.
    format: JoinFormat,
    /// The URL at which machines reach the cluster. k3s and kairos need it.
    server: Option<ServerUrl>,
    /// Your own user data, which runs before the join.
    cloud_init: Option<UserData>,
    /// More arguments for the kubelet, without their dashes.
    kubelet_args: KubeletArgs,
    /// The join token, for all but kubeadm. tokenFile keeps it out of Git.
    token: Option<JoinToken>,
    /// The path of a file that holds the token, relative to this file.
    token_file: Option<FilePath>,
}

mirror!(
    default Bootstrap => machine_spec::Bootstrap,
    both: [format, server, cloud_init, kubelet_args],
    only_written: [token, token_file],
);

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum JoinFormat {
    Kubeadm,
    K3s,
    K0s,
    Kairos,
}

mirror_variants!(JoinFormat => machine_spec::JoinFormat, [Kubeadm, K3s, K0s, Kairos]);

impl Bootstrap {
    /// Reports what does not suit the format in the `bootstrap` of the spec at `spec`, and notes its token.
    pub fn check(bootstrap: Option<&Self>, spec: &Place<'_>) {
        let Some((bootstrap, place)) = bootstrap.zip(spec.field("bootstrap")) else { return };
        if matches!(bootstrap.format, JoinFormat::K3s | JoinFormat::Kairos) && place.field("server").is_none()
        {
            place.refuse_missing("server");
        }
        if let Some(arguments) = place.field("kubelet_args") {
            bootstrap.check_kubelet_args(&arguments);
        }
        bootstrap.note_token(&place);
    }

    fn check_kubelet_args(&self, place: &Place<'_>) {
        if self.kubelet_args.0.contains_key("hostname-override") {
            place.refuse(Kind::Invalid, "nodeherd names a Node after its machine; remove hostname-override");
        }
        // These two put the flags into a service's command line, and quote nothing.
        let is_unquoted = matches!(self.format, JoinFormat::K0s | JoinFormat::Kairos);
        let is_plain =
            |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,:=/+@".contains(c));
        for (name, _) in self.kubelet_args.0.iter().filter(|(_, value)| is_unquoted && !is_plain(value)) {
            let fault = format!(
                "for k0s and kairos, the value of {name} may hold only letters, digits and -_.,:=/+@"
            );
            place.refuse(Kind::Invalid, fault);
        }
    }

    fn note_token(&self, place: &Place<'_>) {
        let (origin, secret) = match (&self.token, &self.token_file) {
            (None, None) => return,
            (Some(token), None) => (CredentialSource::Inline, Some(Secret::new(&token.0))),
            (None, Some(path)) => (CredentialSource::TokenFile(path.0.clone()), None),
            (Some(_), Some(_)) => {
                return place.refuse(Kind::Invalid, "it has both `token` and `token_file`; keep one");
            }
        };
        let format = self.format.into_stored();
        let stored = machine_spec::Bootstrap {
            format,
            server: self.server.clone().into_stored(),
            ..Default::default()
        };
        match stored.credential() {
            Some(name) => place.credential(Credential { name, origin, secret }),
            None => place
                .refuse(Kind::Invalid, "for kubeadm, nodeherd makes a token for each machine; remove yours"),
        }
    }
}

/// An entry of a machine's metadata.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "machineLabel", rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct MachineLabel {
    /// Its key. Characters that Nova does not take become dashes.
    name: MetadataKey,
    /// Any text.
    value: MetadataValue,
    /// Whether a change to it replaces the machines.
    #[serde(default)]
    trigger_rolling_on_update: bool,
}

mirror!(MachineLabel => machine_spec::MachineLabel, both: [name, value, trigger_rolling_on_update]);

/// How a change reaches a group's Nodes and machines.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "rollout", rename_all = "camelCase", default, deny_unknown_fields)]
pub(super) struct Rollout {
    /// How a change of labels or taints is carried out.
    strategy: Strategy,
    /// How many machines there may be beyond the size.
    max_surge: Amount,
    /// The group's one budget: how far the Nodes in service may fall below its size, for whatever reason. With no
    /// surge to make room, 0 counts as 1.
    max_unavailable: Amount,
    /// How long a drain may take.
    drain_timeout: Duration,
    /// Whether to go on after a drain has timed out: a machine is deleted with its pods, a Node is tainted, and an
    /// operation runs.
    force_drain: bool,
    /// How many Nodes are changed in place at a time. With none, all are.
    batch: Option<Amount>,
    /// The pause between two batches.
    interval: Option<Duration>,
    /// When a Node may start to be taken out. With none, at any time. Healing and `node drain` do not wait for one.
    windows: List<Window>,
    /// The age at which a machine is replaced: 1h or more.
    max_age: Option<Duration>,
}

/// A maintenance window. A Node that has started in it is finished after it.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "window", rename_all = "camelCase", deny_unknown_fields)]
struct Window {
    /// The days on which it opens. With none, it opens every day.
    #[serde(default)]
    days: List<Day, 7>,
    /// When it opens, such as "22:00".
    start: TimeOfDay,
    /// How long it stays open, up to 168h.
    duration: PositiveDuration,
    /// The zone of days and start.
    #[serde(default = "utc")]
    time_zone: TimeZone,
}

fn utc() -> TimeZone {
    TimeZone(window::Zone::default())
}

mirror!(Window => window::Window, both: [days, start, duration, time_zone]);

mirror!(
    default Rollout => machine_spec::Rollout,
    both: [strategy, max_surge, max_unavailable, drain_timeout, force_drain, batch, interval, windows, max_age],
);

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
enum Strategy {
    InPlace,
    Replace,
}

mirror_variants!(Strategy => machine_spec::Strategy, [InPlace, Replace]);

/// When a machine counts as failed, and how soon another is tried.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "healing", rename_all = "camelCase", default, deny_unknown_fields)]
pub(super) struct Healing {
    /// How long a new machine has to become a Ready Node.
    join_timeout: PositiveDuration,
    /// How long a Node may stay not Ready.
    unready_timeout: PositiveDuration,
    /// The first pause after a machine that did not come up.
    backoff: PositiveDuration,
    /// The conditions of a Node for which its machine is replaced, although it may be Ready.
    conditions: List<UnhealthyCondition>,
}

/// A condition of a Node, such as node-problem-detector reports.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "unhealthyCondition", deny_unknown_fields)]
struct UnhealthyCondition {
    /// Such as KernelDeadlock.
    #[serde(rename = "type")]
    kind: ShortText,
    /// The status that is unhealthy.
    status: ConditionStatus,
    /// How long that has to last.
    #[serde(rename = "for")]
    timeout: PositiveDuration,
}

mirror!(UnhealthyCondition => machine_spec::UnhealthyCondition, both: [kind, status, timeout]);

mirror!(default Healing => machine_spec::Healing, both: [join_timeout, unready_timeout, backoff, conditions]);
