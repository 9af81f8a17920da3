//! Machines that do not come up, and hosts that go. The image `busybox` starts at once and never joins.

use std::process::Command;

use nodeherd_lab::output;

use crate::common::{assert_says, eventually};
use crate::site::{LAB, User, instances, lxc, names, take_turn, tokens, words};

fn running() -> Vec<String> {
    let all = instances().into_values().filter(|instance| instance["status"] == "Running");
    all.map(|instance| instance["location"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_machine_that_does_not_come_up_fails_the_apply_with_the_cause_and_leaves_nothing() {
    let (_turn, user) = (take_turn(), User::new());
    for (fields, cause) in [
        ("nodeCount: 1", &["herd.yaml:", "imageId", "machines need it"][..]),
        ("nodeCount: 1, imageId: busybox, target: '@none'", &["target", "host group \"none\" not found"]),
        ("nodeCount: 1, imageId: none", &["image \"none\" is on no host"]),
        ("nodeCount: 1, imageId: busybox, flavorId: none", &["profile \"none\" is on no host"]),
        (
            "nodeCount: 1, imageId: busybox, healing: {joinTimeout: 2s}",
            &["did not join within 2s", "/var/log/cloud-init-output.log"],
        ),
    ] {
        user.declare("", fields);
        user.is_refused("apply -f herd.yaml", cause);
        assert_eq!((names(), tokens()), (vec![], 0), "{fields}");
    }
}

#[test]
fn a_host_is_drained_or_written_off_and_only_marked_instances_are_touched() {
    let (_turn, user) = (take_turn(), User::new());
    let server = user.serve(&[]);
    user.declare("", "nodeCount: 1, imageId: busybox");
    user.does("apply -f herd.yaml --no-wait");
    eventually(running, ["h1"]);
    let first = names().remove(0);
    // A copy has all the marks, and another name.
    lxc(&format!("copy h1:{first} h1:a-copy"));
    eventually(|| user.json(&words("host show h1"))["instance_count"].clone(), 2);
    assert_says(&user.does("node list lab").stdout, &[&first, "booting", "cloud-init-output.log"]);
    user.is_refused("host remove h1 --force", &[&first, "host drain"]);

    assert_says(&user.does("host drain h1 --yes").stdout, &[&first, "stays: default/a-copy"]);
    user.is_refused("launch busybox c1 --target h1", &["h1: being drained"]);
    eventually(running, ["h2"]);
    user.does("host drain h1 --undo");

    let signal = |name: &str| {
        let daemon = LAB.hosts().daemon_pids().unwrap()[1].to_string();
        output(Command::new("kill").args(["-s", name, &daemon])).unwrap()
    };
    signal("STOP");
    let while_frozen = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        eventually(|| user.json(&words("host show h2"))["status"].clone(), "Offline");
        user.is_refused("host remove h2", &["--force writes them off"]);
        assert_says(&user.does("host remove h2 --force --yes").stderr, &["Written off: gpu-"]);
        eventually(|| lxc("list h1: status=running -c n -f csv").lines().count(), 1);
    }));
    signal("CONT");
    while_frozen.unwrap();

    user.does("nodegroup delete lab gpu --wait --yes");
    assert_eq!((lxc("list h1: -c n -f csv").trim(), tokens()), ("a-copy", 0));
    server.stop();
}
