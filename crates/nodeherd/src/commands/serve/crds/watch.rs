//! Following the objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use nodeherd_control::Control;
use nodeherd_core::input::{Approvals, Definitions};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::hold::APPROVE;
use nodeherd_core::model::name::Owner;
use nodeherd_core::retry::Backoff;
use nodeherd_drivers::kubernetes::{CUSTOM_KINDS, Cluster, CustomEvent, Error};
use nodeherd_wire::crd;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::sync::watch::Sender;

const RETRY: Backoff = Backoff::millis(200, 8000);
/// How often CRDs that are missing are looked for.
const LOOK_AGAIN: Duration = Duration::from_secs(2);
/// Of so many deleted objects, the approvals are remembered.
const MOST_PARTED: usize = 1000;

/// kubectl and GitOps tools write objects one by one. Half of a trade would leave a Node without its taint for a
/// moment, so what may be one waits until no object has changed for this long.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_BURST: Duration = Duration::from_secs(20);

/// One unbroken watch.
#[derive(Clone)]
pub struct Session {
    pub client: Cluster,
    pub cluster_uid: String,
    /// The UIDs of the CRDs, as they were before the objects were listed.
    pub definitions: Option<Definitions>,
    pub restart: Arc<Notify>,
}

/// The objects, as last seen.
#[derive(Clone)]
pub struct Watched {
    /// Grows with every change but one of a status.
    pub version: u64,
    /// Or why they cannot be seen.
    pub session: Result<Session, String>,
    pub objects: BTreeMap<Owner, Arc<Value>>,
    /// An object can approve its own deletion.
    pub parting_approvals: BTreeMap<Owner, Approvals>,
    /// When the last burst of changes began, and when it counts as over.
    pub burst: Option<(Instant, Instant)>,
}

impl Default for Watched {
    fn default() -> Self {
        let session = Err("the objects are yet to be listed".into());
        Self {
            version: 0,
            session,
            objects: BTreeMap::new(),
            parting_approvals: BTreeMap::new(),
            burst: None,
        }
    }
}

/// Whether two states of an object have the same spec.
pub fn has_the_same_spec(one: &Value, other: &Value) -> bool {
    ["uid", "generation"].iter().all(|field| one["metadata"][field] == other["metadata"][field])
}

/// The same, and the same approvals.
pub fn declares_the_same(one: &Value, other: &Value) -> bool {
    has_the_same_spec(one, other)
        && one["metadata"]["annotations"][APPROVE] == other["metadata"]["annotations"][APPROVE]
}

impl Watched {
    fn take(&mut self, event: CustomEvent) {
        let keyed = |object: Arc<Value>| Some((crd::owner_of(&object)?, object));
        let may_hand_over = match &event {
            CustomEvent::Listed(..) => false,
            CustomEvent::Seen(new) => crd::owner_of(new)
                .and_then(|owner| self.objects.get(&owner))
                .is_some_and(|old| crd::may_hand_over(old, new)),
            CustomEvent::Gone(_) => true,
        };
        let is_news = match event {
            CustomEvent::Listed(kind, objects) => {
                self.objects.retain(|owner, _| owner.object_kind() != kind);
                self.objects.extend(objects.into_iter().filter_map(keyed));
                true
            }
            CustomEvent::Seen(object) => keyed(object).is_some_and(|(owner, object)| {
                self.parting_approvals.remove(&owner);
                self.objects.insert(owner, object.clone()).is_none_or(|old| !declares_the_same(&old, &object))
            }),
            CustomEvent::Gone(object) => keyed(object).is_some_and(|(owner, object)| {
                let approvals =
                    crd::read(&object).map(|resource| resource.approvals).filter(|codes| !codes.is_empty());
                if self.parting_approvals.len() >= MOST_PARTED {
                    self.parting_approvals.pop_first();
                }
                self.parting_approvals.extend(approvals.map(|codes| (owner.clone(), codes)));
                self.objects.remove(&owner).is_some()
            }),
        };
        self.version += u64::from(is_news);
        let now = Instant::now();
        let began =
            self.burst.filter(|(_, end)| now < *end).map(|(began, _)| began).or(may_hand_over.then_some(now));
        if let Some(began) = began.filter(|_| is_news) {
            self.burst = Some((began, (now + QUIET).min(began + LONGEST_BURST)));
        }
    }
}

pub async fn keep_watching(control: Arc<Control>, kubeconfig: Secret, sender: Sender<Watched>) {
    let mut failures = 0;
    loop {
        let Err(error) = Box::pin(watch(&control, &kubeconfig, &sender)).await else { continue };
        sender.send_modify(|watched| {
            let message = format!("the objects cannot be read: {error}");
            failures = if watched.session.is_ok() { 0 } else { failures + 1 };
            watched.version += u64::from(watched.session.as_ref().err() != Some(&message));
            watched.session = Err(message);
        });
        tokio::time::sleep(RETRY.pause(failures)).await;
    }
}

/// Returns once the CRDs are no longer those that it started with.
async fn watch(control: &Control, kubeconfig: &Secret, sender: &Sender<Watched>) -> Result<(), Error> {
    let client = control.connections.client(kubeconfig).await?;
    let cluster_uid = client.uid().await?;
    let definitions = client.custom_definitions().await?;
    let session = Session { client, cluster_uid, definitions, restart: Arc::default() };
    let mut events = session.client.watch_custom();
    // Until every kind is listed, what is missing would look deleted.
    let mut first = Watched::default();
    let mut listed = BTreeSet::new();
    while session.definitions.is_some()
        && listed.len() < CUSTOM_KINDS.len()
        && let Some(event) = events.next().await.transpose()?
    {
        if let CustomEvent::Listed(kind, _) = &event {
            listed.insert(*kind);
        }
        first.take(event);
    }
    sender.send_modify(|watched| {
        watched.objects = first.objects;
        watched.session = Ok(session.clone());
        watched.version += 1;
    });
    if session.definitions.is_none() {
        while session.client.custom_definitions().await?.is_none() {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
        return Ok(());
    }
    loop {
        tokio::select! {
            Some(event) = events.next() => {
                let event = event?;
                sender.send_modify(|watched| watched.take(event));
            }
            () = session.restart.notified() => return Ok(()),
        }
    }
}
