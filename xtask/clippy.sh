#!/bin/sh
# A RUSTC_WORKSPACE_WRAPPER that lints each crate as it is compiled. `cargo clippy` runs the same driver, but
# keeps nothing that a build can use, so every crate and dependency would be compiled twice.
exec clippy-driver "$@" -D warnings
