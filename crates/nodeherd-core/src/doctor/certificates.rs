//! Whether certificates have run out, or are about to.

use jiff::{SignedDuration, Timestamp};

use super::{CheckResult, Finding};
use crate::model::text::count;

const SOON: SignedDuration = SignedDuration::from_hours(30 * 24);

/// When a certificate is valid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Validity {
    /// Its `notBefore`.
    pub from: Timestamp,
    /// Its `notAfter`.
    pub until: Timestamp,
}

/// What some certificates are for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The chain by which a kubeconfig's user signs in.
    Client,
    /// The authorities that a kubeconfig trusts.
    Authority,
    /// The chain that nodeherd serves HTTPS with.
    Server,
    /// The certificate by which a cluster autoscaler signs in.
    Autoscaler,
}

/// Judges the certificates of one file or field, if it has any.
pub fn certificate(role: Role, all: &[Validity], now: Timestamp) -> Option<Finding> {
    const RENEW: &str = "get a new kubeconfig, and store it with `nodeherd cluster add` or by applying the file that names it";
    let (check, what, remedy) = match role {
        Role::Client => ("certificate/client", "the kubeconfig's client certificate", RENEW),
        Role::Authority => ("certificate/ca", "the kubeconfig's certificate authority", RENEW),
        Role::Autoscaler => ("certificate/autoscaler", "the autoscaler's certificate", "give it a new one"),
        Role::Server => {
            ("certificate", "the server's certificate", "renew --tls-cert, and restart the server")
        }
    };
    // Any one authority of a bundle can vouch, and old ones linger. A chain needs all of its links.
    let Validity { from, until } = *match role {
        Role::Authority => all.iter().max_by_key(|validity| (validity.from <= now, validity.until)),
        Role::Client | Role::Server | Role::Autoscaler => {
            all.iter().min_by_key(|validity| (validity.from <= now, validity.until))
        }
    }?;
    let left = now.duration_until(until);
    Some(if now < from {
        let message = format!("{what} is not valid until {from}");
        Finding::new(CheckResult::Failed, check, message, "set the clock of this machine, or of its issuer")
    } else if left.is_negative() {
        Finding::new(CheckResult::Failed, check, format!("{what} expired at {until}"), remedy)
    } else if left < SOON {
        let days = count(usize::try_from(left.as_hours() / 24 + 1).unwrap_or(0), "day");
        Finding::new(CheckResult::Warning, check, format!("{what} expires within {days}, at {until}"), remedy)
    } else {
        Finding::ok(check, format!("{what} is valid until {until}"))
    })
}

/// Judges the certificate that a server finds at its own advertised URL.
pub fn server(url: &str, seen: Result<Validity, String>, now: Timestamp) -> Option<Finding> {
    match seen {
        Ok(validity) => certificate(Role::Server, &[validity], now),
        Err(why) => Some(Finding::new(
            CheckResult::Warning,
            "certificate",
            format!("the server cannot reach itself at {url} to see it: {why}"),
            "check --advertise-url, which is where others are sent",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_is_as_good_as_its_best_certificate_and_a_chain_as_its_worst() {
        let day = |number: i64| Timestamp::from_second(number * 86_400).unwrap();
        let verdict = |role, spans: &[(i64, i64)]| {
            let all: Vec<_> = spans.iter().map(|it| Validity { from: day(it.0), until: day(it.1) }).collect();
            certificate(role, &all, day(100)).map(|finding| finding.verdict)
        };
        assert_eq!(verdict(Role::Authority, &[(0, 99), (0, 130)]), Some(CheckResult::Ok));
        assert_eq!(verdict(Role::Authority, &[(0, 129), (101, 900)]), Some(CheckResult::Warning));
        assert_eq!(verdict(Role::Client, &[(0, 99), (0, 900)]), Some(CheckResult::Failed));
        assert_eq!(verdict(Role::Server, &[(0, 200), (101, 900)]), Some(CheckResult::Failed));
        assert_eq!(verdict(Role::Client, &[]), None);
    }
}
