//! A machine's metadata and the hosts' instances, on real LXD.

use nodeherd_lab::{Joinable, output};
use serde_json::Value;

use crate::common::{Nodeherd, assert_says, group};
use crate::site::SECRET;
use crate::visitor::{Visitor, client};

#[test]
#[ignore = "it needs root and boots a machine; the core's tests cover the same decisions"]
fn the_metadata_of_a_real_machine_is_explained_and_its_user_data_never_shows() {
    let lab = Joinable::up(1).unwrap();
    let hosts = lab.hosts();
    let user =
        Nodeherd::through(&hosts.command(env!("CARGO_BIN_EXE_nodeherd"))).env("KUBECONFIG", lab.kubeconfig());
    let _server = user.serve(&[]);
    user.ok(&["host", "add", "h1", "--url", &hosts.url(1), "--token", &hosts.trust_token(1).unwrap()]);
    let fields = format!(
        "driver: {{lxd: {{}}}}, imageId: node, flavorId: node, nodeCount: 1, nodeLabels: {{example.com/env: test}}, \
        machineLabels: [{{name: example.com+env, value: production}}], \
        bootstrap: {{cloudInit: \"#cloud-config\\nruncmd: [echo {SECRET}]\"}}"
    );
    user.write("pool.yaml", group("pool", &fields));
    user.ok(&["apply", "-f", "pool.yaml"]);
    let cluster = user.json(&["cluster", "list"])[0]["name"].as_str().unwrap().to_owned();
    let machine = user.json(&["node", "list", &cluster])[0]["name"].as_str().unwrap().to_owned();
    output(hosts.command("lxc").args([
        "config",
        "set",
        &format!("h1:{machine}"),
        "user.meta.theirs",
        SECRET,
    ]))
    .unwrap();

    let body = user.json(&["node", "explain", &cluster, &machine]);
    let entry = |key: &str| body["metadata"].as_array().unwrap().iter().find(|it| it["key"] == key).unwrap();
    let own = entry("example.com-env");
    assert_eq!(
        [&own["state"], &own["value"], &own["sanitised_from"]],
        ["arrived", "production", "example.com+env"]
    );
    assert_eq!(own["overrides"][0]["key"], "example.com/env");
    assert_eq!((&entry("theirs")["state"], &entry("theirs")["value"]), (&"not-ours".into(), &Value::Null));

    // Only the socket can be reached from outside the lab's network.
    let mut admin =
        Visitor::with(client().unix_socket(user.data_dir().join("unix.socket")), "http://localhost");
    admin.sign_in(&[("code", user.ok(&["console"]).trim().split_once("code=").unwrap().1)]).is(303);
    let pages = ["/console/hosts".into(), format!("/console/clusters/{cluster}/nodes/{machine}")];
    let [hosts, node] = pages.map(|path| admin.get(&path).is(200));
    assert_says(&hosts, &["online", &machine]);
    assert_says(&node, &["the group made its machine", "Machine metadata", "sanitised from"]);
    assert!(!hosts.contains(SECRET) && !node.contains(SECRET));
}
