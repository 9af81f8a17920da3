//! Exec plugins: programs that print a credential.

use std::cmp::Reverse;
use std::io::IsTerminal;
use std::process::Stdio;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::credential::{Credential, bearer};
use super::tls::Identity;
use crate::PLUGIN_LOG;
use crate::kubernetes::kubeconfig::file::{Cluster, Exec};
use crate::kubernetes::kubeconfig::pem_of;

const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";
/// The extension of a cluster that is passed on to a plugin.
const EXTENSION: &str = "client.authentication.k8s.io/exec";
/// Hiding anything shorter, such as `1` or `json`, would garble a message.
const SHORTEST_SECRET: usize = 8;

pub struct Plugin {
    exec: Exec,
    /// Whether it may read from the terminal.
    is_interactive: bool,
    /// The value of `KUBERNETES_EXEC_INFO`.
    request: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Printed {
    api_version: String,
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

fn cluster_info(cluster: &Cluster) -> Result<Value, String> {
    let authority =
        pem_of(&cluster.authority_data, &cluster.authority_path).map_err(|error| error.to_string())?;
    let extension = cluster.extensions.iter().find(|extension| extension.name == EXTENSION);
    let mut info = json!({"server": cluster.server, "config": extension.map(|found| &found.content)});
    let optional = [
        ("tls-server-name", cluster.tls_server_name.clone()),
        ("certificate-authority-data", BASE64_STANDARD.encode(authority)),
        ("proxy-url", cluster.proxy_url.clone()),
    ];
    for (field, value) in optional.into_iter().filter(|(_, value)| !value.is_empty()) {
        info[field] = json!(value);
    }
    if cluster.insecure {
        info["insecure-skip-tls-verify"] = json!(true);
    }
    Ok(info)
}

impl Plugin {
    pub fn new(exec: &Exec, cluster: &Cluster) -> Result<Self, String> {
        if ![V1, V1BETA1].contains(&exec.api_version.as_str()) {
            return Err(format!("its exec plugin's apiVersion must be {V1} or {V1BETA1}"));
        }
        let has_terminal = std::io::stdin().is_terminal();
        let is_interactive = match exec.interactive_mode.as_str() {
            "Never" => false,
            "Always" if !has_terminal => {
                return Err("its exec plugin needs a terminal, and there is none".into());
            }
            "" | "IfAvailable" | "Always" => has_terminal,
            _ => return Err("its exec plugin's interactiveMode must be Never, IfAvailable or Always".into()),
        };
        let mut request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
        if exec.provide_cluster_info {
            request["spec"]["cluster"] = cluster_info(cluster)?;
        }
        Ok(Self { exec: exec.clone(), is_interactive, request: request.to_string() })
    }

    /// Its standard output is in no error, since it may hold a credential.
    pub async fn run(&self) -> Result<Credential, String> {
        let exec = &self.exec;
        let mut command = tokio::process::Command::new(&exec.command);
        command.args(&exec.args).envs(exec.env.iter().map(|variable| (&variable.name, &variable.value)));
        command.env("KUBERNETES_EXEC_INFO", &self.request).stdout(Stdio::piped()).kill_on_drop(true);
        command.stdin(if self.is_interactive { Stdio::inherit() } else { Stdio::null() });
        // A plugin that has someone sign in says where on its standard error, even with no terminal.
        command.stderr(if exec.interactive_mode == "Never" { Stdio::piped() } else { Stdio::inherit() });
        let output = async { command.spawn()?.wait_with_output().await }.await.map_err(|error| {
            let hint = exec.install_hint.replace(char::is_control, " ");
            format!("its exec plugin cannot be run: {error} {hint}").trim().to_owned()
        })?;
        if !output.status.success() {
            let complaint = self.hide(String::from_utf8_lossy(&output.stderr).trim());
            // An error reaches every tenant of the cluster, and the plugin may have printed a secret of its own.
            if !complaint.is_empty() {
                tracing::warn!(target: PLUGIN_LOG, "the exec plugin printed: {}", complaint.escape_debug());
            }
            return Err(format!(
                "its exec plugin failed ({}); what it printed is in nodeherd's log",
                output.status
            ));
        }
        let printed: Printed =
            serde_saphyr::from_slice(&output.stdout).or(Err("its exec plugin printed no ExecCredential"))?;
        if printed.api_version != exec.api_version {
            return Err(format!(
                "its exec plugin did not answer in {}, as the kubeconfig asks",
                exec.api_version
            ));
        }
        printed.status.credential()
    }

    /// Takes out of a text what the plugin was given.
    fn hide(&self, text: &str) -> String {
        let variables = self.exec.env.iter().map(|variable| variable.value.as_str());
        let given = variables.chain(self.exec.args.iter().filter_map(|argument| value_of(argument)));
        let mut secrets: Vec<_> =
            given.map(str::trim).filter(|value| value.len() >= SHORTEST_SECRET).collect();
        // One value can hold another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        secrets.into_iter().fold(text.into(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

impl Status {
    fn credential(self) -> Result<Credential, String> {
        let given = |field: Option<String>| field.filter(|text| !text.is_empty());
        let authorization = given(self.token).map(|token| bearer(&token)).transpose()?;
        let identity = match (given(self.client_certificate_data), given(self.client_key_data)) {
            (Some(certificate), Some(key)) => {
                Some(Identity { certificate: certificate.into(), key: key.into() })
            }
            (None, None) if authorization.is_some() => None,
            _ => return Err("its exec plugin gave neither a token nor a certificate with its key".into()),
        };
        Ok(Credential { authorization, identity, expires: self.expiration_timestamp })
    }
}

/// An argument without the name of its flag.
fn value_of(argument: &str) -> Option<&str> {
    let is_name = |name: &str| name.chars().all(|letter| letter.is_ascii_lowercase() || letter == '-');
    match argument.strip_prefix('-').map(|flag| (flag, flag.split_once('='))) {
        Some((_, Some((name, value)))) if is_name(name) => Some(value),
        Some((flag, None)) if is_name(flag) => None,
        _ => Some(argument),
    }
}
