//! Writing each object's status, when it changes and only then.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use nodeherd_control::Control;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::Owner;
use nodeherd_core::status::{CustomStatus, Reason};
use nodeherd_core::tracker::Event;
use nodeherd_drivers::kubernetes::{Cluster, Error};
use nodeherd_wire::crd::{self, ObjectStatus};
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

use super::watch::{Watched, has_the_same_spec};

/// How often the store is read for how the Nodes stand.
const POLL: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);
const IN_FLIGHT: usize = 4;
/// The most writes between two looks at the store, so that none tells of what is long past.
const BATCH: usize = 100;

/// What came of applying the objects.
pub enum Outcome {
    /// They were judged, and the store has this digest for the result.
    Stored(Option<String>),
    /// The server's files are refused, so nothing was judged.
    Refused,
    /// This kept them from being judged. It is tried again.
    Failing(String),
}

pub struct Report {
    pub outcome: Outcome,
    /// The objects as they were then.
    pub judged: BTreeMap<Owner, Arc<Value>>,
}

/// A status that is to be written.
struct Update {
    owner: Owner,
    object: Arc<Value>,
    status: ObjectStatus,
    event: Option<Event>,
}

impl Report {
    /// How an object stands. None if its status has nothing to learn from this report.
    fn status_of(
        &self,
        owner: &Owner,
        object: &Value,
        old: &ObjectStatus,
        state: &ClusterState,
    ) -> Option<CustomStatus> {
        let is_judged = self.judged.get(owner).is_some_and(|judged| has_the_same_spec(judged, object));
        let is_in_force = old.is_current(object) && old.spec_in_force.as_ref() == object.get("spec");
        let unjudged = |reason, message| Some(CustomStatus::unjudged(state, owner, reason, message));
        match &self.outcome {
            Outcome::Stored(digest) => (is_judged && *digest == state.cluster.managed.digest)
                .then(|| CustomStatus::judged(state, owner)),
            _ if is_in_force && state.cluster.managed.custom.contains_key(owner) => {
                Some(CustomStatus::judged(state, owner))
            }
            _ if old.is_current(object) => None,
            Outcome::Refused => unjudged(
                Reason::InvalidSpec,
                "the server's files are refused, so no change is judged; its log says why",
            ),
            Outcome::Failing(why) => unjudged(Reason::NotObserved, why),
        }
    }

    fn update_of(
        &self,
        owner: &Owner,
        object: &Arc<Value>,
        state: &ClusterState,
        control: &Control,
    ) -> Option<Update> {
        let old = ObjectStatus::of(object);
        let new = self.status_of(owner, object, &old, state)?;
        let mut status = old.updated(object, &state.cluster.name, &new, control.now());
        // An object that was deleted and made anew, or has come from files, has no status to take it from.
        status.spec_in_force = status.spec_in_force.or_else(|| crd::stored_spec(state, owner));
        let event = || Event::of_custom(owner, uid_of(object), &new).filter(|_| old.is_news(&status));
        (status != old).then(|| Update {
            owner: owner.clone(),
            object: object.clone(),
            event: event(),
            status: status.clone(),
        })
    }
}

fn uid_of(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

async fn write(client: Cluster, update: Update) -> Result<(Owner, Arc<Value>), Error> {
    client.write_custom_status(&update.owner, uid_of(&update.object), json!(update.status)).await?;
    if let Some(event) = &update.event
        && let Err(error) = client.tell(event).await
    {
        tracing::debug!("cannot write an Event: {error}");
    }
    Ok((update.owner, update.object))
}

pub async fn keep_statuses(
    control: Arc<Control>,
    mut watched: Receiver<Watched>,
    mut report: Receiver<Option<Arc<Report>>>,
) {
    // What the last whole pass saw. While none of it changes, a pass costs one read of the store.
    let mut passed: Option<Arc<ClusterState>> = None;
    // The objects as they were before their last write, until the watch shows that write.
    let mut written: BTreeMap<Owner, Arc<Value>> = BTreeMap::new();
    let mut last_error = None;
    loop {
        tokio::time::sleep(POLL).await;
        if [watched.has_changed(), report.has_changed()].iter().any(|changed| !matches!(changed, Ok(false))) {
            passed = None;
        }
        let Some(report) = report.borrow_and_update().clone() else { continue };
        let Ok(session) = watched.borrow_and_update().session.clone() else { continue };
        let clusters = control.clusters.list(&Caller::LOCAL).await.unwrap_or_default();
        // Another installation may serve the cluster, and then the statuses are its to write.
        let is_ours =
            |state: &Arc<ClusterState>| state.cluster.uid == session.cluster_uid && control.serves(state);
        let Some(state) = clusters.into_iter().find(is_ours) else { continue };
        if passed.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, &state)) {
            continue;
        }
        let objects = watched.borrow().objects.clone();
        written.retain(|owner, before| objects.get(owner).is_some_and(|now| Arc::ptr_eq(now, before)));
        let unwritten = objects.iter().filter(|(owner, _)| !written.contains_key(*owner));
        let updates: Vec<_> = unwritten
            .filter_map(|(owner, object)| report.update_of(owner, object, &state, &control))
            .take(BATCH)
            .collect();
        passed = updates.is_empty().then_some(state);
        let writes: Vec<_> =
            updates.into_iter().map(|update| write(session.client.clone(), update)).collect();
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(IN_FLIGHT).collect().await;
        let error = outcomes.iter().find_map(|outcome| outcome.as_ref().err()).map(ToString::to_string);
        written.extend(outcomes.into_iter().flatten());
        if let Some(message) = &error {
            if error != last_error {
                tracing::warn!("cannot write the status of an object: {message}");
            }
            tokio::time::sleep(RETRY).await;
        }
        last_error = error;
    }
}
