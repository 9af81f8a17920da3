//! What every drain has in common: the budget, windows, opt-outs, volumes, and the marks on its Node.

use jiff::SignedDuration;
use nodeherd_core::disruption::{with_drain_request, without_drain_request};
use nodeherd_core::model::disruption::{DrainPhase, DrainRequest, NodeOptOut};
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::pod::{Pod, PodPhase};
use nodeherd_core::model::toleration::Toleration;
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::world::{keys, name, node};

const TAINT: &str = "out:NoExecute";
const WAITING: &str = "nodeherd.io/draining:PreferNoSchedule";
const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

fn evicting(rollout: &Value) -> Value {
    json!({"node_taints": [TAINT], "rollout": rollout})
}

fn ask_for_drain<'a>(rig: &'a mut Rig, node: &str) -> &'a mut Rig {
    let request = DrainRequest { by: "ada".into(), at: rig.world.now, reason: Some("a new disk".into()) };
    rig.edit(node, |node| *node = with_drain_request(node, request))
}

fn undrain<'a>(rig: &'a mut Rig, node: &str) -> &'a mut Rig {
    rig.edit(node, |node| *node = without_drain_request(node))
}

#[test]
fn a_node_that_is_out_is_cordoned_and_excluded_and_those_that_wait_are_avoided() {
    let mut rig = Rig::with_pods(3);
    rig.refused.insert("p0".into());
    rig.group(evicting(&json!({}))).run(3);
    assert_eq!(keys(&rig.nodes["n0"]), format!("{EXCLUDED}=nodeherd pool=a {WAITING}"));
    let is_avoided = |name: &str| keys(&rig.nodes[name]).ends_with(":PreferNoSchedule");
    assert_eq!((rig.cordoned(), is_avoided("n1"), is_avoided("n2")), ("n0".into(), true, true));
    rig.refused.clear();
    rig.run(10);
    for node in rig.nodes.values() {
        assert_eq!(
            (keys(node), node.unschedulable, node.is_out()),
            (format!("pool=a {TAINT}"), false, false)
        );
    }
}

#[test]
fn a_node_that_is_down_or_cordoned_by_another_uses_the_budget() {
    let outages: [(fn(&mut Node), _); 2] = [
        (|node| node.readiness = Readiness::NotReady, "n2 (not Ready)"),
        (|node| node.unschedulable = true, "n2 (cordoned by someone else)"),
    ];
    for (outage, words) in outages {
        let mut rig = Rig::with_pods(3);
        rig.group(json!({})).run(0).edit("n2", outage);
        rig.world.rule("r", json!({"nodes": ["n0"], "node_taints": [TAINT]}));
        assert_eq!(rig.declare().run(60).pods.evicted, [""; 0]);
        let waiting = &rig.status().waits[&name("g")].text;
        assert!(waiting.contains(words) && waiting.contains("raise rollout.maxUnavailable"), "{waiting}");
        assert_eq!(rig.group(json!({"rollout": {"max_unavailable": "2"}})).run(10).with(TAINT), "n0");
    }
}

#[test]
fn a_cordon_and_an_exclusion_that_someone_else_set_outlast_the_drain() {
    let mut rig = Rig::with_pods(1);
    rig.edit("n0", |node| {
        node.unschedulable = true;
        node.labels.set(EXCLUDED, Some("true"));
    });
    rig.group(evicting(&json!({}))).run(5);
    assert_eq!(keys(&rig.nodes["n0"]), format!("{EXCLUDED}=true pool=a {TAINT}"));
    assert_eq!((rig.cordoned(), rig.pods.evicted.len()), ("n0".into(), 1));
}

#[test]
fn a_persons_drain_and_a_taint_share_one_budget() {
    let mut rig = Rig::with_pods(3);
    ask_for_drain(rig.group(json!({})).run(0), "n2").run(3);
    let drain = &rig.status().drains["n2"];
    assert_eq!(
        (drain.phase, drain.text.as_str()),
        (DrainPhase::Drained, "drained, since ada asked for it (a new disk)")
    );
    // The Node that is empty already takes the taint, and the others wait for it to come back.
    rig.group(evicting(&json!({}))).run(60).restart();
    assert_eq!((rig.run(5).with(TAINT), rig.cordoned()), ("n2".into(), "n2".into()));
    assert_eq!(undrain(&mut rig, "n2").run(10).with(TAINT), "n0 n1 n2");
    assert_eq!((rig.most_cordoned, rig.cordoned(), rig.struck.len()), (1, String::new(), 0));
}

#[test]
fn kubectl_uncordon_ends_a_persons_drain() {
    let mut rig = Rig::with_pods(1);
    ask_for_drain(&mut rig, "n0").run(3).edit("n0", |node| node.unschedulable = false).run(3);
    let node = &rig.nodes["n0"];
    assert_eq!((keys(node).as_str(), node.is_out(), node.drain_request.is_some()), ("pool=a", false, false));
}

#[test]
fn a_node_starts_only_in_a_window_and_one_that_has_started_goes_on() {
    // The rig starts at 01:00 UTC.
    let windows = json!({"windows": [{"start": "01:10", "duration": "1m"}]});
    let mut rig = Rig::with_pods(2);
    rig.refused.insert("p0".into());
    assert_eq!(rig.group(evicting(&windows)).run(599).cordoned(), "");
    let status = rig.status();
    assert_eq!(status.waits[&name("g")].text, "the next window of group g opens at 1970-01-01T01:10:00Z");
    assert_eq!((status.all.scheduled, rig.with(WAITING)), (2, String::new()));
    assert_eq!(rig.run(1).cordoned(), "n0");
    rig.run(120).refused.clear();
    assert_eq!((rig.run(60).with(TAINT), rig.cordoned()), ("n0".into(), String::new()));
    assert_eq!(ask_for_drain(&mut rig, "n1").run(3).cordoned(), "n1", "a person needs no window");
}

#[test]
fn each_opt_out_of_a_pod_has_its_owners_meaning() {
    // What a taint does, and then what a person's drain does: whether it cordons, and whether it evicts.
    let cases: [(fn(&mut Pod), _, _); 6] = [
        (|pod| pod.do_not_disrupt = Some("true".into()), (false, false), (true, false)),
        (|pod| pod.do_not_disrupt = Some("10s".into()), (true, true), (true, true)),
        (|pod| pod.do_not_disrupt = Some("false".into()), (true, true), (true, true)),
        (|pod| pod.safe_to_evict = Some("false".into()), (true, true), (true, true)),
        (|pod| pod.capi_drain = Some("wait-completed".into()), (true, false), (true, false)),
        (|pod| pod.capi_drain = Some("skip".into()), (false, false), (true, false)),
    ];
    for (index, (opt_out, by_taint, by_person)) in cases.into_iter().enumerate() {
        let outcome = |begin: fn(&mut Rig)| {
            let mut rig = Rig::new(1);
            opt_out(rig.pod("n0", "p"));
            begin(&mut rig);
            (rig.run(30).most_cordoned == 1, rig.pods.evicted == ["p"])
        };
        assert_eq!(outcome(|rig| _ = rig.group(evicting(&json!({})))), by_taint, "{index}");
        assert_eq!(outcome(|rig| _ = ask_for_drain(rig, "n0")), by_person, "{index}");
    }
}

#[test]
fn an_opt_out_is_named_with_what_frees_it_and_holds_up_no_other_node() {
    let mut rig = Rig::with_pods(3);
    rig.pods.all[0].1.do_not_disrupt = Some("true".into());
    rig.edit("n1", |node| _ = node.opt_outs.insert(NodeOptOut::DoNotDisrupt, true));
    rig.edit("n2", |node| _ = node.opt_outs.insert(NodeOptOut::ScaleDownDisabled, true));
    assert_eq!(rig.group(evicting(&json!({}))).run(10).with(TAINT), "n2");
    let drains = rig.status().drains;
    assert_eq!(
        drains["n0"].text,
        "pod ns/p0 has karpenter.sh/do-not-disrupt=true; it goes on once the pod ends or loses that annotation"
    );
    assert_eq!(
        drains["n1"].text,
        "it has karpenter.sh/do-not-disrupt=true; it goes on once that annotation is removed"
    );
    rig.pods.all[0].1.phase = PodPhase::Ended { code: Some(0), output: String::new() };
    assert_eq!(rig.edit("n1", |node| node.opt_outs.clear()).run(15).with(TAINT), "n0 n1 n2");
}

#[test]
fn a_pod_that_tolerates_the_cordon_is_evicted_once_even_across_a_restart() {
    let everything = || vec![Toleration { operator: "Exists".into(), ..Toleration::default() }];
    let mut rig = Rig::new(1);
    rig.pod("n0", "first").tolerations = everything();
    ask_for_drain(&mut rig, "n0").run(0).world.pass(1);
    rig.pod("n0", "second").tolerations = everything();
    rig.restart();
    assert_eq!(rig.run(10).status().drains["n0"].phase, DrainPhase::Drained);
    assert_eq!(rig.pods.evicted, ["first"]);
}

#[test]
fn a_drain_waits_for_volumes_to_detach_but_not_for_those_that_stay_and_not_for_ever() {
    let with_volumes = || {
        let mut rig = Rig::new(1);
        rig.pod("n0", "database").volumes = 1;
        let daemon = rig.pod("n0", "daemon");
        daemon.is_fixture = true;
        daemon.volumes = 1;
        ask_for_drain(rig.edit("n0", |node| node.attached_volumes = 2), "n0").run(290);
        assert_eq!(rig.status().drains["n0"].text, "waiting for 1 volume to detach");
        rig
    };
    let phase = |rig: &mut Rig| rig.status().drains["n0"].phase;
    assert_eq!(
        phase(with_volumes().edit("n0", |node| node.attached_volumes = 1).run(0)),
        DrainPhase::Drained
    );
    assert_eq!(phase(with_volumes().run(15)), DrainPhase::Drained);
}

#[test]
fn a_drain_waits_only_for_what_a_kubelet_can_finish() {
    for (readiness, seconds) in [(Readiness::Ready, 90), (Readiness::NotReady, 0)] {
        let mut rig = Rig::new(1);
        let deadline = rig.world.now + SignedDuration::from_secs(30);
        rig.pod("n0", "stuck").deadline = Some(deadline);
        ask_for_drain(rig.edit("n0", |node| node.readiness = readiness), "n0");
        let waited = (0..200)
            .find(|second| rig.run((*second).min(1)).status().drains["n0"].phase == DrainPhase::Drained);
        assert_eq!(waited, Some(seconds));
    }
}

#[test]
fn a_drain_that_the_last_release_began_goes_on_and_keeps_its_place() {
    let mut rig = Rig::with_pods(2);
    rig.world.group("g", json!({"selector": "pool=a", "node_taints": [TAINT]}));
    let taints = node("", "nodeherd.io/draining:NoSchedule").taints;
    rig.edit("n1", |node| node.taints = taints).restart();
    rig.run(10);
    assert_eq!((rig.pods.evicted.join(" ").as_str(), rig.most_cordoned), ("p1 p0", 1));
    assert_eq!((keys(&rig.nodes["n1"]), rig.cordoned()), (format!("pool=a {TAINT}"), String::new()));
}
