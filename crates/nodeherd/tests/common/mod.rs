//! The `nodeherd` binary, as a user runs it. Helpers panic with all that the command printed.

#![allow(dead_code, unused_imports, reason = "each suite uses its own part")]

mod handle;
mod server;
mod terminal;

use std::fmt::Debug;
use std::time::Duration;

use nodeherd_core::change::{Permit, admit};
use nodeherd_core::model::access::Consent;
use nodeherd_lab::{free_port, wait_for};
use serde_json::{Value, json};

pub use self::handle::{Nodeherd, Output};
pub use self::server::Server;
pub use self::terminal::Terminal;

/// Bounds every wait. Only a failing test reaches it, so it is generous.
pub const TIMEOUT: Duration = Duration::from_mins(2);

/// Waits until `probe` gives `expected`, and shows its last value if it never does.
#[track_caller]
pub fn eventually<T: Debug + PartialEq<E>, E: Debug>(mut probe: impl FnMut() -> T, expected: E) {
    let mut last = None;
    let outcome = wait_for("a value", TIMEOUT, || Ok((*last.insert(probe()) == expected).then_some(())));
    assert!(outcome.is_ok(), "waited for {expected:?}, and last saw {last:?}");
}

/// Asserts that `text` holds each of `parts`.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// A YAML document. `spec` is the inside of a flow mapping, and stands on line 5.
pub fn object(kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: nodeherd.io/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

/// A `NodeGroup`; see [`object`].
pub fn group(name: &str, spec: &str) -> String {
    object("NodeGroup", name, spec)
}

/// A `NodeRule`; see [`object`].
pub fn rule(name: &str, spec: &str) -> String {
    object("NodeRule", name, spec)
}

/// A kubeconfig whose one context, `lab`, has these entries for its cluster and its user.
pub fn kubeconfig(cluster: &Value, user: &Value) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": user}],
    });
    format!("{config:#}")
}

/// A kubeconfig's entry for a cluster at which nothing listens.
pub fn nowhere() -> Value {
    json!({"server": format!("https://127.0.0.1:{}", free_port().unwrap())})
}

/// A kubeconfig's entry for a user whose exec plugin is this shell script.
pub fn exec_user(script: &str) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "Never",
        "command": "sh",
        "args": ["-c", script],
    }})
}

/// Admits any change, for a test that fills a store itself.
pub fn permit() -> Permit {
    admit(Vec::new(), None, &Consent::Yes).unwrap()
}
