//! The order of the blocks.
//!
//! It is the preorder of the dominator tree, except that a block just outside a loop hangs from the loop's preheader.
//! So every edge but a back edge goes forward, and every loop and every subtree is one stretch of blocks.

use madcap_ir::*;
use madcap_opt::Editor;
use madcap_opt::analysis::Loops;
use smallvec::SmallVec;

/// A block's index in the layout.
pub type Position = u32;

#[derive(Clone, Default)]
pub struct Place {
    pub block: Block,
    pub parent: Position,
    /// Just past its subtree. For a loop's header, that is just past the loop.
    pub end: Position,
    /// The header of the innermost loop that holds it.
    pub header: Option<Position>,
    pub loop_depth: u32,
    /// The targets of its forward edges.
    pub succs: SmallVec<[Position; 2]>,
    /// For each of its edges, its index among the predecessors of the target.
    pub edges: [u32; 2],
    /// Whether every lane that runs its parent comes here.
    pub is_complete: bool,
}

pub struct Layout {
    pub places: Vec<Place>,
    positions: Vec<Position>,
}

impl Layout {
    pub fn of(e: &Editor<'_>) -> Self {
        let (f, dominators) = (&e.f, &e.dominators);
        let loops = Loops::of(f, dominators);
        let (mut depths, mut children) = (vec![0; f.blocks.len()], vec![SmallVec::<[Block; 2]>::new(); f.blocks.len()]);
        for &block in &dominators.reverse_postorder()[1..] {
            let is_header = loops.innermost(block) == Some(block);
            let own_loop = if is_header { loops.parent(block) } else { loops.innermost(block) };
            let mut parent = dominators.parent(block);
            while let Some(left) = loops.innermost(parent).filter(|&header| Some(header) != own_loop) {
                parent = dominators.parent(left);
            }
            depths[block.index()] = depths[parent.index()] + u32::from(is_header);
            children[parent.index()].push(block);
        }
        let mut layout = Self { places: Vec::with_capacity(f.blocks.len()), positions: vec![0; f.blocks.len()] };
        let mut pending = vec![(Block::ENTRY, 0)];
        while let Some((block, parent)) = pending.pop() {
            let position = layout.places.len() as Position;
            layout.positions[block.index()] = position;
            let header = loops.innermost(block).map(|header| layout.position(header));
            layout.places.push(Place {
                block,
                parent,
                end: position + 1,
                header,
                loop_depth: depths[block.index()],
                ..Place::default()
            });
            pending.extend(children[block.index()].iter().rev().map(|&child| (child, position)));
        }
        layout.connect(f);
        layout
    }

    fn connect(&mut self, f: &Function) {
        let places = &mut self.places;
        for (place, position) in places.iter_mut().zip(0..) {
            let succs = f[place.block].succs.iter().map(|succ| self.positions[succ.index()]);
            place.succs = succs.filter(|&succ| succ > position).collect();
        }
        for position in 0..places.len() {
            let block = places[position].block;
            for (index, &pred) in f[block].preds.iter().enumerate().rev() {
                let edges = f[pred].succs.iter().zip(&mut places[self.positions[pred.index()] as usize].edges);
                edges.filter(|(succ, _)| **succ == block).for_each(|(_, edge)| *edge = index as u32);
            }
        }
        // How far the edges of each block go, and those of each subtree.
        let mut own_reach: Vec<_> = places.iter().map(|place| place.succs.iter().copied().max().unwrap_or(0)).collect();
        let mut subtree_reach = own_reach.clone();
        for position in (1..places.len()).rev() {
            let (parent, end) = (places[position].parent as usize, places[position].end);
            places[parent].end = places[parent].end.max(end);
            subtree_reach[parent] = subtree_reach[parent].max(subtree_reach[position]);
        }
        for (position, place) in places.iter_mut().enumerate().skip(1) {
            let reach = &mut own_reach[place.parent as usize];
            place.is_complete = *reach as usize <= position;
            *reach = subtree_reach[position].max(*reach);
        }
    }

    #[inline]
    pub fn position(&self, block: Block) -> Position {
        self.positions[block.index()]
    }

    #[inline]
    pub fn at(&self, position: Position) -> &Place {
        &self.places[position as usize]
    }

    pub fn is_header(&self, position: Position) -> bool {
        self.at(position).header == Some(position)
    }

    /// The targets of the edges that leave a loop, some more than once.
    pub fn exits(&self, header: Position) -> impl Iterator<Item = Position> {
        let end = self.at(header).end;
        (header..end).flat_map(|inside| self.at(inside).succs.iter().copied()).filter(move |&succ| succ >= end)
    }
}
