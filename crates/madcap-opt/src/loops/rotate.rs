//! Turns `while c { body }` into `if c { do body while c }`, which has one branch a round, and a place before it that
//! is reached only if the body runs.

use super::Nest;
use crate::Editor;
use crate::copies::Copies;

/// The most that the header, which is copied, may cost.
const BUDGET: u32 = 16;

/// Gives whether it changed anything.
pub fn rotate_loops(e: &mut Editor<'_>) -> bool {
    if !e.dominators.preorder().iter().any(|&block| e.is_header(block)) {
        return false;
    }
    // What the test does not need is then not copied.
    crate::sink::sink(e);
    let Some(nest) = Nest::of(e) else { return false };
    let chosen = nest.list.iter().filter(|l| {
        e.f[l.latch].succs.len() == 1
            && e.f[l.header].insts.iter().map(|&value| e.cost(value)).sum::<u32>() <= BUDGET
            && !e.has_convergent(l.header)
            && nest.tests(e, l).any(|test| test.block == l.header && e.f[test.stay].preds.len() == 1)
    });
    let mut copies = Copies::default();
    for l in chosen.collect::<Vec<_>>() {
        let guard = copies.copy(e, &[l.header]);
        Copies::enter(e, l.preheader, l.header, guard);
        e.f[l.header].unroll = std::mem::take(&mut e.f[l.latch].unroll);
    }
    copies.finish(e)
}
