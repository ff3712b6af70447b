//! `madcap compile`, `madcap llc` and `madcap gpus`, as a user runs them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const SAXPY: &str = include_str!("../../../examples/saxpy.ll");

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saxpy.ll"), SAXPY).unwrap();
    folder
}

/// Standard input is `saxpy.ll`.
fn run_as(program: &Path, folder: &Path, arguments: &str) -> Output {
    let input = fs::File::open(folder.join("saxpy.ll")).unwrap();
    Command::new(program).args(arguments.split_whitespace()).current_dir(folder).stdin(input).output().unwrap()
}

fn run(folder: &Path, arguments: &str) -> Output {
    run_as(Path::new(env!("CARGO_BIN_EXE_madcap")), folder, arguments)
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

#[test]
fn both_commands_write_the_same_code_under_their_default_names() {
    let folder = folder();
    assert!(run(folder.path(), "compile saxpy.ll --gpu sm_80").status.success());
    assert!(run(folder.path(), "llc saxpy.ll --mcpu sm_80 -O3").status.success());
    let ptx = fs::read_to_string(folder.path().join("saxpy.ptx")).unwrap();
    assert!(ptx.contains(".target sm_80") && ptx.contains("fma.rn.f32"), "{ptx}");
    assert_eq!(fs::read_to_string(folder.path().join("saxpy.s")).unwrap(), ptx);
    assert_eq!(text(&run(folder.path(), "llc -mcpu=sm_80").stdout), ptx);
}

#[test]
fn flags_reach_the_code() {
    let folder = folder();
    for (arguments, wanted) in [
        ("compile - --gpu sm_80 --fp-contract off", "mul.rn.f32"),
        ("compile - --gpu sm_80 --features +no-fma,+ptx83", ".version 8.3"),
        ("compile - --gpu sm_80 -O0", "mul.lo.s32"),
        ("llc -march=nvptx -mcpu=sm_90a", ".version 8.0\n.target sm_90a\n.address_size 32"),
        ("llc -march=ptx64 -mattr=+ptx20,+sm20", "mad.rn.f32"),
        ("llc -denormal-fp-math-f32=preserve-sign", "fma.rn.ftz.f32"),
        ("gpus", "sm_121f"),
    ] {
        assert!(text(&run(folder.path(), arguments).stdout).contains(wanted), "{arguments}");
    }
    let traced = run(folder.path(), "compile - --gpu sm_80 --print-after select --time-passes");
    assert!(text(&traced.stderr).starts_with("; after select\nfunction @saxpy"));
    assert!(text(&traced.stderr).ends_with("100.0%  total\n"));
}

#[test]
fn a_failure_exits_with_1_and_leaves_the_output_alone() {
    let folder = folder();
    fs::write(folder.path().join("bad.ll"), SAXPY.replace("fmul", "fmull")).unwrap();
    fs::write(folder.path().join("out"), "earlier").unwrap();
    for (arguments, wanted) in [
        ("compile bad.ll --gpu sm_80 -o out", "bad.ll:19:14: error: unknown instruction 'fmull'\n  %product = fmull"),
        ("compile missing.ll --gpu sm_80 -o out", "cannot read 'missing.ll'"),
        ("compile saxpy.ll --gpu sm_80 --features +nofma -o out", "did you mean 'no-fma'?"),
        ("compile saxpy.ll --gpu sm_80 --print-after selct -o out", "did you mean 'select'?"),
        ("compile saxpy.ll --gup sm_80 -o out", "--gpu"),
        ("llc saxpy.ll -O7 -o out", "'-O' takes one of 0, 1, 2, 3"),
        ("llc saxpy.ll -filetype=obj -o out", "PTX is text"),
        ("llc saxpy.ll -mtriple=x86_64-linux -o out", "cannot compile code for 'x86_64-linux'"),
    ] {
        let done = run(folder.path(), arguments);
        assert_eq!(done.status.code(), Some(1), "{arguments}");
        assert!(text(&done.stderr).contains(wanted), "{arguments}: {}", text(&done.stderr));
        assert_eq!(fs::read_to_string(folder.path().join("out")).unwrap(), "earlier");
    }
}

#[cfg(unix)]
#[test]
fn a_link_named_llc_is_llc() {
    let folder = folder();
    let link = folder.path().join("llc-22");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_madcap"), &link).unwrap();
    assert!(text(&run_as(&link, folder.path(), "-mcpu sm_75").stdout).contains(".target sm_75"));
}

#[test]
fn links_a_library_on_several_threads() {
    let folder = folder();
    fs::write(folder.path().join("lib.bc"), include_bytes!("../../madcap/tests/bitcode/library.19.bc")).unwrap();
    let module = "declare i32 @scaled(i32)\ndefine i32 @f() { %y = call i32 @scaled(i32 7) ret i32 %y }";
    fs::write(folder.path().join("f.ll"), module).unwrap();
    let ptx = run(folder.path(), "compile f.ll --gpu sm_80 --link lib.bc -j 2 -o -").stdout;
    assert!(text(&ptx).contains(", 35;"), "{}", text(&ptx));
    let missing = run(folder.path(), "compile f.ll --gpu sm_80 --link none.bc");
    assert!(text(&missing.stderr).starts_with("error: cannot read 'none.bc'"));
}

#[test]
fn the_report_is_text_or_json() {
    let folder = folder();
    let plain = run(folder.path(), "compile saxpy.ll --gpu sm_80 --report");
    assert!(plain.stdout.is_empty() && text(&plain.stderr).contains("  float  fma.rn.f32\n"), "{plain:?}");
    let json = run(folder.path(), "compile saxpy.ll --gpu sm_80 --fp-contract=portable --report=json");
    let report: serde_json::Value = serde_json::from_slice(&json.stdout).unwrap();
    let kernel = &report["functions"][0];
    let instructions: Vec<_> =
        kernel["multiply_adds"].as_array().unwrap().iter().map(|found| &found["instruction"]).collect();
    assert_eq!(kernel["name"], "saxpy");
    assert_eq!(instructions, ["mad.lo.s32", "fma.rn.f32"]);
}
