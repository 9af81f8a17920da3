//! The revisions of groups and rules, written by every save that changes one.

use jiff::Timestamp;
use nodeherd_core::history::{REVISIONS_KEPT, Revision, cluster_changes, definition_of, is_release};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::Owner;

use crate::pool::Connection;
use crate::sealed::Place;
use crate::{Error, Store, Write, audit, user_data};

/// Old revisions are deleted in so many at a time, and not shown meanwhile.
const PRUNE_EVERY: u64 = 16;
/// Finding the unused join revisions reads the cluster's whole history, so it is done more seldom.
const PRUNE_LAUNCHES_EVERY: u64 = 256;

/// The bodies of revisions, each with the name and the value of its user data, or with empty texts.
macro_rules! select_revisions {
    ($rest:literal) => {
        concat!(
            "SELECT r.body, COALESCE(c.name, ''), COALESCE(c.secret, '') FROM revisions r \
             LEFT JOIN credentials c ON c.cluster_uuid = r.cluster_uuid \
             AND c.name = 'user-data/revision/' || r.owner || '/' || CAST(r.number AS TEXT) \
             WHERE r.cluster_uuid = $1 ",
            $rest
        )
    };
}

type Row = (String, String, String);

impl Store {
    fn parse_revisions(&self, cluster_uuid: &str, rows: &[Row]) -> Result<Vec<Revision>, Error> {
        let parse = |(body, name, sealed): &Row| {
            let place = Place::Credential(cluster_uuid.into(), name.clone());
            let own_user_data = (!name.is_empty()).then(|| self.keys.open(&place, sealed)).transpose()?;
            user_data::join(body, own_user_data.as_ref())
        };
        rows.iter().map(parse).collect()
    }

    /// The latest revisions of a group or rule, newest first.
    async fn newest_revisions(
        &self,
        connection: &mut Connection,
        cluster_uuid: &str,
        owner: &Owner,
        limit: u64,
    ) -> Result<Vec<Revision>, Error> {
        let query = sqlx::query_as(select_revisions!("AND r.owner = $2 ORDER BY r.number DESC LIMIT $3"));
        let query = query.bind(cluster_uuid).bind(owner.to_string()).bind(limit.cast_signed());
        self.parse_revisions(cluster_uuid, &query.fetch_all(connection).await?)
    }

    /// The revisions of a group or rule that are kept, oldest first.
    pub async fn revisions(&self, state: &ClusterState, owner: &Owner) -> Result<Vec<Revision>, Error> {
        let mut connection = self.pool.acquire().await?;
        let mut kept =
            self.newest_revisions(&mut connection, &state.cluster.uuid, owner, REVISIONS_KEPT).await?;
        kept.reverse();
        Ok(kept)
    }

    /// A cluster's latest revisions, newest first, each with the one that it replaced if that is kept.
    pub async fn latest_revisions(
        &self,
        state: &ClusterState,
        limit: u32,
        skipped: u32,
    ) -> Result<Vec<(Revision, Option<Revision>)>, Error> {
        let uuid = &state.cluster.uuid;
        let mut connection = self.pool.acquire().await?;
        let query = sqlx::query_as(select_revisions!(
            "ORDER BY r.at DESC, r.number DESC, r.owner LIMIT $2 OFFSET $3"
        ));
        let rows = query
            .bind(uuid)
            .bind(i64::from(limit))
            .bind(i64::from(skipped))
            .fetch_all(&mut connection)
            .await?;
        let latest = self.parse_revisions(uuid, &rows)?;
        let mut pairs = Vec::new();
        for revision in &latest {
            let is_earlier =
                |other: &&Revision| other.owner == revision.owner && other.number + 1 == revision.number;
            let mut earlier = latest.iter().find(is_earlier).cloned();
            if earlier.is_none() && revision.number > 1 {
                let query = sqlx::query_as(select_revisions!("AND r.owner = $2 AND r.number = $3"));
                let query =
                    query.bind(uuid).bind(revision.owner.to_string()).bind(revision.number.cast_signed() - 1);
                earlier = self.parse_revisions(uuid, &query.fetch_all(&mut connection).await?)?.pop();
            }
            pairs.push((revision.clone(), earlier));
        }
        Ok(pairs)
    }
}

impl Write<'_> {
    /// Stores a revision of each group and rule that differs, and notes it all for the audit log.
    pub(crate) async fn save_history(
        &mut self,
        before: Option<&ClusterState>,
        after: &ClusterState,
        revised: Vec<Owner>,
    ) -> Result<(), Error> {
        let uuid = &after.cluster.uuid;
        self.changes.extend(cluster_changes(before, after, &revised));
        for owner in revised {
            let latest = self.store.newest_revisions(&mut self.transaction, uuid, &owner, 1).await?;
            let at = Timestamp::now();
            let by = audit::actor().name;
            let definition = definition_of(after, &owner);
            let number = latest.first().map_or(1, |last| last.number + 1);
            let is_release = is_release(before, after, &owner);
            self.add_revision(uuid, &Revision { owner, number, at, by, definition, is_release }).await?;
            if number.is_multiple_of(PRUNE_LAUNCHES_EVERY) {
                self.prune_launches(after).await?;
            }
        }
        Ok(())
    }

    async fn add_revision(&mut self, cluster_uuid: &str, revision: &Revision) -> Result<(), Error> {
        let owner = revision.owner.to_string();
        let number = revision.number.cast_signed();
        let sql = "INSERT INTO revisions (cluster_uuid, owner, number, at, body) VALUES ($1, $2, $3, $4, $5)";
        let insert = sqlx::query(sql).bind(cluster_uuid).bind(&owner).bind(number);
        let (body, own_user_data) = user_data::split(revision)?;
        insert.bind(revision.at.as_microsecond()).bind(body).execute(&mut self.transaction).await?;
        if own_user_data.is_some() {
            self.save_credential(
                cluster_uuid,
                &user_data::of_revision(&owner, number),
                own_user_data.as_ref(),
            )
            .await?;
        }
        if revision.number > REVISIONS_KEPT && revision.number.is_multiple_of(PRUNE_EVERY) {
            let sql = "DELETE FROM credentials WHERE cluster_uuid = $1 AND name IN \
                (SELECT 'user-data/revision/' || owner || '/' || CAST(number AS TEXT) FROM revisions \
                WHERE cluster_uuid = $1 AND owner = $2 AND number <= $3)";
            let delete = sqlx::query(sql).bind(cluster_uuid).bind(&owner);
            delete.bind(number - REVISIONS_KEPT.cast_signed()).execute(&mut self.transaction).await?;
            let sql = "DELETE FROM revisions WHERE cluster_uuid = $1 AND owner = $2 AND number <= $3";
            let delete = sqlx::query(sql).bind(cluster_uuid).bind(&owner);
            delete.bind(number - REVISIONS_KEPT.cast_signed()).execute(&mut self.transaction).await?;
        }
        Ok(())
    }
}
