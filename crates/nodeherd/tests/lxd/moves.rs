//! Moving instances between standalone hosts. h1 and h3 run LXD, and h2 runs Incus.

use nodeherd_lab::HostKind;
use serde_json::json;

use crate::common::{TIMEOUT, assert_says, eventually};
use crate::site::{Bare, Lxc, Site, words};

fn make(lxc: &Lxc, name: &str, flags: &str) {
    lxc.ok(&format!("init busybox {name} -c boot.host_shutdown_timeout=1 {flags}"));
    assert_eq!(lxc.fed(&format!("file push - {name}/root/data"), &format!("data of {name}")).code, Some(0));
}

/// The hosts that have an instance of this name, by their own word.
fn homes(bare: &Bare<'_>, name: &str) -> Vec<&'static str> {
    let has_it = |host: &&str| bare.hosts.rows(&format!("list {host}: -c n")).iter().any(|own| own == name);
    ["h1", "h2", "h3"].into_iter().filter(has_it).collect()
}

#[track_caller]
fn assert_whole(lxc: &Lxc, name: &str) {
    assert_eq!(lxc.ok(&format!("file pull {name}/root/data -")), format!("data of {name}"));
    assert!(!lxc.ok(&format!("config show {name}")).contains("nodeherd"));
}

#[test]
fn either_client_moves_a_stopped_instance_with_its_data_snapshots_and_address() {
    let site = Site::new();
    let lxc = &site.lxc;
    let incus = site.remote_of(HostKind::Incus, "admin");
    site.group("far", &["h1", "h2"]);
    make(lxc, "c1", "--target h1");
    lxc.ok("snapshot c1 before");
    lxc.ok("start c1");
    let address = lxc.ok("config get c1 volatile.eth0.hwaddr");
    lxc.refused("move c1 --target h3", &["stop c1 first"]);
    lxc.ok("stop -f c1");
    lxc.refused("move c1 --target h1", &["is there now"]);
    lxc.refused("move c1 c2 --target h3", &["keeps the name"]);

    for (client, target, host) in [(lxc, "h3", "h3"), (&incus, "h1", "h1"), (&incus, "@far", "h2")] {
        client.ok(&format!("move c1 --target {target}"));
        assert_eq!(homes(&site, "c1"), [host]);
        assert_eq!(lxc.rows("list -c nSL"), [format!("c1,1,{host}")]);
        assert_whole(lxc, "c1");
        lxc.ok("start c1");
        lxc.ok("stop -f c1");
    }
    assert_eq!(lxc.ok("config get c1 volatile.eth0.hwaddr"), address);

    lxc.refused("move c1 --target h1", &["Unknown configuration key", "stays where it was"]);
    lxc.ok("copy c1 c2 --target h1 --instance-only");
    incus.ok("copy c1/before c3 --target h3");
    lxc.ok("delete c1/before");
    lxc.ok("move c1 --target @far");
    assert_eq!(lxc.rows("list -c nSL"), ["c1,0,h1", "c2,0,h1", "c3,0,h3"]);
    assert_eq!(lxc.ok("file pull c3/root/data -"), "data of c1");
    assert_ne!(lxc.ok("config get c2 volatile.eth0.hwaddr"), address);
}

#[test]
fn a_move_to_a_host_that_is_full_leaves_the_instance_where_it_was() {
    let site = Site::new();
    let small = site.lab.dir().join("small").display().to_string();
    site.lab
        .on(3, &["sh", "-c", &format!("mkdir {small} && mount -t tmpfs -o size=256k none {small}")])
        .unwrap();
    site.hosts.ok("storage create h1:small dir");
    site.hosts.ok(&format!("storage create h3:small dir source={small}"));
    make(&site.lxc, "c1", "--target h1 --storage small");

    site.lxc.refused("move c1 --target h2", &["no storage pool \"small\""]);
    site.lxc.refused("move c1 --target h3", &["h3", "stays where it was"]);

    assert_eq!(homes(&site, "c1"), ["h1"]);
    assert_eq!(site.each_host("instance_count"), [1, 0, 0]);
    assert_whole(&site.lxc, "c1");
    site.lxc.ok("start c1");
}

#[test]
fn a_server_that_is_killed_at_any_step_of_a_move_leaves_the_instance_once() {
    let steps =
        ["copying it", "the target is pulling it", "the copy is whole", "deleting the source", "one is left"];
    let bare = Bare::shared();
    let server = bare.serve();
    (1..=3).for_each(|host| drop(bare.enrol(host)));
    let names: Vec<_> = (0..steps.len()).map(|number| format!("c{number}")).collect();
    for name in &names {
        make(&bare.lxc, name, "--target h1");
    }
    drop(server);

    for (name, step) in names.iter().zip(steps) {
        let server = bare.serve();
        let path = format!("/1.0/instances/{name}?target=h3");
        assert_eq!(server.request_on_socket("POST", &path, Some(&json!({"migration": true}))).0, 202);
        let has_begun = |line: &str| line.contains(step) && line.contains(name.as_str());
        // With no pause between looks, since a step can take only milliseconds.
        let deadline = std::time::Instant::now() + TIMEOUT;
        while !server.process.log().lines().any(has_begun) {
            assert!(std::time::Instant::now() < deadline, "{}", server.process.log());
        }
    }

    let _server = bare.serve();
    assert_eq!(bare.lxc.rows("list -c n"), names);
    for name in &names {
        eventually(|| bare.lxc.raw().run(&["config", "set", name, "user.settled=yes"]).code, Some(0));
        assert_eq!(homes(&bare, name).len(), 1, "{name}");
        assert_whole(&bare.lxc, name);
    }
    assert_eq!((homes(&bare, "c1"), homes(&bare, "c2")), (vec!["h1"], vec!["h3"]));
    assert_eq!(bare.each_host("instance_count").iter().filter_map(serde_json::Value::as_u64).sum::<u64>(), 5);
}

#[test]
fn a_drain_names_what_it_must_stop_and_brings_back_what_it_moved() {
    let bare = Bare::shared();
    (1..=3).for_each(|host| drop(bare.enrol(host)));
    let server = bare.serve();
    let lxc = &bare.lxc;
    for name in ["idle", "busy", "tied"] {
        make(lxc, name, "--target h1");
    }
    lxc.ok("start busy");
    lxc.ok("config device add tied data disk source=/tmp path=/mnt");
    server.stop();

    let drain =
        |flags: &str| bare.nodeherd.exits(1, &words(&format!("host drain h1 --move-instances{flags}")));
    let asked = drain("");
    assert_says(
        &asked.stdout,
        &[
            "default/busy: stopped, moved to h2, and started",
            "default/idle: moved to h3",
            "default/tied: stays",
        ],
    );
    assert_says(&asked.stderr, &["it stops default/busy\n", "--yes"]);
    assert_eq!(bare.each_host("status"), ["Online"; 3]);

    assert_says(&drain(" --yes").stderr, &["1 instance did not move:\n  default/tied", "would stay behind"]);
    assert_says(
        &bare.nodeherd.exits(1, &["status"]).stdout,
        &["3 of 3 online", "still has 1 instance: default/tied"],
    );
    let _server = bare.serve();
    assert_eq!(lxc.rows("list -c nsL"), ["busy,RUNNING,h2", "idle,STOPPED,h3", "tied,STOPPED,h1"]);

    lxc.ok("config device remove tied data");
    lxc.ok("cluster evacuate h1 --force");
    assert_eq!(bare.hosts.names("list h1:"), [""; 0]);
    lxc.ok("rename tied free");
    lxc.ok("delete idle");
    lxc.ok("init busybox idle --target h3");
    bare.remote_of(HostKind::Incus, "admin").ok("cluster restore h1 --force");
    assert_eq!(bare.each_host("status"), ["Online"; 3]);
    assert_eq!(lxc.rows("list -c nsL"), ["busy,RUNNING,h1", "free,STOPPED,h1", "idle,STOPPED,h3"]);
    assert_whole(lxc, "busy");
}

#[test]
fn a_drain_keeps_to_a_restricted_projects_limit_and_brings_its_instances_back() {
    let site = Site::new();
    let lxc = &site.lxc;
    lxc.ok("project create team -c restricted=true -c limits.instances=2");
    for (name, host) in [("a", "h1"), ("b", "h1"), ("c", "h2"), ("d", "h3"), ("e", "h3")] {
        lxc.ok(&format!("init busybox {name} --project team --target {host}"));
    }
    assert_eq!(
        lxc.query("/1.0/projects/team/state")["resources"]["instances"],
        json!({"Limit": 6, "Usage": 5})
    );
    site.hosts.ok("init busybox h1:late");

    let drain = |code, flags: &str| {
        site.nodeherd.exits(code, &words(&format!("host drain h1 --move-instances {flags}")))
    };
    let plan = drain(0, "--dry-run").stdout;
    assert_says(
        &plan,
        &["default/late: moved", "team/a: moved to h2", "team/b: stays", "reached its limits.instances"],
    );
    drain(1, "--yes");
    assert_eq!(homes_in_team(lxc), "h2 h1 h2 h3 h3");
    drain(0, "--undo --yes");
    assert_eq!(homes_in_team(lxc), "h1 h1 h2 h3 h3");

    lxc.ok("copy a f --project team --target-project team");
    assert_eq!(homes_in_team(lxc), "h1 h1 h2 h3 h3 h2");

    site.hosts.ok("init busybox h3:late");
    eventually(|| site.nodeherd.run(&["status"]).stdout.contains("has an instance default/late too"), true);
}

fn homes_in_team(lxc: &Lxc) -> String {
    let rows = lxc.rows("list --project team -c nL");
    rows.iter().map(|row| row.split_once(',').unwrap().1).collect::<Vec<_>>().join(" ")
}
