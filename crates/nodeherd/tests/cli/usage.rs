//! Exit codes, and what commands leave behind.

use serde_json::json;

use crate::common::{Nodeherd, assert_says, group, kubeconfig, nowhere};

#[test]
fn help_names_the_commands_and_the_exit_codes() {
    let user = Nodeherd::new();
    assert_says(
        &user.ok(&["--help"]),
        &["plan", "apply", "serve", "nodegroup", "Exit codes", "See how things stand:", "--server"],
    );
    assert_says(&user.ok(&["host", "--help"]), &["drain", "Example: nodeherd host add"]);
    assert_eq!(user.ok(&["--version"]).trim(), concat!("nodeherd ", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bad_usage_exits_with_2() {
    let user = Nodeherd::new();
    let mistakes: [&[&str]; 5] =
        [&[], &["aply"], &["apply"], &["cluster", "list", "-o", "xml"], &["serve", "--listen", "here"]];
    for args in mistakes {
        assert_eq!(user.exits(2, args).stdout, "");
    }
}

#[test]
fn reading_leaves_no_data_directory() {
    let user = Nodeherd::new();
    user.write("groups.yaml", group("a", "nodes: [n]"));
    user.write("kubeconfig", kubeconfig(&nowhere(), &json!({"token": "t"})));
    user.fails(&["plan", "-f", "groups.yaml", "--kubeconfig", "kubeconfig"]);
    assert_eq!(user.json(&["cluster", "list"]), json!([]));
    assert!(!user.data_dir().exists());
}

#[test]
fn an_unknown_cluster_is_named() {
    let user = Nodeherd::new();
    user.write("groups.yaml", group("a", "cluster: prod"));
    for command in ["cluster show", "cluster remove", "nodegroup list", "rule list", "node list"] {
        let args: Vec<_> = command.split(' ').chain(["prod"]).collect();
        assert_says(&user.fails(&args), &["prod"]);
    }
    assert_says(&user.fails(&["plan", "-f", "groups.yaml"]), &["groups.yaml:5:", "prod"]);
}

#[test]
fn a_file_for_no_cluster_asks_for_a_kubeconfig() {
    let user = Nodeherd::new();
    user.write("groups.yaml", group("a", "nodes: [n]"));
    assert_says(&user.fails(&["plan", "-f", "groups.yaml"]), &["--kubeconfig"]);
}

#[test]
fn a_server_that_is_down_is_named() {
    let url = format!("http://127.0.0.1:{}", nodeherd_lab::free_port().unwrap());
    assert_says(&Nodeherd::new().fails(&["cluster", "list", "--server", &url]), &[&url]);
}

#[test]
fn a_damaged_store_is_named_and_left_as_it_is() {
    let user = Nodeherd::new();
    let damage = "not a database\n".repeat(100);
    let path = user.write("data/nodeherd.db", &damage);
    assert_says(&user.fails(&["cluster", "list"]), &["nodeherd.db"]);
    assert_eq!(std::fs::read_to_string(path).unwrap(), damage);
}
