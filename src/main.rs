//! The `midplane` command.

mod apps;
mod cli;

#[global_allocator]
static ALLOCATOR: midplane::host::Allocator = midplane::host::Allocator;

fn main() -> std::process::ExitCode {
    cli::main()
}
