//! What `nodeherd generate` makes, and the pages that are generated.

use std::{env, fs};

use nodeherd_lab::repo_root;

use crate::common::{Nodeherd, assert_says};
use crate::fields;

#[track_caller]
fn assert_current(page: &str, text: &str) {
    let path = repo_root().join(page);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, text).unwrap();
    }
    let is_current = fs::read_to_string(path).is_ok_and(|kept| kept == text);
    assert!(is_current, "{page} is out of date; run this test with UPDATE_DOCS=1");
}

#[test]
fn the_reference_of_commands_is_current() {
    let reference = Nodeherd::new().ok(&["generate", "reference"]);
    assert_says(&reference, &["## nodegroup resize", "`-f, --filename <FILE>`", "`NODEHERD_DATA_DIR`"]);
    assert_current("docs/cli.md", &reference);
}

#[test]
fn the_reference_of_fields_is_current() {
    let reference = fields::reference();
    assert_says(&reference, &["## NodeGroup", "| `maxSurge` |", "## bootVolume"]);
    assert_current("docs/fields.md", &reference);
}

#[test]
fn the_charts_crds_are_current() {
    assert_current("deploy/chart/files/crds.yaml", &Nodeherd::new().ok(&["generate", "crds"]));
}

#[test]
fn man_pages_and_completions_name_nested_commands_and_nothing_of_the_environment() {
    let user = Nodeherd::new().env("NODEHERD_SERVER", "https://private.example.com");
    user.ok(&["generate", "man", "new/man1"]);
    let mut texts =
        vec![fs::read_to_string(user.dir().join("new/man1/nodeherd-nodegroup-resize.1")).unwrap()];
    texts.extend(["bash", "zsh", "fish"].map(|shell| user.ok(&["generate", "completions", shell])));
    for text in texts.iter().map(|text| text.replace('\\', "")) {
        assert!(text.contains("nodes-to-remove") && !text.contains("private.example.com"), "{text:.300}");
    }
    user.write("file", "");
    assert_says(&user.fails(&["generate", "man", "file"]), &["cannot write to file"]);
}
