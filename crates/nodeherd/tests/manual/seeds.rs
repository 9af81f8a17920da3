//! The fuzz targets, which are built apart, still compile and still reach their parsers.

use std::fs;

use nodeherd_lab::repo_root;

use crate::fuzz_targets::ALL;

#[test]
fn every_seed_is_taken_by_a_parser_of_its_target() {
    let dir = repo_root().join("fuzz/seeds");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), ALL.len(), "each target has one file of seeds");
    for (name, target) in ALL {
        for seed in fs::read_to_string(dir.join(format!("{name}.txt"))).unwrap().trim_end().split("\n%%\n") {
            assert!(target(seed.as_bytes()), "no parser of {name} takes:\n{seed}");
            // The fuzzer's first mutations, which must be refused without a panic.
            target(&seed.as_bytes()[..seed.len() / 2]);
        }
    }
}
