//! Following an operation or a drain to its end. Their steps have timeouts of their own, so a wait gives up only on
//! what does not pass by itself.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::{MultiProgress, ProgressBar};
use nodeherd_core::model::text::count;
use nodeherd_wire::v1::{DrainPhase, DrainReason, OperationBody, OperationList, OperationState, Progress};

use crate::client::{Client, Refusal, path};
use crate::converge::{TimeoutArgs, progress_bar};
use crate::output;

const POLL: Duration = Duration::from_millis(200);

/// Says each new message once, and knows for how long nothing has moved.
struct Commentary<'a> {
    subject: String,
    bar: &'a ProgressBar,
    last: String,
    moved_at: Instant,
}

impl<'a> Commentary<'a> {
    fn new(subject: String, bar: &'a ProgressBar) -> Self {
        Self { subject, bar, last: String::new(), moved_at: Instant::now() }
    }

    async fn wait(&mut self, message: &str, is_blocked: bool, timeout: TimeoutArgs) -> Result<()> {
        if message != self.last {
            self.bar.suspend(|| output::note(format_args!("{}: {message}", self.subject)));
        }
        if message != self.last || !is_blocked {
            self.moved_at = Instant::now();
        }
        message.clone_into(&mut self.last);
        timeout.check(self.moved_at.elapsed(), message)?;
        tokio::time::sleep(POLL).await;
        Ok(())
    }
}

/// Waits until an operation has finished, has stopped, or waits for a window.
pub async fn operation(
    client: &Client,
    cluster: &str,
    name: &str,
    timeout: TimeoutArgs,
    bars: &MultiProgress,
) -> Result<OperationBody> {
    let bar = bars.add(progress_bar(name, 0)?);
    let mut commentary = Commentary::new(format!("operation/{name}"), &bar);
    let follow = async {
        loop {
            let operations = match client.get(&path(&["clusters", cluster, "operations"])).await {
                Ok(OperationList { operations }) => operations,
                // The operation may have drained the server's own Node.
                Err(error) if !error.is::<Refusal>() => {
                    commentary.wait(&format!("{error:#}"), true, timeout).await?;
                    continue;
                }
                Err(error) => return Err(error),
            };
            let operation = operations
                .into_iter()
                .find(|operation| operation.name == name)
                .with_context(|| format!("operation/{name} has been deleted"))?;
            if !matches!(operation.state, OperationState::Running | OperationState::Unknown) {
                return Ok(operation);
            }
            bar.set_length(operation.node_count as u64);
            bar.set_position((operation.done + operation.skipped) as u64);
            let is_blocked = operation.blocked || operation.state == OperationState::Unknown;
            commentary.wait(operation.message.as_deref().unwrap_or_default(), is_blocked, timeout).await?;
        }
    };
    let outcome = follow.await;
    bar.finish_and_clear();
    outcome
}

pub fn state_in_words(state: OperationState) -> String {
    match state {
        OperationState::Unknown => "yet to be seen".into(),
        OperationState::Failed => "stopped".into(),
        other => other.to_string(),
    }
}

/// The output of the step that has failed, and what to do now.
pub fn failure_details(cluster: &str, operation: &OperationBody) -> Option<String> {
    let failure = operation.failure.as_ref().filter(|_| operation.state == OperationState::Failed)?;
    let output = failure.output.as_ref().map(|output| {
        format!(
            "The end of the output of {} on {}:\n  {}\n",
            failure.step,
            failure.node,
            output.trim_end().replace('\n', "\n  ")
        )
    });
    let name = &operation.name;
    Some(format!(
        "{}`nodeherd operation retry {cluster} {name}` goes on from that step, and `nodeherd operation cancel {cluster} {name}` puts the node back.",
        output.unwrap_or_default()
    ))
}

/// Says how an operation has ended, or fails with the reason why it has not.
pub fn operation_verdict(cluster: &str, operation: &OperationBody) -> Result<String> {
    let name = &operation.name;
    let message = operation.message.as_deref().unwrap_or_default();
    match operation.state {
        OperationState::Done if operation.skipped == 0 => {
            Ok(format!("Operation {name} is done on {}.", count(operation.done, "node")))
        }
        OperationState::Done => Ok(format!(
            "Operation {name} is done on {}, and {} did not need it.",
            count(operation.done, "node"),
            operation.skipped
        )),
        OperationState::Scheduled => {
            Ok(format!("Operation {name} is not done: {message}. The server goes on then."))
        }
        _ => bail!(
            "operation/{name}: {}",
            [message.to_owned()]
                .into_iter()
                .chain(failure_details(cluster, operation))
                .collect::<Vec<_>>()
                .join("\n")
        ),
    }
}

/// Waits until a Node that someone has asked to drain is empty. `generation` is the one that took that up.
pub async fn drain(
    client: &Client,
    cluster: &str,
    node: &str,
    generation: u64,
    timeout: TimeoutArgs,
) -> Result<()> {
    let bar = ProgressBar::hidden();
    let mut commentary = Commentary::new(node.into(), &bar);
    let mut was_seen = false;
    loop {
        let progress: Progress = client.get(&path(&["clusters", cluster, "progress"])).await?;
        if let Some(error) = progress.error.as_ref().filter(|_| progress.error_generation >= Some(generation))
        {
            bail!("{error}");
        }
        let is_current = progress.observed_generation >= generation
            && progress.waiting.is_none()
            && progress.error.is_none();
        match progress.drains.get(node).filter(|_| is_current) {
            Some(drain) if drain.reason == DrainReason::Manual && drain.phase == DrainPhase::Drained => {
                return Ok(());
            }
            Some(drain) if drain.failed && drain.reason == DrainReason::Manual => bail!("{}", drain.message),
            Some(drain) => {
                was_seen |= drain.reason == DrainReason::Manual;
                commentary.wait(&drain.message, drain.blocked, timeout).await?;
            }
            None if was_seen && is_current => bail!("someone has called the drain off, or deleted the node"),
            None => {
                commentary
                    .wait(
                        progress.waiting.as_deref().unwrap_or("waiting for its drain to begin"),
                        true,
                        timeout,
                    )
                    .await?;
            }
        }
    }
}
