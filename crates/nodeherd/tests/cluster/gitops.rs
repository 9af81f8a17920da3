//! `serve -f` with nobody watching, and `wait`.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Server, assert_says, eventually, group, rule};
use crate::world::{LATEST, LEASE, NONE, TAINT, World, approved, gpu};

const PATH: &str = "objects/all.yaml";
const WAIT: [&str; 3] = ["wait", "-f", "objects"];
/// In block style, so that a cut can leave it valid.
const WEB: &str = "---\napiVersion: nodeherd.io/v1\nkind: NodeGroup\nmetadata: {name: web}\nspec:\n  nodes: [n3]\n  nodeLabels:\n    tier: frontend\n";

fn serve(world: &World, flags: &[&str], file: &str) -> Server {
    world.node("n1", "chip=gpu").node("n2", "chip=gpu").node("n3", "").user.write(PATH, file);
    let server = world.user.serve(&[&["-f", "objects"], flags].concat());
    world.user.ok(&WAIT);
    server
}

/// The codes that a runner with an empty store is told to put in the files.
fn codes(world: &World, command: &str, file: &str) -> String {
    let plan = world.colleague().exits(0, command, file).stdout;
    plan.lines().find_map(|line| line.trim().strip_prefix("nodeherd.io/approve: ")).expect(&plan).into()
}

fn accidents_change_nothing(flags: &[&str], without_gpu: &str) {
    let (world, whole) = (World::new(), format!("{WEB}{}", gpu()));
    let server = serve(&world, flags, &whole);
    let (before, stored, writes) = (world.snapshot(), world.user.ok(&["export"]), world.writes());
    let cut_after = |text: &str| Some(whole[..whole.find(text).unwrap() + text.len()].to_owned());
    let accidents = [
        (cut_after("nodeTaints: ['dedi"), "objects/all.yaml:13: not valid YAML", "refused"),
        (cut_after("tier: front"), "cut off in the middle of a line", "refused"),
        (Some(whole.replace("name: gpu", "name: a-gpu")), "that is a rename", "held"),
        (None, "holds no objects", "refused"),
        (Some(WEB.into()), without_gpu, if flags.is_empty() { "in-force" } else { "held" }),
    ];
    // Each takes two readings, and a file that does not parse is refused before --prune can matter.
    for (text, reason, state) in accidents.into_iter().skip(if flags.is_empty() { 0 } else { 2 }) {
        let judged = server.get("/v1/files")["digest"].take();
        match text {
            Some(text) => drop(world.user.write(PATH, text)),
            None => fs::remove_file(world.user.dir().join(PATH)).unwrap(),
        }
        assert_says(&world.user.fails(&WAIT), &[reason]);
        eventually(|| server.get("/v1/files")["digest"] == judged, false);
        assert_eq!(server.get("/v1/files")["state"], state, "{reason}");
        assert_says(&server.process.log(), &[reason]);
        assert_eq!(world.user.ok(&["export"]), stored, "{reason}");
    }
    assert_eq!((world.snapshot(), world.writes()), (before, writes));
    world.node("n4", "chip=gpu");
    eventually(|| world.taints("n4"), [TAINT]);
    world.user.write(PATH, whole);
    world.user.ok(&WAIT);
}

#[test]
fn a_truncated_file_a_renamed_group_and_an_emptied_directory_change_nothing() {
    accidents_change_nothing(&[], "no longer in the files");
}

#[test]
fn nor_do_they_with_prune() {
    accidents_change_nothing(&["--prune"], "takes taint dedicated:NoSchedule off 2 nodes");
}

#[test]
fn no_execute_is_held_until_that_very_change_is_approved_and_a_new_pod_is_not_held_again() {
    let world = World::new();
    let flags = ["--installation", "chart"];
    let quarantine = rule("sick", "selector: sick, nodeTaints: ['sick:NoExecute']");
    let server = serve(&world, &flags, &(gpu() + &quarantine));
    let evicting = |nodes: &str| {
        gpu() + &quarantine + &rule("out", &format!("nodes: [{nodes}], nodeTaints: ['out:NoExecute']"))
    };
    let code = codes(&world, "plan", &evicting("n3"));

    world.user.write(PATH, approved(&evicting("n*"), "out", &code));
    assert_says(&world.user.fails(&WAIT), &["held", "rule/out adds taint out:NoExecute to 3 nodes"]);
    assert_eq!(world.taints("n3"), NONE);
    let file = approved(&evicting("n3"), "out", &code);
    assert_says(&world.colleague().plan(&file), &["approved: rule/out"]);
    world.user.write(PATH, &file);
    world.user.ok(&["wait", "-f", PATH]);
    assert_eq!([world.taints("n1"), world.taints("n3")], [[TAINT], ["out:NoExecute"]]);

    // The successor has an empty store, and finds a Node that fell sick while nothing ran.
    let remembered =
        || world.api().get(LEASE).unwrap()["metadata"]["annotations"]["nodeherd.io/files"].take();
    let first = remembered();
    let last = file + WEB;
    world.user.write(PATH, &last);
    world.user.ok(&WAIT);
    eventually(|| [Value::Null, first.clone()].contains(&remembered()), false);
    server.stop();
    world.label("n1", "sick", Some(""));
    let next = world.colleague();
    next.user.write(PATH, last);
    let _server = next.user.serve(&[&["-f", "objects"], &flags[..]].concat());
    next.user.ok(&WAIT);
    assert_eq!(world.taints("n1"), [TAINT, "sick:NoExecute"]);
}

#[test]
fn a_rename_and_a_deletion_go_ahead_once_approved() {
    let world = World::new();
    let _server = serve(&world, &["--prune"], &(gpu() + WEB));
    let renamed = gpu().replace("name: gpu", "name: cuda") + WEB;
    world.user.write(PATH, approved(&renamed, "cuda", &codes(&world, "plan --prune", &renamed)));
    world.user.ok(&WAIT);
    assert_eq!((world.group_of("n1"), world.taints("n1")), ("cuda".into(), vec![TAINT.into()]));

    world.user.write(PATH, approved(WEB, "web", &codes(&world, "plan --prune", WEB)));
    world.user.ok(&WAIT);
    assert_eq!((world.labels("n1"), world.taints("n1")), ("chip=gpu".into(), Vec::new()));
}

#[test]
fn the_api_cannot_change_what_the_files_manage_until_they_let_go_of_it() {
    let world = World::new();
    let rack = rule("rack", "nodes: [n1], nodeLabels: {rack: a}");
    let server = serve(&world, &[], &(gpu() + WEB + &rack));
    let headers = [("X-Auth-Token", server.token.as_str()), LATEST];
    let patch = json!([{"op": "remove", "path": "/node_taints"}]);
    for (method, path, body) in [
        ("PATCH", "/nodegroups/gpu", Some(&patch)),
        ("DELETE", "/nodegroups/gpu", None),
        ("DELETE", "/rules/rack", None),
        ("POST", "/actions/release", Some(&json!({"key": "workload"}))),
        ("POST", "/actions/release", Some(&json!({}))),
        ("DELETE", "", None),
    ] {
        let (status, reply) = server.request_with(&headers, method, &format!("/v1/clusters/lab{path}"), body);
        assert_eq!(status, 409, "{method} {path}: {reply}");
        assert_says(&reply.to_string(), &["managed by the files"]);
    }
    assert_says(&world.exits(1, "apply", &group("gpu", "nodes: [n1]")).stderr, &["managed by the files"]);
    assert_says(&world.exits(1, "apply --prune", &gpu()).stderr, &["managed by the files"]);
    world.apply(&(gpu() + &group("own", "nodes: [none]")));
    world.user.ok(&["nodegroup", "delete", "lab", "own"]);

    world.user.write(PATH, format!("{WEB}{rack}"));
    assert_says(&world.user.fails(&WAIT), &["group/gpu of cluster lab"]);
    world.user.ok(&["release", "lab", "gpu"]);
    world.user.ok(&WAIT);
    assert_eq!(world.taints("n2"), [TAINT]);

    server.stop();
    world.user.ok(&["rule", "delete", "lab", "rack"]);
}

#[test]
fn files_come_into_force_again_after_a_restore() {
    let world = World::new();
    let _server = serve(&world, &[], WEB);
    world.user.ok(&["backup", "old.backup"]);
    world.user.write(PATH, WEB.replace("frontend", "backend"));
    world.user.ok(&WAIT);
    world.user.ok(&["restore", "old.backup", "--replace"]);
    let tier = || world.user.json(&["nodegroup", "show", "lab", "web"])["node_labels"]["tier"].take();
    eventually(|| (tier(), world.labels("n3")), (json!("backend"), "tier=backend".into()));
}
