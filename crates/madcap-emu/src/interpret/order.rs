//! The order in which a wave that runs in step would reach a function's blocks.
//!
//! An operation across whichever lanes are active needs to know who those are. Threads wait at such operations and at
//! back edges, and the earliest in this order go on first. A block follows those that lead to it, and a loop is in one
//! piece, so threads that have left a branch or a loop are still waiting when the rest come out.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use madcap_ir::{Block, Dominators, Function};

use crate::fault::Fault;

const DEEPEST_LOOP: i32 = 256;

pub struct Order {
    ranks: Vec<usize>,
    /// For the header of a loop, the rank of its last block.
    loop_ends: Vec<usize>,
}

impl Order {
    pub fn of(function: &Function) -> Result<Self, Fault> {
        let (blocks, count) = (Dominators::of(function).reverse_postorder().to_vec(), function.blocks.len());
        let mut numbers = vec![usize::MAX; count];
        blocks.iter().enumerate().for_each(|(number, block)| numbers[block.index()] = number);
        let number = |block: Block| numbers[block.index()];
        let latches = |header: Block| {
            function[header]
                .preds
                .iter()
                .copied()
                .filter(move |&pred| (number(header)..usize::MAX).contains(&number(pred)))
        };

        let (mut depths, mut seen_for) = (vec![0; count], vec![None; count]);
        for &header in &blocks {
            let mut unvisited: Vec<Block> = latches(header).collect();
            while let Some(block) = unvisited.pop() {
                if number(block) >= number(header) && seen_for[block.index()].replace(header) != Some(header) {
                    depths[block.index()] += 1;
                    if depths[block.index()] > DEEPEST_LOOP {
                        return Err(Fault::new(format!("loops nest more than {DEEPEST_LOOP} deep")));
                    }
                    unvisited.extend(function[block].preds.iter().filter(|_| block != header));
                }
            }
        }

        let forward = |from: Block| function[from].succs.iter().copied().filter(move |&to| number(to) > number(from));
        let mut unranked_edges = vec![0; count];
        blocks.iter().flat_map(|&block| forward(block)).for_each(|to| unranked_edges[to.index()] += 1);
        // Of the blocks that may come next, those in the innermost open loop do. A header is not yet in its own.
        let priority = |block: Block| {
            (depths[block.index()] - i32::from(latches(block).next().is_some()), Reverse(number(block)), block)
        };
        let (mut ranks, mut ready) = (vec![0; count], BinaryHeap::from([priority(Block::ENTRY)]));
        for rank in 0.. {
            let Some((_, _, block)) = ready.pop() else { break };
            ranks[block.index()] = rank;
            for to in forward(block) {
                unranked_edges[to.index()] -= 1;
                ready.extend((unranked_edges[to.index()] == 0).then(|| priority(to)));
            }
        }
        let mut loop_ends = vec![0; count];
        for &header in &blocks {
            loop_ends[header.index()] = latches(header).map(|latch| ranks[latch.index()]).max().unwrap_or(0);
        }
        Ok(Self { ranks, loop_ends })
    }

    pub fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.ranks[to.index()] <= self.ranks[from.index()]
    }

    pub fn of_instruction(&self, block: Block, index: usize) -> (usize, usize) {
        (self.ranks[block.index()], index)
    }

    /// After everything in the loop, and after the back edges of the loops inside it.
    pub fn of_back_edge(&self, header: Block) -> (usize, usize) {
        (self.loop_ends[header.index()], usize::MAX - self.ranks[header.index()])
    }
}
