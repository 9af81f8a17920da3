//! `node drain` and `node undrain`. The wish is kept on the Node, and the cluster's loop carries it out.

use std::sync::Arc;

use nodeherd_core::change::{Admitted, Judgement, Mandate};
use nodeherd_core::disruption::{with_drain_request, without_drain_request};
use nodeherd_core::impact::{NodeDiffs, ProjectedState};
use nodeherd_core::input::Proposal;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::disruption::DrainRequest;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::plan::{Desired, Summary};
use nodeherd_core::preview::{ClusterPreview, Preview};
use nodeherd_core::release::check_not_released;
use nodeherd_core::tracker::ShownChanges;

use crate::Error;
use crate::auth::require_writer;
use crate::changes::{ATTEMPTS, Changes, Observed, admit, index_pods};
use crate::connections::Purpose;
use crate::context::{Context, visible};
use crate::reconcile::Reconcilers;

/// Drains Nodes for people, and puts them back.
pub struct NodeDrains {
    pub(crate) context: Arc<Context>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) reconcilers: Arc<Reconcilers>,
}

/// A Node that has just been read, in a cluster that this process may write to.
struct Target {
    state: Arc<ClusterState>,
    observed: Observed,
    node: Node,
}

impl Target {
    fn audit_line(&self, deed: &str) -> String {
        format!("cluster {}: node {} {deed}", self.state.cluster.name, self.node.name)
    }
}

impl NodeDrains {
    /// Has a Node cordoned and emptied, within its group's budget. Returns the generation that takes that up.
    pub async fn drain(
        &self,
        caller: &Caller,
        cluster: &str,
        node: &str,
        reason: Option<String>,
    ) -> Result<u64, Error> {
        let target = self.find(caller, cluster, node).await?;
        self.ask(&target, &caller.consent).await?;
        let request = DrainRequest { by: nodeherd_store::actor().name, at: self.context.now(), reason };
        Self::write(&target, |node| with_drain_request(node, request.clone())).await?;
        let state = self.record(caller, &target, "drained").await?;
        let mandate = (!self.context.is_server()).then(|| Mandate {
            scope: WriteScope::of([]),
            shown: Arc::new(ShownChanges::of_drain(node)),
            state: state.clone(),
            lease_transitions: target.observed.lease.transitions,
        });
        self.reconcilers.carry_out(&state, false, mandate);
        Ok(state.cluster.generation)
    }

    /// Takes that wish back, and lifts the cordon if it was nodeherd's. Returns the Node afterwards.
    pub async fn undrain(&self, caller: &Caller, cluster: &str, node: &str) -> Result<Node, Error> {
        let target = self.find(caller, cluster, node).await?;
        if target.node.drain_request.is_none() {
            let why = match target.node.disruption.as_ref().and_then(|disruption| disruption.owner.as_ref()) {
                Some(owner) => format!(
                    "it is out for {owner}, and comes back when that is finished, undone or cancelled"
                ),
                None if target.node.unschedulable => {
                    "someone else has cordoned it; `kubectl uncordon` lifts that".into()
                }
                None => return Ok(target.node),
            };
            return Err(Error::refused(
                Kind::Invalid,
                format!("nobody has run `node drain` for {node}: {why}"),
            ));
        }
        if caller.consent == Consent::DryRun {
            return Err(Error::dry_run(vec![target.audit_line("undrained")]));
        }
        let after = Self::write(&target, without_drain_request).await?;
        let state = self.record(caller, &target, "undrained").await?;
        self.reconcilers.carry_out(&state, false, None);
        Ok(after)
    }

    async fn find(&self, caller: &Caller, cluster: &str, name: &str) -> Result<Target, Error> {
        let state = self.context.cluster(caller, cluster).await?;
        require_writer(caller)?;
        check_not_released(&state)?;
        let observed = self.changes.observe(&state, Purpose::Write).await?;
        if let Some(refusal) = self.context.lease_identity.refusal(&observed.lease.lease) {
            return Err(Error::refused(Kind::Invalid, refusal));
        }
        // A server's watch may be a moment behind what the user has just done.
        let listed = observed
            .nodes()
            .iter()
            .find(|node| node.name == name)
            .ok_or_else(|| Error::missing("node", name))?;
        let node = observed
            .client
            .node(&listed.name)
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        let node = node.ok_or_else(|| Error::missing("node", name))?;
        if node.paused {
            return Err(Error::refused(
                Kind::Invalid,
                format!("{name} is left alone until its nodeherd.io/paused annotation is removed"),
            ));
        }
        Ok(Target { state, observed, node })
    }

    /// Judges what the drain does to pods, and fails unless the caller's answer covers that.
    async fn ask(&self, target: &Target, consent: &Consent) -> Result<(), Error> {
        let Target { state, observed, node } = target;
        let desired = Desired::new(state);
        let now = self.context.now();
        let node_diffs =
            NodeDiffs::of_drain(observed.nodes(), &ProjectedState::new(state, &desired, now), &node.name);
        let impact = node_diffs.judge(&index_pods(&observed.client, &node_diffs).await);
        let judgement = Judgement::of_drain(state, &node.name, &desired.plan(node, &[], now).group, &impact);
        let harms = judgement.harms().to_vec();
        let preview = || {
            let summary = Summary {
                nodes: observed.nodes().len(),
                written: vec![node.name.clone()],
                ..Summary::default()
            };
            let unchanged = Proposal::of_edit(state.clone(), ClusterState::clone(state), []);
            let cluster = ClusterPreview {
                harms,
                impact: Some(impact),
                ..ClusterPreview::new(&unchanged, Ok(summary))
            };
            Preview {
                changes: vec![target.audit_line("drained")],
                clusters: vec![cluster],
                ..Preview::default()
            }
        };
        admit(vec![judgement], None, consent, preview).map(drop)
    }

    async fn write(target: &Target, change: impl Fn(&Node) -> Node) -> Result<Node, Error> {
        let client = &target.observed.client;
        let gone = || Error::missing("node", &target.node.name);
        let mut node = target.node.clone();
        for _ in 0..ATTEMPTS {
            let latest = match client.mark_node(&node, &change(&node)).await {
                Ok(written) => return written.ok_or_else(gone),
                Err(error) if error.code() == Some(409) => client.node(&node.name).await,
                Err(error) => Err(error),
            };
            let latest = latest.map_err(|error| Error::Unavailable(error.to_string()))?;
            node = latest.filter(|latest| latest.uid == node.uid).ok_or_else(gone)?;
        }
        Err(Error::Stale("the Node keeps changing; try again"))
    }

    /// Puts the deed into the audit log, and asks for a fresh status.
    async fn record(&self, caller: &Caller, target: &Target, deed: &str) -> Result<Arc<ClusterState>, Error> {
        let uuid = &target.state.cluster.uuid;
        let mut write = self.context.store.begin().await?;
        let before = visible(caller, write.cluster(uuid).await?, uuid)?;
        let mut after = ClusterState::clone(&before);
        after.advance();
        write.note(target.audit_line(deed));
        let after = write.save(Admitted::bookkeeping(Some(before), after)?).await?;
        write.commit().await?;
        Ok(after)
    }
}
