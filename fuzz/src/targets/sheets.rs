//! Inventories, as CSV.

use nodeherd_core::edit;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::spec::{Declared, RuleSpec};
use nodeherd_wire::inventory::{self, Options};
use nodeherd_wire::v1::RuleBody;

use super::{NOW, assert_storable};

pub fn run(bytes: &[u8]) -> bool {
    let with_flags = Options {
        node_column: Some("Server".into()),
        prefix: "example.com".into(),
        annotate: vec!["Owner".into()],
        skip: vec!["Notes".into()],
        rename: vec![("Asset tag".into(), "asset".into())],
    };
    [read(bytes, &Options::default()), read(bytes, &with_flags)].contains(&true)
}

/// What is imported can be stored, and the sheet that is exported from it imports as the same.
fn read(bytes: &[u8], options: &Options) -> bool {
    let Ok(per_node) = inventory::read(bytes, options) else { return false };
    let spec = RuleSpec { per_node: per_node.clone(), ..RuleSpec::default() };
    assert_storable(&spec);
    let name: Name = "inventory".parse().unwrap();
    let mut state = super::cluster();
    edit::declare(&mut state, &[Declared::Rule(name.clone(), spec)], |_| false, NOW);
    let sheet = inventory::write([], &[RuleBody::new(&state, &state.rules[&name])]).unwrap();
    let text = String::from_utf8_lossy(&sheet);
    assert_eq!(inventory::read(&sheet, &Options::default()), Ok(per_node), "from {text:?}");
    true
}
