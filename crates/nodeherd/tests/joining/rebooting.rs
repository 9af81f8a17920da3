//! Real reboots. Each machine is an unprivileged container with an init of its own, so only that restarts.

use nodeherd_lab::Joinable;

use crate::common::{assert_says, object};
use crate::site::{User, kubectl, lxc, names, remote, take_turn, words};

#[test]
fn a_reboot_is_done_once_the_boot_id_has_changed_and_one_that_does_not_happen_fails() {
    let (_turn, user) = (take_turn(), User::new());
    user.declare("", "nodeCount: 1, imageId: node, flavorId: node");
    user.does("apply -f herd.yaml");
    let machine = remote(&names()[0]);
    let boot_id = || kubectl("get nodes -o jsonpath={.items[0].status.nodeInfo.bootID}");
    let declare = |timeout: &str| {
        let steps = "check: [test, -e, /host/run/reboot-required], reboot: true, verify: [chroot, /host, systemctl, is-active, kubelet]";
        let spec = format!("groups: [gpu], image: '{}', {steps}, timeout: {timeout}", Joinable::POD_IMAGE);
        user.write("reboot.yaml", object("NodeOperation", "reboot", &spec));
    };
    let (server, first) = (user.serve(&["--allow-operations"]), boot_id());
    lxc(&format!("exec {machine} -- touch /run/reboot-required"));

    lxc(&format!("exec {machine} -- systemctl mask --runtime reboot.target"));
    declare("15s");
    user.is_refused("apply -f reboot.yaml --yes", &["reboot failed on", "its boot ID has not changed"]);
    assert_eq!(
        (boot_id(), kubectl("get nodes -o jsonpath={..unschedulable}")),
        (first.clone(), "true".into())
    );

    lxc(&format!("exec {machine} -- systemctl unmask --runtime reboot.target"));
    declare("100s");
    user.does("apply -f reboot.yaml --yes --no-wait");
    assert_says(&user.does("operation retry lab reboot --yes --wait").stderr, &["done on 1 node"]);
    assert_ne!(boot_id(), first);
    assert_eq!(kubectl("get nodes -o jsonpath={..unschedulable}"), "");
    assert_eq!(kubectl("get pods -A -l nodeherd.io/operation -o name"), "");

    // The reboot has cleared the flag, so the next check finds nothing to do.
    let second = boot_id();
    user.does("operation retry lab reboot --all --yes --wait");
    assert_eq!(
        (boot_id(), user.json(&words("operation show lab reboot"))["skipped"].as_u64()),
        (second, Some(1))
    );
    server.stop();
}
