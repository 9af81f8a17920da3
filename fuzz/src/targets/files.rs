//! Files: encodings, YAML and JSON, the objects in them with their approvals, and Gardener's Shoots.

use nodeherd_core::model::name::Name;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::spec::Declared;
use nodeherd_wire::file::{self, Object, encode};
use nodeherd_wire::gardener;
use nodeherd_wire::tree::Tree;
use serde_json::Value;

use super::assert_storable;

pub fn run(bytes: &[u8]) -> bool {
    let (trees, faults) = file::parse(bytes);
    assert!(faults.iter().all(|fault| fault.line > 0), "{faults:?}");
    let (input, problems) = file::input(&trees, |_, _| Ok(None));
    for (index, problem) in &problems {
        index.map(|index| file::in_file_words(&trees[index], problem));
    }
    input.clusters.iter().for_each(|cluster| assert_storable(&cluster.spec));
    nodeherd_core::hosts::Fleet::default().declare(&input.fleet).ok();
    let sound: Vec<_> = trees.iter().filter_map(|tree| Some((tree, sound(tree)?))).collect();
    for (tree, object) in &sound {
        // The CLI checks a file, and then sends its objects to the server as JSON.
        assert_eq!(self::sound(&Tree::from(&tree.to_json())).as_ref(), Some(object));
        if let Object::Member(_, declared) = object {
            assert_exportable(declared);
        }
    }
    let has_shoot = trees.iter().any(|tree| tree.to_json()["kind"] == "Shoot");
    (has_shoot && shoot(bytes)) || !sound.is_empty()
}

fn sound(tree: &Tree) -> Option<Object> {
    let (object, problems) = file::decode(tree);
    object.filter(|_| problems.iter().all(|problem| problem.kind == Kind::Warning))
}

/// Writes an object as YAML, and reads that.
fn through_a_file(object: Value) -> Object {
    let text = encode::documents(&[object]).unwrap();
    let (trees, faults) = file::parse(text.as_bytes());
    assert!(faults.is_empty() && trees.len() == 1, "{faults:?} in\n{text}");
    sound(&trees[0]).unwrap_or_else(|| panic!("{:?} in\n{text}", file::decode(&trees[0]).1))
}

/// `export` prints what `apply` reads as the same.
fn assert_exportable(declared: &Declared) {
    let cluster = Name::default_project();
    let object = match declared {
        Declared::Group(name, spec) => {
            assert_storable(spec);
            encode::group(Some(&cluster), name, spec)
        }
        Declared::Rule(name, spec) => {
            assert_storable(spec);
            encode::rule(Some(&cluster), name, spec)
        }
        Declared::Operation(name, spec) => {
            assert_storable(spec);
            encode::operation(&cluster, name, spec)
        }
    };
    assert_eq!(through_a_file(object), Object::Member(Some(cluster), declared.clone()));
}

/// An import prints only groups that can be read.
fn shoot(bytes: &[u8]) -> bool {
    let options = gardener::Options { cloud: Some("cloud".into()), ..gardener::Options::default() };
    let Ok(imported) = gardener::import(bytes, &options) else { return false };
    for group in imported.items {
        through_a_file(group);
    }
    true
}
