//! The matrix instructions of a whole warp.
//!
//! Every matrix is cut into tiles of 8 rows. Lanes `4r` to `4r + 3` hold row `r` of each tile, a run of elements each.

use super::program::{Address, Destination, Source};
use super::registers::Registers;
use super::types::Type;
use super::{Machine, Trap};
use crate::address_map::Region;
use crate::bits::{element, low_bits};
use crate::collective::WARP_SIZE;
use crate::fault::Fault;
use crate::float::{Format, Rounding};
use crate::memory::{Access, Action, Word};

pub enum MatrixOperation {
    LoadTiles(Tiles<Destination>),
    StoreTiles(Tiles<Source>),
    Load(Fragment<Destination>, Stored),
    Store(Fragment<Source>, Stored),
    Transpose(Destination, Source),
    Multiply(Multiply),
}

/// Tiles of 8 by 8 halves, one to a register. Lane `8t + r` gives the address of row `r` of tile `t`.
pub struct Tiles<T> {
    pub rows: Address,
    pub registers: Vec<T>,
    pub is_transposed: bool,
}

/// A matrix in the registers of a warp.
pub struct Fragment<T> {
    pub layout: Layout,
    pub registers: Vec<T>,
}

/// A matrix in memory.
#[derive(Clone, Copy)]
pub struct Stored {
    pub start: Address,
    /// In elements. Without it, the matrix has no gaps.
    pub stride: Option<Source>,
    pub by_rows: bool,
}

pub struct Multiply {
    pub saturates: bool,
    pub result: Fragment<Destination>,
    pub left: Fragment<Source>,
    pub right: Fragment<Source>,
    pub addend: Fragment<Source>,
}

type Tile = [Word; WARP_SIZE];

fn transpose(tile: Tile) -> Tile {
    std::array::from_fn(|lane| {
        let half = |row: usize| tile[4 * row + lane / 8].rearranged(|bits| element(bits, lane as u32 / 4 % 2, 16));
        let (low, high) = (half(lane % 4 * 2), half(lane % 4 * 2 + 1));
        high.rearranged(|bits| bits << 16) | low
    })
}

impl MatrixOperation {
    pub fn execute(
        &self,
        machine: &mut Machine<'_>,
        registers: &mut Registers<'_>,
        first_thread: usize,
    ) -> Result<(), Trap> {
        let row = |action| Access::natural(action, 16);
        let read = |registers: &Registers<'_>, from| std::array::from_fn(|lane| registers.read(from, lane));
        let mut results: Vec<(Destination, Tile)> = Vec::new();
        match self {
            Self::LoadTiles(Tiles { rows, registers: tiles, is_transposed }) => {
                for (index, &to) in tiles.iter().enumerate() {
                    let mut tile = [Word::default(); WARP_SIZE];
                    for (lane, words) in (8 * index..).zip(tile.chunks_mut(4)) {
                        let (place, _) = machine.locate(registers, *rows, first_thread, lane, row(Action::Load))?;
                        words.iter_mut().enumerate().for_each(|(column, word)| *word = place.read(4 * column, 4));
                    }
                    results.push((to, if *is_transposed { transpose(tile) } else { tile }));
                }
            }
            Self::StoreTiles(Tiles { rows, registers: tiles, is_transposed }) => {
                for (index, &from) in tiles.iter().enumerate() {
                    let tile = if *is_transposed { transpose(read(registers, from)) } else { read(registers, from) };
                    for (lane, words) in (8 * index..).zip(tile.chunks(4)) {
                        let (mut place, _) =
                            machine.locate(registers, *rows, first_thread, lane, row(Action::Store))?;
                        words.iter().enumerate().for_each(|(column, word)| place.write(4 * column, 4, *word));
                    }
                }
            }
            Self::Transpose(to, from) => results.push((*to, transpose(read(registers, *from)))),
            Self::Load(fragment @ Fragment { layout, .. }, stored) => {
                let mut matrix = Vec::new();
                for position in 0..layout.rows * layout.columns {
                    let (address, size) = (stored.element(registers, *layout, position), layout.ty.size());
                    matrix.push(
                        machine
                            .locate(registers, address, first_thread, 0, Access::natural(Action::Load, size))?
                            .0
                            .read(0, size),
                    );
                }
                results = fragment.scatter(&matrix);
            }
            Self::Store(fragment @ Fragment { layout, .. }, stored) => {
                for (position, word) in fragment.gather(registers).into_iter().enumerate() {
                    let (address, size) = (stored.element(registers, *layout, position), layout.ty.size());
                    let must_be_defined = machine.checks_undefined && word.undefined != 0;
                    let (mut place, region) =
                        machine.locate(registers, address, first_thread, 0, Access::natural(Action::Store, size))?;
                    if must_be_defined && region == Region::Global {
                        return Err(Trap::new(Fault::undefined("a stored value"), 0));
                    }
                    place.write(0, size, word);
                }
            }
            Self::Multiply(multiply) => results = multiply.result.scatter(&multiply.product(registers)),
        }
        for (to, tile) in results {
            tile.into_iter().enumerate().for_each(|(lane, word)| registers.write(to, lane, word));
        }
        Ok(())
    }
}

/// How a matrix is spread over a warp: tiles run down the rows first. The right-hand factor is held transposed.
#[derive(Clone, Copy)]
pub struct Layout {
    pub ty: Type,
    rows: usize,
    columns: usize,
    /// The elements of a tile that one lane holds.
    run: usize,
}

impl Layout {
    pub fn of_sum(ty: Type, rows: usize, columns: usize) -> Self {
        Self { ty, rows, columns, run: 2 }
    }

    pub fn of_factor(ty: Type, rows: usize, columns: usize) -> Self {
        Self { ty, rows, columns, run: (32 / ty.width as usize).max(1) }
    }

    fn per_register(self) -> usize {
        (32 / self.ty.width as usize).max(1)
    }

    fn per_lane(self) -> usize {
        self.rows * self.columns / WARP_SIZE
    }

    /// `None` if the matrix is not made of whole tiles and whole registers.
    pub fn register_count(self) -> Option<usize> {
        let is_whole =
            self.ty.width >= 4 && self.columns.is_multiple_of(4 * self.run) && self.run >= self.per_register();
        is_whole.then(|| self.per_lane() / self.per_register())
    }

    /// Each of a lane's elements: its register, its first bit there, and how far it lies in the matrix, stored by rows,
    /// from the lane's first.
    fn elements(self, registers: usize) -> impl Iterator<Item = (usize, u32, usize)> {
        (0..registers * self.per_register()).map(move |index| {
            let (tile, tiles_down) = (index % self.per_lane() / self.run, self.rows / 8);
            let distance = tile % tiles_down * 8 * self.columns + tile / tiles_down * 4 * self.run + index % self.run;
            (index / self.per_register(), (index % self.per_register()) as u32 * self.ty.width, distance)
        })
    }

    fn first_of(self, lane: usize) -> usize {
        lane / 4 * self.columns + lane % 4 * self.run
    }
}

impl Fragment<Source> {
    /// The matrix, by rows.
    fn gather(&self, registers: &Registers<'_>) -> Vec<Word> {
        let (layout, mask) = (self.layout, low_bits(self.layout.ty.width));
        let mut matrix = vec![Word::default(); layout.rows * layout.columns];
        for (register, shift, distance) in layout.elements(self.registers.len()) {
            for lane in 0..WARP_SIZE {
                matrix[layout.first_of(lane) + distance] =
                    registers.read(self.registers[register], lane).rearranged(|bits| bits >> shift & mask);
            }
        }
        matrix
    }

    /// The values by rows, and whether each row is wholly defined. An `f64` holds every product and sum of integers.
    fn values(&self, registers: &Registers<'_>) -> (Vec<f64>, Vec<bool>) {
        let matrix = self.gather(registers);
        let is_defined = matrix.chunks(self.layout.columns).map(|row| row.iter().all(|word| word.undefined == 0));
        (matrix.iter().map(|word| value_of(self.layout.ty, word.bits)).collect(), is_defined.collect())
    }
}

fn value_of(ty: Type, bits: u64) -> f64 {
    match ty.format() {
        Some(Format::TF32) => Format::TF32.decode(bits >> 13),
        Some(format) => format.decode(bits),
        None => ty.extend(bits) as i64 as f64,
    }
}

impl Fragment<Destination> {
    fn scatter(&self, matrix: &[Word]) -> Vec<(Destination, Tile)> {
        let (layout, mask) = (self.layout, low_bits(self.layout.ty.width));
        let mut tiles: Vec<_> = self.registers.iter().map(|&to| (to, Tile::default())).collect();
        for (register, shift, distance) in layout.elements(tiles.len()) {
            for (lane, word) in tiles[register].1.iter_mut().enumerate() {
                *word = *word | matrix[layout.first_of(lane) + distance].rearranged(|bits| (bits & mask) << shift);
            }
        }
        tiles
    }
}

impl Stored {
    /// The address of an element, by its position in the matrix. Every lane gives the same operands, so the first's serve.
    fn element(self, registers: &Registers<'_>, layout: Layout, position: usize) -> Address {
        let (row, column) = ((position / layout.columns) as u64, (position % layout.columns) as u64);
        let (line, within, length) =
            if self.by_rows { (row, column, layout.columns) } else { (column, row, layout.rows) };
        let stride = self.stride.map_or(length as u64, |stride| registers.lanes(stride)[0]);
        Address {
            offset: self.start.offset.wrapping_add((line * stride + within) * layout.ty.size() as u64),
            ..self.start
        }
    }
}

impl Multiply {
    /// Sums in `f64` and rounds once. The manual leaves the order and the rounding open.
    fn product(&self, registers: &Registers<'_>) -> Vec<Word> {
        let ((left, left_is_defined), (right, right_is_defined)) =
            (self.left.values(registers), self.right.values(registers));
        let (Layout { ty, columns, .. }, depth) = (self.result.layout, self.left.layout.columns);
        let entry = |(position, addend): (usize, Word)| {
            let (row, column, start) =
                (position / columns, position % columns, value_of(self.addend.layout.ty, addend.bits));
            let terms = left[row * depth..][..depth].iter().zip(&right[column * depth..][..depth]);
            let sum = match ty.width {
                64 => terms.fold(start, |sum, (a, b)| a.mul_add(*b, sum)),
                _ => terms.fold(start, |sum, (a, b)| a * b + sum),
            };
            let bits = match ty.format() {
                Some(format) => format.encode(sum, Rounding::NearestEven),
                None if self.saturates => ty.saturate(sum as i128),
                None => sum as i64 as u64,
            };
            Word::defined_if(addend.undefined == 0 && left_is_defined[row] && right_is_defined[column], bits)
        };
        self.addend.gather(registers).into_iter().enumerate().map(entry).collect()
    }
}
