//! What users ask for.

use nodeherd_core::edit;
use nodeherd_core::input::{Input, Proposal};
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::name::Owner;
use serde_json::{Value, json};

use crate::dice::Dice;
use crate::world::{World, files, name};

#[derive(Debug, Clone)]
pub enum Request {
    /// `apply`, with or without `--prune`.
    Apply(Value, bool),
    /// `nodegroup update`, which gives a stored group this value for its label `note`.
    Update(&'static str, &'static str),
    /// `nodegroup delete` or `rule delete`.
    Delete(Owner),
}

const OBJECTS: [&str; 4] = ["group/a", "group/b", "rule/r", "rule/s"];

fn random_spec(object: &str, dice: &mut Dice) -> Value {
    let mut spec = json!({"node_labels": {}, "leave_after": "0s"});
    let keys = if let Some(pool) = object.strip_prefix("group/") {
        spec["selector"] = format!("pool={pool}").into();
        ["tier", "edge"]
    } else {
        spec["nodes"] = json!([dice.pick(&["n0", "n1", "n3", "n*"])]);
        ["owner", dice.pick(&["rack", "rack", "tier"])]
    };
    for key in keys {
        if dice.below(4) > 0 {
            spec["node_labels"][key] = dice.pick(&["yes", "no"]).into();
        }
    }
    spec["node_taints"] = match dice.below(6) {
        0 => json!(["out:NoExecute"]),
        1 | 2 => json!(["own:NoSchedule"]),
        _ => json!([]),
    };
    spec
}

impl Request {
    pub fn random(dice: &mut Dice) -> Self {
        match dice.below(8) {
            0 | 1 => Self::Update(dice.pick(&["a", "b"]), dice.pick(&["1", "2"])),
            2 => Self::Delete(dice.pick(&OBJECTS).parse().unwrap()),
            _ => {
                let objects = [dice.pick(&OBJECTS), dice.pick(&OBJECTS)];
                let specs = objects.map(|object| (object.to_owned(), random_spec(object, dice)));
                Self::Apply(Value::Object(specs.into_iter().collect()), dice.below(8) == 0)
            }
        }
    }

    /// None if the store lacks what it is about.
    pub fn propose(&self, world: &World) -> Option<Proposal> {
        let mut after = ClusterState::clone(&world.state);
        let named = match self {
            Self::Apply(objects, prune) => {
                return Some(world.propose(&Input { prune: *prune, ..files(objects) }));
            }
            Self::Update(group, value) => {
                let mut spec =
                    after.groups.get(*group).filter(|group| group.life == Lifecycle::Declared)?.spec.clone();
                spec.node_labels.insert("note".parse().unwrap(), value.parse().unwrap());
                edit::put_group(&mut after, &name(group), spec, world.now);
                Owner::Group(name(group))
            }
            Self::Delete(owner) => {
                nodeherd_core::history::definition_of(&after, owner)?;
                edit::retire(&mut after, owner, world.now);
                owner.clone()
            }
        };
        Some(Proposal::of_edit(world.state.clone().into(), after, [named]))
    }
}
