//! The flags that name a kubeconfig.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use nodeherd_core::model::cluster::Secret;
use nodeherd_drivers::kubernetes::kubeconfig;

#[derive(Args, Clone, Default)]
pub struct Kubeconfig {
    /// The cluster's kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long = "kubeconfig", value_name = "FILE")]
    path: Option<PathBuf>,

    /// The context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Use the service account of the pod that this runs in
    #[arg(long, conflicts_with_all = ["path", "context"])]
    in_cluster: bool,
    /// What a server last found by these flags.
    #[arg(skip)]
    pub pinned: Option<Secret>,
}

impl Kubeconfig {
    /// Whether the user has named a cluster by these flags.
    pub fn is_given(&self) -> bool {
        self.path.is_some() || self.context.is_some() || self.in_cluster
    }

    /// The kubeconfig that the flags name, or else the one that kubectl would use, if there is one.
    pub fn find(&self, portable: bool) -> Result<Option<Secret>> {
        if self.in_cluster {
            return kubeconfig::in_cluster()
                .map(Some)
                .context("--in-cluster needs a pod; KUBERNETES_SERVICE_HOST is not set");
        }
        let paths = self.path.clone().map_or_else(kubeconfig::default_paths, |path| vec![path]);
        if let Some(pinned) = &self.pinned {
            return Ok(Some(renewed(pinned, &paths).unwrap_or_else(|| pinned.clone())));
        }
        match (&paths[..], &self.context) {
            ([], Some(_)) => bail!("--context needs a kubeconfig; pass --kubeconfig"),
            ([], None) => Ok(kubeconfig::in_cluster().filter(|_| !portable)),
            _ => Ok(Some(kubeconfig::load(&paths, self.context.as_deref(), portable)?)),
        }
    }

    /// Like [`Self::find`], where there has to be one.
    pub fn require(&self, portable: bool) -> Result<Secret> {
        self.find(portable)?.context("found no kubeconfig; pass --kubeconfig")
    }
}

/// The present credential for the same context and API server, whatever `kubectl config use-context` has done since.
fn renewed(pinned: &Secret, paths: &[PathBuf]) -> Option<Secret> {
    let old = kubeconfig::describe(pinned).ok()?;
    let found = kubeconfig::load(paths, Some(&old.context), false).ok()?;
    (kubeconfig::describe(&found).ok()?.server == old.server).then_some(found)
}
