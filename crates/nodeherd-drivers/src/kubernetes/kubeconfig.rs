//! Kubeconfigs: read from files as kubectl reads them, and cut down to the one context in use.
//!
//! No message here quotes the text of a kubeconfig, since any line of one may be a credential.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::{AuthInfo, Kubeconfig};
use nodeherd_core::cluster::Secret;
use nodeherd_core::doctor::Validity;
use nodeherd_core::text::{quoted, some_of};
use rustls::server::ParsedCertificate;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Error;
use super::checks::certificates;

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
    let mut merged = Kubeconfig::default();
    for path in paths {
        let about = |fault: String| Error::Config(format!("kubeconfig {}: {fault}", path.display()));
        let path = std::path::absolute(path).map_err(|error| about(error.to_string()))?;
        let text = nodeherd_core::encoding::text_of(&read(&path).map_err(|error| about(error.to_string()))?);
        let mut config = parse(&Secret::new(&text)).map_err(|error| about(error.to_string()))?;
        anchor(&mut config, path.parent().unwrap_or(&path));
        merged = merged.merge(config).map_err(|error| about(error.to_string()))?;
    }
    let files: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    let mut config =
        minify(merged, context).map_err(|error| Error::Config(format!("{}: {error}", files.join(", "))))?;
    for cluster in config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        inline(&mut cluster.certificate_authority, &mut cluster.certificate_authority_data)?;
    }
    for user in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        inline(&mut user.client_certificate, &mut user.client_certificate_data)?;
        inline(&mut user.client_key, &mut user.client_key_data)?;
        if let Some(path) = user.token_file.take_if(|_| portable) {
            user.token = Some(nodeherd_core::encoding::text_of(&read_named(&path)?).trim().into());
        }
    }
    Ok(Secret::new(&json!(config).to_string()))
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
    let (host, port) =
        (std::env::var("KUBERNETES_SERVICE_HOST").ok()?, std::env::var("KUBERNETES_SERVICE_PORT").ok()?);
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
    let config = minify(parse(kubeconfig)?, None)?;
    let cluster = config.clusters.first().and_then(|named| named.cluster.as_ref());
    let server = cluster.and_then(|cluster| cluster.server.as_ref()?.parse::<http::Uri>().ok());
    let server = server.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let server = server
        .ok_or_else(|| Error::Config("the kubeconfig's cluster has no https:// server address".into()))?;
    // An address can carry a password.
    let host =
        server.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    let nobody = AuthInfo::default();
    let user = config.auth_infos.first().and_then(|named| named.auth_info.as_ref()).unwrap_or(&nobody);
    let local_fields = [
        ("exec", user.exec.is_some()),
        ("auth-provider", user.auth_provider.is_some()),
        ("tokenFile", user.token_file.is_some()),
        ("client-certificate", user.client_certificate.is_some()),
        ("client-key", user.client_key.is_some()),
        ("certificate-authority", cluster.is_some_and(|cluster| cluster.certificate_authority.is_some())),
    ];
    Ok(Description {
        context: config.current_context.clone().unwrap_or_default(),
        server: format!(
            "{}://{host}{}",
            server.scheme_str().unwrap_or_default(),
            server.path().trim_end_matches('/')
        ),
        local_fields: local_fields.into_iter().filter_map(|(field, set)| set.then_some(field)).collect(),
    })
}

/// The hex SHA-256 of the public key of each CA in a kubeconfig, as kubeadm pins them.
pub fn ca_hashes(kubeconfig: &Secret) -> Vec<String> {
    let config = current(kubeconfig).ok().and_then(|config| kube::Config::try_from(config).ok());
    let hash = |der: Vec<u8>| {
        let der = der.into();
        Some(hex::encode(Sha256::digest(ParsedCertificate::try_from(&der).ok()?.subject_public_key_info())))
    };
    config.and_then(|config| config.root_cert).into_iter().flatten().filter_map(hash).collect()
}

/// When the client certificates of a kubeconfig are valid, and when its certificate authorities are.
pub fn validities(kubeconfig: &Secret) -> (Vec<Validity>, Vec<Validity>) {
    let of = |data: &Option<String>, path: &Option<String>| {
        let inline = data.as_ref().and_then(|data| BASE64_STANDARD.decode(data.trim()).ok());
        let pem = inline.or_else(|| read_named(path.as_ref()?).ok()).unwrap_or_default();
        certificates(&pem).into_iter().map(|(_, validity)| validity)
    };
    let config = current(kubeconfig).unwrap_or_default();
    let users = config.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    let clusters = config.clusters.iter().filter_map(|named| named.cluster.as_ref());
    (
        users.flat_map(|it| of(&it.client_certificate_data, &it.client_certificate)).collect(),
        clusters.flat_map(|it| of(&it.certificate_authority_data, &it.certificate_authority)).collect(),
    )
}

/// The kubeconfig with only the context that is used, so that what was described is what connects.
fn current(kubeconfig: &Secret) -> Result<Kubeconfig, Error> {
    minify(parse(kubeconfig)?, None)
}

/// The kubeconfig to connect with. `kube` reads a token file again as it rotates, but unlike kubectl
/// does not trim it, so one with a line end is read here, and again on each new connection.
pub(super) fn to_connect(kubeconfig: &Secret) -> Result<Kubeconfig, Error> {
    if kubeconfig.expose().is_empty() {
        return Err(Error::Config(
            "its kubeconfig was lost with the key; give it again with `nodeherd cluster add` or `apply`"
                .into(),
        ));
    }
    let mut config = current(kubeconfig)?;
    for user in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        let bytes = user.token_file.as_deref().map(read_named).transpose()?.unwrap_or_default();
        let token = nodeherd_core::encoding::text_of(&bytes);
        if token.trim().as_bytes() != bytes {
            (user.token, user.token_file) = (Some(token.trim().into()), None);
        }
    }
    Ok(config)
}

fn parse(kubeconfig: &Secret) -> Result<Kubeconfig, Error> {
    Kubeconfig::from_yaml(kubeconfig.expose())
        .map_err(|_| Error::Config("it is not a valid kubeconfig; `kubectl config view` shows where".into()))
}

fn minify(mut config: Kubeconfig, context: Option<&str>) -> Result<Kubeconfig, Error> {
    let names: Vec<_> = config.contexts.iter().map(|named| quoted(&named.name)).collect();
    let choice = if names.is_empty() {
        "it has none".into()
    } else {
        format!("pass --context with one of {}", some_of(&names, 10))
    };
    let only = config.contexts.first().filter(|_| names.len() == 1).map(|named| named.name.clone());
    let name =
        context.map(String::from).or(config.current_context.take().filter(|name| !name.is_empty())).or(only);
    let name =
        name.ok_or_else(|| Error::Config(format!("the kubeconfig has no current context; {choice}")))?;
    let named = config.contexts.into_iter().find(|named| named.name == name);
    let (named, context) = (named.and_then(|named| named.context.clone().map(|context| (named, context))))
        .ok_or_else(|| Error::Config(format!("the kubeconfig has no context {}; {choice}", quoted(&name))))?;
    let lacks = |kind, name| {
        Error::Config(format!("the kubeconfig's context names the {kind} {}, which it lacks", quoted(name)))
    };
    let cluster = config.clusters.into_iter().find(|named| named.name == context.cluster);
    let user = context.user.as_deref().filter(|user| !user.is_empty()).map(|user| {
        config.auth_infos.into_iter().find(|named| named.name == user).ok_or_else(|| lacks("user", user))
    });
    Ok(Kubeconfig {
        clusters: vec![cluster.ok_or_else(|| lacks("cluster", &context.cluster))?],
        auth_infos: user.transpose()?.into_iter().collect(),
        contexts: vec![named],
        current_context: Some(name),
        ..Kubeconfig::default()
    })
}

/// Paths in a kubeconfig are relative to its file.
fn anchor(config: &mut Kubeconfig, directory: &Path) {
    let clusters = config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut paths: Vec<_> = clusters.map(|cluster| &mut cluster.certificate_authority).collect();
    for user in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        paths.extend([&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
        let command = user.exec.as_mut().map(|exec| &mut exec.command);
        paths.extend(command.filter(|command| command.as_ref().is_some_and(|command| command.contains('/'))));
    }
    for path in paths {
        *path = path
            .take()
            .filter(|path| !path.is_empty())
            .map(|path| directory.join(path).to_string_lossy().into_owned());
    }
}

fn inline<T: From<String>>(path: &mut Option<String>, data: &mut Option<T>) -> Result<(), Error> {
    if let Some(path) = path.take().filter(|_| data.is_none()) {
        *data = Some(BASE64_STANDARD.encode(read_named(&path)?).into());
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
