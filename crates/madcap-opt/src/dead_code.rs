//! Removes the instructions that nothing with an effect depends on, and counts the uses of the rest.
//!
//! Going backward meets most users before their operands. An instruction that has no user yet is marked as passed over,
//! and is followed after all if one turns up.

use madcap_ir::Value;

use crate::Editor;

const PASSED_OVER: u32 = u32::MAX;

pub fn remove_dead_code(e: &mut Editor<'_>) {
    let (mut uses, mut revived, mut dead) = (vec![0u32; e.f.value_count()], Vec::<Value>::new(), 0usize);
    for data in e.f.blocks.values().rev() {
        for &value in data.insts.iter().rev() {
            if uses[value.index()] == 0 && !e[value].is_required() {
                (uses[value.index()], dead) = (PASSED_OVER, dead + 1);
                continue;
            }
            let mut next = Some(value);
            while let Some(user) = next {
                let mut count = |arg: Value| {
                    let count = &mut uses[arg.index()];
                    if *count == PASSED_OVER {
                        (*count, dead) = (0, dead - 1);
                        revived.push(arg);
                    }
                    *count += 1;
                };
                match e[user].padded_args() {
                    Some(args) => args.into_iter().for_each(count),
                    None => e.f.args(user).iter().for_each(|&arg| count(arg)),
                }
                next = revived.pop();
            }
        }
    }
    if dead > 0 {
        e.f.blocks.values_mut().for_each(|data| data.insts.retain(|value| uses[value.index()] != PASSED_OVER));
    }
    e.set_uses(uses.into_iter().map(|count| if count == PASSED_OVER { 0 } else { count }));
}
