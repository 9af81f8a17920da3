//! Kubeconfigs: read from files as kubectl reads them, and cut down to the one context in use.
//!
//! No message here quotes the text of a kubeconfig, since any line of one may be a credential.

pub(super) mod file;
mod selected;

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodeherd_core::doctor::Validity;
use nodeherd_core::encoding::text_of;
use nodeherd_core::model::cluster::Secret;
use rustls::server::ParsedCertificate;
use serde_json::json;
use sha2::{Digest, Sha256};

use self::file::File;
use super::Error;
use super::checks::certificates;

pub(super) use self::selected::{Selected, pem_of};

const MAX_BYTES: u64 = 8 << 20;
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// What a kubeconfig says that is no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Description {
    /// The name of its current context.
    pub context: String,
    /// The address of that context's API server.
    pub server: String,
    /// The fields that have whoever uses it open a file or run a command.
    pub local_fields: Vec<&'static str>,
}

/// Merges kubeconfig files as kubectl does and keeps one context, with its certificates inlined.
/// A token file is inlined only if the result has to be `portable`, since tokens in files rotate.
pub fn load(paths: &[PathBuf], context: Option<&str>, portable: bool) -> Result<Secret, Error> {
    let mut merged = File::default();
    for path in paths {
        let file = read_file(path)
            .map_err(|fault| Error::Config(format!("kubeconfig {}: {fault}", path.display())))?;
        merged = merged.merge(file);
    }
    let files: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    let about = |fault: &str| Error::Config(format!("{}: {fault}", files.join(", ")));
    let mut selected = Selected::from(&merged, context).map_err(|error| about(&error.to_string()))?;
    if let Some(fault) = selected.contradiction() {
        return Err(about(fault));
    }
    let Selected { cluster, user, .. } = &mut selected;
    inline(&mut cluster.authority_path, &mut cluster.authority_data)?;
    inline(&mut user.certificate_path, &mut user.certificate_data)?;
    inline(&mut user.key_path, &mut user.key_data)?;
    if portable {
        user.token = user.present_token()?;
        user.token_path.clear();
    }
    Ok(selected.to_secret())
}

/// Reads one file, and makes each path in it absolute.
pub(super) fn read_file(path: &Path) -> Result<File, String> {
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    let mut file = File::parse(&text_of(&read(&path).map_err(|error| error.to_string())?))?;
    let directory = path.parent().unwrap_or(&path);
    let anchor = |relative: &mut String| {
        if !relative.is_empty() {
            *relative = directory.join(&*relative).to_string_lossy().into_owned();
        }
    };
    for named in &mut file.clusters {
        anchor(&mut named.cluster.authority_path);
    }
    for user in file.users.iter_mut().map(|named| &mut named.user) {
        anchor(&mut user.certificate_path);
        anchor(&mut user.key_path);
        anchor(&mut user.token_path);
        // A bare name is looked for on the PATH.
        if let Some(exec) = user.exec.as_mut().filter(|exec| exec.command.contains('/')) {
            anchor(&mut exec.command);
        }
        if let Some(provider) = &mut user.auth_provider {
            provider.origin = path.to_string_lossy().into_owned();
        }
    }
    Ok(file)
}

impl file::User {
    /// Its bearer token, or nothing. That in a file wins, as long as the file can be read.
    pub(super) fn present_token(&self) -> Result<String, Error> {
        if self.token_path.is_empty() {
            return Ok(self.token.clone());
        }
        match read_named(&self.token_path) {
            Ok(bytes) if text_of(&bytes).trim().is_empty() && self.token.is_empty() => {
                Err(Error::Config(format!("the tokenFile {} is empty", self.token_path)))
            }
            Ok(bytes) if text_of(&bytes).trim().is_empty() => Ok(self.token.clone()),
            Ok(bytes) => Ok(text_of(&bytes).trim().into()),
            Err(error) if self.token.is_empty() => Err(error),
            Err(_) => Ok(self.token.clone()),
        }
    }
}

/// The files that kubectl would read if given none: those in `KUBECONFIG`, or `~/.kube/config`.
pub fn default_paths() -> Vec<PathBuf> {
    let paths = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    paths.into_iter().filter(|path| path.exists()).collect()
}

/// A kubeconfig for the service account of the pod that this runs in, if it runs in one.
pub fn in_cluster() -> Option<Secret> {
    let host = std::env::var("KUBERNETES_SERVICE_HOST").ok()?;
    let port = std::env::var("KUBERNETES_SERVICE_PORT").ok()?;
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let config = json!({
        "current-context": "in-cluster",
        "contexts": [{"name": "in-cluster", "context": {"cluster": "own", "user": "own"}}],
        "clusters": [{"name": "own", "cluster": {
            "server": format!("https://{host}:{port}"),
            "certificate-authority": format!("{SERVICE_ACCOUNT}/ca.crt"),
        }}],
        "users": [{"name": "own", "user": {"tokenFile": format!("{SERVICE_ACCOUNT}/token")}}],
    });
    Some(Secret::new(&config.to_string()))
}

/// Describes the context that [`super::Cluster::connect`] would use. It opens and runs nothing.
pub fn describe(kubeconfig: &Secret) -> Result<Description, Error> {
    let selected = Selected::current(kubeconfig)?;
    let user = &selected.user;
    let local_fields = [
        ("exec", user.exec.is_some()),
        ("auth-provider", user.auth_provider.is_some()),
        ("tokenFile", !user.token_path.is_empty()),
        ("client-certificate", !user.certificate_path.is_empty()),
        ("client-key", !user.key_path.is_empty()),
        ("certificate-authority", !selected.cluster.authority_path.is_empty()),
    ];
    Ok(Description {
        server: selected.server()?,
        local_fields: local_fields.into_iter().filter_map(|(field, set)| set.then_some(field)).collect(),
        context: selected.context.name,
    })
}

/// The client certificates of a kubeconfig and its certificate authorities, in PEM. What is unreadable is empty.
fn pems(kubeconfig: &Secret) -> (Vec<u8>, Vec<u8>) {
    let Ok(Selected { cluster, user, .. }) = Selected::current(kubeconfig) else { return Default::default() };
    (
        pem_of(&user.certificate_data, &user.certificate_path).unwrap_or_default(),
        pem_of(&cluster.authority_data, &cluster.authority_path).unwrap_or_default(),
    )
}

/// The hex SHA-256 of the public key of each CA in a kubeconfig, as kubeadm pins them.
pub fn ca_hashes(kubeconfig: &Secret) -> Vec<String> {
    let hash = |der: Vec<u8>| {
        let der = der.into();
        Some(hex::encode(Sha256::digest(ParsedCertificate::try_from(&der).ok()?.subject_public_key_info())))
    };
    let (_, authorities) = pems(kubeconfig);
    certificates(&authorities).into_iter().filter_map(|(der, _)| hash(der)).collect()
}

/// When the client certificates of a kubeconfig are valid, and when its certificate authorities are.
pub fn validities(kubeconfig: &Secret) -> (Vec<Validity>, Vec<Validity>) {
    let of = |pem: &[u8]| certificates(pem).into_iter().map(|(_, validity)| validity).collect();
    let (clients, authorities) = pems(kubeconfig);
    (of(&clients), of(&authorities))
}

fn inline(path: &mut String, data: &mut String) -> Result<(), Error> {
    if !path.is_empty() {
        *data = BASE64_STANDARD.encode(read_named(&std::mem::take(path))?);
    }
    Ok(())
}

fn read_named(path: &str) -> Result<Vec<u8>, Error> {
    read(Path::new(path))
        .map_err(|error| Error::Config(format!("cannot read {path}, which the kubeconfig names: {error}")))
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    crate::read_at_most(path, MAX_BYTES)
}
