//! Each Node before and after a change, with the Nodes that groups have yet to make.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::cause::Cause;
use super::fit::{Constraints, SchedulerView};
use super::pod_index::{Pod, PodIndex};
use super::projection::{Authors, Drain, ProjectedNode, ProjectedState};
use super::resource::Resource;
use super::template::seeds;
use crate::machine::{Forecast, MachineFate};
use crate::model::cluster::Group;
use crate::model::keys::{NODEGROUP, ZONE};
use crate::model::name::{Name, Owner};
use crate::model::node::{Node, NodeTaint};
use crate::model::quantity::Resources;
use crate::model::toleration::PodFate;
use crate::plan::UNBORN;

type Projections<'a> = (Option<&'a ProjectedState<'a>>, &'a ProjectedState<'a>);
type Fates<'a> = BTreeMap<&'a str, &'a Forecast>;

/// The most new machines of one group that are laid out on paper.
const MOST_NEW: usize = 5000;

/// Whether a Node is there to take pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Existence {
    Present,
    /// Its group is about to make it.
    Planned,
    /// It stands for the first machines of a group, of which little is known.
    Guessed,
    /// An autoscaler may add so many like it.
    Spare(usize),
}

impl Existence {
    pub fn is_certain(self) -> bool {
        !matches!(self, Self::Spare(_))
    }
}

/// One Node, or all that a group without Nodes would make.
#[derive(Clone)]
pub(super) struct NodeDiff {
    /// The name of the Node, or of the one that a new machine is like.
    pub node: String,
    pub existence: Existence,
    /// What it has for pods afterwards, if that is known.
    pub allocatable: Option<Resources>,
    /// Whether it may be among the machines that Cluster API chooses to delete.
    pub may_go: bool,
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
    /// A Node that stays as it is.
    fn steady(node: &Node, view: Arc<SchedulerView>, group: &Name) -> Self {
        Self {
            node: node.name.clone(),
            existence: Existence::Present,
            allocatable: Some(node.allocatable.clone()),
            may_go: false,
            before: Some(view.clone()),
            written: Some(view.clone()),
            after: Some(view.clone()),
            lasting: Some(view),
            group: group.clone(),
            origin: None,
            authors: Arc::default(),
            drain: Drain::None,
        }
    }

    /// A Node that is yet to be made.
    fn unborn(group: &Name, existence: Existence, view: Option<Arc<SchedulerView>>) -> Self {
        Self {
            node: String::new(),
            existence,
            allocatable: None,
            may_go: false,
            before: None,
            written: None,
            after: view.clone(),
            lasting: view,
            group: group.clone(),
            origin: None,
            authors: Arc::default(),
            drain: Drain::None,
        }
    }

    pub fn changes(&self) -> bool {
        self.before.is_some() && (self.before != self.after || self.is_rewritten() || self.may_go)
    }

    /// Whether a pod can land here until the change closes the Node to it, and then stays.
    pub fn keeps_but_bars(&self, needs: &Constraints) -> bool {
        let (Some(before), Some(lasting)) = (&self.before, &self.lasting) else { return false };
        let keeps = || {
            before.name == lasting.name
                && self.drain != Drain::Whole
                && PodFate::of(&needs.tolerations, &lasting.taints) == PodFate::Stays
        };
        before != lasting && needs.fits(before) && !needs.fits(lasting) && keeps()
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
    /// How many machines of each group Cluster API is to choose and delete.
    pub(super) unnamed_deletions: BTreeMap<Name, usize>,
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
        Self::of(diffs)
            .with_templates(nodes, (stored, proposed), machines)
            .with_machines(proposed, (machines, losses))
    }

    /// What is this change's own doing. A paused Node counts as resumed.
    ///
    /// If `stored` `is_running`, they start from where that leads the Nodes, so that writes which are due anyway
    /// are no change.
    pub fn of_change(
        nodes: &[Node],
        states: (Option<&ProjectedState<'_>>, &ProjectedState<'_>),
        forecasts: (&[Forecast], &[Forecast]),
        is_running: bool,
    ) -> Self {
        let mut own = Self::of_change_with_evictions(nodes, states, forecasts, is_running);
        own.diffs.iter_mut().for_each(|diff| diff.written = None);
        own
    }

    /// The same, with what the pods on each Node live through.
    pub fn of_change_with_evictions(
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
            NodeDiff { authors: merged(due, &diff.authors), ..diff }
        });
        Self::of(diffs)
            .with_templates(nodes, (stored, proposed), machines)
            .with_machines(proposed, (machines, losses))
    }

    /// What draining one of these Nodes does.
    pub fn of_drain(nodes: &[Node], state: &ProjectedState<'_>, drained: &str) -> Self {
        let mut lists = Lists::default();
        Self::of(nodes.iter().map(|node| {
            let group = &state.end(node).group;
            let steady = NodeDiff::steady(node, lists.share(SchedulerView::of(node)), group);
            if node.name != drained {
                return steady;
            }
            let cordoned = Arc::new(SchedulerView::of(&Node { unschedulable: true, ..node.clone() }));
            NodeDiff { before: steady.before, drain: Drain::Whole, ..NodeDiff::steady(node, cordoned, group) }
        }))
        .with_machines(state, (&[], &[]))
    }

    /// The Nodes as they are, and one that is yet to be made for each group that makes machines and has none.
    pub fn as_they_are(nodes: &[Node], state: &ProjectedState<'_>) -> Self {
        let makers = state
            .state
            .groups_in_force()
            .filter(|(group, spec)| state.state.driver_of(&group.name, spec).makes_machines());
        let first = |(group, _): (&Group, _)| Forecast {
            group: group.name.clone(),
            fate: MachineFate::Create,
            reason: String::new(),
            count: 1,
            machines: Vec::new(),
        };
        let diffs = nodes
            .iter()
            .map(|node| NodeDiff::steady(node, Arc::new(SchedulerView::of(node)), &state.end(node).group));
        Self::of(diffs).with_templates(nodes, (None, state), &makers.map(first).collect::<Vec<_>>())
    }

    /// For each pod, the place of its Node.
    pub(super) fn homes_of(&self, pods: &[Pod]) -> Vec<Option<usize>> {
        let present = self.diffs.iter().enumerate().filter(|(_, diff)| diff.existence == Existence::Present);
        let places: HashMap<_, _> = present.map(|(place, diff)| (diff.node.as_str(), place)).collect();
        pods.iter().map(|pod| places.get(&*pod.node).copied()).collect()
    }

    /// Whether a pod is, or for all that is known may be, on a Node that changes.
    pub fn can_touch_budgets(&self, pod_index: &PodIndex) -> bool {
        let is_on_one =
            || self.homes_of(&pod_index.pods).into_iter().flatten().any(|home| self.diffs[home].changes());
        self.matters() && (pod_index.lacks(Resource::Pods) || is_on_one())
    }

    /// Adds the machines that groups with Nodes are about to make, or may make by themselves, each like one of those
    /// Nodes. Marks the Nodes among which Cluster API chooses.
    fn with_machines(
        mut self,
        proposed: &ProjectedState<'_>,
        (machines, losses): (&[Forecast], &[Forecast]),
    ) -> Self {
        let mut models = BTreeMap::<_, BTreeMap<_, _>>::new();
        let mut sizes = BTreeMap::<_, usize>::new();
        for diff in self.diffs.iter().filter(|diff| diff.existence == Existence::Present) {
            let Some(view) = &diff.lasting else { continue };
            *sizes.entry(&diff.group).or_default() += 1;
            // A taint that only some of them have is not their group's.
            let model =
                models.entry(&diff.group).or_default().entry(view.labels.get(ZONE)).or_insert((diff, view));
            if view.taints.len() < model.1.taints.len() {
                *model = (diff, view);
            }
        }
        let like = |group: &Name, existence| {
            let new = move |(diff, view): &(&NodeDiff, &Arc<SchedulerView>)| {
                let view = Arc::new(SchedulerView::clone(view).on_new_machine());
                NodeDiff {
                    node: diff.node.clone(),
                    allocatable: diff.allocatable.clone(),
                    ..NodeDiff::unborn(&diff.group, existence, Some(view))
                }
            };
            models.get(group).into_iter().flat_map(BTreeMap::values).map(new).collect::<Vec<_>>()
        };
        let mut added = Vec::new();
        for made in machines.iter().filter(|forecast| forecast.fate == MachineFate::Create) {
            added.extend(
                like(&made.group, Existence::Planned).into_iter().cycle().take(made.count.min(MOST_NEW)),
            );
        }
        for group in proposed.elastic() {
            let headroom = proposed.most_nodes(group).saturating_sub(sizes.get(group).copied().unwrap_or(0));
            added.extend(like(group, Existence::Spare(headroom)).into_iter().filter(|_| headroom > 0));
        }
        for loss in
            losses.iter().filter(|loss| loss.fate != MachineFate::Create && loss.count > loss.machines.len())
        {
            if loss.fate == MachineFate::Delete {
                *self.unnamed_deletions.entry(loss.group.clone()).or_default() +=
                    loss.count - loss.machines.len();
            }
            for diff in self
                .diffs
                .iter_mut()
                .filter(|diff| diff.group == loss.group && diff.existence == Existence::Present)
            {
                diff.may_go = true;
            }
        }
        self.diffs.extend(added);
        self
    }

    /// Most Nodes change for the same few reasons, which are kept once.
    fn of(diffs: impl Iterator<Item = NodeDiff>) -> Self {
        let mut known = BTreeMap::new();
        let diffs = diffs.map(|diff| {
            let authors = known.entry(diff.authors.clone()).or_insert(diff.authors).clone();
            NodeDiff { authors, ..diff }
        });
        Self { diffs: diffs.collect(), ..Self::default() }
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
                let is_elastic = proposed.elastic().any(|elastic| elastic == group);
                let existence = if is_elastic {
                    Existence::Spare(proposed.most_nodes(group))
                } else {
                    Existence::Guessed
                };
                self.diffs.push(NodeDiff { before, authors, ..NodeDiff::unborn(group, existence, after) });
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
            let loses_machine = diff.may_go || diff.after.as_ref().is_none_or(|node| node.name == UNBORN);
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
    let lasting = heir(loss.or(all.get(node.name.as_str())), lapsed.as_ref().unwrap_or(&written));
    let is_replaced = lasting.as_ref().is_some_and(|view| view.name == UNBORN);
    let is_resized = is_replaced
        && stored.is_none_or(|stored| stored.machine_type(&group) != proposed.machine_type(&group));
    NodeDiff {
        node: node.name.clone(),
        existence: Existence::Present,
        allocatable: (!is_resized).then(|| node.allocatable.clone()),
        may_go: false,
        after: heir(loss, sent.unwrap_or(&written)),
        lasting,
        before: Some(before),
        written: Some(written),
        group: loss.map_or(group, |forecast| forecast.group.clone()),
        origin: node.labels.get(NODEGROUP).map(String::from),
        authors: Arc::new(authors),
        drain,
    }
}
