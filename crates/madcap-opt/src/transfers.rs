//! Expands `memcpy`, `memmove` and `memset` into loads and stores: straight ones if they are short, else a loop.
//!
//! Straight copies use wide accesses whatever the alignment. That lets a stack slot be split along its own fields, and
//! legalisation narrows the accesses that remain.

use madcap_ir::*;

use crate::Editor;

/// The most accesses, once they have been narrowed to their alignment, that are made without a loop.
const MAX_STRAIGHT_ACCESSES: u64 = 64;
const MAX_STRAIGHT_BYTES: u64 = 256;
/// For a stack slot, which could then be kept in registers.
const MAX_SLOT_BYTES: u64 = 1024;
const WIDEST: u64 = 16;

struct Job {
    op: Op,
    to: Value,
    /// The source address, or the byte to fill with.
    from: Value,
    transfer: Transfer,
}

pub fn expand_transfers(e: &mut Editor<'_>) {
    expand(e, true);
}

/// Leaves those that need a loop, whose length may yet turn out to be a constant.
pub fn expand_short_transfers(e: &mut Editor<'_>) {
    expand(e, false);
}

fn expand(e: &mut Editor<'_>, makes_loops: bool) {
    if !e.any(|inst| matches!(inst.op, Op::MemCopy(_) | Op::MemMove(_) | Op::MemSet(_))) {
        return;
    }
    e.sweep(|e, value| {
        let Inst { op, args: [to, from, length], .. } = e[value];
        let (Op::MemCopy(mut transfer) | Op::MemMove(mut transfer) | Op::MemSet(mut transfer)) = op else {
            return None;
        };
        // A volatile transfer keeps to the stated steps, so that its tail is not cut into bytes.
        let best =
            |stated: Align, address| if transfer.volatile { stated } else { stated.max(e.known(address).align_at(0)) };
        (transfer.to, transfer.from) =
            (best(transfer.to, to), if let Op::MemSet(_) = op { Align::MAX } else { best(transfer.from, from) });
        let job = Job { op, to, from, transfer };
        match e.bits_of(length) {
            Some(bytes) if bytes <= MAX_STRAIGHT_BYTES.min(MAX_STRAIGHT_ACCESSES * job.step()) => {
                job.straight(e, 0..bytes)
            }
            Some(bytes) if !makes_loops && bytes <= MAX_SLOT_BYTES && job.step() >= 4 && job.has_slot(e) => {
                job.straight(e, 0..bytes)
            }
            _ if makes_loops => job.looped(e, length),
            _ => return None,
        }
        Some(Value::NONE)
    });
}

impl Job {
    /// The widest access that both sides' alignment allows.
    fn step(&self) -> u64 {
        self.transfer.to.min(self.transfer.from).bytes().min(WIDEST)
    }

    /// That, or more where the target moves misaligned bytes in wide accesses.
    fn loop_step(&self, e: &Editor<'_>) -> u64 {
        let sides = [(self.to, self.transfer.to), (self.from, self.transfer.from)].into_iter();
        let addresses = sides.filter(|&(side, _)| e.ty(side).is_pointer());
        let widest = addresses.map(|(address, align)| e.machine.widest_access(e.ty(address).space(), align)).min();
        widest.filter(|_| !self.transfer.volatile).map_or(self.step(), |bytes| bytes.clamp(self.step(), WIDEST))
    }

    fn has_slot(&self, e: &Editor<'_>) -> bool {
        [self.to, self.from].into_iter().any(|address| matches!(e[e.object_of(address)].op, Op::Alloca(..)))
    }

    fn access(&self, align: Align) -> Access {
        Access {
            hints: if self.transfer.volatile { Hints::VOLATILE } else { Hints::empty() },
            ..Access::aligned(align)
        }
    }

    /// What belongs in `size` bytes of the destination.
    fn read(&self, e: &mut Editor<'_>, address: Value, size: u64, access: Access) -> Value {
        let lane = Type::int(8 * size.min(4) as u32);
        let ty = if size > 4 { lane.vector(size as u32 / 4) } else { lane };
        if !matches!(self.op, Op::MemSet(_)) {
            return e.load(ty, address, access);
        }
        let byte = e.unsigned_as(self.from, lane);
        let word = e.mul(byte, 0x0101_0101u32);
        e.join(ty, &vec![word; ty.lanes() as usize])
    }

    /// All loads come before all stores, so this serves overlapping objects too.
    fn straight(&self, e: &mut Editor<'_>, mut bytes: std::ops::Range<u64>) {
        let mut pieces = Vec::new();
        while !bytes.is_empty() {
            let size = 1 << (bytes.end - bytes.start).min(WIDEST).ilog2();
            let access = self.access(self.transfer.from).advanced(bytes.start);
            pieces.push((bytes.start, self.read(e, self.from, size, access)));
            bytes.start += size;
        }
        for (offset, piece) in pieces {
            e.store(self.to, piece, self.access(self.transfer.to).advanced(offset));
        }
    }

    fn looped(&self, e: &mut Editor<'_>, length: Value) {
        let ty = e.types().offset_type(e.ty(self.to));
        let length = e.unsigned_as(length, if e.fits_unsigned(length, 31) { Type::I32 } else { ty });
        let step = self.loop_step(e);
        let (zero, whole_steps) = (e.constant(e.ty(length), 0), e.and(length, -(step as i64)));
        let forward = |e: &mut Editor<'_>| {
            self.run(e, zero, whole_steps, step, false);
            self.run(e, whole_steps, length, 1, false)
        };
        let (to_space, from_space) = (e.ty(self.to).space(), e.ty(self.from).space());
        let may_overlap = to_space == from_space || e.machine.spaces_overlap(to_space, from_space);
        if !matches!(self.op, Op::MemMove(_)) || !may_overlap {
            forward(e);
            return;
        }
        let common = Type::pointer(if to_space == from_space { to_space } else { crate::machine::FLAT });
        let [to, from] = [self.to, self.from].map(|address| e.cast(Op::SpaceCast, address, common));
        let is_below = e.icmp(IntCond::Ult, to, from);
        e.if_else(is_below, forward, |e| {
            self.run(e, whole_steps, length, 1, true);
            self.run(e, zero, whole_steps, step, true)
        });
    }

    /// Moves the bytes from `start` up to `end`, `step` at a time.
    fn run(&self, e: &mut Editor<'_>, start: Value, end: Value, step: u64, backward: bool) -> Value {
        let at = |e: &mut Editor<'_>, base: Value, offset: Value| {
            if !e.ty(base).is_pointer() {
                return base;
            }
            let offset = e.unsigned_as(offset, e.types().offset_type(e.ty(base)));
            e.offset(base, offset)
        };
        let (first, last) = if backward { (end, start) } else { (start, end) };
        let [write, read] = [self.transfer.to, self.transfer.from].map(|align| self.access(align.min(Align::of(step))));
        let body = |e: &mut Editor<'_>, [position]: [Value; 1]| {
            let next = e.add(position, if backward { -(step as i64) } else { step as i64 });
            let [to, from] = [self.to, self.from].map(|base| at(e, base, if backward { next } else { position }));
            let piece = self.read(e, from, step, read);
            e.store(to, piece, write);
            (e.icmp(IntCond::Ne, next, last), [next])
        };
        let has_work = e.icmp(IntCond::Ne, start, end);
        let run_loop = |e: &mut Editor<'_>| {
            e.repeat([first], body);
            Value::NONE
        };
        e.if_else(has_work, run_loop, |_| Value::NONE)
    }
}
