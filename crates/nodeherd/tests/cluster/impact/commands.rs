//! `plan`, `apply` and `serve -f` among real workloads. No controller runs, so the tests make the pods.

use serde_json::{Value, json};

use crate::common::{assert_says, group, rule};
use crate::world::{NONE, World};

const PODS: &str = "/api/v1/namespaces/default/pods";

fn gpu(value: &str) -> String {
    group("gpu", &format!("nodes: ['g*'], nodeLabels: {{work: {value}}}"))
}

fn template(name: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": "none"}]);
    json!({"metadata": {"labels": {"app": name}}, "spec": spec})
}

fn create(
    world: &World,
    (group, plural): (&str, &str),
    name: &str,
    owner: Option<&Value>,
    spec: &Value,
) -> Value {
    let owners = Vec::from_iter(owner.map(|it| {
        let Value::Object(metadata) = &it["metadata"] else { panic!("{it}") };
        json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true})
    }));
    let app = name.split('-').next();
    let object =
        json!({"metadata": {"name": name, "labels": {"app": app}, "ownerReferences": owners}, "spec": spec});
    world.api().create(&format!("{group}/v1/namespaces/default/{plural}"), &object).unwrap()
}

fn app(world: &World, plural: &str, name: &str, owner: Option<&Value>, pod: &Value) -> Value {
    let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template(name, pod.clone())});
    create(world, ("/apis/apps", plural), name, owner, &spec)
}

fn pod(world: &World, name: &str, owner: Option<&Value>, node: &str, spec: &Value) {
    let mut spec = template(name, spec.clone())["spec"].take();
    spec["nodeName"] = node.into();
    create(world, ("/api", "pods"), name, owner, &spec);
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    world.api().merge_patch(&format!("{PODS}/{name}/status"), &ready).unwrap();
}

fn budget(world: &World, name: &str, allowed: usize) {
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": name}}});
    create(world, ("/apis/policy", "poddisruptionbudgets"), name, None, &spec);
    let path = format!("/apis/policy/v1/namespaces/default/poddisruptionbudgets/{name}/status");
    world.api().merge_patch(&path, &json!({"status": {"disruptionsAllowed": allowed}})).unwrap();
}

/// How often the API server has listed the pods of all namespaces.
fn listings(world: &World) -> usize {
    let metrics = world.api().get("/metrics").unwrap();
    let marks = ["apiserver_request_total{", r#",resource="pods""#, r#"scope="cluster""#, r#"verb="LIST""#];
    let lines = metrics.as_str().unwrap().lines().filter(|line| marks.iter().all(|mark| line.contains(mark)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

fn populated() -> World {
    let world = World::disposable();
    world.node("g1", "").node("g2", "").node("plain", "").apply(&gpu("gpu"));
    let (anywhere, on_gpu) = (json!({}), json!({"nodeSelector": {"work": "gpu"}}));
    let web = app(&world, "deployments", "web", None, &anywhere);
    let web = app(&world, "replicasets", "web", Some(&web), &anywhere);
    for (name, node) in [("web-1", "g1"), ("web-2", "g2"), ("web-3", "plain")] {
        pod(&world, name, Some(&web), node, &anywhere);
    }
    let patient =
        json!({"tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]});
    pod(&world, "db-0", Some(&app(&world, "statefulsets", "db", None, &patient)), "g1", &patient);
    pod(&world, "driver-1", Some(&app(&world, "daemonsets", "driver", None, &on_gpu)), "g1", &on_gpu);
    pod(&world, "debug", None, "g2", &anywhere);
    app(&world, "deployments", "idle", None, &on_gpu);
    let job = json!({"template": template("nightly", json!({"nodeSelector": {"work": "gpu"}, "restartPolicy": "Never"}))});
    create(
        &world,
        ("/apis/batch", "cronjobs"),
        "nightly",
        None,
        &json!({"schedule": "@daily", "jobTemplate": {"spec": job}}),
    );
    budget(&world, "web", 1);
    budget(&world, "db", 0);
    world
}

const IMPACT: &str = "
Impact on lab:
  2 workloads left with no node that fits:
    CronJob default/nightly (0 pods): taint out:NoExecute comes on 2 nodes (rule/out)
    Deployment default/idle (0 pods): taint out:NoExecute comes on 2 nodes (rule/out)
  5 pods removed from 2 nodes, as taint out:NoExecute comes:
    Pod default/debug: evicted, and nothing makes it again
    DaemonSet default/driver: 1 of 1 deleted (driver-1)
    StatefulSet default/db: 1 of 1 deleted after 60 s (db-0)
    Deployment default/web: 2 of 3 evicted (web-1, web-2)
  2 disruption budgets touched:
    default/db allows 0 now and is not kept: Kubernetes deletes 1 pod without asking it
    default/web allows 1 now: it slows 2 evictions
  1 DaemonSet affected:
    default/driver loses 2 nodes (g1, g2): taint out:NoExecute comes
  This is by kube-scheduler's default filters, for the pods that exist now.
";

#[test]
fn a_plan_names_all_that_a_taint_does_and_all_that_it_has_no_right_to_see() {
    let world = populated();
    let file = gpu("gpu") + &rule("out", "groups: [gpu], nodeTaints: ['out:NoExecute']");
    assert_says(&world.plan(&file), &[IMPACT]);
    let comment = world.exits(0, "plan -o markdown", &file).stdout;
    assert_says(&comment, &["**It strands 2 workloads.**", "**It can break 1 disruption budget.**", IMPACT]);
    let plan: Value = serde_json::from_str(&world.exits(0, "plan -o json", &file).stdout).unwrap();
    let db = json!({
        "workload": {"kind": "StatefulSet", "namespace": "default", "name": "db"},
        "pod_count": 1,
        "has_controller": true,
        "pods": [{"name": "db-0", "node": "g1", "how": "deleted", "after_seconds": 60, "has_empty_dir": false, "causes": ["taint out:NoExecute comes"]}],
    });
    assert_eq!(plan["clusters"][0]["impact"]["evictions"][3], db);
    assert_says(&world.exits(1, "apply", &file).stderr, &["out:NoExecute", "evicts pods", "--yes"]);

    let grant = |group: &str, resources: &[&str]| {
        world
            .api()
            .grant("viewer", json!([{"apiGroups": [group], "resources": resources, "verbs": ["list"]}]))
            .unwrap();
        let command = format!("plan --kubeconfig {}", world.lab.kubeconfig_for("viewer", &[]).display());
        world.exits(0, &command, &file).stdout
    };
    let blind = grant("", &["nodes"]);
    assert_says(
        &blind,
        &[
            "Impact on lab: not fully known.",
            "Not judged: evictions",
            "list on pods, poddisruptionbudgets.policy, deployments.apps",
        ],
    );
    grant("", &["pods", "replicationcontrollers"]);
    grant("apps", &["*"]);
    let partial = grant("batch", &["jobs"]);
    let gap = "Not judged: disruption budgets; CronJobs. Grant the kubeconfig's user list on poddisruptionbudgets.policy, cronjobs.batch,";
    assert_says(&partial, &["1 workload left with no node", "5 pods removed", gap]);
}

#[test]
fn apply_asks_before_it_strands_a_server_holds_it_and_pods_are_listed_once_or_not_at_all() {
    let world = World::disposable();
    let (start, on_gpu) = (listings(&world), json!({"nodeSelector": {"work": "gpu"}}));
    let harmless = world.node("g1", "").apply(&gpu("gpu"));
    assert_says(&harmless, &["Impact on lab: no pod is evicted, and no workload is stranded."]);
    assert!(!world.apply(&gpu("gpu")).contains("Impact"));
    assert_eq!(listings(&world), start + 1);

    app(&world, "deployments", "idle", None, &on_gpu);
    let asked = world.exits(1, "apply", &gpu("cpu"));
    assert_says(
        &asked.stdout,
        &["Deployment default/idle (0 pods): label work=gpu becomes work=cpu on 1 node (group/gpu)"],
    );
    assert_says(&asked.stderr, &["in lab, group/gpu leaves 1 workload", "--yes"]);
    assert_eq!(world.labels("g1"), "work=gpu");
    world.exits(0, "apply --yes", &gpu("cpu"));
    assert_eq!(world.labels("g1"), "work=cpu");

    world.user.write("objects/all.yaml", gpu("gpu"));
    let (_server, wait) = (world.user.serve(&["-f", "objects"]), ["wait", "-f", "objects"]);
    world.user.ok(&wait);
    let file = group("gpu", "nodes: ['g*'], nodeLabels: {work: gpu}, nodeTaints: ['mine:NoSchedule']");
    // A runner with no store gives the code, and a workload that comes later does not spoil it.
    let plan = world.colleague().plan(&file);
    let code = plan.lines().find_map(|line| line.trim().strip_prefix("nodeherd.io/approve: ")).expect(&plan);
    app(&world, "statefulsets", "later", None, &on_gpu);
    world.user.write("objects/all.yaml", &file);
    assert_says(&world.user.fails(&wait), &["held", "group/gpu leaves 2 workloads with no node", code]);
    assert_eq!(world.taints("g1"), NONE);
    let approval = format!("{{name: gpu, annotations: {{nodeherd.io/approve: {code}}}}}");
    world.user.write("objects/all.yaml", file.replace("{name: gpu}", &approval));
    world.user.ok(&wait);
    assert_eq!(world.taints("g1"), ["mine:NoSchedule"]);
}
