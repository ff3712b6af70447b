use std::process::ExitCode;

mod heap;

fn main() -> ExitCode {
    heap::prefer_huge_pages();
    madcap_cli::main(std::env::args_os().collect()).into()
}
