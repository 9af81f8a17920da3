//! Revisions and the audit log.

use std::collections::BTreeMap;
use std::fmt;

use nodeherd_core::history::{AuditEntry, Definition, Revision};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::taint::Taint;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::words::RevisionAction;
use crate::file::encode::{self, USER_DATA};

/// A history says of user data only that it changed.
const HIDDEN: &str = "(hidden)";

/// One field that differs between two revisions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// The field as files name it, such as `rollout.batch`, `nodeLabels.KEY` or `nodeTaints`.
    pub field: String,
    /// Its value before, unless it was not set. A list has one difference for each entry.
    pub from: Option<String>,
    /// Its value afterwards, unless it is not set.
    pub to: Option<String>,
}

impl Difference {
    /// The value before and after, for people. A file spells a taint with no value as an object, and this does not.
    pub fn values(&self) -> [Option<String>; 2] {
        let shown = |value: &String| match serde_json::from_str::<Taint>(value) {
            Ok(taint) if self.field.ends_with("nodeTaints") => taint.to_string(),
            _ => value.clone(),
        };
        [&self.from, &self.to].map(|value| value.as_ref().map(shown))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = &self.field;
        match self.values() {
            [Some(from), Some(to)] => write!(f, "~ {field}: {from} -> {to}"),
            [Some(from), None] => write!(f, "- {field}: {from}"),
            [None, to] => write!(f, "+ {field}: {}", to.unwrap_or_default()),
        }
    }
}

/// One state of a group or rule.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RevisionBody {
    /// `group/NAME` or `rule/NAME`.
    pub owner: String,
    /// 1 for the first, and one more for each change.
    pub revision: u64,
    /// When it was stored.
    pub at: String,
    /// Who stored it: `local/USER`, `admin`, `files/PATH`, `token/NAME`, `keystone/USER_ID`, `nodeherd` or `unknown`.
    pub by: String,
    /// What it did.
    pub action: RevisionAction,
    /// What differs from the one before.
    pub differences: Vec<Difference>,
    /// The earlier revision that this one goes back to, as an undo does. Only the history of one object has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goes_back_to: Option<u64>,
}

/// Revisions.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RevisionList {
    /// The revisions, newest first.
    pub revisions: Vec<RevisionBody>,
}

fn object(cluster: &Name, owner: &Owner, definition: &Definition) -> Value {
    match definition {
        Definition::Group(spec) => encode::group(Some(cluster), owner.name(), spec),
        Definition::Rule(spec) => encode::rule(Some(cluster), owner.name(), spec),
        Definition::Operation(spec) => encode::operation(cluster, owner.name(), spec),
    }
}

/// The values of each field: one, or the entries of a list.
type Flat = BTreeMap<String, (bool, Vec<String>)>;

fn flatten(path: &str, value: &Value, flat: &mut Flat) {
    let text = |value: &Value| match value.as_str() {
        Some(text) if !text.is_empty() => text.to_owned(),
        _ => value.to_string(),
    };
    match value {
        Value::Object(fields) if !fields.is_empty() || path.is_empty() => {
            for (name, value) in fields {
                flatten(&if path.is_empty() { name.clone() } else { format!("{path}.{name}") }, value, flat);
            }
        }
        Value::Array(items) if !USER_DATA.contains(&path) => {
            flat.insert(path.into(), (true, items.iter().map(text).collect()));
        }
        _ => drop(flat.insert(path.into(), (false, vec![text(value)]))),
    }
}

fn fields(revision: Option<&Revision>) -> Flat {
    let mut flat = Flat::new();
    if let Some(Revision { owner, definition: Some(definition), .. }) = revision {
        let mut spec = object(owner.name(), owner, definition)["spec"].take();
        if let Definition::Group(group) = definition {
            // A file cannot have them, so they are spelt as they were sent.
            for (key, value) in &group.malformed_labels {
                spec["nodeLabels"][key] = json!(value);
            }
        }
        flatten("", &spec, &mut flat);
        flat.retain(|field, _| field != "cluster" && !field.starts_with("malformedLabels"));
    }
    flat
}

fn differences(before: &Flat, after: &Flat) -> Vec<Difference> {
    let mut all = Vec::new();
    let none = (false, Vec::new());
    for field in before.keys().chain(after.keys()).collect::<std::collections::BTreeSet<_>>() {
        let [(was_list, from), (is_list, to)] = [before, after].map(|flat| flat.get(field).unwrap_or(&none));
        let shown =
            |value: &String| if USER_DATA.contains(&field.as_str()) { HIDDEN.into() } else { value.clone() };
        let difference = |from: Option<&String>, to: Option<&String>| Difference {
            field: field.clone(),
            from: from.map(shown),
            to: to.map(shown),
        };
        if *was_list || *is_list {
            let [old, new] = [from, to].map(|list| list.iter().collect::<std::collections::BTreeSet<_>>());
            all.extend(old.difference(&new).map(|entry| difference(Some(entry), None)));
            all.extend(new.difference(&old).map(|entry| difference(None, Some(entry))));
        } else if from != to {
            all.push(difference(from.first(), to.first()));
        }
    }
    all
}

impl RevisionBody {
    /// Shows a revision beside the one that it replaced. User data is never shown.
    pub fn new(revision: &Revision, earlier: Option<&Revision>) -> Self {
        let action = match (&revision.definition, earlier.map(|revision| &revision.definition)) {
            _ if revision.is_release => RevisionAction::Released,
            (None, _) => RevisionAction::Deleted,
            (_, Some(Some(_))) => RevisionAction::Changed,
            (_, None) if revision.number > 1 => RevisionAction::Oldest,
            _ => RevisionAction::Created,
        };
        // Nothing leaves the Nodes with an object that is released.
        let is_gone_but_stays = revision.is_release && revision.definition.is_none();
        Self {
            owner: revision.owner.to_string(),
            revision: revision.number,
            at: format!("{:.0}", revision.at),
            by: revision.by.clone(),
            goes_back_to: None,
            action,
            differences: differences(
                &fields(earlier.filter(|_| !is_gone_but_stays)),
                &fields(Some(revision)),
            ),
        }
    }
}

impl RevisionList {
    /// Shows the revisions of one group or rule, given oldest first.
    pub fn of_one(all: &[Revision]) -> Self {
        let earlier = std::iter::once(None).chain(all.iter().map(Some));
        let mut revisions: Vec<_> =
            all.iter().zip(earlier).map(|(revision, earlier)| RevisionBody::new(revision, earlier)).collect();
        let definitions: Vec<_> =
            all.iter().map(|revision| revision.definition.as_ref().map(Definition::without_size)).collect();
        for (index, body) in
            revisions.iter_mut().enumerate().filter(|(index, _)| definitions[*index].is_some())
        {
            let same = definitions[..index].iter().rposition(|earlier| *earlier == definitions[index]);
            body.goes_back_to = same.filter(|same| same + 1 < index).map(|same| all[same].number);
        }
        revisions.reverse();
        Self { revisions }
    }
}

/// What takes a group or rule back to an earlier revision.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UndoBody {
    /// The revision.
    pub revision: u64,
    /// The object to send to `/v1/plan` and `/v1/apply`.
    #[schema(value_type = Object)]
    pub object: Value,
}

impl UndoBody {
    /// Spells a revision as a file would, if the caller may read all of it.
    pub fn new(
        cluster: &Name,
        owner: &Owner,
        (revision, definition): (u64, Definition),
        caller: &Caller,
    ) -> Result<Self, Problem> {
        let object = object(cluster, owner, &definition);
        let hidden = encode::user_data(&object).next().filter(|_| !caller.is_admin());
        match hidden {
            Some(field) => Err(Problem::new(
                Kind::Forbidden,
                format!("revision {revision} has {field}, which only an admin reads"),
            )),
            None => Ok(Self { revision, object }),
        }
    }
}

/// One write.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditBody {
    /// Its place in the log. Each is one more than the last.
    pub id: u64,
    /// When it was committed.
    pub at: String,
    /// Who asked, as in a revision.
    pub by: String,
    /// The request's method and path.
    pub action: String,
    /// The request's `X-Request-Id`.
    pub request_id: Option<String>,
    /// The objects and fields that it changed, without their values.
    pub changes: Vec<String>,
}

impl From<AuditEntry> for AuditBody {
    fn from(AuditEntry { id, at, actor, changes }: AuditEntry) -> Self {
        Self {
            id,
            at: format!("{at:.0}"),
            by: actor.name,
            action: actor.action,
            request_id: actor.request_id,
            changes,
        }
    }
}

/// A page of the audit log.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditList {
    /// The entries, newest first.
    pub entries: Vec<AuditBody>,
}
