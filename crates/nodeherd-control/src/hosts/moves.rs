//! Carrying out the move of an instance. [`nodeherd_core::hosts::moves`] has the steps, and why they are safe.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use nodeherd_core::hosts::fit::{Fit, Fits};
use nodeherd_core::hosts::instance::{Address, Entry};
use nodeherd_core::hosts::moves::{COPY_MARK, Move, Survivor, contents, fit_for_move, identity, request_for};
use nodeherd_core::hosts::{Fleet, Id, tenant};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::problem::Kind;
use nodeherd_store::Instances;
use serde_json::{Value, json};

use super::instances::refuse_machine;
use super::survey::Planned;
use super::{HostClient, HostPath, Hosts, Located, Need, Operation, Scope};
use crate::error::Error;

const RENEW_EVERY: Duration = Duration::from_secs(3);

/// A host may be a moment longer than the other to let go of an instance.
const SETTLE_PAUSE: Duration = Duration::from_millis(500);
const SETTLE_TRIES: usize = 10;

/// A move that this process carries out.
pub(super) struct Mover {
    hosts: Arc<Hosts>,
    from: Id,
    record: Move,
}

/// Whether a move may stop the instance, and whether it is for a drain.
#[derive(Clone, Copy, Default)]
pub(super) struct MoveOptions {
    pub may_stop: bool,
    pub is_evacuation: bool,
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

impl Located {
    /// The instance with its snapshots and backups.
    pub(super) async fn whole(&self) -> Result<Value, Error> {
        let found =
            self.host.client().whole_instance(&self.address).await.map_err(|error| self.host.error(error))?;
        found.ok_or_else(|| Error::missing("instance", &self.address.1))
    }
}

impl Hosts {
    /// Moves a stopped instance to `target`: a host, or the best other one of `@GROUP`.
    pub async fn move_instance(
        self: &Arc<Self>,
        scope: &Scope,
        name: &str,
        target: &str,
    ) -> Result<Operation, Error> {
        let located = self.locate_to_change(scope, name).await?;
        if scope.is_tenant() {
            // What an admin has granted was granted on this host.
            tenant::check_copyable(&scope.project, &located.whole().await?)?;
        }
        let mover = self.begin_move(scope, &located, target, MoveOptions::default()).await?;
        Ok(self
            .run_operation(located.host, scope, "Migrating instance", Some(name), Box::pin(mover.run()))
            .await)
    }

    /// How well each host at `target` suits an instance that is to leave its own.
    pub(super) async fn destinations(
        &self,
        scope: &Scope,
        located: &Located,
        instance: &Value,
        target: &str,
        planned: &Planned,
    ) -> Result<Fits, Error> {
        let own = &located.host;
        let others: Vec<_> =
            scope.placement(&scope.fleet, target)?.eligible().filter(|id| *id != own.id).collect();
        let mut fits = self.survey_after(scope, others.clone(), &request_for(instance), planned).await;
        for id in others {
            let fingerprint = scope.fleet.hosts.get(&id).map(|host| &host.endpoint.fingerprint);
            let fit =
                fit_for_move(instance, fits.remove(&id), fingerprint == Some(&own.host.endpoint.fingerprint));
            fits.insert(id, fit);
        }
        fits.insert(own.id, Fit::Unfit("the instance is there now".into()));
        Ok(fits)
    }

    /// Chooses the host, and stores the move. From then on the instance takes no other change.
    pub(super) async fn begin_move(
        self: &Arc<Self>,
        scope: &Scope,
        located: &Located,
        target: &str,
        options: MoveOptions,
    ) -> Result<Mover, Error> {
        let name = &located.address.1;
        let instance = located.whole().await?;
        refuse_machine(
            &instance,
            "`nodeherd nodegroup replace` or `nodeherd host drain` replaces it elsewhere",
        )?;
        let was_running = instance["status"] != "Stopped";
        if was_running && !options.may_stop {
            return Err(Error::refused(
                Kind::Malformed,
                format!("only a stopped instance is moved; stop {name} first"),
            ));
        }
        let fits = self.destinations(scope, located, &instance, target, &Planned::new()).await?;

        let mut edit = self.begin_edit(&Caller::LOCAL).await?;
        if edit.after.move_of(&located.address).is_some() {
            return Err(Error::refused(Kind::Invalid, format!("instance {name} is being moved already")));
        }
        let load = edit.write.load_of_hosts().await?;
        let to = scope.placement(&edit.after, target)?.knowing(&fits).choose(&load)?;
        let record = Move {
            id: new_id(),
            address: located.address.clone(),
            to,
            was_running,
            is_evacuation: options.is_evacuation,
            copied: None,
            is_decided: false,
            identity: identity(&instance),
            runner: new_id(),
            renewed_at: self.context.now(),
        };
        edit.after.put_move(located.host.id, record.clone());
        edit.commit_with(&[Entry {
            host: to,
            address: record.address.clone(),
            reserved_at: Some(record.renewed_at),
        }])
        .await?;
        Ok(Mover { hosts: self.clone(), from: located.host.id, record })
    }

    async fn take_over(self: &Arc<Self>, from: Id, lapsed: &Move) -> Result<Option<Mover>, Error> {
        let mut edit = self.begin_edit(&Caller::LOCAL).await?;
        if edit.after.move_of(&lapsed.address) != Some((from, lapsed)) {
            return Ok(None);
        }
        let record = Move { runner: new_id(), renewed_at: self.context.now(), ..lapsed.clone() };
        edit.after.put_move(from, record.clone());
        edit.commit().await?;
        Ok(Some(Mover { hosts: self.clone(), from, record }))
    }

    /// Completes or takes back each move whose runner has died.
    pub(crate) async fn finish_lapsed_moves(self: &Arc<Self>, fleet: &Fleet) {
        let lapsed = fleet.moves().filter(|(_, record)| record.has_lapsed(self.context.now()));
        let each = lapsed.map(|(from, record)| async move {
            let Ok(Some(mover)) = self.take_over(from, record).await else { return };
            let instance = &record.address.1;
            match mover.renewing(mover.settle()).await {
                Ok((_, Ok(()))) => {}
                Ok((_, Err(error))) => tracing::warn!(instance, "{error}"),
                Err(error) => tracing::warn!(instance, "its move cannot be finished yet: {error}"),
            }
        });
        join_all(each.collect::<Vec<_>>()).await;
    }
}

impl Mover {
    /// Changes the stored move, renews it, and returns it. It fails if another has taken the move over.
    async fn store(&self, change: impl FnOnce(&mut Move)) -> Result<Move, Error> {
        let mut edit = self.hosts.begin_edit(&Caller::LOCAL).await?;
        let stored = edit.after.move_of(&self.record.address).map(|(_, stored)| stored.clone());
        let mut stored = stored.filter(|stored| stored.runner == self.record.runner).ok_or_else(|| {
            Error::Stale("another process has taken the move over; see where the instance is with `list`")
        })?;
        change(&mut stored);
        stored.renewed_at = self.hosts.context.now();
        edit.after.put_move(self.from, stored.clone());
        edit.commit().await?;
        Ok(stored)
    }

    /// Does some work for as long as the move is this runner's.
    async fn renewing<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let renew = async {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                if let Err(taken_over @ Error::Stale(_)) = self.store(|_| {}).await {
                    // The work may just have ended the move itself.
                    tokio::time::sleep(SETTLE_PAUSE).await;
                    return Err(taken_over);
                }
            }
        };
        tokio::select! { outcome = work => outcome, taken_over = renew => taken_over }
    }

    async fn host(&self, id: Id) -> Result<HostClient, Error> {
        self.hosts.host(&*self.hosts.context.store.fleet().await?, id).await
    }

    fn log(&self, step: &str) {
        tracing::info!(project = self.record.address.0, instance = self.record.address.1, "move: {step}");
    }

    pub(super) async fn run(self) -> Result<(), Error> {
        let work = async {
            let copied = self.copy().await;
            let mut settled = self.settle().await;
            for _ in 1..SETTLE_TRIES {
                if !matches!(settled, Err(Error::Refused(_))) {
                    break;
                }
                tokio::time::sleep(SETTLE_PAUSE).await;
                settled = self.settle().await;
            }
            match (copied, settled) {
                (_, Ok((Survivor::Copy, started))) => started,
                (copied, Ok((Survivor::Source, started))) => {
                    let why = copied
                        .err()
                        .map_or("it was changed on its host meanwhile".into(), |error| error.to_string());
                    let also = started.err().map(|error| format!(", and {error}")).unwrap_or_default();
                    Err(Error::Unavailable(format!("{why}; the instance stays where it was{also}")))
                }
                (Err(error), Err(_)) | (Ok(()), Err(error)) => Err(Error::Unavailable(format!(
                    "{error}; the move is completed or taken back once both hosts allow it"
                ))),
            }
        };
        self.renewing(work).await
    }

    async fn copy(&self) -> Result<(), Error> {
        let address = &self.record.address;
        let source = Located { host: self.host(self.from).await?, address: address.clone() };
        let from = &source.host;
        let to = self.host(self.record.to).await?;
        self.hosts.prepare(&to, &address.0, Need::Launch).await?;
        if self.record.was_running {
            self.store(|_| {}).await?;
            self.log("stopping it");
            from.client()
                .shut_down(address, &source.whole().await?)
                .await
                .map_err(|error| from.error(error))?;
        }
        // This also waits for what the host is still doing to it, such as a restore.
        let found = self.look_at(self.from).await?.filter(|(_, instance)| instance["status"] == "Stopped");
        let (_, instance) =
            found.ok_or_else(|| Error::refused(Kind::Invalid, "it has just been started or deleted"))?;
        self.store(|_| {}).await?;
        self.log("copying it");
        if to.client().shares_cluster_with(from.client()) {
            to.client().take_from_cluster(address).await.map_err(|error| to.error(error))?;
        } else {
            self.pull(from, &to, &instance).await?;
        }
        // First, so that the index has the copy by the time that it is the one that counts.
        self.hosts.refresh_instances(&to).await;
        self.store(|stored| stored.copied = Some(contents(&instance))).await?;
        self.log("the copy is whole");
        Ok(())
    }

    async fn pull(&self, from: &HostClient, to: &HostClient, instance: &Value) -> Result<(), Error> {
        let address = &self.record.address;
        let mut request = request_for(instance);
        request["config"][COPY_MARK] = json!(self.record.id);
        request["source"] =
            from.client().offer_instance(address, None, true).await.map_err(|error| from.error(error))?;
        let path = to.client().aimed(HostPath::new(&["instances"]).with("project", &address.0));
        let pull = async {
            let operation = to.client().start(Method::POST, &path, &request).await?;
            self.log("the target is pulling it");
            to.client().finish(&address.0, operation).await
        };
        pull.await.map_err(|error| to.error(error))
    }

    async fn start_as_before(&self, host: &HostClient, instance: &Value) -> Result<(), Error> {
        if !self.record.was_running || instance["status"] != "Stopped" {
            return Ok(());
        }
        let (project, name) = &self.record.address;
        let started = host.client().set_running(project, name, true).await;
        started.map_err(|error| Error::Unavailable(format!("it does not start again: {}", host.error(error))))
    }

    /// What a host has under the instance's name, once it is done with it. A host that was removed has nothing.
    async fn look_at(&self, id: Id) -> Result<Option<(HostClient, Value)>, Error> {
        if !self.hosts.context.store.fleet().await?.hosts.contains_key(&id) {
            return Ok(None);
        }
        let host = self.host(id).await?;
        let address = &self.record.address;
        while !host.client().busy(&[address]).await.map_err(|error| host.error(error))?.is_empty() {
            tokio::time::sleep(SETTLE_PAUSE).await;
        }
        let instance = host.client().whole_instance(address).await.map_err(|error| host.error(error))?;
        Ok(instance.map(|instance| (host, instance)))
    }

    /// Leaves exactly one of the instance, and ends the move. Returns which, and whether it runs again as before.
    async fn settle(&self) -> Result<(Survivor, Result<(), Error>), Error> {
        let address @ (project, name) = &self.record.address;
        let on_target = self.look_at(self.record.to).await;
        let source = self.look_at(self.from).await?;
        let record = self.store(|_| {}).await?;
        // With no whole copy it is sure to stay, and need not wait for the target to answer.
        if let (Err(_), None, Some((host, instance))) = (&on_target, &record.copied, &source) {
            self.start_as_before(host, instance).await.ok();
        }
        let on_target = on_target?;
        let survivor =
            record.survivor(source.as_ref().map(|found| &found.1), on_target.as_ref().map(|found| &found.1));
        let (kept, spare) = match survivor {
            Survivor::Source => (source, on_target.filter(|(_, instance)| record.made(instance))),
            Survivor::Copy => (on_target, source),
        };
        if let Some((host, _)) = spare {
            self.store(|stored| stored.is_decided = survivor == Survivor::Copy).await?;
            self.log(if survivor == Survivor::Copy { "deleting the source" } else { "deleting the copy" });
            host.client().delete_instance(project, name).await.map_err(|error| host.error(error))?;
        }
        let mut started = Ok(());
        let arrived = kept.as_ref().filter(|_| survivor == Survivor::Copy).map(|(_, copy)| identity(copy));
        if let Some((host, instance)) = kept {
            self.log("one is left");
            if record.made(&instance) {
                host.client().unset(address, COPY_MARK).await.map_err(|error| host.error(error))?;
            }
            started = self.start_as_before(&host, &instance).await;
        }
        self.end(&record, arrived).await?;
        Ok((survivor, started))
    }

    async fn end(&self, record: &Move, arrived: Option<Address>) -> Result<(), Error> {
        let has_moved = arrived.is_some();
        for id in [record.to, self.from] {
            if let Ok(host) = self.host(id).await {
                self.hosts.refresh_instances(&host).await;
            }
        }
        let mut edit = self.hosts.begin_edit(&Caller::LOCAL).await?;
        edit.after.end_move(self.from, record, arrived);
        let (project, name) = &record.address;
        for entry in edit.write.instances(Instances::Named(project, name)).await? {
            if entry.reserved_at.is_some() && !has_moved {
                edit.write.drop_instance(&entry).await?;
            }
        }
        edit.commit().await?;
        self.log(if has_moved { "done" } else { "taken back" });
        Ok(())
    }
}
