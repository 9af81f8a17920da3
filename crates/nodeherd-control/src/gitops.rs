//! A server's own files: how they stand, and keeping other writers off what they manage.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use nodeherd_core::change::Admitted;
use nodeherd_core::gitops::{FilesVerdict, StoreVersion, SyncStatus, managed};
use nodeherd_core::hosts::{Fleet, FleetObject};
use nodeherd_core::input::{Declarations, Input, Resolution};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::problem::Kind;
use nodeherd_store::Write;

use crate::context::Context;
use crate::record::{SyncError, keep_books};
use crate::replicas::{FilesCard, Replicas};
use crate::{Error, lock};

/// How a server's files stand.
#[derive(Debug)]
pub struct FilesStatus {
    /// What was last read, and what came of it.
    pub reading: SyncStatus,
    /// Groups and rules that the files no longer have and that are still in force, with their clusters.
    pub dropped: Vec<(Name, Owner)>,
}

/// The files of `serve -f`: how they stand, and what they keep other writers from changing.
pub struct Gitops {
    context: Arc<Context>,
    replicas: Arc<Replicas>,
    /// None if this server has no files. The marks that an earlier server stored then bind nobody.
    reading: Mutex<Option<SyncStatus>>,
    /// The host groups and projects that the files declare.
    fleet: Mutex<Vec<FleetObject>>,
    awaits_files: AtomicBool,
}

impl Gitops {
    pub(crate) fn new(context: Arc<Context>, replicas: Arc<Replicas>) -> Self {
        Self {
            context,
            replicas,
            reading: Mutex::default(),
            fleet: Mutex::default(),
            awaits_files: AtomicBool::new(false),
        }
    }

    /// What is stored now.
    pub async fn store_version(&self) -> Result<StoreVersion, Error> {
        let store = &self.context.store;
        Ok(StoreVersion::new(&store.clusters().await?, store.fleet().await?))
    }

    /// Whether the files are to be judged again, for what has been stored since `then`.
    pub async fn is_outdated(&self, verdict: &FilesVerdict, then: &StoreVersion) -> bool {
        self.store_version()
            .await
            .is_ok_and(|now| then.is_outdated(verdict, &now, &self.managed_host_objects()))
    }

    /// Whether the server has files that have never been in force.
    pub(crate) fn awaits_files(&self) -> bool {
        self.awaits_files.load(Ordering::Relaxed)
    }

    /// Whether this process has come to a verdict on its files before.
    pub(crate) fn has_judged_files(&self) -> bool {
        lock(&self.reading).as_ref().is_some_and(|status| status.verdict != FilesVerdict::Unread)
    }

    /// Has each cluster of the files show whether they are refused as a whole.
    pub async fn show_refusal(&self, is_refused: bool) -> Result<(), Error> {
        self.for_each_cluster(|state| managed::mark_refused(state, is_refused, self.context.now())).await
    }

    /// For a server that starts with no files: forgets what an earlier one held of its own.
    pub async fn forget_holds(&self) -> Result<(), Error> {
        if self.has_files() {
            return Ok(());
        }
        self.for_each_cluster(|state| {
            if !std::mem::take(&mut state.cluster.holds).is_empty() {
                state.advance();
            }
        })
        .await
    }

    async fn for_each_cluster(&self, change: impl Fn(&mut ClusterState)) -> Result<(), Error> {
        for state in self.context.store.clusters().await? {
            if let Err(SyncError::Store(error)) =
                keep_books(&self.context.store, &state.cluster.uuid, &change).await
            {
                return Err(error.into());
            }
        }
        Ok(())
    }

    fn tell_replicas(&self) {
        let reading = lock(&self.reading);
        self.replicas.set_files(reading.clone().map(|reading| FilesCard::new(reading, &lock(&self.fleet))));
    }

    /// The host groups and projects of the files that count, which may be another replica's.
    fn managed_host_objects(&self) -> Vec<FleetObject> {
        self.replicas.roster().files_of_a_peer().map_or_else(|| lock(&self.fleet).clone(), FilesCard::fleet)
    }

    /// Says how this server's files stand. From the first call, what they manage is closed to others.
    pub fn report_files(&self, reading: SyncStatus) {
        *lock(&self.reading) = Some(reading);
        self.tell_replicas();
        self.replicas.beat_soon();
    }

    /// Whether this server is the one to put its files in force. Of replicas only the eldest with files
    /// does, or two would undo each other's work while a change to the files spreads.
    pub async fn applies_files(&self) -> bool {
        if !self.context.store.is_shared() {
            return true;
        }
        if !self.replicas.is_in_touch()
            || self.replicas.roster().own().is_none_or(|card| card.files.is_none())
        {
            self.replicas.beat().await.ok();
        }
        let roster = self.replicas.roster();
        let Some(theirs) = roster.files_of_a_peer() else { return self.replicas.is_in_touch() };
        *lock(&self.reading) = Some(SyncStatus::default());
        self.tell_replicas();
        if theirs.is_in_force() {
            self.set_awaits_files(false);
        }
        false
    }

    /// The digest of the files that another replica has in force, if it is the one to apply them.
    pub fn files_in_force_elsewhere(&self) -> Option<String> {
        Some(self.replicas.roster().files_of_a_peer().filter(|theirs| theirs.is_in_force())?.reading().digest)
    }

    /// How this server's files stand.
    pub async fn files(&self, caller: &Caller) -> Result<FilesStatus, Error> {
        if caller.grant.project.is_some() {
            return Err(Error::Forbidden(
                "a server's files are of all projects, so a tenant cannot see them",
            ));
        }
        // A whole beat, so that by the time this replica says that files are in force it also guards them.
        if self.context.is_server() && self.context.store.is_shared() {
            self.replicas.beat().await?;
        }
        let theirs = self.replicas.roster().files_of_a_peer().map(FilesCard::reading);
        let reading = theirs.or_else(|| lock(&self.reading).clone());
        let reading =
            reading.ok_or_else(|| Error::refused(Kind::Missing, "this server was not started with -f"))?;
        let mut dropped = Vec::new();
        for state in self.context.store.clusters().await? {
            let cluster = &state.cluster;
            let of_files =
                cluster.managed.dropped.iter().filter(|owner| !cluster.managed.custom.contains_key(owner));
            dropped.extend(of_files.map(|owner| (cluster.name.clone(), owner.clone())));
        }
        Ok(FilesStatus { reading, dropped })
    }

    pub fn has_files(&self) -> bool {
        self.replicas.roster().files_of_a_peer().is_some() || lock(&self.reading).is_some()
    }

    /// Lets a change by other means than the files go ahead, unless they manage what it changes.
    pub(crate) fn guard_files(&self, before: &ClusterState, after: &mut ClusterState) -> Result<(), Error> {
        if self.has_files() {
            managed::check_managed(before, after)?;
        }
        managed::mark_edited(after, before);
        Ok(())
    }

    /// The same for letting go of a whole cluster.
    pub(crate) fn guard_cluster(&self, state: &ClusterState) -> Result<(), Error> {
        if self.has_files() { Ok(managed::check_unmanaged(state)?) } else { Ok(()) }
    }

    /// The same for host groups and projects.
    pub(crate) fn guard_fleet(&self, before: &Fleet, after: &Fleet) -> Result<(), Error> {
        Ok(managed::check_managed_hosts(before, after, &self.managed_host_objects())?)
    }

    /// Takes note of the files' host groups and projects, and of the clusters that they no longer name.
    pub(crate) async fn follow_input(
        &self,
        write: &mut Write<'_>,
        input: &Input,
        stored: &[Arc<ClusterState>],
        resolution: &Resolution,
    ) -> Result<(), Error> {
        *lock(&self.fleet) = input.fleet.iter().map(|(_, object)| object.clone()).collect();
        self.tell_replicas();
        for state in stored.iter().filter(|state| !resolution.proposals.contains_key(&state.cluster.name)) {
            let mut after = ClusterState::clone(state);
            managed::mark_dropped(&mut after, &Declarations::default());
            after.cluster.holds.clear();
            if after.cluster != state.cluster {
                write.save(Admitted::bookkeeping(Some(state.clone()), after)?).await?;
            }
        }
        Ok(())
    }

    /// Says whether the server has files that have yet to come into force for the first time.
    pub fn set_awaits_files(&self, awaits: bool) {
        self.awaits_files.store(awaits, Ordering::Relaxed);
    }
}
