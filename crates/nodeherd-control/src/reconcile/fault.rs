//! Why a session ends.

use nodeherd_core::change::{NotAdmitted, Stop};
use nodeherd_core::lease::{DURATION, FaultSource};
use nodeherd_drivers::kubernetes;

use crate::record::SyncError;

/// Why a session ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Cluster(#[from] kubernetes::Error),
    #[error(transparent)]
    Store(#[from] nodeherd_store::Error),
    #[error("a fault in nodeherd itself had the loop change what is declared; please report it")]
    NotAdmitted(#[from] NotAdmitted),
    #[error("{0}")]
    Refused(String),
    #[error("the Lease kube-system/nodeherd was lost")]
    LeaseLost,
    #[error("{0}")]
    TakenOver(String),
    #[error(transparent)]
    Stopped(#[from] Stop),
    #[error("the cluster's kubeconfig has changed")]
    Reconfigured,
    #[error("the cluster is no longer registered")]
    Removed,
    #[error("this replica has not reached the database for {} s, so it gives up the Lease", DURATION.as_secs())]
    CutOff,
    #[error("the cluster goes to a replica that has fewer")]
    HandedOver,
    #[error("a fault in nodeherd itself stopped the loop, which starts again; please report it: {0}")]
    Panicked(#[from] tokio::task::JoinError),
}

impl From<SyncError> for Fault {
    fn from(error: SyncError) -> Self {
        match error {
            SyncError::Cluster(error) => Self::Cluster(error),
            SyncError::Store(error) => Self::Store(error),
            SyncError::Removed => Self::Removed,
        }
    }
}

impl Fault {
    pub(super) fn source_kind(&self, is_store_shared: bool) -> FaultSource {
        match self {
            Self::Cluster(_) => FaultSource::Cluster,
            Self::Store(_) if is_store_shared => FaultSource::SharedDatabase,
            Self::CutOff | Self::HandedOver | Self::Stopped(_) => FaultSource::Yielded,
            Self::Store(_)
            | Self::Refused(_)
            | Self::LeaseLost
            | Self::TakenOver(_)
            | Self::Reconfigured
            | Self::Removed
            | Self::NotAdmitted(_)
            | Self::Panicked(_) => FaultSource::Other,
        }
    }

    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Cluster(error) => error.is_transient(),
            Self::Refused(_) | Self::TakenOver(_) | Self::Stopped(_) | Self::Panicked(_) => false,
            _ => true,
        }
    }
}
