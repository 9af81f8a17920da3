//! User data can hold passwords, so it is taken out of specs and revisions and stored as credentials are.
//!
//! A body keeps [`SEALED_USER_DATA`] in its place. The row in `credentials` is named after the body's own, and holds
//! a JSON object from each place in the body to its value. Rotation, backups and a lost key need not know of it.

use std::collections::BTreeMap;

use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::machine_spec::SEALED_USER_DATA;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::sealed::{Place, in_the_clear};
use crate::{Error, Write};

/// Starts the name of every such row. No credential of a driver starts so.
pub(crate) const PREFIX: &str = "user-data/";
pub(crate) const OF_CLUSTER: &str = "user-data/cluster";

/// Where the bodies of clusters, groups and revisions have a spec.
const SPECS: [&str; 3] = ["/spec", "/last_valid", "/definition/group"];
const FIELDS: [&str; 2] = ["/bootstrap/cloud_init", "/driver/capi/pre_kubeadm_commands"];

pub(crate) fn of_group(name: &str) -> String {
    format!("{PREFIX}group/{name}")
}

/// The queries in `revisions` spell this out too.
pub(crate) fn of_revision(owner: &str, number: i64) -> String {
    format!("{PREFIX}revision/{owner}/{number}")
}

/// The stored body of a row, and its user data if it has any.
pub(crate) fn split(row: &impl Serialize) -> Result<(String, Option<Secret>), Error> {
    split_text(serde_json::to_string(row)?)
}

/// Whether a body has user data in it. Quotes within a JSON string are escaped, so no user's text can pass for this.
pub(crate) fn is_in(body: &str) -> bool {
    body.contains(r#""cloud_init":""#) || body.contains(r#""pre_kubeadm_commands":[""#)
}

fn split_text(text: String) -> Result<(String, Option<Secret>), Error> {
    if !is_in(&text) {
        return Ok((text, None));
    }
    let mut body: Value = serde_json::from_str(&text)?;
    let mut taken = BTreeMap::new();
    for pointer in SPECS.iter().flat_map(|spec| FIELDS.map(|field| format!("{spec}{field}"))) {
        let Some(value) = body.pointer_mut(&pointer) else { continue };
        let stand_in = match value {
            Value::String(_) => json!(SEALED_USER_DATA),
            Value::Array(commands) if !commands.is_empty() => json!([SEALED_USER_DATA]),
            _ => continue,
        };
        taken.insert(pointer, std::mem::replace(value, stand_in));
    }
    Ok((body.to_string(), (!taken.is_empty()).then(|| Secret::new(&json!(taken).to_string()))))
}

/// Reads a body, with its user data put back.
pub(crate) fn join<T: DeserializeOwned>(body: &str, user_data: Option<&Secret>) -> Result<T, Error> {
    let Some(user_data) = user_data else { return Ok(serde_json::from_str(body)?) };
    let mut body: Value = serde_json::from_str(body)?;
    for (pointer, value) in serde_json::from_str::<BTreeMap<String, Value>>(user_data.expose())? {
        if let Some(place) = body.pointer_mut(&pointer) {
            *place = value;
        }
    }
    Ok(serde_json::from_value(body)?)
}

impl Write<'_> {
    /// The step to schema version 5. What it moves is sealed next, by whoever has the key.
    pub(crate) async fn move_user_data_out_of_bodies(&mut self) -> Result<(), Error> {
        let sql = "SELECT 'cluster', uuid, '', CAST(0 AS BIGINT), body FROM clusters \
            UNION ALL SELECT 'group', cluster_uuid, name, 0, body FROM node_groups \
            UNION ALL SELECT 'revision', cluster_uuid, owner, number, body FROM revisions";
        let rows: Vec<(String, String, String, i64, String)> =
            sqlx::query_as(sql).fetch_all(&mut self.transaction).await?;
        for (kind, uuid, name, number, body) in rows {
            let (body, Some(user_data)) = split_text(body)? else { continue };
            let (row, update) = match kind.as_str() {
                "cluster" => {
                    let sql = "UPDATE clusters SET body = $1 WHERE uuid = $2";
                    (OF_CLUSTER.to_owned(), sqlx::query(sql).bind(body).bind(&uuid))
                }
                "group" => {
                    let sql = "UPDATE node_groups SET body = $1 WHERE cluster_uuid = $2 AND name = $3";
                    (of_group(&name), sqlx::query(sql).bind(body).bind(&uuid).bind(&name))
                }
                _ => {
                    let sql = "UPDATE revisions SET body = $1 WHERE cluster_uuid = $2 AND owner = $3 AND number = $4";
                    (
                        of_revision(&name, number),
                        sqlx::query(sql).bind(body).bind(&uuid).bind(&name).bind(number),
                    )
                }
            };
            update.execute(&mut self.transaction).await?;
            self.put_credential(&Place::Credential(uuid, row), &in_the_clear(&user_data)).await?;
        }
        Ok(())
    }
}
