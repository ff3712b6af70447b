//! The operations that pick and move words.

use madcap_ir::{Function, Inst, Op, Value};

use super::Machine;
use super::plan::Field;
use super::thread::Frame;
use crate::fault::Fault;
use crate::memory::Word;

/// A field of a value whose fields are packed without gaps.
fn read_packed(words: &[Word], fields: &[Field], wanted: Field) -> Word {
    let first = fields.partition_point(|field| field.first_bit + u64::from(field.width) <= wanted.first_bit);
    let overlapping = words[first..]
        .iter()
        .zip(&fields[first..])
        .take_while(|(_, field)| field.first_bit < wanted.first_bit + u64::from(wanted.width));
    overlapping.fold(Word::default(), |joined, (word, field)| {
        joined
            | word.rearranged(|bits| match field.first_bit.checked_sub(wanted.first_bit) {
                Some(above) => bits << above,
                None => bits >> (wanted.first_bit - field.first_bit),
            })
    })
}

impl Frame<'_> {
    /// Executes an instruction if it is of this kind, and says whether it was.
    pub fn rearrange(&mut self, machine: &mut Machine<'_>, value: Value) -> Result<bool, Fault> {
        let (plan, types) = (self.plan, &machine.module.types);
        let (Inst { op, ty, .. }, args) = (plan.function[value], plan.function.args(value));
        let length = plan.slot(value).fields.len();
        // The lane that an operand picks, if it picks one.
        let lane_at = |index: Value| match self.get(index) {
            [low, high @ ..] if low.undefined == 0 && high.iter().all(|word| *word == Word::default()) => {
                u32::try_from(low.bits).ok().filter(|&lane| lane < plan.function[args[0]].ty.lanes())
            }
            _ => None,
        };
        let mut result = std::mem::take(&mut machine.scratch);
        result.clear();
        match op {
            Op::Freeze => result.extend(self.get(args[0]).iter().map(|word| Word::from(word.bits))),
            Op::Build => args.iter().for_each(|&arg| result.extend(self.get(arg))),
            Op::Select => {
                let conditions = self.get(args[0]);
                let choices = self.get(args[1]).iter().zip(self.get(args[2])).enumerate();
                result.extend(choices.map(|(index, (&a, &b))| match conditions[index * conditions.len() / length] {
                    Word { undefined: 0, bits } => {
                        if bits == 1 {
                            a
                        } else {
                            b
                        }
                    }
                    _ => Word { bits: a.bits, undefined: a.undefined | b.undefined | (a.bits ^ b.bits) },
                }));
            }
            Op::Bitcast => {
                let (words, fields) = (self.get(args[0]), &plan.slot(args[0]).fields);
                result.extend(plan.slot(value).fields.iter().map(|&wanted| read_packed(words, fields, wanted)));
            }
            Op::SpaceCast => {
                let spaces = [plan.function[args[0]].ty, ty].map(|ty| ty.space());
                for word in self.get(args[0]) {
                    result.push(Word::defined_if(word.undefined == 0, machine.cast_address(word.bits, spaces)?));
                }
            }
            Op::Extract(_) | Op::ExtractAt => {
                let index = if let Op::Extract(index) = op { Some(index) } else { lane_at(args[1]) };
                result.extend(
                    index.map_or(&[][..], |index| &self.get(args[0])[plan.member_words(types, args[0], index)]),
                );
            }
            Op::Insert(_) | Op::InsertAt => {
                if let Some(index) = if let Op::Insert(index) = op { Some(index) } else { lane_at(args[2]) } {
                    result.extend(self.get(args[0]));
                    result[plan.member_words(types, value, index)].copy_from_slice(self.get(args[1]));
                }
            }
            Op::Shuffle(_) => {
                let (lanes, lane_words) = (plan.function[args[0]].ty.lanes(), length / ty.lanes() as usize);
                for &lane in plan.function.shuffle_mask(value) {
                    match lane {
                        Function::UNDEF_LANE => result.resize(result.len() + lane_words, Word::UNDEFINED),
                        _ => result.extend(
                            &self.get(args[(lane / lanes) as usize])[(lane % lanes) as usize * lane_words..]
                                [..lane_words],
                        ),
                    }
                }
            }
            Op::AddLimbs | Op::SubLimbs => {
                let (mut carry, mut is_defined) = (0, true);
                for (a, b) in args.iter().zip(&args[length..]).map(|(&a, &b)| (self.first(a), self.first(b))) {
                    let total =
                        carry + i128::from(a.bits) + if op == Op::AddLimbs { 1 } else { -1 } * i128::from(b.bits);
                    (carry, is_defined) = (total >> 64, is_defined && a.undefined | b.undefined == 0);
                    result.push(Word::defined_if(is_defined, total as u64));
                }
            }
            _ => {
                machine.scratch = result;
                return Ok(false);
            }
        }
        result.resize(length, Word::UNDEFINED);
        self.set(value, result.iter().copied());
        machine.scratch = result;
        Ok(true)
    }
}
