//! The files of `serve -f`: their flags, and reading them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use nodeherd_core::gitops::damage;
use nodeherd_core::model::cluster::Secret;
use nodeherd_wire::v1::ApplyRequest;

use super::writers::OpenFiles;
use crate::manifests::{Manifests, Scope};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Files and CRDs")]
pub struct Files {
    /// Keep a file or directory in force, reading it again when it changes; repeatable
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    paths: Vec<PathBuf>,

    /// Keep the NodeGroups, NodeRules and NodeOperations in the cluster's own API in force, and write their statuses
    #[arg(long)]
    pub crds: bool,

    #[command(flatten)]
    scope: Scope,
}

/// What one reading asks for, or why it is refused.
pub type Asked = Result<ApplyRequest, String>;

/// The files at one moment.
pub struct Reading {
    pub manifests: Manifests,
    pub asked: Asked,
}

/// Reads the files, and refuses those that look like an accident.
pub struct FileReader {
    files: Files,
    open_files: Option<OpenFiles>,
    /// The files as they were when they were last stored.
    pub good_texts: BTreeMap<PathBuf, Vec<u8>>,
}

impl Files {
    /// None if the server has nothing to follow.
    pub fn reader(self) -> Result<Option<FileReader>> {
        match &self.paths[..] {
            [] if self.crds => {}
            [] if self.scope.is_given() => bail!(
                "--kubeconfig, --context, --cluster and --prune need -f or --crds; register a cluster with `nodeherd cluster add`"
            ),
            [] => return Ok(None),
            paths if paths.iter().any(|path| path.as_os_str() == "-") => {
                bail!("standard input cannot be read again; give serve a file")
            }
            _ => {}
        }
        let open_files = OpenFiles::new().inspect_err(|error| {
            tracing::warn!("cannot tell whether a file is still being written, since inotify fails: {error}");
        });
        Ok(Some(FileReader { files: self, open_files: open_files.ok(), good_texts: BTreeMap::new() }))
    }
}

impl FileReader {
    pub fn follows_crds(&self) -> bool {
        self.files.crds
    }

    /// What history and the audit log call the files.
    pub fn source(&self) -> String {
        let paths: Vec<_> = self.files.paths.iter().map(|path| path.display().to_string()).collect();
        format!("files/{}", paths.join(",").trim_start_matches('/'))
    }

    pub async fn read(&mut self) -> Option<Reading> {
        let files = self.files.clone();
        let read = tokio::task::spawn_blocking(move || {
            let manifests = Manifests::read(&files.paths);
            let request = manifests.request_to_serve(&files.scope, files.crds);
            (manifests, request)
        });
        let (manifests, request) = read.await.ok()?;
        if let Some(path) =
            self.open_files.as_mut().and_then(|open| open.first_unclosed(manifests.texts().keys()))
        {
            let reason =
                format!("{}: it is still open for writing, and is read once it is closed", path.display());
            return Some(Reading { manifests, asked: Err(reason) });
        }
        let asked = request.map_err(|error| format!("{error:#}")).and_then(|request| {
            for (path, text) in manifests.texts() {
                let before = self.good_texts.get(path).map(Vec::as_slice);
                if let Some(damage) = damage(before, text, self.files.scope.prunes()) {
                    return Err(format!("{}: {damage}", path.display()));
                }
            }
            if let Some(found) = &request.kubeconfig {
                self.files.scope.kubeconfig.pinned = Some(Secret::new(found));
            }
            Ok(request)
        });
        Some(Reading { manifests, asked })
    }
}
