//! Sparing SQLite's readers the query that validates their cache.
//!
//! A query is handed to a thread of its own and back, which costs more than the rest of a request.
//! So each commit, in any process, writes a new mark into a file beside the database before it is
//! acknowledged, and an answer holds for as long as that mark stands.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Error;

/// Bounds how long a write goes unseen whose process died between its commit and its mark.
const LONGEST: Duration = Duration::from_secs(1);

type Mark = [u8; 16];

/// The file of marks. Without one, as on PostgreSQL, every read asks the database.
#[derive(Default)]
pub(crate) struct Beacon(Option<File>);

impl Beacon {
    pub fn beside(database: &Path) -> Result<Self, Error> {
        let failed = |error| Error::File(database.into(), error);
        let mut path = database.canonicalize().map_err(failed)?.into_os_string();
        path.push("-mark");
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path);
        let file = file.map_err(|error| Error::File(path.clone().into(), error))?;
        crate::give_to_directory(&file, path.as_ref());
        Ok(Self(Some(file)))
    }

    /// A failure leaves readers at most [`LONGEST`] behind, and must not fail a write that is durable.
    pub fn renew(&self) {
        if let Some(file) = &self.0 {
            file.write_all_at(uuid::Uuid::new_v4().as_bytes(), 0).ok();
        }
    }

    fn mark(&self) -> Option<Mark> {
        let mut mark = Mark::default();
        self.0.as_ref()?.read_exact_at(&mut mark, 0).ok().map(|()| mark)
    }
}

/// The answers that were read under the present mark, by question.
pub(crate) struct Answers<T>(Mutex<HashMap<String, (Mark, Instant, T)>>);

impl<T> Default for Answers<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Answers<T> {
    /// The kept answer to a question if it still holds, or else what `ask` gives.
    pub async fn get(
        &self,
        beacon: &Beacon,
        question: &str,
        ask: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let Some(mark) = beacon.mark() else { return ask.await };
        let holds = |(under, at, _): &(Mark, Instant, T)| *under == mark && at.elapsed() < LONGEST;
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., answer)) = lock().get(question).filter(|kept| holds(kept)) {
            return Ok(answer.clone());
        }
        let (asked, answer) = (Instant::now(), ask.await?);
        let mut kept = lock();
        kept.retain(|_, kept| holds(kept));
        kept.insert(question.into(), (mark, asked, answer.clone()));
        Ok(answer)
    }
}
