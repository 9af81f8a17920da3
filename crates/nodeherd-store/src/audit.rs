//! The audit log. An entry is part of the transaction that it describes, so neither is kept without
//! the other. Nothing changes an entry, and only age removes one.

use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use nodeherd_core::history::RESIZED_TO;
use nodeherd_core::history::{AUDIT_KEPT, Actor, AuditEntry, ITSELF};

use crate::{Error, Store, Write};

/// Old entries are looked for once in so many writes.
const PRUNE_EVERY: i64 = 32;

struct Acting {
    actor: Actor,
    is_recorded: AtomicBool,
}

tokio::task_local! {
    static ACTING: Acting;
}

/// Runs `work`, with what it writes put down to `actor`. Also says whether that made an audit entry.
///
/// The actor rides with the task, so that no use case can forget to pass it on.
pub async fn acting<T>(actor: Actor, work: impl Future<Output = T>) -> (T, bool) {
    let recorded = async { (work.await, ACTING.with(|acting| acting.is_recorded.load(Ordering::Relaxed))) };
    ACTING.scope(Acting { actor, is_recorded: false.into() }, recorded).await
}

/// Whom the writes of this task are put down to.
pub fn actor() -> Actor {
    let itself = |_| Actor { name: ITSELF.into(), action: String::new(), request_id: None };
    ACTING.try_with(|acting| acting.actor.clone()).unwrap_or_else(itself)
}

fn entries(rows: Vec<(i64, String)>) -> Result<Vec<AuditEntry>, Error> {
    let entry =
        |(id, body): (i64, String)| Ok(AuditEntry { id: id.cast_unsigned(), ..serde_json::from_str(&body)? });
    rows.into_iter().map(entry).collect()
}

impl Store {
    /// The latest entries with an id below `before`, newest first.
    pub async fn audit(&self, before: Option<u64>, limit: u32) -> Result<Vec<AuditEntry>, Error> {
        let query = sqlx::query_as("SELECT id, body FROM audit WHERE id < $1 ORDER BY id DESC LIMIT $2")
            .bind(before.and_then(|id| i64::try_from(id).ok()).unwrap_or(i64::MAX))
            .bind(i64::from(limit));
        entries(query.fetch_all(&mut self.pool.acquire().await?).await?)
    }

    /// The entries that tell of a resize, among the latest few thousand.
    pub async fn resizes(&self) -> Result<Vec<AuditEntry>, Error> {
        let sql = "SELECT id, body FROM audit WHERE id > (SELECT COALESCE(MAX(id), 0) FROM audit) - 5000 AND body LIKE $1";
        let query = sqlx::query_as(sql).bind(format!("%{RESIZED_TO}%"));
        entries(query.fetch_all(&mut self.pool.acquire().await?).await?)
    }
}

impl Write<'_> {
    /// Adds a line to this transaction's audit entry. It must hold no secret.
    pub fn note(&mut self, change: impl Into<String>) {
        self.changes.push(change.into());
    }

    /// Writes the entry: for any change, and once for a request that changes nothing that is declared.
    pub(crate) async fn write_audit_entry(&mut self) -> Result<(), Error> {
        let is_owed = |acting: &Acting| {
            acting.actor.request_id.is_some() && !acting.is_recorded.swap(true, Ordering::Relaxed)
        };
        let is_owed = ACTING.try_with(is_owed).unwrap_or(false);
        if self.changes.is_empty() && !is_owed {
            return Ok(());
        }
        let at = Timestamp::now();
        // The database chooses the id, so readers take it from its column.
        let entry = AuditEntry { id: 0, at, actor: actor(), changes: std::mem::take(&mut self.changes) };
        let sql = "INSERT INTO audit (id, at, body) SELECT COALESCE(MAX(id), 0) + 1, $1, $2 FROM audit RETURNING id";
        let insert = sqlx::query_scalar(sql).bind(at.as_microsecond()).bind(serde_json::to_string(&entry)?);
        let ids: Vec<i64> = insert.fetch_all(&mut self.transaction).await?;
        let id = ids.first().copied().unwrap_or_default();
        if id % PRUNE_EVERY == 0 {
            let oldest = at.checked_sub(AUDIT_KEPT).unwrap_or_default().as_microsecond();
            sqlx::query("DELETE FROM audit WHERE at < $1")
                .bind(oldest)
                .execute(&mut self.transaction)
                .await?;
        }
        Ok(())
    }
}
