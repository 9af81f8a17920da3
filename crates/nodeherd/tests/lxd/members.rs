//! Hosts that are the members of an LXD cluster.

use nodeherd_lab::LxdHosts;

use crate::common::assert_says;
use crate::site::{Bare, words};

#[test]
fn each_member_of_an_lxd_cluster_is_a_host_of_its_own() {
    let lab = LxdHosts::cluster(2).unwrap();
    let bare = Bare::on(&lab);
    let (nodeherd, lxc) = (&bare.nodeherd, &bare.lxc);
    bare.hosts.ok("init busybox old --target=h2");
    let _server = bare.serve();
    let add = |rest: &str| format!("host add --url {} {rest}", lab.url(1));
    let token = bare.token(1);

    assert_says(&nodeherd.fails(&words(&add(&format!("one --token {token}")))), &["--member h1"]);
    nodeherd.ok(&words(&add(&format!("one --token {token} --member h1"))));
    assert_says(&nodeherd.ok(&words(&add("two --member h2"))), &["1 instance old"]);
    assert_eq!(bare.each_host("instance_count"), [0, 1]);

    lxc.ok("cluster group create g");
    lxc.ok("cluster group assign two g");
    lxc.ok("project create blue -c restricted=true -c restricted.cluster.groups=g");
    lxc.ok("launch busybox c1");
    lxc.ok("launch busybox c2 --target=@g");
    let tenant = bare.remote("tenant --project blue");
    tenant.ok("launch busybox c3");

    assert_eq!(lxc.rows("list --all-projects -c nL"), ["c1,one", "c2,two", "c3,two", "old,two"]);
    assert_eq!(bare.hosts.rows("list --all-projects -c nL"), ["c1,h1", "c2,h2", "c3,h2", "old,h2"]);
    assert_eq!(tenant.ok("exec c3 -- hostname"), "c3\n");
    assert_says(&tenant.ok("file pull c3/etc/passwd -"), &["root:x:0:0"]);
    lxc.ok("delete --force c2");
    assert_eq!(bare.each_host("instance_count"), [1, 2]);
    lxc.ok("move old --target one");
    lxc.ok("copy old twin --target two");
    lxc.ok("config set c1 boot.host_shutdown_timeout=1");
    assert_eq!(bare.hosts.rows("list -c nsL"), ["c1,RUNNING,h1", "old,STOPPED,h1", "twin,STOPPED,h2"]);
    lxc.ok("cluster evacuate one --force");
    assert_eq!(lxc.rows("list -c nsL"), ["c1,RUNNING,two", "old,STOPPED,two", "twin,STOPPED,two"]);
    assert_says(&nodeherd.fails(&words(&add("nine --member h9"))), &["h9"]);
}
