//! The instruction that each kind of `amdgcn` intrinsic becomes. `amd_intrinsics.txt` has the cases.

use madcap::{Emit, Options, Source};

/// A function that passes its parameters, and the constants, to the intrinsic.
fn caller(declaration: &str) -> String {
    let (head, args) = declaration.strip_suffix(')').and_then(|rest| rest.split_once(" @")).expect("a declaration");
    let (name, args) = args.split_once('(').expect("arguments");
    let is_constant = |arg: &str| {
        arg.ends_with("true")
            || arg.ends_with("false")
            || arg.rsplit(' ').next().is_some_and(|last| last.parse::<f64>().is_ok())
    };
    let named: Vec<_> =
        args.split(", ").zip(0..).map(|(arg, index)| (is_constant(arg), arg, format!("{arg} %a{index}"))).collect();
    let params: Vec<_> =
        named.iter().filter(|(is_constant, ..)| !is_constant).map(|(.., param)| param.as_str()).collect();
    let passed: Vec<_> = named
        .iter()
        .map(|(is_constant, arg, param)| if *is_constant { arg.to_string() } else { param.replace(" inreg", "") })
        .collect();
    let (assigned, returned) = if head == "void" { ("", "") } else { ("%r = ", "%r") };
    format!(
        "define {head} @f({}) {{\n{assigned}call {head} @llvm.amdgcn.{name}({})\nret {head} {returned}\n}}",
        params.join(", "),
        passed.join(", ")
    )
}

#[test]
fn each_intrinsic_is_its_instruction() {
    let lines: Vec<_> = include_str!("amd_intrinsics.txt").lines().filter(|line| !line.starts_with('#')).collect();
    assert!(lines.len() > 100);
    for &[case, wanted] in lines.as_chunks().0 {
        let (gpu, declaration) = case.split_once(' ').expect("a GPU");
        let (ir, options) = (caller(declaration), Options::loadable(gpu));
        let compile = |options| {
            madcap::compile(Source::new("f.ll", ir.as_bytes()), options)
                .unwrap_or_else(|error| panic!("{case}: {error}"))
        };
        compile(&options);
        let listing = String::from_utf8(compile(&Options { emit: Emit::Listing, ..options.clone() })).unwrap();
        let matches = |line: &str| {
            let (mut got, mut wanted) = (line.split_whitespace(), wanted.split_whitespace());
            wanted.all(|word| got.next().is_some_and(|got| got == word || word == "_,")) && got.next().is_none()
        };
        assert!(listing.lines().any(matches), "{case}: no '{}' in\n{listing}", wanted.trim());
    }
}
