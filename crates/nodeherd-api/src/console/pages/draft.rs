//! A group or rule as the what-if form has it, and the object of a file that it stands for.

use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::label::Labels;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::spec::{GroupSpec, RuleSpec};
use nodeherd_wire::file::encode;
use nodeherd_wire::flags;
use serde::Deserialize;
use serde_json::{Value, json};

/// The fields of the form. Lists have an entry on each line.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Draft {
    /// Only for a new group or rule.
    pub name: String,
    pub selector: String,
    pub nodes: String,
    pub labels: String,
    pub controller_labels: String,
    pub taints: String,
}

/// What the form makes of a group or rule.
pub struct Edited {
    /// The whole object.
    pub object: Value,
    /// The fields of its spec that the form changed.
    changed: Vec<&'static str>,
}

fn lines(entries: impl IntoIterator<Item = impl ToString>) -> String {
    entries.into_iter().map(|entry| entry.to_string()).collect::<Vec<_>>().join("\n")
}

fn entries(text: &str) -> Vec<&str> {
    text.split(['\n', ',']).map(str::trim).filter(|entry| !entry.is_empty()).collect()
}

fn pairs(labels: &Labels) -> String {
    lines(labels.iter().map(|(key, value)| format!("{key}={value}")))
}

impl Draft {
    /// The form and the object for what is stored, or for a blank one of that name.
    pub fn stored(state: &ClusterState, owner: &Owner) -> (Self, Value) {
        let cluster = &state.cluster.name;
        let name = owner.name();
        let blank_group = GroupSpec::default();
        let blank_rule = RuleSpec::default();
        if let Owner::Group(_) = owner {
            let stored = state.groups.get(name).map_or(&blank_group, |group| group.effective_spec());
            // A size in a file would undo every later resize. One that is left out keeps its value.
            let spec = &GroupSpec { node_count: None, malformed_labels: [].into(), ..stored.clone() };
            let draft = Self {
                name: String::new(),
                selector: lines(&spec.selector),
                nodes: lines(&spec.nodes),
                labels: pairs(&spec.node_labels),
                controller_labels: pairs(&spec.controller_labels),
                taints: lines(&spec.node_taints),
            };
            return (draft, encode::group(Some(cluster), name, spec));
        }
        let spec = state.rules.get(name).map_or(&blank_rule, |rule| &rule.spec);
        let draft = Self {
            selector: lines(&spec.selector),
            nodes: lines(&spec.nodes),
            labels: pairs(&spec.node_labels),
            taints: lines(&spec.node_taints),
            ..Self::default()
        };
        (draft, encode::rule(Some(cluster), name, spec))
    }

    /// Each field as a file has it. Whether that is sound is for the reader of files to say.
    fn fields(&self) -> Result<[(&'static str, Value); 5], String> {
        let labels = |field: &'static str, text: &str| match flags::pairs(entries(text)) {
            Ok(pairs) => Ok((field, json!(Some(pairs).filter(|pairs| !pairs.is_empty())))),
            Err(fault) => Err(format!("{field}: {fault}")),
        };
        let list = |text: &str| json!(Some(entries(text)).filter(|entries| !entries.is_empty()));
        Ok([
            ("selector", json!(Some(self.selector.trim()).filter(|text| !text.is_empty()))),
            ("nodes", list(&self.nodes)),
            labels("nodeLabels", &self.labels)?,
            labels("controllerLabels", &self.controller_labels)?,
            ("nodeTaints", list(&self.taints)),
        ])
    }

    /// The stored object with this form's changes. A field that was not touched keeps its spelling.
    pub fn edit(&self, state: &ClusterState, owner: &Owner) -> Result<Edited, String> {
        let (stored, mut object) = Self::stored(state, owner);
        let mut changed = Vec::new();
        for ((field, value), (_, before)) in self.fields()?.into_iter().zip(stored.fields()?) {
            let Some(spec) = object["spec"].as_object_mut().filter(|_| value != before) else { continue };
            // Magnum's clients give the selector as a setting, and a file cannot have both.
            if let Some(Value::Object(settings)) = spec.get_mut("labels").filter(|_| field == "selector") {
                changed.extend(settings.remove(field).map(|_| "labels"));
            }
            spec.remove(field);
            spec.extend((!value.is_null()).then(|| (field.into(), value)));
            changed.push(field);
        }
        Ok(Edited { object, changed })
    }
}

impl Edited {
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
        let (_, object) = Draft::stored(&state, &"group/g".parse().unwrap());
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
