//! `nodeherd host add` and `remove`.

use nodeherd_lab::LxdHosts;

use crate::common::{assert_says, eventually};
use crate::site::{Bare, Site, words};

#[test]
fn enrolment_shows_and_counts_what_a_host_already_has() {
    let bare = Bare::shared();
    bare.hosts.ok("project create h1:legacy -c features.images=false -c features.profiles=false");
    bare.hosts.ok("init h1:busybox h1:web");
    bare.hosts.ok("init h1:busybox h1:db --project legacy");
    let _server = bare.serve();

    assert_says(&bare.enrol(1), &["project default: 1 instance web", "project legacy: 1 instance db"]);
    bare.enrol(2);

    assert_eq!(bare.each_host("instance_count"), [2, 0]);
    assert_eq!(bare.lxc.rows("list --all-projects -c enL"), ["default,web,h1", "legacy,db,h1"]);
    assert_eq!(bare.nodeherd.json(&words("launch busybox c1 --dry-run"))["chosen"], "h2");

    bare.hosts.ok("delete h1:web");
    bare.hosts.ok("init h2:busybox h2:late");
    eventually(|| bare.each_host("instance_count"), [1, 1]);
}

#[test]
fn a_host_whose_certificate_is_not_the_one_in_the_token_is_refused() {
    let bare = Bare::shared();
    let token = bare.token(1);
    let add = |host| format!("host add h1 --url {} --token {token}", bare.lab.url(host));

    assert_says(&bare.nodeherd.fails(&words(&add(2))), &["certificate", &bare.lab.url(2)]);
    assert_says(&bare.nodeherd.fails(&words(&format!("{} --member h1", add(1)))), &["drop --member"]);
    assert!(bare.each_host("server_name").is_empty());

    bare.nodeherd.ok(&words(&add(1)));
    let twice = format!("host add twin --token {}", bare.token(1));
    assert_says(&bare.nodeherd.fails(&words(&twice)), &["h1"]);
    assert_eq!(bare.each_host("server_name"), ["h1"]);
}

#[test]
fn a_removed_host_keeps_its_instances_and_stops_trusting_nodeherd() {
    let site = Site::new();
    site.lxc.ok("launch busybox c1 --target=h2");
    let trusted = || site.hosts.query("h2:/1.0/certificates").as_array().unwrap().len();
    let before = trusted();

    site.nodeherd.ok(&words("host remove h2"));

    assert_eq!(trusted(), before - 1);
    assert_eq!(site.lxc.names("list"), [""; 0]);
    site.enrol(2);
    assert_eq!(site.lxc.rows("list -c nsL"), ["c1,RUNNING,h2"]);

    let _frozen = site.freeze(2);
    assert_says(
        &site.nodeherd.exits(0, &words("host remove h2")).stderr,
        &["could not be told to stop trusting"],
    );
}

#[test]
fn a_host_with_a_new_certificate_is_trusted_again_and_keeps_what_it_had() {
    let lab = LxdHosts::cluster(2).unwrap();
    let bare = Bare::on(&lab);
    let server = bare.serve();
    bare.nodeherd.ok(&words(&format!("host add h1 --member h1 --token {}", bare.token(1))));
    bare.nodeherd.ok(&words(&format!("host add h2 --member h2 --url {}", lab.url(1))));
    bare.lxc.ok("init busybox c1 --target=h2");

    // As ACME does, in a cluster.
    let (certificate, key) = (lab.dir().join("new.crt"), lab.dir().join("new.key"));
    let pair = rcgen::generate_simple_self_signed(["h1".to_owned()]).unwrap();
    std::fs::write(&certificate, pair.cert.pem()).unwrap();
    std::fs::write(&key, pair.signing_key.serialize_pem()).unwrap();
    let files = [certificate.to_str().unwrap(), key.to_str().unwrap()];
    lab.on(1, &[&[lab.kind(1).client(), "cluster", "update-certificate"], &files[..]].concat()).unwrap();
    // A connection that was open outlives the change, and a new process has none.
    drop(server);
    let _server = bare.serve();
    eventually(|| bare.each_host("status"), ["Offline"; 2]);
    assert_says(&bare.nodeherd.ok(&words("host list")), &["nodeherd host add"]);

    let renewed = bare.nodeherd.ok(&words(&format!("host add h1 --token {}", bare.token(1))));

    assert_says(&renewed, &["trusted again"]);
    eventually(|| bare.each_host("status"), ["Online"; 2]);
    assert_eq!(bare.lxc.rows("list -c nsL"), ["c1,STOPPED,h2"]);
}
