//! Waiting for clusters to carry a change, with a progress bar.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use nodeherd_core::model::text::{count, some_of};
use nodeherd_core::status::{Observation, ProgressWatch, WaitOutcome};
use nodeherd_wire::v1::{DrainPhase, PoolBody, Progress, WaitBody, WaitCause};

use crate::client::{Client, path};
use crate::output;

const BAR: &str = "{prefix} [{bar:30}] {pos}/{len} nodes {elapsed}";

#[derive(Args, Clone, Copy)]
pub struct TimeoutArgs {
    /// Give up after this many seconds without progress
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    timeout: u32,
}

pub fn progress_bar(name: &str, nodes: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(BAR)?.progress_chars("=> ");
    Ok(ProgressBar::new(nodes as u64).with_style(style).with_prefix(name.to_owned()))
}

/// A wait for one cluster.
pub struct Goal<'a> {
    pub cluster: &'a str,
    /// The generation to wait for. With none, it is the cluster's present one.
    pub generation: Option<u64>,
    /// How many Nodes are expected to be written.
    pub writes: usize,
    /// The groups and rules that are waited for, as `group/NAME` or `rule/NAME`. With none, all are.
    pub named: Option<Vec<String>>,
}

impl<'a> Goal<'a> {
    /// All that is stored for a cluster now.
    pub fn present(cluster: &'a str) -> Self {
        Self { cluster, generation: None, writes: 0, named: None }
    }

    fn names(&self, object: &String) -> bool {
        self.named.as_ref().is_none_or(|named| named.contains(object))
    }
}

/// A command with no server has stopped, since the cluster is no longer as its plan had it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PlanOutdated(String);

/// Fails if the machines of some group cannot be brought to what is declared.
pub fn fail_if_stuck(progress: &Progress) -> Result<()> {
    let stuck = progress
        .machines
        .iter()
        .filter_map(|(group, pool)| Some(format!("group {group}: {}", pool.stuck.as_ref()?)));
    stuck.reduce(|all, next| format!("{all}\n  {next}")).map_or(Ok(()), |reasons| bail!("{reasons}"))
}

/// The budgets that Nodes with a change still to come may be waiting for.
fn budget_waits(progress: &Progress) -> impl Iterator<Item = &WaitBody> {
    progress
        .waits
        .values()
        .filter(|waiting| waiting.cause != WaitCause::Window && progress.queued > progress.scheduled)
}

/// What the Nodes that are not being written wait for.
fn delays(progress: &Progress) -> Vec<String> {
    let drains = progress.draining.iter().map(|(node, what)| format!("draining {node}: {what}"));
    let batches = progress
        .next_batches
        .iter()
        .map(|(group, at)| format!("group {group}: the next batch starts at {at}"));
    // While one of its own Nodes is being drained, the rest obviously wait.
    let waits = budget_waits(progress)
        .filter(|waiting| waiting.cause == WaitCause::Outage || progress.draining.is_empty());
    drains.chain(batches).chain(waits.map(|waiting| waiting.message.clone())).collect()
}

/// Why nothing has moved.
fn stall(progress: &Progress, is_seen: bool) -> String {
    let mut pools = progress.machines.iter().filter(|(_, pool)| pool.pending > 0);
    let fault = pools.find_map(|(group, pool)| Some((group, pool.stuck.as_ref().or(pool.fault.as_ref())?)));
    let blocked = progress.blocked.first().and_then(|node| progress.draining.get_key_value(node));
    match (&progress.waiting, fault, blocked) {
        (Some(waiting), ..) => waiting.clone(),
        _ if !is_seen => "the nodes are yet to be checked".into(),
        (_, Some((group, fault)), _) => format!("group {group}: {fault}"),
        (_, _, Some((node, what)))
            if progress.drains.get(node).is_some_and(|drain| drain.phase == DrainPhase::Waiting) =>
        {
            format!("{node}: {what}")
        }
        (_, _, Some((node, what))) => {
            format!("draining {node}: {what}; the node stays cordoned until the change is finished or undone")
        }
        _ => {
            let waits = budget_waits(progress).map(|waiting| waiting.message.clone());
            [format!("{} still to write", count(progress.pending, "node"))]
                .into_iter()
                .chain(waits)
                .collect::<Vec<_>>()
                .join("; ")
        }
    }
}

fn observation(progress: &Progress, has_new_wait: bool) -> Observation {
    let is_behind_other_work = budget_waits(progress).any(|waiting| waiting.cause == WaitCause::Budget)
        && progress.drains.values().all(|drain| !drain.blocked);
    Observation {
        observed_generation: progress.observed_generation,
        outage_generation: progress.error_generation,
        is_unwatched: progress.waiting.is_some(),
        pending_nodes: progress.pending.saturating_sub(progress.scheduled),
        is_blocked: progress.jammed,
        has_timed_wait: progress.draining.len() > progress.blocked.len()
            || !progress.next_batches.is_empty()
            || is_behind_other_work,
        has_new_wait,
        pools: progress.machines.values().map(Into::into).collect(),
    }
}

/// Tells the user what a wait is for, and says each thing once.
struct Narrator<'a> {
    cluster: &'a str,
    bar: &'a ProgressBar,
    /// What was last said of each group's machines.
    activities: BTreeMap<String, String>,
    delays: Vec<String>,
    waiting: Option<String>,
}

impl Narrator<'_> {
    fn say(&self, text: impl std::fmt::Display) {
        self.bar.suspend(|| output::note(format_args!("{}: {text}", self.cluster)));
    }

    fn show_nodes(&self, progress: &Progress) {
        let total = self.bar.length().unwrap_or_default().max(progress.pending as u64);
        self.bar.set_length(total);
        self.bar.set_position(total - progress.pending as u64);
    }

    fn show_machines(&mut self, progress: &Progress, is_awaited: impl Fn(&PoolBody) -> bool) {
        for (group, pool) in progress.machines.iter().filter(|(_, pool)| is_awaited(pool)) {
            let text = pool.activity.iter().chain(&pool.fault).cloned().collect::<Vec<_>>().join("; ");
            let is_new = self.activities.insert(group.clone(), text.clone()).as_ref() != Some(&text);
            // A group with no machines is pending only until it has been listed.
            if is_new && pool.machines + pool.pending > 1 {
                self.say(format_args!("group {group}: {text}"));
            }
        }
    }

    fn show_waits(&mut self, delays: Vec<String>, waiting: Option<&String>) {
        for delay in delays.iter().filter(|delay| !self.delays.contains(delay)) {
            self.say(delay);
        }
        self.delays = delays;
        if let Some(waiting) = waiting.filter(|_| waiting != self.waiting.as_ref()) {
            self.say(waiting);
            self.waiting = Some(waiting.clone());
        }
    }
}

impl TimeoutArgs {
    pub fn of(seconds: u32) -> Self {
        Self { timeout: seconds }
    }

    /// Fails once nothing has moved for the whole timeout.
    pub fn check(self, stalled_for: Duration, why: &str) -> Result<()> {
        if stalled_for.as_secs() >= self.timeout.into() { Err(self.gave_up(why)) } else { Ok(()) }
    }

    fn gave_up(self, why: &str) -> anyhow::Error {
        anyhow::anyhow!("gave up after {} s without progress (see --timeout): {why}", self.timeout)
    }

    /// Waits until no write is pending, and returns how the Nodes stand then.
    pub async fn settle(self, client: &Client, goal: &Goal<'_>, bars: &MultiProgress) -> Result<Progress> {
        let bar = bars.add(progress_bar(goal.cluster, goal.writes)?);
        let outcome = self.follow(client, goal, &bar).await;
        bar.finish_and_clear();
        outcome
    }

    async fn follow(self, client: &Client, goal: &Goal<'_>, bar: &ProgressBar) -> Result<Progress> {
        let path = path(&["clusters", goal.cluster, "progress"]);
        let started = Instant::now();
        let mut progress: Progress = client.get(&path).await?;
        let generation = goal.generation.unwrap_or(progress.generation);
        let mut watch = ProgressWatch::new(generation, Duration::from_secs(self.timeout.into()));
        let mut narrator = Narrator {
            cluster: goal.cluster,
            bar,
            activities: BTreeMap::new(),
            delays: Vec::new(),
            waiting: None,
        };
        loop {
            let is_observed = watch.is_observed(progress.observed_generation);
            let delays = if is_observed { delays(&progress) } else { Vec::new() };
            let has_new_wait = delays.iter().any(|delay| !narrator.delays.contains(delay));
            let outcome = watch.judge(&observation(&progress, has_new_wait), started.elapsed());
            if outcome == WaitOutcome::Settled {
                return Ok(progress);
            }
            if is_observed {
                narrator.show_machines(&progress, |pool| watch.waits_for(&pool.into(), started.elapsed()));
                narrator.show_nodes(&progress);
            }
            narrator.show_waits(delays, progress.waiting.as_ref());
            match outcome {
                WaitOutcome::Unreachable if progress.needs_new_plan => {
                    bail!(PlanOutdated(progress.error.unwrap_or_default()))
                }
                WaitOutcome::Unreachable => bail!("{}", progress.error.unwrap_or_default()),
                WaitOutcome::Stalled => return Err(self.gave_up(&stall(&progress, is_observed))),
                WaitOutcome::Settled | WaitOutcome::InProgress => {}
            }
            // Short waits end promptly, and long ones cost the server little.
            let pause = (started.elapsed() / 50).clamp(Duration::from_millis(5), Duration::from_millis(100));
            tokio::time::sleep(pause).await;
            progress = client.get(&path).await?;
        }
    }
}

fn failures(progress: &Progress) -> String {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (node, reason) in &progress.failures {
        by_reason.entry(reason).or_default().push(node);
    }
    let mut lines: Vec<_> =
        by_reason.iter().map(|(reason, nodes)| format!("{}: {reason}", some_of(nodes, 6))).collect();
    let more = progress.failed.saturating_sub(progress.failures.len());
    lines.extend((more > 0).then(|| format!("and {more} more")));
    format!("{} of {} out of step\n  {}", progress.failed, count(progress.nodes, "node"), lines.join("\n  "))
}

/// The windows that what was waited for still needs.
fn awaited_windows(goal: &Goal<'_>, progress: &Progress) -> Option<String> {
    let is_awaited = |waiting: &&WaitBody| {
        waiting.cause == WaitCause::Window && waiting.objects.iter().any(|object| goal.names(object))
    };
    let of_nodes = progress
        .waits
        .values()
        .filter(|_| progress.scheduled > 0)
        .filter(is_awaited)
        .map(|waiting| waiting.message.clone());
    let of_machines = progress.machines.iter().filter_map(|(group, pool)| {
        Some(format!("the next window of group {group} opens at {}", pool.next_window.as_ref()?))
    });
    of_nodes
        .chain(of_machines)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .reduce(|all, next| format!("{all}, and {next}"))
}

/// Says how a cluster stands once it has settled, or fails with the reasons why what was waited for is not in step.
pub fn verdict(client: &Client, goal: &Goal<'_>, mut progress: Progress) -> Result<String> {
    let others_fail = progress.failed > 0 || fail_if_stuck(&progress).is_err();
    progress.machines.retain(|group, _| goal.names(&format!("group/{group}")));
    fail_if_stuck(&progress)?;
    if progress.failed > 0
        && (goal.named.is_none() || progress.failed_objects.iter().any(|object| goal.names(object)))
    {
        bail!("{}", failures(&progress));
    }
    let mut lines = Vec::new();
    if progress.gated > 0 && client.is_in_process() {
        lines.push(format!(
            "warning: the gate stays on {} for want of facts, and no server is running to lift it; apply again, or run `nodeherd serve`",
            count(progress.gated, "node")
        ));
    }
    let paused = if progress.paused > 0 {
        format!(", {} paused and left as they are", progress.paused)
    } else {
        String::new()
    };
    let in_step =
        count(progress.nodes.saturating_sub(progress.paused + progress.failed + progress.scheduled), "node");
    let cluster = goal.cluster;
    if let Some(windows) = awaited_windows(goal, &progress) {
        if client.is_in_process() {
            bail!("it has not converged: {windows}; apply again then, or run `nodeherd serve`");
        }
        lines.push(format!("Cluster {cluster} has not converged: {windows}. The server goes on then."));
        return Ok(lines.join("\n"));
    }
    lines.push(match &progress.paused_groups[..] {
        [] if others_fail => format!("Cluster {cluster} carries this change, but other groups or rules have failed; see `nodeherd status`."),
        [] if progress.scheduled > 0 => format!("Cluster {cluster} carries this change, but others wait for a window; see `nodeherd status`."),
        [] => format!("Cluster {cluster} has converged: {in_step} in step{paused}."),
        groups => format!(
            "Cluster {cluster} has not converged, since group {} is paused: {in_step} in step{paused}; `nodeherd nodegroup resume` goes on.",
            some_of(groups, 6)
        ),
    });
    Ok(lines.join("\n"))
}

/// The flags of a command that changes one group or rule.
#[derive(Args, Clone, Copy)]
pub struct WaitArgs {
    /// Return only once the nodes carry the change; with no server running, this is always so
    #[arg(long)]
    wait: bool,

    #[command(flatten)]
    pub timeout: TimeoutArgs,
}

impl WaitArgs {
    /// Whether that is asked for, or nobody else would carry a change out.
    pub fn waits(self, client: &Client) -> bool {
        self.wait || client.is_in_process()
    }

    /// Waits for the last change to a cluster, if it [`waits`](Self::waits).
    pub async fn settle(self, client: &Client, cluster: &str) -> Result<Option<Progress>> {
        if !self.waits(client) {
            return Ok(None);
        }
        self.timeout.settle(client, &Goal::present(cluster), &MultiProgress::new()).await.map(Some)
    }

    /// Waits likewise for the keys of a deleted owner to go, and says how it went.
    pub async fn shed(self, client: &Client, cluster: &str, owner: &str) -> Result<()> {
        let traces = if owner.starts_with("operation/") { "marks" } else { "keys" };
        match self.settle(client, cluster).await? {
            None => output::note(format_args!(
                "Deleted {owner}. The server is taking its {traces} off the nodes."
            )),
            Some(progress) if progress.shedding.iter().any(|left| left == owner) => {
                fail_if_stuck(&progress)?;
                if let Some(windows) = awaited_windows(
                    &Goal { named: Some(vec![owner.into()]), ..Goal::present(cluster) },
                    &progress,
                ) {
                    bail!("{owner} is deleted, but its nodes are still there: {windows}");
                }
                bail!(
                    "{owner} is deleted, but paused or failing nodes still carry its {traces}; see `nodeherd node list`"
                );
            }
            Some(_) => output::note(format_args!("Deleted {owner}, and took its {traces} off the nodes.")),
        }
        Ok(())
    }
}
