//! Clouds that refuse a server group, each in Nova's own words.

use std::collections::BTreeMap;

use nodeherd_core::machine::Marks;
use nodeherd_core::model::machine_spec::OpenstackDriver;
use nodeherd_drivers::openstack::{Creation, Nova};
use nodeherd_lab::stub::Stub;
use serde_json::{Value, json};

use crate::fake::{UUID, answer, nova, server, stub, user_data};

fn cloud(has_room_for_groups: bool, has_room_in_group: bool, fault: &'static str) -> Stub {
    let over_quota = |message| answer(403, &json!({"forbidden": {"code": 403, "message": message}}));
    stub(move |request| match (request.method.as_str(), request.target.rsplit('/').next().unwrap()) {
        (_, "flavors") => answer(200, &json!({"flavors": [{"id": "1"}]})),
        ("GET", "os-server-groups") => answer(200, &json!({"server_groups": []})),
        (_, "os-server-groups") if has_room_for_groups => {
            answer(200, &json!({"server_group": {"id": "g1", "name": "a"}}))
        }
        (_, "os-server-groups") => over_quota("Quota exceeded, too many server groups."),
        ("GET", _) => {
            let mut failed = server("s0");
            failed["fault"] = json!({"message": fault});
            answer(200, &json!({"servers": [failed]}))
        }
        _ if request.body.contains("g1") && !has_room_in_group => {
            over_quota("Quota exceeded, too many servers in group")
        }
        _ => answer(200, &json!({"server": {"id": "s1"}})),
    })
}

/// The scheduler hint of the server that was made.
async fn hint(nova: &Nova, stub: &Stub) -> Value {
    nova.servers().await.unwrap();
    let creation = Creation {
        marks: &Marks { machine: "m".into(), ..Marks::default() },
        flavor: "1",
        image: UUID,
        zone: None,
        settings: &OpenstackDriver::default(),
        spreads: true,
        metadata: &BTreeMap::new(),
        user_data: &user_data(),
    };
    assert_eq!(nova.create(&creation).await.unwrap(), "s1");
    serde_json::from_str::<Value>(&stub.requests().pop().unwrap().body).unwrap()["os:scheduler_hints"]["group"].take()
}

#[tokio::test]
async fn a_server_is_made_with_or_without_its_server_group() {
    let unsupported =
        "ServerGroup policy is not supported: ServerGroupSoftAntiAffinityWeigher not configured";
    for (stub, expected) in [
        (cloud(true, true, "No valid host was found."), json!("g1")),
        (cloud(false, true, ""), Value::Null),
        (cloud(true, false, ""), Value::Null),
        (cloud(true, true, unsupported), Value::Null),
    ] {
        assert_eq!(hint(&nova(&stub).await, &stub).await, expected);
    }
}
