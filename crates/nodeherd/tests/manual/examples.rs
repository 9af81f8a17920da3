//! Objects validate, command lines parse, and tasks exist.

use std::fs;

use nodeherd_core::model::problem::Problem;
use nodeherd_lab::{ControlPlane, repo_root};
use nodeherd_wire::manifest::{API_VERSION, SCHEMA};
use nodeherd_wire::{crd, file};
use serde_json::{Value, json};

use crate::common::{Nodeherd, eventually};
use crate::page::{self, Block, assert_sound};
use crate::shell;

fn blocks() -> impl Iterator<Item = Block> {
    page::all().into_iter().flat_map(|page| page.blocks)
}

fn succeeds(user: &Nodeherd, args: &[&str]) -> Result<(), String> {
    let output = user.run(args);
    if output.code == Some(0) { Ok(()) } else { Err(output.stderr) }
}

/// The whole objects that a fragment could be part of. There are none if it is someone else's YAML.
fn wrapped(fragment: &Value) -> Vec<Value> {
    let schema: Value = SCHEMA.clone();
    let definitions = &schema["definitions"];
    let Some(fields) = fragment.as_object() else { return Vec::new() };
    let is_envelope = fields.keys().all(|key| key == "metadata" || key == "spec");
    let wrap = |kind: &Value| {
        let known = definitions[kind.as_str()?]["properties"].as_object()?;
        let mut object =
            json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "a"}, "spec": {}});
        if is_envelope {
            object.as_object_mut()?.extend(fields.clone());
        } else {
            object["spec"] = fields.keys().all(|key| known.contains_key(key)).then(|| fragment.clone())?;
        }
        Some(object)
    };
    definitions["object"]["properties"]["kind"]["enum"].as_array().unwrap().iter().filter_map(wrap).collect()
}

/// `None` if the YAML is not ours.
fn validate(user: &Nodeherd, yaml: &str) -> Option<Result<(), String>> {
    let (documents, faults) = file::parse(yaml.as_bytes());
    let readings = if !faults.is_empty() || yaml.contains(&format!("apiVersion: {API_VERSION}")) {
        vec![yaml.to_owned()]
    } else {
        wrapped(&documents.first()?.to_json()).iter().map(Value::to_string).collect()
    };
    let mut refusals = String::new();
    for reading in &readings {
        user.write("example.yaml", reading);
        match succeeds(user, &["validate", "-f", "example.yaml"]) {
            Ok(()) => return Some(Ok(())),
            Err(refusal) => refusals += &refusal,
        }
    }
    (!readings.is_empty()).then_some(Err(refusals))
}

fn parses(user: &Nodeherd, words: &[String]) -> Result<(), String> {
    let args: Vec<_> =
        ["generate", "check", "--"].into_iter().chain(words.iter().map(String::as_str)).collect();
    succeeds(user, &args).map_err(|fault| format!("{}\n{fault}", words.join(" ")))
}

/// `rest` follows `cargo xtask`. A word in capitals or brackets is a placeholder.
fn names_a_task(rest: &str) -> Result<(), String> {
    let source = |name: &str| fs::read_to_string(repo_root().join("xtask/src").join(name)).unwrap();
    let rest = rest.split(['`', '#', '|', '>', '&', ';']).next().unwrap();
    let mut words = rest.split_whitespace().take_while(|word| word.starts_with(char::is_lowercase));
    let Some(task) = words.next() else { return Ok(()) };
    if !source("main.rs").contains(&format!("[\"{task}\"")) {
        return Err(format!("there is no task {task}"));
    }
    let unknown =
        words.find(|suite| task == "test" && !source("suites.rs").contains(&format!("name: \"{suite}\"")));
    unknown.map_or(Ok(()), |suite| Err(format!("there is no suite {suite}")))
}

#[test]
fn every_object_is_valid() {
    let user = Nodeherd::new();
    assert_sound(blocks().filter(|block| block.language == "yaml").filter_map(|block| {
        Some(validate(&user, &block.text)?.map_err(|fault| format!("{}: {fault}", block.place)))
    }));
}

#[test]
fn kubectl_takes_every_group_and_rule_as_it_is_and_the_api_server_keeps_its_meaning() {
    let (lab, user) = (ControlPlane::start().unwrap(), Nodeherd::new());
    let crds = user.write("crds.yaml", user.ok(&["generate", "crds"]));
    lab.kubectl(&["apply", "--server-side", "-f", crds.to_str().unwrap()]).unwrap();
    eventually(|| lab.kubectl(&["get", "nodegroups,noderules"]).is_ok(), true);
    let files = ["groups.yaml", "kairos.yaml"]
        .map(|name| (name.into(), fs::read_to_string(repo_root().join("examples").join(name)).unwrap()));
    let examples =
        blocks().filter(|block| block.language == "yaml").map(|block| (block.place, block.text)).chain(files);
    let mut outcomes = Vec::new();
    for (place, text) in examples {
        for document in text.split("\n---\n") {
            let Ok(written) = serde_saphyr::from_str::<Value>(document) else {
                continue;
            };
            let readings = if written["apiVersion"] == API_VERSION {
                vec![(document.to_owned(), written)]
            } else {
                let fits = |object: &Value| validate(&user, &object.to_string()) == Some(Ok(()));
                wrapped(&written)
                    .into_iter()
                    .filter(fits)
                    .map(|object| (object.to_string(), object))
                    .collect()
            };
            for (text, written) in readings.into_iter().filter(|(_, object)| crd::owner_of(object).is_some())
            {
                let path = user.write("example.yaml", text);
                let stored =
                    lab.kubectl(&["apply", "--dry-run=server", "-o=json", "-f", path.to_str().unwrap()]);
                let meaning = |object: &Value| {
                    let resource = crd::read(object).unwrap();
                    (
                        resource.declared,
                        resource.problems.into_iter().filter(Problem::is_error).collect::<Vec<_>>(),
                    )
                };
                outcomes.push(match stored {
                    Ok(stored) if meaning(&stored.parse().unwrap()) == (meaning(&written).0, Vec::new()) => {
                        Ok(())
                    }
                    other => Err(format!("{place}: {other:?}")),
                });
            }
        }
    }
    assert_sound(outcomes);
}

#[test]
fn every_command_line_parses() {
    // The agent has its name from a pod or a unit.
    let (user, mut outcomes) = (Nodeherd::new().env("NODE_NAME", "n1"), Vec::new());
    for block in blocks() {
        for words in block.commands().iter().flat_map(|(line, _)| shell::calls(line, "nodeherd")) {
            outcomes.push(parses(&user, &words).map_err(|fault| format!("{}: {fault}", block.place)));
        }
    }
    assert_sound(outcomes);
    assert!(!user.data_dir().exists(), "a command ran");
}

#[test]
fn every_task_exists() {
    let mut outcomes = Vec::new();
    for page in page::all() {
        let prose = page.prose.iter().map(|(_, line)| line.as_str());
        let lines = prose.chain(page.blocks.iter().flat_map(|block| block.text.lines()));
        for rest in lines.flat_map(|line| line.split("cargo xtask ").skip(1)) {
            outcomes.push(names_a_task(rest).map_err(|fault| format!("{}: {fault}", page.path.display())));
        }
    }
    assert_sound(outcomes);
}

#[test]
fn wrong_examples_are_caught() {
    let user = Nodeherd::new();
    for yaml in ["spec: {nodeLables: {a: b}}", "nodeTaints: [a]", "metadata: {nome: a}", "a: ["] {
        assert!(matches!(validate(&user, yaml), Some(Err(_))), "{yaml}");
    }
    assert_eq!(validate(&user, "clouds: {}"), None);
    for line in ["nodeherd apply", "nodeherd aply -f a", "nodeherd node list a --wide-awake"] {
        assert!(parses(&user, &shell::calls(line, "nodeherd")[0]).is_err(), "{line}");
    }
    assert!(names_a_task("tset").is_err() && names_a_task("test cli clu").is_err());
}
