//! When `serve -f` applies its files, and what it makes of the result.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::managed::check_managed_hosts;
use crate::hosts::{Fleet, FleetObject};
use crate::model::cluster::ClusterState;
use crate::model::hold::HoldReason;
use crate::model::name::Name;
use crate::preview::ClusterPreview;

/// How a server's files stand.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SyncStatus {
    /// A hash of all objects that were last judged, however they are spread over files. If the
    /// files are faulty by themselves, it is a hash of their text.
    pub digest: String,
    /// The same for each file.
    pub file_digests: Vec<String>,
    /// What came of them.
    pub verdict: FilesVerdict,
}

/// What came of some files.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum FilesVerdict {
    /// They have yet to be read.
    #[default]
    Unread,
    /// They are stored, for these clusters.
    InForce(Vec<Name>),
    /// They wait for approvals.
    Held(String),
    /// They are wrong.
    Refused(String),
    /// A cluster or the store is in the way. They are tried again.
    Failing(String),
}

/// Why a file that parses still looks like an accident, given its text when it was last in force.
///
/// A cut at the end of a line cannot be told from an edit, and is left to the holds.
pub fn damage(before: Option<&[u8]>, now: &[u8], prune: bool) -> Option<&'static str> {
    let is_blank = |text: &[u8]| crate::encoding::text_of(text).trim().is_empty();
    if is_blank(now) {
        let had_text = before.is_some_and(|before| !is_blank(before));
        return (had_text || prune).then_some("it is empty; if its objects are meant to go, delete the file");
    }
    // Other lines may have been edited in the same write, so only the last is compared.
    let before = before.filter(|before| before.ends_with(b"\n"))?;
    let last = now.rsplit(|byte| *byte == b'\n').next().filter(|line| !line.trim_ascii().is_empty())?;
    let lines = || before.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    let is_whole_line = lines().any(|line| line == last.trim_ascii_end());
    let is_cut = lines().any(|line| line.len() > last.len() && line.starts_with(last));
    (is_cut && !is_whole_line)
        .then_some("it is cut off in the middle of a line; if that is meant, end it with a line break")
}

/// What was stored at one moment, by which to tell whether a verdict on files still stands.
#[derive(Debug, Default)]
pub struct StoreVersion {
    /// Each cluster's generation and the digest of its files, by uuid.
    clusters: BTreeMap<String, (u64, Option<String>)>,
    fleet: Arc<Fleet>,
}

impl StoreVersion {
    /// The version of these clusters and hosts.
    pub fn new(clusters: &[Arc<ClusterState>], fleet: Arc<Fleet>) -> Self {
        let versions = clusters.iter().map(|state| {
            let cluster = &state.cluster;
            (cluster.uuid.clone(), (cluster.generation, cluster.managed.digest.clone()))
        });
        Self { clusters: versions.collect(), fleet }
    }

    /// Whether a verdict that was reached at this version has to be reached again at `now`. A deletion or a
    /// release by hand can end a hold, and a restore can take back what was in force.
    ///
    /// `managed` are the host groups and projects that the files declare.
    pub fn is_outdated(&self, verdict: &FilesVerdict, now: &Self, managed: &[FleetObject]) -> bool {
        match verdict {
            FilesVerdict::Held(_) => now.clusters != self.clusters,
            FilesVerdict::InForce(_) => {
                let has_other_files = self.clusters.iter().any(|(uuid, (_, digest))| {
                    digest.is_some() && now.clusters.get(uuid).is_none_or(|(_, latest)| latest != digest)
                });
                has_other_files || check_managed_hosts(&self.fleet, &now.fleet, managed).is_err()
            }
            FilesVerdict::Unread | FilesVerdict::Refused(_) | FilesVerdict::Failing(_) => false,
        }
    }
}

impl FilesVerdict {
    /// What an apply of the files came to. A hold outranks a failure, since it needs a person.
    pub fn of(clusters: &[ClusterPreview]) -> Self {
        let mut held = Vec::new();
        let mut failing = Vec::new();
        for cluster in clusters {
            if let Err(error) = &cluster.summary {
                failing.push(format!("cluster {}: {error}", cluster.name));
            }
            for hold in &cluster.holds {
                let lines = if hold.reason == HoldReason::Unjudged { &mut failing } else { &mut held };
                lines.push(format!("cluster {}: {hold}", cluster.name));
            }
        }
        if !held.is_empty() {
            Self::Held([held, failing].concat().join("\n  "))
        } else if !failing.is_empty() {
            Self::Failing(failing.join("\n  "))
        } else {
            Self::InForce(clusters.iter().map(|cluster| cluster.name.clone()).collect())
        }
    }
}

const RETRY: Duration = Duration::from_secs(5);
/// A hold mostly ends by a change to the files, which is seen at once.
const RETRY_HELD: Duration = Duration::from_secs(30);

/// What to do with the files that have just been read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// They have changed. A file that is caught in mid-write can be valid and yet lack objects, so it must
    /// read the same twice.
    ReadAgain,
    /// Apply them.
    Apply,
    /// Nothing, unless what is stored has changed.
    Wait,
}

/// The schedule of `serve -f`. `R` is what the files ask for.
#[derive(Debug)]
pub struct FileSync<R> {
    last_read: Option<R>,
    /// When to apply `last_read`. None if that would change nothing.
    due: Option<Instant>,
    verdict: FilesVerdict,
}

impl<R> Default for FileSync<R> {
    fn default() -> Self {
        Self { last_read: None, due: None, verdict: FilesVerdict::Unread }
    }
}

impl<R: PartialEq> FileSync<R> {
    /// What came of the last apply.
    pub fn verdict(&self) -> &FilesVerdict {
        &self.verdict
    }

    /// Takes in a reading. The very first is applied at once, so that a server starts with its files.
    pub fn read(&mut self, request: R, now: Instant) -> Next {
        let earlier = self.last_read.replace(request);
        if earlier != self.last_read {
            self.due = Some(now);
            if earlier.is_some() {
                return Next::ReadAgain;
            }
        }
        if self.due.is_some_and(|due| due <= now) { Next::Apply } else { Next::Wait }
    }

    /// Takes in a reading while another replica applies the files. If this one takes over, it applies them.
    pub fn stand_by(&mut self, request: R, now: Instant) {
        *self = Self { last_read: Some(request), due: Some(now), verdict: FilesVerdict::Unread };
    }

    /// Takes in the end of an apply. Each one plans every Node, so a slow one is repeated less often.
    ///
    /// `were_readable` says that a refusal may rest on what is stored, which can change.
    pub fn conclude(
        &mut self,
        applied: &R,
        verdict: FilesVerdict,
        were_readable: bool,
        took: Duration,
        now: Instant,
    ) {
        let pause = match verdict {
            FilesVerdict::Unread | FilesVerdict::InForce(_) => None,
            FilesVerdict::Held(_) => Some(RETRY_HELD.max(took * 30)),
            FilesVerdict::Refused(_) | FilesVerdict::Failing(_) => {
                were_readable.then_some((took * 4).clamp(RETRY, RETRY_HELD * 2))
            }
        };
        // News of an object has the last files applied again, while newer ones may wait for their second reading.
        if self.last_read.as_ref() == Some(applied) {
            self.due = pause.map(|pause| now + pause);
        }
        self.verdict = verdict;
    }

    /// Has the files applied again soon, whatever came of them.
    pub fn retry(&mut self, now: Instant) {
        self.due.get_or_insert(now + RETRY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_files_are_applied_once_they_read_the_same_twice_and_failures_are_retried() {
        let start = Instant::now();
        let mut sync = FileSync::default();
        assert_eq!(sync.read("first", start), Next::Apply);
        sync.conclude(&"first", FilesVerdict::InForce(Vec::new()), true, Duration::ZERO, start);
        assert_eq!(sync.read("first", start + RETRY_HELD), Next::Wait);

        assert_eq!(sync.read("half", start), Next::ReadAgain);
        assert_eq!(sync.read("second", start), Next::ReadAgain);
        assert_eq!(sync.read("second", start), Next::Apply);
        sync.conclude(&"second", FilesVerdict::Failing("down".into()), true, Duration::ZERO, start);
        assert_eq!(sync.read("second", start), Next::Wait);
        assert_eq!(sync.read("second", start + RETRY), Next::Apply);
    }
}
