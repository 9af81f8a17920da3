//! A cloud whose Keystone lets anyone in, and whose other services a test answers.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use nodeherd_core::machine::Marks;
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::machine_spec::OpenstackDriver;
use nodeherd_drivers::openstack::{Cloud, Connection, Creation, Error, Nova};
use nodeherd_lab::stub::{Reply, Request, Stub};
use serde_json::{Value, json};

pub const UUID: &str = "76fa36fc-c930-4bf3-8c8a-ea2a2420deb6";
pub const SIGN_IN: &str = "POST /v3/auth/tokens";

/// Reads the cloud `c` from files of these names and texts, the first of which is named.
pub fn cloud(files: &[(&str, &str)]) -> Result<Cloud, Error> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let secret = Cloud::from_file("c", &directory.path().join(files[0].0))?.to_secret();
    // What a server stores has to do without the files.
    drop(directory);
    Cloud::from_secret(&secret)
}

/// A `clouds.yaml` with a password for this stub. `more` goes into the cloud's flow mapping.
pub fn clouds_yaml(stub: &Stub, more: &str) -> String {
    let auth = format!("auth_url: '{}', username: u, password: hunter2, project_name: p", stub.url());
    format!("clouds: {{c: {{auth: {{{auth}}}, {more}}}}}")
}

pub async fn open(cloud: Cloud) -> Result<Nova, Error> {
    Connection::new(cloud)?.nova().await
}

/// Nova in the region `north`.
pub async fn nova(stub: &Stub) -> Nova {
    open(cloud(&[("clouds.yaml", &clouds_yaml(stub, "region_name: north"))]).unwrap()).await.unwrap()
}

/// Issues `token-1`, `token-2` and so on. Each service is at `/REGION/INTERFACE/TYPE`, with no version.
pub fn handler(
    services: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static {
    let issued = AtomicU32::new(1);
    move |request| {
        if request.line() != SIGN_IN {
            return services(request);
        }
        let scheme = if request.is_secure { "https" } else { "http" };
        let entry = |kind: &str| {
            let endpoint = |(region, interface)| {
                let url = format!("{scheme}://{}/{region}/{interface}/{kind}/", request.headers["host"]);
                json!({"region_id": region, "interface": interface, "url": url})
            };
            let endpoints = [("north", "internal"), ("north", "public"), ("south", "public")].map(endpoint);
            json!({"type": kind, "endpoints": endpoints})
        };
        // Long ago by our clock, which must not matter.
        let token = json!({
            "issued_at": "2001-01-01T00:00:00.000000Z", "expires_at": "2001-01-01T01:00:00.000000Z",
            "project": {"id": "p1"}, "catalog": (["compute", "image", "network"].map(entry)),
        });
        let secret = format!("token-{}", issued.fetch_add(1, Ordering::SeqCst));
        Some(Reply::json(201, &json!({"token": token})).with("X-Subject-Token", &secret))
    }
}

pub fn stub(services: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Stub {
    Stub::start(handler(services)).unwrap()
}

/// Knows the flavor `1`, and gives these answers in turn to all other requests.
pub fn scripted(replies: impl IntoIterator<Item = Option<Reply>>) -> Stub {
    let replies = Mutex::new(Vec::from_iter(replies).into_iter());
    stub(move |request| {
        if request.target.ends_with("/flavors") {
            return answer(200, &json!({"flavors": [{"id": "1", "name": "small"}]}));
        }
        replies.lock().unwrap().next().flatten()
    })
}

/// An answer of Nova's own.
#[expect(clippy::unnecessary_wraps, reason = "it is what a stub's handler returns")]
pub fn answer(status: u16, body: &Value) -> Option<Reply> {
    Some(Reply::json(status, body).with("OpenStack-API-Version", "compute 2.69"))
}

pub fn server(id: &str) -> Value {
    json!({"id": id, "name": id, "status": "ACTIVE", "created": "2001-01-01T00:00:00Z", "tags": [], "metadata": {}})
}

/// What the stub was asked, less the start of each path in `north`'s public Nova.
pub fn asked(stub: &Stub) -> Vec<String> {
    stub.requests().iter().map(|request| request.line().replace("/north/public/compute/v2.1", "")).collect()
}

pub fn user_data() -> Secret {
    Secret::new(&"#!/bin/sh\nkubeadm join --token abcdef.0123456789abcdef\n".repeat(4))
}

pub async fn create(
    nova: &Nova,
    flavor: &str,
    image: &str,
    settings: &OpenstackDriver,
) -> Result<String, Error> {
    let (marks, metadata) = (&Marks { machine: "m".into(), ..Marks::default() }, &BTreeMap::new());
    nova.create(&Creation {
        marks,
        flavor,
        image,
        zone: None,
        settings,
        spreads: false,
        metadata,
        user_data: &user_data(),
    })
    .await
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, Error>, words: &[&str]) -> String {
    let message = result.err().expect("it succeeded").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} in: {message}");
    assert!(!message.contains("hunter2") && !message.contains("token-"), "{message}");
    message
}
