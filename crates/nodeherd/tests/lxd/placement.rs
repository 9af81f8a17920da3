//! Where instances land.

use serde_json::json;

use crate::common::assert_says;
use crate::site::{Bare, Site, words};

#[test]
fn the_story_of_the_spec_ends_with_a_container_running_on_a_member_of_the_group() {
    let site = Site::new();
    let lxc = &site.lxc;
    assert_eq!(lxc.query("/1.0/cluster/groups/default")["members"], json!(["h1", "h2", "h3"]));
    lxc.refused("cluster group delete default", &["default"]);
    lxc.ok("cluster group create foobar");
    lxc.ok("cluster group assign h2 foobar");
    lxc.refused("cluster group remove h2 foobar", &["h2"]);
    lxc.ok("cluster set h2 scheduler.instance=group");

    lxc.ok("launch busybox c1 --target=@foobar");

    assert_eq!(lxc.rows("list -c nsL"), ["c1,RUNNING,h2"]);
    assert_eq!(site.hosts.rows("list h2: -c ns"), ["c1,RUNNING"]);
}

#[test]
fn a_host_takes_only_the_launches_that_its_scheduler_setting_allows() {
    let site = Site::new();
    let lxc = &site.lxc;
    site.group("g", &["h1", "h2"]);
    lxc.ok("cluster set h1 scheduler.instance=manual");
    lxc.ok("cluster set h2 scheduler.instance=group");

    for line in ["any1", "any2", "group1 --target=@g", "group2 --target=@g", "named --target=h1"] {
        lxc.ok(&format!("init busybox {line}"));
    }
    lxc.refused("init busybox lost --target=@nosuch", &["nosuch"]);
    lxc.refused("init busybox lost --target=nosuch", &["nosuch"]);
    lxc.ok("cluster set h2 scheduler.instance=manual");
    lxc.refused("init busybox lost --target=@g", &["no host can take", "manual"]);

    assert_eq!(lxc.rows("list -c nL"), ["any1,h3", "any2,h3", "group1,h2", "group2,h2", "named,h1"]);
}

#[test]
fn twelve_parallel_launches_at_a_group_of_three_land_four_on_each() {
    let site = Site::new();
    site.group("g", &["h1", "h2", "h3"]);

    std::thread::scope(|scope| {
        for number in 0..12 {
            let lxc = &site.lxc;
            scope.spawn(move || lxc.ok(&format!("launch busybox c{number} --target=@g")));
        }
    });

    for host in ["h1", "h2", "h3"] {
        assert_eq!(site.hosts.rows(&format!("list {host}: -c s")), ["RUNNING"; 4], "on {host}");
    }
    assert_eq!(site.each_host("instance_count"), [4, 4, 4]);
}

#[test]
fn a_group_can_be_the_target_together_with_a_pool_and_a_network() {
    let site = Site::new();
    site.group("g", &["h3"]);
    site.hosts.ok("storage create h3:fast dir");

    site.lxc.ok("launch busybox c1 --target=@g --storage fast --network br0");

    let instance = site.hosts.query("h3:/1.0/instances/c1");
    assert_eq!(instance["status"], "Running");
    assert_eq!(instance["devices"]["root"]["pool"], "fast");
    assert_eq!(instance["devices"]["eth0"]["parent"], "br0");
}

#[test]
fn a_host_pulls_an_image_that_only_another_has() {
    let site = Site::new();
    site.hosts.ok("init h1:busybox h1:model");
    site.hosts.ok("publish h1:model h1: --alias rare --compression none");
    site.hosts.ok("delete h1:model");
    site.lxc.ok("project create green");

    site.lxc.ok("launch rare c1 --target=h2");
    site.nodeherd.ok(&words("launch rare c2 --target h3 --project green"));

    let image = &site.hosts.query("h1:/1.0/images/aliases/rare")["target"];
    for path in ["h2:/1.0/instances/c1", "h3:/1.0/instances/c2?project=green"] {
        let instance = site.hosts.query(path);
        assert_eq!(instance["status"], "Running");
        assert_eq!(instance["config"]["volatile.base_image"], *image);
    }
}

/// Previews a launch and then makes it, where `h1` is outside the group and `h2` has an instance.
fn preview_and_launch(site: &Bare) {
    let nodeherd = &site.nodeherd;
    for line in ["group create g", "group add h2 g", "group add h3 g", "launch busybox first --target h2"] {
        nodeherd.ok(&words(line));
    }

    let preview = nodeherd.json(&words("launch busybox c1 --target @g --dry-run"));
    assert_eq!(preview["chosen"], "h3");
    let expected = json!([
        {"name": "h1", "instances": 0, "eligible": false, "reason": "outside the target"},
        {"name": "h2", "instances": 1, "eligible": true, "reason": "has more instances"},
        {"name": "h3", "instances": 0, "eligible": true, "reason": "chosen: no eligible host has fewer instances"},
    ]);
    assert_eq!(preview["hosts"], expected);
    assert_eq!(site.each_host("instance_count"), [0, 1, 0]);

    assert_eq!(nodeherd.json(&words("launch busybox c1 --target @g"))["chosen"], "h3");
    assert_eq!(site.hosts.rows("list h3: -c ns"), ["c1,RUNNING"]);
    assert_says(&nodeherd.fails(&words("launch busybox c1")), &["c1 already exists"]);
    assert_says(&nodeherd.fails(&words("launch busybox c1 --dry-run")), &["c1 already exists"]);
    assert_eq!(site.each_host("instance_count"), [0, 1, 1]);
}

#[test]
fn nodeherd_launch_goes_where_its_dry_run_said() {
    preview_and_launch(&Site::new());
}

#[test]
fn nodeherd_launch_needs_no_server() {
    let bare = Bare::shared();
    for host in 1..=3 {
        bare.enrol(host);
    }
    preview_and_launch(&bare);
}

#[test]
fn a_host_that_cannot_run_the_instance_is_passed_over_and_the_refusal_says_why_for_each() {
    let site = Site::new();
    site.hosts.ok("storage create h2:only-here dir");
    site.hosts.ok("profile create h3:only-there");
    site.lxc.ok("init busybox load --target=h2");

    site.lxc.ok("init busybox c1 --storage only-here");
    site.lxc.ok("init busybox c2 -p default -p only-there");
    assert_eq!(site.lxc.rows("list -c nL"), ["c1,h2", "c2,h3", "load,h2"]);
    let both = "init busybox c3 --storage only-here -p default -p only-there";
    site.lxc.refused(
        both,
        &["h1, h2: it has no profile \"only-there\"", "h3: it has no storage pool \"only-here\""],
    );

    let no_vms = site.nodeherd.exits(1, &words("launch busybox c3 --vm --dry-run"));
    assert_eq!(no_vms.stdout.matches("it runs no virtual machines").count(), 3, "{no_vms:?}");
    let huge = site.nodeherd.ok(&words("launch busybox c3 -c limits.memory=900TiB --dry-run"));
    assert_says(
        &huge,
        &["chosen, since no eligible host has room: it has less than 900TiB of memory free", "comes last"],
    );
    site.lxc.ok("init busybox c3 -c limits.memory=900TiB");
    assert_eq!(site.each_host("instance_count"), [1, 2, 1]);
}
