//! The remedy for a host that no longer trusts nodeherd, as after a lost key.

use nodeherd_core::cluster::Secret;
use nodeherd_core::problem::Kind;
use nodeherd_drivers::lxd;

use crate::Error;
use crate::fleet::Enrolled;

/// Spends a trust token on a host that is enrolled already, which so keeps its groups and settings.
/// Gives `None`, and spends nothing, unless the host says that it does not trust us.
pub async fn trust_again(host: &lxd::Host, token: &Secret) -> Result<Option<Enrolled>, Error> {
    if !matches!(host.server().await, Err(lxd::Error::Refused(403, _))) {
        return Ok(None);
    }
    let failed = |error| Error::refused(Kind::Malformed, format!("cannot enrol the host again: {error}"));
    host.enrol(token.expose()).await.map_err(failed)?;
    let projects = host.projects().await.map_err(failed)?.into_keys().collect();
    Ok(Some(Enrolled {
        projects,
        instances: Vec::from_iter(host.inventory(&[]).await.map_err(failed)?.present),
    }))
}
