//! The fields of the what-if form, and reading what people type or paste into them.

use nodeherd_core::model::text::quoted;
use nodeherd_wire::flags;
use serde_json::{Map, Value, json};

/// What a browser sends for a box that is checked.
pub const CHECKED: &str = "on";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Number,
    Checkbox,
    /// Names of Nodes, which hold no spaces.
    Nodes,
    /// Names of groups, which can.
    Groups,
    Labels,
    Taints,
    Annotations,
}

pub struct Field {
    /// Its name in the form.
    pub name: &'static str,
    /// Its name in a file.
    pub key: &'static str,
    pub label: &'static str,
    pub kind: Kind,
}

const fn field(name: &'static str, key: &'static str, label: &'static str, kind: Kind) -> Field {
    Field { name, key, label, kind }
}

pub static NAME: Field = field("name", "name", "Name", Kind::Text);
pub static SELECTOR: Field = field("selector", "selector", "Selector", Kind::Text);
pub static NODES: Field = field("nodes", "nodes", "Nodes", Kind::Nodes);
pub static GROUPS: Field = field("groups", "groups", "Groups", Kind::Groups);
pub static PRIORITY: Field = field("priority", "priority", "Priority", Kind::Number);
pub static CONTROL_PLANE: Field =
    field("control_plane", "includeControlPlane", "Include the control plane", Kind::Checkbox);
pub static LABELS: Field = field("labels", "nodeLabels", "Labels", Kind::Labels);
pub static CONTROLLER_LABELS: Field =
    field("controller_labels", "controllerLabels", "Controller labels", Kind::Labels);
pub static TAINTS: Field = field("taints", "nodeTaints", "Taints", Kind::Taints);
pub static ANNOTATIONS: Field = field("annotations", "nodeAnnotations", "Annotations", Kind::Annotations);
pub static SIZE: Field = field("size", "nodeCount", "Size", Kind::Number);
pub static LEAST_SIZE: Field = field("least_size", "minNodeCount", "Minimum size", Kind::Number);
pub static MOST_SIZE: Field = field("most_size", "maxNodeCount", "Maximum size", Kind::Number);
pub static IMAGE: Field = field("image", "imageId", "Image", Kind::Text);
pub static FLAVOR: Field = field("flavor", "flavorId", "Flavor", Kind::Text);
pub static TARGET: Field = field("target", "target", "Target", Kind::Text);

/// An annotation's value as one line. One that a line would change is written as a JSON string.
pub fn quoted_if_needed(value: &str) -> String {
    let is_plain = value.trim() == value && !value.starts_with('"') && !value.contains(char::is_control);
    if is_plain { value.into() } else { json!(value).to_string() }
}

fn annotations(text: &str) -> Result<Value, String> {
    let pairs =
        flags::pairs(text.lines().map(str::trim).filter(|line| !line.is_empty())).map_err(|fault| fault.0)?;
    let unquoted = |value: String| serde_json::from_str::<String>(&value).unwrap_or(value);
    Ok(pairs.into_iter().map(|(key, value)| (key, unquoted(value).into())).collect::<Map<_, _>>().into())
}

impl Field {
    /// What to write in it.
    pub fn hint(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Text | Kind::Number | Kind::Checkbox => None,
            Kind::Nodes => Some("names or globs"),
            Kind::Groups => Some("one a line"),
            Kind::Labels | Kind::Annotations => Some("KEY=VALUE"),
            Kind::Taints => Some("KEY[=VALUE]:EFFECT"),
        }
    }

    /// The entries of a list, parted as the command's flags or a shell would part them.
    fn entries<'t>(&self, text: &'t str) -> Result<Vec<&'t str>, String> {
        let entries: Vec<_> = text
            .split(|c: char| c.is_whitespace() || c == ',' || c == ';')
            .filter(|entry| !entry.is_empty())
            .collect();
        if entries.iter().take(2).any(|entry| *entry == "kubectl") {
            let own = self.label.to_lowercase();
            return Err(format!(
                "this is a whole kubectl command; put only its {own} here, and say which nodes above"
            ));
        }
        let is_removal = |entry: &&&str| {
            entry.ends_with('-')
                && self.kind != Kind::Nodes
                && (self.kind == Kind::Taints || !entry.contains('='))
        };
        match entries.iter().find(is_removal) {
            Some(entry) => {
                Err(format!("{} is how kubectl removes one. To remove it, delete its line", quoted(entry)))
            }
            None => Ok(entries),
        }
    }

    /// Its value in a file. That is null if it is to be left out.
    pub fn read(&self, text: &str) -> Result<Value, String> {
        let text = text.trim();
        Ok(match self.kind {
            _ if text.is_empty() => Value::Null,
            Kind::Text => text.into(),
            Kind::Number => {
                text.parse::<i64>().map_err(|_| format!("{} is not a whole number", quoted(text)))?.into()
            }
            Kind::Checkbox => true.into(),
            Kind::Nodes | Kind::Taints => self.entries(text)?.into(),
            Kind::Groups => text.split(['\n', ',']).map(str::trim).filter(|name| !name.is_empty()).collect(),
            Kind::Labels => json!(flags::pairs(self.entries(text)?).map_err(|fault| fault.0)?),
            Kind::Annotations => annotations(text)?,
        })
    }
}
