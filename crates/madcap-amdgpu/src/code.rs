//! A function after register allocation: real instructions in their final order, and what a loader must know of it.

use bitflags::bitflags;
use madcap_amd_isa::Inst;
use madcap_ir::{LineId, Symbol};

#[derive(Clone)]
pub struct Code {
    pub symbol: Symbol,
    pub items: Vec<Item>,
    /// The text of each [`Note::Assembly`], with its operands filled in.
    pub assembly: Vec<String>,
    pub usage: Usage,
    /// Each instruction's place in the input and its name, before any two are issued as one.
    pub choices: Vec<(u32, String)>,
    /// Nothing for a function that is not a kernel.
    pub kernel: Option<KernelSetup>,
    /// The functions that it calls by name.
    pub callees: Vec<Symbol>,
    pub calls_indirectly: bool,
    pub has_dynamic_slots: bool,
}

#[derive(Clone, Copy)]
pub struct Item {
    pub inst: Inst,
    pub note: Note,
    pub line: LineId,
}

/// What an instruction's bits do not say yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Note {
    #[default]
    None,
    /// It branches to the label with this number.
    Branch(u32),
    /// Not an instruction.
    Label(u32),
    /// Its literal is half of the distance to a symbol, or to the symbol's entry in the global offset table, from the
    /// address that the `s_getpc_b64` before it gave.
    Distance { symbol: Symbol, through_table: bool, high: bool },
    /// Not an instruction: the accesses of these kinds that have been started must finish here.
    Drain(Accesses),
    /// Not an instruction: an index into [`Code::assembly`].
    Assembly(u32),
}

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Accesses: u8 {
        /// Vector memory loads, and atomics that return a value.
        const LOADS = 1;
        const STORES = 1 << 1;
        /// The local data share.
        const LDS = 1 << 2;
    }
}

/// What one function needs by itself, without those that it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// One more than the highest register of each file. VCC and its kin are not counted.
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    /// For each lane, in bytes.
    pub stack_bytes: u32,
    /// In registers.
    pub spilled_sgprs: u32,
    pub spilled_vgprs: u32,
}

bitflags! {
    /// What the hardware or a caller can give a function besides its arguments.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Inputs: u16 {
        const SCRATCH_DESCRIPTOR = 1;
        const DISPATCH_POINTER = 1 << 1;
        const QUEUE_POINTER = 1 << 2;
        const KERNARG_POINTER = 1 << 3;
        const DISPATCH_ID = 1 << 4;
        const FLAT_SCRATCH_INIT = 1 << 5;
        const GROUP_X = 1 << 6;
        const GROUP_Y = 1 << 7;
        const GROUP_Z = 1 << 8;
        const ITEM_X = 1 << 9;
        const ITEM_Y = 1 << 10;
        const ITEM_Z = 1 << 11;
        /// The arguments that the runtime puts after the kernel's own.
        const HIDDEN_ARGUMENTS = 1 << 12;
    }
}

/// How the hardware is to start a kernel.
#[derive(Clone, Debug, Default)]
pub struct KernelSetup {
    pub inputs: Inputs,
    /// With any padding.
    pub user_sgprs: u32,
    /// The leading dwords of the arguments that arrive in the last of those.
    pub preloaded_dwords: u32,
    /// The offset and size of each of the kernel's own arguments.
    pub arguments: Vec<(u32, u32)>,
    /// Where the hidden arguments start, if they are in [`Self::inputs`].
    pub hidden_offset: u32,
    pub kernarg_bytes: u32,
    pub kernarg_align: u32,
    pub lds_bytes: u32,
    pub uses_dynamic_lds: bool,
    /// Inline assembly uses the register, so it must be there.
    pub names_flat_scratch: bool,
    pub max_group_size: u32,
    /// Whether `f32` denormals are flushed, and whether `f16` and `f64` ones are.
    pub flushes: [bool; 2],
}

impl From<Inst> for Item {
    fn from(inst: Inst) -> Self {
        Self { inst, note: Note::None, line: LineId::default() }
    }
}

/// Items that are to go into the code, in order, each with the position of the item that it goes before.
#[derive(Clone, Default)]
pub struct Additions {
    pub list: Vec<(usize, Item)>,
    /// Where the next one goes.
    pub position: usize,
}

impl Additions {
    pub fn push(&mut self, item: Item) {
        self.list.push((self.position, item));
    }

    /// Moves each item of the code once.
    pub fn apply<'a>(additions: impl DoubleEndedIterator<Item = &'a (usize, Item)> + Clone, items: &mut Vec<Item>) {
        let (mut end, mut shift) = (items.len(), additions.clone().count());
        items.extend(additions.clone().map(|&(_, item)| item));
        for &(position, item) in additions.rev() {
            items.copy_within(position..end, position + shift);
            (end, shift) = (position, shift - 1);
            items[position + shift] = item;
        }
    }
}

impl Extend<Item> for Additions {
    #[inline]
    fn extend<T: IntoIterator<Item = Item>>(&mut self, items: T) {
        items.into_iter().for_each(|item| self.push(item));
    }
}
