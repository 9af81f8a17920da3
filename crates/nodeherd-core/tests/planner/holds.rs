//! What a server holds, and what an approval covers.

use nodeherd_core::change::{Admitted, Harm, NotAdmitted, admit, agreement};
use nodeherd_core::input::Proposal;
use nodeherd_core::model::access::Consent;
use nodeherd_core::model::hold::HazardKind;
use nodeherd_core::model::keys::GATE;
use nodeherd_core::model::node::Node;
use serde_json::{Value, json};

use crate::world::{World, files, node};

/// Four Nodes in the tainted group `g`, and one in none.
fn settled() -> (World, Vec<Node>) {
    let mut world = World::new();
    world.group("g", json!({"nodes": ["n?"], "node_taints": ["t:NoSchedule"]}));
    let mut nodes = ["n1", "n2", "n3", "n4", "other"].map(|name| node(name, "")).to_vec();
    for node in &mut nodes {
        world.settle(node);
    }
    (world, nodes)
}

fn holds(world: &World, nodes: &[Node], objects: &Value) -> Vec<Harm> {
    world.judge(&world.propose(&files(objects)), nodes, None, None).harms().to_vec()
}

#[test]
fn a_taint_may_come_off_half_of_a_group_and_no_more() {
    let (world, nodes) = settled();
    let count = |members: Value| {
        holds(&world, &nodes, &json!({"group/g": {"nodes": members, "node_taints": ["t:NoSchedule"]}})).len()
    };
    assert_eq!([count(json!(["n1", "n2"])), count(json!(["n1"]))], [0, 1]);
    let change = |taint: &str| {
        holds(&world, &nodes, &json!({"group/g": {"nodes": ["n?"], "node_taints": [taint]}})).len()
    };
    assert_eq!([change("t=new:NoSchedule"), change("t:PreferNoSchedule")], [0, 1]);
}

#[test]
fn a_rules_taint_is_weighed_against_each_group_that_it_comes_off() {
    let (mut world, mut nodes) = settled();
    nodes.extend(["bare1", "bare2"].map(|name| node(name, "")));
    let rule = |members: Value| json!({"nodes": members, "node_taints": ["r:NoSchedule"]});
    world.rule("r", rule(json!(["n1", "n2", "n3", "other"])));
    for node in &mut nodes {
        world.settle(node);
    }
    let count = |members| holds(&world, &nodes, &json!({"rule/r": rule(members)})).len();
    assert_eq!([count(json!(["n1"])), count(json!(["other"]))], [0, 1]);
}

#[test]
fn paused_nodes_count_and_arriving_ones_and_writes_that_are_already_due_do_not() {
    let (mut world, _) = settled();
    let rule = json!({"nodes": ["*"], "node_taints": ["out:NoExecute"]});
    let nodes = [Node { paused: true, ..node("paused", "") }, node("new", &format!("{GATE}:NoSchedule"))];
    assert_eq!(holds(&world, &nodes, &json!({"rule/r": rule}))[0].nodes, ["paused"]);
    world.rule("r", rule.clone());
    assert_eq!(holds(&world, &nodes, &json!({"rule/r": rule})), []);
}

#[test]
fn an_approval_outlasts_scaling_and_a_lost_store_but_not_an_edit_that_reaches_further() {
    let (world, nodes) = settled();
    let code = |world: &World, nodes: &[Node], members: &str| {
        let objects = json!({
            "group/g": {"nodes": [members], "node_taints": ["t:NoSchedule"]},
            "rule/r": {"groups": ["g"], "node_taints": ["out:NoExecute"]},
        });
        holds(world, nodes, &objects).remove(0).approval
    };
    let first = code(&world, &nodes, "n?");
    assert_eq!(code(&World::new(), &nodes[1..], "n?"), first);
    assert_ne!(code(&world, &nodes, "*"), first);
}

#[test]
fn a_new_group_beside_one_that_the_api_made_is_no_rename() {
    let (mut world, nodes) = settled();
    let objects = json!({"group/h": {"nodes": ["n?"], "node_taints": ["t:NoSchedule"]}});
    assert_eq!(holds(&world, &nodes, &objects), []);
    world.state.cluster.managed.owners.insert("group/g".parse().unwrap());
    assert!(holds(&world, &nodes, &objects)[0].approval.starts_with("rename-"));
}

#[test]
fn taking_nodes_is_a_hazard_unless_their_group_is_edited_too() {
    let (world, nodes) = settled();
    let taker = json!({"nodes": ["n1"], "priority": 5});
    let taken = holds(&world, &nodes, &json!({"group/h": taker}));
    assert_eq!((taken.len(), taken[0].message.as_str()), (1, "group/h takes 1 node (n1) from group/g"));
    let giver = json!({"nodes": ["n2", "n3", "n4"], "node_taints": ["t:NoSchedule"]});
    assert_eq!(holds(&world, &nodes, &json!({"group/h": taker, "group/g": giver})), []);
}

#[test]
fn replacing_another_value_is_a_hazard_but_adopting_an_equal_one_or_repairing_ours_is_not() {
    let mut world = World::new();
    let rule = json!({"nodes": ["*"], "node_labels": {"owner": "ml"}});
    let mut nodes = [node("theirs", "owner=ann"), node("equal", "owner=ml")];
    let found = holds(&world, &nodes, &json!({"rule/r": rule}));
    assert_eq!(
        (found.len(), found[0].kind, &found[0].nodes[..]),
        (1, HazardKind::Overwrite, &["theirs".to_owned()][..])
    );
    world.rule("r", rule).settle(&mut nodes[0]);
    nodes[0].labels.set("owner", Some("bob"));
    assert_eq!(
        holds(&world, &nodes[..1], &json!({"rule/r": {"nodes": ["*"], "node_labels": {"owner": "ai"}}})),
        []
    );
}

#[test]
fn an_agreement_covers_only_the_hazards_and_the_change_that_were_shown() {
    let (world, nodes) = settled();
    let evicting = |members: &str| {
        world.propose(&files(&json!({"rule/r": {"nodes": [members], "node_taints": ["out:NoExecute"]}})))
    };
    let judge = |nodes: &[Node]| vec![world.judge(&evicting("n*"), nodes, None, None)];
    let agreed = Consent::Ask(agreement(&judge(&nodes[..2])));
    assert_eq!(admit(judge(&nodes[..2]), None, &Consent::Ask(None)).err(), Some(NotAdmitted::Unagreed));
    assert_eq!(admit(judge(&nodes), None, &agreed).err(), Some(NotAdmitted::Unagreed));
    let permit = admit(judge(&nodes[..2]), None, &agreed).unwrap();
    let cover = |proposal: Proposal| permit.cover(proposal.before, proposal.after).err();
    assert_eq!([cover(evicting("n*")), cover(evicting("*"))], [None, Some(NotAdmitted::Unjudged)]);
    let Proposal { before, after, .. } = evicting("n*");
    assert_eq!(Admitted::bookkeeping(before, after).err(), Some(NotAdmitted::Unjudged));
}
