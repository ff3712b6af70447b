//! Waits for the results of memory instructions, each as late and as loosely as its counter allows.

use madcap_amd_isa::{Flags, Format, Generation, Modifier, Op as I, Slot, Target, symbolic};

use super::{Watcher, control, leaves};
use crate::code::{Accesses, Additions, Item, Note};
use crate::operands::{Operands, Run, is_vector_memory};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Queue {
    Loads,
    /// Before gfx10 they are counted with the loads.
    Stores,
    Lds,
    Scalar,
    /// gfx6 reads the data of a store some time after it starts.
    StoreData,
}

const QUEUES: usize = 5;
const NO_WAIT: u8 = u8::MAX;

#[derive(Clone, Copy)]
struct Pending {
    registers: Run,
    queue: Queue,
    /// The instructions that cannot finish before it. While only so many are unfinished, it is not among them.
    younger: u8,
    is_ordered: bool,
}

#[derive(Clone)]
pub struct InFlight {
    pending: Vec<Pending>,
    is_busy: [bool; QUEUES],
    /// A callee waits for all that its caller has started. So does what follows an instruction that is not tracked.
    must_drain: bool,
    recent: Option<RecentWait>,
}

/// The last wait in this block, while the next one could still be made part of it.
#[derive(Clone)]
struct RecentWait {
    /// Where it is in the code, and where its instructions start among the additions.
    position: usize,
    first: usize,
    counts: Counts,
}

/// By queue: how many instructions may still be unfinished.
type Counts = [u8; QUEUES];
/// A wait is an instruction too, so it is better to hold up this many others than to wait again after them.
const MOST_HELD_UP: usize = 4;

impl InFlight {
    pub fn on_entry(is_kernel: bool) -> Self {
        Self { pending: Vec::new(), is_busy: [!is_kernel; QUEUES], must_drain: !is_kernel, recent: None }
    }

    fn start(&mut self, queue: Queue, registers: Run, is_ordered: bool) {
        const MOST_COUNTED: u8 = 62;
        self.is_busy[queue as usize] = true;
        self.pending.retain(|earlier| (earlier.queue, earlier.registers) != (queue, registers) || !earlier.is_ordered);
        for earlier in
            self.pending.iter_mut().filter(|earlier| earlier.queue == queue && earlier.is_ordered && is_ordered)
        {
            earlier.younger = MOST_COUNTED.min(earlier.younger + 1);
        }
        self.pending.extend((!registers.is_empty()).then_some(Pending { registers, queue, younger: 0, is_ordered }));
    }

    fn wait(&mut self, mut counts: Counts, passed: &[Item], target: &Target, out: &mut Additions) {
        let [loads, stores, lds, scalar, store_data] = &mut counts;
        if target.generation < Generation::Gfx10 {
            *loads = (*stores).min(*loads);
            *stores = *loads;
        }
        if target.generation < Generation::Gfx12 {
            // Scalar loads are the quicker, so waiting for them too costs nothing and saves a wait.
            let has_only_scalar = self.is_busy[Queue::Scalar as usize] && !self.is_busy[Queue::Lds as usize];
            *lds = if *loads != NO_WAIT && has_only_scalar { 0 } else { (*lds).min(*scalar) };
            *scalar = if *lds == 0 { 0 } else { NO_WAIT };
            for (counter, count) in symbolic::wait_counters(target)
                .into_iter()
                .zip([loads, store_data, lds])
                .filter(|(_, count)| **count != NO_WAIT)
            {
                *count = (*count).min(counter.maximum() as u8 - 1);
            }
        }
        let joined = self.recent.take().and_then(|recent| {
            let between = &passed[passed.len() - (out.position - recent.position)..];
            recent.joined_with(counts, between)
        });
        let recent =
            self.recent.insert(joined.unwrap_or(RecentWait { position: out.position, first: out.list.len(), counts }));
        out.list.truncate(recent.first);
        out.list.extend(instructions_for(recent.counts, target).map(|wait| (recent.position, wait)));
        self.pending.retain(|pending| pending.younger < counts[pending.queue as usize]);
        self.is_busy.iter_mut().zip(counts).for_each(|(is_busy, count)| *is_busy &= count != 0);
    }

    fn drain(&self, counts: &mut Counts, queues: &[Queue]) {
        queues.iter().filter(|&&queue| self.is_busy[queue as usize]).for_each(|&queue| counts[queue as usize] = 0);
    }
}

impl RecentWait {
    /// The same wait, made strict enough to stand for one after these items too.
    fn joined_with(mut self, mut counts: Counts, between: &[Item]) -> Option<Self> {
        (between.len() <= MOST_HELD_UP).then_some(())?;
        let is_only_for_lds =
            counts.iter().enumerate().all(|(queue, &count)| queue == Queue::Lds as usize || count == NO_WAIT);
        for Item { inst, note, .. } in between {
            match inst.row.format {
                _ if matches!(note, Note::Drain(_)) => {}
                _ if *note != Note::None => return None,
                Format::Ds if is_only_for_lds && !inst.is_set(Modifier::Gds) => {
                    counts[Queue::Lds as usize] = counts[Queue::Lds as usize].checked_sub(1)?
                }
                Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3 | Format::Vopd | Format::Sop2 => {}
                _ if inst.op() == I::S_MOV_B32 => {}
                _ => return None,
            }
        }
        self.counts.iter_mut().zip(counts).for_each(|(count, new)| *count = new.min(*count));
        Some(self)
    }
}

fn instructions_for(counts: Counts, target: &Target) -> impl Iterator<Item = Item> {
    let [loads, stores, lds, scalar, store_data] = counts.map(|count| (count != NO_WAIT).then_some(u32::from(count)));
    let waits = if target.generation >= Generation::Gfx12 {
        let with_lds = |count: Option<u32>, alone, both| match count.zip(lds) {
            Some((count, lds)) => (both, Some(count << 8 | lds)),
            None => (alone, count),
        };
        [
            with_lds(loads, I::S_WAIT_LOADCNT, I::S_WAIT_LOADCNT_DSCNT),
            if loads.is_some() {
                (I::S_WAIT_STORECNT, stores)
            } else {
                with_lds(stores, I::S_WAIT_STORECNT, I::S_WAIT_STORECNT_DSCNT)
            },
            (I::S_WAIT_DSCNT, lds.filter(|_| loads.or(stores).is_none())),
            (I::S_WAIT_KMCNT, scalar),
        ]
    } else {
        let counters = symbolic::wait_counters(target);
        let idle = symbolic::Counter::idle(&counters);
        let operand = counters
            .into_iter()
            .zip([loads, store_data, lds])
            .fold(idle, |operand, (counter, count)| count.map_or(operand, |count| counter.set(operand, count)));
        let stores = stores.filter(|_| target.generation >= Generation::Gfx10);
        [
            (I::S_WAITCNT, (operand != idle).then_some(operand)),
            (I::S_WAITCNT_VSCNT, stores),
            (I::S_NOP, None),
            (I::S_NOP, None),
        ]
    };
    waits.into_iter().filter_map(|(op, operand)| Some(control(target, op, operand?)))
}

impl Watcher for InFlight {
    fn step(&mut self, passed: &[Item], item: &Item, target: &Target, out: &mut Additions) {
        use Queue::*;
        if passed.is_empty() {
            self.recent = None;
        }
        let (inst, format, mut counts) = (&item.inst, item.inst.row.format, [NO_WAIT; QUEUES]);
        let accesses_memory = is_vector_memory(format) || matches!(format, Format::Ds | Format::Smem);
        if self.pending.is_empty() && !accesses_memory && !format.is_scalar_alu() && !self.must_drain {
            return;
        }
        let (operands, is_call) = (Operands::of(inst), inst.op() == I::S_SWAPPC_B64);
        // One result cannot overtake another from the same queue.
        let follows = match format {
            Format::Ds => Some(Lds),
            _ => Some(Loads).filter(|_| {
                is_vector_memory(format) && format != Format::Flat && target.generation < Generation::Gfx12
            }),
        };
        let loads_to_lds = is_vector_memory(format) && (inst.row.has(Flags::LDS_ONLY) || inst.is_set(Modifier::Lds));
        let sees_lds = format == Format::Flat
            || format == Format::Ds && !inst.row.has(Flags::LDS_ONLY)
            || matches!(item.note, Note::Drain(accesses) if accesses.contains(Accesses::LDS));
        for pending in &self.pending {
            let is_overwritten =
                operands.writes(pending.registers) && (follows != Some(pending.queue) || !pending.is_ordered);
            if is_overwritten
                || pending.queue != StoreData && operands.reads(pending.registers)
                || pending.registers == Run::LDS && sees_lds
            {
                counts[pending.queue as usize] = counts[pending.queue as usize].min(pending.younger);
            }
        }
        match item.note {
            // A callee begins by waiting.
            _ if std::mem::take(&mut self.must_drain) || leaves(item) && !is_call => {
                self.drain(&mut counts, &[Loads, Lds, Scalar, StoreData])
            }
            // These cannot restart a memory instruction while the wave stands at a barrier.
            _ if inst.op() == I::S_BARRIER
                && (target.generation < Generation::Gfx90a || target.generation == Generation::Gfx10) =>
            {
                self.drain(&mut counts, &[Loads, Stores, Lds, Scalar])
            }
            _ => {}
        }
        if let Note::Drain(accesses) = item.note {
            let kinds = [(Accesses::LOADS, Loads), (Accesses::STORES, Stores), (Accesses::LDS, Lds)];
            kinds
                .into_iter()
                .filter(|&(kind, _)| accesses.contains(kind))
                .for_each(|(_, queue)| self.drain(&mut counts, &[queue]));
        }
        if counts != [NO_WAIT; QUEUES] {
            self.wait(counts, passed, target, out);
        }
        let result = operands.writes[0];
        match format {
            _ if leaves(item) => {
                self.pending.clear();
                self.is_busy = [true, true, true, false, false];
            }
            _ if matches!(inst.op(), I::BUFFER_GL0_INV | I::BUFFER_GL1_INV | I::GLOBAL_INV) => {}
            Format::Smem => self.start(Scalar, result, false),
            _ if matches!(
                inst.op(),
                I::S_SENDMSG_RTN_B32 | I::S_SENDMSG_RTN_B64 | I::S_GET_BARRIER_STATE | I::S_GET_WAVEID_IN_WORKGROUP
            ) =>
            {
                self.start(Scalar, result, false)
            }
            _ if inst.op() == I::S_BARRIER_SIGNAL_ISFIRST || inst.is_set(Modifier::Gds) => {
                (self.must_drain, self.is_busy) = (true, [true; QUEUES])
            }
            Format::Ds => self.start(Lds, result, true),
            _ if is_vector_memory(format) => {
                let (data, is_flat) = (Run::of(inst[Slot::DATA]), format == Format::Flat);
                // Cache controls may be counted either way, or not at all.
                if !result.is_empty() || loads_to_lds || target.generation < Generation::Gfx10 && !data.is_empty() {
                    self.start(Loads, if loads_to_lds { Run::LDS } else { result }, !is_flat);
                }
                self.is_busy[Stores as usize] |= !data.is_empty() || result.is_empty();
                if is_flat {
                    self.start(Lds, result, false);
                } else if target.generation == Generation::Gfx6 && !data.is_empty() {
                    self.start(StoreData, data, true);
                }
            }
            _ => {}
        }
    }

    fn merge(&mut self, other: &Self) -> bool {
        let is_busy = std::array::from_fn(|queue| self.is_busy[queue] || other.is_busy[queue]);
        let mut has_grown =
            std::mem::replace(&mut self.is_busy, is_busy) != is_busy || other.must_drain && !self.must_drain;
        self.must_drain |= other.must_drain;
        for new in &other.pending {
            match self.pending.iter_mut().find(|known| {
                (known.registers, known.queue, known.is_ordered) == (new.registers, new.queue, new.is_ordered)
            }) {
                Some(known) if known.younger <= new.younger => continue,
                Some(known) => *known = *new,
                None => self.pending.push(*new),
            }
            has_grown = true;
        }
        has_grown
    }
}
