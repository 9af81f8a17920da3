//! Keeping a store and its cluster's record in step.

use std::sync::Arc;

use nodeherd_core::change::Admitted;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::record::{self, ClusterRecord};
use nodeherd_drivers::kubernetes::{self, Cluster, StoredLease};
use nodeherd_store::Store;

/// A renewal of the Lease can come between a read and a write.
const ATTEMPTS: usize = 5;

/// Why they are not in step.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SyncError {
    #[error(transparent)]
    Cluster(#[from] kubernetes::Error),
    #[error(transparent)]
    Store(#[from] nodeherd_store::Error),
    #[error("the cluster is no longer registered")]
    Removed,
}

/// What a pass has left.
pub(crate) struct Synced {
    pub state: Arc<ClusterState>,
    /// The record as it was found.
    pub found: ClusterRecord,
    /// The record as it is now.
    pub record: ClusterRecord,
}

/// Changes what is not declared about a cluster. A change that leaves it as it is costs no transaction.
pub(crate) async fn keep_books(
    store: &Store,
    uuid: &str,
    change: impl Fn(&mut ClusterState),
) -> Result<Arc<ClusterState>, SyncError> {
    let changed = |before: &ClusterState| {
        let mut after = before.clone();
        change(&mut after);
        (after.cluster != before.cluster).then_some(after)
    };
    let seen = store.cluster(uuid).await?.ok_or(SyncError::Removed)?;
    if changed(&seen).is_none() {
        return Ok(seen);
    }
    let mut write = store.begin().await?;
    let before = write.cluster(uuid).await?.ok_or(SyncError::Removed)?;
    let Some(Ok(admitted)) = changed(&before).map(|after| Admitted::bookkeeping(Some(before.clone()), after))
    else {
        return Ok(before);
    };
    let after = write.save(admitted).await?;
    write.commit().await?;
    Ok(after)
}

/// Takes in a cluster's record, and writes back what `update` makes of it. That may also give the hash of the files
/// that are in force.
pub(crate) async fn sync(
    store: &Store,
    client: &Cluster,
    uuid: &str,
    update: impl Fn(&ClusterRecord, &ClusterState) -> (ClusterRecord, Option<String>),
) -> Result<Synced, SyncError> {
    let mut attempts = 0;
    loop {
        let read: StoredLease = client.lease().await?;
        let state = keep_books(store, uuid, |state| record::adopt(state, read.record.as_ref())).await?;
        let found = read.record.clone().unwrap_or_default();
        let (record, files) = update(&found, &state);
        let files = files.filter(|digest| Some(digest) != read.files.as_ref());
        if record != found || files.is_some() {
            attempts += 1;
            match client.write_record(&read, &record, files.as_deref()).await {
                Err(error) if error.code() == Some(409) && attempts < ATTEMPTS => continue,
                written => drop(written?),
            }
        }
        let recorded = &state.cluster.paused;
        let state = keep_books(store, uuid, |state| {
            state.cluster.recorded_pauses.clone_from(recorded);
            record::note_written(state, &record);
        })
        .await?;
        return Ok(Synced { state, found, record });
    }
}
