//! One policy on every door: each hazard of the table, through each door that can cause it.

mod table;

use nodeherd_core::hosts::{Endpoint, Fleet};
use nodeherd_store::{Location, Store};
use serde_json::{Value, json};

use self::table::Case;
use crate::capi::management::Management;
use crate::common::{Nodeherd, assert_says, eventually, permit};
use crate::world::{FILE, LATEST, World, approved};

/// A cluster with the workloads that the table speaks of.
fn with_workloads() -> World {
    let world = World::disposable();
    let workloads = [
        ("daemonsets", "edge", json!({"edge": "true"})),
        ("daemonsets", "pinned", json!({"nodeherd.io/nodegroup": "pinned"})),
        ("deployments", "train", json!({"work": "gpu"})),
    ];
    for (kind, name, selector) in workloads {
        let mut pod = json!({"nodeSelector": selector, "containers": [{"name": "main", "image": "none"}]});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        let path = format!("/apis/apps/v1/namespaces/default/{kind}");
        let made = world.api().create(&path, &json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        if kind == "daemonsets" {
            pod["nodeName"] = "n1".into();
            pod["tolerations"] = json!([{"operator": "Exists"}]);
            let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": made["metadata"]["uid"], "controller": true});
            let pod = json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": pod});
            world.api().create("/api/v1/namespaces/default/pods", &pod).unwrap();
        }
    }
    world
}

/// All that a change could change: the Nodes, what is stored, and the machines.
fn everything(world: &World) -> Value {
    let deployments =
        world.api().request("GET", "/apis/cluster.x-k8s.io/v1beta2/machinedeployments", "", None).unwrap().1;
    let specs: Vec<_> =
        deployments["items"].as_array().into_iter().flatten().map(|made| &made["spec"]).collect();
    json!([world.snapshot(), world.user.ok(&["export"]), specs])
}

struct Trial<'a> {
    cluster: &'a World,
    case: &'a Case,
}

impl Trial<'_> {
    /// A new user, and the Nodes as they were at first.
    fn start(&self) -> World {
        let world = self.cluster.start_over();
        Management::give_kubeconfig(&world);
        world.node("n1", "pool=web").node("n2", "pool=web").node("n3", "owner=ann");
        world
    }

    /// The same, once these files have been applied in turn.
    fn after(&self, files: &[&str]) -> World {
        let world = self.start();
        for file in files {
            world.exits(0, "apply --yes", file);
        }
        world
    }

    /// A dry run shows the hazard, the bare command refuses it, neither changes a thing, and `--yes` goes ahead.
    fn asks(&self, world: &World, command: &str) {
        println!("{}: {command}", self.case.hazard);
        let before = everything(world);
        for (code, flags) in [(0, " --dry-run -o json"), (1, " -o json")] {
            let said = world.runs(code, &format!("{command}{flags}"));
            let plan: Value = serde_json::from_str(&said.stdout).expect(&said.stderr);
            let harms = plan["clusters"][0]["holds"].as_array().unwrap();
            assert!(harms.iter().any(|harm| harm["hazard"] == self.case.hazard), "{command}: {harms:?}");
            assert_eq!(said.stderr.contains("--yes"), code == 1, "{command}: {}", said.stderr);
        }
        assert_eq!(everything(world), before, "{command}");
        world.runs(0, &format!("{command} --yes"));
        eventually(|| everything(world) == before, false);
    }

    fn through_commands(&self) {
        let Case { before, after, .. } = self.case;
        let world = self.after(&[before]);
        world.user.write(FILE, after);
        self.asks(&world, &format!("apply --prune -f {FILE}"));
        for command in self.case.commands {
            self.asks(&self.after(&[before]), command);
        }
        if let Some(command) = self.case.after_pause {
            let world = self.after(&[before]);
            world.runs(0, "nodegroup pause lab web");
            world.exits(0, "apply --yes", after);
            self.asks(&world, command);
        }
        if let Some((noun, name)) = self.case.undo.and_then(|object| object.split_once(' ')) {
            // One more revision, since going back to the last one is a revert.
            let between = before.replacen("spec: {", "spec: {leaveAfter: 7m, ", 1);
            self.asks(&self.after(&[after, &between, before]), &format!("{noun} undo lab {name} --to 1"));
        }
        if !self.case.needs_files {
            let world = self.after(&[after]);
            world.runs(0, "backup old");
            world.exits(0, "apply --yes", before);
            self.asks(&world, "restore old --replace");
        }
    }

    fn through_a_server(&self) {
        let Case { hazard, before, after, commands, magnum, .. } = self.case;
        if let Some(command) = commands.first() {
            let world = self.after(&[before]);
            let _server = world.user.serve(&[]);
            self.asks(&world, command);
        }
        if let Some((method, path, body)) = magnum {
            let world = self.after(&[before]);
            let server = world.user.serve(&[]);
            let first = everything(&world);
            let headers = [("X-Auth-Token", server.token.as_str()), LATEST];
            let (status, reply) = server.request_with(
                &headers,
                method,
                &format!("/v1/clusters/lab{path}"),
                Some(&body.parse().unwrap()),
            );
            assert!(status < 300, "{hazard}: {reply}");
            eventually(|| everything(&world)[0] != first[0] || everything(&world)[2] != first[2], true);
        }

        let world = self.after(&[before]);
        let server = world.user.serve(&["-f", FILE, "--prune"]);
        let wait = format!("wait -f {FILE}");
        world.runs(0, &wait);
        let first = everything(&world);
        world.user.write(FILE, after);
        assert_says(&world.runs(1, &wait).stderr, &["held", &format!("{hazard}-")]);
        assert_eq!(everything(&world), first, "{hazard}");
        let holds = server.get("/v1/clusters/lab")["holds"].take();
        let codes: Vec<_> =
            holds.as_array().unwrap().iter().filter_map(|hold| hold["approval"].as_str()).collect();
        let names = ["web", "www", "pinned", "work", "owner", "small", "made"];
        world.user.write(
            FILE,
            names.iter().fold(after.clone(), |file, name| approved(&file, name, &codes.join(","))),
        );
        eventually(|| server.get("/v1/files")["state"].take(), "in-force");
        world.runs(0, &wait);
        assert_ne!(everything(&world), first, "{hazard}");
    }
}

#[test]
fn every_command_asks_about_every_hazard_to_nodes() {
    let cluster = &with_workloads();
    for case in &table::of_keys() {
        Trial { cluster, case }.through_commands();
    }
}

#[test]
fn a_server_holds_every_hazard_to_nodes_asks_a_command_and_obeys_magnums_client() {
    let cluster = &with_workloads();
    for case in &table::of_keys() {
        Trial { cluster, case }.through_a_server();
    }
}

#[test]
fn every_door_treats_the_hazards_to_machines_alike() {
    let cluster = &World::disposable();
    let management = Management::on(cluster);
    for case in &table::of_machines(&management) {
        Trial { cluster, case }.through_commands();
        Trial { cluster, case }.through_a_server();
    }
}

/// Enrolling a host takes its LXD, so this one goes straight into the store.
async fn add_host(user: &Nodeherd) {
    let store = Store::open(&Location::File(user.data_dir().join("nodeherd.db"))).await.unwrap();
    let mut write = store.begin().await.unwrap();
    let before = write.fleet().await.unwrap();
    let mut after = Fleet::clone(&before);
    let url = crate::common::nowhere()["server"].as_str().unwrap().into();
    after
        .add_host("h1", Endpoint { url, fingerprint: "11".repeat(32), member: None }, "x86_64".into())
        .unwrap();
    write.save_fleet(permit().cover_hosts(before, after).unwrap()).await.unwrap();
    write.commit().await.unwrap();
    store.close().await;
}

#[test]
fn a_harmless_command_asks_nothing_and_its_dry_run_changes_nothing() {
    let cluster = World::new();
    cluster.node("n1", "pool=web").apply(&table::of_keys()[0].before);
    tokio::runtime::Runtime::new().unwrap().block_on(add_host(&cluster.user));
    for command in [
        "token create old",
        "group create old",
        "group create spare",
        "group add h1 spare",
        "project create old -c user.a=b",
        "backup all",
    ] {
        cluster.runs(0, command);
    }
    let key = std::fs::read(cluster.user.data_dir().join("nodeherd.key")).unwrap();
    for command in table::HARMLESS {
        let world = cluster.colleague();
        world.user.write("data/nodeherd.key", &key);
        world.user.ok(&["restore", cluster.user.dir().join("all").to_str().unwrap()]);
        let traces = || ["audit", "key show", "token list", "export"].map(|list| world.runs(0, list).stdout);
        let before = traces();
        let said = world.runs(0, &format!("{command} --dry-run"));
        assert_says(&said.stderr, &["dry run"]);
        assert!(!said.stdout.contains("Nothing would change"), "{command}");
        assert_eq!(traces(), before, "{command}");
        world.runs(0, command);
        assert_ne!(traces(), before, "{command}");
    }
}

#[test]
fn every_command_that_changes_something_is_in_the_table_and_takes_both_flags() {
    let world = World::new();
    let cases = [table::of_keys(), table::of_machines(&Management::on(&world))];
    let of_cases =
        cases.iter().flatten().flat_map(|case| case.commands.iter().copied().chain(case.after_pause));
    let tested: Vec<_> =
        of_cases.chain(table::GENERAL).chain(table::HARMLESS).map(|line| format!("{line} ")).collect();
    let reference = world.runs(0, "generate reference").stdout;
    for (command, flags) in reference.split("\n## ").skip(1).filter_map(|section| section.split_once('\n')) {
        let only_reads = table::READ_ONLY.iter().any(|start| command.starts_with(start))
            || table::READING_VERBS.iter().any(|end| command.ends_with(end));
        let is_tested = tested.iter().any(|line| line.starts_with(&format!("{command} ")))
            || table::ELSEWHERE.iter().any(|(name, test)| *name == command && test.contains(command));
        assert!(only_reads != is_tested, "put `{command}` in one list of table.rs");
        assert_eq!(
            [flags.contains("`--dry-run`"), flags.contains("`-y, --yes`")],
            [is_tested; 2],
            "{command}"
        );
    }
}
