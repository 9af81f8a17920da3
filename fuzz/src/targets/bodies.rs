//! Request bodies of `/v1` and `/1.0`, JSON Patch, the query of a list, and the autoscaler's messages.

use nodeherd_core::hosts::catalog::Catalog;
use nodeherd_core::hosts::fit::{Capabilities, Requirements};
use nodeherd_core::hosts::{Endpoint, Fleet, Project, moves, requests, tenant};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_core::validate;
use nodeherd_wire::externalgrpc::{DeleteNodesRequest, NodeRequest, ResizeRequest};
use nodeherd_wire::{bootstrap, lxd, tree, v1};
use prost::Message;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::assert_storable;

pub fn run(bytes: &[u8]) -> bool {
    let is_apply =
        v1::ApplyRequest::split(bytes).is_ok_and(|(request, objects)| request.decode_split(&objects).is_ok());
    // The server refuses deeper bodies before any route sees them.
    let Some(body) = serde_json::from_slice(bytes).ok().filter(tree::is_shallow) else {
        return autoscaler(bytes) | query(bytes);
    };
    [
        group(&body),
        patch(&body),
        v1::ClusterPost::decode(&body).map(|(.., spec)| assert_storable(&spec)).is_ok(),
        v1::Resize::decode(&body).is_ok(),
        v1::TokenPost::decode(&body).is_ok(),
        is_apply,
        shaped::<v1::DrainPost>(&body).is_some_and(|request| request.checked_reason().is_ok()),
        shaped::<v1::ReleasePost>(&body).is_some_and(|request| request.decode().is_ok()),
        shaped::<v1::Replace>(&body).is_some(),
        fleet(&body),
        instance(&body),
    ]
    .contains(&true)
}

fn shaped<T: DeserializeOwned>(body: &Value) -> Option<T> {
    T::deserialize(body).ok()
}

fn query(bytes: &[u8]) -> bool {
    serde_urlencoded::from_bytes::<bootstrap::BootstrapQuery>(bytes).ok();
    let Ok(query) = serde_urlencoded::from_bytes::<v1::ListQuery>(bytes) else { return false };
    let items = ["a", "b", "c"].map(|letter| letter.repeat(36)).to_vec();
    query.page(items, String::as_str, |_| true, |item| json!({"name": item})).is_ok()
}

/// What the calls then do is left to a simulation.
fn autoscaler(bytes: &[u8]) -> bool {
    [
        NodeRequest::decode(bytes).is_ok(),
        ResizeRequest::decode(bytes).is_ok(),
        DeleteNodesRequest::decode(bytes).map(|request| request.nodes()).is_ok(),
    ]
    .contains(&true)
}

fn assert_usable(name: &Name, spec: &GroupSpec) {
    validate::group(name, spec);
    assert_storable(spec);
}

fn group(body: &Value) -> bool {
    let [strict, lenient] = [true, false].map(|strict| v1::NodeGroupPost::decode(body, strict).ok());
    assert!(strict.is_none() || lenient.is_some(), "only the strict reading takes it");
    let Some((name, spec, _)) = lenient else { return false };
    assert_usable(&name, &spec);
    if validate::group(&name, &spec).is_empty() {
        assert_eq!(v1::patched(&spec, true, &[], false), Ok(spec), "an empty patch changes it");
    }
    true
}

fn patch(body: &Value) -> bool {
    let Some(operations) = shaped::<Vec<v1::Operation>>(body) else { return false };
    let start = json!({
        "name": "gpu", "selector": "a=b", "node_labels": {"a.io/b": "c"}, "node_taints": ["a=b:NoSchedule"],
    });
    let (name, spec, _) = v1::NodeGroupPost::decode(&start, true).unwrap();
    let outcomes = [(true, false), (false, true)].map(|(makes_machines, strict)| {
        v1::patched(&spec, makes_machines, &operations, strict).map(|new| assert_usable(&name, &new))
    });
    outcomes.iter().any(Result::is_ok)
}

fn fleet(body: &Value) -> bool {
    let mut fleet = Fleet::default();
    fleet.add_host("h1", Endpoint::default(), "x86_64".into()).unwrap();
    let group = shaped::<lxd::GroupWrite>(body).is_some_and(|write| {
        let name = write.name.get().to_owned();
        fleet.add_group(&name, write.edit(true)).is_ok()
    });
    let host = shaped::<lxd::HostWrite>(body).is_some_and(|write| {
        let edit = write.edit(fleet.host("h1").unwrap().1, false);
        fleet.edit_host("h1", edit).is_ok()
    });
    let project = shaped::<lxd::ProjectWrite>(body).is_some_and(|write| {
        let (description, config) = write.over(lxd::ProjectBody::new(&fleet, "p", &Project::default(), &[]));
        fleet.add_project("p", description, config).is_ok()
    });
    assert_eq!(fleet.check(), Ok(()));
    shaped::<lxd::HostPost>(body);
    shaped::<lxd::CertificatePost>(body);
    group || host || project
}

/// A tenant's request is rebuilt from an allow-list, so what comes out passes again unchanged.
fn instance(body: &Value) -> bool {
    let config = [("restricted".into(), "true".into())].into();
    let project = Project { config, ..Project::default() };
    let launch = |body: &Value| tenant::launch(&project, body);
    let stored = json!({"architecture": "x86_64", "config": {"volatile.uuid": "1"}, "devices": {}});
    let edit = |body: &Value| tenant::edit(&project, &stored, body);
    let copy = |body: &Value| tenant::copy(&project, &stored, body);
    let rebuilders: [&dyn Fn(&Value) -> _; 7] =
        [&launch, &edit, &copy, &tenant::state, &tenant::exec, &tenant::console, &tenant::snapshot];
    tenant::check_restore(&project, &stored, body).ok();
    requests::InstancePost::read("c1", "h1", body).ok();
    requests::CopySource::read(&body["source"]).ok();
    Requirements::new(&requests::copy_request(&stored, &stored, body), &[]).fit(&Capabilities::default());
    for kind in Catalog::ALL {
        for record in kind.merge([body.clone(), body.clone()]) {
            kind.for_tenant(&project, &record);
        }
    }
    moves::request_for(body);
    moves::contents(body);
    moves::why_tied_to_host(body);
    let outcomes = rebuilders.map(|rebuild| rebuild(body).map(|sent| assert_eq!(rebuild(&sent), Ok(sent))));
    outcomes.iter().any(Result::is_ok)
}
