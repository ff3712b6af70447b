//! Matrix multiplies, with the layouts written out as the manuals draw them.

use madcap_emu::Check;
use madcap_emu::float::{Format, Rounding};

use crate::{kernel, launch, run, target};

/// From a lane and the number of an element within it, to a row and a column.
type Layout = fn(usize, usize) -> (usize, usize);

/// Multiplies halves into singles. `factors` is the layout of A, and turned over that of B.
fn check(gpu: &str, name: &str, [size, depth]: [usize; 2], dwords: usize, factors: Layout, sums: Layout) {
    let target = target(gpu);
    let lanes = target.wave_size() as usize;
    let results = size * size / lanes;
    let a = |row: usize, k: usize| ((row * 7 + k * 3) % 11) as f64 - 5.0;
    let b = |column: usize, k: usize| ((column * 5 + k * k) % 13) as f64 - 6.0;

    let (mut words, mut body) = (Vec::new(), String::new());
    for (first, matrix) in [(8, &a as &dyn Fn(usize, usize) -> f64), (16, &b)] {
        for dword in 0..dwords {
            body += &format!("global_load_dword v{}, v[94:95], off offset:{};", first + dword, 4 * words.len());
            let half = |(line, k)| Format::F16.encode(matrix(line, k), Rounding::NearestEven) as u32;
            words.extend(
                (0..lanes).map(|lane| half(factors(lane, 2 * dword)) | half(factors(lane, 2 * dword + 1)) << 16),
            );
        }
    }
    body += &format!("s_waitcnt 0; {name} v[32:{}], v[8:{}], v[16:{}], 1.0;", 31 + results, 7 + dwords, 15 + dwords);
    body.extend(
        (0..results)
            .map(|item| format!("global_store_dword v[94:95], v{}, off offset:{};", 32 + item, 4 * lanes * item)),
    );
    words.resize(1024, 0);
    let mut launch = launch(lanes as u32, &words);
    launch.launch.skipped_checks = vec![Check::Hazards];
    for (index, &got) in run(&kernel(&target, &body), launch).unwrap()[..size * size].iter().enumerate() {
        let (row, column) = sums(index % lanes, index / lanes);
        let wanted = 1.0 + (0..depth).map(|k| a(row, k) * b(column, k)).sum::<f64>();
        assert_eq!(f64::from(f32::from_bits(got)), wanted, "{name} on {gpu} at ({row}, {column})");
    }
}

#[test]
fn mfma() {
    let narrow: Layout = |lane, item| (lane / 16 * 4 + item, lane % 16);
    check("gfx942", "v_mfma_f32_16x16x16_f16", [16, 16], 2, |lane, item| (lane % 16, lane / 16 * 4 + item), narrow);
    check("gfx950", "v_mfma_f32_16x16x32_f16", [16, 32], 4, |lane, item| (lane % 16, lane / 16 * 8 + item), narrow);
    let wide: Layout = |lane, item| (item / 4 * 8 + lane / 32 * 4 + item % 4, lane % 32);
    check("gfx90a", "v_mfma_f32_32x32x8f16", [32, 8], 2, |lane, item| (lane % 32, lane / 32 * 4 + item), wide);
}

#[test]
fn wmma() {
    let (name, shape) = ("v_wmma_f32_16x16x16_f16", [16, 16]);
    let whole: Layout = |lane, item| (lane % 16, item);
    check("gfx1100", name, shape, 8, whole, |lane, item| (2 * item + lane / 16, lane % 16));
    check("gfx1100 +wavefrontsize64", name, shape, 8, whole, |lane, item| (4 * item + lane / 16, lane % 16));
    let split: Layout = |lane, item| (lane % 16, item / 4 * 8 + lane / 16 * 4 + item % 4);
    check("gfx1201", name, shape, 4, split, |lane, item| (lane / 16 * 8 + item, lane % 16));
    let quarters: Layout = |lane, item| ([0, 8, 4, 12][lane / 16] + item, lane % 16);
    check("gfx1201 +wavefrontsize64", name, shape, 2, |lane, item| (lane % 16, lane / 16 * 4 + item), quarters);
}
