//! The what-if form.

use serde_json::Value;

use crate::common::assert_says;
use crate::site::{HOSTILE, SECRET, SITE, SPELT, hostile, page};
use crate::visitor::Visitor;
use crate::window::Window;

#[test]
fn a_preview_names_the_pods_changes_nothing_and_gives_a_file_that_plans_the_same() {
    let (site, window) = (&*SITE, Window::at(&SITE.server, &page("/what-if")));
    let stored = || {
        (
            site.lab.api().node("gpu-2").unwrap(),
            site.user.json(&["nodegroup", "history", &hostile("c"), &hostile("g")]),
        )
    };
    let before = stored();
    window.follow("g \"'>").unwrap();
    window.check("what-if");
    assert_eq!(
        window.evaluate("document.querySelector('#labels').value").unwrap(),
        "driver=new\nworkload=gpu"
    );

    window.fill("#taints", &format!("a:NoExecute\n</textarea>{HOSTILE}")).unwrap();
    window.click("button.primary").unwrap();
    window.check("what-if-refused");
    assert_says(&window.text("[role=alert]"), &["Taints: ", "has no effect"]);
    assert_eq!(
        window.evaluate("document.querySelector('#taints').value").unwrap(),
        format!("a:NoExecute\n</textarea>{SPELT}")
    );

    window.fill("#labels", "workload=ml").unwrap();
    window.fill("#taints", "dedicated=gpu:NoExecute").unwrap();
    window.click("button.primary").unwrap();
    assert_says(&window.check("preview"), &["of 7 nodes to write", "needs approval"]);
    assert!(!window.text("main").contains("evict-"), "a code of one object would not be that of the files");
    assert_says(&window.row("default/trainer"), &["evicted", "nothing makes it again"]);
    assert_says(&window.row("change label"), &["workload=gpu", "workload=ml", "gpu-1", "gpu-2"]);
    assert_says(&window.row("remove label"), &["driver=new"]);
    assert_eq!(stored(), before);

    site.user.write("what-if.yaml", window.text("#yaml"));
    let plan = site.user.json(&["plan", "-f", "what-if.yaml"]);
    let sources = plan["clusters"][0]["sources"].as_array().unwrap();
    let changed: Vec<_> = sources.iter().filter(|source| source["action"] != "none").collect();
    assert_eq!(
        changed.iter().map(|it| (&it["name"], &it["action"])).collect::<Vec<_>>(),
        [(&hostile("g").into(), &"update".into())]
    );
    let keys: Vec<&Value> = changed[0]["changes"].as_array().unwrap().iter().map(|it| &it["key"]).collect();
    assert_eq!(keys, ["driver", "workload", "dedicated:NoSchedule", "dedicated:NoExecute"]);
}

#[test]
fn a_read_only_token_previews_a_new_rule() {
    let reader = Visitor::signed_in(&SITE.server.url, &SITE.token("previewer", &["--read-only"]));
    let preview = |name: &str| {
        reader
            .post(
                &page("/what-if?new=rule"),
                &[("name", name), ("nodes", "web-1\r\nweb-2"), ("labels", "cold=yes")],
            )
            .is(200)
    };
    assert_says(&preview("cold"), &["/nodes/web-2", "NodeRule", "cold=yes"]);
    assert_says(&preview(&hostile("r")), &["exists; choose it above"]);
    assert_says(&preview(""), &["must have 1 to 255 characters"]);
    reader.get(&page("/rules/cold")).is(404);
}

#[test]
fn of_a_group_with_user_data_only_the_changed_fields_are_given() {
    let admin = Visitor::signed_in(&SITE.server.url, &SITE.server.token);
    let preview = admin.post(&page("/what-if?of=group/made"), &[("labels", "tier=one")]).is(200);
    assert_says(&preview, &["has user data", "spec:\n  nodeLabels:\n    tier: one"]);
    assert!(!preview.contains(SECRET) && !preview.contains("apiVersion"), "{preview}");
}
