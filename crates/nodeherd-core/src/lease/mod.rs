//! One writer per cluster: what to do about the Lease `kube-system/nodeherd`.
//!
//! Expiry is judged by how long this process has seen the Lease unchanged, never by the times in it,
//! so the clocks of two writers need not agree.

mod recovery;
mod share;

use std::time::Duration;

use crate::model::text::quoted;

/// How the refusal of a cluster that is another installation's begins.
pub(crate) const SERVED_ELSEWHERE: &str = "the cluster is served by the nodeherd installation";

pub use self::recovery::{FaultSource, SessionEnd};
pub use self::share::{Holdings, share};

/// How long a Lease must stand unchanged before another writer takes it.
pub const DURATION: Duration = Duration::from_secs(15);
/// How long after sending a renewal its holder may start writes. The rest of [`DURATION`] is for
/// writes in flight.
pub const VALID: Duration = Duration::from_secs(10);
/// How often the holder renews.
pub const RENEW: Duration = Duration::from_secs(4);
/// How long a replica counts as live after its last word to the database.
pub const LAPSE: Duration = Duration::from_secs(6);

/// The installation that serves a cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Installation {
    /// Its name.
    pub name: String,
    /// The URL of its API, for the message that turns others away.
    pub server: String,
}

/// What the Lease says.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lease {
    /// The process that may write now.
    pub holder: Option<String>,
    /// The installation that it belongs to. This outlives expiry.
    pub installation: Option<Installation>,
}

/// A process that wants to write.
#[derive(Debug, Clone)]
pub struct LeaseIdentity {
    /// Unique to the process.
    pub identity: String,
    /// The installation that its store belongs to.
    pub installation: String,
    /// The URL of its API. A one-shot command has none, and records no installation.
    pub server: Option<String>,
}

/// What a claimant does next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeaseStep {
    /// Write this Lease, and then write Nodes.
    Hold(Lease),
    /// Write this Lease, which tells the present holder to stop, and go on waiting.
    TakeOver(Lease),
    /// Wait for this holder to release the Lease or let it expire.
    Wait(String),
    /// The cluster is another installation's.
    Refuse(String),
}

impl LeaseIdentity {
    /// Why the cluster is not this claimant's to write to, if it is not.
    pub fn refusal(&self, lease: &Lease) -> Option<String> {
        let other = lease.installation.as_ref().filter(|other| other.name != self.installation)?;
        Some(format!(
            "{SERVED_ELSEWHERE} {}; go through it with `--server {} --token-file FILE`, \
             or pass --take-over to replace it",
            quoted(&other.name),
            other.server.escape_debug()
        ))
    }

    /// The next step towards holding a Lease that has been seen unchanged for `age`.
    pub fn step(&self, lease: &Lease, age: Duration, take_over: bool) -> LeaseStep {
        let own = self.server.clone().map(|server| Installation { name: self.installation.clone(), server });
        match (self.refusal(lease), &lease.holder) {
            (Some(refusal), _) if !take_over => LeaseStep::Refuse(refusal),
            (Some(_), holder) => LeaseStep::TakeOver(Lease { holder: holder.clone(), installation: own }),
            (None, Some(holder)) if *holder != self.identity && age < DURATION => {
                LeaseStep::Wait(holder.clone())
            }
            (None, _) => LeaseStep::Hold(Lease {
                holder: Some(self.identity.clone()),
                installation: own.or_else(|| lease.installation.clone()),
            }),
        }
    }

    /// If someone has taken the cluster over from this claimant, who still holds the Lease: who did.
    pub fn taken_over_by(&self, lease: &Lease) -> Option<String> {
        let is_ours = lease.installation.as_ref().map(|installation| installation.name == self.installation);
        let by_one_shot = || {
            "an `apply --take-over` took the cluster from this server; do the same here to take it back"
                .into()
        };
        (lease.holder.as_ref() == Some(&self.identity) && !is_ours.unwrap_or(self.server.is_none()))
            .then(|| self.refusal(lease).unwrap_or_else(by_one_shot))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease_identity(identity: &str, installation: &str, serves: bool) -> LeaseIdentity {
        let server = serves.then(|| format!("https://{identity}"));
        LeaseIdentity { identity: identity.into(), installation: installation.into(), server }
    }

    fn held_by(lease_identity: &LeaseIdentity) -> Lease {
        match lease_identity.step(&Lease::default(), Duration::ZERO, false) {
            LeaseStep::Hold(lease) => lease,
            other => panic!("a free Lease gave {other:?}"),
        }
    }

    #[test]
    fn a_dead_one_shot_holder_is_waited_out() {
        let lease = held_by(&lease_identity("a", "x", false));
        let next = lease_identity("b", "y", false);
        assert_eq!(lease.installation, None);
        assert_eq!(next.step(&lease, VALID, false), LeaseStep::Wait("a".into()));
        assert_eq!(next.step(&lease, DURATION, false), LeaseStep::Hold(held_by(&next)));
    }

    #[test]
    fn an_installation_outlives_expiry_and_names_its_server() {
        let lease = held_by(&lease_identity("a", "x", true));
        let step = lease_identity("b", "y", false).step(&lease, DURATION * 100, false);
        assert!(matches!(&step, LeaseStep::Refuse(why) if why.contains("--server https://a")), "{step:?}");
    }

    #[test]
    fn a_one_shot_from_the_same_store_keeps_the_installation() {
        let lease = Lease { holder: None, ..held_by(&lease_identity("a", "x", true)) };
        let expected = Lease { holder: Some("b".into()), ..lease.clone() };
        assert_eq!(
            lease_identity("b", "x", false).step(&lease, Duration::ZERO, false),
            LeaseStep::Hold(expected)
        );
    }

    #[test]
    fn a_take_over_stops_the_old_server_before_the_new_writer_starts() {
        let old = lease_identity("a", "x", true);
        assert_eq!(old.taken_over_by(&held_by(&old)), None);
        for new in [lease_identity("b", "y", false), lease_identity("b", "y", true)] {
            let LeaseStep::TakeOver(lease) = new.step(&held_by(&old), Duration::ZERO, true) else { panic!() };
            assert!(old.taken_over_by(&lease).is_some());
            assert_eq!(new.step(&lease, Duration::ZERO, true), LeaseStep::Wait("a".into()));
        }
    }
}
