//! Builds and runs the tests that need `--cfg madsim`, so that a plain `cargo test` covers them.

#![cfg(not(madsim))]

use std::process::Command;

#[test]
fn simulations() {
    let status = Command::new(env!("CARGO"))
        .args(["test", "--locked", "--package", env!("CARGO_PKG_NAME")])
        .args(["--lib", "--tests", "--no-fail-fast"])
        // The same build as `sim/run` uses.
        .args(["--profile", "simulation", "--target-dir"])
        .arg(concat!(env!("CARGO_TARGET_TMPDIR"), "/madsim"))
        .env("CARGO_ENCODED_RUSTFLAGS", "--cfg=madsim")
        .status()
        .unwrap();
    assert!(status.success());
}
