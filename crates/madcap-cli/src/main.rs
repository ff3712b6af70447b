use std::process::ExitCode;

fn main() -> ExitCode {
    madcap_cli::main(std::env::args_os().collect()).into()
}
