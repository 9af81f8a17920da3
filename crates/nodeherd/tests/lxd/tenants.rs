//! What the tenant of a restricted project can and cannot do.

use serde_json::json;

use crate::common::{TIMEOUT, assert_says};
use crate::site::Site;

#[test]
fn a_tenant_launches_inside_its_groups_and_names_a_target_only_once_allowed() {
    let site = Site::new();
    let tenant = site.tenant();
    tenant.ok("launch busybox c1");
    tenant.ok("init busybox c2");
    tenant.ok("init busybox c3");
    for target in ["@near", "h3"] {
        tenant.refused(&format!("init busybox c4 --target={target}"), &["restricted.cluster.target=allow"]);
    }

    site.lxc.ok("project set blue restricted.cluster.target=allow");
    tenant.ok("init busybox c4 --target=@near");
    tenant.ok("init busybox c5 --target=h3");
    for target in ["@default", "h1"] {
        tenant.refused(&format!("init busybox c6 --target={target}"), &["restricted.cluster.groups"]);
    }

    assert_eq!(tenant.rows("list -c nL"), ["c1,h2", "c2,h3", "c3,h2", "c4,h3", "c5,h3"]);
    assert_eq!(site.hosts.rows("list h2: --project blue -c ns"), ["c1,RUNNING", "c3,STOPPED"]);
    assert_eq!(site.hosts.names("project list h1:"), ["default"]);
}

#[test]
fn a_tenant_gets_no_privilege_no_host_path_and_no_copy() {
    let site = Site::new();
    let tenant = site.tenant();
    site.lxc.ok("init busybox secret --target=h2");

    tenant.refused("init busybox c1 -c security.privileged=true", &["may not", "security.privileged"]);
    tenant.refused("init busybox c1 -c raw.lxc=lxc.uts.name=other", &["may not", "raw.lxc"]);
    let post = |body: serde_json::Value| {
        tenant.raw().fails(&["query", "-X", "POST", "-d", &body.to_string(), "/1.0/instances?project=blue"])
    };
    let disk = json!({"type": "disk", "source": site.nodeherd.dir(), "path": "/mnt"});
    let source = json!({"type": "image", "alias": "busybox"});
    assert_says(
        &post(json!({"name": "c1", "source": source, "devices": {"out": disk}})),
        &["may not", "out"],
    );
    let source = json!({"type": "copy", "source": "secret", "project": "default"});
    assert_says(&post(json!({"name": "c1", "source": source})), &["does not reach"]);
    tenant.refused("copy secret c1 --project default --target-project blue", &["does not reach"]);

    assert_eq!(site.each_host("instance_count"), [0, 1, 0]);
    assert_eq!(site.hosts.rows("list h2: --all-projects -c n"), ["secret"]);
    assert_eq!(site.hosts.rows("list h3: --all-projects -c n"), [""; 0]);
}

#[test]
fn a_tenant_sees_no_instance_operation_or_event_of_another_project() {
    let site = Site::new();
    let tenant = site.tenant();
    tenant.ok("launch busybox own");
    let monitor = tenant.monitor("own");

    site.lxc.ok("launch busybox secret --target=h2");
    tenant.ok("init busybox later");

    monitor.wait_until("a later event", TIMEOUT, || monitor.log().contains("instances/later")).unwrap();
    assert!(!monitor.log().contains("secret"), "{}", monitor.log());
    assert_eq!(tenant.rows("list --all-projects -c n"), ["later", "own"]);
    assert_eq!(tenant.names("project list"), ["blue"]);
    site.lxc.ok("snapshot secret s");
    for line in [
        "info secret",
        "exec secret true",
        "file pull secret/etc/passwd -",
        "delete -f secret",
        "config show secret",
        "config show secret/s",
        "config set secret user.a=b",
        "snapshot secret",
        "restore secret s",
        "delete secret/s",
        "rename secret/s secret/t",
        "rename secret mine",
        "copy secret mine",
        "copy secret/s mine",
        "console secret --show-log",
        "move secret --target h3",
    ] {
        tenant.refused(line, &["secret"]);
        tenant.refused(&format!("--project default {line}"), &["does not reach"]);
    }
    let operation = site.lxc.query("/1.0/operations")["success"][0].as_str().unwrap().to_owned();
    tenant.refused(&format!("query {operation}"), &["operation"]);
    tenant.refused(&format!("query {operation}/wait"), &["operation"]);
    for list in ["operations", "profiles", "networks", "storage-pools", "images"] {
        let listed = tenant.ok(&format!("query /1.0/{list}?recursion=1"));
        assert!(!listed.contains("secret") && !listed.contains(site.lab.dir().to_str().unwrap()), "{listed}");
    }
    // The client hides these two behind a look at the instance.
    for (path, body) in [("secret/console", "{}"), ("secret?target=h3", "{}")] {
        tenant.refused(&format!("query -X POST -d {body} /1.0/instances/{path}"), &["not found"]);
    }
    tenant
        .refused(r#"query -X PUT -d {"restore":"secret/s"} /1.0/instances/own"#, &["no name of a snapshot"]);
    assert_eq!(site.lxc.rows("list -c ns"), ["secret,RUNNING"]);
}

#[test]
fn a_tenant_changes_no_host_group_or_project() {
    let site = Site::new();
    let tenant = site.tenant();
    let paths = ["cluster/members", "cluster/groups", "projects"];
    let everything = || paths.map(|path| site.lxc.query(&format!("/1.0/{path}?recursion=1")));
    let before = everything();

    for line in [
        "cluster set h2 scheduler.instance=manual",
        "cluster rename h2 mine",
        "cluster remove h2",
        "cluster group create mine",
        "cluster group assign h2 near",
        "cluster group rename near mine",
        "cluster group delete near",
        "project create mine",
        "project unset blue restricted.cluster.groups",
        "project rename blue mine",
        "project delete blue",
    ] {
        tenant.refused(line, &["only an admin"]);
    }
    assert_eq!(everything(), before);
}

#[test]
fn no_edit_snapshot_or_copy_gives_a_tenant_what_a_launch_would_not() {
    let site = Site::new();
    let tenant = site.tenant();
    site.lxc.ok("project set blue restricted.snapshots=allow");
    tenant.ok("init busybox c1");
    for (line, what) in [
        ("config set c1 security.privileged=true", "security.privileged"),
        ("config set c1 volatile.idmap.next=[]", "volatile.idmap.next"),
        ("config unset c1 volatile.uuid", "volatile.uuid"),
        ("config device add c1 out disk source=/ path=/mnt", "out"),
        (r#"query -X PATCH -d {"config":{"raw.lxc":"a"}} /1.0/instances/c1"#, "raw.lxc"),
        ("copy c1 c2 -c security.nesting=true", "security.nesting"),
        ("snapshot c1 --stateful", "stateful"),
    ] {
        tenant.refused(line, &["may not", what]);
    }
    tenant.refused("move c1 --target h3", &["restricted.cluster.target=allow"]);
    tenant.refused("snapshot c1 s%30", &["no name of a snapshot"]);

    // The project allows nesting for a while, and a snapshot is taken then.
    site.lxc.ok("project set blue restricted.containers.nesting=allow");
    tenant.ok("config set c1 security.nesting=true");
    tenant.ok("snapshot c1 nested");
    tenant.ok("config unset c1 security.nesting");
    site.lxc.ok("project unset blue restricted.containers.nesting");
    for line in ["restore c1 nested", "copy c1/nested c2", "rename c1/nested c1/other"] {
        tenant.refused(line, &["may not", "security.nesting"]);
    }
    tenant.ok("copy c1 c2");
    tenant.refused("restore c2 nested", &["may not", "security.nesting"]);

    site.lxc.ok("config set c1 boot.stop.priority=5 --project blue");
    tenant.ok("config set c1 user.a=b");
    tenant.refused("config unset c1 boot.stop.priority", &["may not"]);
    tenant.refused("copy c1 c3", &["may not", "boot.stop.priority"]);

    site.lxc.ok("project set blue restricted.cluster.target=allow");
    tenant.refused("move c1 --target h3", &["may not", "boot.stop.priority"]);
    tenant.refused("move c2 --target h1", &["restricted.cluster.groups"]);
    tenant.ok("delete c2/nested");
    tenant.ok("move c2 --target @near");
    assert_eq!(tenant.rows("list -c nL,security.nesting"), ["c1,h2,", "c2,h3,"]);
}
