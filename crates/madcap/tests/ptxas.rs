//! Checks that NVIDIA's assembler takes what madcap writes. Needs `ptxas` from CUDA 12.9 on the path, or in `PTXAS`.

#[path = "common/cases.rs"]
mod cases;

use std::collections::BTreeMap;
use std::process::Command;

use madcap::{NvidiaGpu, Options, Source};

/// The newest PTX that this ptxas knows.
const NEWEST: u16 = 88;

fn complaint(ptx: &[u8], gpu: NvidiaGpu) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.ptx"), ptx).unwrap();
    let architecture = if gpu.sm < 50 { "sm_50".into() } else { gpu.to_string() };
    let mut ptxas = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()));
    let done =
        ptxas.args(["-c", "-O0", "in.ptx", "-arch", &architecture]).current_dir(&folder).output().expect("no ptxas");
    let errors = String::from_utf8_lossy(&done.stderr);
    let line = |error: &str| {
        ptx.split(|&byte| byte == b'\n').nth(error.split("line ").nth(1)?.split(';').next()?.parse::<usize>().ok()? - 1)
    };
    let explained = errors
        .lines()
        .map(|error| format!("{gpu}: {error} {}\n", String::from_utf8_lossy(line(error).unwrap_or_default())));
    (!done.status.success()).then(|| explained.collect())
}

#[test]
fn takes_the_file_tests() {
    for mut case in cases::all().into_iter().filter(|case| case.print_after.is_none()) {
        // ptxas no longer takes 32-bit addresses.
        case.options.triple = case.options.triple.map(|triple| triple.replace("ptx32", "ptx64"));
        if let (Ok(ptx), Ok(gpu)) = (case.compile(&case.text), NvidiaGpu::named(case.options.gpu.as_deref().unwrap())) {
            assert_eq!(complaint(ptx.as_bytes(), gpu), None, "{}", case.name());
        }
    }
}

#[test]
fn takes_an_example_for_every_gpu() {
    let source = Source::new("saxpy.ll", include_bytes!("../../../examples/saxpy.ll"));
    for gpu in NvidiaGpu::all().filter(|gpu| gpu.first_version().0 <= NEWEST) {
        assert_eq!(complaint(&madcap::compile(source, &Options::for_gpu(&gpu.to_string())).unwrap(), gpu), None);
    }
}

/// Intrinsics with the same needs share a module, so that each is assembled for just the GPU and version that it claims.
#[test]
fn takes_every_intrinsic_on_the_first_gpu_that_has_it() {
    let mut modules = BTreeMap::<_, String>::new();
    for (index, (needs, body)) in madcap_ptx::sample_calls().into_iter().enumerate() {
        let (gpu, version) = needs.unwrap_or_else(|| panic!("malformed row: {body}"));
        *modules.entry((gpu.to_string(), (version, body.contains(".unified.")))).or_default() +=
            &format!("define ptx_kernel void @k{index}(ptr %memory) {{\n{body}  ret void\n}}\n");
    }
    let complaint_about = |((gpu, _), module): (&(String, _), &String)| {
        let texture = "@texture = addrspace(1) global i64 0\n!nvvm.annotations = !{!0}";
        let module = format!("{module}{texture}\n!0 = !{{ptr addrspace(1) @texture, !\"texture\", i32 1}}");
        let ptx = madcap::compile(Source::new("samples.ll", module.as_bytes()), &Options::for_gpu(gpu));
        complaint(&ptx.unwrap_or_else(|error| panic!("{error}")), NvidiaGpu::named(gpu).unwrap())
    };
    let complaints: String = modules.iter().filter_map(complaint_about).collect();
    assert!(complaints.is_empty(), "{complaints}");
}
