//! Natural loops, each known by its header. A cycle with more than one entry is not a loop here.

use madcap_ir::*;

pub struct Loops {
    /// By block: the header of the innermost loop that holds it. A header is in its own loop.
    innermost: Vec<Option<Block>>,
    /// By header: that of the loop around its own.
    parents: Vec<Option<Block>>,
}

impl Loops {
    pub fn of(f: &Function, dominators: &Dominators) -> Self {
        let mut loops = Self { innermost: vec![None; f.blocks.len()], parents: vec![None; f.blocks.len()] };
        // By header: a loop around it, or itself. Following these finds the outermost loop seen so far.
        let mut outer: Vec<Block> = f.blocks.keys().collect();
        let mut pending = Vec::new();
        for &header in dominators.preorder().iter().rev() {
            pending.extend(f[header].preds.iter().filter(|&&pred| dominators.dominates(header, pred)));
            if !pending.is_empty() {
                loops.innermost[header.index()] = Some(header);
            }
            while let Some(mut block) = pending.pop() {
                while outer[Block::index(block)] != block {
                    outer[block.index()] = outer[outer[block.index()].index()];
                    block = outer[block.index()];
                }
                if block != header {
                    let is_header = loops.innermost[block.index()].is_some();
                    (if is_header { &mut loops.parents } else { &mut loops.innermost })[block.index()] = Some(header);
                    outer[block.index()] = header;
                    pending.extend(&f[block].preds);
                }
            }
        }
        loops
    }

    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Block> {
        self.innermost[block.index()]
    }

    #[inline]
    pub fn parent(&self, header: Block) -> Option<Block> {
        self.parents[header.index()]
    }

    /// The headers of the loops that hold a block, from the inside out.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(self.innermost(block), |&header| self.parent(header))
    }
}
