//! `plan` and `wait` with read-only rights, while a server holds the Lease.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use nodeherd_lab::{output, repo_root};
use serde_json::json;

use crate::common::{assert_says, group, object};
use crate::world::{FILE, TAINT, World, gpu, gpu_with};

#[test]
fn a_read_only_token_plans_files_whose_kubeconfig_it_lacks() {
    let world = World::new();
    let server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").apply(&gpu());
    let (ci, holder, writes) = (world.colleague(), world.holder(), world.writes());
    ci.user.write(
        "token",
        world.user.json(&["token", "create", "ci", "--read-only"])["token"].as_str().unwrap(),
    );
    let remote = format!("--server {} --token-file token", server.url);
    let next = gpu().replace("workload: gpu", "workload: next");
    for kubeconfig in ["absent.conf", world.lab.kubeconfig().to_str().unwrap()] {
        let file = object("Cluster", "lab", &format!("kubeconfig: {kubeconfig}")) + &next;
        let plan = ci.exits(3, &format!("plan --check {remote}"), &file).stdout;
        assert_says(&plan, &["change label workload=next"]);
    }
    assert_says(&ci.exits(1, &format!("apply --cluster lab {remote}"), &next).stderr, &["read-only"]);
    let wait = format!("wait --timeout 0 --cluster lab {remote}");
    assert_says(&ci.exits(1, &wait, &next).stderr, &["not stored as declared: group gpu"]);
    ci.exits(0, &wait, &gpu());
    assert_eq!((world.holder(), world.writes()), (holder, writes));
}

#[test]
fn the_example_rights_are_enough_for_a_markdown_plan_in_which_text_stays_text() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").apply(&gpu());
    let rights = fs::read(repo_root().join("examples/gitops/read-only-rights.yaml")).unwrap();
    let objects = nodeherd_wire::file::parse(&rights).0;
    let role = objects
        .iter()
        .map(nodeherd_wire::tree::Tree::to_json)
        .find(|it| it["kind"] == "ClusterRole")
        .unwrap();
    world.api().grant("reviewer", role["rules"].clone()).unwrap();
    let (ci, holder) = (world.colleague(), world.holder());
    let flag = format!("--kubeconfig {}", world.lab.kubeconfig_for("reviewer", &[]).display());

    let file = gpu() + &group("'``` @all <img src=x>'", "nodes: [n1], nodeTaints: ['out:NoExecute']");
    let comment = ci.exits(0, &format!("plan -o markdown {flag}"), &file).stdout;
    assert_says(
        &comment,
        &[
            "Cluster `lab`: **1 node to write**, of 1.\n",
            "**Held by `serve -f`:** ```` group/``` @all <img src=x> adds taint out:NoExecute",
            "    nodeherd.io/approve: evict-",
            "\n````diff\n",
            "\n+   add taint out:NoExecute (evicts pods)\n",
        ],
    );
    assert!(comment.ends_with("\n````\n") && !comment.contains("Not judged"), "{comment}");
    assert_says(
        &ci.exits(1, &format!("wait --timeout 0 {flag}"), &file).stderr,
        &["1 node to write", "would hold"],
    );
    ci.exits(0, &format!("wait {flag}"), &gpu());
    assert_eq!(world.holder(), holder);
}

#[test]
fn a_markdown_plan_always_fits_in_a_comment() {
    let world = World::new();
    let long = |index| group(&format!("{}{index}", "g".repeat(240)), "nodes: [none]");
    world.user.write(FILE, (0..300).map(long).collect::<String>());
    let comment = world.user.ok(&["plan", "-o", "markdown", "-f", FILE]);
    assert!((50_000..65_536).contains(&comment.len()), "{}", comment.len());
    assert!(comment.ends_with("```\n\nToo long for a comment; `nodeherd plan` shows the rest.\n"));
    assert_eq!(world.user.json(&["plan", "-f", FILE])["clusters"][0]["holds"], json!([]));
}

/// Lays the examples out as their comments say.
fn repository(world: &World, objects: &str) {
    for name in ["kustomization.yaml", "read-only-rights.yaml", "wait.yaml"] {
        world.user.write(
            &format!("repo/{name}"),
            fs::read(repo_root().join("examples/gitops").join(name)).unwrap(),
        );
    }
    world.user.write("repo/nodes/groups.yaml", objects);
}

#[test]
fn the_example_workflows_steps_comment_on_a_change_and_wait_for_it() {
    let world = World::new();
    world.node("n1", "chip=gpu");
    repository(&world, &gpu());
    let gh = world.user.write("bin/gh", "#!/bin/sh\ncp \"$5\" \"$HOME/comment-on-$3\"\n");
    fs::set_permissions(&gh, fs::Permissions::from_mode(0o755)).unwrap();
    symlink(env!("CARGO_BIN_EXE_nodeherd"), gh.with_file_name("nodeherd")).unwrap();
    let workflow = fs::read(repo_root().join("examples/gitops/github-actions.yaml")).unwrap();
    let job = nodeherd_wire::file::parse(&workflow).0[0].to_json()["jobs"]["check"].take();
    let run = |name: &str| {
        let step = job["steps"].as_array().unwrap().iter().find(|step| step["name"] == name).unwrap();
        let (home, mut shell) = (world.user.dir(), Command::new("bash"));
        shell.args(["-e", "-c", step["run"].as_str().unwrap()]).current_dir(home.join("repo")).env_clear();
        shell.env("PATH", format!("{}/bin:{}", home.display(), std::env::var("PATH").unwrap()));
        shell.env("HOME", home).env("RUNNER_TEMP", home).env("NUMBER", "7").env("PRUNE", "yes");
        output(shell.env("READER_KUBECONFIG", fs::read_to_string(world.lab.kubeconfig()).unwrap())).unwrap()
    };
    assert_says(&run("Validate"), &["1 object"]);
    run("Plan");
    assert_says(
        &fs::read_to_string(world.user.dir().join("comment-on-7")).unwrap(),
        &["1 node to write", TAINT],
    );
    world.apply(&gpu());
    run("Wait");
}

#[test]
fn the_example_kustomization_is_accepted_by_the_api_server_with_the_files_as_typed() {
    let world = World::new();
    let objects = gpu_with("controllerLabels: {version: 1.10}");
    repository(&world, &objects);
    world.api().create("/api/v1/namespaces", &json!({"metadata": {"name": "nodeherd"}})).unwrap();
    let repo = world.user.dir().join("repo");
    let args = ["apply", "--dry-run=server", "--validate=strict", "-o=json", "-k", repo.to_str().unwrap()];
    let made: serde_json::Value = serde_json::from_str(&world.lab.kubectl(&args).unwrap()).unwrap();
    let of_kind = |kind| made["items"].as_array().unwrap().iter().find(|item| item["kind"] == kind).unwrap();
    assert_eq!(of_kind("ConfigMap")["data"]["groups.yaml"], objects);
    let pod = &of_kind("Job")["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][0]["configMap"]["name"], of_kind("ConfigMap")["metadata"]["name"]);

    // The hook's own arguments, from outside a pod.
    world.node("n1", "chip=gpu").apply(&objects);
    let args =
        pod["containers"][0]["args"].as_array().unwrap().iter().map(|arg| match arg.as_str().unwrap() {
            "--in-cluster" => "--context=lab",
            "--filename=/objects" => "--filename=groups.yaml",
            other => other,
        });
    let hook = world.colleague();
    hook.user.write(FILE, objects);
    hook.user.ok(&args.collect::<Vec<_>>());
}
