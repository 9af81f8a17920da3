//! Pods that must move, placed on paper. Each Node has 4 CPU.

use nodeherd_core::impact::{Gap, Resource};
use nodeherd_core::machine::{Forecast, MachineFate};
use serde_json::{Value, json};

use crate::town::{NONE, Town};
use crate::world::name;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// `n0` to `n2`, each in a zone of its own.
fn town() -> Town {
    let keys = [0, 1, 2]
        .map(|number| (format!("n{number}"), format!("kubernetes.io/hostname=n{number} zone=z{number}")));
    Town::new(
        &keys.each_ref().map(|(name, keys)| (name.as_str(), keys.as_str())),
        &json!({"group/g": {"nodes": ["*"]}}),
    )
}

fn closing(effect: &str) -> Value {
    json!({"rule/r": {"nodes": ["n0"], "node_taints": [format!("out:{effect}")]}})
}

fn cpu(amount: &str) -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": amount}}}]})
}

fn about(app: &str, key: &str) -> Value {
    json!([{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}])
}

impl Town {
    /// Adds a pod of the workload `app` to each of these Nodes.
    fn run(&mut self, app: &str, nodes: &str, spec: &Value) -> &mut Self {
        for node in nodes.split(' ') {
            let name = format!("{app}-{}", self.objects.len());
            self.pod(&name, &format!("example.com/v1 App {app}"), node, spec.clone())["metadata"]["labels"] =
                json!({"app": app});
        }
        self
    }

    fn findings(&self, change: &Value) -> Vec<String> {
        let each = self.impact(change).stranded.into_iter().map(|stranded| {
            let filter = stranded.finding.filter.map(|filter| format!(" ({filter})")).unwrap_or_default();
            format!(
                "{} x{} {:?}: {}{filter}",
                stranded.workload.name,
                stranded.finding.pods,
                stranded.finding.outlook,
                stranded.finding.detail
            )
        });
        let findings: Vec<_> = each.collect();
        assert_eq!(
            self.holds(change).is_empty(),
            findings.is_empty(),
            "each finding is a hazard: {findings:?}"
        );
        findings
    }

    fn evicted(&self) -> Vec<String> {
        self.findings(&closing("NoExecute"))
    }

    fn lose(&mut self, fate: MachineFate, count: usize, machines: &[&str]) -> &mut Self {
        let machines = machines.iter().map(ToString::to_string).collect();
        self.machines.push(Forecast { group: name("g"), fate, reason: String::new(), count, machines });
        self
    }
}

#[test]
fn a_pod_needs_the_most_that_its_containers_sidecars_and_overhead_take_at_any_time() {
    let container =
        |cpu: &str, policy: &str| json!({"resources": {"requests": {"cpu": cpu}}, "restartPolicy": policy});
    for (spec, needed) in [
        (
            json!({"containers": [container("1", ""), container("500m", "")], "initContainers": [container("1", "")]}),
            "1.5",
        ),
        (
            json!({"containers": [container("1", "")], "initContainers": [container("3", ""), container("1", "Always")]}),
            "3",
        ),
        (
            json!({"containers": [container("1", "")], "initContainers": [container("1", "Always"), container("3", "")]}),
            "4",
        ),
        (
            json!({"containers": [container("1", "")], "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "250m"}}),
            "2.25",
        ),
    ] {
        let found = town().run("full", "n1 n2", &cpu("3")).run("db", "n0", &spec).evicted();
        assert_eq!(
            found,
            [format!("db x1 NoRoom: needs {needed} CPU; the most free is 1, on n1 (NodeResourcesFit)")]
        );
    }
}

#[test]
fn two_pods_cannot_count_on_the_same_room() {
    let one_place = || {
        let mut town = town();
        town.run("full", "n1 n1 n2", &cpu("2"));
        town
    };
    assert_eq!(one_place().run("a", "n0", &cpu("2")).evicted(), NONE);
    assert_eq!(one_place().run("a", "n0 n0", &cpu("1")).evicted(), NONE);
    assert_eq!(
        one_place().run("a", "n0 n0", &cpu("2")).evicted(),
        ["a x1 NoRoom: needs 2 CPU; there is room for 1 of 2 pods (NodeResourcesFit)"]
    );
    let rivals = one_place().run("a", "n0", &cpu("2")).run("b", "n0", &cpu("2")).evicted();
    assert_eq!(
        rivals,
        ["a", "b"].map(|app| format!(
            "{app} x1 MayNotFit: needs 2 CPU; 1 other pod can get to its 1 node first (NodeResourcesFit)"
        ))
    );
}

#[test]
fn a_pod_that_was_pending_is_not_blamed_on_the_change_and_may_take_the_room() {
    assert_eq!(town().run("huge", "", &cpu("9")).run("a", "n0", &cpu("1")).evicted(), NONE);
    let found = town()
        .run("full", "n1 n1 n2", &cpu("2"))
        .run("next", "", &cpu("2"))
        .run("a", "n0", &cpu("1"))
        .evicted();
    assert!(found.len() == 1 && found[0].starts_with("a x1 MayNotFit"), "{found:?}");
}

#[test]
fn a_pod_of_higher_priority_fits_by_preempting_unless_it_may_not() {
    let mut spec = cpu("2");
    spec["priority"] = 10.into();
    let found =
        |spec: &Value| town().run("full", "n1 n2", &cpu("3")).run("db", "n0", spec).evicted().remove(0);
    assert!(
        found(&spec).starts_with("db x1 Preempts")
            && found(&spec).contains("it can preempt App.example.com ns/full on n1")
    );
    spec["preemptionPolicy"] = "Never".into();
    assert!(found(&spec).starts_with("db x1 NoRoom"));
}

#[test]
fn a_pod_whose_only_volume_is_on_a_node_that_closes_is_stranded_though_it_runs_on() {
    let mut town = town();
    town.run("db", "n0", &json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}));
    assert_eq!(town.evicted(), ["db x1 Unjudged: its claim data is bound to no volume"]);
    town.add(
        Resource::Claims,
        json!({"metadata": {"namespace": "ns", "name": "data"}, "spec": {"volumeName": "pv"}}),
    );
    let local = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n0"]}]}]);
    town.add(Resource::Volumes, json!({"metadata": {"name": "pv"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": local}}}}));
    let change = closing("NoSchedule");
    assert_eq!(
        town.findings(&change),
        [
            "db x1 NoRoom: needs the volume of claim data; no node that it may use can reach that (VolumeBinding)"
        ]
    );
    assert!(town.impact(&change).stranded[0].runs_on);
}

#[test]
fn what_no_filter_here_can_judge_is_never_taken_for_safe() {
    assert_eq!(
        town().run("a", "n0", &json!({"schedulerName": "volcano"})).evicted(),
        ["a x1 Unjudged: the scheduler volcano places it"]
    );
    assert_eq!(
        town().run("a", "n0", &json!({"resourceClaims": [{}]})).evicted(),
        ["a x1 Unjudged: it claims devices"]
    );
    assert_eq!(town().run("a", "n1", &json!({"schedulerName": "volcano"})).evicted(), NONE);

    let mut town = town();
    town.run("db", "n0", &json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}));
    let mut pod_index = town.pod_index();
    pod_index.add_gap(Gap { resource: Resource::Volumes, error: None });
    let stranded = town.node_diffs(&town.propose(&closing("NoExecute")), true).stranded(&pod_index);
    assert_eq!(stranded[0].finding.detail, "persistentvolumes cannot be listed");
}

#[test]
fn anti_affinity_holds_both_ways_and_a_topology_label_matters_to_pods_that_stay() {
    let shy = |app| json!({"affinity": {"podAntiAffinity": {REQUIRED: about(app, "zone")}}});
    assert_eq!(town().run("a", "n0 n1", &shy("a")).evicted(), NONE);
    let found = town().run("b", "n1 n2", &shy("a")).run("a", "n0", &json!({})).evicted();
    assert!(
        found[0].starts_with("a x1 NoRoom: must not share a zone with App.example.com ns/b"),
        "{found:?}"
    );

    let merged = json!({"rule/r": {"nodes": ["n0"], "node_labels": {"zone": "z1"}}});
    let mut town = town();
    assert_eq!(town.run("a", "n0 n1", &shy("a")).findings(&merged), NONE);
    assert!(town.run("a", "n2", &shy("a")).findings(&merged)[0].starts_with("a x1 NoRoom"));
    assert_eq!(town.stranded(&merged), ["App.example.com a: label zone=z0 becomes zone=z1 x1 by rule/r"]);
}

#[test]
fn a_pod_follows_the_one_that_it_needs_if_there_is_room_wherever_that_lands() {
    let mut follower = cpu("2");
    follower["affinity"] = json!({"podAffinity": {REQUIRED: about("db", "zone")}});
    let mut town = town();
    assert_eq!(town.run("db", "n0", &cpu("1")).run("cache", "n0", &follower).evicted(), NONE);
    assert!(
        town.run("full", "n1", &cpu("3")).evicted()[0].starts_with("cache x1 MayNotFit: must share a zone")
    );
}

#[test]
fn a_closed_zone_still_counts_for_a_spread_unless_that_heeds_taints() {
    let mut spec = json!({"topologySpreadConstraints": about("a", "zone")});
    let expected = "a x1 NoRoom: must be spread over zone with a skew of at most 1; on n1 it would be 2 (PodTopologySpread)";
    assert_eq!(town().run("a", "n0 n1 n2", &spec).evicted(), [expected]);
    spec["topologySpreadConstraints"][0]["nodeTaintsPolicy"] = "Honor".into();
    assert_eq!(town().run("a", "n0 n0 n0 n1 n1 n2 n2", &spec).evicted(), NONE);
    spec["topologySpreadConstraints"][0]["minDomains"] = 3.into();
    assert_eq!(town().run("a", "n0 n1 n2", &spec).evicted(), [expected]);
}

#[test]
fn the_pods_of_a_machine_that_goes_need_a_place_and_new_machines_have_room() {
    let unchanged = json!({"group/g": {"nodes": ["*"]}});
    let full = || {
        let mut town = town();
        town.run("a", "n0 n1 n2", &cpu("3"));
        town
    };
    assert!(full().lose(MachineFate::Delete, 1, &["n0"]).findings(&unchanged)[0].starts_with("a x1 NoRoom"));
    assert_eq!(full().lose(MachineFate::Replace, 3, &["n0", "n1", "n2"]).findings(&unchanged), NONE);
    assert_eq!(full().lose(MachineFate::Create, 1, &[]).evicted(), NONE);
    // Cluster API says which machine goes.
    assert!(full().lose(MachineFate::Delete, 1, &[]).findings(&unchanged)[0].contains("MayNotFit"));
    assert_eq!(
        town().run("a", "n0 n1", &cpu("3")).lose(MachineFate::Delete, 1, &[]).findings(&unchanged),
        NONE
    );

    let resized = json!({"group/g": {"nodes": ["*"], "flavor_id": "small"}});
    let found = full().lose(MachineFate::Replace, 3, &["n0", "n1", "n2"]).findings(&resized);
    assert_eq!(found, ["a x3 Unjudged: the size of the new machines of group g is not known"]);
}

#[test]
fn a_roll_of_a_large_group_that_is_four_fifths_full_of_small_pods_is_sure_of_its_room() {
    let names: Vec<_> = (0..50).map(|number| format!("n{number}")).collect();
    let unchanged = json!({"group/g": {"nodes": ["*"]}});
    let mut town = Town::new(&names.iter().map(|name| (name.as_str(), "")).collect::<Vec<_>>(), &unchanged);
    let sized = |cpu: &str, memory: &str| json!({"containers": [{"resources": {"requests": {"cpu": cpu, "memory": memory}}}]});
    for _ in 0..4 {
        town.run("a", &names.join(" "), &sized("500m", "1Gi")).run(
            "b",
            &names.join(" "),
            &sized("300m", "512Mi"),
        );
    }
    town.lose(MachineFate::Replace, 50, &names.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(town.findings(&unchanged), NONE);
}

#[test]
fn a_pod_that_no_longer_selects_its_node_stays_until_the_kubelet_restarts() {
    let mut town = town();
    town.pod("bare", "", "n0", json!({"nodeSelector": {"zone": "z0"}}));
    town.run("other", "n0", &json!({}));
    let impact = town.impact(&json!({"rule/r": {"nodes": ["n0"], "node_labels": {"zone": "z9"}}}));
    let staying: Vec<_> = impact.until_restart.iter().map(|staying| staying.workload.to_string()).collect();
    assert_eq!((staying, impact.evictions.len()), (vec!["Pod ns/bare".to_owned()], 0));
}
