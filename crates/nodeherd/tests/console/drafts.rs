//! What people really type into the what-if form, and what happens around them meanwhile.

use crate::common::{assert_says, group};
use crate::stage::Stage;
use crate::window::Window;

fn what_is_typed_is_read_or_explained(stage: &Stage, window: &Window) {
    for (field, text, answer) in [
        ("taints", "maint:NoExecute-", "To remove it, delete its line"),
        ("labels", "workload-", "To remove it, delete its line"),
        ("taints", "kubectl taint nodes web-00 a=b:NoSchedule", "put only its taints here"),
        ("labels", "a/b/c=d", "Labels: "),
        ("priority", "high", "not a whole number"),
    ] {
        window.open(&stage.url("/what-if?of=group/web")).unwrap();
        assert_says(&window.preview(&[(field, text)]), &[answer]);
        assert_eq!(window.evaluate("document.querySelector('[aria-invalid]').id").unwrap(), field);
    }
    window.check("marked-field");
    window.open(&stage.url("/what-if?of=group/web")).unwrap();
    let packed =
        [("labels", "a=b c=d;e=f"), ("nodes", "web-00 web-01"), ("taints", "x:NoSchedule y=z:NoSchedule")];
    assert_says(
        &window.preview(&packed),
        &["a=b", "c=d", "e=f", "x:NoSchedule", "y=z:NoSchedule", "Members 2 nodes"],
    );
}

fn members_are_shown(stage: &Stage, window: &Window) {
    window.open(&stage.url("/what-if?new=group")).unwrap();
    assert_says(&window.preview(&[("name", "racked"), ("selector", "rakc=r1")]), &["Matches no node"]);
    let taking = window.preview(&[("selector", ""), ("nodes", "web-00 web-01"), ("priority", "5")]);
    assert_says(&taking, &["It takes 2 nodes from web"]);
    assert!(!taking.contains("not in the files"), "{taking}");
    window.open(&stage.url("/what-if?new=rule")).unwrap();
    assert_says(
        &window.preview(&[("name", "of-web"), ("groups", "web"), ("labels", "a=b")]),
        &["Members 2 nodes"],
    );
}

fn a_draft_outlives_back_a_sign_out_and_a_colleagues_change(stage: &Stage, window: &Window) {
    window.open(&stage.url("/what-if?of=group/web")).unwrap();
    stage.run("nodegroup update lab web --node-labels tier=theirs --wait");
    let merged = window.preview(&[("taints", "mine:NoSchedule")]);
    assert_says(&merged, &["Someone has changed Labels", "tier: theirs", "mine:NoSchedule"]);
    stage.run("nodegroup update lab web --node-taints theirs:NoSchedule --wait");
    assert_says(
        &window.preview(&[("priority", "1")]),
        &["Someone has changed Taints", "would undo that", "theirs:NoSchedule"],
    );
    window.back().unwrap();
    assert_says(&window.text("#yaml"), &["mine:NoSchedule"]);

    window.clear_cookies().unwrap();
    window.set_phone(true).unwrap();
    window.preview(&[("taints", "kept:NoSchedule")]);
    window.fill("#token", &stage.server.token).unwrap();
    window.click("button").unwrap();
    assert_says(&window.text("#yaml"), &["kept:NoSchedule"]);
    window.preview(&[("priority", "2")]);
    let top = window.evaluate("document.querySelector('#result').getBoundingClientRect().top").unwrap();
    assert!((0.0..100.0).contains(&top.as_f64().unwrap()), "the result starts at {top} on a phone");
    window.set_phone(false).unwrap();
}

fn all_pods_are_named_and_those_of_another_drain_are_kept_apart(stage: &Stage, window: &Window) {
    stage.run_pods("shop", "web-00", 9);
    stage.run_pods("db", "web-02", 1);
    stage.protect("db");
    stage.store(&group("other", "nodes: [web-02], nodeTaints: ['maint:NoExecute']"));
    window.open(&stage.url("")).unwrap();
    window.comes_to_say(|window| window.progress("other"), &["draining web-02"]);

    window.open(&stage.url("/what-if?of=group/web")).unwrap();
    window.preview(&[("taints", "gone:NoExecute")]);
    window.evaluate("document.querySelector('#result summary').click()").unwrap();
    assert_says(&window.row("loses 9 of 9"), &["shop-0", "shop-8"]);
    let tables = window.text("#result table");
    assert!(!tables.contains("default/db") && !tables.contains("maint"), "{tables}");
    assert_says(&window.text("#under-way"), &["other", "draining web-02"]);
    window.check("beside-a-drain");
}

#[test]
fn the_form_reads_what_people_type_and_tells_only_of_their_draft() {
    let stage = Stage::new(3, &[]);
    stage.store(&group("web", "nodes: [web-00, web-01], nodeLabels: {tier: one}"));
    stage.settle();
    let window = stage.open("/what-if");
    what_is_typed_is_read_or_explained(&stage, &window);
    members_are_shown(&stage, &window);
    a_draft_outlives_back_a_sign_out_and_a_colleagues_change(&stage, &window);
    all_pods_are_named_and_those_of_another_drain_are_kept_apart(&stage, &window);
}

#[test]
fn a_group_that_is_not_declared_here_is_no_link() {
    let stage = Stage::new(1, &[]);
    let owned = serde_json::json!({"v": 1, "owners": {"group/theirs": {"keys": ["rack"]}}}).to_string();
    let marks = serde_json::json!({"metadata": {"annotations": {"nodeherd.io/owned": owned}}});
    stage.lab.api().merge_patch("/api/v1/nodes/web-00", &marks).unwrap();
    let window = stage.open("");
    for path in ["/nodes", "/map", "/nodes/web-00"] {
        window.open(&stage.url(path)).unwrap();
        assert_says(&window.main(), &["theirs"]);
        assert_eq!(window.texts("a[href*='groups/theirs']").unwrap(), [""; 0], "{path}");
    }
}
