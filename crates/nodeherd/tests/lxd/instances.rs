//! What is passed through to an instance's host.

use std::fs;

use crate::common::assert_says;
use crate::site::{Lxc, Site, words};

#[test]
fn lxc_takes_an_instance_through_its_life() {
    let site = Site::new();
    let lxc = &site.lxc;
    let pid = || site.hosts.query("h2:/1.0/instances/c1/state")["pid"].as_i64().unwrap();
    lxc.ok("init busybox c1 --target=h2");
    lxc.ok("init busybox idle --target=h3");
    lxc.ok("start c1");
    assert_eq!(lxc.rows("list -c nsL"), ["c1,RUNNING,h2", "idle,STOPPED,h3"]);
    assert_eq!(lxc.names("list status=running"), ["c1"]);
    assert_eq!(lxc.names("list idle"), ["idle"]);
    assert_says(&lxc.ok("info c1"), &["Name: c1", "Status: RUNNING", "Location: h2"]);

    let before = pid();
    lxc.ok("restart --force c1");
    assert!(![0, before].contains(&pid()));
    lxc.refused("delete c1", &["running"]);
    lxc.ok("stop --force c1");
    assert_eq!(site.hosts.rows("list h2: -c ns"), ["c1,STOPPED"]);
    lxc.ok("delete c1");

    lxc.refused("info c1", &["c1"]);
    assert_eq!(site.hosts.names("list h2:"), [""; 0]);
    assert_eq!(site.each_host("instance_count"), [0, 0, 1]);
}

#[test]
fn an_instance_without_a_name_is_given_one() {
    let site = Site::new();
    let printed = site.lxc.ok("launch busybox");
    let name = &site.hosts.names("list h1:")[0];
    assert_says(&printed, &[name]);
    assert_eq!(site.lxc.rows("list -c ns"), [format!("{name},RUNNING")]);
}

/// Runs commands in the instance `c1`, and copies files to and from it.
fn reach_inside(lxc: &Lxc) {
    let ran = lxc.raw().exits(7, &["exec", "c1", "--", "sh", "-c", "hostname; echo oops >&2; exit 7"]);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("c1\n", "oops\n"));
    assert_eq!(lxc.fed("exec c1 -- tr a-z A-Z", "quiet\n").stdout, "QUIET\n");
    assert_eq!(lxc.ok("exec c1 --cwd /tmp -- pwd"), "/tmp\n");

    // Larger than any JSON body that the server accepts.
    let bytes: Vec<u8> = (0..=250).cycle().take(5 << 20).collect();
    lxc.raw().write("sent", &bytes);
    lxc.ok("file push sent c1/root/new/data --create-dirs --mode 0640 --uid 12");
    assert_eq!(lxc.ok("exec c1 -- stat -c %a:%u:%s /root/new/data"), format!("640:12:{}\n", bytes.len()));
    lxc.ok("file pull --recursive c1/root/new back");
    assert!(fs::read(lxc.raw().dir().join("back/new/data")).unwrap() == bytes);
    lxc.ok("file delete c1/root/new/data");
    lxc.refused("file pull c1/root/new/data -", &["Not Found"]);
}

#[test]
fn exec_and_file_reach_the_instance_over_the_socket() {
    let site = Site::new();
    site.lxc.ok("launch busybox c1 --target=h3");
    reach_inside(&site.lxc);
}

#[test]
fn exec_and_file_reach_the_instance_of_a_tenant_over_tls() {
    let site = Site::new();
    let tenant = site.tenant();
    tenant.ok("launch busybox c1");
    reach_inside(&tenant);
}

#[test]
fn what_is_not_served_answers_501_and_names_the_host_to_ask() {
    let site = Site::new();
    site.lxc.ok("init busybox c1 --target=h2");
    let url = site.lab.url(2);

    let (status, reply) = site.server.request_on_socket("POST", "/1.0/instances/c1/backups", None);
    assert_eq!((status, &reply["error_code"]), (501, &501.into()));
    for line in ["export c1", "profile create p", "storage create s dir", "network create n"] {
        let said = site.lxc.raw().fails(&words(line));
        assert!(said.contains("h2") && said.contains(&url), "lxc {line}: {said}");
    }
    let incus = site.remote_of(nodeherd_lab::HostKind::Incus, "admin");
    for line in ["rebuild --empty c1", "cluster info h2", "storage info default"] {
        incus.refused(line, &["does not serve", &url]);
    }
    site.tenant().refused("profile set default limits.cpu=1", &["`config set`", "ask an admin"]);
}
