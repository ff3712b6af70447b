//! The dominator tree, by the Semi-NCA algorithm (Georgiadis, 2005), with constant-time queries.

use crate::{Block, Function};

const UNREACHED: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Node {
    parent: Block,
    /// This block's index in the tree's preorder, and the size of its subtree.
    first: u32,
    size: u32,
}

#[derive(Clone, Default)]
pub struct Dominators {
    nodes: Vec<Node>,
    preorder: Vec<Block>,
    reverse_postorder: Vec<Block>,
}

/// A block in the depth-first search, known by its preorder number.
#[derive(Clone, Copy)]
struct Visit {
    block: Block,
    dominator: u32,
    ancestor: u32,
    semi: u32,
    /// The least `semi` on the path to `ancestor`.
    least: u32,
}

impl Dominators {
    pub fn of(f: &Function) -> Self {
        let mut number = vec![UNREACHED; f.blocks.len()];
        let (mut visits, reverse_postorder) = search(f, &mut number);
        find_dominators(f, &number, &mut visits);

        let mut nodes = vec![Node { parent: Block::ENTRY, first: UNREACHED, size: 0 }; f.blocks.len()];
        for visit in visits.iter().rev() {
            let parent = visits[visit.dominator as usize].block;
            let node = &mut nodes[visit.block.index()];
            (node.parent, node.size) = (parent, node.size + 1);
            if visit.block != Block::ENTRY {
                nodes[parent.index()].size += nodes[visit.block.index()].size;
            }
        }
        // Each block takes the next free stretch of its parent's. `number` now holds where that is.
        let mut preorder = vec![Block::ENTRY; visits.len()];
        (nodes[0].first, number[0]) = (0, 1);
        for &block in &reverse_postorder[1..] {
            let node = &mut nodes[block.index()];
            node.first = number[node.parent.index()];
            number[node.parent.index()] += node.size;
            number[block.index()] = node.first + 1;
            preorder[node.first as usize] = block;
        }
        Self { nodes, preorder, reverse_postorder }
    }

    /// The reachable blocks, each subtree in one stretch. In reducible code only back edges go to an earlier block.
    #[inline]
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    #[inline]
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.reverse_postorder
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.nodes[block.index()].first != UNREACHED
    }

    /// A reachable block's index in [`Self::preorder`].
    #[inline]
    pub fn rank(&self, block: Block) -> u32 {
        self.nodes[block.index()].first
    }

    /// The immediate dominator. The entry is its own.
    #[inline]
    pub fn parent(&self, block: Block) -> Block {
        self.nodes[block.index()].parent
    }

    /// Whether every path to `block`, which must be reachable, goes through `above`.
    #[inline]
    pub fn dominates(&self, above: Block, block: Block) -> bool {
        let above = self.nodes[above.index()];
        self.nodes[block.index()].first.wrapping_sub(above.first) < above.size
    }
}

fn search(f: &Function, number: &mut [u32]) -> (Vec<Visit>, Vec<Block>) {
    let mut visits = Vec::with_capacity(f.blocks.len());
    let mut postorder = Vec::with_capacity(f.blocks.len());
    let mut enter = |block: Block, parent: u32, number: &mut [u32]| {
        let own = visits.len() as u32;
        number[block.index()] = own;
        visits.push(Visit { block, dominator: parent, ancestor: parent, semi: own, least: own });
        // Taking the last successor first puts the first one earliest in reverse postorder.
        (block, f[block].succs.iter().rev())
    };
    let mut stack = vec![enter(Block::ENTRY, 0, number)];
    while let Some((block, succs)) = stack.last_mut() {
        match succs.find(|succ| number[succ.index()] == UNREACHED) {
            Some(&succ) => {
                let frame = enter(succ, number[block.index()], number);
                stack.push(frame);
            }
            None => postorder.extend(stack.pop().map(|(block, _)| block)),
        }
    }
    postorder.reverse();
    (visits, postorder)
}

fn find_dominators(f: &Function, number: &[u32], visits: &mut [Visit]) {
    let mut path = Vec::new();
    for current in (1..visits.len()).rev() {
        let mut semi = visits[current].dominator;
        for pred in &f[visits[current].block].preds {
            let pred = number[pred.index()];
            if pred != UNREACHED {
                semi = semi.min(least_semi(visits, pred as usize, current, &mut path));
            }
        }
        (visits[current].semi, visits[current].least) = (semi, semi);
    }
    for current in 1..visits.len() {
        while visits[current].dominator > visits[current].semi {
            visits[current].dominator = visits[visits[current].dominator as usize].dominator;
        }
    }
}

/// The least semidominator on the way up from `start` through the visits after `current`. Compresses that path.
fn least_semi(visits: &mut [Visit], start: usize, current: usize, path: &mut Vec<usize>) -> u32 {
    let mut top = start;
    while top > current && visits[top].ancestor as usize > current {
        path.push(top);
        top = visits[top].ancestor as usize;
    }
    while let Some(below) = path.pop() {
        visits[below].least = visits[below].least.min(visits[top].least);
        visits[below].ancestor = visits[top].ancestor;
        top = below;
    }
    visits[start].least
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Origin, Symbol};

    fn reachable_without(f: &Function, removed: Block) -> Vec<Block> {
        let mut seen = Vec::new();
        let mut stack = vec![Block::ENTRY];
        while let Some(block) = stack.pop() {
            if block != removed && !seen.contains(&block) {
                seen.push(block);
                stack.extend(&f[block].succs);
            }
        }
        seen
    }

    #[test]
    fn agrees_with_the_definition_on_random_graphs() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut f = Function::new(Symbol::from_u32(0), Origin::default(), 0);
            let blocks: Vec<_> = (0..random.usize(2..14)).map(|_| f.add_block()).collect();
            for _ in 0..blocks.len() * 2 {
                let (from, to) = (blocks[random.usize(..blocks.len())], blocks[random.usize(1..blocks.len())]);
                f[from].succs.push(to);
                f[to].preds.push(from);
            }
            let dominators = Dominators::of(&f);
            for &above in &blocks {
                let others = reachable_without(&f, above);
                for &block in dominators.preorder() {
                    assert_eq!(dominators.dominates(above, block), !others.contains(&block));
                }
            }
        }
    }
}
