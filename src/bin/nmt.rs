//! The `nmt` command. It does not run on nmt, so the `NMT_*` variables of a shell leave it alone.

fn main() -> std::process::ExitCode {
    nmt_cli::main()
}
