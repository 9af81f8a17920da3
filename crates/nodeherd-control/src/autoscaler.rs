//! Answering cluster autoscalers, and the certificates by which they sign in.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nodeherd_core::change::Admitted;
use nodeherd_core::doctor::{self, Finding};
use nodeherd_core::history::Actor;
use nodeherd_core::model::access::{AutoscalerGrant, Caller, Grant, Token};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::text::digest;
use nodeherd_core::plan::Desired;
use nodeherd_core::scale::{self, ScaledGroups, TemplateNode};
use nodeherd_store::AUTOSCALER_AUTHORITY;

use crate::auth::require_admin;
use crate::context::{Context, commit};
use crate::error::Error;
use crate::lock;
use crate::reconcile::Reconcilers;

/// Marks the stored fingerprints of autoscalers' certificates, so that none can pass for another credential.
const PREFIX: &str = "autoscaler:";
/// For so long the calls of one loop are answered from one reading of the store. A revocation takes as long.
const FRESH_FOR: Duration = Duration::from_secs(1);
const UNKNOWN: Error = Error::Unauthenticated(
    "the certificate is unknown, expired or revoked; `nodeherd autoscaler config` makes one",
);

/// A cluster as its autoscaler sees it.
pub struct ScaledCluster {
    /// Its autoscaled groups.
    pub groups: ScaledGroups,
    state: Arc<ClusterState>,
    token: Name,
    desired: OnceLock<Desired>,
}

impl ScaledCluster {
    /// The Node that one of its groups would make next.
    pub fn template(&self, group: &str, now: Timestamp) -> Result<TemplateNode, Problem> {
        let desired = self.desired.get_or_init(|| Desired::new(&self.state));
        scale::template_node(&self.state, desired, &self.groups.get(group)?.name, now)
    }
}

/// The provider that cluster autoscalers call. Each is known by the fingerprint of its certificate.
pub struct Autoscaler {
    context: Arc<Context>,
    reconcilers: Arc<Reconcilers>,
    last_read: Mutex<HashMap<String, (Instant, Arc<ScaledCluster>)>>,
}

impl Autoscaler {
    pub(crate) fn new(context: Arc<Context>, reconcilers: Arc<Reconcilers>) -> Self {
        Self { context, reconcilers, last_read: Mutex::default() }
    }

    /// The cluster of a certificate, as it was a moment ago.
    pub async fn recent(&self, fingerprint: &str) -> Result<Arc<ScaledCluster>, Error> {
        let known = lock(&self.last_read)
            .get(fingerprint)
            .filter(|(at, _)| at.elapsed() < FRESH_FOR)
            .map(|(_, cluster)| cluster.clone());
        match known {
            Some(cluster) => Ok(cluster),
            None => self.read(fingerprint).await,
        }
    }

    /// The cluster of a certificate, as it is stored now.
    pub async fn read(&self, fingerprint: &str) -> Result<Arc<ScaledCluster>, Error> {
        let began = Instant::now();
        let last = lock(&self.last_read).remove(fingerprint);
        let token = self.context.store.token(&format!("{PREFIX}{fingerprint}")).await?.ok_or(UNKNOWN)?;
        let grant = token.autoscaler.filter(|grant| self.context.now() < grant.expires_at).ok_or(UNKNOWN)?;
        let state = self.context.store.cluster(&grant.cluster_uuid).await?.ok_or(UNKNOWN)?;
        if self.reconcilers.loops.is_foreign(&state.cluster.uuid) {
            return Err(Error::Unavailable("another installation serves this cluster".into()));
        }
        let cluster = match last {
            Some((_, cluster)) if Arc::ptr_eq(&cluster.state, &state) => cluster,
            _ => Arc::new(ScaledCluster {
                groups: ScaledGroups::new(&state),
                state,
                token: token.name,
                desired: OnceLock::new(),
            }),
        };
        lock(&self.last_read).insert(fingerprint.into(), (began, cluster.clone()));
        Ok(cluster)
    }

    /// Carries out one of the calls in [`scale`], which is given the state, its author and the time.
    ///
    /// It is not judged. Whoever made the group autoscaled has left its size to the autoscaler, which drains first.
    pub async fn change(
        &self,
        fingerprint: &str,
        action: &str,
        call: impl FnOnce(&mut ClusterState, &str, Timestamp) -> Result<(), Problem>,
    ) -> Result<(), Error> {
        let cluster = self.read(fingerprint).await?;
        let author = format!("token/{}", cluster.token);
        let actor = Actor { name: author.clone(), action: action.into(), request_id: None };
        let store = async {
            let mut write = self.context.store.begin().await?;
            let before = write.cluster(&cluster.state.cluster.uuid).await?.ok_or(UNKNOWN)?;
            let mut after = ClusterState::clone(&before);
            call(&mut after, &author, self.context.now())?;
            let state = write.save(Admitted::bookkeeping(Some(before), after)?).await?;
            write.commit().await?;
            Ok::<_, Error>(state)
        };
        let (stored, _) = nodeherd_store::acting(actor, Box::pin(store)).await;
        lock(&self.last_read).remove(fingerprint);
        self.reconcilers.carry_out(&*stored?, false, None);
        Ok(())
    }

    /// The key that signs every replica's server certificate. It is `new` if there is none yet.
    pub async fn authority_key(&self, new: String) -> Result<Secret, Error> {
        Ok(Secret::new(&self.context.store.setting_or(AUTOSCALER_AUTHORITY, new).await?))
    }

    /// The cluster for which a caller may make a certificate, and where its autoscaler is to connect.
    pub async fn destination(
        &self,
        caller: &Caller,
        cluster: &str,
    ) -> Result<(Arc<ClusterState>, &str), Error> {
        require_admin(caller, "only an admin makes a certificate for an autoscaler")?;
        let state = self.context.cluster(caller, cluster).await?;
        let message = "only a server answers an autoscaler; run `nodeherd serve --autoscaler-listen ADDR`, and ask it again";
        Ok((state, self.context.autoscaler_address().ok_or_else(|| Error::refused(Kind::Invalid, message))?))
    }

    /// Trusts a certificate for one cluster. It is listed and revoked as a token.
    pub async fn trust(
        &self,
        caller: &Caller,
        cluster: &str,
        fingerprint: &str,
        expires_at: Timestamp,
    ) -> Result<Token, Error> {
        let (state, _) = self.destination(caller, cluster).await?;
        let cluster = &state.cluster;
        let token = Token {
            name: format!("autoscaler-{}", digest(fingerprint, 8))
                .parse()
                .map_err(|error| Error::refused(Kind::Invalid, error))?,
            grant: Grant { project: Some(cluster.project.clone()), read_only: false },
            created_at: self.context.now(),
            lxc: None,
            autoscaler: Some(AutoscalerGrant {
                cluster: cluster.name.clone(),
                cluster_uuid: cluster.uuid.clone(),
                expires_at,
            }),
        };
        let mut write = self.context.store.begin().await?;
        if !write.add_token(&token, &format!("{PREFIX}{fingerprint}")).await? {
            return Err(Error::refused(
                Kind::Invalid,
                format!("a token {} already exists; try again", token.name),
            ));
        }
        write.note(format!("token {}: created for the autoscaler of cluster {}", token.name, cluster.name));
        commit(caller, write).await?;
        Ok(token)
    }

    /// The expiry of each certificate of a cluster's autoscaler, with the verdict on it.
    pub async fn certificates(&self, state: &ClusterState) -> Result<Vec<(Timestamp, Finding)>, Error> {
        Ok(doctor::autoscaler_certificates(state, &self.context.store.tokens().await?, self.context.now()))
    }
}
