//! Hosts, host groups and projects: loaded whole, cached by stamp, saved by difference.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use nodeherd_core::change::AdmittedHosts;
use nodeherd_core::hosts::{Fleet, Host, HostGroup};

use crate::pool::Connection;
use crate::stamps::Stamp;
use crate::{Error, Store, Write};

pub(crate) const STAMP: &str = "fleet_stamp";
pub(crate) const LAST_ID: &str = "fleet_last_id";
/// One statement, so that it sees one moment on either database. The order puts hosts before their
/// memberships.
const LOAD: &str = "SELECT 'host' AS kind, id, id AS other, name, body FROM nodes \
    UNION ALL SELECT 'group', id, id, name, COALESCE(description, '') FROM cluster_groups \
    UNION ALL SELECT 'member', node_id, group_id, '', '' FROM nodes_cluster_groups \
    UNION ALL SELECT 'project', 0, 0, name, body FROM projects \
    UNION ALL SELECT name, 0, 0, '', value FROM settings WHERE name IN ('fleet_stamp', 'fleet_last_id') \
    ORDER BY kind, other";

const READ_STAMP: &str = "SELECT name, value FROM settings WHERE name = 'fleet_stamp'";

/// The keys that `after` lacks, and its entries that are new or were replaced.
fn difference<'a, K: Ord, V>(
    before: &'a BTreeMap<K, Arc<V>>,
    after: &'a BTreeMap<K, Arc<V>>,
) -> (Vec<&'a K>, Vec<(&'a K, &'a Arc<V>)>) {
    let changed = after.iter().filter(|(key, new)| !before.get(key).is_some_and(|old| Arc::ptr_eq(old, new)));
    (before.keys().filter(|key| !after.contains_key(key)).collect(), changed.collect())
}

impl Store {
    /// All hosts, host groups and projects.
    pub async fn fleet(&self) -> Result<Arc<Fleet>, Error> {
        let stamps = self.stamps.read(READ_STAMP, []).unwrap_or_default();
        match stamps.first().and_then(|(_, stamp)| self.cached_fleet(stamp)) {
            Some(fleet) => Ok(fleet),
            None => self.load_fleet(&mut self.pool.acquire().await?).await,
        }
    }

    fn cached_fleet(&self, stamp: &str) -> Option<Arc<Fleet>> {
        let cached = self.fleet.lock().unwrap_or_else(PoisonError::into_inner);
        cached.as_ref().filter(|(cached, _)| cached == stamp).map(|(_, fleet)| fleet.clone())
    }

    pub(crate) fn remember_fleet(&self, stamp: String, fleet: Arc<Fleet>) {
        *self.fleet.lock().unwrap_or_else(PoisonError::into_inner) = Some((stamp, fleet));
    }

    async fn load_fleet(&self, connection: &mut Connection) -> Result<Arc<Fleet>, Error> {
        let (_, mut stamp): Stamp = sqlx::query_as(READ_STAMP).fetch_one(&mut *connection).await?;
        if let Some(fleet) = self.cached_fleet(&stamp) {
            return Ok(fleet);
        }
        let rows: Vec<(String, i64, i64, String, String)> =
            sqlx::query_as(LOAD).fetch_all(connection).await?;
        let mut fleet = Fleet::default();
        for (kind, id, group, name, body) in rows {
            fleet.last_id = fleet.last_id.max(id);
            match kind.as_str() {
                "host" => {
                    fleet.hosts.insert(id, Arc::new(Host { name, ..serde_json::from_str(&body)? }));
                }
                "group" => drop(fleet.groups.insert(id, Arc::new(HostGroup { name, description: body }))),
                "member" => fleet.change_host(id, |host| host.groups.push(group)),
                "project" => drop(fleet.projects.insert(name, serde_json::from_str(&body)?)),
                LAST_ID => fleet.last_id = fleet.last_id.max(serde_json::from_str(&body)?),
                _ => stamp = body,
            }
        }
        let fleet = Arc::new(fleet);
        self.remember_fleet(stamp, fleet.clone());
        Ok(fleet)
    }
}

impl Write<'_> {
    /// All hosts, host groups and projects.
    pub async fn fleet(&mut self) -> Result<Arc<Fleet>, Error> {
        self.store.load_fleet(&mut self.transaction).await
    }

    /// Stores what a change makes of the hosts that this transaction read.
    pub async fn save_fleet(&mut self, change: AdmittedHosts) -> Result<Arc<Fleet>, Error> {
        let (before, after) = change.into_states();
        self.changes.extend(nodeherd_core::history::fleet_changes(&before, &after));
        let connection = &mut self.transaction;
        let (gone, changed) = difference(&before.groups, &after.groups);
        for id in gone {
            sqlx::query("DELETE FROM cluster_groups WHERE id = $1")
                .bind(id)
                .execute(&mut *connection)
                .await?;
        }
        for (id, group) in changed {
            let sql = "INSERT INTO cluster_groups (id, name, description) VALUES ($1, $2, $3) \
                       ON CONFLICT (id) DO UPDATE SET name = $2, description = $3";
            sqlx::query(sql)
                .bind(id)
                .bind(&group.name)
                .bind(&group.description)
                .execute(&mut *connection)
                .await?;
        }
        let (gone, changed) = difference(&before.hosts, &after.hosts);
        for id in gone {
            sqlx::query("DELETE FROM nodes WHERE id = $1").bind(id).execute(&mut *connection).await?;
        }
        for (id, host) in changed {
            let sql = "INSERT INTO nodes (id, name, body) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET name = $2, body = $3";
            sqlx::query(sql)
                .bind(id)
                .bind(&host.name)
                .bind(serde_json::to_string(host)?)
                .execute(&mut *connection)
                .await?;
            sqlx::query("DELETE FROM nodes_cluster_groups WHERE node_id = $1")
                .bind(id)
                .execute(&mut *connection)
                .await?;
            for group in &host.groups {
                let sql = "INSERT INTO nodes_cluster_groups (node_id, group_id) VALUES ($1, $2)";
                sqlx::query(sql).bind(id).bind(group).execute(&mut *connection).await?;
            }
        }
        let (gone, changed) = difference(&before.projects, &after.projects);
        for name in gone {
            sqlx::query("DELETE FROM projects WHERE name = $1").bind(name).execute(&mut *connection).await?;
        }
        for (name, project) in changed {
            let sql = "INSERT INTO projects (name, body) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET body = $2";
            sqlx::query(sql)
                .bind(name)
                .bind(serde_json::to_string(project)?)
                .execute(&mut *connection)
                .await?;
        }
        if after.last_id != before.last_id {
            self.set(LAST_ID, &after.last_id.to_string()).await?;
        }
        let stamp = uuid::Uuid::new_v4().to_string();
        let after = Arc::new(after);
        self.set(STAMP, &stamp).await?;
        self.saved_fleet = Some((stamp, after.clone()));
        Ok(after)
    }

    /// Puts each host that is stored without a group in `default`.
    pub(crate) async fn group_stray_hosts(&mut self) -> Result<(), Error> {
        let sql = "INSERT INTO nodes_cluster_groups (node_id, group_id) \
                   SELECT id, 1 FROM nodes WHERE id NOT IN (SELECT node_id FROM nodes_cluster_groups)";
        if sqlx::query(sql).execute(&mut self.transaction).await?.rows_affected() > 0 {
            self.set(STAMP, &uuid::Uuid::new_v4().to_string()).await?;
        }
        Ok(())
    }
}
