//! Files of objects: `Cluster`, `NodeGroup`, `NodeRule`, `NodeOperation`, `HostGroup` and `Project`, in YAML or JSON.

pub(crate) mod approvals;
pub mod encode;
mod object;
mod yaml;

use std::borrow::Borrow;

use nodeherd_core::encoding;
use nodeherd_core::input::{ClusterInput, Input, MemberInput};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::problem::{Kind, Located, Problem};
use nodeherd_core::model::text::closest;

use crate::decode::{Dialect, MAX_PROBLEMS, Report};
use crate::manifest::KINDS;
use crate::tree::{Shape, Tree};

pub use self::object::{ClusterObject, Object, decode, in_file_words};

/// The largest file, and the largest total of the files of one command.
pub const MAX_BYTES: usize = 8 << 20;

/// Something wrong with a file as text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// The line, from 1.
    pub line: usize,
    /// What is wrong and what to do.
    pub message: String,
}

/// Splits a file into objects. Empty documents are skipped, and lists of objects are unpacked.
pub fn parse(bytes: &[u8]) -> (Vec<Tree>, Vec<Fault>) {
    if bytes.len() > MAX_BYTES {
        let message = format!("the input is larger than the limit of {} MiB", MAX_BYTES >> 20);
        return (Vec::new(), vec![Fault { line: 1, message }]);
    }
    // Files joined with `cat` keep each one's byte-order mark.
    let (documents, faults) = yaml::parse(&encoding::text_of(bytes).replace("\n\u{feff}", "\n"));
    let objects = documents.into_iter().flat_map(|document| {
        let is_list = matches!(document.get("kind"), Some(Tree { shape: Shape::Scalar(kind, _), .. }) if kind == "List");
        match document.shape {
    Shape::List(items) => items,
    Shape::Map(entries) if is_list && entries.iter().any(|(key, _)| key == "items") => {
        let items = entries.into_iter().filter(|(key, _)| key == "items");
        items.flat_map(|(_, items)| if let Shape::List(items) = items.shape { items } else { vec![items] }).collect()
    }
    _ => vec![document],
}
});
    (objects.filter(|object| !object.is_null()).collect(), faults)
}

/// Whether a document or one of its items has, under a name in any case, an `apiVersion` like ours.
fn names_our_api(tree: &Tree) -> bool {
    let is_ours = |version: &str| {
        let group = version.split_once('/').map_or(version, |(group, _)| group);
        group.to_lowercase().contains("nodeherd") || closest(group, ["nodeherd.io"]).is_some()
    };
    match &tree.shape {
        Shape::Map(entries) => entries.iter().any(|(field, value)| match &value.shape {
            Shape::Scalar(text, _) => field.eq_ignore_ascii_case("apiVersion") && is_ours(text),
            _ => field.eq_ignore_ascii_case("items") && names_our_api(value),
        }),
        Shape::List(items) => items.iter().any(names_our_api),
        Shape::Null | Shape::Scalar(..) => false,
    }
}

/// Whether a document is plainly another tool's, such as a Kustomization or a chart's values. One that may be ours,
/// misspelt or cut short, is not. `is_beside_ours` says that its file has objects of ours too.
fn is_another_tools(document: &Tree, is_beside_ours: bool) -> bool {
    let text = |field| {
        if let Shape::Scalar(text, _) = &document.get(field)?.shape { Some(text.as_str()) } else { None }
    };
    let is_kind = |kinds: &[&str]| {
        text("kind").is_some_and(|kind| kinds.iter().any(|ours| ours.eq_ignore_ascii_case(kind)))
    };
    match text("apiVersion") {
        _ if names_our_api(document) || is_kind(&["NodeRule"]) => false,
        // Others have a `Cluster` and a `NodeGroup` too, each in a group of their own.
        Some(version) => {
            !is_kind(&KINDS) || version.split_once('/').is_some_and(|(group, _)| group.contains('.'))
        }
        None => {
            let has = |field| document.get(field).is_some();
            matches!(document.shape, Shape::Map(_))
                && !(is_beside_ours || is_kind(&KINDS) || has("metadata") || has("spec"))
        }
    }
}

/// Takes other tools' objects out of the documents of one file, and says how many they were.
pub fn pass_over_other_tools(documents: &mut Vec<Tree>) -> usize {
    let has_ours = documents.iter().any(names_our_api);
    documents.extract_if(.., |document| is_another_tools(document, has_ours)).count()
}

/// Reads objects, and checks all that needs no store and no cluster. `kubeconfig` supplies the
/// kubeconfig of the `Cluster` at an index.
pub fn input(
    objects: impl IntoIterator<Item = impl Borrow<Tree>>,
    mut kubeconfig: impl FnMut(usize, &ClusterObject) -> Result<Option<Secret>, String>,
) -> (Input, Vec<Located>) {
    let mut input = Input::default();
    let mut problems = Vec::new();
    let mut errors = 0;
    for (index, tree) in objects.into_iter().enumerate() {
        let tree = tree.borrow();
        // Past the limit, problems are only counted, so that a large input of rubbish costs little.
        if errors >= MAX_PROBLEMS {
            let (.., found) = object::decode_whole(tree, Report::brief(Dialect::File));
            errors += found.iter().filter(|problem| problem.is_error()).count();
            continue;
        }
        let (object, credentials, mut found) = object::decode_whole(tree, Report::new(Dialect::File));
        input.credentials.extend(credentials.into_iter().map(|credential| (index, credential)));
        let approvals = approvals::read(tree, &mut found);
        input.approvals.extend((!approvals.is_empty()).then_some((index, approvals)));
        match object {
            Some(Object::Member(cluster, declared)) => {
                input.members.push(MemberInput { index, cluster, declared });
            }
            Some(Object::Cluster(object)) => {
                let kubeconfig = kubeconfig(index, &object).unwrap_or_else(|fault| {
                    found.push(Problem::new(Kind::Malformed, fault).at(&["kubeconfig"]));
                    None
                });
                let ClusterObject { name, uid, project, spec, .. } = object;
                input.clusters.push(ClusterInput { index, name, kubeconfig, uid, project, spec });
            }
            Some(Object::Fleet(object)) => input.fleet.push((index, object)),
            None => {}
        }
        errors += found.iter().filter(|problem| problem.is_error()).count();
        problems.extend(found.into_iter().map(|problem| (Some(index), problem)));
    }
    let among = input.check();
    errors += among.iter().filter(|(_, problem)| problem.is_error()).count();
    problems.extend(among);
    if errors > MAX_PROBLEMS {
        problems.retain(|(_, problem)| problem.is_error());
        problems.truncate(MAX_PROBLEMS);
        let message = format!("these are the first {MAX_PROBLEMS} of at least {errors} problems");
        problems.push((None, Problem::new(Kind::Invalid, message)));
    }
    (input, problems)
}
