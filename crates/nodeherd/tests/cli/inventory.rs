//! Sheets and folders as people really keep them.

use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, group, object, rule};

const CLEAN: &str = "node,rack,asset\nn1,r1,007\nn2,r2,\n";

fn import(user: &Nodeherd, sheet: impl AsRef<[u8]>, flags: &[&str]) -> Value {
    user.write("sheet.csv", sheet);
    user.json(&[&["import", "inventory", "sheet.csv"], flags].concat())["items"].take()
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let user = Nodeherd::new();
    let clean = import(&user, CLEAN, &[]);
    let per_node =
        json!({"n1": {"nodeLabels": {"asset": "007", "rack": "r1"}}, "n2": {"nodeLabels": {"rack": "r2"}}});
    assert_eq!(
        clean,
        json!([{"apiVersion": "nodeherd.io/v1", "kind": "NodeRule", "metadata": {"name": "inventory"}, "spec": {"perNode": per_node}}])
    );
    let sheets = [
        format!("\u{feff}{}", CLEAN.replace(',', ";").replace('\n', "\r\n")),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace(',', "\t").replace('\n', "\r"),
        CLEAN.replace("r1", r#" "r1" "#),
        CLEAN.replace(',', " , ").replace('\n', ",\n,,,\n\n"),
        format!("Node\n\"Racks, 2026\",,\n\n{}", CLEAN.replace("node", "Name").replace("n1", "N1")),
    ];
    for sheet in sheets {
        assert_eq!(import(&user, &sheet, &[]), clean, "{sheet:?}");
    }
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(import(&user, utf16, &[]), clean);
}

#[test]
fn each_fault_has_its_row_its_column_and_a_remedy_that_works() {
    let user = Nodeherd::new();
    user.write("sheet.csv", "Devices\n\nName,Asset tag,Rack\nn1,7,Row 1\n\nn1,8,r2\n,9,r3,x\n");
    let faults = [
        "row 3, column B: key \"Asset tag\"",
        "--rename \"Asset tag=KEY\"",
        "row 4, column C: value \"Row 1\"",
        "--annotate \"Rack\"",
        "row 6, column A: n1 is in row 4 too",
        "row 7, column A: the row has values and no Node",
        "row 7, column D: \"x\" is under no heading",
    ];
    assert_says(&user.fails(&["import", "inventory", "sheet.csv"]), &faults);
    for (sheet, fault) in [
        (&b"node,note\nn1,\"19 inch\nn2,b\n"[..], "row 2, column B: its quote is never closed"),
        (b"node,note\nn1,M\xfcller\n", "save the sheet as CSV UTF-8"),
        (b"node,note\n-,a\n", "row 2, column A: \"-\" is no Node's name"),
    ] {
        user.write("sheet.csv", sheet);
        assert_says(&user.fails(&["import", "inventory", "sheet.csv", "--annotate", "note"]), &[fault]);
    }
    let quoted = import(&user, "node,note\nn1, \"a \"\", \"\"b\"\nn2,19\" rack\n", &["--annotate", "note"]);
    assert_eq!(
        ["n1", "n2"].map(|node| quoted[0]["spec"]["perNode"][node]["nodeAnnotations"]["note"].clone()),
        [r#"a ", "b"#, "19\" rack"]
    );
    let flags = [
        "--rename",
        "Asset tag=asset",
        "--annotate",
        "rack",
        "--skip",
        "Last seen",
        "--prefix",
        "example.com/",
    ];
    let mended = import(&user, "Name,Asset tag,Rack,Last seen\nn1,7,Row 1,1 May\n", &flags);
    assert_eq!(
        mended[0]["spec"]["perNode"]["n1"],
        json!({"nodeLabels": {"example.com/asset": "7"}, "nodeAnnotations": {"example.com/Rack": "Row 1"}})
    );
    assert_says(
        &user.fails(&["import", "inventory", "sheet.csv", "--node-column", "Device"]),
        &["no row has the heading \"Device\""],
    );
    assert_says(&user.fails(&["token", "list", "-o", "csv"]), &["only `node list`"]);
}

#[test]
fn a_large_sheet_is_split_so_that_kubectl_can_apply_each_rule() {
    let user = Nodeherd::new();
    let rows = (0..5000)
        .map(|number| format!("worker-{number:05},r{number},a{number},s{number},u{number},p{number}"));
    let sheet =
        ["node,rack,asset,serial,unit,power".into()].into_iter().chain(rows).collect::<Vec<_>>().join("\n");
    let rules = import(&user, sheet, &["--prefix", "example.com"]);
    let rules = rules.as_array().unwrap();
    assert!(rules.iter().all(|rule| rule.to_string().len() < 200_000));
    assert_eq!(
        rules.iter().map(|rule| rule["spec"]["perNode"].as_object().unwrap().len()).sum::<usize>(),
        5000
    );
    user.write("rules.yaml", user.ok(&["import", "inventory", "sheet.csv"]));
    user.ok(&["validate", "-f", "rules.yaml"]);
}

#[test]
fn an_entry_is_checked_like_the_rule_itself() {
    let user = Nodeherd::new();
    let cases = [
        ("n1: {nodeLables: {a: b}}", "did you mean nodeLabels"),
        ("n1: {nodeLabels: {nodeherd.io/join: b}}", "is reserved"),
        ("'n*': {nodeLabels: {a: b}}", "an entry is for one Node"),
        ("'-n1': {nodeLabels: {a: b}}", "no Node has such a name"),
    ];
    for (entry, fault) in cases {
        user.write("rule.yaml", rule("r", &format!("perNode: {{{entry}}}")));
        assert_says(&user.fails(&["validate", "-f", "rule.yaml"]), &[fault]);
    }
}

#[test]
fn other_tools_objects_in_a_folder_are_counted_and_misspelt_ones_of_ours_are_errors() {
    let user = Nodeherd::new();
    let theirs = "resources: [web.yaml]\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n---\n\
                  {apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: a}, spec: {}}\n";
    user.write("repo/kustomization.yaml", theirs);
    user.write("repo/web.yaml", group("web", "selector: pool=web"));
    assert_says(
        &user.exits(0, &["validate", "-f", "repo"]).stderr,
        &["Passed over 3 objects of other tools"],
    );
    user.fails(&["validate", "-f", "repo/kustomization.yaml"]);
    let ours = group("db", "selector: pool=db");
    let misspelt = [
        object("NodeGrop", "db", "selector: pool=db"),
        ours.replace("nodeherd.io", "nodehred.io"),
        ours.replace("nodeherd.io/", ""),
        ours.replace("nodeherd.io/v1", "v1.0"),
        ours.replace("apiVersion", "ApiVersion")
            .replace("kind", "Kind")
            .replace("metadata", "Metadata")
            .replace("spec", "Spec"),
        ours.clone() + "---\nnodeTaints: ['a:NoSchedule']\n",
        ours.replace("apiVersion", "apiversion").replace("kind", "Kind"),
    ];
    for text in misspelt {
        user.write("repo/db.yaml", &text);
        assert_says(&user.fails(&["validate", "-f", "repo"]), &["db.yaml"]);
    }
}
