//! The `rankproof` command.

fn main() -> std::process::ExitCode {
    rankproof::main()
}
