//! Which nodes a group or rule reaches.

use crate::common::{assert_says, group, rule};
use crate::world::{NONE, World, gpu};

#[test]
fn a_name_beats_the_join_label_which_beats_a_selector() {
    let world = World::new();
    world.node("named-1", "a=1,nodeherd.io/join=joined").node("joins", "a=1,nodeherd.io/join=joined");
    world.node("low", "a=1").node("high", "a=1,b=1").node("rest", "");
    let declare = |name, spec| group(name, &format!("nodeLabels: {{pool: {name}}}, {spec}"));
    let groups = [
        declare("named", "nodes: ['named-*']"),
        declare("joined", ""),
        declare("low", "selector: a=1"),
        declare("urgent", "selector: b=1, priority: 1"),
        declare("default-worker", ""),
    ];
    assert_says(&world.apply(&groups.concat()), &["info: high: group/urgent and group/low both match"]);
    assert_eq!(
        ["named-1", "joins", "low", "high", "rest"].map(|node| world.group_of(node)),
        ["named", "joined", "low", "urgent", "default-worker"]
    );
    assert_eq!(world.api().labels("named-1").unwrap()["nodeherd.io/join"], "joined");
}

#[test]
fn selectors_match_what_the_api_server_matches() {
    let world = World::new();
    world.node("n1", "a=1,b=x").node("n2", "a=5").node("n3", "a=,b=y").node("n4", "");
    let structured = "{matchLabels: {a: 1}, matchExpressions: [{key: b, operator: NotIn, values: [y]}]}";
    let plain = ["a!=1", "a notin (1,5)", "a in ()", "a>2", "!b", "a,b==x"].map(|it| (format!("'{it}'"), it));
    for (declared, query) in plain.into_iter().chain([(structured.into(), "a=1,b notin (y)")]) {
        world.apply(&rule("r", &format!("selector: {declared}, nodeLabels: {{hit: x}}")));
        let matching = |selector| world.lab.kubectl(&["get", "nodes", "-o", "name", "-l", selector]).unwrap();
        assert_eq!(matching("hit"), matching(query), "{declared}");
    }
}

#[test]
fn a_one_node_cluster_is_labelled_by_a_rule_and_not_by_a_group() {
    let world = World::new();
    let own = "chip=gpu,node-role.kubernetes.io/control-plane=";
    world.node("only", own);
    let file = |more| gpu() + &rule("all", &format!("nodes: ['*'], nodeLabels: {{site: home}}, {more}"));
    assert_says(&world.apply(&file("")), &["default-master", "includeControlPlane"]);
    assert_eq!(world.labels("only"), own);

    world.apply(&file("includeControlPlane: true"));
    assert_eq!(world.labels("only"), format!("{own},site=home"));
    assert_eq!(world.taints("only"), NONE);
    assert_eq!(world.listed("only")["nodegroup"], "default-master");
}

#[test]
fn a_rule_can_follow_a_group() {
    let world = World::new();
    world.node("n1", "chip=gpu").node("n2", "");
    world.apply(&(gpu() + &rule("costly", "groups: [gpu], nodeLabels: {cost: high}")));
    assert_eq!([world.labels("n1"), world.labels("n2")], ["chip=gpu,cost=high,workload=gpu", ""]);
}
