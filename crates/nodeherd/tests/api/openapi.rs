//! The OpenAPI document: the copy in `docs/`, and requests generated from it.

use std::process::Command;
use std::{env, fs};

use nodeherd_lab::{output, repo_root, tools};
use serde_json::{Value, json};

use crate::common::Nodeherd;
use crate::lab::Lab;
use crate::site::{GROUPS, Site};

#[test]
fn the_served_document_is_the_one_in_docs() {
    let user = Nodeherd::new();
    let served = user.serve(&[]).get("/v1/openapi.json");
    let path = repo_root().join("docs/openapi.json");
    if env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let kept: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert!(kept == served, "docs/openapi.json is out of date; run this test with UPDATE_OPENAPI=1");
}

/// The document with real names in it, so that requests reach the handlers, and with no kubeconfigs.
fn pinned(site: &Site) -> Value {
    let mut document = site.get("/v1/openapi.json");
    let one_of = |names: &[&str]| json!({"type": "string", "enum": names});
    for item in document["paths"].as_object_mut().unwrap().values_mut() {
        for (method, operation) in item.as_object_mut().unwrap() {
            let parameters = operation.get_mut("parameters").and_then(Value::as_array_mut);
            for parameter in parameters.into_iter().flatten() {
                parameter["schema"] = match parameter["name"].as_str().unwrap() {
                    "cluster" => one_of(&["prod"]),
                    "rule" => one_of(&["rack"]),
                    "nodegroup" if method == "delete" => one_of(&["spare", "default-worker"]),
                    "nodegroup" => one_of(&["gpu", "default-worker", "default-master"]),
                    _ => continue,
                };
            }
        }
    }
    let schemas = &mut document["components"]["schemas"];
    for schema in schemas.as_object_mut().unwrap().values_mut() {
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        for (name, property) in
            properties.into_iter().flatten().filter(|(name, _)| name.contains("kubeconfig"))
        {
            *property = json!({"const": if name.ends_with('s') { json!({}) } else { json!("") }});
        }
    }
    // Among many random fields one is always refused, and nothing would ever be stored.
    for name in ["NodeGroupPost", "TokenPost", "Resize"] {
        (schemas[name]["maxProperties"], schemas[name]["additionalProperties"]) = (2.into(), false.into());
    }
    let apply = schemas["ApplyRequest"]["properties"].as_object_mut().unwrap();
    apply.remove("kubeconfig");
    apply.insert("cluster".into(), one_of(&["prod"]));
    apply["objects"]["items"] = json!({
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "additionalProperties": false,
        "properties": {
            "apiVersion": one_of(&["nodeherd.io/v1"]),
            "kind": one_of(&["NodeGroup", "NodeRule"]),
            "metadata": {"const": {"name": "applied"}},
            "spec": {
                "type": "object",
                "maxProperties": 2,
                "propertyNames": one_of(&["nodes", "selector", "nodeLabels", "nodeTaints"]),
            },
        },
    });
    apply.insert("prune".into(), json!({"const": false}));
    schemas["Operation"]["properties"]["path"]["pattern"] =
        "^/(node_labels|node_taints|selector|nodes|priority|leave_after|max_node_count)(/.*)?$".into();
    document
}

/// On the database that refuses more, such as a NUL in text.
#[test]
fn schemathesis_finds_no_server_error() {
    let lab = Lab::on_postgres();
    let site = lab.serve();
    site.add_gpu();
    site.create(&json!({"name": "spare"})).is(202);
    site.add_rack();
    let document = lab.user.write("openapi.json", pinned(&site).to_string());
    let run = |token: &str, filter: &str| {
        let mut command = Command::new(tools::program("schemathesis").unwrap());
        command.env_clear().env("HOME", lab.user.dir()).current_dir(lab.user.dir());
        command.arg("run").arg(&document).args(["--url", &site.server.url, filter, "^/v1/tokens"]);
        command.args(["--header", &format!("Authorization: Bearer {token}")]);
        command
            .args(["--checks=not_a_server_error,response_schema_conformance", "--phases=examples,fuzzing"]);
        command.args(["--seed=1", "--max-examples=25", "--generation-database=none", "--no-shrink"]);
        command.args(["--generation-with-security-parameters=false", "--suppress-health-check=all"]);
        command.args(["--max-redirects=0", "--request-timeout=120", "--no-color"]);
        println!("{}", output(&mut command).unwrap_or_else(|error| panic!("{error}")));
    };
    // The server takes a kubeconfig only from an admin, so nothing that a tenant sends makes it dial out.
    run(&site.add_token(&json!({"name": "tenant", "project": "ours"})), "--exclude-path-regex");
    run(&site.server.token, "--include-path-regex");

    let newest = site.get(&format!("{GROUPS}?sort_dir=desc"))["nodegroups"][0]["name"].take();
    assert!(newest != "spare" && newest != "gpu", "no group was made");
    assert!(site.get("/v1/tokens")["tokens"].as_array().unwrap().len() > 1, "no token was made");
    assert!(!site.server.process.log().contains("panicked"));
}
