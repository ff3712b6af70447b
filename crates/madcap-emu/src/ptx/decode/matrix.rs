//! `ldmatrix`, `mma`, `wmma` and their kin.

use super::{Decoder, Problem, Result};
use crate::float::Format;
use crate::ptx::matrix::{Fragment, Layout, MatrixOperation, Multiply, Stored, Tiles};
use crate::ptx::program::{Destination, Operation, Source};
use crate::ptx::types::Type;

/// Reads `m16n8k32`.
fn shape(name: &str) -> Option<[usize; 3]> {
    let (rows, rest) = name.strip_prefix('m')?.split_once('n')?;
    let (columns, depth) = rest.split_once('k')?;
    let extent =
        |text: &str, most| text.parse().ok().filter(|extent: &usize| extent.is_power_of_two() && *extent <= most);
    Some([
        extent(rows, 32).filter(|&rows| rows >= 8)?,
        extent(columns, 32).filter(|&columns| columns >= 8)?,
        extent(depth, 64)?,
    ])
}

/// The type and the number of the registers that hold a fragment. `wmma` repeats half-precision factors to fill eight.
fn registers_of(layout: Layout, is_padded: bool) -> Result<(Type, usize)> {
    let count = layout.register_count().ok_or(Problem::NotEmulated)?;
    Ok((
        Type::bits(layout.ty.width.max(32)),
        if is_padded && layout.ty.format() == Some(Format::F16) { 8 } else { count },
    ))
}

impl Decoder<'_, '_> {
    pub(super) fn matrix(&mut self, name: &str) -> Result {
        self.ignore(&["sync", "aligned"]);
        let operation = match name {
            "wmma" if !self.flag("mma") => self.move_fragment()?,
            "mma" | "wmma" => self.multiply_matrices(name == "wmma")?,
            _ => self.move_tiles(name)?,
        };
        self.emit(Operation::Matrix(Box::new(operation)));
        Ok(())
    }

    fn source_list(&mut self, (ty, length): (Type, usize)) -> Result<Vec<Source>> {
        let operand = self.operand()?;
        self.vector_sources(operand, ty, length)
    }

    fn destination_list(&mut self, (ty, length): (Type, usize)) -> Result<Vec<Destination>> {
        let operand = self.operand()?;
        self.vector_destinations(operand, ty, length)
    }

    fn fragment(&mut self, layout: Layout, is_padded: bool) -> Result<Fragment<Source>> {
        Ok(Fragment { layout, registers: self.source_list(registers_of(layout, is_padded)?)? })
    }

    fn result_fragment(&mut self, layout: Layout, is_padded: bool) -> Result<Fragment<Destination>> {
        Ok(Fragment { layout, registers: self.destination_list(registers_of(layout, is_padded)?)? })
    }

    fn move_tiles(&mut self, name: &str) -> Result<MatrixOperation> {
        self.required(&[("m8n8", ())])?;
        self.required(&[("b16", ())])?;
        let (is_transposed, region) = (self.flag("trans"), self.region());
        if name == "movmatrix" {
            return Ok(MatrixOperation::Transpose(self.destination(Type::B32)?, self.source(Type::B32)?));
        }
        let tiles = (Type::B32, self.required(&[("x1", 1), ("x2", 2), ("x4", 4)])?);
        Ok(if name == "ldmatrix" {
            MatrixOperation::LoadTiles(Tiles {
                registers: self.destination_list(tiles)?,
                rows: self.address(region)?,
                is_transposed,
            })
        } else {
            MatrixOperation::StoreTiles(Tiles {
                rows: self.address(region)?,
                registers: self.source_list(tiles)?,
                is_transposed,
            })
        })
    }

    fn move_fragment(&mut self) -> Result<MatrixOperation> {
        let (loads, by_rows) =
            (self.required(&[("load", true), ("store", false)])?, self.required(&[("row", true), ("col", false)])?);
        let ([rows, columns, depth], ty, region) =
            (self.modifier(shape).ok_or(Problem::NotEmulated)?, self.scalar_type()?, self.region());
        let sum = (Layout::of_sum(ty, rows, columns), by_rows, false);
        let (layout, by_rows, is_factor) = self.required(&[
            ("a", (Layout::of_factor(ty, rows, depth), by_rows, true)),
            ("b", (Layout::of_factor(ty, columns, depth), !by_rows, true)),
            ("c", sum),
            ("d", sum),
        ])?;
        if ty.width < 8 {
            return Err(Problem::NotEmulated);
        }
        let loaded = loads.then(|| self.result_fragment(layout, is_factor)).transpose()?;
        let start = self.address(region)?;
        let written = (!loads).then(|| self.fragment(layout, is_factor)).transpose()?;
        let stored = Stored { start, stride: self.optional_source(Type::B32)?, by_rows };
        let load = loaded.map(|fragment| MatrixOperation::Load(fragment, stored));
        load.or(written.map(|fragment| MatrixOperation::Store(fragment, stored))).ok_or(Problem::NotEmulated)
    }

    fn multiply_matrices(&mut self, is_wmma: bool) -> Result<MatrixOperation> {
        let [rows, columns, depth] = self.modifier(shape).ok_or(Problem::NotEmulated)?;
        // A `wmma` fragment is the same whichever way it was loaded.
        if !is_wmma && !self.modifiers.starts_with(&["row", "col"]) {
            return Err(Problem::NotEmulated);
        }
        self.ignore(&["row", "col", "rn"]);
        let (saturates, half) = (self.flag("satfinite"), Type::named("f16").unwrap_or(Type::B32));
        let [d, a, b, c] = match std::iter::from_fn(|| self.scalar_type().ok()).collect::<Vec<_>>()[..] {
            [d, c] if is_wmma => [d, half, half, c],
            [d, a, b, c]
                if a.width == b.width && [a, b, c].iter().all(|ty| ty.format().is_some() == d.format().is_some()) =>
            {
                [d, a, b, c]
            }
            _ => return Err(Problem::NotEmulated),
        };
        // `mma.m8n8k4.f16` works on quarters of a warp, in a layout of its own.
        registers_of(Layout::of_factor(a, rows, depth), false)?;
        Ok(MatrixOperation::Multiply(Multiply {
            saturates,
            result: self.result_fragment(Layout::of_sum(d, rows, columns), false)?,
            left: self.fragment(Layout::of_factor(a, rows, depth), is_wmma)?,
            right: self.fragment(Layout::of_factor(b, columns, depth), is_wmma)?,
            addend: self.fragment(Layout::of_sum(c, rows, columns), false)?,
        }))
    }
}
