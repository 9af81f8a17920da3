//! One object of a file: its envelope, and the spec of each kind.

use heck::ToLowerCamelCase;
use nodeherd_core::hosts::{FleetObject, check_name};
use nodeherd_core::input::Credential;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::spec::{ClusterSpec, Declared, blank_spec};
use nodeherd_core::model::text::{closest, quoted};
use nodeherd_core::validate;

use crate::decode::{self, Dialect, Fields, Place, Report};
use crate::manifest::{
    self, API_VERSION, HostGroupSpec, IGNORED_METADATA, KINDS, Mirror, NodeGroupSpec, NodeOperationSpec,
    NodeRuleSpec, ProjectSpec,
};
use crate::tree::{Shape, Tree};

/// A `Cluster` object.
#[derive(Debug, Clone, PartialEq)]
pub struct ClusterObject {
    /// Its name.
    pub name: Name,
    /// The path of its kubeconfig, relative to the file. Only the CLI opens it.
    pub kubeconfig: Option<String>,
    /// The context to take from that kubeconfig.
    pub context: Option<String>,
    /// The UID that it must have.
    pub uid: Option<String>,
    /// The tenant that owns it.
    pub project: Name,
    /// Its settings.
    pub spec: ClusterSpec,
}

/// An object of a file.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "each is read and taken apart at once")]
pub enum Object {
    /// A cluster.
    Cluster(ClusterObject),
    /// A group, rule or operation, and the cluster that it names.
    Member(Option<Name>, Declared),
    /// A host group or project.
    Fleet(FleetObject),
}

/// Reads an object and checks it by itself. The paths of problems start at its `spec`, or at `..`
/// for the envelope. With any error, what is returned lacks the faulty parts.
pub fn decode(tree: &Tree) -> (Option<Object>, Vec<Problem>) {
    let (object, _, problems) = decode_whole(tree, Report::new(Dialect::File));
    (object, problems)
}

/// Also returns the credentials that the object names.
pub(super) fn decode_whole(tree: &Tree, report: Report) -> (Option<Object>, Vec<Credential>, Vec<Problem>) {
    let object = envelope(&report.place(tree, &[".."]), &report);
    let credentials = report.take_credentials();
    let mut problems = report.into_problems();
    if let Some(Object::Member(_, declared)) = &object {
        // A field that could not be read is missing from the spec, and must not be blamed twice.
        let is_whole = problems.is_empty();
        problems.extend(
            validate::declared(declared).into_iter().filter(|problem| is_whole || problem.path.len() > 1),
        );
        if let Declared::Group(_, spec) = declared {
            problems.extend(validate::idle_settings(spec));
        }
        let owner = declared.owner();
        problems = problems.into_iter().map(|problem| problem.about(&owner)).collect();
    }
    (object, credentials, problems)
}

fn envelope(root: &Place<'_>, report: &Report) -> Option<Object> {
    let mut fields = root.fields()?;
    let version = fields.require("api_version");
    if let Some((place, version)) = version.and_then(|place| Some((place.clone(), place.text()?)))
        && version != API_VERSION
    {
        place.refuse(Kind::Malformed, format!("{} is not nodeherd's; write {API_VERSION}", quoted(version)));
        if !version.starts_with("nodeherd") {
            return None;
        }
    }
    let name = fields.require("metadata").and_then(|place| {
        let mut metadata = place.fields()?;
        for ignored in IGNORED_METADATA.into_iter().chain(["annotations"]) {
            metadata.take(ignored);
        }
        let name = metadata.require("name").and_then(|name| name.parse::<Name>(Kind::Malformed));
        metadata.finish();
        name
    });
    let kind = fields.require("kind");
    fields.take("status");
    // A host group or project can be declared by its name alone.
    let needs_spec =
        !kind.as_ref().and_then(Place::text).is_some_and(|kind| matches!(kind, "HostGroup" | "Project"));
    let spec = if needs_spec { fields.require("spec") } else { fields.take("spec") };
    let empty = Tree { line: 0, shape: Shape::Map(Vec::new()) };
    let spec = spec.map(|spec| spec.tree()).or((!needs_spec).then_some(&empty));
    fields.finish();
    let kind = kind?;
    let mut spec = report.place(spec?, &[]).fields()?;
    match kind.text()? {
        "Cluster" => cluster(&mut spec, name),
        "NodeGroup" => group(&mut spec, name),
        "NodeRule" => {
            let mut rule: NodeRuleSpec = manifest::read(&mut spec, &[])?;
            Some(Object::Member(rule.cluster.take().into_stored(), Declared::Rule(name?, rule.into_stored())))
        }
        "NodeOperation" => {
            let mut operation: NodeOperationSpec = manifest::read(&mut spec, &[])?;
            let cluster = operation.cluster.take().into_stored();
            Some(Object::Member(cluster, Declared::Operation(name?, Box::new(operation.into_stored()))))
        }
        kind @ ("HostGroup" | "Project") => fleet(&mut spec, kind, name, root),
        other => {
            let remedy = closest(other, KINDS)
                .map_or(format!("use {}", KINDS.join(", ")), |kind| format!("did you mean {kind}?"));
            kind.refuse(Kind::Malformed, format!("kind {} is unknown; {remedy}", quoted(other)));
            None
        }
    }
}

fn group(fields: &mut Fields<'_>, name: Option<Name>) -> Option<Object> {
    let mut written: NodeGroupSpec = manifest::read(fields, &[])?;
    let cluster = written.cluster.take().into_stored();
    let mut spec = written.finish(fields.place());
    let name = name?;
    if fields.place().field("role").is_none() {
        spec.role = blank_spec(&name).role;
    }
    Some(Object::Member(cluster, Declared::Group(name, Box::new(spec))))
}

fn cluster(fields: &mut Fields<'_>, name: Option<Name>) -> Option<Object> {
    let mut written: manifest::ClusterSpec = manifest::read(fields, &[])?;
    let kubeconfig = written.kubeconfig.take().into_stored();
    let context = written.context.take().into_stored();
    let uid = written.uid.take().into_stored();
    let project = written.project.take().into_stored().unwrap_or_else(Name::default_project);
    let spec = written.finish(fields.place());
    Some(Object::Cluster(ClusterObject { name: name?, kubeconfig, context, uid, project, spec }))
}

fn fleet(fields: &mut Fields<'_>, kind: &str, name: Option<Name>, root: &Place<'_>) -> Option<Object> {
    let name = name.map(|name| name.to_string());
    let (what, object) = if kind == "Project" {
        let ProjectSpec { description, config } = manifest::read(fields, &[])?;
        let description = description.into_stored().unwrap_or_default();
        ("project", FleetObject::Project(name.clone()?, description, config.into_stored()))
    } else {
        let HostGroupSpec { description, members } = manifest::read(fields, &[])?;
        let description = description.into_stored().unwrap_or_default();
        let members = members.into_stored().iter().map(ToString::to_string).collect();
        ("host group", FleetObject::HostGroup(name.clone()?, description, members))
    };
    check_name(what, &name?).map_err(|problem| root.refuse(problem.kind, problem.message)).ok()?;
    Some(Object::Fleet(object))
}

/// The line of a problem in the object that it is about, and its text with fields as files spell them.
pub fn in_file_words(object: &Tree, problem: &Problem) -> (usize, String) {
    let mut path = problem.path.clone();
    if path.first().is_some_and(|start| start == "..") {
        path.remove(0);
    } else {
        path.insert(0, "spec".into());
    }
    // Only the field's own name differs between the dialects; what follows it is the user's.
    for field in path.iter_mut().take(2) {
        if object.get(field).or_else(|| object.get("spec")?.get(field)).is_none() {
            *field = field.to_lower_camel_case();
        }
    }
    let subject = problem
        .owner
        .as_ref()
        .map(|owner| format!("{} {}: ", owner.object_kind(), owner.name()))
        .unwrap_or_default();
    let shown = path.iter().take(2).map(|part| part.escape_debug().to_string()).collect::<Vec<_>>().join(".");
    let field = if shown.is_empty() { shown } else { format!("{shown}: ") };
    (object.line_of(&path), format!("{subject}{field}{}", decode::camel_case_fields(&problem.message)))
}
