//! The matrix instructions of a whole warp.
//!
//! Every matrix is cut into tiles of 8 rows. Lanes `4r` to `4r + 3` hold row `r` of each tile, a run of elements each.

use super::program::{Address, Destination, Source};
use super::registers::Registers;
use super::types::Type;
use super::{Machine, Trap};
use crate::bits::{element, low_bits};
use crate::collective::WARP_SIZE;
use crate::float::{Format, Rounding};
use crate::memory::{Access, Action, Word};

pub enum MatrixOperation {
    Load(Tiles<Destination>),
    Store(Tiles<Source>),
    Transpose(Destination, Source),
    Multiply(Box<Multiply>),
}

/// Tiles of 8 by 8 halves, one to a register. Lane `8t + r` gives the address of row `r` of tile `t`.
pub struct Tiles<T> {
    pub rows: Address,
    pub registers: Vec<T>,
    pub is_transposed: bool,
}

/// The product has 8 columns.
pub struct Multiply {
    pub rows: usize,
    pub depth: usize,
    pub saturates: bool,
    pub result: (Type, Vec<Destination>),
    pub left: (Type, Vec<Source>),
    pub right: (Type, Vec<Source>),
    pub addend: (Type, Vec<Source>),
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
        let row = |action| Access { action, size: 16, alignment: 16 };
        let read = |registers: &Registers<'_>, from| std::array::from_fn(|lane| registers.read(from, lane));
        let mut results: Vec<(Destination, Tile)> = Vec::new();
        match self {
            Self::Load(Tiles { rows, registers: tiles, is_transposed }) => {
                for (index, &to) in tiles.iter().enumerate() {
                    let mut tile = [Word::default(); WARP_SIZE];
                    for (lane, words) in (8 * index..).zip(tile.chunks_mut(4)) {
                        let (place, _) = machine.locate(registers, *rows, first_thread, lane, row(Action::Load))?;
                        words.iter_mut().enumerate().for_each(|(column, word)| *word = place.read(4 * column, 4));
                    }
                    results.push((to, if *is_transposed { transpose(tile) } else { tile }));
                }
            }
            Self::Store(Tiles { rows, registers: tiles, is_transposed }) => {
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
            Self::Multiply(multiply) => results = multiply.product(registers),
        }
        for (to, tile) in results {
            tile.into_iter().enumerate().for_each(|(lane, word)| registers.write(to, lane, word));
        }
        Ok(())
    }
}

/// How a matrix is spread over a warp: tiles run down the rows first.
#[derive(Clone, Copy)]
struct Layout {
    rows: usize,
    columns: usize,
    /// The elements of a tile that one lane holds.
    run: usize,
}

impl Layout {
    /// Where a lane's element number `index` lies in the matrix, stored by rows.
    fn position(self, lane: usize, index: usize) -> usize {
        let (tile, tiles_down) = (index / self.run, self.rows / 8);
        let row = tile % tiles_down * 8 + lane / 4;
        row * self.columns + (tile / tiles_down * 4 + lane % 4) * self.run + index % self.run
    }

    /// The values, and whether each is defined. An `f64` holds every product and sum of integers exactly.
    fn gather(self, (ty, sources): &(Type, Vec<Source>), registers: &Registers<'_>) -> (Vec<f64>, Vec<bool>) {
        let mut values = vec![0.0; self.rows * self.columns];
        let mut is_defined = vec![true; values.len()];
        let per_register = per_register(*ty);
        for index in 0..values.len() / WARP_SIZE {
            for lane in 0..WARP_SIZE {
                let word = registers.read(sources[index / per_register], lane);
                let word = word.rearranged(|bits| element(bits, (index % per_register) as u32, ty.width));
                let position = self.position(lane, index);
                is_defined[position] = word.undefined == 0;
                values[position] = match ty.format() {
                    Some(Format::TF32) => Format::TF32.decode(word.bits >> 13),
                    Some(format) => format.decode(word.bits),
                    None => ty.extend(word.bits) as i64 as f64,
                };
            }
        }
        (values, is_defined)
    }
}

fn per_register(ty: Type) -> usize {
    (32 / ty.width as usize).max(1)
}

impl Multiply {
    /// Sums in `f64` and rounds once. The manual leaves the order and the rounding open.
    fn product(&self, registers: &Registers<'_>) -> Vec<(Destination, Tile)> {
        let factor = |rows| Layout { rows, columns: self.depth, run: per_register(self.left.0) };
        let sums = Layout { rows: self.rows, columns: 8, run: 2 };
        let (left, right) = (factor(self.rows).gather(&self.left, registers), factor(8).gather(&self.right, registers));
        let (addend, (ty, destinations)) = (sums.gather(&self.addend, registers), &self.result);
        let entry = |position: usize| {
            let [row, column] = [position / 8, position % 8].map(|line| line * self.depth..(line + 1) * self.depth);
            let terms = left.0[row.clone()].iter().zip(&right.0[column.clone()]);
            let sum = match ty.width {
                64 => terms.fold(addend.0[position], |sum, (a, b)| a.mul_add(*b, sum)),
                _ => terms.fold(addend.0[position], |sum, (a, b)| a * b + sum),
            };
            let bits = match ty.format() {
                Some(format) => format.encode(sum, Rounding::NearestEven),
                None if self.saturates => ty.saturate(sum as i128),
                None => sum as i64 as u64,
            };
            let is_defined = addend.1[position] && !left.1[row].contains(&false) && !right.1[column].contains(&false);
            Word::defined_if(is_defined, bits).rearranged(|bits| bits & low_bits(ty.width))
        };
        let register = |first: usize, lane: usize| {
            (0..per_register(*ty)).fold(Word::default(), |packed, index| {
                let word =
                    entry(sums.position(lane, first + index)).rearranged(|bits| bits << (index as u32 * ty.width));
                packed | word
            })
        };
        let tile = |index| std::array::from_fn(|lane| register(index * per_register(*ty), lane));
        destinations.iter().enumerate().map(|(index, &to)| (to, tile(index))).collect()
    }
}
