//! From `helm install` to `helm uninstall`.

use nodeherd_lab::Kubelets;
use serde_json::{Value, json};

use crate::common::{assert_says, eventually, group, object, rule};
use crate::rights;
use crate::site::Site;

const APPLY: &str = "apply -f objects.yaml";
const WAIT: &str = "wait --for=condition=Ready --timeout=100s -f objects.yaml";

fn write_objects(site: &Site, taints: &str) {
    let gpu =
        group("gpu", &format!("nodes: ['gpu-*'], nodeLabels: {{workload: gpu}}, nodeTaints: [{taints}]"));
    let kairos = rule("kairos", "selector: kairos.io/flavor=ubuntu, nodeLabels: {os: kairos}");
    site.kubectl.write("objects.yaml", gpu + &kairos);
}

/// The labels and taints of every Node.
fn keys(site: &Site) -> Vec<Value> {
    let nodes = site.kubectl.json(&["get", "nodes"]);
    nodes["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| json!([node["metadata"]["labels"], node["spec"]["taints"]]))
        .collect()
}

fn declare(site: &Site) {
    write_objects(site, "");
    site.runs(0, APPLY);
    site.runs(0, WAIT);
    eventually(|| site.runs(0, "get nodes -l workload=gpu,os=kairos -o name").stdout, "node/gpu-1\n");
    let explained = site.runs(0, "exec -n herd deploy/nodeherd -- nodeherd node explain prod gpu-1").stdout;
    assert_says(&explained, &["kairos"]);

    // A Node has its keys as it registers.
    site.kubectl.write("node.yaml", "{apiVersion: v1, kind: Node, metadata: {name: gpu-2}}");
    eventually(
        || site.runs(0, "create --dry-run=server -o yaml -f node.yaml").stdout.contains("workload: gpu"),
        true,
    );

    site.runs(0, "create clusterrolebinding viewer --clusterrole=view --user=viewer");
    site.runs(0, "create clusterrolebinding editor --clusterrole=nodeherd-edit --user=editor");
    eventually(|| site.kubectl.run(&["get", "nodeherd", "--as=viewer"]).code, Some(0));
    site.runs(1, "delete nodegroup gpu --as=viewer");
}

fn preview_and_hold(site: &Site) -> String {
    site.runs(0, &format!("create deployment train --image={} --replicas=0", Kubelets::IMAGE));
    let pod = json!({"nodeSelector": {"workload": "gpu"}, "terminationGracePeriodSeconds": 1});
    site.runs(
        0,
        &format!("patch deployment train -p {}", json!({"spec": {"replicas": 1, "template": {"spec": pod}}})),
    );
    site.runs(0, "rollout status deployment/train");

    // Storage and namespaces are listed only if some pod needs them.
    let apart = json!([{"topologyKey": "rack", "labelSelector": {}, "namespaceSelector": {"matchLabels": {"team": "a"}}}]);
    let spec = json!({
        "containers": [{"name": "main", "image": "none"}], "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "none"}}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
    });
    site.kubectl.write(
        "pod.json",
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "unbound"}, "spec": spec}).to_string(),
    );
    site.runs(0, "create -n kube-system -f pod.json");
    write_objects(site, "'out:NoExecute'");
    let warned = site.runs(0, &format!("{APPLY} --dry-run=server --as=editor")).stderr;
    assert_says(&warned, &["Warning: evicts 1 pod", "Warning: strands", "train"]);
    site.runs(0, &format!("{APPLY} --as=editor"));
    site.runs(0, "wait --for=condition=Held --timeout=100s nodegroup/gpu");
    warned.split_whitespace().find(|word| word.starts_with("nodeherd.io/approve=")).unwrap().to_owned()
}

/// The drain evicts the server, and the pod that takes its place goes on.
fn operate_on_the_servers_own_node(site: &Site) {
    let server = || site.runs(0, "get pods -n herd --field-selector=spec.nodeName=system -o name").stdout;
    let first = server();
    let spec = format!(
        "nodes: [system], image: '{}', run: [touch, /host/run/patched], verify: [test, -e, /host/run/patched]",
        Kubelets::IMAGE
    );
    site.kubectl.write("patch.yaml", object("NodeOperation", "patch", &spec));
    site.runs(1, "apply -f patch.yaml --as=editor");
    let warned = site.runs(0, "apply -f patch.yaml").stderr;
    site.runs(0, "wait --for=condition=Held --timeout=100s nodeoperation/patch");
    let approval =
        warned.split_whitespace().find(|word| word.starts_with("nodeherd.io/approve=run-")).expect(&warned);
    site.runs(0, &format!("annotate nodeoperation patch {approval}"));
    site.runs(0, "wait --for=condition=Ready --timeout=100s nodeoperation/patch");
    assert!(server().lines().count() == 1 && server() != first, "{}", server());
    assert_eq!(site.runs(0, "get node system -o jsonpath={.spec.unschedulable}{.spec.taints}").stdout, "");
}

#[test]
fn kubectl_declares_previews_holds_and_approves_across_an_upgrade_and_an_uninstall_changes_no_node() {
    let site = Site::up();
    site.install(false);
    declare(&site);
    let approval = preview_and_hold(&site);

    // The new pod has an empty store, a new certificate and a new path for its webhook.
    let before = keys(&site);
    site.install(true);
    site.kubectl.write("invalid.yaml", group("bad", "nodeTaints: [a]"));
    eventually(|| site.kubectl.run(&["apply", "--dry-run=server", "-f", "invalid.yaml"]).code, Some(1));
    assert_says(&site.runs(0, "get nodegroup gpu").stdout, &["Held"]);
    assert_eq!(keys(&site), before);

    site.runs(0, &format!("annotate nodegroup gpu {approval} --as=editor"));
    site.runs(0, WAIT);
    assert_eq!(site.runs(0, "get node gpu-1 -o jsonpath={.spec.taints[*].key}").stdout, "out");
    eventually(|| site.runs(0, "get pods -o jsonpath={.items[*].status.phase}").stdout, "Pending");

    operate_on_the_servers_own_node(&site);

    let (granted, used) = (rights::granted(&site), rights::used(&site));
    assert_eq!((&granted - &used, &used - &granted), Default::default(), "unused, and lacking");
    // It also tries two checks that it can do without.
    assert_says(
        &site.runs(0, "exec -n herd deploy/nodeherd -- nodeherd doctor").stdout,
        &["ok       rights/crds"],
    );

    let before = keys(&site);
    site.helm(&["uninstall", "--wait", "nodeherd"]);
    eventually(|| site.runs(0, "get pods,validatingwebhookconfigurations -n herd -o name").stdout, "");
    assert_says(&site.runs(0, "get nodeherd").stdout, &["gpu", "kairos"]);
    site.runs(
        0,
        "delete --timeout=100s crd nodegroups.nodeherd.io noderules.nodeherd.io nodeoperations.nodeherd.io",
    );
    assert_eq!(keys(&site), before);
}
