//! The stretches of the code in which each register is live, and the value that it holds in each.

use smallvec::SmallVec;

use crate::mir::{Mir, Reg, Traits};

/// An instruction reads at twice its index in the code, and writes at the point after.
pub type Point = u32;

#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub start: Point,
    pub end: Point,
    /// Two registers with the same label hold the same value wherever both are live.
    pub holds: u32,
}

pub type Stretches = SmallVec<[Stretch; 1]>;

pub struct Liveness {
    /// By register, in order.
    pub stretches: Vec<Stretches>,
    /// By register: its reads and writes, each counting for more the more loops it is in.
    pub weights: Vec<f32>,
    /// Where each call destroys registers.
    pub calls: Vec<Point>,
    pub end: Point,
}

/// What one walk over the code notes of a register.
#[derive(Clone, Copy, Default)]
struct Notes {
    /// One more than the last block to name it, and than the last to write it.
    named_in: u32,
    written_in: u32,
    last_write: Point,
    /// What its last write is a copy of.
    source: Reg,
    is_written_in_several: bool,
    is_live_into_any: bool,
}

/// Until labels are known, a stretch holds this or the register that it is a copy of, if any.
const FROM_ENTRY: u32 = u32::MAX;

impl Liveness {
    /// Looks only at scalar registers, or only at the others.
    pub fn of(mir: &Mir, scalar: bool, may_linger: bool) -> Self {
        let count = mir.group_of.len();
        let mut liveness = Self { stretches: Vec::new(), weights: vec![0.0; count], calls: Vec::new(), end: 0 };
        liveness.stretches.resize_with(count, Stretches::new);
        let (mut notes, mut starts) = (vec![Notes::default(); count], Vec::with_capacity(mir.blocks.len() + 1));
        for block in 0..mir.blocks.len() {
            starts.push(liveness.end);
            liveness.walk(mir, block, scalar, may_linger, &mut notes);
        }
        starts.push(liveness.end);

        let labels = Labels::of(&notes);
        let mut tracer = Tracer::new(mir, scalar, &starts);
        for (reg, (stretches, notes)) in
            (0..).zip(liveness.stretches.iter_mut().zip(&notes)).filter(|(_, (_, notes))| notes.named_in != 0)
        {
            if notes.is_live_into_any {
                tracer.note_ends(reg, stretches, &labels);
            }
            stretches.iter_mut().for_each(|stretch| stretch.holds = labels.held_in(reg, stretch));
            if notes.is_live_into_any {
                tracer.trace(reg, labels.on_entry(reg), notes.written_in.wrapping_sub(1), stretches);
            } else if stretches.len() > 1 {
                stretches.dedup_by(join);
            }
        }
        liveness
    }

    /// Makes the stretches that lie within one block.
    fn walk(&mut self, mir: &Mir, block: usize, scalar: bool, may_linger: bool, notes: &mut [Notes]) {
        let (data, start, here) = (&mir.blocks[block], self.end, block as u32 + 1);
        let weight = 8f32.powi(data.loop_depth.min(10) as i32);
        let mut clause = None;
        for (position, &index) in data.code.iter().enumerate() {
            let (instr, point) = (&mir.instrs[index as usize], self.end);
            let weight = if instr.has(Traits::COPY) { weight / 8.0 } else { weight };
            if !instr.has(Traits::COPY | Traits::MARKER) {
                clause = clause.or(Some(point)).filter(|_| may_linger && instr.has(Traits::JOINS_CLAUSE));
            }
            let write_point = clause
                .filter(|_| instr.has(Traits::JOINS_CLAUSE))
                .unwrap_or(point + u32::from(!instr.has(Traits::EARLY)));
            let in_file = instr.slots(|operand| operand.is_vector() != scalar);
            instr.each_in(in_file & instr.read_slots(), |reg| {
                let (notes, stretches) = (&mut notes[reg as usize], &mut self.stretches[reg as usize]);
                self.weights[reg as usize] += weight;
                match stretches.last_mut().filter(|_| notes.named_in == here) {
                    Some(last) => last.end = point + 1,
                    None => {
                        stretches.push(Stretch { start, end: point + 1, holds: FROM_ENTRY });
                        (notes.named_in, notes.is_live_into_any) = (here, true);
                    }
                }
            });
            instr.each_in(in_file & instr.written_slots(), |reg| {
                // For a while after a scalar load, overwriting a part that nothing reads would mean waiting for it.
                let lingers = if scalar && may_linger && instr.has(Traits::LOAD) {
                    2 * (data.code.len() - position - 1).min(12) as u32
                } else {
                    0
                };
                let source = if instr.has(Traits::COPY) { instr.regs[madcap_amd_isa::Slot::SRC0.index()] } else { 0 };
                let (notes, start) = (&mut notes[reg as usize], write_point);
                self.weights[reg as usize] += weight;
                self.stretches[reg as usize].push(Stretch {
                    start,
                    end: start.max(point) + 1 + lingers,
                    holds: source,
                });
                notes.is_written_in_several |= notes.written_in != 0 && notes.written_in != here;
                (notes.named_in, notes.written_in, notes.last_write, notes.source) = (here, here, start, source);
            });
            if instr.has(Traits::CALL) {
                self.calls.push(point + 1);
            }
            self.end += 2;
        }
        // A point of its own keeps an empty block from letting two stretches merely touch.
        self.end += 1;
    }
}

/// For each register that is written in one block only: the point of its last write, and the first such register in the
/// chain of copies that leads to that. The others have no label, which is zero.
struct Labels(Vec<(Point, Reg)>);

impl Labels {
    fn of(notes: &[Notes]) -> Self {
        let mut labels = Self(Vec::with_capacity(notes.len()));
        for (reg, notes) in (0..).zip(notes) {
            let is_settled = notes.written_in != 0 && !notes.is_written_in_several;
            let label = if is_settled { labels.copied(notes.source, notes.last_write).unwrap_or(reg) } else { 0 };
            labels.0.push((notes.last_write, label));
        }
        labels
    }

    #[inline]
    fn copied(&self, source: Reg, point: Point) -> Option<Reg> {
        self.0.get(source as usize).filter(|&&(settled, label)| label != 0 && settled < point).map(|&(_, label)| label)
    }

    fn on_entry(&self, reg: Reg) -> u32 {
        Some(self.0[reg as usize].1).filter(|&label| label != 0).unwrap_or(reg)
    }

    #[inline]
    fn held_in(&self, reg: Reg, stretch: &Stretch) -> u32 {
        match self.0[reg as usize] {
            _ if stretch.holds == FROM_ENTRY => self.on_entry(reg),
            (last, label) if label != 0 && last == stretch.start => label,
            _ => self.copied(stretch.holds, stretch.start).unwrap_or(reg),
        }
    }
}

/// Follows a register back from the blocks that read it before they write it.
struct Tracer<'a> {
    mir: &'a Mir,
    scalar: bool,
    /// Of each block, and then the end of the last.
    starts: &'a [Point],
    /// By block: the last register that was found live on entry to it.
    live_in: Vec<Reg>,
    /// By block: the last register found to be written in it, with the point and label of its last write there.
    last_write: Vec<(Reg, Point, u32)>,
    first_block: u32,
    pending: Vec<u32>,
    found: Vec<Stretch>,
}

impl<'a> Tracer<'a> {
    fn new(mir: &'a Mir, scalar: bool, starts: &'a [Point]) -> Self {
        let (count, (pending, found)) = (starts.len(), Default::default());
        Self {
            mir,
            scalar,
            starts,
            live_in: vec![0; count],
            last_write: vec![(0, 0, 0); count],
            first_block: 0,
            pending,
            found,
        }
    }

    fn note_ends(&mut self, reg: Reg, stretches: &[Stretch], labels: &Labels) {
        for (index, stretch) in stretches.iter().enumerate() {
            let block = self.starts.partition_point(|&start| start <= stretch.start) - 1;
            if index == 0 {
                self.first_block = block as u32;
            }
            if stretch.holds == FROM_ENTRY {
                self.live_in[block] = reg;
                self.pending.push(block as u32);
            } else {
                self.last_write[block] = (reg, stretch.start, labels.held_in(reg, stretch));
            }
        }
    }

    fn trace(&mut self, reg: Reg, on_entry: u32, last_written: u32, stretches: &mut Stretches) {
        self.found.clear();
        self.found.extend_from_slice(stretches);
        while let Some(block) = self.pending.pop() {
            let data = &self.mir.blocks[block as usize];
            match (data.reached_from, if self.scalar { &data.linear_preds } else { &data.logical_preds }) {
                // It is live all through a region that does not write it.
                (Some(earlier), _) if earlier >= last_written => self.reach_end(reg, on_entry, earlier, block),
                (_, preds) => preds.iter().for_each(|&pred| self.reach_end(reg, on_entry, pred, pred + 1)),
            }
        }
        self.found.sort_unstable_by_key(|stretch| stretch.start);
        self.found.dedup_by(join);
        *stretches = Stretches::from_slice(&self.found);
    }

    /// Makes a register live at the end of a block, and from there until another starts.
    #[inline]
    fn reach_end(&mut self, reg: Reg, on_entry: u32, block: u32, until: u32) {
        // A wave that skips a register's writes skips its reads too, so it is not live before it first appears.
        if block < self.first_block {
            return;
        }
        let (start, holds) = match self.last_write[block as usize] {
            (written, start, holds) if written == reg => (start, holds),
            _ => {
                if std::mem::replace(&mut self.live_in[block as usize], reg) != reg {
                    self.pending.push(block);
                }
                (self.starts[block as usize], on_entry)
            }
        };
        let stretch = Stretch { start, end: self.starts[until as usize], holds };
        match self.found.last_mut() {
            Some(last) if last.start == stretch.end && last.holds == holds => last.start = start,
            _ => self.found.push(stretch),
        }
    }
}

/// Lengthens the last stretch by the next, if that goes on from it with the same value.
fn join(next: &mut Stretch, last: &mut Stretch) -> bool {
    let continues = next.start <= last.end && next.holds == last.holds;
    last.end = if continues { last.end.max(next.end) } else { last.end };
    continues
}
