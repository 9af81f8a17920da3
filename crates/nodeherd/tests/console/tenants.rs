//! Each token sees what the API would show it.

use crate::common::assert_says;
use crate::site::{SECRET, SITE, page};
use crate::visitor::Visitor;

const PAGES: [&str; 9] = [
    "",
    "/map",
    "/nodes",
    "/nodes/web-1",
    "/groups/web",
    "/groups/made",
    "/history",
    "/what-if",
    "/what-if?of=group/made",
];

fn paths() -> Vec<String> {
    PAGES.map(page).into()
}

#[test]
fn another_projects_cluster_does_not_exist() {
    let stranger = Visitor::signed_in(&SITE.server.url, &SITE.token("stranger", &["--project", "bank"]));
    assert_says(&stranger.get("/console").is(200), &["There is no cluster yet", "token/stranger"]);
    for path in paths() {
        assert!(!stranger.get(&path).is(404).contains("web-1"), "{path}");
    }
    stranger.post(&page("/what-if?of=group/web"), &[("labels", "a=b")]).is(404);
    assert!(!stranger.get("/console").is(200).contains("/console/hosts"));
    stranger.get("/console/hosts").is(403);
    stranger.get("/console/audit").is(403);
}

#[test]
fn a_tenant_sees_its_own_cluster_hosts_and_instances_and_no_user_data() {
    let tenant =
        Visitor::signed_in(&SITE.server.url, &SITE.token("tenant", &["--project", "shop", "--read-only"]));
    for path in paths() {
        assert!(!tenant.get(&path).is(200).contains(SECRET), "{path}");
    }
    let preview = tenant.post(&page("/what-if?of=group/made"), &[("labels", "a=b")]).is(200);
    assert!(!preview.contains(SECRET), "{preview}");
    let hosts = tenant.get("/console/hosts").is(200);
    assert_says(&hosts, &["@fast", "fast-1", "shop/till"]);
    for hidden in ["slow-1", "@default", "ledger", "127.0.0.1", "Audit log"] {
        assert!(!hosts.contains(hidden), "{hidden} is in {hosts}");
    }
}

#[test]
fn no_page_shows_without_a_session() {
    let nobody = Visitor::of(&SITE.server.url);
    for path in
        paths().into_iter().chain(["", "/hosts", "/audit", "/nothing"].map(|it| format!("/console{it}")))
    {
        assert!(!nobody.get(&path).is(401).contains("shop"), "{path}");
    }
    nobody.post(&page("/what-if?of=group/web"), &[]).is(401);
}
