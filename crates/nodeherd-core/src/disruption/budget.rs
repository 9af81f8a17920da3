//! A group's one budget. A Node that is down counts against it, whatever the reason.

use std::collections::{BTreeMap, BTreeSet};

use super::context::Context;
use super::request::Candidate;
use crate::model::disruption::{DisruptionReason, Wait};
use crate::model::name::Name;
use crate::model::node::{Node, Readiness};
use crate::model::text::{count, some_of};

/// What a Node does for its group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Service {
    /// It runs pods and takes new ones.
    Serving,
    /// Someone else has cordoned it. It may still run pods.
    Cordoned,
    /// It is not Ready, or has yet to be let through the gate.
    Down,
    /// nodeherd has taken it out.
    Out,
}

#[derive(Debug, Default)]
struct Budget {
    size: usize,
    serving: usize,
    cordoned: usize,
    /// The Nodes that do not serve, each with the reason.
    users: Vec<String>,
    /// Whether any of those comes back by itself, or is yet to come at all.
    is_moving: bool,
}

/// The budgets of all groups, as one review spends them.
#[derive(Debug, Default)]
pub(super) struct Budgets(BTreeMap<Name, Budget>);

fn service(context: &Context<'_>, node: &Node) -> Service {
    service_of(node, context.is_machine_down(node))
}

/// Why a Node counts against its group's budget, if it does.
pub fn budget_use(node: &Node) -> Option<String> {
    why_used(node, service_of(node, false))
}

fn why_used(node: &Node, service: Service) -> Option<String> {
    Some(match (service, &node.disruption) {
        (Service::Serving, _) => return None,
        (Service::Cordoned, _) => "cordoned by someone else".into(),
        (Service::Down, _) if node.is_gated() => "joining".into(),
        (Service::Down, _) => "not Ready".into(),
        (Service::Out, Some(disruption)) => match &disruption.owner {
            Some(owner) => format!("out for {owner}"),
            None => "out for `node drain`".into(),
        },
        (Service::Out, None) => "being drained".to_owned(),
    })
}

fn service_of(node: &Node, is_machine_down: bool) -> Service {
    if node.is_out() {
        Service::Out
    } else if node.readiness != Readiness::Ready || node.is_gated() || is_machine_down {
        Service::Down
    } else if node.is_closed() {
        Service::Cordoned
    } else {
        Service::Serving
    }
}

impl Budget {
    fn add_user(&mut self, node: &Node, service: Service) {
        let is_stuck = node.disruption.as_ref().is_some_and(|disruption| match disruption.reason {
            DisruptionReason::Manual => disruption.is_drained,
            DisruptionReason::Operation => !node.is_in_operation(),
            _ => false,
        });
        let Some(why) = why_used(node, service) else { return };
        self.users.push(format!("{} ({why})", node.name));
        self.is_moving |= (service == Service::Out && !is_stuck) || node.is_gated();
    }
}

impl Budgets {
    /// `taken` are the Nodes that may be out although they do not show it yet.
    pub fn new(context: &Context<'_>, candidates: &[Candidate<'_>], taken: &BTreeSet<&str>) -> Self {
        let mut budgets: BTreeMap<&Name, Budget> = BTreeMap::new();
        for Candidate { node, group, .. } in candidates {
            let budget = budgets.entry(group).or_default();
            let service =
                if taken.contains(node.name.as_str()) { Service::Out } else { service(context, node) };
            budget.size += 1;
            budget.serving += usize::from(service == Service::Serving);
            budget.cordoned += usize::from(service == Service::Cordoned);
            budget.add_user(node, service);
        }
        for (group, budget) in &mut budgets {
            budget.size = context.size_of(group).unwrap_or(budget.size);
        }
        Self(budgets.into_iter().map(|(group, budget)| (group.clone(), budget)).collect())
    }

    /// Takes a Node out, or says why the budget has no room for that.
    pub fn take(
        &mut self,
        context: &Context<'_>,
        node: &Node,
        group: &Name,
        reason: DisruptionReason,
    ) -> Result<(), (Wait, String)> {
        let budget = self.0.entry(group.clone()).or_default();
        let least = context.rollout(group).least_in_service(budget.size, reason);
        match service(context, node) {
            Service::Down | Service::Out => return Ok(()),
            Service::Serving if budget.serving > least => budget.serving -= 1,
            // It counts as out already, and yet its pods run until they are evicted.
            Service::Cordoned if budget.serving + budget.cordoned > least => budget.cordoned -= 1,
            Service::Serving | Service::Cordoned => {
                let rule = format!("group {group} keeps {} in service", count(least, "node"));
                let users = some_of(&budget.users, 3);
                return Err(match () {
                    () if budget.users.is_empty() => {
                        (Wait::Budget, format!("{rule}, and waits for a new one"))
                    }
                    () if budget.is_moving => (Wait::Budget, format!("{rule}, and waits for {users}")),
                    () => (
                        Wait::Outage,
                        format!(
                            "{rule}, and waits for {users}; bring that back, or raise rollout.maxUnavailable"
                        ),
                    ),
                });
            }
        }
        budget.add_user(&Node { name: node.name.clone(), ..Node::default() }, Service::Out);
        Ok(())
    }
}
