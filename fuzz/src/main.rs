//! The libFuzzer program. `FUZZ_TARGET` names which of [`targets::ALL`] it runs.
#![no_main]

mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    targets::ALL.iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names no target").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(bytes);
});
