//! What each function needs together with all that it may call.

use cranelift_entity::SecondaryMap;
use madcap_ir::Symbol;
use rustc_hash::FxHashMap;

use crate::code::{Code, Usage};
use crate::{Program, abi};

#[derive(Clone, Copy)]
pub struct Total {
    pub usage: Usage,
    /// Whether the stack has no known bound.
    pub has_dynamic_stack: bool,
}

pub struct Totals<'a> {
    program: &'a Program<'a>,
    functions: &'a SecondaryMap<Symbol, Option<Code>>,
    /// For a callee that is not known, or that is on the way to itself.
    unknown: Total,
    /// Nothing for a function whose callees are still being visited.
    found: FxHashMap<Symbol, Option<Total>>,
}

impl<'a> Totals<'a> {
    pub fn new(program: &'a Program<'a>, functions: &'a SecondaryMap<Symbol, Option<Code>>) -> Self {
        let callable = functions.values().flatten().filter(|code| code.kernel.is_none());
        let mut usage = callable.fold(Usage::default(), |most, code| most.with_registers_of(code.usage));
        if program.has_foreign_functions {
            // Any function keeps within these, whoever compiled it.
            (usage.sgprs, usage.vgprs) = (abi::sgpr_limit(program.target), abi::callee_vgpr_limit(program.target));
        }
        Self { program, functions, unknown: Total { usage, has_dynamic_stack: true }, found: FxHashMap::default() }
    }

    fn known(&self, function: Symbol) -> Total {
        self.found.get(&function).copied().flatten().unwrap_or(self.unknown)
    }

    pub fn of(&mut self, root: Symbol) -> Total {
        let (module, mut path) = (self.program.module, vec![(root, false)]);
        while let Some((symbol, is_done)) = path.pop() {
            let Some(code) = &self.functions[symbol] else { continue };
            let callees = code.callees.iter().map(|&callee| module.resolve(callee).0);
            if is_done {
                let mut total = Total { usage: code.usage, has_dynamic_stack: code.has_dynamic_slots };
                for callee in
                    callees.map(|callee| self.known(callee)).chain(code.calls_indirectly.then_some(self.unknown))
                {
                    let stack_bytes =
                        code.usage.stack_bytes.saturating_add(callee.usage.stack_bytes).max(total.usage.stack_bytes);
                    total.usage = Usage { stack_bytes, ..total.usage.with_registers_of(callee.usage) };
                    total.has_dynamic_stack |= callee.has_dynamic_stack;
                }
                self.found.insert(symbol, Some(total));
            } else if let std::collections::hash_map::Entry::Vacant(entry) = self.found.entry(symbol) {
                entry.insert(None);
                path.push((symbol, true));
                path.extend(callees.map(|callee| (callee, false)));
            }
        }
        self.known(root)
    }
}

impl Usage {
    fn with_registers_of(self, other: Self) -> Self {
        Self {
            sgprs: self.sgprs.max(other.sgprs),
            vgprs: self.vgprs.max(other.vgprs),
            agprs: self.agprs.max(other.agprs),
            ..self
        }
    }
}
