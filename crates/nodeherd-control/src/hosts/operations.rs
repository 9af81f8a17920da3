//! Operations that hosts run for our callers.
//!
//! Each is followed from here and shown to callers only as last seen, so that none hears of its end
//! before the index of instances has.

use std::collections::{HashMap, hash_map};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use http::Method;
use nodeherd_core::hosts::instance::Entry;
use nodeherd_core::hosts::missing;
use nodeherd_core::model::problem::Kind;
use nodeherd_drivers::lxd::{self};
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};

use super::operation::OperationOrigin;
use super::sharing::{self};
use super::{HostClient, Hosts, Operation, Scope};
use crate::hosts::operation::Worker;
use crate::{Error, lock};

/// How long an operation can still be read after its end.
const LINGER: Duration = Duration::from_mins(1);
/// Failures in a row after which a host's operation is given up as lost.
const PATIENCE: usize = 5;
/// How often the store is asked how another replica's work has ended.
const ASK_AGAIN: Duration = Duration::from_secs(1);

pub(super) struct Registry {
    running: Mutex<HashMap<String, watch::Receiver<Operation>>>,
    events: broadcast::Sender<Operation>,
}

impl Default for Registry {
    fn default() -> Self {
        Self { running: Mutex::default(), events: broadcast::Sender::new(1024) }
    }
}

impl Registry {
    pub fn has(&self, id: &str) -> bool {
        lock(&self.running).contains_key(id)
    }

    pub fn has_listeners(&self) -> bool {
        self.events.receiver_count() > 0
    }
}

impl Hosts {
    /// Follows an operation to its end. If it was to fill a `reservation` and fails, that is freed.
    pub(super) async fn follow(
        self: &Arc<Self>,
        host: HostClient,
        scope: &Scope,
        body: Value,
        reservation: Option<Entry>,
    ) -> Operation {
        let operation = Operation {
            body: Arc::new(host.stamp(body)),
            host,
            runs_on_host: true,
            project: scope.name.clone(),
            by_tenant: scope.is_tenant(),
        };
        let shared = sharing::start(&operation, reservation.as_ref(), None);
        self.track(
            operation.clone(),
            OperationOrigin { shared: shared.clone(), reservation, is_own: true, worker: Worker::Host },
        );
        // Before the answer, since the caller's next request may go to another replica.
        self.share(&shared).await;
        operation
    }

    /// Does some work in the background, and shows it to callers as an operation about `host`.
    pub(crate) async fn run_operation(
        self: &Arc<Self>,
        host: HostClient,
        scope: &Scope,
        description: &str,
        instance: Option<&str>,
        work: BoxFuture<'static, Result<(), Error>>,
    ) -> Operation {
        let now = self.context.now();
        let body = json!({
            "id": uuid::Uuid::new_v4().to_string(),
            "class": "task",
            "description": description,
            "created_at": now,
            "updated_at": now,
            "status": "Running",
            "status_code": 103,
            "resources": {"instances": Vec::from_iter(instance.map(|name| format!("/1.0/instances/{name}")))},
            "may_cancel": false,
            "err": "",
            "location": host.name(),
        });
        let operation = Operation {
            body: Arc::new(body),
            host,
            runs_on_host: false,
            project: scope.name.clone(),
            by_tenant: scope.is_tenant(),
        };
        let shared = sharing::start(&operation, None, Some(&self.context.lease_identity.identity));
        self.share(&shared).await;
        let worker = Worker::Task(tokio::spawn(work));
        self.track(operation.clone(), OperationOrigin { shared, reservation: None, is_own: true, worker });
        operation
    }

    /// How an operation ends whose work another replica does.
    async fn outcome_at_replica(&self, operation: &Operation, replica: &str) -> Arc<Value> {
        loop {
            let replicas = self.context.store.replicas().await;
            if let Some(body) = self.shared_outcome(operation.id()).await {
                return body;
            }
            if replicas.is_ok_and(|all| all.iter().all(|(identity, _)| identity != replica)) {
                return lost(
                    &operation.body,
                    "the server that ran it has stopped; see where the instances are with `list`",
                )
                .into();
            }
            tokio::time::sleep(ASK_AGAIN).await;
        }
    }

    /// Makes an operation known here, unless it is already, and sees it through.
    pub(super) fn track(self: &Arc<Self>, operation: Operation, origin: OperationOrigin) {
        let (latest, receiver) = watch::channel(operation.clone());
        match lock(&self.operations.running).entry(operation.id().into()) {
            hash_map::Entry::Occupied(_) => return,
            hash_map::Entry::Vacant(place) => place.insert(receiver),
        };
        self.operations.events.send(operation.clone()).ok();
        let hosts = self.clone();
        let id = operation.id().to_owned();
        let tell = move |hosts: &Self, operation: &Operation| {
            latest.send_replace(operation.clone());
            hosts.operations.events.send(operation.clone()).ok();
        };
        // At once, so that whoever asked for it is not shown a start that is long past.
        if let Some(body) = sharing::outcome(&origin.shared) {
            tell(self, &Operation { body, ..operation.clone() });
        }
        tokio::spawn(async move {
            let work = async {
                if origin.shared.outcome.is_none() {
                    hosts.see_through(operation, origin, |operation| tell(&hosts, operation)).await;
                }
                tokio::time::sleep(LINGER).await;
            };
            hosts.context.stop.run_until_cancelled(work).await;
            lock(&hosts.operations.running).remove(&id);
        });
    }

    async fn see_through(
        &self,
        mut operation: Operation,
        mut origin: OperationOrigin,
        tell: impl Fn(&Operation),
    ) {
        operation.body = match &mut origin.worker {
            Worker::Host => return self.follow_on_host(operation, origin, tell).await,
            Worker::Replica(replica) => self.outcome_at_replica(&operation, replica).await,
            Worker::Task(task) => Arc::new(match task.await {
                Ok(Ok(())) => ended(&operation.body, "Success", 200, ""),
                Ok(Err(error)) => lost(&operation.body, &error.to_string()),
                Err(error) => lost(&operation.body, &error.to_string()),
            }),
        };
        tell(&operation);
        self.share(&sharing::end(origin.shared, &operation)).await;
    }

    async fn follow_on_host(
        &self,
        mut operation: Operation,
        origin: OperationOrigin,
        tell: impl Fn(&Operation),
    ) {
        let host = operation.host.clone();
        let mut failures = 0;
        // A replica that cannot reach the host must not tell the others that the operation is lost.
        let mut is_witness = true;
        while !operation.has_ended() {
            let body = match host.client().await_operation(&operation.project, operation.id()).await {
                Ok(body) => {
                    failures = 0;
                    Arc::new(host.stamp(body))
                }
                Err(error) => {
                    failures += 1;
                    let is_silent = matches!(error, lxd::Error::Unreachable(_));
                    if let Some(body) = self.shared_outcome(operation.id()).await {
                        body
                    } else if is_silent
                        && (failures <= PATIENCE || (!origin.is_own && self.is_online(&host).await))
                    {
                        tokio::time::sleep(Duration::from_secs(1)).await;
                        continue;
                    } else {
                        is_witness = origin.is_own || !is_silent;
                        lost(&operation.body, &format!("how it ended is unknown: {}", host.error(error)))
                            .into()
                    }
                }
            };
            if body == operation.body {
                continue;
            }
            operation.body = body;
            if operation.has_ended() && operation.body["class"] == "task" {
                self.refresh_instances(&host).await;
                // One that the listing found is no longer a reservation, and so is not dropped.
                let unfilled = origin
                    .reservation
                    .iter()
                    .filter(|_| failures == 0 && operation.body["status_code"] != 200);
                self.record_instances(&[], &unfilled.cloned().collect::<Vec<_>>()).await.ok();
            }
            tell(&operation);
        }
        if is_witness {
            self.share(&sharing::end(origin.shared, &operation)).await;
        }
    }

    /// Whether the last health check reached a host. Another replica may have made it, and will then hear
    /// how an operation ends.
    async fn is_online(&self, host: &HostClient) -> bool {
        self.context
            .store
            .fleet()
            .await
            .is_ok_and(|fleet| fleet.hosts.get(&host.id).is_some_and(|host| host.offline.is_none()))
    }

    /// Has a host cancel an operation. It refuses unless the operation says `may_cancel`.
    pub async fn cancel_operation(&self, scope: &Scope, operation: &Operation) -> Result<(), Error> {
        if !operation.is_open_to(scope) {
            return Err(Error::Forbidden("this credential cannot cancel that operation"));
        }
        if !operation.runs_on_host {
            return Err(Error::refused(Kind::Malformed, "a move cannot be cancelled"));
        }
        let path = lxd::Path::new(&["operations", operation.id()]).with("project", &operation.project);
        let cancelled = operation.host.client().send(Method::DELETE, &path, &Value::Null).await;
        cancelled.map_err(|error| operation.host.error(error))
    }

    /// An operation of the caller's project, to be read now or waited on. An admin finds any.
    /// It may not yet know of one that another replica has just started; [`Self::find_operation`] does.
    pub fn operation(&self, scope: &Scope, id: &str) -> Result<watch::Receiver<Operation>, Error> {
        let found = lock(&self.operations.running).get(id).cloned();
        found
            .filter(|found| !scope.is_tenant() || found.borrow().project == scope.name)
            .ok_or_else(|| missing("operation", id).into())
    }

    /// The operations of a project.
    pub fn operations(&self, scope: &Scope) -> Vec<Operation> {
        let all = lock(&self.operations.running);
        all.values()
            .map(|found| found.borrow().clone())
            .filter(|operation| operation.project == scope.name)
            .collect()
    }

    /// Each change to any operation from now on. The caller must pick out those of their project.
    pub fn operation_events(&self) -> broadcast::Receiver<Operation> {
        let events = self.operations.events.subscribe();
        self.sharing.hurry();
        events
    }
}

fn lost(last_seen: &Value, why: &str) -> Value {
    ended(last_seen, "Failure", 400, why)
}

fn ended(last_seen: &Value, status: &str, code: u16, error: &str) -> Value {
    let end = [("status", json!(status)), ("status_code", json!(code)), ("err", json!(error))];
    let fields = last_seen.as_object().cloned().unwrap_or_default().into_iter();
    fields.chain(end.map(|(field, value)| (field.to_owned(), value))).collect()
}
