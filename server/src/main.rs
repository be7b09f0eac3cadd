//! The `larder` command.

fn main() -> std::process::ExitCode {
    larder::command::main()
}
