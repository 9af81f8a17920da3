//! Changing an instance's settings, name and snapshots. A tenant's change is held to the rules of a launch.

use std::sync::Arc;

use http::Method;
use nodeherd_core::hosts::instance::Entry;
use nodeherd_core::hosts::requests::{check_snapshot_name, patched};
use nodeherd_core::hosts::tenant;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_drivers::lxd::machines;
use nodeherd_store::Instances;
use serde_json::{Value, json};

use super::instances::refuse_machine;
use super::launch::require_free;
use super::{CHANGED_MEANWHILE, Hosts, Located, Need, Operation, Scope};
use crate::auth::require_writer;
use crate::error::Error;

/// A request to change an instance's settings.
pub struct InstanceEdit {
    /// The new settings, or the snapshot to restore.
    pub body: Value,
    /// Whether what the body leaves out stays.
    pub is_patch: bool,
    /// The `ETag` that the instance must still have.
    pub if_match: Option<String>,
}

/// A tenant's restore or copy is checked first and carried out by name afterwards. So whatever would fail that
/// check must not be able to take another's name in between.
fn refusal_to_rename(problem: Problem) -> Problem {
    Problem {
        message: format!("only an admin renames what a tenant could not have made: {problem}"),
        ..problem
    }
}

impl Hosts {
    pub(super) async fn locate_to_change(&self, scope: &Scope, name: &str) -> Result<Located, Error> {
        require_writer(&scope.caller)?;
        let located = self.locate(scope, name, Need::Restrictions).await?;
        located.require_changeable(scope).await?;
        Ok(located)
    }

    /// Changes an instance's settings, or restores a snapshot.
    pub async fn edit_instance(
        self: &Arc<Self>,
        scope: &Scope,
        name: &str,
        edit: InstanceEdit,
    ) -> Result<Operation, Error> {
        let located = self.locate_to_change(scope, name).await?;
        let host = &located.host;
        // The write insists on this `ETag`, so what is checked here is what it replaces.
        let (instance, etag) =
            host.client().get_with_etag(&located.path(&[])).await.map_err(|error| host.error(error))?;
        if edit.if_match.is_some_and(|given| given.trim_matches('"') != etag.trim_matches('"')) {
            return Err(Error::Stale(CHANGED_MEANWHILE));
        }
        let body = if let Some(snapshot) = edit.body["restore"].as_str().filter(|name| !name.is_empty()) {
            refuse_machine(&instance, "`nodeherd nodegroup replace` makes it anew")?;
            let snapshot = snapshot.strip_prefix(&format!("{name}/")).unwrap_or(snapshot);
            check_snapshot_name(snapshot)?;
            if scope.is_tenant() {
                tenant::snapshot(&json!({"stateful": edit.body["stateful"] == true}))?;
                tenant::check_restore(
                    &scope.project,
                    &instance,
                    &located.get(&["snapshots", snapshot], false).await?,
                )?;
            }
            json!({"restore": snapshot, "stateful": edit.body["stateful"] == true})
        } else {
            let mut body = if edit.is_patch { patched(&instance, &edit.body) } else { edit.body };
            if scope.is_tenant() {
                body = tenant::edit(&scope.project, &instance, &body)?;
            } else if machines::is_machine(&instance) {
                let config = body.get_mut("config").and_then(Value::as_object_mut);
                machines::keep_user_data(
                    &instance,
                    config.ok_or_else(|| Error::refused(Kind::Malformed, "the body has no config"))?,
                );
            }
            body
        };
        let started = host.client().start_replacing(&located.path(&[]), &body, &etag).await;
        Ok(self.follow(host.clone(), scope, started.map_err(|error| host.error(error))?, None).await)
    }

    /// Gives an instance a name that is free on every host.
    pub async fn rename_instance(
        self: &Arc<Self>,
        scope: &Scope,
        name: &str,
        new: &str,
    ) -> Result<Operation, Error> {
        let located = self.locate_to_change(scope, name).await?;
        let instance = located.get(&[], true).await?;
        refuse_machine(&instance, "its group knows it by its name")?;
        if scope.is_tenant() {
            let snapshots = instance["snapshots"].as_array().into_iter().flatten();
            let mut all = snapshots.chain([&instance]);
            all.try_for_each(|each| tenant::check_copyable(&scope.project, each))
                .map_err(refusal_to_rename)?;
        }
        let entry = Entry {
            host: located.host.id,
            address: (scope.name.clone(), new.into()),
            reserved_at: Some(self.context.now()),
        };
        let mut write = self.context.store.begin().await?;
        require_free(&*write.fleet().await?, &write.instances(Instances::Named(&scope.name, new)).await?)?;
        write.put_instance(&entry).await?;
        write.commit().await?;
        self.fill_reservation(scope, located.host.clone(), entry, &located.path(&[]), &json!({"name": new}))
            .await
    }

    /// Takes a snapshot.
    pub async fn take_snapshot(
        self: &Arc<Self>,
        scope: &Scope,
        name: &str,
        body: Value,
    ) -> Result<Operation, Error> {
        let body = if scope.is_tenant() { tenant::snapshot(&body)? } else { body };
        self.operate(scope, name, Method::POST, &["snapshots"], &body).await
    }

    /// Renames a snapshot on `POST`, sets its expiry on `PUT`, and deletes it on `DELETE`.
    pub async fn change_snapshot(
        self: &Arc<Self>,
        scope: &Scope,
        name: &str,
        snapshot: &str,
        method: Method,
        body: &Value,
    ) -> Result<Operation, Error> {
        check_snapshot_name(snapshot)?;
        let under = ["snapshots", snapshot];
        let body = match method {
            Method::POST if body["migration"] == true => {
                return Err(Error::NotServed(
                    "a snapshot goes to no other server from here; copy it from its host".into(),
                ));
            }
            Method::POST => {
                if scope.is_tenant() {
                    let found = self.locate_to_change(scope, name).await?.get(&under, false).await?;
                    tenant::check_copyable(&scope.project, &found).map_err(refusal_to_rename)?;
                }
                let new = body["name"].as_str().unwrap_or_default();
                check_snapshot_name(new)?;
                json!({"name": new})
            }
            Method::PUT => json!({"expires_at": body["expires_at"]}),
            _ => Value::Null,
        };
        self.operate(scope, name, method, &under, &body).await
    }
}
