//! Every field of every spec is exported, and reads back the same.

use std::collections::BTreeSet;

use nodeherd_core::edit::{self, Registration};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::spec::Declared;
use nodeherd_wire::file::{self, Object, encode};
use nodeherd_wire::manifest::SCHEMA;
use serde_json::Value;

/// Between them they set every field of the schema to something other than its default.
const OBJECTS: &str = r##"
- kind: Cluster
  spec:
    project: p
    labels: {snake_key: x}
    gateUntil: a=b
    gateTimeout: never
    technicalId: shoot--a
    flavorId: f
    imageId: 007
    driver:
      openstack:
        {cloud: c, networks: [n], availabilityZones: [z], securityGroups: [s], keyPair: k, configDrive: true, serverGroup: g, bootVolume: {size: 9, type: ssd}}
    bootstrap: {format: k3s, server: "https://k:6443", kubeletArgs: {v: "2"}, cloudInit: "#cloud-config\n  a: b  \n\n\tc\n"}
- kind: NodeGroup
  spec:
    cluster: c
    nodes: ["n?"]
    selector: a in (b,c),!d,e>1
    priority: -1
    leaveAfter: 0s
    nodeLabels: {snake_key: "no"}
    controllerLabels: {node-role.kubernetes.io/a: ""}
    nodeTaints: ["a=b:NoSchedule", {key: c, effect: NoExecute}]
    role: r
    labels: {"<<": "~"}
    mergeLabels: true
    driver: {lxd: {type: virtual-machine}}
    nodeCount: 0
    autoscale: true
    capacity: {cpu: 500m, nvidia.com/gpu: "1"}
    nodeAnnotations: {snake_key: "{\"a\": 1}\n b "}
    minNodeCount: 1
    maxNodeCount: 0
    flavorId: f
    imageId: i
    dockerVolumeSize: 1
    target: "@g"
    spread: user.rack
    bootstrap: {}
    machineLabels: [{name: a_b, value: ""}, {name: c, value: " d ", triggerRollingOnUpdate: true}]
    rollout: {strategy: replace, maxSurge: 25%, maxUnavailable: 2, drainTimeout: 1h30m, forceDrain: true, batch: 10%, interval: 5m,
      maxAge: 720h, windows: [{days: [Sat, sunday], start: "22:00", duration: 6h, timeZone: Europe/Berlin}]}
    healing: {joinTimeout: 1m, unreadyTimeout: 2m, backoff: 3s, conditions: [{type: KernelDeadlock, status: "True", for: 5m}]}
- kind: NodeGroup
  spec:
    cluster: c
    driver:
      capi:
        {context: m, namespace: n, clusterName: c, version: v1.34.3, nodeName: "{{ local_hostname }}", kubeletArgs: {v: "2"},
         preKubeadmCommands: [sync], infrastructureTemplate: {apiGroup: g.example.com, kind: ExampleMachineTemplate, name: t}}
- {kind: NodeGroup, spec: {cluster: c, driver: existing}}
- {kind: NodeGroup, spec: {cluster: c, driver: {openstack: {cloud: c, bootVolume: {size: 1}}}}}
- kind: NodeRule
  spec:
    {cluster: c, nodes: [n], selector: a, groups: [g], includeControlPlane: true, leaveAfter: 1s, nodeLabels: {b: c}, nodeTaints: ["t:NoSchedule"],
     nodeAnnotations: {a: "no"}, perNode: {n: {nodeLabels: {d: "007"}, nodeAnnotations: {e: "~"}, nodeTaints: ["u:NoSchedule"]}}}
- kind: NodeOperation
  spec:
    {cluster: c, nodes: [n], selector: a, groups: [g], includeControlPlane: true, image: i, check: [a, "$(b)"], run: ["007", ""],
     reboot: true, verify: ["a\nb"], drain: false, timeout: 1m, every: 1h}
"##;

/// Credentials and their paths, and other spellings of what is exported.
const NEVER_EXPORTED: [&str; 10] = [
    "uid",
    "kubeconfig",
    "cloudsFile",
    "token",
    "tokenFile",
    "existing",
    "matchLabels",
    "matchExpressions",
    "operator",
    "values",
];

fn decoded(yaml: &str) -> Vec<Object> {
    let (trees, faults) = file::parse(yaml.as_bytes());
    assert_eq!(faults, []);
    let decode = |tree| {
        let (object, problems) = file::decode(tree);
        assert!(
            !problems.iter().any(nodeherd_core::model::problem::Problem::is_error),
            "{problems:?} in {yaml}"
        );
        object.unwrap()
    };
    trees.iter().map(decode).collect()
}

fn encoded(object: &Object) -> Value {
    match object.clone() {
        Object::Member(cluster, Declared::Group(name, spec)) => encode::group(cluster.as_ref(), &name, &spec),
        Object::Member(cluster, Declared::Rule(name, spec)) => encode::rule(cluster.as_ref(), &name, &spec),
        Object::Member(cluster, Declared::Operation(name, spec)) => {
            encode::operation(&cluster.unwrap(), &name, &spec)
        }
        Object::Cluster(object) => {
            let ((uuid, uid, api_address), now) = (Default::default(), jiff::Timestamp::UNIX_EPOCH);
            let registration =
                Registration { uuid, name: object.name, uid, api_address, kubeconfig: Secret::new("") };
            let mut state = edit::register(registration, now);
            edit::configure(&mut state, object.spec, object.project, now);
            encode::cluster(&state.cluster)
        }
        Object::Fleet(_) => unreachable!(),
    }
}

/// The names of the fields that a schema has, however deep.
fn named_by(root: &Value, schema: &Value) -> BTreeSet<String> {
    let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(&reference[1..]));
    let properties = schema["properties"].as_object().into_iter().flatten();
    let below = properties.clone().map(|(_, it)| it).chain(referred).chain(schema.get("items"));
    properties.map(|(name, _)| name.clone()).chain(below.flat_map(|it| named_by(root, it))).collect()
}

#[test]
fn every_field_of_the_schema_is_exported_and_reads_back_the_same() {
    let head = "\n- apiVersion: nodeherd.io/v1\n  metadata: {name: a}\n  kind";
    let yaml = OBJECTS
        .replace("\n- kind", head)
        .replace("- {kind", "- {apiVersion: nodeherd.io/v1, metadata: {name: a}, kind");
    let objects = decoded(&yaml);
    let exported: Vec<_> = objects.iter().map(encoded).collect();
    assert_eq!(decoded(&encode::documents(&exported).unwrap()), objects);

    let (root, text): (Value, _) = (SCHEMA.clone(), Value::from(exported).to_string());
    let mut fields: BTreeSet<_> = ["Cluster", "NodeGroup", "NodeRule", "NodeOperation"]
        .iter()
        .flat_map(|kind| named_by(&root, &root["definitions"][kind]))
        .collect();
    assert!(fields.len() > 60, "{fields:?}");
    fields.retain(|field| !text.contains(&format!("\"{field}\":")));
    assert_eq!(fields, NEVER_EXPORTED.map(String::from).into(), "give a new field a value in OBJECTS");
}
