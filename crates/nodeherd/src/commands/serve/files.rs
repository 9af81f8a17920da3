//! `serve -f`: keeping files in force as they change.
//!
//! ```text
//! read -> the same twice? -> damaged or invalid: refused
//!                         -> apply, unattended: in force | held | failing
//! ```

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nodeherd_control::history::acting;
use nodeherd_control::{ApplyOptions, Control, Error, Footing, Preview};
use nodeherd_core::access::Caller;
use nodeherd_core::history::Actor;
use nodeherd_core::name::Name;
use nodeherd_core::unattended::{Reading, Verdict, damage};
use nodeherd_wire::v1::{ApplyRequest, ProblemBody};

use crate::manifests::{Manifests, Scope};

/// Files are polled, since a mounted ConfigMap changes by a swap of links that a watch on a file misses.
const POLL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);
/// A hold mostly ends by a change to the files, which is seen at once. Each look lists every Node and
/// pod, so on a large cluster the pause is longer.
const RETRY_HELD: Duration = Duration::from_secs(30);

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Files")]
pub struct Files {
    /// Keep a file or directory in force, reading it again when it changes; repeatable
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    scope: Scope,
}

/// What one reading asks for, or why it is refused.
type Asked = Result<ApplyRequest, String>;

/// What has come of the files so far.
pub struct Follower {
    files: Files,
    control: Arc<Control>,
    take_over: bool,
    /// The first kubeconfig read, so that `kubectl config use-context` cannot lead to another cluster.
    kubeconfig: Option<String>,
    last_read: Option<Asked>,
    /// The files as they were when they were last in force.
    good_texts: BTreeMap<PathBuf, Vec<u8>>,
    /// When to act on `last_read`. None if that would change nothing.
    due: Option<Instant>,
    verdict: Verdict,
    /// What was stored when it was reached.
    footing: Footing,
    /// Clusters whose Lease has yet to be told what is in force.
    unrecorded: Vec<Name>,
}

impl Files {
    /// Puts the files in force, and returns what keeps them so. None if there are no files.
    pub async fn start(self, control: Arc<Control>, take_over: bool) -> Result<Option<Follower>> {
        match &self.paths[..] {
            [] if self.scope.is_given() => bail!(
                "--kubeconfig, --context, --cluster and --prune need -f; register a cluster with `nodeherd cluster add`"
            ),
            [] => return Ok(None),
            paths if paths.iter().any(|path| path.as_os_str() == "-") => {
                bail!("standard input cannot be read again; give serve a file")
            }
            _ => {}
        }
        // With something stored there is a last good state to serve; with nothing, a rollout must fail.
        control.set_awaits_files(control.clusters(&Caller::LOCAL).await?.is_empty());
        control.report_files(Reading::default());
        let mut follower = Follower {
            files: self,
            control,
            take_over,
            kubeconfig: None,
            last_read: None,
            good_texts: BTreeMap::new(),
            due: None,
            verdict: Verdict::Unread,
            footing: Footing::default(),
            unrecorded: Vec::new(),
        };
        follower.step().await;
        Ok(Some(follower))
    }
}

impl Follower {
    pub async fn run(mut self) {
        loop {
            tokio::time::sleep(POLL).await;
            self.step().await;
            for cluster in std::mem::take(&mut self.unrecorded) {
                if !self.control.record_files(&cluster).await {
                    self.unrecorded.push(cluster);
                }
            }
        }
    }

    async fn step(&mut self) {
        let applies = self.control.applies_files().await;
        let Some((manifests, asked)) = self.read().await else { return };
        let before = self.last_read.replace(asked.clone());
        // A standby reads along, so that it takes over with its kubeconfig pinned and can tell a cut file.
        if !applies {
            let in_force = self.control.files_in_force_elsewhere();
            if asked.is_ok() && in_force.as_ref() == Some(&manifests.digest()) {
                self.good_texts.clone_from(manifests.texts());
            }
            self.take_over &= in_force.is_none();
            (self.due, self.verdict) = (Some(Instant::now()), Verdict::Unread);
            return;
        }
        if before.as_ref() != Some(&asked) {
            self.due = Some(Instant::now());
            // A file caught in mid-write can be valid and yet lack objects, so it must read the same twice.
            if before.is_some() {
                return;
            }
        }
        let is_due = self.due.is_some_and(|due| due <= Instant::now())
            || self.control.is_outdated(&self.verdict, &self.footing).await;
        if is_due {
            let started = Instant::now();
            let verdict = match &asked {
                Ok(request) => self.apply(&manifests, request).await,
                Err(reason) => Verdict::Refused(reason.clone()),
            };
            self.conclude(verdict, asked.is_ok(), started.elapsed());
            match self.control.footing().await {
                Ok(footing) => self.footing = footing,
                Err(_) => self.due = self.due.or(Some(Instant::now() + RETRY)),
            }
        }
        // Objects can move between files, and comments change, with nothing to apply.
        if is_due || self.good_texts != *manifests.texts() {
            if matches!(self.verdict, Verdict::InForce(_)) {
                self.good_texts.clone_from(manifests.texts());
            }
            // Faulty files can hold the same objects as their mended form, so they go by their text.
            let (digest, file_digests) = match asked {
                Ok(_) => (manifests.digest(), manifests.file_digests()),
                Err(_) => (manifests.text_digest(), Vec::new()),
            };
            self.control.report_files(Reading { digest, file_digests, verdict: self.verdict.clone() });
        }
    }

    async fn read(&mut self) -> Option<(Manifests, Asked)> {
        let files = self.files.clone();
        let read = tokio::task::spawn_blocking(move || {
            let manifests = Manifests::read(&files.paths);
            let request = manifests.request(&files.scope, false);
            (manifests, request)
        });
        let (manifests, request) = read.await.ok()?;
        let asked = request.map_err(|error| format!("{error:#}")).and_then(|mut request| {
            for (path, text) in manifests.texts() {
                let before = self.good_texts.get(path).map(Vec::as_slice);
                if let Some(damage) = damage(before, text, self.files.scope.prunes()) {
                    return Err(format!("{}: {damage}", path.display()));
                }
            }
            request.kubeconfig = request.kubeconfig.map(|read| self.kubeconfig.get_or_insert(read).clone());
            Ok(request)
        });
        Some((manifests, asked))
    }

    async fn apply(&self, manifests: &Manifests, request: &ApplyRequest) -> Verdict {
        let (input, mut warnings) = match request.decode() {
            Ok(decoded) => decoded,
            Err(problems) => {
                let problems: Vec<_> = problems.iter().map(|it| (it.object, it.to_problem())).collect();
                return Verdict::Refused(manifests.report(&problems));
            }
        };
        // A Node can come to match two sources by its own labels, and must not stop all the others.
        let options = ApplyOptions {
            take_over: self.take_over,
            allow_conflicts: true,
            unattended: true,
            ..ApplyOptions::default()
        };
        let actor = Actor { name: "files".into(), action: "serve -f".into(), request_id: None };
        let preview =
            match acting(actor, Box::pin(self.control.apply(&Caller::LOCAL, &input, &options))).await.0 {
                Ok(preview) => preview,
                Err(Error::Input(problems)) => return Verdict::Refused(manifests.report(&problems)),
                Err(error @ Error::Refused(_)) => return Verdict::Refused(error.to_string()),
                Err(error) => return Verdict::Failing(error.to_string()),
            };
        let verdict = judge(&preview);
        if matches!(verdict, Verdict::InForce(_)) {
            warnings
                .extend(preview.warnings.iter().map(|(index, problem)| ProblemBody::new(*index, problem)));
            for warning in &warnings {
                tracing::warn!("{}", manifests.describe(warning));
            }
            let summaries = || preview.clusters.iter().flat_map(|cluster| &cluster.summary);
            for hold in summaries().flat_map(|summary| &summary.holds) {
                tracing::info!("approved by {}: {}", hold.approval, hold.effect());
            }
            let writes: usize = summaries().map(|summary| summary.written.len()).sum();
            tracing::info!(
                objects = request.objects.len(),
                nodes_to_write = writes,
                "the files are in force"
            );
            for (cluster, owner) in
                self.control.files(&Caller::LOCAL).await.iter().flat_map(|files| &files.dropped)
            {
                tracing::warn!("{owner} of cluster {cluster} is no longer in the files, and stays in force");
            }
        }
        verdict
    }

    /// `can_pass` says whether a refusal rests on what is stored, which can change, and not on the files alone.
    fn conclude(&mut self, verdict: Verdict, can_pass: bool, took: Duration) {
        let is_news = verdict != self.verdict;
        let retry = match &verdict {
            Verdict::Unread => None,
            Verdict::InForce(clusters) => {
                self.control.set_awaits_files(false);
                (self.unrecorded, self.take_over) = (clusters.clone(), false);
                None
            }
            Verdict::Held(reason) => {
                if is_news {
                    tracing::warn!("the files are held, and what is stored stays: {reason}");
                }
                Some(RETRY_HELD.max(took * 30))
            }
            Verdict::Refused(reason) | Verdict::Failing(reason) => {
                if is_news {
                    tracing::error!("the files are not in force, and what is stored stays: {reason}");
                }
                can_pass.then_some(RETRY.max(took * 4).min(RETRY_HELD * 2))
            }
        };
        (self.due, self.verdict) = (retry.map(|pause| Instant::now() + pause), verdict);
    }
}

fn judge(preview: &Preview) -> Verdict {
    let (mut held, mut failing) = (Vec::new(), Vec::new());
    for cluster in &preview.clusters {
        match &cluster.summary {
            Ok(summary) => {
                let holds = summary.holds.iter().filter(|hold| !hold.is_approved);
                held.extend(holds.map(|hold| format!("cluster {}: {hold}", cluster.name)));
            }
            Err(error) => failing.push(format!("cluster {}: {error}", cluster.name)),
        }
    }
    match (held.is_empty(), failing.is_empty()) {
        (true, true) => {
            Verdict::InForce(preview.clusters.iter().map(|cluster| cluster.name.clone()).collect())
        }
        (true, false) => Verdict::Failing(failing.join("\n  ")),
        (false, _) => Verdict::Held([held, failing].concat().join("\n  ")),
    }
}
