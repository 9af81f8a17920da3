//! What the last release stored and printed, met by this build. `record.sh` made the files in `released/`.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nodeherd_core::machine::Template;
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_drivers::lxd;
use nodeherd_lab::ControlPlane;
use nodeherd_store::{Location, Store};
use serde_json::{Value, json};

use self::common::{Nodeherd, assert_says};
use crate::common::{eventually, permit};

/// The cluster that the fixtures were recorded on.
const OLD_UID: &str = "54006c42-8494-4dbe-8730-e5e4f24baf4e";
const OLD_ADDRESS: &str = "https://10.77.0.1:6443";

/// Fields whose values say where or when a command ran, or what that release could not judge. They must be there, with any value.
const CIRCUMSTANTIAL: [&str; 8] = [
    "limits",
    "fingerprint",
    "file",
    "href",
    "generation",
    "observed_generation",
    "server_name",
    "server_version",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/upgrade").join(name)
}

fn recorded(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture("released").join(name)).unwrap()).unwrap()
}

/// A user whose data directory has these of the released files.
fn user_with(files: &[&str]) -> Nodeherd {
    let user = Nodeherd::new();
    for name in files {
        let path = user.write(&format!("data/{name}"), fs::read(fixture("released").join(name)).unwrap());
        fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    }
    for name in ["groups.yaml", "dangerous.yaml"] {
        user.write(name, fs::read(fixture(name)).unwrap());
    }
    user
}

fn restored(backup: &str) -> Nodeherd {
    let user = user_with(&["nodeherd.key"]);
    // Without --yes it would dial the address that the backup recorded, where no lab of this test runs.
    user.ok(&["restore", "--yes", fixture("released").join(backup).to_str().unwrap()]);
    user
}

/// Changes the stored cluster behind the user's back, and returns it.
fn edit_store(user: &Nodeherd, edit: impl FnOnce(&mut ClusterState)) -> ClusterState {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = Store::open(&Location::File(user.data_dir().join("nodeherd.db"))).await.unwrap();
        let mut write = store.begin().await.unwrap();
        let before = write.cluster("prod").await.unwrap().unwrap();
        let mut after = ClusterState::clone(&before);
        edit(&mut after);
        write.save(permit().cover(Some(before), after.clone()).unwrap()).await.unwrap();
        write.commit().await.unwrap();
        store.close().await;
        after
    })
}

/// A real API server with the Nodes as the release left them, which the user's store takes for its cluster.
struct OldCluster {
    plane: ControlPlane,
    uid: String,
}

impl OldCluster {
    fn start(user: &Nodeherd) -> Self {
        let plane = ControlPlane::start().unwrap();
        for node in recorded("cluster.json")["/api/v1/nodes"]["items"].as_array().unwrap() {
            let old = &node["metadata"];
            let metadata =
                json!({"name": old["name"], "labels": old["labels"], "annotations": old["annotations"]});
            plane
                .api()
                .create("/api/v1/nodes", &json!({"metadata": metadata, "spec": node["spec"]}))
                .unwrap();
        }
        let namespace = plane.api().get("/api/v1/namespaces/kube-system").unwrap();
        let uid = namespace["metadata"]["uid"].as_str().unwrap().to_owned();
        edit_store(user, |state| {
            assert_says(state.kubeconfig.expose(), &[OLD_ADDRESS]);
            state.kubeconfig = Secret::new(&fs::read_to_string(plane.kubeconfig()).unwrap());
            state.cluster.uid.clone_from(&uid);
            state.cluster.api_address = plane.url().into();
        });
        Self { plane, uid }
    }

    /// Each question in a recording, with the answer that the release would have given here.
    fn answers(&self, name: &str) -> serde_json::Map<String, Value> {
        let text = recorded(name).to_string();
        serde_json::from_str(&text.replace(OLD_UID, &self.uid).replace(OLD_ADDRESS, self.plane.url()))
            .unwrap()
    }
}

/// The first place at which `new` lacks something of `old`. Objects and lists may have grown.
fn first_loss(old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().find_map(|(key, old)| match new.get(key) {
            None => Some(format!(".{key} is missing")),
            Some(_) if CIRCUMSTANTIAL.contains(&key.as_str()) => None,
            Some(new) => first_loss(old, new).map(|loss| format!(".{key}{loss}")),
        }),
        (Value::Array(old), Value::Array(new)) => old.iter().enumerate().find_map(|(index, item)| {
            let losses: Option<Vec<_>> = new.iter().map(|other| first_loss(item, other)).collect();
            Some(format!("[{index}]{}", losses?.get(index).map_or(" is missing", String::as_str)))
        }),
        _ => (old != new).then(|| format!(" was {old}, and is {new}")),
    }
}

fn assert_commands_print_as_before(user: &Nodeherd, cluster: &OldCluster) {
    let answers = cluster.answers("commands.json");
    assert!(answers.len() > 20);
    let losses: Vec<_> = answers
        .iter()
        .filter_map(|(command, old)| {
            // That file renames a group, which is an error now unless the old one is pruned.
            let code = i32::from(command == "plan -f dangerous.yaml");
            let words: Vec<_> = command.split(' ').chain(["-o", "json"]).collect();
            let new = serde_json::from_str(&user.exits(code, &words).stdout).unwrap();
            let mut old = old.clone();
            if code == 1 {
                old["clusters"][0]["notes"][0] = json!({"severity": "error"});
            }
            Some(format!("{command}: {}", first_loss(&old, &new)?))
        })
        .collect();
    assert!(losses.is_empty(), "{losses:#?}");
}

#[test]
fn a_released_database_opens_whole_and_its_files_write_no_node() {
    let user = user_with(&["nodeherd.db", "nodeherd.key"]);
    let cluster = OldCluster::start(&user);
    // These hold the approval codes, and the revision in the join settings.
    assert_says(&recorded("commands.json").to_string(), &["evict-", "untaint-", "nodeherd.io/revision"]);
    assert_commands_print_as_before(&user, &cluster);

    let server = user.serve(&[]);
    let token = fs::read_to_string(fixture("released/token")).unwrap();
    assert_eq!(server.request_with(&[("X-Auth-Token", token.trim())], "GET", "/v1/clusters", None).0, 200);
    // Nothing is green until the server has seen it.
    eventually(|| server.get("/v1/clusters/prod")["health_status"].take(), "HEALTHY");
    let headers = [("X-Auth-Token", &*server.token), ("OpenStack-API-Version", "container-infra latest")];
    let losses: Vec<_> = cluster
        .answers("routes.json")
        .iter()
        .filter_map(|(route, old)| {
            let (_, new) = server.request_with(&headers, "GET", route, None);
            Some(format!("{route}: {}", first_loss(old, &new)?))
        })
        .collect();
    assert!(losses.is_empty(), "{losses:#?}");

    user.ok(&["apply", "-f", "groups.yaml"]);
    server.stop();
    for node in cluster.plane.api().nodes().unwrap() {
        assert!(!node["metadata"]["managedFields"].to_string().contains(r#""manager":"nodeherd""#), "{node}");
    }
}

#[test]
fn a_released_backup_restores_whole() {
    let user = restored("backup");
    assert_commands_print_as_before(&user, &OldCluster::start(&user));
}

#[test]
fn a_machine_of_the_release_is_still_ours_and_is_not_replaced() {
    let state = edit_store(&restored("backup-with-machines"), |_| {});
    let machine = state.machines.values().next().unwrap();
    let template = Template::new(&state, &state.groups[&machine.group]).unwrap();
    assert_eq!(template.revision, machine.revision);

    let instances = recorded("instances.json");
    let seen = lxd::machines::observed_machine(&instances[0], machine.location.clone()).unwrap();
    assert_eq!(seen.marks, template.marks(machine));
    assert_eq!(seen.metadata, template.metadata);
}

#[test]
fn a_lost_field_or_a_changed_value_is_noticed_and_growth_is_not() {
    let old = json!({"a": [{"b": 1}]});
    assert_eq!(first_loss(&old, &json!({"a": [{"b": 2}, {"b": 1, "c": 3}], "d": 4})), None);
    assert_eq!(first_loss(&old, &json!({"a": [{"b": 2}]})).unwrap(), ".a[0].b was 1, and is 2");
    assert_eq!(first_loss(&old, &json!({"a": [{}]})).unwrap(), ".a[0].b is missing");
    assert_eq!(first_loss(&old, &json!({"a": []})).unwrap(), ".a[0] is missing");
}
