//! Which definition a name gets, and what becomes of the rest. Each kernel is run, to see that.

use madcap::run::{Argument, Buffer, Launch, Run};
use madcap::{Diagnostic, Library, Options, Source};

/// A kernel that stores what `@get` gives.
const KERNEL: &str = "
define spir_kernel void @kernel(ptr addrspace(1) %out) {
  %value = call i32 @get()
  store i32 %value, ptr addrspace(1) %out
  ret void
}";
const DECLARED: &str = "declare i32 @get()";

fn giving(linkage: &str, name: &str, value: u32) -> String {
    format!("define {linkage} i32 @{name}() {{ ret i32 {value} }}\n")
}

fn passing_on(name: &str) -> String {
    format!("define i32 @get() {{ %value = call i32 @{name}() ret i32 %value }}\n")
}

fn compile(module: &str, libraries: &[&str], options: Options) -> Result<Vec<u8>, Diagnostic> {
    let library = |(text, number): (&&str, u32)| Library::new(format!("lib{number}.ll"), text.as_bytes().into());
    let libraries = libraries.iter().zip(1..).map(library).collect::<Result<_, _>>()?;
    madcap::compile(Source::new("main.ll", (module.to_owned() + KERNEL).as_bytes()), &Options { libraries, ..options })
}

fn result_on(options: Options, module: &str, libraries: &[&str]) -> u32 {
    let code = compile(module, libraries, options).unwrap_or_else(|error| panic!("{error}"));
    let buffers = vec![Buffer { name: "out".into(), bytes: vec![0; 4] }];
    let mut run = Run::new(Launch::new([1; 3], [1; 3]), vec![Argument::Buffer(0)], buffers);
    madcap::run::emulate(Source::new("code", &code), &mut run).unwrap_or_else(|error| panic!("{error}"));
    u32::from_le_bytes(run.buffers[0].bytes[..].try_into().unwrap())
}

/// What both vendors agree on, with and without inlining.
fn result(module: &str, libraries: &[&str]) -> u32 {
    let on = |(gpu, level)| result_on(Options { level, ..Options::loadable(gpu) }, module, libraries);
    let results = [("sm_80", 0), ("sm_80", 3), ("gfx1100", 0), ("gfx1100", 3)].map(on);
    assert_eq!(results, [results[0]; 4]);
    results[0]
}

#[test]
fn the_strongest_definition_wins_and_then_the_first() {
    let weakest_first = ["available_externally", "linkonce_odr", "weak", "external"];
    for (first_rank, first) in weakest_first.iter().enumerate() {
        for (second_rank, second) in weakest_first.iter().enumerate().skip(1) {
            let (first, second) = (giving(first, "get", 1), giving(second, "get", 2));
            let wanted = if second_rank > first_rank { 2 } else { 1 };
            assert_eq!(result(&first, &[&second]), wanted, "{first}{second}");
            assert_eq!(result(DECLARED, &[&first, &second]), wanted, "{first}{second}");
        }
    }
}

#[test]
fn libraries_call_each_other_and_the_module() {
    let calls_helper = passing_on("helper") + "declare i32 @helper()";
    assert_eq!(result(DECLARED, &[&giving("", "helper", 1), &calls_helper]), 1);
    assert_eq!(result(&(giving("", "helper", 2) + DECLARED), &[&calls_helper, &giving("", "helper", 1)]), 2);
    let has_default = passing_on("helper") + &giving("weak", "helper", 3);
    assert_eq!(result(&(giving("", "helper", 2) + DECLARED), &[&has_default]), 2);
}

#[test]
fn internal_names_stay_apart() {
    let module = giving("internal", "helper", 10)
        + "declare i32 @theirs()
        define i32 @get() {
          %a = call i32 @helper()
          %b = call i32 @theirs()
          %sum = add i32 %a, %b
          ret i32 %sum
        }";
    let library = passing_on("helper").replace("@get", "@theirs") + &giving("internal", "helper", 1);
    assert_eq!(result(&module, &[&giving("internal", "theirs", 5), &library]), 11);
}

#[test]
fn variables_types_and_aliases_come_along() {
    let library = "
        %entry = type { i8, ptr addrspace(1) }
        @number = internal addrspace(1) global [2 x i32] [i32 4, i32 9]
        @second = internal alias i32, getelementptr (i32, ptr addrspace(1) @number, i64 1)
        @table = addrspace(1) global %entry { i8 1, ptr addrspace(1) @second }
        define i32 @get() {
          %entry = load %entry, ptr addrspace(1) @table
          %at = extractvalue %entry %entry, 1
          %value = load i32, ptr addrspace(1) %at
          ret i32 %value
        }";
    assert_eq!(
        result("%entry = type [3 x i64]\n@own = addrspace(1) global %entry undef\ndeclare i32 @get()", &[library]),
        9
    );
}

#[test]
fn what_is_linked_in_is_neither_exported_nor_kept_unused() {
    let library = giving("", "get", 1) + &giving("", "spare", 2) + "@spare_table = addrspace(1) global i32 1";
    for level in [0, 3] {
        let options = Options { level, ..Options::for_gpu("sm_80") };
        let ptx = String::from_utf8(compile("declare i32 @get()\ndeclare i32 @spare()", &[&library], options).unwrap())
            .unwrap();
        assert_eq!(ptx.matches(".visible").count(), 1, "{ptx}");
        assert!(!ptx.contains("spare") && ptx.contains("get(") == (level == 0), "{ptx}");
    }
}

#[test]
fn control_constants_describe_the_target_unless_they_are_defined() {
    let library = "
        @__oclc_ISA_version = external addrspace(4) constant i32
        @__oclc_wavefrontsize64 = external addrspace(4) constant i8
        define i32 @get() {
          %version = load i32, ptr addrspace(4) @__oclc_ISA_version
          %is_future = icmp ugt i32 %version, 50000
          br i1 %is_future, label %future, label %present
        future:
          %new = call i32 @newer()
          ret i32 %new
        present:
          %wide = load i8, ptr addrspace(4) @__oclc_wavefrontsize64
          %bit = zext i8 %wide to i32
          %shifted = mul i32 %version, 10
          %both = add i32 %shifted, %bit
          ret i32 %both
        }
        define internal i32 @newer() {
          %value = call i32 @llvm.amdgcn.yet.to.come()
          ret i32 %value
        }";
    let own = "@__oclc_ISA_version = linkonce_odr addrspace(4) constant i32 7";
    for level in [0, 3] {
        let on = |gpu| Options { level, ..Options::loadable(gpu) };
        assert_eq!(result_on(on("gfx90a"), DECLARED, &[library]), 90101);
        assert_eq!(result_on(on("gfx1100"), DECLARED, &[library]), 110000);
        assert_eq!(result_on(on("gfx1100"), DECLARED, &[library, own]), 70);
    }
}

#[test]
fn errors_name_the_library() {
    for (libraries, wanted) in [
        (["", "\ndefine i32 @get() { ret i8 0 }"], "lib2.ll:2:21: error: invalid 'ret'"),
        (["define i32 @get() {\n%x = call i32 @llvm.nvvm.nothing()\nret i32 %x }", ""], "lib1.ll:2:1: error: "),
        (
            ["target triple = \"amdgcn-amd-amdhsa\"", ""],
            "error: 'lib1.ll' is a library for 'amdgcn-amd-amdhsa', not for sm_80",
        ),
        (["@get = addrspace(1) global i32 0", ""], "main.ll:1:13: error: '@get' is in address space 0 here, and in 1"),
    ] {
        let error = compile(DECLARED, &libraries, Options::for_gpu("sm_80")).unwrap_err().to_string();
        assert!(error.starts_with(wanted), "{error}");
    }
}
