//! The JSON Schema against the decoder and a real validator, and the examples against both.

use std::collections::BTreeSet;
use std::process::Command;

use nodeherd_lab::{output, repo_root, tools};
use nodeherd_wire::file;
use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, group};

const KINDS: [&str; 6] = ["Cluster", "NodeGroup", "NodeRule", "NodeOperation", "HostGroup", "Project"];
/// Like no field, so that the decoder answers with all that it knows.
const STRANGER: &str = "matchZzzzzzzzzzzzzzzzzzzzzzz";

/// Puts a value at one place in an object.
type Place<'a> = &'a dyn Fn(Value) -> Value;

/// The fields that the decoder knows at a place, if it takes fixed fields there.
fn decoded_fields(place: Place<'_>) -> Option<BTreeSet<String>> {
    let problems = file::decode(&(&place(json!({STRANGER: "x"}))).into()).1;
    let known = problems.iter().find_map(|problem| {
        let remedy = problem.message.split_once(STRANGER)?.1;
        remedy.split_once("the fields here are ").or(remedy.split_once(" is unknown; use "))
    })?;
    Some(known.1.split_terminator(", ").map(String::from).collect())
}

/// Compares the two at a place and all below it, and returns how many mappings that was.
fn compare(root: &Value, schema: &Value, path: &str, place: Place<'_>) -> usize {
    if let Some(reference) = schema["$ref"].as_str() {
        return compare(root, root.pointer(&reference[1..]).unwrap(), path, place);
    }
    let in_list = |item| place(json!([item]));
    let items = schema.get("items");
    assert!(items.is_some() || decoded_fields(&in_list).is_none(), "the schema lacks the items of {path}");
    let mut count = items.map_or(0, |items| compare(root, items, &format!("{path}[]"), &in_list));
    let properties = schema["properties"].as_object().filter(|_| schema["additionalProperties"] == false);
    let named = properties.map(|properties| properties.keys().cloned().collect());
    assert_eq!(decoded_fields(place), named, "the decoder (left) and the schema differ at {path}");
    for (name, schema) in properties.into_iter().flatten() {
        count += compare(root, schema, &format!("{path}.{name}"), &|value| place(json!({name: value})));
    }
    count + usize::from(properties.is_some())
}

#[test]
fn the_schema_has_exactly_the_fields_that_the_decoder_knows() {
    let root: Value = serde_json::from_str(&Nodeherd::new().ok(&["schema"])).unwrap();
    assert_eq!(root["definitions"]["object"]["properties"]["kind"]["enum"], json!(KINDS));
    let object = |kind, spec| json!({"apiVersion": nodeherd_wire::manifest::API_VERSION, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let unknown = file::decode(&(&object("Zzzzzzzzzzzz", json!({}))).into()).1;
    assert!(unknown[0].message.ends_with(&format!("use {}", KINDS.join(", "))), "{unknown:?}");
    let compared =
        KINDS.map(|kind| compare(&root, &root["definitions"][kind], kind, &|spec| object(kind, spec)));
    assert!(compared.iter().sum::<usize>() >= 30, "{compared:?}");
}

/// Runs the validator, with no proxy to ask and nothing to fetch.
fn check(user: &Nodeherd, args: &[&str]) -> Result<String, String> {
    let mut command = Command::new(tools::program("check-jsonschema").unwrap());
    output(command.env_clear().env("HOME", user.dir()).current_dir(user.dir()).args(args))
        .map_err(|it| it.to_string())
}

#[test]
fn a_real_validator_takes_the_examples_and_finds_what_nodeherd_refuses() {
    let user = Nodeherd::new();
    user.write("schema.json", user.ok(&["schema"]));
    let mut good =
        vec![group("a", "selector: {matchLabels: {v: 1.10}}, nodeLabels: {b: true, c: }, leaveAfter: 0")];
    for entry in repo_root().join("examples").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if entry.is_file() {
            user.ok(&["validate", "-f", entry.to_str().unwrap()]);
            good.extend(std::fs::read_to_string(entry).unwrap().split("\n---\n").map(String::from));
        }
    }
    let bad = [
        "nodeLables: {}",
        "nodeTaints: ['a:Never']",
        "nodeLabels: {'a b': c}",
        "priority: high",
        "selector: {}",
    ];
    let save = |prefix: &str, texts: Vec<String>| -> Vec<String> {
        let name =
            |(index, text)| user.write(&format!("{prefix}{index}.yaml"), text).to_str().unwrap().to_owned();
        texts.into_iter().enumerate().map(name).collect()
    };
    let (good, bad) = (save("good", good), save("bad", bad.map(|spec| group("a", spec)).into()));
    assert!(good.len() > 6);
    let files = good.iter().chain(&bad).map(String::as_str);
    let report = check(&user, &["--schemafile", "schema.json"].into_iter().chain(files).collect::<Vec<_>>())
        .unwrap_err();
    let findings = report.split_once('\n').unwrap().1;
    for file in &bad {
        assert_says(findings, &[file]);
        user.fails(&["validate", "-f", file]);
    }
    assert!(!good.iter().any(|file| findings.contains(file)), "{findings}");
}

#[test]
fn the_example_workflow_fits_githubs_schema() {
    let workflow = repo_root().join("examples/gitops/github-actions.yaml");
    let said =
        check(&Nodeherd::new(), &["--builtin-schema", "vendor.github-workflows", workflow.to_str().unwrap()]);
    assert_says(&said.unwrap(), &["ok"]);
}
