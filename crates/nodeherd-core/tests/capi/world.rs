//! A store, and a management cluster in memory.

use jiff::Timestamp;
use nodeherd_core::capi::{GroupPlan, Listing, Listings, Plan, Resource, Verb, Write};
use nodeherd_core::edit::{self, Registration};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::spec::Declared;
use serde_json::{Value, json};

pub const NOW: Timestamp = Timestamp::constant(86_400, 0);
pub const NOTHING: [&str; 0] = [];

pub struct World {
    pub state: ClusterState,
    /// The namespace `fleet`. Any other has only the Cluster.
    pub objects: Listing,
    writes: usize,
}

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn merge(object: &mut Value, patch: &Value) {
    for (key, value) in patch.as_object().unwrap() {
        match value {
            Value::Null => drop(object.as_object_mut().map(|fields| fields.remove(key))),
            Value::Object(_) => merge(&mut object[key], value),
            _ => object[key] = value.clone(),
        }
    }
}

/// The state of an empty data directory.
pub fn store(uuid: &str) -> ClusterState {
    let (uid, api_address, kubeconfig) = ("k".into(), "https://k".into(), Secret::new(""));
    let registration = Registration { uuid: uuid.into(), name: name("c"), uid, api_address, kubeconfig };
    let mut state = edit::register(registration, NOW);
    state.credentials.insert("management/".into(), Secret::new(""));
    state
}

fn bare() -> Listing {
    Listing { clusters: vec![json!({"metadata": {"name": "prod"}})], ..Listing::default() }
}

impl World {
    /// With the group `gpu` declared, and nothing written.
    pub fn declaring(fields: &Value) -> Self {
        let mut world = Self { state: store("first"), objects: bare(), writes: 0 };
        world.declare("gpu", fields);
        world
    }

    /// With the group `gpu` converged.
    pub fn with(fields: &Value) -> Self {
        let mut world = Self::declaring(fields);
        world.settle();
        world
    }

    /// `fields` are those of the stored spec, laid over a driver.
    pub fn declare(&mut self, group: &str, fields: &Value) {
        let template = json!({"api_group": "infra.example.com", "kind": "BoxTemplate", "name": "small"});
        let driver = json!({"namespace": "fleet", "cluster_name": "prod", "version": "v1.34.3", "infrastructure_template": template});
        let mut spec = json!({"driver": {"capi": driver}});
        merge(&mut spec, fields);
        edit::declare(
            &mut self.state,
            &[Declared::Group(name(group), serde_json::from_value(spec).unwrap())],
            |_| false,
            NOW,
        );
    }

    pub fn listings(&self) -> Listings {
        let listing = |namespace: &str| if namespace == "fleet" { self.objects.clone() } else { bare() };
        self.state.capi_places().into_iter().map(|it| (it.clone(), Ok(listing(&it.namespace)))).collect()
    }

    pub fn plan(&self) -> GroupPlan {
        Plan::new(&self.state, &self.listings(), NOW).groups.remove("gpu").unwrap_or_default()
    }

    /// The forecast for `gpu`, as `Create 2`.
    pub fn forecast(&self) -> Vec<String> {
        self.plan().forecast.iter().map(|it| format!("{:?} {}", it.fate, it.count)).collect()
    }

    pub fn deployment(&mut self) -> &mut Value {
        &mut self.objects.deployments[0]
    }

    /// Makes one pass, and returns its writes as `create Kind`.
    pub fn pass(&mut self) -> Vec<String> {
        let plan = Plan::new(&self.state, &self.listings(), NOW);
        self.state.cluster.capi = plan.record;
        let writes: Vec<_> = plan.groups.into_values().flat_map(|group| group.writes).collect();
        for write in &writes {
            self.write(write);
        }
        writes.iter().map(|write| write.to_string().rsplit_once(' ').unwrap().0.to_owned()).collect()
    }

    /// Makes passes until one writes nothing, with Cluster API acting at once. Returns all their writes.
    pub fn settle(&mut self) -> Vec<String> {
        let mut all = Vec::new();
        loop {
            self.act();
            let writes = self.pass();
            if writes.is_empty() {
                return all;
            }
            all.extend(writes);
            assert!(all.len() < 20, "it never settles: {all:?}");
        }
    }

    /// Gives each deployment its Machines, with Nodes `node-0` and so on, and a status that says so.
    pub fn act(&mut self) {
        self.objects.machines.clear();
        for deployment in &mut self.objects.deployments {
            let size = deployment["spec"]["replicas"].as_u64().unwrap();
            deployment["status"] = json!({
                "observedGeneration": deployment["metadata"]["generation"],
                "replicas": size, "readyReplicas": size, "upToDateReplicas": size,
            });
            self.objects.machines.extend((0..size).map(|index| json!({
                "metadata": {
                    "name": format!("machine-{index}"),
                    "labels": deployment["spec"]["template"]["metadata"]["labels"],
                    "creationTimestamp": NOW,
                },
                "spec": {"providerID": format!("openstack:///id-{index}")},
                "status": {"nodeRef": {"name": format!("node-{index}")}, "conditions": [{"type": "Ready", "status": "True"}]},
            })));
        }
    }

    fn write(&mut self, write: &Write) {
        assert_eq!(write.place.namespace, "fleet");
        self.writes += 1;
        let all = match write.resource {
            Resource::Deployment => &mut self.objects.deployments,
            Resource::Template => &mut self.objects.templates,
            Resource::Machine => &mut self.objects.machines,
            other => panic!("a {other:?} must never be written"),
        };
        let found = all.iter().position(|object| object["metadata"]["name"] == *write.name);
        let stamp =
            json!({"metadata": {"generation": self.writes, "resourceVersion": self.writes.to_string()}});
        match (&write.verb, found) {
            (Verb::Create(object), None) => {
                let mut object = object.clone();
                object["metadata"]["uid"] = self.writes.to_string().into();
                merge(&mut object, &stamp);
                all.push(object);
            }
            (Verb::Patch(patch), Some(index)) => {
                assert_ne!(write.resource, Resource::Template, "a template is immutable");
                assert!(patch["metadata"]["resourceVersion"].is_string(), "it is not guarded");
                merge(&mut all[index], patch);
                merge(&mut all[index], &stamp);
            }
            (Verb::Delete(guard), Some(index)) => {
                assert_eq!(all.remove(index)["metadata"]["uid"], guard["uid"]);
            }
            _ => panic!("cannot {write}"),
        }
    }
}
