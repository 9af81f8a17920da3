//! Clusters with their groups, rules and machines: loaded whole, cached by stamp, saved by difference.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use nodeherd_core::change::Admitted;
use nodeherd_core::history::revised_since;
use nodeherd_core::model::cluster::{ClusterState, Group, LastChange, Rule};
use nodeherd_core::model::machine::Machine;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::text::some_of;
use nodeherd_core::registration;
use serde::Serialize;

use crate::pool::Connection;
use crate::sealed::Place;
use crate::stamps::Stamp;
use crate::{Error, Store, Write, audit, user_data};

/// One statement, so that it sees one moment on either database.
const LOAD: &str = "SELECT 'cluster', body, status, kubeconfig, stamp FROM clusters WHERE uuid = $1 \
    UNION ALL SELECT 'group', body, name, '', '' FROM node_groups WHERE cluster_uuid = $1 \
    UNION ALL SELECT 'rule', body, '', '', '' FROM node_rules WHERE cluster_uuid = $1 \
    UNION ALL SELECT 'machine', body, '', '', '' FROM machines WHERE cluster_uuid = $1 \
    UNION ALL SELECT 'credential', name, secret, '', '' FROM credentials \
    WHERE cluster_uuid = $1 AND name NOT LIKE 'user-data/revision/%'";

const ALL_STAMPS: &str = "SELECT uuid, stamp FROM clusters";
const STAMPS_BY_ID: &str = "SELECT uuid, stamp FROM clusters WHERE uuid = $1 OR name = $1";

/// One cluster's name can be another's uuid. The uuid wins.
fn best_match<'a>(stamps: &'a [Stamp], id: &str) -> Option<&'a Stamp> {
    stamps.iter().find(|(uuid, _)| uuid == id).or(stamps.first())
}

fn in_order_of_registration(mut states: Vec<Arc<ClusterState>>) -> Vec<Arc<ClusterState>> {
    states.sort_by_key(|state| (state.cluster.created_at, state.cluster.name.clone()));
    states
}

/// The statements for a table of named bodies.
struct Table {
    put: &'static str,
    remove: &'static str,
    /// Names the user data of a row, if its rows can have any.
    user_data: Option<fn(&str) -> String>,
}

const GROUPS: Table = Table {
    put: "INSERT INTO node_groups (cluster_uuid, name, body) VALUES ($1, $2, $3) \
          ON CONFLICT (cluster_uuid, name) DO UPDATE SET body = $3",
    remove: "DELETE FROM node_groups WHERE cluster_uuid = $1 AND name = $2",
    user_data: Some(user_data::of_group),
};
const RULES: Table = Table {
    put: "INSERT INTO node_rules (cluster_uuid, name, body) VALUES ($1, $2, $3) \
          ON CONFLICT (cluster_uuid, name) DO UPDATE SET body = $3",
    remove: "DELETE FROM node_rules WHERE cluster_uuid = $1 AND name = $2",
    user_data: None,
};

const MACHINES: Table = Table {
    put: "INSERT INTO machines (cluster_uuid, name, body) VALUES ($1, $2, $3) \
          ON CONFLICT (cluster_uuid, name) DO UPDATE SET body = $3",
    remove: "DELETE FROM machines WHERE cluster_uuid = $1 AND name = $2",
    user_data: None,
};

impl Store {
    /// The cluster with this uuid or name.
    pub async fn cluster(&self, id: &str) -> Result<Option<Arc<ClusterState>>, Error> {
        let stamps = self.stamps.read(STAMPS_BY_ID, [id]).unwrap_or_default();
        match best_match(&stamps, id).and_then(|stamp| self.cached(stamp)) {
            Some(state) => Ok(Some(state)),
            None => self.find(&mut self.pool.acquire().await?, id).await,
        }
    }

    /// All clusters, in order of registration.
    pub async fn clusters(&self) -> Result<Vec<Arc<ClusterState>>, Error> {
        let stamps = self.stamps.read(ALL_STAMPS, []);
        match stamps.and_then(|stamps| stamps.iter().map(|stamp| self.cached(stamp)).collect()) {
            Some(states) => Ok(in_order_of_registration(states)),
            None => self.all(&mut self.pool.acquire().await?).await,
        }
    }

    /// The cached cluster, if it has this stamp.
    fn cached(&self, (uuid, stamp): &Stamp) -> Option<Arc<ClusterState>> {
        self.cache().get(uuid).filter(|(cached, _)| cached == stamp).map(|(_, state)| state.clone())
    }

    async fn find(&self, connection: &mut Connection, id: &str) -> Result<Option<Arc<ClusterState>>, Error> {
        // What cannot be a name is in no row, and PostgreSQL would refuse a NUL in it.
        if id.parse::<Name>().is_err() {
            return Ok(None);
        }
        let stamps: Vec<Stamp> = sqlx::query_as(STAMPS_BY_ID).bind(id).fetch_all(&mut *connection).await?;
        match best_match(&stamps, id) {
            Some(stamp) => self.load(connection, stamp).await,
            None => Ok(None),
        }
    }

    async fn all(&self, connection: &mut Connection) -> Result<Vec<Arc<ClusterState>>, Error> {
        let stamps: Vec<Stamp> = sqlx::query_as(ALL_STAMPS).fetch_all(&mut *connection).await?;
        self.cache().retain(|cached, _| stamps.iter().any(|(uuid, _)| uuid == cached));
        let mut states = Vec::new();
        for stamp in &stamps {
            states.extend(self.load(connection, stamp).await?);
        }
        Ok(in_order_of_registration(states))
    }

    async fn load(
        &self,
        connection: &mut Connection,
        stamp: &Stamp,
    ) -> Result<Option<Arc<ClusterState>>, Error> {
        if let Some(state) = self.cached(stamp) {
            return Ok(Some(state));
        }
        let uuid = stamp.0.as_str();
        let rows: Vec<(String, String, String, String, String)> =
            sqlx::query_as(LOAD).bind(uuid).fetch_all(connection).await?;
        let Some((_, body, status, kubeconfig, stamp)) = rows.iter().find(|row| row.0 == "cluster") else {
            return Ok(None);
        };
        let mut credentials = BTreeMap::new();
        for (_, name, secret, ..) in rows.iter().filter(|row| row.0 == "credential") {
            credentials
                .insert(name.clone(), self.keys.open(&Place::Credential(uuid.into(), name.clone()), secret)?);
        }
        let sealed: BTreeMap<_, _> =
            credentials.extract_if(.., |name, _| name.starts_with(user_data::PREFIX)).collect();
        let mut state = ClusterState {
            cluster: user_data::join(body, sealed.get(user_data::OF_CLUSTER))?,
            kubeconfig: self.keys.open(&Place::Kubeconfig(uuid.into()), kubeconfig)?,
            credentials,
            machines: Arc::default(),
            groups: BTreeMap::new(),
            rules: Arc::default(),
            status: serde_json::from_str(status)?,
        };
        for (kind, body, name, ..) in &rows {
            if kind == "group" {
                let group: Arc<Group> = user_data::join(body, sealed.get(&user_data::of_group(name)))?;
                state.groups.insert(group.name.clone(), group);
            } else if kind == "rule" {
                let rule: Arc<Rule> = serde_json::from_str(body)?;
                Arc::make_mut(&mut state.rules).insert(rule.name.clone(), rule);
            } else if kind == "machine" {
                let machine: Arc<Machine> = serde_json::from_str(body)?;
                Arc::make_mut(&mut state.machines).insert(machine.name.clone(), machine);
            }
        }
        let state = Arc::new(state);
        self.cache().insert(uuid.into(), (stamp.clone(), state.clone()));
        Ok(Some(state))
    }
}

impl Write<'_> {
    /// The cluster with this uuid or name.
    pub async fn cluster(&mut self, id: &str) -> Result<Option<Arc<ClusterState>>, Error> {
        self.store.find(&mut self.transaction, id).await
    }

    /// All clusters, in order of registration.
    pub async fn clusters(&mut self) -> Result<Vec<Arc<ClusterState>>, Error> {
        self.store.all(&mut self.transaction).await
    }

    /// Stores what a change makes of a state that this transaction read.
    pub async fn save(&mut self, change: Admitted) -> Result<Arc<ClusterState>, Error> {
        let (before, mut after) = change.into_states();
        let before = before.as_deref();
        let revised = revised_since(&after, before);
        if !revised.is_empty() || before.is_some_and(|before| before.cluster.spec != after.cluster.spec) {
            let objects: Vec<_> = revised.iter().map(ToString::to_string).collect();
            let change =
                LastChange { by: audit::actor().name, at: Timestamp::now(), objects: some_of(&objects, 5) };
            after.cluster.last_change = Some((after.cluster.generation, change));
        }
        let cluster = &after.cluster;
        let stamp = uuid::Uuid::new_v4().to_string();
        self.save_row(before, &after, &stamp).await?;
        let stored = |name: &String| before.and_then(|before| before.credentials.get(name));
        let names: BTreeSet<_> = before
            .iter()
            .flat_map(|before| before.credentials.keys())
            .chain(after.credentials.keys())
            .collect();
        for name in names {
            if stored(name) != after.credentials.get(name) {
                self.save_credential(&cluster.uuid, name, after.credentials.get(name)).await?;
            }
        }
        if !before.is_some_and(|before| Arc::ptr_eq(&before.machines, &after.machines)) {
            self.save_table(
                &MACHINES,
                &cluster.uuid,
                before.map(|before| &*before.machines),
                &after.machines,
            )
            .await?;
        }
        if !before.is_some_and(|before| Arc::ptr_eq(&before.rules, &after.rules)) {
            self.save_table(&RULES, &cluster.uuid, before.map(|before| &*before.rules), &after.rules).await?;
        }
        let changed = self
            .save_table(&GROUPS, &cluster.uuid, before.map(|before| &before.groups), &after.groups)
            .await?;
        for group in changed {
            let old =
                before.and_then(|before| before.groups.get(&group.name)?.in_force()).map(registration::keys);
            if let Some(keys) =
                group.in_force().map(registration::keys).filter(|keys| old.as_ref() != Some(keys))
            {
                self.add_launch(&cluster.uuid, &keys).await?;
            }
        }
        self.save_history(before, &after, revised).await?;
        let after = Arc::new(after);
        self.saved.push((stamp, after.clone()));
        Ok(after)
    }

    /// Deletes a cluster and all that it holds.
    pub async fn remove_cluster(&mut self, uuid: &str) -> Result<(), Error> {
        let delete = sqlx::query_scalar("DELETE FROM clusters WHERE uuid = $1 RETURNING name").bind(uuid);
        let names: Vec<String> = delete.fetch_all(&mut self.transaction).await?;
        self.changes.extend(names.iter().map(|name| format!("cluster {name}: removed")));
        self.store.cache().remove(uuid);
        Ok(())
    }

    /// Writes the cluster's own row. An edit leaves its status as it is, and both leave the sealed kubeconfig.
    async fn save_row(
        &mut self,
        before: Option<&ClusterState>,
        after: &ClusterState,
        stamp: &str,
    ) -> Result<(), Error> {
        let cluster = &after.cluster;
        let sql = match before {
            None => {
                "INSERT INTO clusters (uuid, stamp, body, status, kubeconfig, name, kubernetes_uid) \
                 VALUES ($1, $2, $3, $4, $5, $6, $7)"
            }
            Some(_) => {
                "UPDATE clusters SET stamp = $2, body = $3, status = COALESCE($4, status), \
                 kubeconfig = COALESCE($5, kubeconfig) WHERE uuid = $1"
            }
        };
        let status = match before {
            Some(before) if Arc::ptr_eq(&before.status, &after.status) => None,
            _ => Some(serde_json::to_string(&after.status)?),
        };
        let kubeconfig = match before {
            Some(before) if before.kubeconfig == after.kubeconfig => None,
            _ => Some(self.seal(&Place::Kubeconfig(cluster.uuid.clone()), &after.kubeconfig).await?),
        };
        let (body, own_user_data) = user_data::split(cluster)?;
        let mut query =
            sqlx::query(sql).bind(&cluster.uuid).bind(stamp).bind(body).bind(status).bind(kubeconfig);
        if before.is_none() {
            query = query.bind(cluster.name.as_str()).bind(&cluster.uid);
        }
        query.execute(&mut self.transaction).await?;
        if before.is_none_or(|before| before.cluster.spec != cluster.spec) {
            self.save_credential(&cluster.uuid, user_data::OF_CLUSTER, own_user_data.as_ref()).await?;
        }
        Ok(())
    }

    /// Returns the rows that were written. An edit replaces the `Arc` of what it changes.
    async fn save_table<'t, T: Serialize>(
        &mut self,
        table: &Table,
        cluster_uuid: &str,
        before: Option<&BTreeMap<Name, Arc<T>>>,
        after: &'t BTreeMap<Name, Arc<T>>,
    ) -> Result<Vec<&'t T>, Error> {
        let gone: Vec<_> =
            before.into_iter().flat_map(BTreeMap::keys).filter(|name| !after.contains_key(*name)).collect();
        for name in gone {
            sqlx::query(table.remove)
                .bind(cluster_uuid)
                .bind(name.as_str())
                .execute(&mut self.transaction)
                .await?;
            if let Some(row_name) = table.user_data {
                self.save_credential(cluster_uuid, &row_name(name.as_str()), None).await?;
            }
        }
        let mut written = Vec::new();
        for (name, row) in after {
            let old = before.and_then(|before| before.get(name));
            if old.is_some_and(|old| Arc::ptr_eq(old, row)) {
                continue;
            }
            let (body, own_user_data) = user_data::split(row)?;
            let query = sqlx::query(table.put).bind(cluster_uuid).bind(name.as_str());
            query.bind(body).execute(&mut self.transaction).await?;
            if let Some(row_name) = table.user_data
                && own_user_data != old.map(user_data::split).transpose()?.and_then(|(_, stored)| stored)
            {
                self.save_credential(cluster_uuid, &row_name(name.as_str()), own_user_data.as_ref()).await?;
            }
            written.push(&**row);
        }
        Ok(written)
    }
}
