//! The `midplane` command.

mod apps;
mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
