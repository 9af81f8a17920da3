//! All that a group's machines are made from, with the cluster's defaults filled in.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Marks;
use super::metadata::{Entries, Metadata, key_mark, released_metadata};
use crate::model::cluster::{ClusterState, Group};
use crate::model::label::LabelKey;
use crate::model::machine::{Machine, ProviderScope};
use crate::model::machine_name::{Namer, group_mark};
use crate::model::machine_spec::{Bootstrap, Driver, Healing, Strategy};
use crate::model::name::Name;
use crate::model::spec::GroupSpec;
use crate::model::spread::{Spread, Topology};
use crate::model::text::digest;
use crate::registration::{JoinSettings, keys_stamp};

/// The version of the hashes. A machine of another version counts as current, so a release that
/// hashes differently raises this and rolls nothing.
const VERSION: &str = "1";
/// What each hash of a revision stands for. A last one follows, of the target or the zones.
const PARTS: [&str; 5] = [
    "its image has changed",
    "its flavor has changed",
    "its user data has changed",
    "a machine label with triggerRollingOnUpdate has changed",
    "its driver's settings have changed",
];

/// Adds inputs that a later release brought, if they are set. Machines that use none keep their hash.
fn with_later(first: Value, later: Option<Value>) -> Value {
    match later {
        Some(later) => json!([first, later]),
        None => first,
    }
}

/// What a group's next machine is made from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    /// The group.
    pub group: Name,
    /// The UID of the cluster.
    pub cluster: String,
    /// Where its machines are.
    pub scope: ProviderScope,
    /// Its driver's settings.
    pub driver: Driver,
    /// The image. Only a group of size 0 may lack one.
    pub image: Option<String>,
    /// The flavor, or for LXD the profile.
    pub flavor: Option<String>,
    /// A host or `@GROUP`. Empty for any.
    pub target: String,
    /// The failure domains that its group is kept even over.
    pub spread: Spread,
    /// The availability zones.
    pub zones: Vec<String>,
    /// How it joins.
    pub bootstrap: Bootstrap,
    /// What it registers with.
    pub join: JoinSettings,
    /// Its metadata.
    pub metadata: Entries,
    /// The version of the hashes, then one for each thing whose change replaces machines.
    pub revision: String,
    /// When it counts as failed.
    pub healing: Healing,
    pub(crate) namer: Namer,
    pub(super) key_marks: BTreeSet<String>,
    /// Metadata keys that were ours and stay.
    pub(super) released: BTreeSet<String>,
    /// Under `replace`: what the annotation of a current Node holds.
    pub(super) stamp: Option<String>,
}

impl Template {
    /// None for a group that is not in force, or whose machines are not in the ledger.
    pub fn new(state: &ClusterState, group: &Group) -> Option<Self> {
        let spec = group.in_force().filter(|spec| !state.has_lost_user_data(&group.name, spec))?;
        let defaults = &state.cluster.spec;
        let driver = state.driver_of(&group.name, spec);
        let scope = state.scope_of(driver)?;
        let mut metadata = Metadata::new(spec, &state.technical_id()).entries();
        let zones = if let Driver::Openstack(_) = driver {
            state.zones_of(&group.name, spec)
        } else {
            // To LXD an empty value is no entry.
            metadata.retain(|_, value| !value.is_empty());
            Vec::new()
        };
        let mut template = Self {
            group: group.name.clone(),
            cluster: state.cluster.uid.clone(),
            scope,
            driver: driver.clone(),
            image: spec.image_id.clone().or_else(|| defaults.image_id.clone()),
            flavor: spec.flavor_id.clone().or_else(|| defaults.flavor_id.clone()),
            target: spec.target.clone().unwrap_or_default(),
            spread: spec.spread.clone(),
            zones,
            bootstrap: state.bootstrap_of(spec).clone(),
            join: JoinSettings::new(group, state.bootstrap_of(spec).format.relabels_at_each_start()).ok()?,
            key_marks: metadata.keys().map(|key| key_mark(key)).collect(),
            released: released_metadata(state, &group.owner()),
            metadata,
            revision: String::new(),
            healing: spec.healing.clone(),
            namer: Namer::new(&state.cluster.uid, &group.name),
            stamp: (spec.rollout.strategy == Strategy::Replace).then(|| keys_stamp(&spec.keys())),
        };
        template.revision = template.hashes(spec);
        Some(template)
    }

    /// Each input is spelt out, so that a new field of a spec changes no hash.
    fn hashes(&self, spec: &GroupSpec) -> String {
        let sorted = |names: &[String]| names.iter().cloned().collect::<BTreeSet<_>>();
        let flagged = spec.machine_labels.iter().filter(|label| label.trigger_rolling_on_update);
        let settings = match &self.driver {
            Driver::Lxd(driver) => json!([driver.virtual_machines]),
            Driver::Openstack(driver) => {
                let volume = driver.boot_volume.as_ref().map(|volume| (volume.size, &volume.kind));
                let first =
                    json!([driver.networks, sorted(&driver.security_groups), driver.key_pair, volume]);
                let is_set = driver.config_drive || driver.server_group.is_some();
                with_later(first, is_set.then(|| json!([driver.config_drive, driver.server_group])))
            }
            Driver::Existing | Driver::Capi(_) => json!([]),
        };
        let parts = [
            json!(self.image),
            json!(self.flavor),
            with_later(
                json!([self.bootstrap.format, self.bootstrap.server, self.bootstrap.cloud_init]),
                (!self.bootstrap.kubelet_args.is_empty()).then(|| json!(self.bootstrap.kubelet_args)),
            ),
            json!(flagged.map(|label| (&label.name, &label.value)).collect::<BTreeSet<_>>()),
            settings,
            json!([self.target, sorted(&self.zones)]),
        ];
        parts.iter().fold(VERSION.into(), |revision, part| revision + "." + &digest(&part.to_string(), 6))
    }

    /// Why a machine of this revision has to be replaced. A new target or list of zones counts only
    /// for a machine that `is_outside` it.
    pub(super) fn drift(&self, revision: &str, is_outside: impl FnOnce() -> bool) -> Option<&'static str> {
        if revision == self.revision {
            return None;
        }
        let mut pairs = self.revision.split('.').zip(revision.split('.'));
        pairs.next().filter(|(own, other)| own == other)?;
        let (index, _) = pairs.enumerate().find(|(_, (own, other))| own != other)?;
        PARTS
            .get(index)
            .copied()
            .or_else(|| is_outside().then_some("it is outside its group's new target or zones"))
    }

    /// The template of one machine, whose Node is to say from the start where it runs.
    pub(super) fn at(&self, topology: &Topology) -> Self {
        let mut template = self.clone();
        let labels = topology
            .labels()
            .into_iter()
            .filter_map(|(key, value)| Some((LabelKey::fixed(key), value?.clone())));
        template.join.labels.extend(labels);
        template
    }

    /// The marks of a new machine.
    pub fn marks(&self, machine: &Machine) -> Marks {
        Marks {
            cluster: self.cluster.clone(),
            group: group_mark(&self.group),
            machine: machine.name.to_string(),
            revision: machine.revision.clone(),
            keys: self.key_marks.clone(),
        }
    }
}
