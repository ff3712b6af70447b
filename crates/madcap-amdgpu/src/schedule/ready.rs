//! The units that the scheduler could place next.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::BATCH;

pub struct Held {
    pub unit: u32,
    /// When it is far enough from its first use.
    pub due: u32,
    pub registers: i32,
}

#[derive(Default)]
pub struct Ready {
    /// How many instructions have been placed.
    pub clock: u32,
    /// These take no more registers than they free.
    pub sinking: Vec<u32>,
    /// Each below its rank.
    in_order: BinaryHeap<u64>,
    pub peak: i32,
    /// Computations whose results take a few cycles, each with when it is due.
    pub delayed: BinaryHeap<(Reverse<u32>, u32)>,
    /// The longest held first, and the vector registers that placing them all would free.
    pub loads: VecDeque<Held>,
    pub held_registers: i32,
    /// Loads that go together, the last first.
    pub batch: Vec<u32>,
}

impl Ready {
    pub fn hold(&mut self, unit: u32, latency: u32, registers: i32) {
        self.loads.push_back(Held { unit, due: self.clock + latency, registers: registers.max(0) });
        self.held_registers += registers.max(0);
    }

    pub fn keep_in_order(&mut self, unit: u32, rank: u32) {
        self.in_order.push(u64::from(rank) << 32 | u64::from(unit));
    }

    pub fn next_in_order(&mut self) -> Option<u32> {
        self.in_order.pop().map(|ranked| ranked as u32)
    }

    /// Whether all that is left would rather wait.
    pub fn is_idle(&self) -> bool {
        self.sinking.is_empty() && self.in_order.is_empty()
    }

    /// Takes the loads that are due, and of the others the older ones.
    pub fn start_batch(&mut self) {
        let mut wanted = if self.is_idle() { i32::MAX } else { (self.held_registers / 2).max(BATCH) };
        while let Some(load) = self.loads.pop_front_if(|load| wanted > 0 || load.due <= self.clock) {
            wanted -= load.registers;
            self.held_registers -= load.registers;
            self.batch.push(load.unit);
        }
        self.batch.reverse();
    }
}
