//! nodeherd's own objects in the Kubernetes API: `NodeGroup`, `NodeRule` and `NodeOperation`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use http::{Method, Request};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::runtime::watcher;
use nodeherd_core::input::Definitions;
use nodeherd_core::model::name::Owner;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Cluster, Error, LIST_TIMEOUT, REQUEST_TIMEOUT, escaped, optional};

const JSON_PATCH: &str = "application/json-patch+json";
/// The kinds that have a CRD.
pub const CUSTOM_KINDS: [&str; 3] = ["NodeGroup", "NodeRule", "NodeOperation"];
/// The API server ends each watch after so many seconds, so that a dead link is noticed.
const WATCH_SECONDS: u32 = 60;

/// News of the objects of one kind.
#[derive(Debug)]
pub enum CustomEvent {
    /// These are all that there are of this kind.
    Listed(&'static str, Vec<Arc<Value>>),
    /// It is new, or has changed.
    Seen(Arc<Value>),
    /// It was deleted, in this state.
    Gone(Arc<Value>),
}

fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("nodeherd.io", "v1", kind))
}

fn path(owner: &Owner) -> String {
    format!(
        "/apis/nodeherd.io/v1/{}/{}",
        resource(owner.object_kind()).plural,
        escaped(owner.name().as_str())
    )
}

fn as_json(kind: &str, mut object: DynamicObject) -> Arc<Value> {
    object.metadata.managed_fields = None;
    let mut object = json!(object);
    object["kind"] = kind.into();
    Arc::new(object)
}

impl Cluster {
    /// The `kube` crate's client, over our own transport, which signs in as kubectl does.
    fn api(&self, kind: &str) -> Api<DynamicObject> {
        let cluster = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let cluster = cluster.clone();
            // Only lists and watches come this way, and they have no body.
            async move {
                cluster
                    .within(REQUEST_TIMEOUT, cluster.send(Method::GET, &request.uri().to_string(), None))
                    .await
            }
        });
        Api::all_with(kube::Client::new(service, "default"), &resource(kind))
    }

    /// Takes our own error back out of one of the `kube` crate's.
    fn own_error(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let mut causes = std::iter::successors(Some(error), |error| error.source());
        causes
            .find_map(|cause| cause.downcast_ref::<Error>().cloned())
            .unwrap_or_else(|| self.unreachable(error.to_string()))
    }

    /// The UIDs of the CRDs. None if any is missing or being deleted.
    pub async fn custom_definitions(&self) -> Result<Option<Definitions>, Error> {
        let each = CUSTOM_KINDS.map(async |kind| {
            let path = format!(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.nodeherd.io",
                resource(kind).plural
            );
            let found = optional(self.get::<Value>(&path).await)?;
            let live = found.filter(|definition| definition["metadata"]["deletionTimestamp"].is_null());
            Ok::<_, Error>(live.and_then(|definition| {
                definition["metadata"]["uid"].as_str().map(|uid| (kind, uid.to_owned()))
            }))
        });
        Ok(futures::future::try_join_all(each).await?.into_iter().collect())
    }

    /// Every object. There are none if the CRDs are not installed.
    pub async fn list_custom(&self) -> Result<Vec<Arc<Value>>, Error> {
        let served: Value = self.get("/apis").await?;
        if !served["groups"].as_array().into_iter().flatten().any(|group| group["name"] == "nodeherd.io") {
            return Ok(Vec::new());
        }
        let mut objects = Vec::new();
        for kind in CUSTOM_KINDS {
            let list = async {
                self.api(kind).list(&ListParams::default()).await.map_err(|error| self.own_error(&error))
            };
            objects.extend(
                self.within(LIST_TIMEOUT, list).await?.into_iter().map(|object| as_json(kind, object)),
            );
        }
        Ok(objects)
    }

    /// Lists the objects of each kind, and then follows them.
    pub fn watch_custom(&self) -> impl Stream<Item = Result<CustomEvent, Error>> + Send + Unpin + use<> {
        let of_kind = |kind: &'static str| {
            let cluster = self.clone();
            let mut listed = BTreeMap::new();
            let events = watcher(self.api(kind), watcher::Config::default().timeout(WATCH_SECONDS))
                .filter_map(move |event| {
                    let news = match event {
                        // A watch that has fallen too far behind is followed by a new list.
                        Err(watcher::Error::WatchError(status)) if status.code == 410 => None,
                        Err(error) => Some(Err(cluster.own_error(&error))),
                        Ok(watcher::Event::Init) => {
                            listed.clear();
                            None
                        }
                        Ok(watcher::Event::InitApply(object)) => {
                            listed.insert(object.metadata.name.clone(), as_json(kind, object));
                            None
                        }
                        Ok(watcher::Event::InitDone) => Some(Ok(CustomEvent::Listed(
                            kind,
                            std::mem::take(&mut listed).into_values().collect(),
                        ))),
                        Ok(watcher::Event::Apply(object)) => {
                            Some(Ok(CustomEvent::Seen(as_json(kind, object))))
                        }
                        Ok(watcher::Event::Delete(object)) => {
                            Some(Ok(CustomEvent::Gone(as_json(kind, object))))
                        }
                    };
                    std::future::ready(news)
                });
            events.boxed()
        };
        stream::select_all(CUSTOM_KINDS.map(of_kind))
    }

    /// Replaces the status of the object with this UID, unless it is gone.
    pub async fn write_custom_status(&self, owner: &Owner, uid: &str, status: Value) -> Result<(), Error> {
        let steps = json!([{"op": "test", "path": "/metadata/uid", "value": uid}, {"op": "add", "path": "/status", "value": status}]);
        let path = format!("{}/status", path(owner));
        optional(self.write::<IgnoredAny>(Method::PATCH, &path, JSON_PATCH, &steps).await).map(drop)
    }

    /// Sets an annotation. It fails with 422 if the object's spec is no longer this one.
    pub async fn annotate_custom(
        &self,
        owner: &Owner,
        object: &Value,
        key: &str,
        value: &str,
    ) -> Result<(), Error> {
        let metadata = &object["metadata"];
        let test = |field: &str| json!({"op": "test", "path": format!("/metadata/{field}"), "value": metadata[field]});
        let mut annotations = metadata["annotations"].clone();
        annotations[key] = value.into();
        let steps = json!([test("uid"), test("generation"), test("annotations"), {"op": "add", "path": "/metadata/annotations", "value": annotations}]);
        self.write::<IgnoredAny>(Method::PATCH, &path(owner), JSON_PATCH, &steps).await.map(drop)
    }
}
