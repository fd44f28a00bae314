name: test
on: [push, pull_request]
permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The check of the public API needs the last release's commit.
          fetch-depth: 0
      # Ubuntu keeps user namespaces from ordinary programs, and the tests on two nodes need them.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo xtask test --install
      - run: cargo xtask outsider

  oldest-rust-and-other-systems:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.89 --profile minimal --target aarch64-apple-darwin
      - run: cargo +1.89 check --workspace
      - run: cargo +1.89 check --workspace --exclude hpc-benches --target aarch64-apple-darwin
