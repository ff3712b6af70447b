//! The source language, the messages and the objects, by small inputs with their expected output.

use madcap_amd_asm::metadata::Metadata;
use madcap_amd_asm::object::{Binding, Object, Visibility};
use madcap_amd_asm::{Options, assemble, disassemble, list, list_bytes};
use madcap_amd_isa::Target;
use madcap_ir::diagnostic::Source;

const KERNEL: &str = include_str!("sources/kernel.s");

fn options(gpu: &str) -> Options {
    Options::new(Target::new(gpu, "").unwrap())
}

fn object(gpu: &str, text: &str) -> Object {
    let outcome = assemble(Source::new("t.s", text.as_bytes()), &options(gpu));
    assert_eq!(outcome.diagnostics, []);
    outcome.output
}

fn code(gpu: &str, text: &str) -> String {
    object(gpu, text).sections[0].data.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn errors(gpu: &str, text: &str) -> String {
    let outcome = assemble(Source::new("t.s", text.as_bytes()), &options(gpu));
    assert!(outcome.failed(), "{text}");
    outcome.diagnostics.iter().map(|error| format!("{error}\n")).collect()
}

fn loaded(object: &Object) -> Vec<(String, &[u8])> {
    let sections = object.sections.iter().filter(|section| section.is_loaded());
    let mut all: Vec<_> =
        sections.map(|section| (String::from_utf8_lossy(&section.name).into_owned(), &section.data[..])).collect();
    all.sort();
    all
}

#[test]
fn multiply_adds_take_their_constant_in_the_order_of_mad() {
    assert_eq!(code("tahiti", "v_madmk_f32_e32 v1, v2, 64.0, v3"), "0207024000008042");
    assert_eq!(code("tonga", "v_madak_f16 v1, v2, v3, 64.0"), "0207024a00540000");
    assert!(
        errors("tonga", "v_madmk_f32 v1, v2, v3, 64.0")
            .contains("the order is: v_madmk_f32 vdst, src0, constant, vsrc2")
    );
}

#[test]
fn a_repeated_line_follows_its_symbols() {
    let repeated = "x = 1\ns_movk_i32 s0, x\ns_nop 1 ; same\nx = 2\ns_movk_i32 s0, x\ns_nop 1 ; same\n";
    assert_eq!(code("gfx900", repeated), "010000b0010080bf020000b0010080bf");
}

#[test]
fn what_is_missing_says_where_it_is() {
    let missing = errors("gfx942", "v_fma_legacy_f32 v1, v2, v3, v4");
    assert!(missing.contains("t.s:1:1: error: instruction not supported on this GPU"), "{missing}");
    assert!(missing.contains("but on gfx1030 to gfx1201"), "{missing}");
    let modifier = errors("gfx900", "global_load_dword v0, v[0:1], off dlc");
    assert!(modifier.contains("dlc modifier is not supported on this GPU"), "{modifier}");
    assert!(modifier.contains("has it on gfx1010 to gfx1153"), "{modifier}");
    assert!(errors("gfx900", "v_ad_f32 v0, v1, v2").contains("did you mean 'v_add_f32'?"));
}

#[test]
fn illegal_operands_are_refused() {
    for (gpu, line, message) in [
        ("gfx900", "v_add_f32_e64 v0, s1, s2", "constant bus"),
        ("gfx1030", "v_fma_f32 v0, 0x1234, 0x5678, v1", "only one unique literal"),
        ("gfx900", "s_load_dwordx4 s[2:5], s[0:1], 0", "alignment"),
        ("gfx90a", "v_add_f64 v[1:2], v[2:3], v[4:5]", "64 bit aligned"),
        ("gfx900", "buffer_load_dword v0, off, s[0:3], 0 offset:4096", "from 0 to 4095"),
        ("gfx1100", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v2, v2", "even and the other odd"),
        ("gfx900", "s_branch nowhere", "undefined label 'nowhere'"),
    ] {
        assert!(errors(gpu, line).contains(message), "{line}: {}", errors(gpu, line));
    }
}

#[test]
fn every_error_is_reported_with_its_way_through_macros() {
    let text = errors("gfx900", ".macro m r\n s_mov_b32 \\r, 0\n.endm\nm v1\nbogus\n");
    assert!(text.starts_with("t.s:2:12: error: invalid operand for instruction\n s_mov_b32 v1, 0\n"), "{text}");
    assert!(text.contains("note: in the macro called at t.s:4\nt.s:5:1: error: invalid instruction"), "{text}");
}

#[test]
fn runaway_input_gets_an_error() {
    for (text, message) in [
        (".macro m\nm\nm\n.endm\nm".to_owned(), "nested more than 100 deep"),
        (".rept 1 << 40\ns_nop 0\n.endr".to_owned(), "more than 1 GiB"),
        (".fill 1 << 40, 8, 0".to_owned(), "more than 1 GiB"),
        (format!(".long {}1", "(".repeat(100_000)), "nested more than 400 deep"),
        (format!(".long {}1", "1||1&&1==1+1|1*(".repeat(100)), "nested more than 400 deep"),
        (format!(".irp a, {}\n{}\n.endr", "x".repeat(100_000), "\\a".repeat(1000)), "add more than 64 MiB"),
        (".rept 1000000\nbogus\n.endr".to_owned(), "too many errors"),
        (format!(".long {}0", ".Lmissing,".repeat(20_000)), "too many errors"),
        (".bss\n.zero 1 << 41".to_owned(), "larger than 1 TiB"),
        (".set a, b\n.set b, a\n.long a".to_owned(), "defined by itself"),
        ("s_nop 0 /* open".to_owned(), "unterminated comment"),
        (".if 0\ns_nop 0".to_owned(), "has no '.endif'"),
    ] {
        assert!(errors("gfx900", &text).contains(message), "{message}");
    }
}

#[test]
fn a_flood_of_warnings_is_cut_short_and_is_no_error() {
    let outcome = assemble(Source::new("t.s", b".rept 5000\n.warning\n.endr\n.byte 7"), &options("gfx900"));
    assert!(!outcome.failed() && outcome.diagnostics.len() < 1100);
    assert_eq!(outcome.output.sections[0].data, [7]);
}

#[test]
fn zeros_are_counted_and_not_held() {
    let source = ".bss\n.long 0\n.zero 1 << 36\n.p2align 4\n.globl end\nend:\n.comm more, 1 << 36, 64";
    let original = object("gfx900", source);
    let again = object("gfx900", &disassemble(&Object::read(&original.to_relocatable().unwrap()).unwrap()));
    for object in [original, again] {
        let linked = Object::read(&object.link().unwrap()).unwrap();
        let value = |name: &[u8]| linked.symbols.iter().find(|symbol| symbol.name == name).unwrap().value;
        assert_eq!((value(b"end"), value(b"more")), ((1 << 36) + 16, (1 << 36) + 64));
        assert_eq!(linked.sections.last().unwrap().size(), (1 << 37) + 64);
    }
    for line in [".long 1", ".quad later", ".fill 2, 1, 7", "s_nop 0"] {
        assert!(errors("gfx900", &format!(".bss\n{line}")).starts_with("t.s:2:"), "{line}");
    }
    let mixed = object("gfx900", ".bss\n.zero 2\n.section .bss.x,\"aw\",@progbits\n.byte 7");
    assert_eq!(Object::read(&mixed.link().unwrap()).unwrap().sections.last().unwrap().data, [0, 0, 7]);
}

#[test]
fn macros_repetitions_and_expressions_give_their_values() {
    assert_eq!(code("gfx900", ".macro p a b=5\n.byte \\a, \\b\n.endm\np 1 + 2 4\np b=7, a=6\np 1"), "030406070105");
    assert_eq!(code("gfx900", ".irp x, 1 2\n.rept 2\n.byte \\x * 16\n.endr\n.endr"), "10102020");
    assert_eq!(code("gfx900", ".altmacro\n.macro p n\n.byte 0x\\n\n.endm\np %(3 * 4)"), "12");
    assert_eq!(code("gfx90a", ".byte 1 + 2 | 4, 3 > 2, end - ., .amdgcn.gfx_generation_stepping\nend:"), "07ff020a");
    assert_eq!(code("gfx900", "s_mov_b32 s0, later\n.set later, 5"), "ff0080be05000000");
}

#[test]
fn branches_avoid_the_distance_that_gfx10_1_mishandles() {
    let source = include_str!("sources/padding.s");
    assert!(code("gfx1010", source).starts_with("400082bf000080bf400084bf000080bf"));
    assert!(code("gfx1030", source).starts_with("3e0082bf3f0084bf"));
}

#[test]
fn a_file_as_people_save_it_gives_the_same_object() {
    for (gpu, source) in [("gfx1100", KERNEL), ("gfx906", include_str!("sources/macros.s"))] {
        for line_end in ["\r\n", "\r"] {
            let saved = format!("\u{FEFF}; größe\n{source}").replace('\n', line_end);
            assert_eq!(object(gpu, &saved).link().unwrap(), object(gpu, source).link().unwrap());
        }
    }
}

#[test]
fn linking_resolves_the_descriptor_and_exports_the_kernel() {
    let linked = Object::read(&object("gfx1100", KERNEL).link().unwrap()).unwrap();
    let address = |name: &str| {
        let symbol = linked.symbols.iter().find(|symbol| symbol.name == name.as_bytes()).unwrap();
        let madcap_amd_asm::object::Place::Section(section) = symbol.place else { panic!("{name} is not defined") };
        (symbol, linked.sections[section].address + symbol.value)
    };
    let (descriptor, start) = address("scale.kd");
    let distance = u64::from_le_bytes(*linked.descriptor_at(descriptor).unwrap()[16..].first_chunk().unwrap());
    assert_eq!(start.wrapping_add(distance), address("scale").1);
    let undefined = object("gfx900", "s_mov_b32 s0, missing@rel32@lo").link().unwrap_err();
    assert_eq!(undefined.message, "cannot link the reference to 'missing': it is not defined");
}

#[test]
fn objects_disassemble_to_source_that_gives_them_back() {
    let original = object("gfx1100", KERNEL);
    let linked = Object::read(&original.clone().link().unwrap()).unwrap();
    for read in [&Object::read(&original.to_relocatable().unwrap()).unwrap(), &linked] {
        let source = disassemble(read);
        assert!(source.contains(".amdhsa_kernel scale") && source.contains("s_cbranch_execz .L"), "{source}");
        assert_eq!(loaded(&Object::read(&object("gfx1100", &source).link().unwrap()).unwrap()), loaded(&linked));
    }
}

#[test]
fn a_disassembled_descriptor_keeps_its_binding_and_visibility() {
    for (attribute, binding) in [("", Binding::Local), (".globl k", Binding::Global)] {
        let source = format!(
            "{attribute}\nk: s_endpgm\n.rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 1\n.end_amdhsa_kernel"
        );
        let again = object("gfx900", &disassemble(&Object::read(&object("gfx900", &source).link().unwrap()).unwrap()));
        let descriptor = again.symbols.iter().find(|symbol| symbol.name == b"k.kd").unwrap();
        assert_eq!((descriptor.binding, descriptor.visibility), (binding, Visibility::Default));
    }
}

#[test]
fn listings_show_encodings_and_read_them_back() {
    let listing = list(Source::new("t.s", b"a: v_add_f32 v0, 0x3f000000, v1\ns_branch a"), &options("gfx900"), true);
    assert!(listing.output.contains("a:\n\tv_add_f32_e32 v0, 0.5, v1       ; encoding: [0xf0,0x02,0x00,0x02]\n"));
    assert!(listing.output.contains("[A,A,0x82,0xbf]"));
    let gfx6 = list_bytes(Source::new("t", b"0x02,0x07,0x02,0x3c # bfm\n"), &options("tahiti").target, false);
    assert_eq!(gfx6.output, "\t.text\n\tv_bfm_b32_e32 v1, v2, v3\n");
}

#[test]
fn bytes_that_were_an_instruction_may_later_start_a_longer_one() {
    let (scale, product) = ("0x00,0x00,0xac,0xd3,0x01,0x03,0x02,0x00", "0x00,0x08,0xad,0xd3,0x04,0x19,0x52,0x04");
    let text = format!("[{scale}] [{product}] [{scale},{product}] [{product}]");
    let listing = list_bytes(Source::new("t", text.as_bytes()), &options("gfx950").target, false).output;
    let names: Vec<_> = listing.lines().skip(1).filter_map(|line| line.split_whitespace().next()).collect();
    let plain = "v_mfma_f32_16x16x128_f8f6f4";
    assert_eq!(names, ["v_mfma_ld_scale_b32", plain, "v_mfma_scale_f32_16x16x128_f8f6f4", plain]);
}

#[test]
fn metadata_keeps_text_as_text() {
    let metadata = Metadata::map([
        (".type", "12".into()),
        ("odd", Metadata::List(vec!["a; \"b\"\n//".into(), "".into(), true.into()])),
    ]);
    let mut block = String::new();
    metadata.print(&mut block);
    let yaml = block.trim().trim_start_matches(".amdgpu_metadata").trim_end_matches("\t.end_amdgpu_metadata");
    assert_eq!(Metadata::from_yaml(yaml), Ok(metadata.clone()));
    assert_eq!(Metadata::from_message_pack(&metadata.to_message_pack()), Some(metadata));
}

#[test]
fn damaged_input_never_panics() {
    let mut rng = fastrand::Rng::with_seed(5);
    let (sources, original) = ([KERNEL, include_str!("sources/macros.s")], object("gfx1100", KERNEL));
    let files = [original.to_relocatable().unwrap(), original.link().unwrap()];
    let (mut refused, mut read) = (0, 0);
    for round in 0..1000 {
        let (mut text, mut file) = (sources[round % 2].as_bytes().to_vec(), files[round % 2].clone());
        for _ in 0..4 {
            let (to, from, at) = (rng.usize(..text.len()), rng.usize(..text.len()), rng.usize(..file.len()));
            (text[to], file[at]) = (text[from], rng.u8(..));
        }
        let outcome = assemble(Source::new("t.s", &text), &options(["gfx1100", "gfx906"][round % 2]));
        refused += usize::from(outcome.failed() || outcome.output.link().is_err());
        if let Some(object) =
            Object::read(&file).ok().filter(|object| object.sections.iter().all(|section| section.data.len() < 1 << 20))
        {
            read += usize::from(!disassemble(&object).is_empty());
            _ = object.link();
        }
    }
    assert!(refused > 500 && read > 500, "{refused} {read}");
}
