//! A group or rule as the what-if form has it, and the object of a file that it stands for.

use std::collections::BTreeMap;

use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::keys::Annotations;
use nodeherd_core::model::label::Labels;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::spec::{GroupSpec, RuleSpec};
use nodeherd_core::model::text::digest;
use nodeherd_wire::file::encode;
use serde_json::{Value, json};

use super::fields::{self, Field};

/// The text of each field of the form, by its name there.
pub type Texts = BTreeMap<String, String>;

/// What is stored, as the form and as a file have it.
pub struct Stored {
    /// The fields that this object has, each with its text.
    pub fields: Vec<(&'static Field, String)>,
    object: Value,
}

/// What the user has made of it.
pub struct Draft {
    /// What the form is to show.
    pub texts: Texts,
    /// A hash of the text that each field was edited from, which the form carries along.
    pub base: String,
    /// The fields that someone else has changed since then, each with whether the user has edited it too.
    pub overtaken: Vec<(&'static Field, bool)>,
}

/// The object of a file.
pub struct Edited {
    pub object: Value,
    changed: Vec<&'static str>,
}

/// What is wrong, and with which field if that is known.
pub struct Fault {
    pub field: Option<&'static Field>,
    pub message: String,
}

fn lines(entries: impl IntoIterator<Item = impl ToString>) -> String {
    entries.into_iter().map(|entry| entry.to_string()).collect::<Vec<_>>().join("\n")
}

fn pairs(labels: &Labels) -> String {
    lines(labels.iter().map(|(key, value)| format!("{key}={value}")))
}

fn annotations(all: &Annotations) -> String {
    lines(all.iter().map(|(key, value)| format!("{key}={}", fields::quoted_if_needed(value))))
}

/// A browser sends other line ends than it was given.
fn stamp(text: &str) -> String {
    digest(&text.split_whitespace().collect::<Vec<_>>().join(" "), 6)
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.field.map_or(Ok(()), |field| write!(f, "{}: ", field.label))?;
        f.write_str(&self.message)
    }
}

impl Stored {
    /// The fields of a new object of this one's kind.
    pub fn blank(state: &ClusterState, owner: &Owner) -> Self {
        Self::of(
            &ClusterState { groups: [].into(), rules: std::sync::Arc::default(), ..state.clone() },
            owner,
        )
    }

    /// An object that is not stored starts blank.
    pub fn of(state: &ClusterState, owner: &Owner) -> Self {
        let cluster = &state.cluster.name;
        let name = owner.name();
        if let Owner::Group(_) = owner {
            let group = state.groups.get(name);
            let stored = group.map(|group| group.effective_spec().clone()).unwrap_or_default();
            // A size in a file would undo every later resize. One that is left out keeps its value.
            let spec = GroupSpec { node_count: None, malformed_labels: [].into(), ..stored };
            let mut fields = vec![
                (&fields::SELECTOR, lines(&spec.selector)),
                (&fields::NODES, lines(&spec.nodes)),
                (&fields::PRIORITY, spec.priority.to_string()),
                (&fields::LABELS, pairs(&spec.node_labels)),
                (&fields::CONTROLLER_LABELS, pairs(&spec.controller_labels)),
                (&fields::TAINTS, lines(&spec.node_taints)),
                (&fields::ANNOTATIONS, annotations(&spec.node_annotations)),
            ];
            if state.driver_of(name, &spec).makes_machines() {
                let size = lines(group.and_then(|group| state.size_of(group)));
                fields.extend((!state.autoscales(name, &spec)).then_some((&fields::SIZE, size)));
                fields.extend([
                    (&fields::LEAST_SIZE, spec.min_node_count.to_string()),
                    (&fields::MOST_SIZE, lines(spec.max_node_count)),
                    (&fields::IMAGE, lines(&spec.image_id)),
                    (&fields::FLAVOR, lines(&spec.flavor_id)),
                    (&fields::TARGET, lines(&spec.target)),
                ]);
            }
            return Self { fields, object: encode::group(Some(cluster), name, &spec) };
        }
        let blank = RuleSpec::default();
        let spec = state.rules.get(name).map_or(&blank, |rule| &rule.spec);
        let fields = vec![
            (&fields::SELECTOR, lines(&spec.selector)),
            (&fields::NODES, lines(&spec.nodes)),
            (&fields::GROUPS, lines(&spec.groups)),
            (&fields::CONTROL_PLANE, lines(spec.include_control_plane.then_some(fields::CHECKED))),
            (&fields::LABELS, pairs(&spec.node_labels)),
            (&fields::TAINTS, lines(&spec.node_taints)),
            (&fields::ANNOTATIONS, annotations(&spec.node_annotations)),
        ];
        Self { fields, object: encode::rule(Some(cluster), name, spec) }
    }

    /// Lays what was `sent` over what is stored now. A field that the user has not edited follows the store.
    pub fn draft(&self, sent: &Texts) -> Draft {
        let sent_base = sent.get("base").map_or("", String::as_str);
        let bases: BTreeMap<_, _> = sent_base.split('.').filter_map(|pair| pair.split_once('-')).collect();
        let mut draft = Draft { texts: Texts::new(), base: String::new(), overtaken: Vec::new() };
        let mut new_bases = Vec::new();
        for (field, stored) in &self.fields {
            let now = stamp(stored);
            let base = bases.get(field.name).copied();
            // A browser leaves out a box that is not checked.
            let text = sent.get(field.name).cloned().or(base.map(|_| String::new()));
            let base = base.unwrap_or(&now);
            let edited = text.filter(|text| stamp(text) != base);
            draft.overtaken.extend((base != now).then_some((*field, edited.is_some())));
            new_bases.push(format!("{}-{}", field.name, if edited.is_some() { base } else { &now }));
            draft.texts.insert(field.name.into(), edited.unwrap_or_else(|| stored.clone()));
        }
        Draft { base: new_bases.join("."), ..draft }
    }

    /// The stored object, with only those fields replaced that the draft changes.
    pub fn edit(&self, draft: &Draft) -> Result<Edited, Vec<Fault>> {
        let mut edited = Edited { object: self.object.clone(), changed: Vec::new() };
        let mut faults = Vec::new();
        for (field, stored) in &self.fields {
            let Some(text) = draft.texts.get(field.name).filter(|text| stamp(text) != stamp(stored)) else {
                continue;
            };
            match field.read(text) {
                Ok(value) => edited.set(field.key, value),
                Err(message) => faults.push(Fault { field: Some(field), message }),
            }
        }
        if faults.is_empty() { Ok(edited) } else { Err(faults) }
    }
}

impl Edited {
    fn set(&mut self, key: &'static str, value: Value) {
        let Some(spec) = self.object["spec"].as_object_mut() else { return };
        // Magnum's clients give these as settings, and a file cannot have both.
        if let Some(Value::Object(settings)) =
            spec.get_mut("labels").filter(|_| ["selector", "target"].contains(&key))
        {
            self.changed.extend(settings.remove(key).map(|_| "labels"));
        }
        spec.remove(key);
        spec.extend((!value.is_null()).then(|| (key.into(), value)));
        self.changed.push(key);
    }

    /// What may be shown, and whether that is the whole object.
    ///
    /// User data is never shown, and the object without it would replace every machine. Nor is it known
    /// which files its credentials came from. So of such a group only the changed fields are given, in a form that `apply` refuses.
    pub fn shown(&self) -> (Value, bool) {
        let spec = &self.object["spec"];
        let logins = [&spec["driver"]["openstack"], &spec["driver"]["capi"], &spec["bootstrap"]["format"]];
        if encode::user_data(&self.object).next().is_none() && logins.iter().all(|login| login.is_null()) {
            return (self.object.clone(), true);
        }
        let fields: serde_json::Map<_, _> =
            self.changed.iter().map(|field| ((*field).into(), spec[field].clone())).collect();
        (json!({"spec": fields}), false)
    }
}

#[cfg(test)]
mod tests {
    use nodeherd_core::edit;
    use nodeherd_core::edit::Registration;
    use nodeherd_core::model::cluster::Secret;

    use super::*;

    #[test]
    fn the_object_of_a_group_that_was_never_in_force_has_its_fields_and_no_size() {
        let text = String::new;
        let now = jiff::Timestamp::UNIX_EPOCH;
        let name = "c".parse().unwrap();
        let registration = Registration {
            uuid: text(),
            name,
            uid: text(),
            api_address: text(),
            kubeconfig: Secret::new(""),
        };
        let mut state = edit::register(registration, now);
        let spec = json!({"node_count": 3, "image_id": "one", "malformed_labels": {"a b": ""}});
        edit::put_group(&mut state, &"g".parse().unwrap(), serde_json::from_value(spec).unwrap(), now);
        let object = Stored::of(&state, &"group/g".parse().unwrap()).object;
        assert_eq!(object["spec"], json!({"cluster": "c", "imageId": "one"}));
    }

    #[test]
    fn of_a_group_with_a_credential_only_the_changed_fields_are_shown() {
        let is_whole = |spec: Value| Edited { object: json!({"spec": spec}), changed: Vec::new() }.shown().1;
        assert!(
            is_whole(json!({"driver": {"lxd": {}}, "bootstrap": {}}))
                && is_whole(json!({"driver": "existing"}))
        );
        assert!(!is_whole(json!({"driver": {"openstack": {"cloud": "a"}}})));
        assert!(!is_whole(json!({"bootstrap": {"format": "k0s"}})));
    }
}
