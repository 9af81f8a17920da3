//! What `plan` says of the pods that must move, beside what the real kube-scheduler then does with them.
//! `NODEHERD_CASES=2100` runs that many cases.

use std::collections::{BTreeMap, BTreeSet};

use nodeherd_lab::{ControlPlane, Kube};
use serde_json::{Value, json};

use super::cases::{self, Case, Change, Object};
use crate::common::{Nodeherd, eventually, rule};

const CASES: u64 = 100;
/// So many cases share a control plane.
const BATCH: u64 = 150;
const PATCH: &str = "application/merge-patch+json";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn name(pod: &Value) -> &str {
    text(&pod["metadata"]["name"])
}

fn path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods", text(&pod["metadata"]["namespace"]))
}

fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| {
        for part in items.chunks(items.len().div_ceil(4).max(1)) {
            scope.spawn(|| part.iter().for_each(&work));
        }
    });
}

struct Batch<'a> {
    api: &'a Kube,
    cases: Vec<Case>,
}

impl Batch<'_> {
    fn create(&self, objects: &[Object]) {
        in_parallel(objects, |(path, object)| _ = self.api.create(path, object).unwrap());
    }

    fn delete(&self, pods: &[&Value]) {
        in_parallel(pods, |pod| {
            _ = self.api.request("DELETE", &format!("{}/{}", path(pod), name(pod)), "", None).unwrap();
        });
    }

    fn pods(&self) -> BTreeMap<String, Value> {
        let Value::Array(pods) = self.api.get("/api/v1/pods").unwrap()["items"].take() else { panic!() };
        pods.into_iter().map(|pod| (name(&pod).to_owned(), pod)).collect()
    }

    /// Once the scheduler has seen a Node that is made now, it has seen all earlier changes to Nodes.
    fn catch_up(&self, marker: &str) {
        let node = json!({"metadata": {"name": marker, "labels": {"marker": marker}}, "status": {"capacity": {"pods": "1"}}});
        self.api.create("/api/v1/nodes", &node).unwrap();
        let pod = json!({"nodeSelector": {"marker": marker}, "priorityClassName": "high", "tolerations": [{"operator": "Exists"}]});
        eventually(|| self.api.add_pod(marker, pod.clone()).is_ok(), true);
        eventually(
            || {
                self.api.get(&format!("/api/v1/namespaces/default/pods/{marker}")).unwrap()["spec"]["nodeName"].take()
            },
            marker,
        );
    }

    /// Makes these pods, and has those that stay Pending tried again until no more find a place. Returns all pods.
    fn schedule(&self, mut waiting: Vec<&Value>) -> BTreeMap<String, Value> {
        let is_decided = |pod: &Value| {
            pod["status"]["conditions"][0]["reason"] == "Unschedulable"
                && pod["status"]["nominatedNodeName"].is_null()
        };
        loop {
            self.create(&waiting.iter().map(|pod| (path(pod), Value::clone(pod))).collect::<Vec<_>>());
            let unbound =
                || self.api.get("/api/v1/pods?fieldSelector=spec.nodeName=").unwrap()["items"].take();
            eventually(|| unbound().as_array().unwrap().iter().all(is_decided), true);
            let pods = self.pods();
            let tried = waiting.len();
            waiting.retain(|pod| pods.get(name(pod)).is_some_and(|pod| pod["spec"]["nodeName"].is_null()));
            if waiting.len() == tried {
                return pods;
            }
            self.delete(&waiting);
        }
    }

    /// Lets the scheduler place all workloads, and returns the pods.
    fn fill(&self) -> BTreeMap<String, Value> {
        for object in cases::shared() {
            self.create(&[object]);
        }
        self.create(&self.cases.iter().flat_map(|case| case.objects.clone()).collect::<Vec<_>>());
        self.catch_up("first");
        let pods = self.schedule(self.cases.iter().flat_map(|case| &case.pods).collect());
        let all = self.cases.iter().flat_map(|case| case.pods.iter().map(move |pod| (case, pod)));
        let unwanted =
            all.filter(|(case, pod)| !case.keeps_pending || pod["spec"]["priorityClassName"].is_string());
        let is_pending =
            |pod: &&Value| pods.get(name(pod)).is_some_and(|pod| pod["spec"]["nodeName"].is_null());
        self.delete(&unwanted.map(|(_, pod)| pod).filter(is_pending).collect::<Vec<_>>());
        self.pods()
    }

    fn files(&self) -> String {
        let each = self.cases.iter().map(|case| {
            let keys = match case.change {
                Change::Relabel => "nodeLabels: {tier: plain}".into(),
                effect => format!("nodeTaints: ['out:{effect:?}']"),
            };
            let moved = case.moved.iter().map(|(node, rack)| {
                rule(node, &format!("nodes: [{node}], nodeLabels: {{{}: {rack}}}", case.rack_key()))
            });
            rule(&case.name, &format!("nodes: {:?}, {keys}", case.chosen)) + &moved.collect::<String>()
        });
        each.collect()
    }

    fn change_nodes(&self) {
        in_parallel(&self.cases, |case| {
            let patch = |node: &str, body: Value| {
                assert_eq!(
                    self.api
                        .request("PATCH", &format!("/api/v1/nodes/{node}"), PATCH, Some(&body))
                        .unwrap()
                        .0,
                    200
                );
            };
            for node in &case.chosen {
                patch(
                    node,
                    match case.change {
                        Change::Relabel => json!({"metadata": {"labels": {"tier": "plain"}}}),
                        effect => {
                            json!({"spec": {"taints": [{"key": "out", "effect": format!("{effect:?}")}]}})
                        }
                    },
                );
            }
            if let Some((node, rack)) = &case.moved {
                patch(node, json!({"metadata": {"labels": {case.rack_key(): rack}}}));
            }
        });
        self.catch_up("second");
    }
}

#[derive(Debug, Default)]
struct Score {
    /// Cases in which some pod had to move.
    cases: usize,
    /// Those in which one stayed Pending, or preempted another.
    harmed: usize,
    /// Those of which the plan was sure that one would, and the filters that it rightly named.
    alarms: usize,
    filters: BTreeMap<String, usize>,
    /// Those of which it said only "may not fit", and how many of these were harmed.
    unsure: usize,
    unsure_and_harmed: usize,
    false_alarms: Vec<String>,
    false_all_clears: Vec<String>,
}

impl Score {
    fn add(&mut self, case: &Case, stranded: &[Value], [before, after]: [&BTreeMap<String, Value>; 2]) {
        let earlier = || case.pods.iter().filter_map(|pod| before.get(name(pod)));
        let app = |pod: &Value| text(&pod["metadata"]["labels"]["app"]).to_owned();
        let moved: BTreeSet<_> = earlier().filter(|pod| case.removes(pod)).map(app).collect();
        let is_pending =
            |pod: &&Value| after.get(name(pod)).is_some_and(|pod| pod["spec"]["nodeName"].is_null());
        let pending: BTreeSet<_> =
            earlier().filter(|pod| case.removes(pod)).filter(is_pending).map(app).collect();
        let has_preempted = earlier().any(|pod| !after.contains_key(name(pod)));
        // A warning about pods that the test does not move can be neither right nor wrong.
        let is_tested = |found: &&Value| {
            moved.contains(text(&found["workload"]["name"]))
                && (case.change != Change::NoExecute || found["runs_on"] == false)
        };
        let findings: Vec<_> = stranded.iter().filter(is_tested).collect();
        let sure: Vec<_> = findings
            .iter()
            .filter(|found| ["no-node", "no-room", "preempts"].contains(&text(&found["outlook"])))
            .collect();
        let is_harmed = has_preempted || !pending.is_empty();

        self.cases += usize::from(!moved.is_empty());
        self.harmed += usize::from(is_harmed);
        self.alarms += usize::from(!sure.is_empty());
        self.unsure += usize::from(sure.is_empty() && !findings.is_empty());
        self.unsure_and_harmed += usize::from(sure.is_empty() && !findings.is_empty() && is_harmed);
        for found in sure.iter().filter(|_| is_harmed) {
            *self.filters.entry(text(&found["filter"]).into()).or_default() += 1;
        }
        let is_missed = |app: &String| findings.iter().all(|found| found["workload"]["name"] != **app);
        let is_cleared = if has_preempted { findings.is_empty() } else { pending.iter().any(is_missed) };
        let story = || {
            let place = |pod: &Value| {
                format!(
                    "{}: {} -> {:?}",
                    name(pod),
                    pod["spec"]["nodeName"],
                    after.get(name(pod)).map(|pod| [
                        &pod["spec"]["nodeName"],
                        &pod["status"]["conditions"][0]["message"]
                    ]
                    .map(text))
                )
            };
            let objects: Vec<_> = case
                .objects
                .iter()
                .map(|(_, object)| object)
                .chain(&case.pods)
                .map(ToString::to_string)
                .collect();
            format!(
                "{} {:?} {:?} {:?}\n{}\n{}\n{}",
                case.name,
                case.change,
                case.chosen,
                case.moved,
                json!(findings),
                earlier().map(place).collect::<Vec<_>>().join("\n"),
                objects.join("\n")
            )
        };
        self.false_all_clears.extend(is_cleared.then(story));
        self.false_alarms.extend((!sure.is_empty() && !is_harmed).then(story));
    }
}

fn play(numbers: std::ops::Range<u64>, score: &mut Score) {
    let flag = "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount,LimitRanger,ResourceQuota,PodSecurity";
    let lab = ControlPlane::builder().scheduler(true).apiserver_flag(flag).start().unwrap();
    let batch = Batch { api: lab.api(), cases: numbers.map(Case::new).collect() };
    let before = batch.fill();
    let user = Nodeherd::new().env("KUBECONFIG", lab.kubeconfig());
    user.write("change.yaml", batch.files());
    let impact = user.json(&["plan", "-f", "change.yaml"])["clusters"][0]["impact"].take();
    assert_eq!(impact["unjudged"], json!([]));

    batch.change_nodes();
    let is_removed = |case: &Case, pod: &Value| before.get(name(pod)).is_some_and(|pod| case.removes(pod));
    let removed: Vec<_> = batch
        .cases
        .iter()
        .flat_map(|case| case.pods.iter().filter(move |pod| is_removed(case, pod)))
        .collect();
    batch.delete(&removed);
    let after = batch.schedule(removed);
    for case in &batch.cases {
        score.add(case, impact["stranded"].as_array().unwrap(), [&before, &after]);
    }
}

#[test]
fn no_pod_stays_pending_unannounced_and_few_alarms_are_false() {
    let cases = std::env::var("NODEHERD_CASES").map_or(CASES, |cases| cases.parse().unwrap());
    let mut score = Score::default();
    for first in (0..cases.div_ceil(BATCH)).map(|batch| batch * BATCH) {
        play(first..cases.min(first + BATCH), &mut score);
    }
    let false_alarms = std::mem::take(&mut score.false_alarms);
    let false_all_clears = std::mem::take(&mut score.false_all_clears);
    println!("{score:?}\n{} false alarms:\n{}", false_alarms.len(), false_alarms.join("\n\n"));
    assert!(
        false_all_clears.is_empty(),
        "{} false all-clears:\n{}",
        false_all_clears.len(),
        false_all_clears.join("\n\n")
    );
    assert!(false_alarms.len() * 50 < score.cases);
    // Neither always crying wolf nor never having cause to would pass.
    assert!(score.harmed * 5 > score.cases && (score.alarms + score.unsure) * 4 < score.cases * 3);
    assert!(score.filters.len() >= if cases < 1000 { 4 } else { 9 });
}
