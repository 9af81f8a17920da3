//! Each Node before and after a change, with the Nodes that groups have yet to make.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::cause::Cause;
use super::fit::SchedulerView;
use super::projection::{Authors, Drain, ProjectedNode, ProjectedState};
use super::template::seeds;
use crate::machine::{Forecast, MachineFate};
use crate::model::keys::NODEGROUP;
use crate::model::name::{Name, Owner};
use crate::model::node::{Node, NodeTaint};
use crate::plan::UNBORN;

type Projections<'a> = (Option<&'a ProjectedState<'a>>, &'a ProjectedState<'a>);
type Fates<'a> = BTreeMap<&'a str, &'a Forecast>;

/// One Node, or all that a group without Nodes would make.
pub(super) struct NodeDiff {
    pub before: Option<Arc<SchedulerView>>,
    /// The Node once it is written to, which is what its pods live through. None for a template.
    pub written: Option<Arc<SchedulerView>>,
    /// What the change leaves in its place.
    pub after: Option<Arc<SchedulerView>>,
    /// The same, once a departure that was due anyway is over.
    pub lasting: Option<Arc<SchedulerView>>,
    pub group: Name,
    /// The label of the group that it leaves or stays in.
    origin: Option<String>,
    pub authors: Arc<Authors>,
    pub drain: Drain,
}

impl NodeDiff {
    pub fn changes(&self) -> bool {
        self.before.is_some() && (self.before != self.after || self.is_rewritten())
    }

    pub fn is_rewritten(&self) -> bool {
        self.drain == Drain::Whole || (self.written.is_some() && self.before != self.written)
    }

    pub fn author(&self, cause: &Cause) -> Owner {
        let named = cause.key().and_then(|key| self.authors.get(key));
        named.cloned().unwrap_or_else(|| Owner::Group(self.group.clone()))
    }
}

/// The latest lists of taints. Nodes of one group have equal ones, which are then kept once.
#[derive(Default)]
struct Lists(VecDeque<Arc<[NodeTaint]>>);

impl Lists {
    const MOST: usize = 16;

    fn share(&mut self, mut shape: SchedulerView) -> Arc<SchedulerView> {
        if let Some(known) = self.0.iter().find(|taints| **taints == shape.taints) {
            shape.taints = known.clone();
        } else {
            self.0.push_front(shape.taints.clone());
            self.0.truncate(Self::MOST);
        }
        Arc::new(shape)
    }
}

/// The Nodes of a cluster on either side of a change.
#[derive(Default)]
pub struct NodeDiffs {
    pub(super) diffs: Vec<NodeDiff>,
}

impl NodeDiffs {
    /// From the Nodes as they are to where `proposed` leads them. A paused Node stays as it is.
    ///
    /// `machines` is the whole forecast, and `losses` the part of it that this change causes.
    pub fn from_now(
        nodes: &[Node],
        (stored, proposed): (Option<&ProjectedState<'_>>, &ProjectedState<'_>),
        (machines, losses): (&[Forecast], &[Forecast]),
    ) -> Self {
        let fates = [machines, losses].map(fates);
        let mut lists = Lists::default();
        let diffs = nodes
            .iter()
            .map(|node| diff(node, SchedulerView::of(node), (stored, proposed), &fates, &mut lists));
        Self::of(diffs).with_templates(nodes, (stored, proposed), machines)
    }

    /// What is this change's own doing. A paused Node counts as resumed.
    ///
    /// If `stored` `is_running`, they start from where that leads the Nodes, so that writes which are due anyway
    /// are no change.
    pub fn of_change(
        nodes: &[Node],
        (stored, proposed): (Option<&ProjectedState<'_>>, &ProjectedState<'_>),
        (machines, losses): (&[Forecast], &[Forecast]),
        is_running: bool,
    ) -> Self {
        let fates = [machines, losses].map(fates);
        let mut lists = Lists::default();
        let diffs = nodes.iter().map(|node| {
            let node = Node { paused: false, ..node.clone() };
            let (before, due) = match stored.filter(|_| is_running).map(|stored| stored.end(&node)) {
                Some(ProjectedNode { successor: Some(next), authors, .. }) => {
                    (SchedulerView::of(&next).on_new_machine(), authors)
                }
                Some(ProjectedNode { written, authors, .. }) => (SchedulerView::of(&written), authors),
                None => (SchedulerView::of(&node), Authors::new()),
            };
            let diff = diff(&node, before, (stored, proposed), &fates, &mut lists);
            NodeDiff { written: None, authors: merged(due, &diff.authors), ..diff }
        });
        Self::of(diffs).with_templates(nodes, (stored, proposed), machines)
    }

    /// What draining one of these Nodes does. Each comes with its group.
    pub fn of_drain<'a>(nodes: impl Iterator<Item = (&'a Node, &'a Name)>, drained: &str) -> Self {
        let mut lists = Lists::default();
        Self::of(nodes.map(|(node, group)| {
            let before = lists.share(SchedulerView::of(node));
            let is_drained = node.name == drained;
            let after = if is_drained {
                Arc::new(SchedulerView::of(&Node { unschedulable: true, ..node.clone() }))
            } else {
                before.clone()
            };
            NodeDiff {
                before: Some(before),
                written: Some(after.clone()),
                after: Some(after.clone()),
                lasting: Some(after),
                group: group.clone(),
                origin: None,
                authors: Arc::default(),
                drain: if is_drained { Drain::Whole } else { Drain::None },
            }
        }))
    }

    /// Most Nodes change for the same few reasons, which are kept once.
    fn of(diffs: impl Iterator<Item = NodeDiff>) -> Self {
        let mut known = BTreeMap::new();
        let diffs = diffs.map(|diff| {
            let authors = known.entry(diff.authors.clone()).or_insert(diff.authors).clone();
            NodeDiff { authors, ..diff }
        });
        Self { diffs: diffs.collect() }
    }

    /// A group's own Nodes tell best what its next ones are like, so only one without any gets a template.
    fn with_templates(
        mut self,
        nodes: &[Node],
        (stored, proposed): Projections<'_>,
        machines: &[Forecast],
    ) -> Self {
        let had: BTreeSet<_> = self.diffs.iter().map(|diff| diff.group.clone()).collect();
        let has: BTreeSet<_> =
            self.diffs.iter().filter(|diff| diff.lasting.is_some()).map(|diff| diff.group.clone()).collect();
        let made = machines.iter().filter(|forecast| {
            matches!(forecast.fate, MachineFate::Create | MachineFate::Replace) && forecast.count > 0
        });
        let coming: BTreeSet<_> = proposed
            .elastic()
            .chain(made.map(|forecast| &forecast.group))
            .filter(|name| !has.contains(*name))
            .collect();
        let were: BTreeSet<_> = stored
            .into_iter()
            .flat_map(ProjectedState::elastic)
            .filter(|name| !had.contains(*name))
            .collect();
        let seeds = if coming.is_empty() && were.is_empty() { Vec::new() } else { seeds(nodes) };
        for &group in coming.union(&were) {
            for place in 0..seeds.len() {
                let template = |other: Option<&ProjectedState<'_>>| {
                    other.and_then(|projection| projection.template(group, &seeds, place))
                };
                let (before, old) = template(stored.filter(|_| were.contains(group))).unzip();
                let (after, new) = template(coming.contains(group).then_some(proposed)).unzip();
                let authors = merged(old.unwrap_or_default(), &new.unwrap_or_default());
                let group = group.clone();
                let lasting = after.clone();
                self.diffs.push(NodeDiff {
                    before,
                    written: None,
                    after,
                    lasting,
                    group,
                    origin: None,
                    authors,
                    drain: Drain::None,
                });
            }
        }
        self
    }

    /// Whether any Node changes in a way that a pod can tell. If not, nothing needs listing.
    pub fn matters(&self) -> bool {
        self.diffs.iter().any(NodeDiff::changes)
    }

    /// The groups and rules that a stranding could be laid to.
    pub(crate) fn owners(&self) -> impl Iterator<Item = Owner> {
        self.diffs.iter().filter(|diff| diff.changes()).flat_map(|diff| {
            let loses_machine = diff.after.as_ref().is_none_or(|node| node.name == UNBORN);
            diff.authors.values().cloned().chain(loses_machine.then(|| Owner::Group(diff.group.clone())))
        })
    }

    /// The Nodes that change for `owner`'s sake, and the labels of the groups that they leave and join.
    pub(crate) fn reach(&self, owner: &Owner) -> (Vec<String>, BTreeSet<String>) {
        let is_its = |diff: &&NodeDiff| {
            diff.authors.values().any(|other| other == owner)
                || matches!(owner, Owner::Group(it) if *it == diff.group)
        };
        let mut nodes = Vec::new();
        let mut groups = BTreeSet::new();
        for diff in self.diffs.iter().filter(|diff| diff.changes()).filter(is_its) {
            nodes.extend(diff.before.iter().filter(|node| node.name != UNBORN).map(|node| node.name.clone()));
            groups.extend(diff.origin.iter().cloned().chain([diff.group.label_value().to_string()]));
        }
        (nodes, groups)
    }
}

/// A key that is no longer given is the business of whoever gave it.
fn merged(mut old: Authors, new: &Authors) -> Arc<Authors> {
    old.extend(new.clone());
    Arc::new(old)
}

fn fates(forecasts: &[Forecast]) -> Fates<'_> {
    let losses = forecasts
        .iter()
        .filter(|forecast| matches!(forecast.fate, MachineFate::Delete | MachineFate::Replace));
    losses.flat_map(|loss| loss.machines.iter().map(move |name| (name.as_str(), loss))).collect()
}

fn diff(
    node: &Node,
    before: SchedulerView,
    (stored, proposed): Projections<'_>,
    [all, caused]: &[Fates<'_>; 2],
    lists: &mut Lists,
) -> NodeDiff {
    let ProjectedNode { written, successor, lapsed, group, authors, drain } = proposed.end(node);
    let before = lists.share(before);
    let written = SchedulerView::of(&written);
    let written = if *before == written { before.clone() } else { lists.share(written) };
    let successor = successor.map(|next| Arc::new(SchedulerView::of(&next).on_new_machine()));
    let lapsed = lapsed.map(|node| Arc::new(SchedulerView::of(&node)));
    let heir = |loss: Option<&&Forecast>, stays: &Arc<SchedulerView>| match (
        loss.map(|forecast| forecast.fate),
        &successor,
    ) {
        (Some(MachineFate::Delete), _) => None,
        (_, Some(next)) => Some(next.clone()),
        (Some(MachineFate::Replace), None) => Some(Arc::new(SchedulerView::clone(stays).on_new_machine())),
        _ => Some(stays.clone()),
    };
    // It is this change that sends the Node away if what is stored would keep it for good.
    let sent =
        lapsed.as_ref().filter(|_| stored.is_some_and(|projection| projection.end(node).lapsed.is_none()));
    let loss = caused.get(node.name.as_str());
    NodeDiff {
        after: heir(loss, sent.unwrap_or(&written)),
        lasting: heir(loss.or(all.get(node.name.as_str())), lapsed.as_ref().unwrap_or(&written)),
        before: Some(before),
        written: Some(written),
        group: loss.map_or(group, |forecast| forecast.group.clone()),
        origin: node.labels.get(NODEGROUP).map(String::from),
        authors: Arc::new(authors),
        drain,
    }
}
