//! The server group of a node group.

use serde_json::{Value, json};

use crate::cloud::nova;
use crate::herd::Herd;

fn server_groups() -> Vec<Value> {
    let all = nova("GET", "/os-server-groups", &Value::Null)["server_groups"].take();
    all.as_array()
        .unwrap()
        .iter()
        .filter(|group| group["name"].as_str().unwrap().contains("-apart"))
        .cloned()
        .collect()
}

#[test]
fn servers_join_one_soft_anti_affinity_group_which_goes_with_the_last_of_them() {
    let herd = Herd::new("spread");
    herd.apply("apart", "nodeCount: 2");

    let [group] = server_groups().try_into().unwrap();
    assert_eq!(
        (&group["policy"], group["members"].as_array().unwrap().len()),
        (&json!("soft-anti-affinity"), 2)
    );
    for server in herd.servers() {
        let labels = herd.plane.api().labels(server["name"].as_str().unwrap()).unwrap();
        assert_eq!(server["hostId"], labels["nodeherd.io/host"]);
    }

    herd.apply("apart", "nodeCount: 0");
    assert_eq!(server_groups(), [""; 0]);

    herd.apply("apart", "nodeCount: 1, spread: none");
    assert_eq!((herd.servers().len(), server_groups().len()), (1, 0));
    herd.apply("apart", "nodeCount: 0");
}
