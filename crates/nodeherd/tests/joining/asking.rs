//! The doors that need real hosts. The others are in the table of `cluster/doors`.

use std::fs::File;

use crate::common::assert_says;
use crate::site::{LAB, User, instances, words};

/// With the machines of the group `gpu` running on the hosts of `gpu-hosts`.
pub fn no_door_moves_a_machine_unasked(user: &User) {
    let host = instances().into_values().next().unwrap()["location"].as_str().unwrap().to_owned();
    let other = if host == "h1" { "h2" } else { "h1" };
    // Only once a group has a new target does a machine that is outside it have to move.
    for command in [
        "project create spare",
        "group create both",
        "group add h1 both",
        "group add h2 both",
        "nodegroup update lab gpu --target @both",
    ] {
        user.does(command);
    }
    let everything = || (instances().into_keys().collect::<Vec<_>>(), user.does("audit").stdout);
    let before = everything();
    for (command, input) in [
        ("nodegroup replace lab gpu".into(), String::new()),
        (format!("host drain {host}"), String::new()),
        (format!("group remove {host} both"), String::new()),
        (format!("group assign {host} default"), String::new()),
        (format!("host edit {host}"), "groups: [default]".into()),
        ("group edit both".into(), format!("members: [{other}]")),
    ] {
        for (code, flags) in [(0, " --dry-run"), (1, "")] {
            let input = File::open(user.write("input.yaml", &input)).unwrap();
            let said = user.run_with(&words(&format!("{command}{flags}")), input);
            assert_eq!(said.code, Some(code), "{command}{flags}: {said:?}");
            assert_says(&said.stdout, &["group/gpu deletes the machines of", "and makes others"]);
        }
    }
    user.is_refused(&format!("host remove {host} --dry-run"), &["has 1 machine"]);
    let token = LAB.hosts().trust_token(1).unwrap();
    for command in [&format!("host add h1 --token {token}"), "launch node spare", "project delete spare"] {
        user.does(&format!("{command} --dry-run"));
    }
    assert_eq!(everything(), before);
    user.does("apply -f herd.yaml");
}
