//! `serve --crds`: the objects in a cluster's API, as one more source beside the files.
//!
//! ```text
//! watch --> the latest objects --> (the files' own loop applies them) --> Outcome --> each object's status
//! ```

mod status;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use nodeherd_control::{Control, CustomSource};
use nodeherd_core::input::{CustomResource, CustomResources, Input};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::name::Owner;
use nodeherd_core::preview::Preview;
use nodeherd_wire::crd;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::JoinSet;

use self::status::{Report, keep_statuses};
use self::watch::{Watched, keep_watching};

pub use self::status::Outcome;

pub const NOT_INSTALLED: &str = "the CRDs are not installed, and what their objects declared stays in force; \
                                 run `nodeherd generate crds | kubectl apply --server-side -f -`";

/// The watch and the writer of statuses, for one kubeconfig.
pub struct Crds {
    control: Arc<Control>,
    pub kubeconfig: Secret,
    watched: Receiver<Watched>,
    report: Sender<Option<Arc<Report>>>,
    seen_version: u64,
    is_published: bool,
    /// The watch whose CRDs were last found to be still there.
    checked_watch: Option<Arc<Notify>>,
    /// Each object as it was last read, and what it said.
    read: BTreeMap<Owner, (Arc<Value>, Arc<CustomResource>)>,
    _tasks: JoinSet<()>,
}

impl Crds {
    /// Returns once the objects have been listed, or that has failed.
    pub async fn start(control: Arc<Control>, kubeconfig: Secret) -> Self {
        let (sender, mut watched) = tokio::sync::watch::channel(Watched::default());
        let report = Sender::default();
        let mut tasks = JoinSet::new();
        tasks.spawn(keep_watching(control.clone(), kubeconfig.clone(), sender));
        tasks.spawn(keep_statuses(control.clone(), watched.clone(), report.subscribe()));
        watched.wait_for(|watched| watched.version > 0).await.ok();
        Self {
            control,
            kubeconfig,
            watched,
            report,
            seen_version: 0,
            is_published: false,
            checked_watch: None,
            read: BTreeMap::new(),
            _tasks: tasks,
        }
    }

    /// Whether the webhook has the objects as they are.
    pub fn is_up_to_date(&self) -> bool {
        self.is_published && self.seen_version == self.watched.borrow().version
    }

    /// Waits until a spec or an approval has changed since this last returned, or since [`Self::read`].
    pub async fn news(&mut self) {
        match self
            .watched
            .wait_for(|watched| watched.version != self.seen_version)
            .await
            .map(|watched| watched.version)
        {
            Ok(version) => self.seen_version = version,
            Err(_) => std::future::pending().await,
        }
        self.is_published = false;
    }

    /// Adds the objects to the input of the files, which have `count` objects, and tells the webhook of both.
    pub async fn read(&mut self, files: Input, count: usize) -> Result<Input, String> {
        let mut watched = self.watched.borrow().clone();
        let began = watched.burst.map(|(began, _)| began);
        while let Some((_, end)) =
            watched.burst.filter(|(this, end)| Some(*this) == began && Instant::now() < *end)
        {
            tokio::time::sleep_until(end.into()).await;
            watched = self.watched.borrow().clone();
        }
        self.seen_version = watched.version;
        self.is_published = false;
        let session = watched.session?;
        // Deleting a CRD deletes its objects. It is marked first, so this must be asked after they were seen.
        let is_same_watch =
            self.checked_watch.as_ref().is_some_and(|checked| Arc::ptr_eq(checked, &session.restart));
        let may_lack_some =
            !is_same_watch || self.read.keys().any(|owner| !watched.objects.contains_key(owner));
        if may_lack_some
            && session.client.custom_definitions().await.map_err(|error| error.to_string())?
                != session.definitions
        {
            session.restart.notify_one();
            return Err("the CRDs have just been installed or deleted".into());
        }
        self.checked_watch = Some(session.restart);
        let earlier = std::mem::take(&mut self.read);
        for (owner, object) in watched.objects {
            let known = earlier.get(&owner).filter(|(old, _)| watch::declares_the_same(old, &object));
            if let Some(resource) =
                known.map(|(_, resource)| resource.clone()).or_else(|| crd::read(&object).map(Arc::new))
            {
                self.read.insert(owner, (object, resource));
            }
        }
        let resources = CustomResources {
            definitions: session.definitions,
            objects: self
                .read
                .iter()
                .map(|(owner, (_, resource))| (owner.clone(), resource.clone()))
                .collect(),
            parting_approvals: watched.parting_approvals.into_values().flatten().collect(),
            ..CustomResources::default()
        };
        let source = CustomSource { cluster_uid: session.cluster_uid, files, file_objects: count, resources };
        let input = source.input(source.resources.clone());
        self.control.admission.custom.send_replace(Some(Arc::new(source)));
        self.is_published = true;
        Ok(input)
    }

    /// What an apply that has left the `stored` clusters means for the objects.
    pub fn outcome(&self, preview: &Preview, stored: &[Arc<ClusterState>]) -> Outcome {
        let uid = self.watched.borrow().session.as_ref().ok().map(|session| session.cluster_uid.clone());
        let state = stored.iter().find(|state| Some(&state.cluster.uid) == uid.as_ref());
        let planned = state
            .and_then(|state| preview.clusters.iter().find(|cluster| cluster.name == state.cluster.name));
        match (state, planned.map(|cluster| &cluster.summary)) {
            (Some(state), Some(Ok(_))) => Outcome::Stored(state.cluster.managed.digest.clone()),
            (_, Some(Err(why))) => Outcome::Failing(why.clone()),
            _ => Outcome::Failing("the server cannot reach the cluster".into()),
        }
    }

    /// Says what came of the objects that were last read. With none, this replica writes no status.
    pub fn report(&self, outcome: Option<Outcome>) {
        let judged =
            || self.read.iter().map(|(owner, (object, _))| (owner.clone(), object.clone())).collect();
        self.report.send_replace(outcome.map(|outcome| Arc::new(Report { outcome, judged: judged() })));
    }
}
