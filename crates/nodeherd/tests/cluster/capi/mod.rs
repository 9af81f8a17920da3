//! The `capi` driver. One API server is both the workload and the management cluster.

pub mod management;
mod releasing;

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use self::management::Management;
use crate::common::{Nodeherd, assert_says, eventually, exec_user, group, kubeconfig, nowhere};
use crate::world::{FILE, NONE, TAINT, World};

const DEPLOYMENT: &str = "MachineDeployment";
const TEMPLATE: &str = "KubeadmConfigTemplate";

/// Registers a Node as a kubelet would with this template.
fn join(world: &World, name: &str, template: &Value) {
    let registration = &template["spec"]["template"]["spec"]["joinConfiguration"]["nodeRegistration"];
    let labels = registration["kubeletExtraArgs"][0]["value"].as_str().unwrap().split(',');
    let labels: Value = labels.map(|pair| pair.split_once('=').unwrap()).collect();
    world
        .node(name, "")
        .patch(name, &json!({"metadata": {"labels": labels}, "spec": {"taints": registration["taints"]}}));
}

#[test]
fn a_group_is_made_rolled_resized_and_deleted() {
    let world = World::new();
    let management = Management::on(&world);
    let objects = &management.objects;
    let file = |tier: &str, rollout: &str| {
        let driver = "version: 1.34.3, nodeName: '{{ local_hostname }}', kubeletArgs: {cloud-provider: external}, preKubeadmCommands: [sync]";
        let keys = format!(
            "nodeLabels: {{tier: {tier}}}, controllerLabels: {{node-role.kubernetes.io/gpu: ''}}, nodeTaints: ['{TAINT}']"
        );
        management.group(
            "gpu",
            driver,
            &format!("nodeCount: 3, {keys}, labels: {{availability_zone: east}}, rollout: {{{rollout}}}"),
        )
    };
    let first = file("a", "maxSurge: 25%, drainTimeout: 10m, forceDrain: true");
    assert_says(&world.plan(&first), &["+ create 3 machines"]);
    assert_eq!(objects.names(TEMPLATE), NONE);
    world.apply(&first);
    let (made, old) = (objects.get(DEPLOYMENT, "prod-gpu"), objects.all(TEMPLATE).remove(0));
    assert_eq!(made["spec"]["template"]["spec"]["deletion"]["nodeDrainTimeoutSeconds"], 600);
    assert_eq!(objects.names("Machine").len(), 3);
    join(&world, "old", &old);
    world.apply(&first);
    assert_eq!(objects.get(DEPLOYMENT, "prod-gpu"), made, "a second apply writes nothing");
    assert_eq!(world.taints("old"), [TAINT]);

    let second = file("b", "");
    objects.create("MachineSet", &json!({"name": "old"}), &made["spec"]);
    assert_says(
        &world.exits(1, "apply", &second).stderr,
        &["group/gpu deletes the machines of 3 nodes", "--yes"],
    );
    world.exits(0, "apply --yes", &second);
    assert_eq!(objects.names(TEMPLATE).len(), 2);
    assert_eq!(world.labels("old"), "node-role.kubernetes.io/gpu=,tier=a");
    objects.delete("MachineSet", "old");
    world.api().delete("/api/v1/nodes/old").unwrap();

    let resize = |name| ["nodegroup", "resize", "lab", "gpu", "2", "--yes", "--nodes-to-remove", name];
    assert_says(&world.user.fails(&resize("stranger")), &["\"stranger\" is none of its Machines"]);
    world.user.ok(&resize("prod-gpu-2-0"));
    assert_eq!(objects.names("Machine"), ["prod-gpu-2-1", "prod-gpu-2-2"]);
    let reference =
        objects.get(DEPLOYMENT, "prod-gpu")["spec"]["template"]["spec"]["bootstrap"]["configRef"].take();
    assert_ne!(reference["name"], old["metadata"]["name"]);
    assert_eq!(objects.names(TEMPLATE), [reference["name"].as_str().unwrap()]);

    assert_says(
        &world.exits(1, "apply --yes", &group("gpu", "")).stderr,
        &["has 2 machines", "cannot change"],
    );
    assert_says(&world.user.fails(&["cluster", "remove", "lab"]), &["it has machines"]);
    world.user.ok(&["nodegroup", "delete", "lab", "gpu", "--yes"]);
    assert_eq!([objects.names(DEPLOYMENT), objects.names(TEMPLATE)].concat(), NONE);
    assert_eq!(world.names("nodegroup"), ["default-master", "default-worker"]);
}

#[test]
fn apply_waits_through_counters_that_still_describe_the_old_spec() {
    let world = World::new();
    let management = Management::on(&world);
    let objects = &management.objects;
    world.apply(&management.group("gpu", "version: v1.33.0", "nodeCount: 3"));
    let upgraded = management.group("gpu", "version: v1.34.3", "nodeCount: 3");

    management.is_held.store(true, Ordering::Relaxed);
    world.exits(1, "apply --yes --timeout 2", &upgraded);
    let status = objects.get(DEPLOYMENT, "prod-gpu")["status"].take();
    assert_eq!(
        status,
        json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "upToDateReplicas": 3})
    );

    management.is_held.store(false, Ordering::Relaxed);
    world.apply(&upgraded);
    let versions: Vec<_> = objects.all("Machine").iter().map(|it| it["spec"]["version"].clone()).collect();
    assert_eq!(versions, ["v1.34.3"; 3]);
}

#[test]
fn a_tenant_reads_no_commands_of_a_groups_machines() {
    let world = World::new();
    let (management, server) = (Management::on(&world), world.user.serve(&[]));
    for command in ["hush-1", "hush-2"] {
        let driver = format!("preKubeadmCommands: [{command}]");
        world.exits(0, "apply --yes --no-wait", &management.group("gpu", &driver, "nodeCount: 0"));
    }
    assert_says(&world.user.ok(&["export"]), &["hush-2"]);
    let tenant = world.tenant();
    for command in ["export", "nodegroup show lab gpu", "nodegroup history lab gpu"] {
        let line = format!("{command} -o json --server {} --token-file token", server.url);
        let said = tenant.user.exits(0, &line.split(' ').collect::<Vec<_>>());
        assert!(
            (said.stdout.clone() + &said.stderr).contains("gpu") && !said.stdout.contains("hush"),
            "{command}"
        );
    }
}

#[test]
fn marks_decide_what_is_adopted_pruned_and_refused() {
    let world = World::new();
    let management = Management::on(&world);
    let (objects, colleague) = (&management.objects, world.colleague());
    world
        .apply(&(management.group("gpu", "", "nodeCount: 2") + &management.group("old", "", "nodeCount: 1")));
    let mut spec = objects.get(DEPLOYMENT, "prod-gpu")["spec"].take();
    spec["template"].as_object_mut().unwrap().remove("metadata");
    objects.create(DEPLOYMENT, &json!({"name": "prod-theirs"}), &spec);
    let before = objects.all(DEPLOYMENT);

    Management::give_kubeconfig(&colleague);
    let gpu = management.group("gpu", "", "");
    assert_says(&colleague.apply(&gpu), &["= keep 1 machine", "prod-old is not declared here"]);
    let refusal = colleague.exits(1, "apply --yes", &management.group("theirs", "", "nodeCount: 0")).stderr;
    assert_says(&refusal, &["prod-theirs exists and lacks this group's marks"]);
    assert_eq!(objects.all(DEPLOYMENT), before);
    assert_says(
        &colleague.exits(1, "apply --prune", &gpu).stderr,
        &["group/old", "deletes the machines of 1 node"],
    );
    colleague.exits(0, "apply --prune --yes", &gpu);
    assert_eq!(objects.all(DEPLOYMENT), [before[0].clone(), before[2].clone()]);

    colleague.apply(&management.group("gpu", "", "nodeCount: 4"));
    world.runs(0, "nodegroup create lab unrelated");
    assert_eq!(objects.get(DEPLOYMENT, "prod-gpu")["spec"]["replicas"], 4);
    assert_says(
        &world.runs(1, "nodegroup update lab gpu --priority 1").stderr,
        &["deletes the machines of 2 nodes"],
    );
}

#[test]
fn an_autoscaled_group_shows_the_replicas_and_writes_them_only_when_resized() {
    let world = World::new();
    let management = Management::on(&world);
    let objects = &management.objects;
    let file =
        management.group("gpu", "", "nodeCount: 0, maxNodeCount: 5, labels: {auto_scaling_enabled: 'true'}");
    world.apply(&file);
    objects.patch(DEPLOYMENT, "prod-gpu", &json!({"spec": {"replicas": 4}}));
    assert_eq!(world.user.json(&["nodegroup", "show", "lab", "gpu"])["node_count"], 4);
    world.exits(0, "plan --check", &file);

    let server = world.user.serve(&[]);
    world.user.ok(&["nodegroup", "update", "lab", "gpu", "--min-nodes", "1", "--wait"]);
    let deployment = objects.get(DEPLOYMENT, "prod-gpu");
    assert_eq!(
        deployment["metadata"]["annotations"]["cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"],
        "1"
    );
    assert_eq!(deployment["spec"]["replicas"], 4);
    world.user.ok(&["nodegroup", "resize", "lab", "gpu", "2", "--yes"]);
    eventually(|| objects.names("Machine").len(), 2);
    server.stop();
}

#[test]
fn bad_settings_are_refused_before_anything_is_asked_or_run() {
    let world = World::new();
    let management = Management::on(&world);
    let sound = management.group("gpu", "", "");
    let cases = [
        (sound.replace("namespace: ", "namespace: ../"), "lower-case letters"),
        (sound.replace("version: v1.34.3, ", ""), "version"),
        (sound.replace("clusterName: prod", "clusterName: typo"), "has no Cluster typo"),
        (management.group("gpu", "kubeletArgs: {node-labels: a=b}", ""), "nodeherd sets it"),
    ];
    for (file, cause) in cases {
        assert_says(&world.exits(1, "apply", &file).stderr, &[cause]);
    }

    let host = Nodeherd::new();
    let (server, trace) = (host.serve(&[]), world.user.dir().join("ran"));
    world
        .user
        .write("management.conf", kubeconfig(&nowhere(), &exec_user(&format!("touch {}", trace.display()))));
    world.user.write(FILE, sound);
    world.user.write("token", &server.token);
    let own = world.lab.kubeconfig().to_str().unwrap();
    for verb in [&["plan"][..], &["apply", "--yes"]] {
        let remote = ["-f", FILE, "--kubeconfig", own, "--server", &server.url, "--token-file", "token"];
        assert_says(&world.user.fails(&[verb, &remote].concat()), &["must be self-contained", "exec"]);
    }
    assert!(!trace.exists());
    assert_eq!(management.objects.names(TEMPLATE), NONE);
}
