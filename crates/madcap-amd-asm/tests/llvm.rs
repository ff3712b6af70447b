//! Compares with `llvm-mc-22` and `ld.lld-22`, and fails without them: `cargo test -p madcap-amd-asm --test llvm`.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use madcap_amd_asm::object::Object;
use madcap_amd_asm::{Options, assemble};
use madcap_amd_isa::Target;
use madcap_ir::diagnostic::Source;

/// What a tool prints.
fn run(folder: &Path, command: &str) -> String {
    let mut words = command.split_whitespace();
    let output = Command::new(words.next().unwrap())
        .args(words)
        .current_dir(folder)
        .output()
        .unwrap_or_else(|error| panic!("{command}: {error}"));
    assert!(
        output.status.success(),
        "{command}: {}",
        String::from_utf8_lossy(&output.stderr[..output.stderr.len().min(6000)])
    );
    String::from_utf8(output.stdout).unwrap()
}

fn llvm_object(folder: &Path, source: &str, target: &Target) -> Object {
    fs::write(folder.join("in.s"), source).unwrap();
    run(folder, &format!("llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu={target} -filetype=obj in.s -o llvm.o"));
    Object::read(&fs::read(folder.join("llvm.o")).unwrap()).unwrap()
}

#[test]
fn every_row_has_llvms_encoding() {
    let folder = tempfile::tempdir().unwrap();
    let mut faults = Vec::new();
    for (target, features) in common::targets() {
        let instructions = common::instructions(&target, 4);
        let lines =
            instructions.iter().enumerate().map(|(index, inst)| format!("line{index}: {}\n", inst.display(&target)));
        fs::write(folder.path().join("in.s"), lines.collect::<String>()).unwrap();
        let flags = ["-triple=amdgcn".to_owned(), format!("-mcpu={target}"), format!("-mattr={features}")];
        let output = Command::new("llvm-mc-22")
            .args(flags)
            .args(["-show-encoding", "in.s"])
            .current_dir(&folder)
            .output()
            .unwrap();
        let listing = format!("\n{}", String::from_utf8(output.stdout).unwrap());
        assert_eq!(listing.matches("\nline").count(), instructions.len(), "{target}");
        for (inst, theirs) in instructions.iter().zip(listing.split("\nline").skip(1)) {
            let mut ours = Vec::new();
            inst.encode(&target, &mut ours);
            let ours = ours.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(",");
            if !theirs.contains(&format!("[{ours}]")) {
                faults.push(format!(
                    "{target}: {} is {ours}, not {:?}",
                    inst.display(&target),
                    theirs.split_once("encoding: ").map(|parts| parts.1)
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn sources_give_llvms_objects_and_link_as_lld_does() {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir("tests/sources").unwrap() {
        let source = fs::read_to_string(entry.unwrap().path()).unwrap();
        let target = Target::new(source.lines().next().unwrap().trim_start_matches("; gpu: "), "").unwrap();
        let theirs = llvm_object(folder.path(), &source, &target);
        let ours = assemble(Source::new("in.s", source.as_bytes()), &Options::new(target));
        assert_eq!(ours.diagnostics, []);
        for section in theirs.sections.iter().filter(|section| section.is_loaded()) {
            let same = ours.output.sections.iter().find(|own| own.name == section.name).unwrap();
            assert_eq!(same.data, section.data, "{}", String::from_utf8_lossy(&section.name));
        }
        fs::write(folder.path().join("ours.o"), ours.output.to_relocatable().unwrap()).unwrap();
        fs::write(folder.path().join("ours.so"), ours.output.link().unwrap()).unwrap();
        run(folder.path(), "ld.lld-22 -shared llvm.o -o llvm.so");
        run(folder.path(), "ld.lld-22 -shared ours.o -o mixed.so");
        // Without the numbers of entries, which follow an order that does not matter, and what is not loaded.
        let summary = |file: &str| {
            let text = run(
                folder.path(),
                &format!("llvm-readelf-22 --file-header --segments --dynamic --notes --dyn-syms {file}"),
            );
            let lines = text.lines().filter(|line| {
                !line.contains("section header") && !line.contains("Section header") && !line.contains("None")
            });
            let mut lines: Vec<_> = lines
                .map(|line| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).to_owned())
                .collect();
            lines.sort();
            lines
        };
        assert_eq!(summary("ours.so"), summary("llvm.so"));
        assert_eq!(summary("mixed.so"), summary("llvm.so"));
    }
}
