#!/bin/sh
# Stands in for rustdoc, and writes the JSON that cargo-semver-checks reads, as that tool would.
# Set for cargo itself, RUSTC_BOOTSTRAP would rebuild most dependencies.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format=json \
    --document-private-items --document-hidden-items --cap-lints=allow
