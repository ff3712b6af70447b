//! `madcap run` and `madcap compare`, as a user calls them.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const SCALE: &str = "target triple = \"nvptx64-nvidia-cuda\"
define ptx_kernel void @scale(ptr %values, float %factor) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %at = getelementptr float, ptr %values, i32 %t
  %old = load float, ptr %at
  %new = fmul float %old, %factor
  store float %new, ptr %at
  ret void
}";

fn npy(description: &str, shape: &str, values: &[f32]) -> Vec<u8> {
    let header = format!("{{'descr': '{description}', 'fortran_order': False, 'shape': {shape}, }}\n");
    let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &data].concat()
}

/// A folder with `scale.ll`, its `scale.ptx`, and `x.npy`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("scale.ll", SCALE);
        folder.write("x.npy", npy("<f4", "(2, 2)", &[0.0, 1.0, 2.0, 3.0]));
        folder.madcap("compile scale.ll --gpu sm_80 -o scale.ptx").unwrap();
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// Standard output after exit status 0, or standard error after 1.
    fn madcap(&self, line: &str) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_madcap"));
        let output =
            command.args(line.split(' ')).current_dir(&self.0).env("LD_LIBRARY_PATH", self.0.path()).output().unwrap();
        match output.status.code() {
            Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
            Some(1) => Err(String::from_utf8(output.stderr).unwrap()),
            _ => panic!("{line}: {output:?}"),
        }
    }

    #[track_caller]
    fn refuses(&self, line: &str, wanted: &str) {
        let error = self.madcap(line).expect_err(line);
        assert!(error.contains(wanted), "wanted '{wanted}' in:\n{error}");
    }
}

#[test]
fn ir_compiled_ir_and_ptx_give_the_same_buffer() {
    let folder = Folder::new();
    for (index, module) in ["scale.ll", "scale.ll --gpu sm_90", "scale.ptx"].iter().enumerate() {
        assert_eq!(
            folder.madcap(&format!("run {module} --grid 1 --block 4 --out {index}/after x.npy f32:-1.5")),
            Ok(String::new())
        );
        assert_eq!(folder.read(&format!("{index}/after/x.npy")), npy("<f4", "(2, 2)", &[-0.0, -1.5, -3.0, -4.5]));
    }
}

#[test]
fn changes_are_printed_in_brief() {
    let printed = Folder::new().madcap("run scale.ptx --grid 1 --block 3 x.npy f32:2");
    assert_eq!(printed.unwrap(), "x.npy: 2 of 4 f32 changed, from [1]: 2.0 4.0 3.0\n");
}

#[test]
fn mistakes_are_explained() {
    let folder = Folder::new();
    folder.write("short.npy", npy("<f4", "(5,)", &[0.0]));
    folder.write("big.npy", npy(">f4", "(1,)", &[0.0]));
    folder.write("huge.npy", npy("<f4", "(99999999999, 99999999999)", &[]));
    folder.write("text.npy", "1, 2, 3");
    for (rest, wanted) in [
        ("--block 5 x.npy f32:1", "thread (4,0,0) of block (0,0,0): out-of-bounds 4-byte load at offset 16 of 'x.npy'"),
        ("--block 4 x.npy", "kernel 'scale' takes 2 arguments, not 1"),
        ("--block 4 x.npy f64:1", "argument 2 of kernel 'scale' has 4 bytes, but f64 has 8"),
        ("--block 4 x.npy 1.5", "expected FILE.npy, TYPE:VALUE or bytes:HEX"),
        ("--block 4 --kernel scael x.npy f32:1", "did you mean 'scale'?"),
        ("--block 4 --gpu sm80 x.npy f32:1", "did you mean 'sm_80'?"),
        ("--block 4 --skip-check bounds x.npy f32:1", "unknown check 'bounds'"),
        ("--block 64,64 x.npy f32:1", "a block holds 1 to 1024 threads, not 4096"),
        ("--block 4 short.npy f32:1", "promises 20 bytes of data, and it has 4"),
        ("--block 4 big.npy f32:1", "big-endian"),
        ("--block 4 huge.npy f32:1", "too large"),
        ("--block 4 text.npy f32:1", "not a .npy file"),
    ] {
        folder.refuses(&format!("run scale.ptx --grid 1 --out after {rest}"), wanted);
    }
    folder.refuses("run scale.ll --grid 1 --block 4 x.npy i32:1", "is a float, not i32");
    assert!(!folder.0.path().join("after/x.npy").exists());
}

fn with_two_compilers() -> Folder {
    let folder = Folder::new();
    folder.write("scale.run", "\u{FEFF}# é\r\n--grid 1 --block 4\r\nx.npy f32:1.001\r\n");
    folder.write("same/scale.ptx", folder.read("scale.ptx"));
    folder.write("other/scale.ll", SCALE.replace("%old, %factor", "%old, 1.0"));
    folder.madcap("compile other/scale.ll --gpu sm_80 -o other/scale.ptx").unwrap();
    folder
}

#[test]
fn two_compilers_are_compared_on_the_cpu() {
    let folder = with_two_compilers();
    assert!(
        folder
            .madcap("compare . . same --device cpu")
            .unwrap()
            .ends_with("1 of 1 launches agree\ngeometric mean of first over second: 1.000\n")
    );
    folder.refuses(
        "compare . . other --device cpu",
        "x.npy[1] is 1.001 from the first and 1.0 from the second (3 differ)",
    );
    assert!(folder.madcap("compare . . other --device cpu --rtol 0.002").is_ok());
}

#[cfg(target_os = "linux")]
#[test]
fn a_missing_driver_is_named() {
    let folder = Folder::new();
    // This hides any real one.
    folder.write("libcuda.so.1", "");
    folder.refuses("run scale.ptx --device cuda --grid 1 --block 4 x.npy f32:2", "no NVIDIA driver is installed");
}

#[cfg(target_os = "linux")]
#[test]
fn launches_reach_the_driver() {
    let folder = with_two_compilers();
    let mock = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/run/mock_driver.rs");
    let built = Command::new("rustc")
        .args(["--edition=2021", "--crate-type=cdylib", mock, "-o"])
        .arg(folder.0.path().join("libcuda.so.1"))
        .status();
    assert!(built.unwrap().success());
    assert_eq!(
        folder.madcap("run scale.ll --gpu sm_80 --device cuda --grid 7 --block 4 x.npy f32:2").unwrap(),
        "the kernel took 250.0 µs on Mock GPU\nx.npy: 4 of 4 f32 changed, from [0]: 7.0 9.0 11.0 13.0\n"
    );
    assert!(folder.madcap("compare . . same").unwrap().contains("250.0        250.0   1.000"));
    folder.write("bad.ptx", [&folder.read("scale.ptx"), &b"// refuse me"[..]].concat());
    folder.refuses("run bad.ptx --device cuda --grid 1 --block 4 x.npy f32:2", "note: ptxas fatal: no");
    folder.refuses("run scale.ll --device cuda --grid 1 --block 4 x.npy f32:2", "is not PTX");
}
