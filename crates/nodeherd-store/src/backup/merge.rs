//! What a restore keeps of the database that it replaces, so that nothing seems to go backwards.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use nodeherd_core::history::AUDIT_KEPT;
use serde_json::{Map, Value};

use super::{Backup, Cell, Table};

type Object = Map<String, Value>;

fn body(table: &Table, row: &[Cell]) -> serde_json::Result<Object> {
    serde_json::from_str(table.cell(row, "body").map_or("", Cell::text))
}

fn put(table: &mut Table, row: usize, column: &str, cell: Cell) {
    if let Some(column) = table.position(column) {
        table.rows[row][column] = cell;
    }
}

fn number(cell: Option<&Cell>) -> i64 {
    if let Some(Cell::Number(number)) = cell { *number } else { 0 }
}

impl Backup {
    /// Gives each cluster a new stamp, and a generation beyond both its own and the one in `old`.
    /// Caches then miss, loops plan again, and no status passes for one of the restored state.
    pub(super) fn advance_past(&mut self, old: &Table) -> serde_json::Result<()> {
        let generation = |body: &Object| body.get("generation").and_then(Value::as_u64).unwrap_or(0);
        let mut reached = HashMap::new();
        for row in &old.rows {
            // A restore is the way out of a damaged database, so a row that is unreadable is no obstacle.
            reached.insert(old.cell(row, "uuid"), body(old, row).map_or(0, |body| generation(&body)));
        }
        let Some(clusters) = self.table_mut("clusters") else { return Ok(()) };
        for index in 0..clusters.rows.len() {
            let row = &clusters.rows[index];
            let mut body = body(clusters, row)?;
            let reached = reached.get(&clusters.cell(row, "uuid"));
            let next = generation(&body).max(reached.copied().unwrap_or(0)).saturating_add(1);
            body.insert("generation".into(), next.into());
            put(clusters, index, "body", Cell::Text(Value::Object(body).to_string()));
            put(clusters, index, "stamp", Cell::Text(uuid::Uuid::new_v4().to_string()));
        }
        Ok(())
    }

    /// Takes out the tokens that `old` no longer has, if that is a later state of the same database, and names them.
    pub(super) fn drop_revoked_tokens(&mut self, old: &Self) -> Vec<String> {
        let column = |rows: &Self, table: &str, column: &str| -> HashSet<String> {
            let Some(table) = rows.table(table) else { return HashSet::new() };
            table.rows.iter().filter_map(|row| Some(table.cell(row, column)?.text().to_owned())).collect()
        };
        // An installation can be renamed, and its audit log stays.
        let is_same_name =
            old.setting("installation").is_some_and(|name| Some(name) == self.setting("installation"));
        let is_same =
            is_same_name || !column(old, "audit", "body").is_disjoint(&column(self, "audit", "body"));
        let valid = column(old, "tokens", "hash");
        let Some(tokens) = self.table_mut("tokens").filter(|_| is_same) else { return Vec::new() };
        let (kept, revoked): (Vec<_>, Vec<_>) = std::mem::take(&mut tokens.rows)
            .into_iter()
            .partition(|row| tokens.cell(row, "hash").is_some_and(|hash| valid.contains(hash.text())));
        tokens.rows = kept;
        revoked.iter().filter_map(|row| Some(tokens.cell(row, "name")?.text().to_owned())).collect()
    }

    /// Leaves in its audit log only what is to be appended to `old`: the entries that `old` lacks and
    /// would not have dropped for their age, numbered to follow it.
    pub(super) fn follow_audit(&mut self, old: &Table, now: Timestamp) -> serde_json::Result<()> {
        let Some(audit) = self.table_mut("audit").filter(|_| !old.rows.is_empty()) else { return Ok(()) };
        let content = |row: &Vec<Cell>| {
            let mut body = body(old, row).unwrap_or_default();
            body.remove("id");
            Value::Object(body).to_string()
        };
        let known: HashSet<_> = old.rows.iter().map(content).collect();
        let oldest = now.checked_sub(AUDIT_KEPT).unwrap_or_default().as_microsecond();
        audit.rows.retain(|row| number(old.cell(row, "at")) >= oldest && !known.contains(&content(row)));
        let mut id = old.rows.iter().map(|row| number(old.cell(row, "id"))).max().unwrap_or(0);
        for index in 0..audit.rows.len() {
            id = id.saturating_add(1);
            let mut body = body(audit, &audit.rows[index])?;
            body.insert("id".into(), id.into());
            put(audit, index, "id", Cell::Number(id));
            put(audit, index, "body", Cell::Text(Value::Object(body).to_string()));
        }
        Ok(())
    }
}
