//! `madcap mc`, `madcap disasm`, and `madcap compile` on assembly.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

fn madcap(folder: &Path, arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_madcap")).args(arguments.split(' ')).current_dir(folder).output().unwrap()
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

#[test]
fn mc_finds_includes_and_takes_definitions() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("inc")).unwrap();
    fs::write(folder.path().join("inc/a.inc"), "s_sleep N\n").unwrap();
    fs::write(folder.path().join("k.s"), ".include \"a.inc\"\n").unwrap();
    let output = madcap(folder.path(), "mc -triple amdgcn -mcpu=tonga -Iinc --defsym N=0x10 -show-encoding k.s");
    assert_eq!(text(output.stdout), "\t.text\n\ts_sleep 16                      ; encoding: [0x10,0x00,0x8e,0xbf]\n");
    assert!(output.status.success());
}

#[test]
fn an_error_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.s"), ".include \"k.s\"\n").unwrap();
    let output = madcap(folder.path(), "mc -mcpu=gfx900 -filetype=obj k.s -o k.o");
    assert_eq!(output.status.code(), Some(1));
    assert!(
        text(output.stderr).starts_with("k.s:1:1: error: macros, repetitions and includes are nested more than 100")
    );
    assert!(!folder.path().join("k.o").exists());
    assert!(text(madcap(folder.path(), "mc -mcpu=gfx90 k.s").stderr).contains("did you mean 'gfx900'?"));
}

#[test]
fn compile_links_what_disasm_gives_back() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.s"), ".globl f\nf:\n1: s_cbranch_scc0 1b\ns_endpgm\n").unwrap();
    for command in ["compile k.s --gpu gfx942", "disasm k.hsaco -o again.s", "compile again.s --gpu gfx942"] {
        let output = madcap(folder.path(), command);
        assert!(output.status.success(), "{command}: {}", text(output.stderr));
    }
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    assert_eq!(read("k.hsaco"), read("again.hsaco"));
}

#[test]
fn a_capital_extension_is_assembly_unless_it_needs_the_preprocessor() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plain.S"), "s_nop 3\n").unwrap();
    fs::write(folder.path().join("k.S"), "#if 0\ns_nop 3\n#endif\n").unwrap();
    assert_eq!(
        text(madcap(folder.path(), "compile plain.S --gpu gfx900 --emit asm -o -").stdout),
        "\t.text\n\ts_nop 3\n"
    );
    assert!(
        text(madcap(folder.path(), "compile k.S --gpu gfx900").stderr)
            .starts_with("error: 'k.S' needs the C preprocessor")
    );
}
