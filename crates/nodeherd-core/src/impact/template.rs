//! The Nodes that a group without any would make.
//!
//! What their kubelets will say is unknown, and rules select on it. So there is one template for each
//! mix of OS, architecture, region and zone that the cluster's workers have.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::fit::{Shape, UNBORN};
use super::outlook::{Authors, End, Outlook};
use crate::keys::{JOIN, Key};
use crate::machine::Driver;
use crate::name::Name;
use crate::node::{Node, NodeLabels, NodeTaint};
use crate::spec::GroupSpec;

const ZONE: &str = "topology.kubernetes.io/zone";
const SEEDED: [&str; 6] = [
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "topology.kubernetes.io/region",
    ZONE,
];
const MOST_SEEDS: usize = 16;

/// The commonest mixes of those labels. There is always one, which may be empty.
pub(super) fn seeds(nodes: &[Node]) -> Vec<NodeLabels> {
    let has_workers = nodes.iter().any(|node| !node.is_control_plane());
    let mut counts = BTreeMap::<_, usize>::new();
    for node in nodes.iter().filter(|node| !(has_workers && node.is_control_plane())) {
        *counts.entry(SEEDED.map(|key| node.labels.get(key))).or_default() += 1;
    }
    let mut mixes = Vec::from_iter(counts);
    mixes.sort_by_key(|(_, count)| Reverse(*count));
    let mut seeds = vec![NodeLabels::default(); mixes.len().clamp(1, MOST_SEEDS)];
    for (seed, (values, _)) in seeds.iter_mut().zip(mixes) {
        seed.edit(SEEDED.into_iter().zip(values));
    }
    seeds
}

impl Outlook<'_> {
    /// The zones that a group's machines are made in, if it says.
    fn zones(&self, group: &Name, spec: &GroupSpec) -> Vec<String> {
        let setting = spec.settings(&self.state.cluster.spec.labels).remove("availability_zone");
        match (self.state.driver_of(group, spec), setting.filter(|zone| !zone.is_empty())) {
            (Driver::Openstack(_) | Driver::Capi(_), Some(zone)) => vec![zone],
            (Driver::Openstack(driver), None) => driver.availability_zones.clone(),
            _ => Vec::new(),
        }
    }

    /// A new Node of a group that is like the seed at `place`, and who declares each of its keys.
    pub(super) fn template(
        &self,
        group: &Name,
        seeds: &[NodeLabels],
        place: usize,
    ) -> Option<(Arc<Shape>, Authors)> {
        let (spec, labels) = (self.state.groups.get(group)?.in_force()?, seeds.get(place)?.clone());
        let mut node = Node { name: UNBORN.into(), created_at: self.now, labels, ..Node::default() };
        node.labels.set(JOIN, Some(group.label_value().as_str()));
        let zones = self.zones(group, spec);
        let seeded = zones.iter().find(|zone| node.labels.get(ZONE) == Some(zone.as_str()));
        if let Some(zone) = seeded.or_else(|| zones.iter().cycle().nth(place)) {
            node.labels.set(ZONE, Some(zone));
        }
        for (key, value) in spec.keys() {
            match key {
                Key::Label(key) => node.labels.set(key.as_str(), Some(value.as_str())),
                Key::Taint(key, effect) => node.taints.push(NodeTaint {
                    key: key.to_string(),
                    value: value.to_string(),
                    effect: effect.to_string(),
                    rest: BTreeMap::new(),
                }),
            }
        }
        let End { written, authors, .. } = self.end(&node);
        let mut guesses = seeds.to_vec();
        for key in
            SEEDED.into_iter().filter(|it| authors.contains_key(*it) || (*it == ZONE && zones.len() == 1))
        {
            for guess in &mut guesses {
                guess.set(key, None);
            }
        }
        Some((Arc::new(Shape { guesses: Some(guesses.into()), ..Shape::of(&written).reborn() }), authors))
    }
}
