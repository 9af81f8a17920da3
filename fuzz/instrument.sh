#!/bin/sh
# A RUSTC_WRAPPER that adds libFuzzer's coverage counters, on a stable toolchain. Only our crates and the format
# crates under them get the counters, so that the fuzzer is not rewarded for exploring other code.
case "${CARGO_CRATE_NAME:-}" in
    nodeherd_* | *saphyr* | granit_parser | json_patch | jsonptr | serde_json)
        exec "$@" -Cpasses=sancov-module -Ccodegen-units=1 \
            -Cllvm-args=-sanitizer-coverage-level=4 \
            -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
            -Cllvm-args=-sanitizer-coverage-pc-table \
            -Cllvm-args=-sanitizer-coverage-trace-compares
        ;;
    *) exec "$@" ;;
esac
