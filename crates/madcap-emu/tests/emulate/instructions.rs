//! One thread, one result.

use super::*;

#[test]
fn every_line_of_the_table_holds() {
    let lines = include_str!("instructions.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let wrong = lines.filter_map(|line| {
        let (code, wanted) = line.split_once(" => ").unwrap();
        let (register, bits) = wanted.split_once(' ').unwrap();
        let widen = match register {
            "%p0" => "selp.u64 %d0, 1, 0, %p0;",
            "%h0" => "cvt.u64.u16 %d0, %h0;",
            "%r0" => "cvt.u64.u32 %d0, %r0;",
            _ => "",
        };
        let text = ptx_module("", &format!("{code};\n{widen} st.u64 [%out], %d0;"));
        let got = run_ptx(&text, launch(1, &[0; 2])).map(|words| u64::from(words[1]) << 32 | u64::from(words[0]));
        (got != Ok(u64::from_str_radix(bits, 16).unwrap())).then(|| format!("{line}\n    gives {got:x?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn initialisers_hold_numbers_and_addresses() {
    let declarations = ".const .u32 table[][3] = {{1}, {4, 5}};\n.global .u64 pointer = generic(table) + 12;\n\
        .global .align 8 .u8 pieces[8] = {0xFF(pointer), 0xFF00(pointer), 0xFF0000(pointer), 0xFF000000(pointer), \
        0xFF00000000(pointer), 0xFF0000000000(pointer), 0xFF000000000000(pointer), 0xFF00000000000000(pointer)};";
    let body = "ld.global.u64 %d1, [pieces]; ld.global.u64 %d1, [%d1]; ld.u32 %r0, [%d1+4];";
    assert_eq!(results(1, declarations, body), Ok(vec![5]));
}

#[test]
fn a_comment_ends_at_any_kind_of_line_end() {
    for line_end in ["\r\n", "\r"] {
        let text = ptx_module("// größe", "// seven\nst.u32 [%out], 7;").replace('\n', line_end);
        assert_eq!(run_ptx(&text, launch(1, &[0])), Ok(vec![7]));
    }
}

#[test]
fn addresses_may_have_32_bits() {
    let text = ".version 6.0\n.target sm_52\n.address_size 32\n.shared .u32 s;\n.entry k(.param .u32 out) {\n.reg .b32 %r<3>;\n\
        ld.param.u32 %r0, [out]; cvta.shared.u32 %r1, s; st.u32 [%r1], 7; ld.shared.u32 %r2, [s]; st.global.u32 [%r0+4], %r2; }";
    assert_eq!(run_ptx(text, launch(1, &[1, 2])), Ok(vec![1, 7]));
}

#[test]
fn printf_reads_its_values_from_the_stack() {
    let declarations =
        ".extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 v);\n.global .b8 text[4] = {37, 100, 10};";
    let body = ".local .u32 value; st.local.u32 [value], %t; cvta.local.u64 %d1, value; cvta.global.u64 %d2, text;\n\
        call (%r0), vprintf, (%d2, %d1);";
    let mut run = launch(3, &[]);
    madcap_emu::ptx::run(Source::new("k.ptx", ptx_module(declarations, body).as_bytes()), &mut run).unwrap();
    assert_eq!(run.printed, b"0\n1\n2\n");
}

#[test]
fn a_file_as_people_save_it_runs_the_same() {
    let text = ptx_module("// naïve\n/* 日本語 */", "st.u32 [%out], 3;").replace('\n', "\r\n");
    assert_eq!(run_ptx(&format!("\u{FEFF}{text}\0"), launch(1, &[0])), Ok(vec![3]));
}

/// Drops, repeats and swaps tokens of valid programs. Any outcome but a panic or a hang will do.
#[test]
fn damaged_text_never_panics() {
    let mut rng = fastrand::Rng::with_seed(1);
    let lines: Vec<_> =
        include_str!("instructions.txt").lines().filter_map(|line| Some(line.split_once(" => ")?.0)).collect();
    let texts: Vec<_> = lines.into_iter().chain(threads::MATRIX_SAMPLES.iter().copied()).collect();
    let split = |text: &'static str| {
        text.split_inclusive([' ', '.', ',', ';'])
            .flat_map(|piece| [&piece[..piece.len() - 1], &piece[piece.len() - 1..]])
    };
    let all: Vec<_> = texts.iter().flat_map(|text| split(text)).collect();

    let survives = |_: &usize| {
        let mut pieces: Vec<_> = split(texts[rng.usize(..texts.len())]).collect();
        for _ in 0..rng.u32(1..3) {
            let (at, other) = (rng.usize(..pieces.len()), all[rng.usize(..all.len())]);
            let is_like = |piece: &&str| {
                piece.starts_with(|c: char| c.is_alphabetic()) && piece.ends_with(|c: char| c.is_numeric())
            };
            let like = (0..50).map(|_| all[rng.usize(..all.len())]).find(is_like).filter(|_| is_like(&pieces[at]));
            pieces[at] = like.unwrap_or(other);
        }
        let body = format!("{};", pieces.concat());
        std::panic::catch_unwind(|| run_ptx(&ptx_module("", &body), launch(32, &[0; 64]))).expect(&body).is_ok()
    };
    assert!((0..4000).filter(survives).count() > 80);
}
