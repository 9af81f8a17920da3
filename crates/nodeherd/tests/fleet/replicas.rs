//! Several servers on one PostgreSQL, each with a data directory of its own.

use serde_json::{Value, json};

use crate::common::{Nodeherd, eventually, object};
use crate::races::{NAMES, at_once, only};
use crate::reply::Ask;
use crate::site::{GROUPS, HOSTS, Site, group};

#[test]
fn each_replica_sees_the_writes_of_the_others_at_once() {
    let first = Site::on_postgres();
    let all = [&first, &first.replica(&[]), &first.replica(&[])];
    for round in 0..30 {
        let description = round.to_string();
        all[round % 3].send("PATCH", &group("default"), &json!({"description": description})).is(200);
        assert_eq!(all.map(|site| site.get(&group("default"))["description"].take()), [&*description; 3]);
    }
}

#[test]
fn a_token_is_good_on_every_replica_until_it_is_revoked_or_its_server_is_gone() {
    let first = Site::on_postgres();
    let second = first.replica(&[]);
    let status = |site: &Site, token: &str| site.bare("GET", HOSTS).bearer_auth(token).reply().status;

    let made = first.add_token("ci", &[]);
    assert_eq!(status(&second, &made), 200);
    second.user.ok(&["token", "revoke", "ci"]);
    assert_eq!(status(&first, &made), 403);

    let admin = second.server.token.clone();
    assert_ne!(admin, first.server.token);
    assert_eq!([status(&first, &admin), status(&second, &first.server.token)], [200, 200]);
    second.server.stop();
    eventually(|| status(&first, &admin), 403);
}

#[test]
fn requests_through_different_replicas_cannot_together_leave_a_host_in_no_group() {
    let first = Site::on_postgres();
    let all = [&first, &first.replica(&[]), &first.replica(&[])];
    let through = |name: &str| all[NAMES.iter().position(|it| *it == name).unwrap() % 3];
    for _ in 0..5 {
        at_once(|name| through(name).send("POST", GROUPS, &json!({"name": name})));
        first.assign("h1", &NAMES);
        let statuses = at_once(|name| through(name).delete(&group(name)).status);
        assert_eq!(first.memberships()[0], only(statuses, |status| status != 200));
    }
}

#[test]
fn only_the_eldest_replica_with_files_applies_them_and_all_answer_for_them() {
    let bare = Site::on_postgres();
    let with_files = |description: &str| {
        let user = Nodeherd::new();
        user.write("fleet.yaml", object("HostGroup", "g", &format!("description: {description}")));
        bare.replica_of(user, &["-f", "fleet.yaml"])
    };
    let (elder, younger) = (with_files("elder"), with_files("younger"));
    let files = |site: &Site| site.server.request("GET", "/v1/files", None).1;
    let description = || bare.get(&group("g"))["description"].take();

    eventually(|| [files(&bare), files(&younger)], [files(&elder), files(&elder)]);
    assert_eq!(description(), "elder");
    for site in [&bare, &younger] {
        site.delete(&group("g")).is_refusal(409, &["serve -f"]);
    }

    drop(elder);
    eventually(description, Value::from("younger"));
    younger.user.ok(&["wait", "-f", "fleet.yaml"]);
}

#[test]
fn a_replica_that_inherits_the_files_still_tells_one_that_is_cut_off() {
    let bare = Site::on_postgres();
    let whole =
        "apiVersion: nodeherd.io/v1\nkind: HostGroup\nmetadata: {name: g}\nspec:\n  description: v10\n";
    let with_files = || {
        let user = Nodeherd::new();
        user.write("fleet.yaml", whole);
        bare.replica_of(user, &["-f", "fleet.yaml"])
    };
    let (elder, state) = (with_files(), || bare.server.request("GET", "/v1/files", None).1["state"].take());
    eventually(state, "in-force");
    let younger = with_files();
    younger.user.write("fleet.yaml", whole.trim_end_matches("0\n"));
    elder.server.stop();
    eventually(state, "refused");
    assert_eq!(bare.get(&group("g"))["description"], "v10");
}
