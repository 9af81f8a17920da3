//! Nodes sorted into kinds, within which no constraint of the cluster can tell one from another.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};

use super::census::Census;
use super::fit::{HOSTNAME, Needs, Shape, Term};
use super::scene::{Scene, Site};

/// Sites that are alike both before and after.
pub(super) struct Kind<'a> {
    /// Any one of them.
    pub site: &'a Site,
    /// Their places in the scene.
    pub members: Vec<usize>,
}

/// A scene and a census, arranged for trying the one's constraints on the other's Nodes.
pub(super) struct Judge<'a> {
    pub scene: &'a Scene,
    pub census: &'a Census,
    /// For constraints that read neither name nor hostname.
    kinds: Vec<Kind<'a>>,
    /// For the others, each site is a kind of its own.
    singles: Vec<Kind<'a>>,
    /// The places of the sites that have a name or hostname.
    named: HashMap<&'a str, Vec<usize>>,
    pub trials: Cell<usize>,
}

type Look<'a> = (bool, Vec<(&'a str, &'a str)>, Vec<[&'a str; 3]>);

fn look<'a>(shape: &'a Shape, keys: &BTreeSet<&str>) -> Look<'a> {
    let labels = shape.labels.iter().filter(|(key, _)| keys.contains(key));
    let taints = shape.taints.iter().map(|it| [&*it.key, &*it.value, &*it.effect]);
    (shape.is_template(), labels.collect(), taints.collect())
}

impl<'a> Judge<'a> {
    pub fn new(scene: &'a Scene, census: &'a Census) -> Self {
        let mut keys = BTreeSet::new();
        for spec in &census.specs {
            let expressions = spec.terms.iter().flatten().flat_map(|term| &term.match_expressions);
            keys.extend(spec.node_selector.keys().chain(expressions.map(|it| &it.key)).map(String::as_str));
        }
        keys.remove(HOSTNAME);

        let (mut places, mut kinds, mut singles) = (HashMap::new(), Vec::<Kind<'a>>::new(), Vec::new());
        let mut named = HashMap::<_, Vec<_>>::new();
        for (index, site) in scene.sites.iter().enumerate() {
            let looks = [&site.before, &site.after, &site.lasting]
                .map(|it| it.as_deref().map(|shape| look(shape, &keys)));
            let is_apart = site.changes() || site.after.as_deref().is_some_and(Shape::is_template);
            let identity = (looks, is_apart.then_some((&site.group, &site.authors)));
            let place = *places.entry(identity).or_insert(kinds.len());
            match kinds.get_mut(place) {
                Some(kind) => kind.members.push(index),
                None => kinds.push(Kind { site, members: vec![index] }),
            }
            singles.push(Kind { site, members: vec![index] });
            for shape in site.before.iter().chain(&site.after) {
                for name in [&*shape.name].into_iter().chain(shape.labels.get(HOSTNAME)) {
                    named.entry(name).or_default().push(index);
                }
            }
        }
        Self { scene, census, kinds, singles, named, trials: Cell::new(0) }
    }

    /// The kinds of Node that a constraint could fit. One that is pinned to some Nodes is tried on no others.
    pub fn candidates(&self, needs: &Needs) -> impl Iterator<Item = &Kind<'a>> + Clone {
        let pins: Option<Vec<_>> = needs.terms.iter().map(Term::pins).collect();
        let (all, places): (&[_], BTreeSet<_>) = match pins {
            Some(pins) => (
                &[],
                pins.iter().flatten().filter_map(|name| self.named.get(name)).flatten().copied().collect(),
            ),
            None if needs.reads_identity() => (&self.singles, BTreeSet::new()),
            None => (&self.kinds, BTreeSet::new()),
        };
        let pinned: Vec<_> = places.into_iter().filter_map(|place| self.singles.get(place)).collect();
        all.iter().chain(pinned).inspect(|_| self.trials.set(self.trials.get() + 1))
    }
}
