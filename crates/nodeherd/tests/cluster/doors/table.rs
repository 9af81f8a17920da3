//! Every hazard with the doors that can cause it, and every other command.

use crate::capi::management::Management;
use crate::common::{group, rule};

/// One harmful change. The Nodes are `n1` and `n2` with `pool=web`, and `n3` with `owner=ann`.
#[derive(Default)]
pub struct Case {
    pub hazard: &'static str,
    /// The files before and after. They make it through `apply` and `serve -f`.
    pub before: String,
    pub after: String,
    /// The group or rule for `undo`, as `nodegroup NAME` or `rule NAME`, if a revision can make it.
    pub undo: Option<&'static str>,
    /// Whether only files can make it, so that `restore` cannot.
    pub needs_files: bool,
    /// The commands that do the same harm.
    pub commands: &'static [&'static str],
    /// A command that does, once the group `web` has been paused and given `after`.
    pub after_pause: Option<&'static str>,
    /// The method, the path below the cluster and the body with which Magnum's client does it.
    pub magnum: Option<(&'static str, &'static str, &'static str)>,
}

pub fn of_keys() -> Vec<Case> {
    let web = |fields: &str| group("web", &format!("selector: pool=web, {fields}"));
    vec![
        Case {
            hazard: "evict",
            before: web(""),
            after: web("nodeTaints: ['out:NoExecute']"),
            undo: Some("nodegroup web"),
            commands: &[
                "nodegroup update lab web --node-taints out:NoExecute",
                "nodegroup create lab new --nodes n3 --node-taints out:NoExecute",
            ],
            after_pause: Some("nodegroup resume lab web"),
            magnum: Some((
                "PATCH",
                "/nodegroups/web",
                r#"[{"op": "add", "path": "/node_taints/-", "value": "out:NoExecute"}]"#,
            )),
            ..Case::default()
        },
        Case {
            // A DaemonSet selects `edge=true`.
            hazard: "evict",
            before: web("nodeLabels: {edge: 'true'}"),
            after: web("nodeLabels: {edge: 'True'}"),
            undo: Some("nodegroup web"),
            commands: &["nodegroup update lab web --node-labels edge=True", "nodegroup delete lab web"],
            magnum: Some(("DELETE", "/nodegroups/web", "null")),
            ..Case::default()
        },
        Case {
            // Another selects `nodeherd.io/nodegroup=pinned`.
            hazard: "evict",
            before: group("pinned", "nodes: [n1], nodeLabels: {a: b}"),
            after: group("pinned", "nodes: [n2], nodeLabels: {a: b}"),
            commands: &["release lab", "release lab pinned"],
            ..Case::default()
        },
        Case {
            // A Deployment selects `work=gpu`.
            hazard: "strand",
            before: rule("work", "nodes: [n1], nodeLabels: {work: gpu}"),
            after: rule("work", "nodes: [n1], nodeLabels: {work: cpu}"),
            undo: Some("rule work"),
            commands: &["rule delete lab work"],
            ..Case::default()
        },
        Case {
            hazard: "strand",
            before: web("nodeLabels: {work: gpu}"),
            after: web("nodeLabels: {x: '1'}"),
            commands: &["nodegroup update lab web --node-labels x=1", "nodegroup delete lab web"],
            ..Case::default()
        },
        Case {
            hazard: "untaint",
            before: web("nodeTaints: ['own:NoSchedule']"),
            after: web(""),
            undo: Some("nodegroup web"),
            commands: &["nodegroup update lab web --node-taints=", "nodegroup delete lab web"],
            magnum: Some(("PATCH", "/nodegroups/web", r#"[{"op": "remove", "path": "/node_taints"}]"#)),
            ..Case::default()
        },
        Case {
            hazard: "overwrite",
            before: rule("owner", "nodes: [n1], nodeLabels: {owner: ml}"),
            after: rule("owner", "nodes: [n3], nodeLabels: {owner: ml}"),
            undo: Some("rule owner"),
            commands: &["nodegroup create lab ml --nodes n3 --node-labels owner=ml"],
            ..Case::default()
        },
        Case {
            hazard: "move",
            before: group("small", "nodes: [none], priority: 5") + &web("nodeLabels: {a: b}"),
            after: group("small", "selector: pool, priority: 5") + &web("nodeLabels: {a: b}"),
            commands: &[
                "nodegroup update lab small --selector pool",
                "nodegroup create lab wide --selector pool --priority 5",
            ],
            ..Case::default()
        },
        Case {
            hazard: "rename",
            before: web("nodeLabels: {a: b}"),
            after: web("nodeLabels: {a: b}").replace("name: web", "name: www"),
            needs_files: true,
            ..Case::default()
        },
    ]
}

pub fn of_machines(management: &Management) -> Vec<Case> {
    let made = |version: &str, size: u32| {
        management.group("made", &format!("version: {version}"), &format!("nodeCount: {size}"))
    };
    vec![
        Case {
            hazard: "delete",
            before: made("v1.34.3", 2),
            after: made("v1.34.3", 1),
            commands: &["nodegroup resize lab made 0", "nodegroup delete lab made"],
            magnum: Some(("POST", "/actions/resize", r#"{"nodegroup": "made", "node_count": 1}"#)),
            ..Case::default()
        },
        Case {
            hazard: "replace",
            before: made("v1.33.0", 2),
            after: made("v1.34.3", 2),
            undo: Some("nodegroup made"),
            commands: &["nodegroup update lab made --node-labels tier=b"],
            ..Case::default()
        },
    ]
}

/// The commands that every case with files, or with `undo`, goes through.
pub const GENERAL: [&str; 4] = ["apply", "restore", "nodegroup undo", "rule undo"];

/// Commands that can do no harm on a cluster without machines on hosts. Each line changes something.
pub const HARMLESS: [&str; 19] = [
    "cluster add lab --labels a=b",
    "cluster remove lab",
    "nodegroup pause lab web",
    "token create new",
    "token revoke old",
    "key add",
    "key rotate",
    "group create new",
    "group rename old new",
    "group delete old",
    "group add h1 old",
    "group assign h1 old",
    "group remove h1 spare",
    "host set h1 user.rack=r1",
    "host rename h1 h2",
    "host drain h1",
    "project create new",
    "project set old user.a=c",
    "project unset old user.a",
];

/// Commands that need more than an API server, each with the file that tests its dry run or its question.
pub const ELSEWHERE: [(&str, &str); 15] = [
    ("autoscaler config", include_str!("../../openstack/autoscaling.rs")),
    ("node drain", include_str!("../gentle.rs")),
    ("node undrain", include_str!("../gentle.rs")),
    ("operation retry", include_str!("../../kubelets/operating.rs")),
    ("operation cancel", include_str!("../../kubelets/operating.rs")),
    ("operation delete", include_str!("../../kubelets/operating.rs")),
    ("approve", include_str!("../../crds/holding.rs")),
    ("nodegroup replace", include_str!("../../joining/asking.rs")),
    ("host edit", include_str!("../../joining/asking.rs")),
    ("host remove", include_str!("../../joining/asking.rs")),
    ("group edit", include_str!("../../joining/asking.rs")),
    ("host add", include_str!("../../joining/asking.rs")),
    ("launch", include_str!("../../joining/asking.rs")),
    ("project delete", include_str!("../../joining/asking.rs")),
    ("key reset", include_str!("../../operations/keys.rs")),
];

/// The starts of the commands that change nothing that is declared. `serve` holds, and `agent` writes only facts.
pub const READ_ONLY: [&str; 14] = [
    "plan", "wait", "status", "validate", "schema", "import", "export", "audit", "doctor", "backup",
    "console", "generate", "serve", "agent",
];

/// The same for their ends.
pub const READING_VERBS: [&str; 5] = [" explain", " list", " show", " history", " bootstrap"];
