//! Removes the instructions that nothing with an effect depends on, and counts the uses of the rest.

use madcap_ir::Value;

use crate::Editor;

pub fn remove_dead_code(e: &mut Editor<'_>) {
    e.forget_uses();
    let mut pending: Vec<Value> = e.f.placed().filter(|&value| e[value].is_required()).collect();
    while let Some(value) = pending.pop() {
        for position in 0..e.f.args(value).len() {
            let arg = e.f.args(value)[position];
            *e.uses_mut(arg) += 1;
            if e.uses(arg) == 1 && !e[arg].is_required() {
                pending.push(arg);
            }
        }
    }
    for block in e.f.blocks.keys() {
        let mut insts = std::mem::take(&mut e.f[block].insts);
        insts.retain(|&value| e.uses(value) > 0 || e[value].is_required());
        e.f[block].insts = insts;
    }
}
