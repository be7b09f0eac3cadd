//! The whole cluster under madsim. `docs/testing.md` describes the simulator.

#![cfg(madsim)]

mod checker;
mod regressions;
mod scenarios;
mod seeds;
