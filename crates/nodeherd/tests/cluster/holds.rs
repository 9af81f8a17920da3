//! What is held or invalid in a server's files stops only itself, and shows everywhere.

use std::io::Write;

use serde_json::Value;

use crate::common::{Server, assert_says, eventually, group, rule};
use crate::world::{FILE, NONE, TAINT, World, approved, gpu};

const WAIT: &str = "wait -f groups.yaml";

fn rack(value: &str) -> String {
    rule("rack", &format!("nodes: [n2], nodeLabels: {{rack: '{value}'}}"))
}

fn serve(world: &World, files: &str) -> Server {
    world.node("n1", "chip=gpu").node("n2", "").user.write(FILE, files);
    let server = world.user.serve(&["-f", FILE, "--prune"]);
    world.runs(0, WAIT);
    server
}

fn held(server: &Server) -> Vec<String> {
    let holds = server.get("/v1/clusters/lab")["holds"].take();
    let word = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    holds
        .as_array()
        .unwrap()
        .iter()
        .map(|hold| format!("{} {}", word(&hold["object"]), word(&hold["reason"])))
        .collect()
}

#[test]
fn a_held_object_shows_everywhere_and_the_rest_go_on() {
    let world = World::disposable();
    let server = serve(&world, &(gpu() + &rack("a")));
    world.user.write(FILE, gpu().replace("NoSchedule", "NoExecute") + &rack("b"));
    eventually(|| world.labels("n2"), "rack=b");
    assert_eq!(world.taints("n1"), [TAINT]);
    let harm = "group/gpu adds taint dedicated=gpu:NoExecute";
    assert_says(&world.runs(1, "status").stdout, &[harm, "nodeherd.io/approve: evict-"]);
    for list in ["cluster list", "nodegroup list lab"] {
        assert_says(&world.runs(0, list).stdout, &["held"]);
    }
    assert_says(&world.user.run(&["doctor"]).stdout, &[harm]);
    assert_says(
        server.get("/metrics").as_str().unwrap(),
        &[r#"nodeherd_holds{cluster="lab",reason="evict"} 1"#],
    );
    eventually(|| world.events("Held").contains(harm), true);

    world.user.write(FILE, gpu() + &rack("b"));
    world.runs(0, WAIT);
    assert_eq!(held(&server), NONE);
    world.runs(0, "status");
}

#[test]
fn an_invalid_object_stays_as_it_was_and_unreadable_files_say_so() {
    let world = World::new();
    let server = serve(&world, &(gpu() + &rack("a")));
    for (round, broken) in
        [gpu().replace("workload: gpu", "workload: 'no spaces'"), gpu().replace("selector", "selecter")]
            .iter()
            .enumerate()
    {
        world.user.write(FILE, format!("{broken}{}", rack(&round.to_string())));
        eventually(|| world.labels("n2"), format!("rack={round}"));
        eventually(|| held(&server), ["group/gpu invalid"]);
        assert_eq!(
            (world.labels("n1"), world.taints("n1")),
            ("chip=gpu,workload=gpu".into(), vec![TAINT.into()])
        );
        assert_says(&world.runs(1, "status").stdout, &["groups.yaml:5"]);
    }
    world.user.write(FILE, "[\n");
    eventually(|| held(&server).contains(&"- files-refused".to_owned()), true);
    world.user.write(FILE, gpu() + &rack("a"));
    world.runs(0, WAIT);
    assert_eq!(held(&server), NONE);
}

#[test]
fn groups_that_trade_a_node_wait_for_each_other() {
    let world = World::new();
    let pair = |first: &str, second: &str| {
        group("a", &format!("nodes: [{first}], nodeLabels: {{in: a}}")) + &group("b", second)
    };
    let server = serve(&world, &pair("n1, n2", "nodes: [none]"));
    world.user.write(FILE, pair("n1", "nodes: [n2], nodeTaints: ['out:NoExecute']"));
    eventually(|| held(&server), ["group/b hazard", "group/a waits"]);
    assert_eq!(world.labels("n2"), "in=a");
}

#[test]
fn reverting_an_approved_taint_goes_through() {
    let world = World::new();
    let server = serve(&world, &rack("a"));
    let on_the_rule = rack("a").replace("}}", "}, nodeTaints: ['out:NoExecute']}").replace("[n2]", "['n*']");
    for (name, files) in [
        ("rack", on_the_rule),
        ("out", rack("a") + &rule("out", "nodes: ['n*'], nodeTaints: ['out:NoExecute']")),
    ] {
        world.user.write(FILE, &files);
        world.runs(1, WAIT);
        let code = server.get("/v1/clusters/lab")["holds"][0]["approval"].take();
        world.user.write(FILE, approved(&files, name, code.as_str().unwrap()));
        world.runs(0, WAIT);
        assert_eq!(world.taints("n2"), ["out:NoExecute"]);
        world.user.write(FILE, rack("a"));
        world.runs(0, WAIT);
        assert_eq!(world.taints("n2"), NONE);
    }
}

#[test]
fn a_file_is_read_only_once_its_writer_has_closed_it() {
    let world = World::new();
    let server = serve(&world, &rack("a"));
    let mut file = std::fs::File::create(world.user.dir().join(FILE)).unwrap();
    file.write_all(rack("b").as_bytes()).unwrap();
    eventually(|| server.get("/v1/files")["reason"].to_string().contains("still open for writing"), true);
    assert_eq!(world.labels("n2"), "rack=a");
    drop(file);
    eventually(|| world.labels("n2"), "rack=b");
}

#[test]
fn a_restart_on_an_empty_store_forgets_neither_a_held_group_nor_a_dropped_one() {
    let world = World::new();
    let start = |files: &str| {
        let pod = world.colleague();
        pod.user.write(FILE, files);
        (pod.user.serve(&["-f", FILE, "--installation", "chart"]), pod)
    };
    let others = group("default-worker", "nodeLabels: {misc: x}");
    world.node("n1", "chip=gpu").node("n2", "");
    let (server, pod) = start(&(gpu() + &others + &rack("a")));
    pod.runs(0, WAIT);
    server.stop();

    let (server, pod) = start(&(gpu().replace("NoSchedule", "NoExecute") + &others));
    eventually(|| held(&server), ["group/gpu hazard", "group/gpu hazard", "rule/rack dropped"]);
    world.node("n3", "chip=gpu");
    eventually(|| pod.runs(1, "status").stdout.contains("n3: left alone while group/gpu is held"), true);
    assert_eq!(world.labels("n3"), "chip=gpu");
}
