//! The stretches of the code in which each register is live, and the value that it holds in each.

use smallvec::SmallVec;

use crate::mir::{Bank, Mir, Reg, Traits};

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

#[derive(Clone, Copy, Default)]
struct Event {
    point: Point,
    block: u32,
    is_write: bool,
    /// For so many points after a scalar load, overwriting a part that nothing reads would mean waiting for it.
    lingers: u8,
    /// For a copy, the register that it is of.
    source: Reg,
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

impl Liveness {
    /// Looks only at scalar registers, or only at the others.
    pub fn of(mir: &Mir, scalar: bool, may_linger: bool) -> Self {
        let count = mir.group_of.len();
        let mut liveness =
            Self { stretches: vec![Stretches::new(); count], weights: vec![0.0; count], calls: Vec::new(), end: 0 };
        let (mut unsorted, mut starts, mut spans) =
            (Vec::<(Reg, Event)>::with_capacity(2 * mir.instrs.len()), vec![0u32; count + 1], Vec::new());
        for (data, block) in mir.blocks.iter().zip(0..) {
            let (start, weight) = (liveness.end, 8f32.powi(data.loop_depth.min(10) as i32));
            for instr in data.code.iter().map(|&index| &mir.instrs[index as usize]) {
                let point = liveness.end;
                let mut note = |reg: Reg, event: Event| {
                    if (mir.bank(reg) == Bank::Scalar) == scalar {
                        unsorted.push((reg, event));
                        starts[reg as usize] += 1;
                        liveness.weights[reg as usize] += if instr.has(Traits::COPY) { weight / 8.0 } else { weight };
                    }
                };
                instr.each_read(|reg| note(reg, Event { point, block, ..Event::default() }));
                let lingers = if may_linger && instr.has(Traits::LOAD) {
                    2 * (data.code.len() - (point - start) as usize / 2 - 1).min(12) as u8
                } else {
                    0
                };
                let source = if instr.has(Traits::COPY) { instr.regs[madcap_amd_isa::Slot::SRC0.index()] } else { 0 };
                instr.each_write(|reg| {
                    note(
                        reg,
                        Event {
                            point: point + u32::from(!instr.has(Traits::EARLY)),
                            block,
                            is_write: true,
                            lingers,
                            source,
                        },
                    )
                });
                liveness.calls.extend(instr.has(Traits::CALL).then_some(point + 1));
                liveness.end += 2;
            }
            // A point of its own keeps an empty block from letting two stretches merely touch.
            liveness.end += 1;
            spans.push((start, liveness.end));
        }
        (1..=count).for_each(|reg| starts[reg] += starts[reg - 1]);
        let mut events = vec![Event::default(); unsorted.len()];
        for (reg, event) in unsorted.into_iter().rev() {
            starts[reg as usize] -= 1;
            events[starts[reg as usize] as usize] = event;
        }
        let events_of = |reg: Reg| &events[starts[reg as usize] as usize..starts[reg as usize + 1] as usize];
        let mut tracer = Tracer {
            mir,
            scalar,
            spans: &spans,
            live_in: vec![0; spans.len()],
            last_write: vec![(0, 0, 0); spans.len()],
            pending: Vec::new(),
        };
        let labels = Labels::of(count, &events_of);
        for reg in (1..count as Reg).filter(|&reg| !events_of(reg).is_empty()) {
            tracer.trace(reg, events_of(reg), &labels, &mut liveness.stretches[reg as usize]);
        }
        liveness
    }
}

/// For each register that is written in one block only: the point of its last write, and the first such register in the
/// chain of copies that leads to that.
struct Labels(Vec<Option<(Point, Reg)>>);

impl Labels {
    fn of<'e>(count: usize, events_of: &impl Fn(Reg) -> &'e [Event]) -> Self {
        let mut labels = Self(Vec::with_capacity(count));
        for reg in 0..count as Reg {
            let mut writes = events_of(reg).iter().filter(|event| event.is_write);
            let last = writes.next_back().filter(|last| writes.next().is_none_or(|first| first.block == last.block));
            labels.0.push(last.map(|last| (last.point, labels.copied_by(last).unwrap_or(reg))));
        }
        labels
    }

    fn copied_by(&self, write: &Event) -> Option<Reg> {
        self.0.get(write.source as usize)?.filter(|&(settled, _)| settled < write.point).map(|(_, label)| label)
    }

    /// What a register holds after a write, or on entry to a block if there is none.
    fn after(&self, reg: Reg, write: Option<&Event>) -> u32 {
        let settled = self.0[reg as usize].filter(|&(last, _)| write.is_none_or(|write| write.point == last));
        settled.map(|(_, label)| label).or_else(|| self.copied_by(write?)).unwrap_or(reg)
    }
}

struct Tracer<'a> {
    mir: &'a Mir,
    scalar: bool,
    spans: &'a [(Point, Point)],
    /// By block: the last register that was found live on entry to it.
    live_in: Vec<Reg>,
    /// By block: the last register found to be written in it, with the point and label of its last write there.
    last_write: Vec<(Reg, Point, u32)>,
    pending: Vec<u32>,
}

impl Tracer<'_> {
    fn trace(&mut self, reg: Reg, events: &[Event], labels: &Labels, stretches: &mut Stretches) {
        let on_entry = labels.after(reg, None);
        let mut current_block = u32::MAX;
        for event in events {
            let is_first_here = std::mem::replace(&mut current_block, event.block) != event.block;
            if event.is_write {
                let holds = labels.after(reg, Some(event));
                stretches.push(Stretch { start: event.point, end: event.point + 1 + u32::from(event.lingers), holds });
                self.last_write[event.block as usize] = (reg, event.point, holds);
            } else if is_first_here {
                stretches.push(Stretch {
                    start: self.spans[event.block as usize].0,
                    end: event.point + 1,
                    holds: on_entry,
                });
                self.live_in[event.block as usize] = reg;
                self.pending.push(event.block);
            } else if let Some(last) = stretches.last_mut() {
                last.end = event.point + 1;
            }
        }
        let is_local = self.pending.is_empty();
        while let Some(block) = self.pending.pop() {
            let data = &self.mir.blocks[block as usize];
            // A wave that skips a register's writes skips its reads too, so it is not live before it first appears.
            for &pred in if self.scalar { &data.linear_preds } else { &data.logical_preds }
                .iter()
                .filter(|&&pred| pred >= events[0].block)
            {
                let (start, end) = self.spans[pred as usize];
                match self.last_write[pred as usize] {
                    (written, start, holds) if written == reg => stretches.push(Stretch { start, end, holds }),
                    _ => {
                        stretches.push(Stretch { start, end, holds: on_entry });
                        if std::mem::replace(&mut self.live_in[pred as usize], reg) != reg {
                            self.pending.push(pred);
                        }
                    }
                }
            }
        }
        if !is_local {
            stretches.sort_unstable_by_key(|stretch| stretch.start);
        }
        stretches.dedup_by(|next, last| {
            let continues = next.start <= last.end && next.holds == last.holds;
            last.end = if continues { last.end.max(next.end) } else { last.end };
            continues
        });
    }
}
