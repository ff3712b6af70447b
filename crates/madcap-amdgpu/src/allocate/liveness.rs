//! The stretches of the code in which each register is live, and the value that it holds in each.

use madcap_amd_isa::{Format, Operand, Slot};
use smallvec::SmallVec;

use crate::mir::{Bank, MachineBlock, Mir, Reg, Traits};

/// An instruction reads at twice its index in the code, and writes at the point after.
pub type Point = u32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    pub start: Point,
    pub end: Point,
    /// Two registers with the same label hold the same value wherever both are live.
    pub holds: u32,
}

pub type Stretches = SmallVec<[Stretch; 2]>;

/// What a round of allocation looks at.
#[derive(Clone, Copy)]
pub struct Scope {
    pub has_scalars: bool,
    /// Whether vector registers may live longer than they must, to keep clauses together.
    pub joins_clauses: bool,
    /// Whether the results of scalar loads may. Overwriting a part that nothing reads would mean waiting for it.
    pub lingers: bool,
}

pub struct Liveness {
    /// By register, in order.
    pub stretches: Vec<Stretches>,
    /// By register: its reads and writes, each counting for more the more loops it is in.
    pub weights: Vec<f32>,
    /// Where each call destroys registers.
    pub calls: Vec<Point>,
    pub end: Point,
}

/// In instructions.
const LINGERING: usize = 12;
/// How many times each loop is taken to run, and the depth past which more loops make no difference.
const ROUNDS: f32 = 8.0;
const DEEPEST: u32 = 10;
/// Until labels are known, a stretch holds this or the register that it is a copy of, if any.
const FROM_ENTRY: u32 = u32::MAX;

/// A stretch within one block.
#[derive(Clone, Copy, Default)]
struct Piece {
    stretch: Stretch,
    /// One more than the block's index.
    block: u32,
    /// The register's piece before this one, as an index into [`Walk::pieces`]. The first there stands for none.
    earlier: u32,
}

/// What one walk over the code notes of a register.
#[derive(Clone, Copy, Default)]
struct Notes {
    latest: Piece,
    /// One more than the last block to write it.
    written_in: u32,
    last_write: Point,
    /// During the walk, what its last write is a copy of. After it, the first register in the chain of copies that leads
    /// to that write, among those that are written in one block only. The others have no label, which is zero.
    label: Reg,
    is_written_in_several: bool,
    is_live_into_any: bool,
}

struct Walk {
    /// By register.
    notes: Vec<Notes>,
    pieces: Vec<Piece>,
    /// Of each block, and then the end of the last.
    starts: Vec<Point>,
}

impl Liveness {
    pub fn of(mir: &Mir, scope: Scope) -> Self {
        let count = mir.group_of.len();
        let mut liveness =
            Self { stretches: Vec::with_capacity(count), weights: vec![0.0; count], calls: Vec::new(), end: 0 };
        let mut walk = Walk {
            notes: vec![Notes::default(); count],
            pieces: vec![Piece::default()],
            starts: Vec::with_capacity(mir.blocks.len() + 1),
        };
        mir.blocks.iter().for_each(|block| walk.block(mir, block, scope, &mut liveness));
        walk.starts.push(liveness.end);
        walk.label();
        let mut tracer = Tracer::new(mir, &walk);
        liveness.stretches.extend((0..).zip(&walk.notes).map(|(reg, notes)| match notes.latest {
            Piece { block: 0, .. } => Stretches::new(),
            Piece { stretch, earlier: 0, .. } if !notes.is_live_into_any => {
                Stretches::from_slice(&[walk.labelled(reg, stretch)])
            }
            _ => Stretches::from_slice(tracer.trace(reg)),
        }));
        liveness
    }
}

impl Notes {
    #[inline]
    fn begin(&mut self, stretch: Stretch, block: u32, pieces: &mut Vec<Piece>) {
        let earlier = if self.latest.block == 0 {
            0
        } else {
            pieces.push(self.latest);
            pieces.len() as u32 - 1
        };
        self.latest = Piece { stretch, block, earlier };
    }
}

impl Walk {
    fn block(&mut self, mir: &Mir, block: &MachineBlock, scope: Scope, liveness: &mut Liveness) {
        let start = *self.starts.push_mut(liveness.end);
        let (here, weight) = (self.starts.len() as u32, ROUNDS.powi(block.loop_depth.min(DEEPEST) as i32));
        let (notes, weights, pieces) = (&mut self.notes[..], &mut liveness.weights[..], &mut self.pieces);
        let (mut point, mut clause) = (start, None);
        for (position, &index) in block.code.iter().enumerate() {
            let instr = &mir.instrs[index as usize];
            let (weight, source) =
                if instr.has(Traits::COPY) { (weight / ROUNDS, instr.regs[Slot::SRC0.index()]) } else { (weight, 0) };
            let slots = if scope.has_scalars { instr.slots(|_| true) } else { instr.slots(Operand::is_vector) };
            instr.each_in(slots & instr.read_slots(), |reg| {
                let notes = &mut notes[reg as usize];
                weights[reg as usize] += weight;
                if notes.latest.block != here {
                    notes.begin(Stretch { start, end: start, holds: FROM_ENTRY }, here, pieces);
                    notes.is_live_into_any = true;
                }
                notes.latest.stretch.end = point + 1;
            });
            let first = point + u32::from(!instr.has(Traits::EARLY));
            let mut written = Stretch { start: first, end: first + 1, holds: source };
            if instr.has(Traits::JOINS_CLAUSE) && scope.joins_clauses {
                (written.start, written.end) = (*clause.get_or_insert(point), point + 1);
            } else if !instr.has(Traits::COPY | Traits::MARKER) {
                clause = None;
            }
            if instr.has(Traits::LOAD) && scope.lingers && instr.inst.row.format == Format::Smem {
                written.end += 2 * LINGERING.min(block.code.len() - position - 1) as u32;
            }
            instr.each_in(slots & instr.written_slots(), |reg| {
                let notes = &mut notes[reg as usize];
                weights[reg as usize] += weight;
                notes.begin(written, here, pieces);
                notes.is_written_in_several |= notes.written_in != 0 && notes.written_in != here;
                (notes.written_in, notes.last_write, notes.label) = (here, written.start, source);
            });
            liveness.calls.extend(instr.has(Traits::CALL).then_some(point + 1));
            point += 2;
        }
        // A point of its own keeps an empty block from letting two stretches merely touch.
        liveness.end = point + 1;
    }

    fn label(&mut self) {
        for reg in 0..self.notes.len() as Reg {
            let Notes { label: source, last_write, written_in, is_written_in_several, .. } = self.notes[reg as usize];
            self.notes[reg as usize].label = match source {
                _ if written_in == 0 || is_written_in_several => 0,
                _ if source < reg => self.copied(source, last_write).unwrap_or(reg),
                _ => reg,
            };
        }
    }

    #[inline]
    fn copied(&self, source: Reg, point: Point) -> Option<Reg> {
        let Notes { label, last_write, .. } = self.notes[source as usize];
        (label != 0 && last_write < point).then_some(label)
    }

    fn label_on_entry(&self, reg: Reg) -> u32 {
        Some(self.notes[reg as usize].label).filter(|&label| label != 0).unwrap_or(reg)
    }

    #[inline]
    fn labelled(&self, reg: Reg, stretch: Stretch) -> Stretch {
        let holds = match self.notes[reg as usize] {
            _ if stretch.holds == FROM_ENTRY => self.label_on_entry(reg),
            Notes { label, last_write, .. } if label != 0 && last_write == stretch.start => label,
            _ => self.copied(stretch.holds, stretch.start).unwrap_or(reg),
        };
        Stretch { holds, ..stretch }
    }
}

/// Follows a register back from the blocks that read it before they write it.
struct Tracer<'a> {
    mir: &'a Mir,
    walk: &'a Walk,
    /// By block: the last register that was found live on entry to it.
    live_in: Vec<Reg>,
    /// By block: the last register found to be written in it, with the point and label of its last write there.
    last_write: Vec<(Reg, Point, u32)>,
    first_block: u32,
    pending: Vec<u32>,
    /// The later ones tend to come first.
    found: Vec<Stretch>,
}

impl<'a> Tracer<'a> {
    fn new(mir: &'a Mir, walk: &'a Walk) -> Self {
        let (count, (pending, found)) = (walk.starts.len(), Default::default());
        Self { mir, walk, live_in: vec![0; count], last_write: vec![(0, 0, 0); count], first_block: 0, pending, found }
    }

    fn trace(&mut self, reg: Reg) -> &[Stretch] {
        let (walk, is_scalar) = (self.walk, self.mir.bank(reg) == Bank::Scalar);
        let (notes, on_entry) = (&walk.notes[reg as usize], walk.label_on_entry(reg));
        self.found.clear();
        let mut piece = &notes.latest;
        while let Some(block) = piece.block.checked_sub(1) {
            let stretch = *self.found.push_mut(walk.labelled(reg, piece.stretch));
            if piece.stretch.holds == FROM_ENTRY {
                self.live_in[block as usize] = reg;
                self.pending.push(block);
            } else if self.last_write[block as usize].0 != reg {
                self.last_write[block as usize] = (reg, stretch.start, stretch.holds);
            }
            (self.first_block, piece) = (block, &walk.pieces[piece.earlier as usize]);
        }
        self.pending.reverse();
        while let Some(block) = self.pending.pop() {
            let data = &self.mir.blocks[block as usize];
            match (data.reached_from, if is_scalar { &data.linear_preds } else { &data.logical_preds }) {
                // It is live all through a region that does not write it.
                (Some(earlier), _) if earlier >= notes.written_in.wrapping_sub(1) => {
                    self.reach_end(reg, on_entry, earlier, block)
                }
                (_, preds) => preds.iter().for_each(|&pred| self.reach_end(reg, on_entry, pred, pred + 1)),
            }
        }
        self.found.reverse();
        self.found.sort_unstable_by_key(|stretch| stretch.start);
        self.found.dedup_by(join);
        &self.found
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
                (self.walk.starts[block as usize], on_entry)
            }
        };
        let stretch = Stretch { start, end: self.walk.starts[until as usize], holds };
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
