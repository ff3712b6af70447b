//! Faults that users have reported against other compilers. Each input states its right result in its first lines, and
//! is run for it on both vendors. Those whose result is in the listing are checked by `files.rs`.

#[path = "common/execute.rs"]
mod execute;

use execute::{GPUS, Job, words};
use madcap::Contraction;

macro_rules! report {
    ($path:literal, $threads:literal, $($buffer:expr),*) => {
        Job { ir: include_str!($path), threads: $threads, buffers: vec![$($buffer),*], ..Job::default() }
    };
}

fn floats(numbers: impl IntoIterator<Item = f32>) -> Vec<u8> {
    words(numbers.into_iter().map(f32::to_bits))
}

fn doubles(numbers: impl IntoIterator<Item = f64>) -> Vec<u8> {
    numbers.into_iter().flat_map(f64::to_le_bytes).collect()
}

#[test]
fn stack_slots_behind_flat_pointers() {
    report!("files/reports/amd-generic-alloca.ll", 16, vec![0; 64]).gives(&words(5..21));
    report!("files/reports/nv-atomic-on-stack.ll", 16, vec![0; 64]).gives(&words((0..16).map(|t| t.max(9))));
}

#[test]
fn a_24_bit_product_keeps_its_masks() {
    let [a, b] = [[0x0100_0002, u32::MAX], [3, 0xAB80_0000]];
    let wanted = [6, 0xFF_FFFF * 0x80_0000].map(u64::to_le_bytes).concat();
    report!("files/reports/amd-mad24-lost-mask.ll", 2, vec![0; 16], words(a), words(b)).gives(&wanted);
}

#[test]
fn a_rounded_product_keeps_the_sign_of_zero() {
    let job = report!("files/reports/amd-mix-negative-zero.ll", 2, vec![1; 4], floats([-2.0, 2.0]));
    Job { scalars: &["f32:0"], ..job }.gives(&[0, 0x80, 0, 0]);
}

#[test]
fn kernels_are_called_and_aliased() {
    for kernel in [Some("triple_a"), Some("triple_b")] {
        Job { kernel, ..report!("files/reports/nv-call-to-kernel.ll", 4, vec![0; 16]) }.gives(&words([0, 3, 6, 9]));
    }
    Job { kernel: Some("iota"), ..report!("files/reports/nv-kernel-alias.ll", 4, vec![9; 16]) }.gives(&words(0..4));
}

#[test]
fn a_dotted_name() {
    report!("files/reports/nv-dotted-name.ll", 4, vec![0; 16]).gives(&words([1, 0, 3, 2]));
}

#[test]
fn pairs_fuse_only_as_asked_and_then_everywhere() {
    let job = report!("files/reports/nv-contract-off-ignored.ll", 1, floats([0.1]));
    Job { scalars: &["f32:10", "f32:-1"], contraction: Some(Contraction::Off), ..job }.gives(&floats([0.0]));
    let job = report!("files/reports/nv-unasked-fma.ll", 1, floats([1.0]));
    Job { scalars: &["f32:0.1", "f32:0.7", "f32:0.1", "f32:0.7"], ..job }.gives(&floats([0.0]));

    let job = report!("files/reports/nv-fma-split-by-hoist.ll", 1, floats([-1.0]), floats([-1.0]));
    let swapped = job.ir.replace("%first, ptr addrspace(1) %rest", "%rest, ptr addrspace(1) %first");
    for gpu in GPUS {
        let [first, rest] =
            [job.ir, &swapped].map(|ir| Job { ir, scalars: &["f32:0.1", "f32:10", "i32:1"], ..job.clone() }.run(gpu));
        assert_eq!(first, rest, "{gpu:?}");
    }
}

#[test]
fn exp_needs_no_library() {
    let inputs = [-100.0, -3.5, 0.0, 0.25, 7.0, 100.0];
    for gpu in GPUS {
        let got = report!("reports/nv-exp-libcall.ll", 6, vec![0; 24], floats(inputs)).run(gpu);
        for (x, got) in inputs.into_iter().zip(got.chunks(4)) {
            let (wanted, got) = (1.0 / (1.0 + (-x).exp()), u32::from_le_bytes(got.try_into().unwrap()));
            assert!(got.abs_diff(wanted.to_bits()) <= 3, "{gpu:?}: {x}");
        }
    }
}

#[test]
fn frem_is_exact() {
    let inputs = [1e10, -3e38, 1e-40];
    Job { scalars: &["f32:3"], ..report!("reports/nv-frem-large.ll", 3, floats(inputs)) }
        .gives(&floats(inputs.map(|x| x % 3.0)));
}

#[test]
fn i128_rounds_to_the_nearest_double() {
    let inputs = [i128::MIN, i128::MAX, -1, (1 << 100) + (1 << 47), (1 << 100) + (1 << 47) + 1];
    let job = report!("reports/nv-i128-to-float.ll", 5, vec![0; 40], inputs.map(i128::to_le_bytes).concat());
    job.gives(&doubles(inputs.map(|number| number as f64)));
}

#[test]
fn a_release_counts_every_thread() {
    let job = report!("files/reports/nv-rmw-order-dropped.ll", 8, vec![0; 32], vec![0; 32]);
    let ir = &job.ir.replace("%payload, ptr addrspace(1) %count", "%count, ptr addrspace(1) %payload");
    Job { ir, ..job }.gives(&words([8]));
}

#[test]
fn a_wide_reduction_keeps_its_order() {
    let row = || (1..=1024).map(|index| 1.0 / f64::from(index));
    let job = report!("reports/nv-wide-reduce-slow.ll", 1, vec![0; 8], doubles(row()), doubles(row()));
    Job { scalars: &["f64:0.5"], ..job }.gives(&doubles([row().fold(0.5, |sum, x| sum + x * x)]));
}
