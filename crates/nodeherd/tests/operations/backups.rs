//! `backup` and `restore`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use crate::common::{Nodeherd, assert_says, eventually, group};
use crate::site::{LAB, POSTGRES, Report, registered, take_turn, user, words};

fn declare(user: &Nodeherd, tier: &str) {
    user.write(
        "herd.yaml",
        group("web", &format!("cluster: lab, nodes: [n1], nodeLabels: {{tier: {tier}}}")),
    );
    user.ok(&words("apply -f herd.yaml"));
}

fn tier() -> String {
    LAB.api().labels("n1").unwrap()["tier"].clone()
}

#[test]
fn a_live_server_follows_a_restore_and_its_successor_on_postgres_takes_up_its_clusters() {
    let (_turn, user) = (take_turn(), user());
    let server = user.serve(&[]);
    let user = registered(user);
    declare(&user, "old");
    user.ok(&words("backup one"));
    assert_eq!(fs::metadata(user.dir().join("one")).unwrap().permissions().mode() & 0o777, 0o600);
    declare(&user, "new");

    assert_says(&user.fails(&words("restore one")), &["it holds 1 cluster", "--replace"]);
    assert_eq!(user.json(&words("restore one --replace"))["needs_restart"], false);
    eventually(tier, "old");
    assert_says(&server.get("/v1/audit").to_string(), &["nodeherd restore", "in place of 1 cluster"]);
    user.write("piped", user.ok(&words("backup -")));
    server.stop();

    let next = Nodeherd::new().env("NODEHERD_DATABASE_URL", POSTGRES.new_database().unwrap());
    let next = next.env("NODEHERD_KEY_FILE", user.data_dir().join("nodeherd.key"));
    let restored = next.run_with(&words("restore -"), File::open(user.dir().join("piped")).unwrap());
    assert_says(&restored.stdout, &["into PostgreSQL: 1 cluster"]);
    let _server = next.serve(&[]);
    declare(&next, "moved");
    assert_eq!(tier(), "moved");
}

#[test]
fn what_cannot_be_restored_is_refused_and_leaves_no_database_behind() {
    let (user, other) = (registered(user()), Nodeherd::new());
    user.ok(&words("backup one"));
    let text = fs::read_to_string(user.dir().join("one")).unwrap();
    for (text, part) in [
        (&text[..text.len() / 2], "cut short"),
        (&text.replace("default-worker", "default-walker"), "damaged"),
        ("kind: Config", "not a nodeherd backup"),
        (&text, "--lost-key"),
    ] {
        other.write("one", text);
        assert_says(&other.fails(&words("restore one")), &["cannot restore one", part]);
        assert!(!other.data_dir().exists());
    }
    assert_says(&other.fails(&words("restore /dev/zero")), &["not a nodeherd backup"]);

    assert_says(&other.ok(&words("restore one --lost-key --yes")), &["cluster lab: its kubeconfig"]);
    Report::of(&other, "").has("reachable", "failed", &["lost with the key"]);
}

#[test]
fn a_backup_replaces_only_an_earlier_one_and_needs_a_database() {
    let user = Nodeherd::new();
    assert_says(&user.fails(&words("backup one")), &["there is no nodeherd database"]);
    assert!(!user.data_dir().exists() && !user.dir().join("one").exists());
    user.ok(&words("token create ci"));
    for (target, part) in [
        ("data/nodeherd.db", "is not a backup"),
        ("data", "not a regular file"),
        ("no/one", "cannot write no/one"),
    ] {
        assert_says(&user.fails(&["backup", target]), &[part]);
    }
    assert_says(&user.fails(&words("backup one --server http://127.0.0.1:1")), &["not through --server"]);
    user.ok(&words("backup one"));
    assert_says(&user.ok(&words("backup one")), &["1 token"]);
}
