//! What a module says about its kernels that no GPU can do as written: aliases, calls to kernels and constructors.

use madcap_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

fn positions(functions: &[Function]) -> FxHashMap<Symbol, usize> {
    functions.iter().enumerate().map(|(index, function)| (function.symbol, index)).collect()
}

fn is_kernel(module: &Module, symbol: Symbol) -> bool {
    module.prototype(symbol).is_some_and(|callee| callee.has_body && callee.signature.convention == Convention::Kernel)
}

/// Makes each exported alias of a function a function with the same body. One of a whole internal variable becomes
/// that variable's name. Where the target `has_aliases`, only kernels need this.
pub fn copy_aliased_definitions(module: &mut Module, functions: &mut Vec<Function>, has_aliases: bool) {
    let bodies = std::cell::OnceCell::new();
    for symbol in module.symbols.keys() {
        let SymbolData { kind: SymbolKind::Alias(target, 0), linkage, .. } = module.symbols[symbol] else { continue };
        if linkage == Linkage::Internal || has_aliases && !is_kernel(module, target) {
            continue;
        }
        if let Some(&index) = bodies.get_or_init(|| positions(functions)).get(&target) {
            let mut copy = functions[index].clone();
            copy.symbol = symbol;
            functions.push(copy);
            module.symbols[symbol].kind = module.symbols[target].kind.clone();
        } else if module.symbols[target].linkage == Linkage::Internal {
            let own = std::mem::take(&mut module.symbols[symbol].name);
            module.symbols[symbol].name = std::mem::replace(&mut module.symbols[target].name, own);
            (module.symbols[target].linkage, module.symbols[symbol].linkage) = (linkage, Linkage::Internal);
        }
    }
}

/// Only the host can start a kernel, so a call to one goes to a copy that is an ordinary function.
pub fn copy_called_kernels(module: &mut Module, functions: &mut Vec<Function>) {
    let (mut copies, mut index) = (FxHashMap::default(), 0);
    let (mut bodies, mut names) = (None, None);
    while let Some(f) = functions.get(index) {
        let kernel_called = |value: Value| match (f[value].op, f[*f.args(value).first()?].op) {
            (Op::Call(call), Op::Symbol(named)) => {
                Some((value, call, module.resolve(named).0)).filter(|&(.., callee)| is_kernel(module, callee))
            }
            _ => None,
        };
        let calls = f.placed().filter(|&value| matches!(f[value].op, Op::Call(_)));
        for (value, call, kernel) in calls.filter_map(kernel_called).collect::<Vec<_>>() {
            let copy = *copies.entry(kernel).or_insert_with(|| {
                let mut data = SymbolData { linkage: Linkage::Internal, ..module.symbols[kernel].clone() };
                let names = names.get_or_insert_with(|| {
                    module.symbols.values().map(|other| other.name.clone()).collect::<FxHashSet<_>>()
                });
                while !names.insert(data.name.clone()) {
                    data.name = [&data.name, &b"$called"[..]].concat().into();
                }
                if let SymbolKind::Function(prototype) = &mut data.kind {
                    prototype.signature.convention = Convention::Device;
                }
                let symbol = module.symbols.push(data);
                let body =
                    bodies.get_or_insert_with(|| positions(functions)).get(&kernel).map(|&at| functions[at].clone());
                functions.extend(body.map(|mut body| {
                    body.symbol = symbol;
                    body
                }));
                symbol
            });
            let f = &mut functions[index];
            f.args_mut(value)[0] = f.leaf(Op::Symbol(copy), f[f.args(value)[0]].ty);
            module.calls[call].convention = Convention::Device;
        }
        index += 1;
    }
}

/// Replaces `llvm.global_ctors` and `llvm.global_dtors` by kernels with these names, for the host to run with one
/// thread. Gives the kernels that were needed.
pub fn gather_constructors(
    module: &mut Module,
    functions: &mut Vec<Function>,
    names: [&str; 2],
) -> [Option<Symbol>; 2] {
    [("llvm.global_ctors", names[0], false), ("llvm.global_dtors", names[1], true)].map(|(list, name, backward)| {
        let named = |wanted: &str| module.symbols.iter().find(|(_, data)| *data.name == *wanted.as_bytes());
        // An earlier tool may have made the kernel already.
        let (list, data) = named(list).filter(|_| named(name).is_none())?;
        let (variable, origin) = (module.variable(list)?, Origin { offset: data.offset, ..Origin::default() });
        let (contents, stride) =
            (variable.initializer.as_ref()?, module.types.size(module.types.member(variable.ty, 0)?).max(1));
        // An entry is a priority, a function and a datum.
        let mut entries: Vec<_> =
            contents.relocations.iter().filter(|relocation| relocation.offset % stride <= 8).collect();
        entries.sort_by_key(|entry| {
            let priority = contents.bytes.iter().skip((entry.offset / stride * stride) as usize).take(4);
            priority.rfold(0u32, |high, &byte| high << 8 | u32::from(byte))
        });
        if backward {
            entries.reverse();
        }
        let callees: Vec<_> = entries.into_iter().map(|entry| entry.symbol).collect();
        let (mut f, call) = (Function::new(list, origin, 0), module.calls.push(Signature::default()));
        let block = f.add_block();
        for &callee in &callees {
            let address = f.leaf(Op::Symbol(callee), Type::pointer(module.symbols[callee].space));
            let called = f.create(Op::Call(call), Type::VOID, Flags::EFFECTS, &[address], origin);
            f[block].insts.push(called);
        }
        let exit = f.create(Op::Return, Type::VOID, Flags::empty(), &[], origin);
        f[block].insts.push(exit);
        (!callees.is_empty()).then(|| {
            let signature = Signature { convention: Convention::Kernel, ..Signature::default() };
            let kind = SymbolKind::Function(Prototype { signature, has_body: true, ..Prototype::default() });
            let (name, linkage, visibility) = (name.as_bytes().into(), Linkage::External, Visibility::Default);
            module.symbols[list] = SymbolData { name, linkage, visibility, space: 0, offset: origin.offset, kind };
            functions.push(f);
            list
        })
    })
}
