//! Operations: the work that a host does in the background.
//!
//! Releases differ in how they report one, so this is the only place that reads their answers.

use std::collections::BTreeSet;
use std::time::Duration;

use http::Method;
use nodeherd_core::hosts::instance::Address;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Error, Host, Path};

/// How long one request waits for an operation.
const WAIT: Duration = Duration::from_secs(1);

/// The names of the instances that an operation works on.
///
/// Until LXD 6.6, and in Incus, they are in `resources.instances`. Later releases of LXD have
/// `resources.instance` or, for a new instance, only `metadata.entity_url`.
fn instance_names(operation: &Value) -> BTreeSet<&str> {
    let resources = &operation["resources"];
    let listed = ["instances", "instance"].into_iter().filter_map(|key| resources[key].as_array()).flatten();
    let urls = listed.chain([&operation["metadata"]["entity_url"]]).filter_map(Value::as_str);
    urls.filter_map(|url| url.strip_prefix("/1.0/instances/")?.split(['/', '?']).next()).collect()
}

/// Refuses what is no operation, and gives one the `resources.instances` that older clients and `incus` need.
fn read_operation(mut operation: Value) -> Result<Value, Error> {
    if !operation["id"].is_string() || !operation["status_code"].is_u64() {
        return Err(Error::Unreachable("its answer is not an operation".into()));
    }
    let urls: Vec<_> =
        instance_names(&operation).iter().map(|name| format!("/1.0/instances/{name}")).collect();
    if !urls.is_empty() {
        if !operation["resources"].is_object() {
            operation["resources"] = json!({});
        }
        operation["resources"]["instances"] = json!(urls);
    }
    Ok(operation)
}

impl Host {
    /// Starts work that every release does in the background, and returns its operation.
    pub async fn start(&self, method: Method, path: &Path, body: &Value) -> Result<Value, Error> {
        read_operation(self.write(method, path, body).await?.metadata)
    }

    /// Starts a `PUT` that the host refuses with 412 unless the record still has this `ETag`.
    pub async fn start_replacing(&self, path: &Path, body: &Value, etag: &str) -> Result<Value, Error> {
        let request = self.request(Method::PUT, path)?.timeout(super::WRITE_TIMEOUT);
        read_operation(
            Self::answer(request.header(reqwest::header::IF_MATCH, etag).json(body)).await?.metadata,
        )
    }

    /// An operation, once it has ended or a second has passed.
    pub async fn await_operation(&self, project: &str, id: &str) -> Result<Value, Error> {
        let deadline = Instant::now() + WAIT;
        let wait = Path::new(&["operations", id, "wait"]).with("project", project);
        match self.get(&wait.with("timeout", &WAIT.as_secs().to_string())).await {
            // A host gives the same kind of error when the time is up as when the operation has failed.
            Err(Error::Refused(..)) => {}
            answer => return read_operation(answer?),
        }
        let operation =
            read_operation(self.get(&Path::new(&["operations", id]).with("project", project)).await?)?;
        if operation["status_code"].as_u64().is_some_and(|code| code < 200) {
            // A host that refuses to wait at all must not be asked in a tight loop.
            tokio::time::sleep_until(deadline).await;
        }
        Ok(operation)
    }

    /// Waits for the end of an operation. One that fails counts as a refusal.
    pub async fn finish(&self, project: &str, operation: Value) -> Result<(), Error> {
        let mut operation = read_operation(operation)?;
        let id = operation["id"].as_str().unwrap_or_default().to_owned();
        loop {
            match operation["status_code"].as_u64() {
                Some(..200) => {}
                Some(200) => return Ok(()),
                _ => {
                    let reason = operation["err"].as_str().filter(|reason| !reason.is_empty());
                    return Err(Error::Refused(400, reason.unwrap_or("its operation was cancelled").into()));
                }
            }
            // A host that has restarted has forgotten the operation, whatever came of it.
            let lost = |error| Error::Unreachable(format!("how its operation ended is unknown: {error}"));
            operation = self.await_operation(project, &id).await.map_err(lost)?;
        }
    }

    /// Which of these instances an operation is creating, changing or deleting.
    pub async fn busy(&self, reserved: &[&Address]) -> Result<BTreeSet<Address>, Error> {
        let projects: BTreeSet<_> = reserved.iter().map(|(project, _)| project).collect();
        let mut busy = BTreeSet::new();
        for project in projects {
            let operations = self.operations_of(project).await?;
            let tasks = ["running", "pending"]
                .into_iter()
                .filter_map(|status| operations[status].as_array())
                .flatten()
                // A console or an exec lasts as long as its user likes.
                .filter(|operation| operation["class"] == "task");
            let addresses = tasks.flat_map(instance_names).map(|name| (project.clone(), name.to_owned()));
            busy.extend(addresses.filter(|address| reserved.contains(&address)));
        }
        Ok(busy)
    }

    /// The operations of a project, by status. A project that does not exist has none.
    async fn operations_of(&self, project: &str) -> Result<Value, Error> {
        let path = Path::new(&["operations"]).with("project", project).with("recursion", "1");
        match self.get(&path).await {
            // LXD 6.8 and 6.9 answer 500 for a missing project, so the status does not tell.
            Err(Error::Refused(..)) if self.project(project).await?.is_none() => Ok(Value::Null),
            answer => answer,
        }
    }
}
