//! Each client with each kind of host. Of the shared hosts, `h1` runs LXD and `h2` runs Incus.

use std::fs;

use nodeherd_lab::HostKind;

use crate::common::assert_says;
use crate::site::{Lxc, Site};

/// Takes an instance through a working day on each of two hosts.
fn work_on_both_hosts(site: &Site, client: &Lxc, project: &str) {
    for host in ["h1", "h2"] {
        let name = format!("on-{host}");
        client.ok(&format!("launch busybox {name} --target={host}"));
        assert_eq!(client.rows(&format!("list {name} -c nsL")), [format!("{name},RUNNING,{host}")]);

        // Hosts answer a wait of one second with an error, though the work goes on.
        let slow = client.raw().exits(7, &["exec", &name, "--", "sh", "-c", "sleep 3; hostname; exit 7"]);
        assert_eq!(slow.stdout, format!("{name}\n"));

        copy_files(client, &name);

        let slow_shutdown = "echo '::shutdown:/bin/sleep 600' >>/etc/inittab; kill -HUP 1";
        client.raw().ok(&["exec", &name, "--", "sh", "-c", slow_shutdown]);
        client.refused(&format!("stop --timeout 2 {name}"), &["shutting down", &format!("on host {host}")]);
        client.ok(&format!("stop --force {name}"));
        let on_host = site.hosts.rows(&format!("list {host}: --project {project} -c ns"));
        assert_eq!(on_host, [format!("{name},STOPPED")]);
        client.ok(&format!("delete {name}"));
    }
    assert_eq!(site.each_host("instance_count"), [0, 0, 0]);
}

fn copy_files(client: &Lxc, instance: &str) {
    client.raw().write("sent", "content\n");
    client
        .ok(&format!("file push sent {instance}/root/new/data --create-dirs --mode 0640 --uid 12 --gid 13"));
    assert_eq!(client.ok(&format!("exec {instance} -- stat -c %a:%u:%g /root/new/data")), "640:12:13\n");
    client.ok(&format!("file pull --recursive {instance}/root/new {instance}"));
    assert_eq!(fs::read_to_string(client.raw().dir().join(instance).join("new/data")).unwrap(), "content\n");
    client.ok(&format!("file delete {instance}/root/new/data"));
    client.raw().fails(&["file", "pull", &format!("{instance}/root/new/data"), "-"]);
}

fn drives_both_kinds_of_host(kind: HostKind) {
    let site = Site::new();
    let admin = site.remote_of(kind, "admin");
    work_on_both_hosts(&site, &admin, "default");

    admin.ok("cluster group create pair");
    admin.ok("cluster group assign h1 pair");
    admin.ok("cluster group assign h2 pair");
    let restrictions =
        "-c restricted=true -c restricted.cluster.groups=pair -c restricted.cluster.target=allow";
    admin.ok(&format!("project create blue {restrictions}"));
    let tenant = site.remote_of(kind, "tenant --project blue");
    work_on_both_hosts(&site, &tenant, "blue");

    tenant.refused("init busybox c1 --target=h3", &["h3"]);
    tenant.refused("init busybox c1 -c security.privileged=true", &["security.privileged"]);
    // LXD 5.0 alone takes no name that starts with a digit.
    let second = if site.lab.kind(2) == HostKind::Incus { "3proxy" } else { "a2" };
    for name in ["c1", second] {
        tenant.ok(&format!("init busybox {name} --target=@pair"));
    }
    assert_eq!(tenant.rows("list -c nL"), [format!("{second},h2"), "c1,h1".into()]);
}

#[test]
fn lxc_drives_lxd_and_incus() {
    drives_both_kinds_of_host(HostKind::Lxd);
}

#[test]
fn incus_drives_lxd_and_incus() {
    drives_both_kinds_of_host(HostKind::Incus);
}

#[test]
fn sftp_is_closed_to_a_read_only_client_and_is_audited_for_others() {
    let site = Site::new();
    site.lxc.ok("launch busybox c1");

    site.remote_of(HostKind::Incus, "viewer --read-only")
        .refused("file pull c1/etc/passwd -", &["read-only"]);
    let admin = Lxc::new(site.lab, HostKind::Incus, &site.nodeherd.data_dir());
    assert_says(&admin.ok("file pull c1/etc/passwd -"), &["root:x:0:0"]);

    assert_says(&site.nodeherd.ok(&["audit"]), &["/1.0/instances/c1/sftp"]);
}

#[test]
fn an_image_crosses_between_lxd_and_incus() {
    let site = Site::new();
    for (from, to) in [("h1", "h2"), ("h2", "h1")] {
        site.hosts.ok(&format!("init {from}:busybox {from}:model"));
        site.hosts.raw().write("origin", from);
        site.hosts.ok(&format!("file push origin {from}:model/origin"));
        site.hosts.ok(&format!("publish {from}:model {from}: --alias only-on-{from}"));
        site.hosts.ok(&format!("delete {from}:model"));

        site.lxc.ok(&format!("launch only-on-{from} copy-on-{to} --target={to}"));

        assert_eq!(site.hosts.rows(&format!("list {to}: -c ns")), [format!("copy-on-{to},RUNNING")]);
    }
}

#[test]
fn a_tenant_launches_on_a_managed_network() {
    let site = Site::new();
    let tenant = site.tenant();
    for host in ["h2", "h3"] {
        site.hosts.ok(&format!("network create {host}:plain --type=macvlan parent=br0"));
    }

    tenant.ok("init busybox c1 --network plain");

    assert_eq!(tenant.query("/1.0/instances/c1?project=blue")["devices"]["eth0"]["network"], "plain");
}
