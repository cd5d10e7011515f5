//! The `tallybook` command.

fn main() -> std::process::ExitCode {
    tallybook_cli::run(std::env::args_os()).into()
}
