//! Annotations, and keys that differ from Node to Node.

use nodeherd_lab::free_port;
use serde_json::{Value, json};

use crate::common::{assert_says, eventually, group, rule};
use crate::world::World;

fn annotation(world: &World, node: &str, key: &str) -> Value {
    world.api().node(node).unwrap()["metadata"]["annotations"][key].take()
}

fn web(annotations: &Value) -> String {
    group("web", &format!("selector: pool=web, nodeLabels: {{contact: ops}}, nodeAnnotations: {annotations}"))
}

#[test]
fn an_annotation_is_any_text_and_is_owned_like_a_label_of_the_same_name() {
    let world = World::new();
    world.node("n1", "pool=web");
    let text = "{\"on\": \"<b>é</b>\"}\n\u{1b}[2J";
    let file = web(&json!({"contact": text, "example.com/tier": "1"}));
    let plan = world.plan(&file);
    assert_says(
        &plan,
        &["+ add label contact=ops", r#"+ add annotation contact="{\"on\": \"<b>é</b>\"}\n\u{1b}[2J""#],
    );
    world.apply(&file);
    assert_eq!(
        (annotation(&world, "n1", "contact"), world.labels("n1")),
        (json!(text), "contact=ops,pool=web".into())
    );
    assert_says(&world.runs(0, "node explain lab n1").stdout, &["ANNOTATION", "group/web (nodeAnnotations)"]);
    world.exits(0, "plan --check", &world.runs(0, "export").stdout);

    world.apply(&web(&json!({"example.com/tier": "1"})));
    assert_eq!(
        (annotation(&world, "n1", "contact"), world.labels("n1")),
        (Value::Null, "contact=ops,pool=web".into())
    );
    world.runs(0, "nodegroup undo lab web");
    assert_eq!(annotation(&world, "n1", "contact"), text);

    world.runs(0, "release lab --key example.com/tier");
    world.runs(0, "nodegroup update lab web --node-annotations note=a,b");
    assert_eq!(
        ["contact", "example.com/tier", "note"].map(|key| annotation(&world, "n1", key)),
        [Value::Null, json!("1"), json!("a,b")]
    );
    world.apply(&web(&json!({})));
    assert_says(annotation(&world, "n1", "nodeherd.io/owned").as_str().unwrap(), &["\"v\":1"]);
}

#[test]
fn reserved_keys_and_a_node_past_the_api_servers_limit_are_refused_in_the_plan() {
    let world = World::new();
    world.node("n1", "pool=web");
    for key in ["nodeherd.io/paused", "kairos.io/name", "node.alpha.kubernetes.io/ttl"] {
        assert_says(&world.exits(1, "plan", &web(&json!({key: "x"}))).stderr, &[key, "is reserved"]);
    }
    world.annotate("n1", "theirs", Some(&"x".repeat(200_000)));
    let refused = world.exits(1, "plan", &web(&json!({"ours": "x".repeat(100_000)})));
    assert_says(&(refused.stdout + &refused.stderr), &["n1", "limit of 256 KiB"]);
}

#[test]
fn a_server_asks_before_it_overwrites_an_annotation_that_it_had_not_kept_and_gives_it_back() {
    let world = World::disposable();
    world.node("n1", "pool=web").node("n2", "pool=web");
    world.annotate("n1", "contact", Some("theirs"));
    let url = format!("https://127.0.0.1:{}", free_port().unwrap());
    let server = world.user.serve(&["--webhook-url", &url]);
    world.apply(&web(&json!({})));

    let file = web(&json!({"contact": "#web"}));
    let asked = world.exits(1, "apply", &file);
    assert_says(
        &(asked.stdout + &asked.stderr),
        &[r##"take over annotation contact="#web" (was "theirs")"##],
    );
    world.exits(0, "apply --yes", &file);
    world.annotate("n2", "contact", None);
    eventually(|| annotation(&world, "n2", "contact"), "#web");

    let node = json!({"metadata": {"name": "n3", "labels": {"pool": "web"}, "annotations": {"own": "1"}}});
    let registered =
        || world.api().create("/api/v1/nodes?dryRun=All", &node).unwrap()["metadata"]["annotations"].take();
    eventually(registered, json!({"contact": "#web", "own": "1"}));

    world.apply(&web(&json!({})));
    assert_eq!(["n1", "n2"].map(|node| annotation(&world, node, "contact")), [json!("theirs"), Value::Null]);
    server.stop();
}

#[test]
fn a_sheet_becomes_a_rule_and_comes_back_out_and_one_cell_writes_one_node() {
    let world = World::new();
    world.node("n1", "").node("n2", "").node("n3", "");
    let import = |sheet: &str| {
        world.user.write("sheet.csv", sheet);
        world.runs(0, "import inventory sheet.csv").stdout
    };
    let sheet = "node,asset,rack,annotation:note\nn1,007,r1,'=1+1\nn2,',r2,\"a, b\"\nn3,,,\n";
    world.apply(&import(sheet));
    assert_eq!(
        (world.labels("n1"), annotation(&world, "n1", "note")),
        ("asset=007,rack=r1".into(), json!("=1+1"))
    );
    assert_eq!(world.runs(0, "node list lab -o csv").stdout, sheet);
    assert_says(
        &world.runs(0, "node explain lab n2").stdout,
        &["the node has an entry in its perNode", "rule/inventory (perNode.n2)"],
    );

    let before = world.writes();
    world.apply(&import(&sheet.replace("r2", "r9")));
    assert_eq!((world.labels("n2"), world.writes() - before), ("asset=,rack=r9".into(), 1));

    // An entry goes before the rule's own value.
    world.apply(&rule("inventory", "nodes: ['n*'], nodeLabels: {rack: none}, perNode: {n1: {nodeLabels: {rack: r1}, nodeTaints: ['old:NoSchedule']}}"));
    assert_eq!(["n1", "n2", "n3"].map(|node| world.labels(node)), ["rack=r1", "rack=none", "rack=none"]);
    assert_eq!((world.taints("n1"), world.taints("n2")), (vec!["old:NoSchedule".to_owned()], vec![]));
}
