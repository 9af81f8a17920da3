//! Operations, step by step.

use nodeherd_core::model::access::{Caller, Grant};
use nodeherd_core::model::disruption::NodeOptOut;
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::operation::{OperationSpec, OperationStatus};
use nodeherd_core::plan::Desired;
use nodeherd_core::tracker::Tracker;
use nodeherd_core::{edit, operation, validate};
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::world::{World, keys, name, spec};

fn patch(changes: &Value) -> OperationSpec {
    let mut fields = json!({"groups": ["g"], "image": "tools", "check": ["check"], "run": ["run"], "reboot": true, "verify": ["verify"], "timeout": "1m"});
    fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    spec(fields)
}

impl Rig {
    fn operate(&mut self, changes: &Value) -> &mut Self {
        if !self.world.state.groups.contains_key("g") {
            self.group(json!({})).run(0);
        }
        edit::put_operation(&mut self.world.state, &name("patch"), patch(changes), self.world.now);
        self.declare()
    }

    fn exits(&mut self, node: &str, program: &str, code: Option<i32>) -> &mut Self {
        self.pods.exit_codes.insert((node.into(), program.into()), code);
        self
    }

    fn retry(&mut self, all: bool) -> &mut Self {
        let stored = self.world.state.cluster.operations["patch"].clone();
        operation::retry(&mut self.world.state, &stored, all, self.world.now);
        self.declare()
    }

    fn cancel(&mut self) -> &mut Self {
        let stored = self.world.state.cluster.operations["patch"].clone();
        operation::cancel(&mut self.world.state, &stored, self.world.now);
        self.declare()
    }

    fn operation(&self) -> OperationStatus {
        self.status().operations["patch"].clone()
    }

    /// The steps that have started on a Node.
    fn steps(&self, node: &str) -> String {
        let there = self.pods.started.iter().filter(|started| started.node == node);
        there.map(|started| started.program.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn assert_tidy(&self) {
        assert!(self.pods.all.iter().all(|(_, pod)| pod.operation.is_none()), "{:#?}", self.pods.all);
        for node in self.nodes.values() {
            assert_eq!(
                (keys(node).as_str(), node.unschedulable, node.is_out(), node.opt_outs.len()),
                ("pool=a", false, false, 0)
            );
        }
    }
}

#[test]
fn only_the_nodes_that_need_it_are_drained_and_each_is_empty_when_its_steps_run() {
    let mut rig = Rig::with_pods(3);
    rig.exits("n1", "check", Some(1)).operate(&json!({})).run(60);
    assert_eq!(
        ["n0", "n1", "n2"].map(|node| rig.steps(node)),
        ["check run reboot verify", "check", "check run reboot verify"]
    );
    for started in &rig.pods.started {
        let is_check = started.program == "check";
        assert_eq!(
            (started.was_cordoned, started.bystanders),
            (!is_check, usize::from(is_check)),
            "{started:?}"
        );
    }
    let status = rig.operation();
    assert_eq!((status.nodes, status.done, status.skipped, rig.most_cordoned), (3, 2, 1, 1));
    rig.assert_tidy();
}

#[test]
fn a_restart_at_any_second_runs_no_step_twice() {
    for second in 0..30 {
        let mut rig = Rig::with_pods(2);
        rig.operate(&json!({})).run(second).restart();
        rig.run(60);
        assert_eq!(["n0", "n1"].map(|node| rig.steps(node)), ["check run reboot verify"; 2], "{second}");
        assert_eq!(rig.most_cordoned, 1);
        rig.assert_tidy();
    }
}

#[test]
fn a_cancellation_or_a_deletion_at_any_second_leaves_no_cordon_or_pod() {
    for (second, is_deleted) in (0..20).flat_map(|second| [(second, false), (second, true)]) {
        let mut rig = Rig::with_pods(2);
        rig.operate(&json!({})).run(second);
        if is_deleted {
            rig.world.retire("operation/patch");
            rig.declare();
        } else {
            rig.cancel();
        }
        let started = rig.run(2).pods.started.len();
        assert_eq!(rig.run(30).pods.started.len(), started);
        rig.assert_tidy();
        assert!(!is_deleted || rig.nodes.values().all(|node| node.runs.is_empty()));
    }
}

#[test]
fn the_first_failure_stops_the_rest_and_a_retry_goes_on_from_that_step() {
    for (program, code, words, steps) in [
        ("run", Some(3), "run failed on n0: it exited with 3", "check run run reboot verify"),
        (
            "run",
            None,
            "run failed on n0: it has not passed within 1m: pod ops/",
            "check run run reboot verify",
        ),
        (
            "reboot",
            Some(1),
            "reboot failed on n0: it has not passed within 1m: its boot ID has not changed",
            "check run reboot reboot verify",
        ),
    ] {
        let mut rig = Rig::with_pods(2);
        rig.exits("n0", program, code).operate(&json!({})).run(200).restart();
        let status = rig.run(5).operation();
        assert!(status.failure.as_ref().unwrap().to_string().starts_with(words), "{status:?}");
        assert_eq!(status.output, code.map(|code| format!("{program} says {code}")));
        assert_eq!((rig.cordoned(), rig.steps("n1")), ("n0".into(), "check".into()));
        rig.pods.exit_codes.clear();
        assert_eq!((rig.retry(false).run(60).operation().done, rig.steps("n0").as_str()), (2, steps));
        rig.assert_tidy();
    }
}

#[test]
fn a_check_that_fails_cordons_nothing() {
    let mut rig = Rig::with_pods(2);
    rig.exits("n0", "check", Some(2)).operate(&json!({})).run(60);
    assert_eq!(rig.operation().failure.unwrap().to_string(), "check failed on n0: it exited with 2");
    assert_eq!(rig.most_cordoned, 0);
    rig.cancel().run(10).assert_tidy();
}

#[test]
fn a_reboot_is_done_only_once_the_node_is_ready_and_verified() {
    let mut rig = Rig::with_pods(1);
    rig.exits("n0", "reboot", None).exits("n0", "verify", Some(1)).operate(&json!({})).run(15);
    rig.edit("n0", |node| {
        *node = Node { boot_id: "later".into(), readiness: Readiness::NotReady, ..node.clone() }
    });
    assert_eq!(rig.run(20).status().drains["n0"].text, "reboot: it has rebooted, and is not Ready");
    rig.edit("n0", |node| node.readiness = Readiness::Ready).run(30);
    assert!(rig.steps("n0").ends_with("verify verify") && rig.cordoned() == "n0", "{}", rig.steps("n0"));
    assert_eq!(NodeOptOut::ALL.map(|opt_out| rig.nodes["n0"].opt_outs[&opt_out]), [true; 2]);
    assert_eq!(rig.exits("n0", "verify", Some(0)).run(15).operation().done, 1);
    rig.assert_tidy();
}

#[test]
fn it_runs_once_for_each_node_and_spec_unless_every_or_a_retry_of_all_says_otherwise() {
    let once = json!({"check": [], "reboot": false, "verify": []});
    let mut rig = Rig::new(1);
    assert_eq!(rig.operate(&once).run(600).steps("n0"), "run");
    rig.put(Node { name: "late".into(), uid: "late".into(), ..Rig::new(1).nodes["n0"].clone() });
    rig.operate(&json!({"check": [], "reboot": false, "verify": [], "timeout": "2m"})).run(30);
    assert_eq!(["n0", "late"].map(|node| rig.steps(node)), ["run"; 2]);
    assert_eq!(rig.retry(true).run(30).steps("n0"), "run run");

    let mut rig = Rig::new(1);
    rig.exits("n0", "check", Some(1)).operate(&json!({"every": "1m"})).run(100);
    assert_eq!((rig.steps("n0").as_str(), rig.operation().pending()), ("check check", 0));
    assert_eq!(rig.exits("n0", "check", Some(0)).run(60).steps("n0"), "check check check run reboot verify");
}

#[test]
fn without_a_drain_it_evicts_nothing_and_still_keeps_to_the_budget() {
    let mut rig = Rig::with_pods(2);
    rig.exits("n0", "run", None).operate(&json!({"drain": false})).run(30);
    assert_eq!((rig.steps("n0"), rig.steps("n1")), ("check run".into(), "check".into()));
    assert_eq!((rig.most_cordoned, rig.pods.evicted.len()), (0, 0));
}

#[test]
fn the_control_plane_is_left_out_unless_it_is_included_and_then_goes_first() {
    for (is_included, order) in [(false, "n0"), (true, "n1 n0")] {
        let mut rig = Rig::new(2);
        rig.edit("n1", |node| node.labels.set("node-role.kubernetes.io/control-plane", Some("")));
        rig.operate(&json!({"nodes": ["*"], "include_control_plane": is_included})).run(60);
        let runs = rig.pods.started.iter().filter(|started| started.program == "run");
        assert_eq!(runs.map(|started| started.node.as_str()).collect::<Vec<_>>().join(" "), order);
    }
}

#[test]
fn a_process_that_does_not_allow_operations_starts_none() {
    let mut rig = Rig::with_pods(1);
    rig.operate(&json!({}));
    rig.tracker =
        Tracker::new(Desired::new(&rig.world.state), rig.nodes.values().cloned().collect(), rig.world.now);
    assert!(rig.run(30).operation().is_off);
    assert_eq!((rig.pods.started.len(), rig.most_cordoned), (0, 0));
}

#[test]
fn a_tenant_declares_and_deletes_none() {
    let before = World::new().state;
    let mut after = before.clone();
    edit::put_operation(&mut after, &name("patch"), patch(&json!({})), World::new().now);
    let tenant = Caller {
        grant: Grant { project: Some(name("team")), read_only: false },
        local: false,
        ..Caller::LOCAL
    };
    let mut deleted = after.clone();
    edit::retire(&mut deleted, &"operation/patch".parse().unwrap(), World::new().now);
    for (before, after) in [(&before, &after), (&after, &deleted)] {
        assert_eq!(validate::operation::change(Some(before), after, &Caller::LOCAL, None), []);
        assert!(
            validate::operation::change(Some(before), after, &tenant, None)[0]
                .message
                .contains("only an admin")
        );
    }
}

#[test]
fn what_nodes_record_of_a_spec_stays_the_same() {
    assert_eq!(patch(&json!({})).revision(), "1a05fe0368");
}
