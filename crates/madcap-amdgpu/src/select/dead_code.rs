//! Removes the instructions whose results nothing needs. Selection leaves many, since it picks an instruction for each
//! value before it knows whether the value's users will absorb it.

use crate::mir::{Mir, Traits};

/// For a register, in place of a list of writers.
const NEEDED: u32 = u32::MAX - 1;
const END: u32 = u32::MAX;

/// Goes backwards, so that only what a loop reads before it writes must be gone back to.
pub fn remove_dead_code(mir: &mut Mir) {
    // For each register that is not yet needed, a linked list of the writers that have been passed.
    let (mut first_writer, mut writers) = (vec![END; mir.group_of.len()], Vec::new());
    let (mut is_needed, mut pending) = (vec![false; mir.instrs.len()], Vec::new());
    for (index, instr) in mir.instrs.iter().enumerate().rev() {
        let mut is_wanted = instr.is_required();
        instr.each_write(|reg| match &mut first_writer[reg as usize] {
            &mut NEEDED => is_wanted = true,
            first => writers.push((index, std::mem::replace(first, writers.len() as u32))),
        });
        let mut next = is_wanted.then_some(index);
        while let Some(index) = next.take().or_else(|| pending.pop()) {
            if std::mem::replace(&mut is_needed[index], true) {
                continue;
            }
            let instr = &mir.instrs[index];
            next = instr.has(Traits::GLUED).then(|| index - 1);
            instr.each_read(|reg| {
                let mut link = std::mem::replace(&mut first_writer[reg as usize], NEEDED);
                while let Some(&(writer, next)) = writers.get(link as usize) {
                    pending.push(writer);
                    link = next;
                }
            });
        }
    }
    mir.blocks.iter_mut().for_each(|block| block.code.retain(|&index| is_needed[index as usize]));
}
