//! Says why a client failed, without the credentials that `kube` or an exec plugin puts in a message.

use std::cmp::Reverse;
use std::error::Error;
use std::sync::Arc;

use kube::client::AuthError;
use kube::config::{Kubeconfig, KubeconfigError};

/// Hiding anything shorter, such as `1` or `json`, would garble a message.
const SHORTEST_SECRET: usize = 8;

/// Words the failures of one kubeconfig. Cheap to clone.
#[derive(Clone)]
pub(super) struct Causes {
    /// What its exec plugin is given, longest first, since one value can hold another.
    secrets: Arc<[String]>,
}

impl Causes {
    pub(super) fn of(config: &Kubeconfig) -> Self {
        let mut secrets = Vec::new();
        for exec in config.auth_infos.iter().filter_map(|named| named.auth_info.as_ref()?.exec.as_ref()) {
            let variables = exec.env.iter().flatten().filter_map(|variable| variable.get("value"));
            secrets.extend(variables.map(String::as_str));
            secrets.extend(exec.args.iter().flatten().filter_map(|argument| value_of(argument)));
        }
        secrets = secrets.into_iter().map(str::trim).filter(|it| it.len() >= SHORTEST_SECRET).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self { secrets: secrets.into_iter().map(Into::into).collect() }
    }

    /// What went wrong. An exec plugin's standard output, which `kube` puts in its message, is left out.
    pub(super) fn tell(&self, error: &(dyn Error + 'static)) -> String {
        // Its message has the whole URL, with any password.
        if let Some(kube::Error::ProxyProtocolUnsupported { .. }) = error.downcast_ref() {
            return "its proxy, from proxy-url or HTTPS_PROXY, must start with http://, https:// or socks5://"
                .into();
        }
        let mut chain = std::iter::successors(Some(error), |&error| error.source());
        match chain.find_map(|error| error.downcast_ref::<AuthError>()) {
            Some(AuthError::AuthExecRun { out, .. }) => {
                let complaint = self.hide(String::from_utf8_lossy(&out.stderr).trim());
                format!("its exec plugin failed ({}) {complaint}", out.status).trim().into()
            }
            Some(AuthError::AuthExecParse(_)) => "its exec plugin printed no ExecCredential".into(),
            Some(AuthError::AuthExecStart(error)) => format!("its exec plugin cannot be run: {error}"),
            Some(other) => other.to_string(),
            None => match crate::root_cause(error) {
                cause if cause.contains("UnknownIssuer") => {
                    format!("{cause}; check the kubeconfig's certificate-authority")
                }
                cause if error.is::<KubeconfigError>() => format!("{error} ({cause})"),
                cause => cause,
            },
        }
    }

    fn hide(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

/// An argument without the name of its flag.
fn value_of(argument: &str) -> Option<&str> {
    let is_name = |name: &str| name.chars().all(|it| it.is_ascii_lowercase() || it == '-');
    match argument.strip_prefix('-').map(|flag| (flag, flag.split_once('='))) {
        Some((_, Some((name, value)))) if is_name(name) => Some(value),
        Some((flag, None)) if is_name(flag) => None,
        _ => Some(argument),
    }
}
