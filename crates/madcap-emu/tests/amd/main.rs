//! Small AMD kernels with known results, and small kernels that must be caught.

mod coverage;
mod loading;
mod matrices;
mod tables;

use madcap_amd_asm::{Options, assemble};
use madcap_amd_isa::{Feature, Target};
use madcap_emu::{Argument, Buffer, Launch, Run};
use madcap_ir::Source;

/// `gfx1100`, or `gfx1100 +wavefrontsize64`.
fn target(gpu: &str) -> Target {
    let (name, features) = gpu.split_once(' ').unwrap_or((gpu, ""));
    Target::new(name, features).unwrap()
}

fn link(target: &Target, text: &str) -> Vec<u8> {
    let outcome = assemble(Source::new("k.s", text.as_bytes()), &Options::new(*target));
    assert!(!outcome.failed(), "{}", outcome.diagnostics[0]);
    outcome.output.link().unwrap()
}

/// A kernel `k` whose statements are separated by semicolons. `settings` are lines of its descriptor.
fn bare_kernel(target: &Target, body: &str, settings: &str) -> String {
    let mut lines: Vec<String> =
        settings.split(';').map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()).collect();
    let mut by_default = |name: &str, value: u32| {
        if !settings.contains(name) {
            lines.push(format!("{name} {value}"));
        }
    };
    by_default("next_free_vgpr", if target.has(Feature::UnifiedAccumulators) { 128 } else { 96 });
    by_default("next_free_sgpr", 40);
    by_default("user_sgpr_kernarg_segment_ptr", 1);
    by_default("group_segment_fixed_size", 1024);
    by_default("float_denorm_mode_32", 3);
    if target.has(Feature::UnifiedAccumulators) {
        by_default("accum_offset", 96);
    }
    if target.has(Feature::BothWaveSizes) {
        by_default("wavefront_size32", target.has(Feature::Wave32).into());
    }
    if target.has(Feature::ArchitectedFlatScratch) {
        by_default("enable_private_segment", 1);
        by_default("private_segment_fixed_size", 64);
    }
    let (body, settings) = (body.replace(';', "\n"), lines.join("\n.amdhsa_"));
    format!(
        ".text\n.globl k\n.protected k\n.p2align 8\n.type k,@function\nk:\n{body}\ns_endpgm\n\
         .rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_{settings}\n.end_amdhsa_kernel\n"
    )
}

/// A kernel in which `v0` is the thread, `s[32:33]` the buffer and, from gfx7, `v[94:95]` the thread's word of it.
fn kernel(target: &Target, body: &str) -> Vec<u8> {
    let carry = if target.wave_size() == 32 { "s34" } else { "s[34:35]" };
    let own = format!("v_mad_u64_u32 v[94:95], {carry}, v0, 4, s[32:33]");
    let own = if target.gpu.name == "gfx600" { "" } else { &own };
    let body = format!("s_load_dwordx2 s[32:33], s[0:1], 0; s_waitcnt 0; {own}; s_nop 7; {body}");
    link(target, &bare_kernel(target, &body, ""))
}

/// A launch of one block, whose one argument is a buffer `out` that holds these words.
fn launch(threads: u32, words: &[u32]) -> Run {
    let out = Buffer { name: "out".to_owned(), bytes: words.iter().flat_map(|word| word.to_le_bytes()).collect() };
    let launch = Launch { step_limit: 20_000, ..Launch::new([1; 3], [threads, 1, 1]) };
    Run::new(launch, vec![Argument::Buffer(0)], vec![out])
}

/// The words of `out` afterwards.
fn run(code: &[u8], mut run: Run) -> Result<Vec<u32>, String> {
    madcap_emu::amd::run(Source::new("k.hsaco", code), &mut run).map_err(|error| error.to_string())?;
    Ok(run.buffers[0].bytes.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect())
}
