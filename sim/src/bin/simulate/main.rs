//! The cluster simulator's command line. Start it with `sim/run`.

#[cfg(madsim)]
mod command;
#[cfg(madsim)]
mod scale;

use std::process::ExitCode;

#[cfg(madsim)]
fn main() -> ExitCode {
    command::main()
}

#[cfg(not(madsim))]
fn main() -> ExitCode {
    eprintln!("this build lacks `--cfg madsim`; start the simulator with sim/run");
    ExitCode::FAILURE
}
