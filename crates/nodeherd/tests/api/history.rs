//! Revisions and the audit log.

use serde_json::json;

use crate::lab::Lab;
use crate::site::{Ask, CLUSTER, GROUPS, column, group_path, replace};

on_both_databases!(
    every_write_and_nothing_else_is_on_record_under_its_callers_name,
    the_last_hundred_revisions_are_kept_and_user_data_is_in_none_that_is_shown,
);

fn every_write_and_nothing_else_is_on_record_under_its_callers_name(lab: &Lab) {
    let site = lab.serve();
    site.add_gpu();
    let token = site.add_token(&json!({"name": "ci", "project": "ours"}));
    site.with_token(&token, "PATCH", &group_path("gpu")).json(&replace("/priority", 7)).reply().is(202);
    site.patch("gpu", &replace("/priority", "high")).is(400);
    site.admin("POST", "/1.0/cluster/groups").json(&json!({"name": "fast"})).reply();
    site.admin("DELETE", "/v1/tokens/ci").reply().is(204);

    let entries = site.get("/v1/audit?limit=4")["entries"].take();
    assert_eq!(column(&entries, "by"), json!(["admin", "admin", "token/ci", "admin"]));
    let changes = [
        "token ci: revoked",
        "host group fast: created",
        "cluster prod: group/gpu changed priority",
        "token ci: created",
    ];
    assert_eq!(column(&entries, "changes"), json!(changes.map(|change| [change])));
    let earlier = site.get(&format!("/v1/audit?limit=1&before={}", entries[1]["id"]));
    assert_eq!(earlier["entries"], json!([entries[2]]));
    assert!(!site.get("/v1/audit").to_string().contains(&token));

    let latest = &site.get(&format!("{CLUSTER}/history"))["revisions"][0];
    assert_eq!(
        (&latest["by"], &latest["differences"]),
        (&json!("token/ci"), &json!([{"field": "priority", "from": null, "to": "7"}]))
    );
}

fn the_last_hundred_revisions_are_kept_and_user_data_is_in_none_that_is_shown(lab: &Lab) {
    let site = lab.serve();
    site.create(&json!({"name": "g", "bootstrap": {"cloud_init": "#cloud-config\npassword: hunter2"}}))
        .is(202);
    let history = || site.get(&format!("{GROUPS}/g/history"))["revisions"].take();
    assert_eq!(
        history()[0]["differences"][0],
        json!({"field": "bootstrap.cloudInit", "from": null, "to": "(hidden)"})
    );
    for priority in 1..=101 {
        site.patch("g", &replace("/priority", priority)).is(202);
    }
    let all = history();
    assert_eq!(
        (&all[0]["revision"], &all[99]["revision"], &all[99]["action"]),
        (&json!(102), &json!(3), &json!("oldest"))
    );
    assert!(all[100].is_null() && !all.to_string().contains("hunter2"));

    let (undo, token) =
        (format!("{GROUPS}/g/undo"), site.add_token(&json!({"name": "t", "project": "ours"})));
    assert_eq!(site.get(&undo)["object"]["spec"]["priority"], 100);
    site.with_token(&token, "GET", &undo).reply().is_refusal(403, &["only an admin"]);
    site.admin("GET", &format!("{undo}?to=1")).reply().is_refusal(404, &["from 3 to 102"]);
}
