//! Kubeconfigs, `clouds.yaml`, stored clouds, LXD's trust tokens and join tokens.
//!
//! No file that an input names is opened, and nothing is connected to.

use std::os::unix::fs::FileExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodeherd_core::encoding::text_of;
use nodeherd_core::model::cluster::Secret;
use nodeherd_drivers::kubernetes::kubeconfig;
use nodeherd_drivers::openstack::Cloud;
use nodeherd_wire::lxd::TrustToken;
use nodeherd_wire::manifest::join_token;
use tempfile::NamedTempFile;

thread_local! {
    static FILE: NamedTempFile = NamedTempFile::new().unwrap();
}

pub fn run(bytes: &[u8]) -> bool {
    nodeherd_drivers::install_tls();
    let text = text_of(bytes);
    [
        context(&Secret::new(&text)),
        clouds(bytes, &text),
        Cloud::from_secret(&Secret::new(&text)).map(|cloud| assert_restorable(&cloud)).is_ok(),
        trust(&text),
        trust(&BASE64_STANDARD.encode(bytes)),
        // It goes into a script, as one line.
        join_token(&text).map(|token| assert!(!token.expose().contains(['\n', '\r']))).is_ok(),
    ]
    .contains(&true)
}

fn context(secret: &Secret) -> bool {
    let Ok(description) = kubeconfig::describe(secret) else { return false };
    let host = description.server.split('/').nth(2).unwrap();
    assert!(!host.contains('@'), "the address keeps its password: {host}");
    if description.local_fields.is_empty() {
        kubeconfig::ca_hashes(secret);
        kubeconfig::validities(secret);
    }
    true
}

fn clouds(bytes: &[u8], text: &str) -> bool {
    // These settings name files, and an escape could spell them.
    if ["cert", "key", "\\"].iter().any(|word| text.to_lowercase().contains(word)) {
        return false;
    }
    FILE.with(|file| {
        file.as_file().write_all_at(bytes, 0).unwrap();
        file.as_file().set_len(bytes.len() as u64).unwrap();
        Cloud::from_file("demo", file.path()).map(|cloud| assert_restorable(&cloud)).is_ok()
    })
}

fn assert_restorable(cloud: &Cloud) {
    let stored = cloud.to_secret();
    assert_eq!(Cloud::from_secret(&stored).unwrap().to_secret().expose(), stored.expose());
}

fn trust(text: &str) -> bool {
    let Ok(token) = TrustToken::decode(text) else { return false };
    assert_eq!(TrustToken::decode(&token.encode()).unwrap().encode(), token.encode());
    true
}
