//! Small kernels with known results, and small kernels that must be caught.

mod checks;
mod instructions;
mod interpreter;
mod threads;

use madcap_emu::{Argument, Buffer, Launch, Run};
use madcap_ir::Source;

/// A launch of one block, whose one argument is a buffer `out` that holds these words.
fn launch(threads: u32, words: &[u32]) -> Run {
    let out = Buffer { name: "out".to_owned(), bytes: words.iter().flat_map(|word| word.to_le_bytes()).collect() };
    Run::new(
        Launch { step_limit: 200_000, ..Launch::new([1; 3], [threads, 1, 1]) },
        vec![Argument::Buffer(0)],
        vec![out],
    )
}

fn words(run: &Run) -> Vec<u32> {
    run.buffers[0].bytes.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
}

/// A module around `body`, in which `%t` is the thread, `%out` the buffer and `%own` the thread's word of it.
fn ptx_module(declarations: &str, body: &str) -> String {
    format!(
        ".version 8.8\n.target sm_100a\n.address_size 64\n{declarations}\n.visible .entry k(.param .u64 out) {{\n\
         .reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<19>, %t; .reg .b64 %d<9>, %out, %own;\n\
         ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 4, %out;\n{body}\n}}\n"
    )
}

fn run_ptx(text: &str, mut run: Run) -> Result<Vec<u32>, String> {
    madcap_emu::ptx::run(Source::new("k.ptx", text.as_bytes()), &mut run).map_err(|error| error.to_string())?;
    Ok(words(&run))
}

/// What each thread leaves in `%r0`.
fn results(threads: u32, declarations: &str, body: &str) -> Result<Vec<u32>, String> {
    let text = ptx_module(declarations, &format!("{body}\nst.u32 [%own], %r0;"));
    run_ptx(&text, launch(threads, &vec![0; threads as usize]))
}

fn each(threads: u32, result: impl Fn(u32) -> u32) -> Result<Vec<u32>, String> {
    Ok((0..threads).map(result).collect())
}

#[track_caller]
fn assert_fault(outcome: Result<Vec<u32>, String>, wanted: &str) {
    let error = outcome.expect_err(wanted);
    assert!(error.contains(wanted), "wanted '{wanted}' in:\n{error}");
}
