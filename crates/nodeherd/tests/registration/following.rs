//! `serve -f`.

use std::fs;
use std::os::unix::fs::symlink;

use nodeherd_lab::{ControlPlane, free_port};

use crate::common::{Nodeherd, Server, TIMEOUT, eventually, group, rule};

fn start(flags: &[&str], files: impl Fn(&Nodeherd)) -> (Server, Nodeherd, ControlPlane) {
    let (lab, user) = (ControlPlane::start().unwrap(), Nodeherd::new());
    lab.api().add_node("n1", &[]).unwrap();
    files(&user);
    let kubeconfig = lab.kubeconfig().to_str().unwrap();
    (user.serve(&[&["-f", "objects", "--kubeconfig", kubeconfig], flags].concat()), user, lab)
}

fn web(version: &str) -> String {
    group("web", &format!("nodes: ['n*'], nodeLabels: {{version: {version}}}"))
}

fn rack() -> String {
    rule("rack", "nodes: ['n*'], nodeLabels: {rack: r1}")
}

/// A Node's version and rack.
fn carried(lab: &ControlPlane, node: &str) -> [String; 2] {
    let mut labels = lab.api().labels(node).unwrap();
    ["version", "rack"].map(|key| labels.remove(key).unwrap_or_default())
}

/// Does what a kubelet does to the volume of a ConfigMap.
fn project(user: &Nodeherd, stamp: &str, text: &str) {
    let dir = user.dir().join("objects");
    user.write(&format!("objects/{stamp}/all.yaml"), text);
    let old = fs::read_link(dir.join("..data"));
    symlink(stamp, dir.join("..data_tmp")).unwrap();
    fs::rename(dir.join("..data_tmp"), dir.join("..data")).unwrap();
    match old {
        Ok(old) => fs::remove_dir_all(dir.join(old)).unwrap(),
        Err(_) => symlink("..data/all.yaml", dir.join("all.yaml")).unwrap(),
    }
}

#[test]
fn edited_and_new_files_take_effect_and_a_deleted_one_removes_nothing() {
    let (_server, user, lab) = start(&[], |user| drop(user.write("objects/web.yaml", web("v1"))));
    eventually(|| carried(&lab, "n1"), ["v1", ""]);
    let rack = user.write("objects/rack.yaml", rack());
    eventually(|| carried(&lab, "n1"), ["v1", "r1"]);
    fs::remove_file(rack).unwrap();
    user.write("objects/web.yaml", web("v2"));
    eventually(|| carried(&lab, "n1"), ["v2", "r1"]);
}

#[test]
fn a_config_maps_swap_of_links_is_followed_and_with_prune_what_it_drops_goes() {
    let (_server, user, lab) = start(&["--prune"], |user| project(user, "..1", &(web("v1") + &rack())));
    eventually(|| carried(&lab, "n1"), ["v1", "r1"]);
    project(&user, "..2", &web("v2"));
    eventually(|| carried(&lab, "n1"), ["v2", ""]);
}

#[test]
fn a_bad_or_empty_file_leaves_the_last_good_state_in_force_even_with_prune() {
    let (server, user, lab) = start(&["--prune"], |user| project(user, "..1", &(web("v1") + &rack())));
    let faults = [
        ("n2", web("v2") + &rack() + "---\nkind: [", "objects/all.yaml:12", "v1"),
        ("n3", String::new(), "holds no objects", "v1"),
        // An invalid object stops only itself.
        (
            "n4",
            web("v2") + &rule("rack", "nodes: ['n*'], nodeTaints: ['a:Never']"),
            "objects/all.yaml:10",
            "v2",
        ),
    ];
    for (node, text, message, version) in faults {
        project(&user, &format!("..{node}"), &text);
        server.process.wait_until(message, TIMEOUT, || server.process.log().contains(message)).unwrap();
        lab.api().add_node(node, &[]).unwrap();
        eventually(|| carried(&lab, node), [version, "r1"]);
    }
    project(&user, "..4", &web("v3"));
    eventually(|| carried(&lab, "n1"), ["v3", ""]);
}

#[test]
fn a_server_that_starts_on_a_bad_file_is_alive_but_not_ready_until_that_is_mended() {
    let (lab, user) = (ControlPlane::start().unwrap(), Nodeherd::new());
    lab.api().add_node("n1", &[]).unwrap();
    project(&user, "..1", "kind: [");
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let kubeconfig = lab.kubeconfig().to_str().unwrap();
    let server = user.spawn(&["serve", "--listen", &address, "-f", "objects", "--kubeconfig", kubeconfig]);
    server.wait_until("the error", TIMEOUT, || server.log().contains("objects/all.yaml:")).unwrap();
    nodeherd_drivers::install_tls();
    let client =
        reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build().unwrap();
    let status = |path| client.get(format!("http://{address}/{path}")).send().unwrap().status().as_u16();
    assert_eq!(["healthz", "readyz"].map(status), [200, 503]);

    project(&user, "..2", &web("v1"));
    eventually(|| carried(&lab, "n1"), ["v1", ""]);
    eventually(|| status("readyz"), 200);
}
