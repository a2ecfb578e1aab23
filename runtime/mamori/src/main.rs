//! The `mamori` command.

fn main() -> std::process::ExitCode {
    mamori::cli::main()
}
