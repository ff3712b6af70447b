//! Whatever goes wrong while a command writes, it leaves no partial output.

#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

const MADCAP: &str = env!("CARGO_BIN_EXE_madcap");
/// Each makes more than a kilobyte.
const WRITERS: [&str; 5] = [
    "compile k.ll --gpu gfx900 -o",
    "compile k.s --gpu gfx900 -o",
    "llc k.ll -mcpu=gfx900 -o",
    "mc k.s -mcpu=gfx900 -filetype=obj -o",
    "disasm k.hsaco -o",
];
const RUN: &str = "run k.hsaco --grid 1 --block 1 i32:1 f32:2 small.npy large.npy";

fn npy(floats: usize) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({floats},), }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), &1f32.to_le_bytes().repeat(floats)].concat()
}

/// Runs madcap after some shell commands.
fn command(folder: &Path, before: &str, arguments: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{before} exec \"$0\" {arguments}"), MADCAP]).current_dir(folder);
    command
}

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write("k.ll", include_bytes!("../../../examples/saxpy-amd.ll"));
    write("k.s", b".fill 100000, 4, 7");
    write("small.npy", &npy(1));
    write("large.npy", &npy(1000));
    assert!(command(folder.path(), "", "compile k.ll --gpu gfx900").status().unwrap().success());
    fs::create_dir(folder.path().join("out")).unwrap();
    write("out/file", b"earlier");
    folder
}

fn outputs(folder: &Path) -> BTreeMap<std::ffi::OsString, Vec<u8>> {
    let entries = folder.join("out").read_dir().unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn a_write_that_is_cut_short_changes_nothing() {
    let folder = folder();
    let before = outputs(folder.path());
    for arguments in WRITERS.map(|writer| format!("{writer} out/file")).into_iter().chain([format!("{RUN} --out out")])
    {
        // With its signal ignored, the limit acts as a full disk. Otherwise it kills in the middle of the write.
        let full = command(folder.path(), "trap '' XFSZ; ulimit -f 1;", &arguments).output().unwrap();
        assert_eq!(full.status.code(), Some(1), "{arguments}");
        assert!(full.stderr.starts_with(b"error: cannot write 'out/"), "{full:?}");
        let killed = command(folder.path(), "ulimit -c 0; ulimit -f 1;", &arguments).output().unwrap();
        assert_eq!(killed.status.code(), None, "{arguments}");
        assert_eq!(outputs(folder.path()), before, "{arguments}");
    }
}

#[test]
fn a_full_device_or_a_closed_pipe_is_an_error() {
    let folder = folder();
    let printers = [RUN, "gpus", "--help", "--version", "llc -help", "mc -mcpu=help"].map(str::to_owned);
    for arguments in WRITERS.map(|writer| format!("{writer} -")).into_iter().chain(printers) {
        let (full, closed) = (fs::File::create("/dev/full").unwrap(), std::io::pipe().unwrap().1);
        for stdout in [Stdio::from(full), closed.into()] {
            let done = command(folder.path(), "", &arguments).stdout(stdout).output().unwrap();
            assert_eq!(done.status.code(), Some(1), "{arguments}");
            assert!(done.stderr.starts_with(b"error: cannot write to standard output"), "{done:?}");
        }
    }
    let unheard = command(folder.path(), "", "compile k.s --gpu gfx900 -o /dev/full 2>/dev/full").status().unwrap();
    assert_eq!(unheard.code(), Some(1));
}

#[test]
fn an_input_past_the_limit_is_not_read() {
    let folder = folder();
    fs::File::create(folder.path().join("huge")).unwrap().set_len((1 << 30) + 1).unwrap();
    for arguments in ["compile huge --gpu sm_80", "mc huge", "disasm huge", "run huge --grid 1 --block 1"] {
        let done = command(folder.path(), "", arguments).output().unwrap();
        assert_eq!(done.stderr, b"error: 'huge' is larger than the limit of 1 GiB\n");
    }
}
