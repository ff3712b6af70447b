//! Attributes. A list names groups, and a group holds those of the function, its result or one parameter.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use super::Reader;
use super::stream::{Operands, damaged, string_of};
use super::types::FunctionType;
use crate::Result;
use crate::attributes::{function_traits, param_traits};

#[derive(Default)]
struct Group {
    /// Zero for the result, the parameters from one on, and [`FUNCTION`].
    slot: u32,
    attributes: Attributes,
    /// Without its types.
    param: Param,
    pointee: Option<u64>,
}

const FUNCTION: u32 = u32::MAX;

#[derive(Default)]
pub struct AttributeTable {
    groups: FxHashMap<u64, Group>,
    lists: Vec<Box<[u64]>>,
}

const ALIGN: u64 = 1;
const STACK_ALIGN: u64 = 25;
const MEMORY: u64 = 86;
const DENORMAL_MODES: u64 = 106;

/// The names of the kinds that set a trait.
fn name_of(kind: u64) -> &'static [u8] {
    match kind {
        2 => b"alwaysinline",
        3 => b"byval",
        5 => b"inreg",
        9 => b"noalias",
        14 => b"noinline",
        17 => b"noreturn",
        20 => b"readnone",
        21 => b"readonly",
        24 => b"signext",
        34 => b"zeroext",
        37 => b"optnone",
        43 => b"convergent",
        52 => b"writeonly",
        61 => b"willreturn",
        69 => b"byref",
        _ => b"",
    }
}

impl AttributeTable {
    pub fn add_list(&mut self, groups: Operands<'_>) -> Result<()> {
        self.lists.push(groups.rest.into());
        Ok(())
    }

    pub fn add_group(&mut self, mut operands: Operands<'_>) -> Result<()> {
        let [number, slot] = operands.array()?;
        let mut group = Group { slot: slot as u32, ..Group::default() };
        while let Some(form) = operands.optional() {
            match form {
                0 | 5 => group.add_flag(operands.take()?),
                1 => operands.array().map(|[kind, value]| group.add_number(kind, value))?,
                3 | 4 => {
                    let key = string(&mut operands)?;
                    let value = if form == 4 { string(&mut operands)? } else { String::new() };
                    group.param.traits |= param_traits(key.as_bytes()).unwrap_or_default();
                    group.attributes.set(&key, &value);
                }
                6 => {
                    let [kind, ty] = operands.array()?;
                    group.add_flag(kind);
                    group.pointee = Some(ty).filter(|_| !name_of(kind).is_empty()).or(group.pointee);
                }
                7 => operands.array().and_then(|[_, width]| operands.skip_range(width))?,
                8 => {
                    let [_, count, width] = operands.array()?;
                    (0..count).try_for_each(|_| operands.skip_range(width))?;
                }
                _ => return Err(operands.damaged("an attribute has an unknown form")),
            }
        }
        self.groups.insert(number, group);
        Ok(())
    }
}

fn string(operands: &mut Operands<'_>) -> Result<String> {
    let length = operands.rest.iter().take_while(|&&character| character != 0).count();
    Ok(string_of(&operands.several(length as u64 + 1)?[..length]))
}

impl Group {
    fn add_flag(&mut self, kind: u64) {
        self.attributes.traits |= function_traits(name_of(kind)).unwrap_or_default();
        self.param.traits |= param_traits(name_of(kind)).unwrap_or_default();
    }

    fn add_number(&mut self, kind: u64, value: u64) {
        match kind {
            ALIGN => self.param.align = Some(Align::of(value.max(1))),
            STACK_ALIGN => self.param.slot_align = Some(Align::of(value.max(1))),
            // Each kind of memory has a bit for reading and one for writing. The top byte is a version.
            MEMORY => {
                const READS: u64 = 0x55_5555_5555_5555;
                self.attributes.traits.set(FunctionTraits::NO_READ, value & READS == 0);
                self.attributes.traits.set(FunctionTraits::NO_WRITE, value & READS << 1 == 0);
            }
            DENORMAL_MODES => {
                let mode = |at: u32| ["ieee", "preserve-sign", "positive-zero", "dynamic"][(value >> at & 3) as usize];
                self.attributes.set("denormal-fp-math", &format!("{},{}", mode(0), mode(2)));
                self.attributes.set("denormal-fp-math-f32", &format!("{},{}", mode(4), mode(6)));
            }
            _ => {}
        }
    }
}

impl<'a> Reader<'a> {
    /// Gives a result and its parameters their attributes, and finds those of the function. `list` counts from one.
    pub(super) fn apply_attributes(
        &mut self,
        list: u64,
        ty: &FunctionType<'_>,
        result: &mut Param,
        params: &mut [Param],
    ) -> Result<Option<&'a Attributes>> {
        let (table, mut of_function) = (&self.index.attributes, None);
        let Some(list) = list.checked_sub(1) else { return Ok(None) };
        let groups = table.lists.get(list as usize).filter(|groups| groups.len() <= params.len() + 2);
        let groups = groups.ok_or_else(|| damaged(self.offset, "a list of attributes does not suit its function"))?;
        for group in groups.iter().filter_map(|number| table.groups.get(number)) {
            let index = (group.slot as usize).wrapping_sub(1);
            let param = if group.slot == 0 { Some(&mut *result) } else { params.get_mut(index) };
            if group.slot == FUNCTION {
                of_function = Some(&group.attributes);
            } else if let Some(param) = param {
                *param = Param { ty: param.ty, ..group.param };
                if param.traits.intersects(ParamTraits::BY_VALUE | ParamTraits::BY_REFERENCE) {
                    // Until LLVM 9, the pointer's own type said it.
                    let pointee = group.pointee.or_else(|| self.pointee(*ty.params.get(index)?));
                    param.pointee =
                        Some(self.value_type(pointee.ok_or_else(|| damaged(self.offset, "'byval' has no type"))?)?);
                }
            }
        }
        Ok(of_function)
    }
}
