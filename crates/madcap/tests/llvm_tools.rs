//! Checks the readers against LLVM's writers and against real device libraries.
//!
//! Needs `llvm-as`, `llvm-dis` and `llvm-nm` of each of [`VERSIONS`] on the path, and the paths of `libdevice.10.bc` and
//! `ocml.bc` in `LIBDEVICE` and `OCML`.

#[path = "common/cases.rs"]
#[expect(dead_code, reason = "this compares code, not listings")]
mod cases;

use std::io::{Seek, Write};
use std::process::Command;

use madcap::run::{Argument, Buffer, Launch, Run};
use madcap::{Compiler, Options, Source};

const VERSIONS: [u32; 4] = [13, 16, 19, 22];

/// What a tool makes of some input, unless it refuses that.
fn through(tool: &str, arguments: &[&str], input: &[u8]) -> Option<Vec<u8>> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    let done = Command::new(tool).args(arguments).stdin(file).output().unwrap_or_else(|_| panic!("no {tool}"));
    done.status.success().then_some(done.stdout)
}

/// Where `llvm-as` changes a module, by filling in alignments or upgrading it, its text is what `llvm-dis` gives back.
#[test]
fn bitcode_gives_the_same_code_as_its_text() {
    for version in VERSIONS {
        let mut compared = 0;
        for case in cases::all() {
            let Some(bitcode) = through(&format!("llvm-as-{version}"), &["-o", "-"], &case.text) else { continue };
            let text = through(&format!("llvm-dis-{version}"), &[], &bitcode).unwrap();
            let code = |input| madcap::compile(Source::new("in", input), &case.options).map_err(|error| error.message);
            assert!([code(&case.text), code(&text)].contains(&code(&bitcode)), "{} from LLVM {version}", case.name());
            compared += 1;
        }
        assert!(compared > 0, "LLVM {version} read nothing");
    }
}

fn library(variable: &str) -> Vec<u8> {
    std::fs::read(std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"))).unwrap()
}

fn linked(options: Options, library: &[u8]) -> Compiler {
    let mut compiler = Compiler::with_options(options).unwrap();
    compiler.link("library", library.into()).map(|()| compiler).unwrap()
}

const LIBRARIES: [(&str, &str, &[&str]); 2] =
    [("LIBDEVICE", "__nv_", &["sm_80", "sm_100"]), ("OCML", "__ocml_", &["gfx803", "gfx942", "gfx1100", "gfx1201"])];

#[test]
fn every_function_of_a_library_compiles() {
    let mut errors = Vec::new();
    for (variable, prefix, gpus) in LIBRARIES {
        let library = library(variable);
        let names = through("llvm-nm-22", &["--defined-only", "--extern-only", "-j", "-"], &library).unwrap();
        let names: Vec<_> = str::from_utf8(&names).unwrap().lines().filter(|name| name.starts_with(prefix)).collect();
        assert!(names.len() > 300);
        for (gpu, level) in gpus.iter().flat_map(|gpu| [(gpu, 0), (gpu, 3)]) {
            let compiler = linked(Options { level, ..Options::loadable(gpu) }, &library);
            for name in &names {
                let module = format!("declare void @{name}()\n@keep = addrspace(1) global ptr @{name}");
                errors.extend(
                    compiler.compile(Source::new(name, module.as_bytes())).err().map(|error| error.to_string()),
                );
            }
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn library_functions_agree_with_the_host() {
    type Function = fn(f64) -> f64;
    let functions: [(&str, Function); 8] = [
        ("sin", f64::sin),
        ("tan", f64::tan),
        ("atan", f64::atan),
        ("exp", f64::exp),
        ("log1p", f64::ln_1p),
        ("cbrt", f64::cbrt),
        ("tanh", f64::tanh),
        ("asinh", f64::asinh),
    ];
    for (variable, prefix, gpus) in LIBRARIES {
        let library = library(variable);
        let compilers: Vec<_> = gpus.iter().map(|gpu| linked(Options::loadable(gpu), &library)).collect();
        for ((stem, wanted), is_double) in
            functions.into_iter().flat_map(|function| [(function, false), (function, true)])
        {
            let suffix = if prefix == "__nv_" { ["f", ""] } else { ["_f32", "_f64"] }[usize::from(is_double)];
            let (ty, narrow, widen, tolerance) =
                if is_double { ("double", "bitcast", "bitcast", 1e-15) } else { ("float", "fptrunc", "fpext", 5e-7) };
            let module = format!(
                "declare {ty} @{prefix}{stem}{suffix}({ty})
                define spir_kernel void @k(ptr addrspace(1) %p) {{
                  %x = load double, ptr addrspace(1) %p
                  %a = {narrow} double %x to {ty}
                  %b = call {ty} @{prefix}{stem}{suffix}({ty} %a)
                  %y = {widen} {ty} %b to double
                  store double %y, ptr addrspace(1) %p
                  ret void
                }}"
            );
            for (compiler, gpu) in compilers.iter().zip(gpus) {
                let code = compiler.compile(Source::new(stem, module.as_bytes())).unwrap().code;
                // The last needs the long reduction of an angle.
                for x in [-0.375, 0.001953125, 2.5, 41.0, 2f64.powi(70)].into_iter().filter(|&x| wanted(x).is_finite())
                {
                    let got = applied(&code, x);
                    assert!((got / wanted(x) - 1.0).abs() < tolerance, "{stem}{suffix}({x}) is {got} on {gpu}");
                }
            }
        }
    }
}

fn applied(code: &[u8], x: f64) -> f64 {
    let buffers = vec![Buffer { name: "x".into(), bytes: x.to_le_bytes().into() }];
    let mut run = Run::new(Launch::new([1; 3], [1; 3]), vec![Argument::Buffer(0)], buffers);
    madcap::run::emulate(Source::new("code", code), &mut run).unwrap_or_else(|error| panic!("{error}"));
    f64::from_le_bytes(run.buffers[0].bytes[..].try_into().unwrap())
}
