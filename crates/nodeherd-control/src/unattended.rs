//! A server's own files: how they stand, and keeping other writers off what they manage.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use nodeherd_core::access::Caller;
use nodeherd_core::cluster::{Cluster, ClusterState};
use nodeherd_core::fleet::{Fleet, FleetObject};
use nodeherd_core::input::{Input, Proposal, Resolution};
use nodeherd_core::name::{Name, Owner};
use nodeherd_core::plan::Summary;
use nodeherd_core::problem::Kind;
use nodeherd_core::unattended::{Declarations, Reading, Verdict};
use nodeherd_drivers::kubernetes::{self, StoredLease};
use nodeherd_store::Write;

use crate::observe::Purpose;
use crate::replicas::FilesCard;
use crate::{Control, Error, lock};

/// What this process keeps about its files.
#[derive(Default)]
pub(crate) struct Files {
    /// None if it has no files. The marks that an earlier server stored then bind nobody.
    reading: Mutex<Option<Reading>>,
    fleet: Mutex<Vec<FleetObject>>,
}

/// How a server's files stand.
#[derive(Debug)]
pub struct FilesStatus {
    /// What was last read, and what came of it.
    pub reading: Reading,
    /// Groups and rules that the files no longer have and that are still in force, with their clusters.
    pub dropped: Vec<(Name, Owner)>,
}

/// What was stored at one moment, by which to tell whether a verdict on files still stands.
#[derive(Debug, Default)]
pub struct Footing {
    /// Each cluster's generation and the digest of its files, by uuid.
    clusters: BTreeMap<String, (u64, Option<String>)>,
    fleet: Arc<Fleet>,
}

impl Control {
    /// What is stored now.
    pub async fn footing(&self) -> Result<Footing, Error> {
        let mark = |it: &Cluster| (it.uuid.clone(), (it.generation, it.managed.digest.clone()));
        let clusters = self.store.clusters().await?.iter().map(|state| mark(&state.cluster)).collect();
        Ok(Footing { clusters, fleet: self.store.fleet().await? })
    }

    /// Whether files are to be judged again for what has been stored since. A deletion or a release by hand
    /// can end a hold, and a restore can take back what was in force.
    pub async fn is_outdated(&self, verdict: &Verdict, then: &Footing) -> bool {
        let Ok(now) = self.footing().await else { return false };
        let stands = |(uuid, (_, digest)): (&String, &(u64, Option<String>))| {
            digest.is_none() || now.clusters.get(uuid).is_some_and(|it| it.1 == *digest)
        };
        match verdict {
            Verdict::Held(_) => now.clusters != then.clusters,
            Verdict::InForce(_) => {
                !then.clusters.iter().all(stands) || self.guard_fleet(&then.fleet, &now.fleet).is_err()
            }
            Verdict::Unread | Verdict::Refused(_) | Verdict::Failing(_) => false,
        }
    }

    /// Says how this server's files stand. From the first call, what they manage is closed to others.
    pub fn report_files(&self, reading: Reading) {
        *lock(&self.files.reading) = Some(reading);
        self.beat_soon();
    }

    /// Whether this server is the one to put its files in force. Of replicas only the eldest with files
    /// does, or two would undo each other's work while a change to the files spreads.
    pub async fn applies_files(&self) -> bool {
        if !self.store.is_shared() {
            return true;
        }
        if !self.is_in_touch() || self.roster().own().is_none_or(|card| card.files.is_none()) {
            self.beat().await.ok();
        }
        let roster = self.roster();
        let Some(theirs) = roster.files_of_a_peer() else { return self.is_in_touch() };
        *lock(&self.files.reading) = Some(Reading::default());
        if theirs.is_in_force() {
            self.set_awaits_files(false);
        }
        false
    }

    /// The digest of the files that another replica has in force, if it is the one to apply them.
    pub fn files_in_force_elsewhere(&self) -> Option<String> {
        Some(self.roster().files_of_a_peer().filter(|theirs| theirs.is_in_force())?.reading().digest)
    }

    /// What other replicas are told of this one's files.
    pub(crate) fn files_card(&self) -> Option<FilesCard> {
        let reading = lock(&self.files.reading).clone()?;
        Some(FilesCard::new(reading, &lock(&self.files.fleet)))
    }

    /// How this server's files stand.
    pub async fn files(&self, caller: &Caller) -> Result<FilesStatus, Error> {
        if caller.grant.project.is_some() {
            return Err(Error::Forbidden(
                "a server's files are of all projects, so a tenant cannot see them",
            ));
        }
        // A whole beat, so that by the time this replica says that files are in force it also guards them.
        if self.serving.is_some() && self.store.is_shared() {
            self.beat().await?;
        }
        let theirs = self.roster().files_of_a_peer().map(FilesCard::reading);
        let reading = theirs.or_else(|| lock(&self.files.reading).clone());
        let reading =
            reading.ok_or_else(|| Error::refused(Kind::Missing, "this server was not started with -f"))?;
        let mut dropped = Vec::new();
        for state in self.store.clusters().await? {
            let cluster = &state.cluster;
            dropped.extend(cluster.managed.dropped.iter().map(|owner| (cluster.name.clone(), owner.clone())));
        }
        Ok(FilesStatus { reading, dropped })
    }

    fn has_files(&self) -> bool {
        self.roster().files_of_a_peer().is_some() || lock(&self.files.reading).is_some()
    }

    /// Lets a change by other means than the files go ahead, unless they manage what it changes.
    pub(crate) fn guard_files(&self, before: &ClusterState, after: &mut ClusterState) -> Result<(), Error> {
        if self.has_files() {
            before.check_managed(after)?;
        }
        after.mark_edited(before);
        Ok(())
    }

    /// The same for letting go of a whole cluster.
    pub(crate) fn guard_cluster(&self, state: &ClusterState) -> Result<(), Error> {
        if self.has_files() { Ok(state.check_unmanaged()?) } else { Ok(()) }
    }

    /// The same for host groups and projects.
    pub(crate) fn guard_fleet(&self, before: &Fleet, after: &Fleet) -> Result<(), Error> {
        match self.roster().files_of_a_peer() {
            Some(theirs) => Ok(before.check_managed(after, &theirs.fleet())?),
            None => Ok(before.check_managed(after, &lock(&self.files.fleet))?),
        }
    }

    /// Takes note of the files' host groups and projects, and of the clusters that they no longer name.
    pub(crate) async fn follow_input(
        &self,
        write: &mut Write<'_>,
        input: &Input,
        stored: &[Arc<ClusterState>],
        resolution: &Resolution,
    ) -> Result<(), Error> {
        *lock(&self.files.fleet) = input.fleet.iter().map(|(_, object)| object.clone()).collect();
        for state in stored.iter().filter(|state| !resolution.proposals.contains_key(&state.cluster.name)) {
            mark_dropped(write, state, &Declarations::default()).await?;
        }
        Ok(())
    }

    /// Readies a proposal to be saved, and says whether it is to be.
    pub(crate) async fn settle_with_files(
        &self,
        write: &mut Write<'_>,
        proposal: &mut Proposal,
        summary: &Summary,
        unattended: bool,
    ) -> Result<bool, Error> {
        let is_held = unattended && summary.holds.iter().any(|hold| !hold.is_approved);
        match &proposal.before {
            Some(before) if is_held => mark_dropped(write, before, &proposal.declarations).await?,
            _ if unattended => proposal.after.mark_managed(&proposal.declarations),
            Some(before) => self.guard_files(before, &mut proposal.after)?,
            None => {}
        }
        if unattended && !is_held {
            lock(&self.strandings).forget(&proposal.after.cluster.name);
        }
        // Trying again for one cluster must not give the others a new generation, which ends their backoffs.
        let is_again = lock(&self.files.reading).as_ref().is_some_and(|it| it.verdict != Verdict::Unread);
        let is_idle = unattended && is_again && proposal.before.as_deref() == Some(&proposal.after);
        Ok(!is_held && !is_idle)
    }

    /// The declarations that this very installation last had in force, by the Lease's word.
    pub(crate) fn files_in_force(&self, read: &StoredLease) -> Option<String> {
        let is_ours = read.lease.installation.is_some() && self.claimant.refusal(&read.lease).is_none();
        read.files.clone().filter(|_| is_ours)
    }

    /// Has a cluster's Lease remember which declarations are in force, for a successor with an empty
    /// store. Returns false if that has to be tried again.
    pub async fn record_files(&self, cluster: &Name) -> bool {
        let record = async |state: &ClusterState, digest: &String| {
            let client = self.reach(state, Purpose::Write).await?;
            let read = client.lease().await?;
            let is_ours = (read.lease.holder.as_ref())
                .is_some_and(|holder| *holder == self.claimant.identity || self.roster().is_peer(holder));
            if is_ours && read.files.as_ref() != Some(digest) {
                client.record_files(&read, digest).await?;
            }
            Ok::<_, kubernetes::Error>(is_ours)
        };
        let Ok(state) = self.store.cluster(cluster.as_str()).await else { return false };
        let Some((state, digest)) =
            state.as_ref().and_then(|it| Some((it, it.cluster.managed.digest.as_ref()?)))
        else {
            return true;
        };
        // Until the loop has reported, the Lease is not yet ours, or the cluster is not there to ask.
        state.status.generation > 0 && state.status.error.is_none() && record(state, digest).await == Ok(true)
    }
}

async fn mark_dropped(
    write: &mut Write<'_>,
    before: &ClusterState,
    declarations: &Declarations,
) -> Result<(), Error> {
    let mut after = before.clone();
    after.mark_dropped(declarations);
    if after.cluster != before.cluster {
        write.save(Some(before), after).await?;
    }
    Ok(())
}
