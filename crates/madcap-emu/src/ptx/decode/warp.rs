//! Instructions that threads execute together.

use super::{Decoder, Problem, Result, SINK};
use crate::collective::{Collective, Reduction, Shuffle, Tally};
use crate::ptx::matrix::{MatrixOperation, Multiply, Tiles};
use crate::ptx::program::{Barrier, Destination, Exchange, Operation, Source};
use crate::ptx::types::Type;

const B32: Type = Type::B32;

impl Decoder<'_, '_> {
    pub(super) fn warp(&mut self, name: &str) -> Result {
        let operation = match name {
            "bar" if self.flag("warp") => self.exchange(name)?,
            "bar" | "barrier" => Operation::Barrier(self.barrier(name)?),
            "ldmatrix" | "stmatrix" | "movmatrix" | "mma" => {
                self.ignore(&["sync", "aligned"]);
                Operation::Matrix(if name == "mma" { self.multiply_matrices()? } else { self.move_matrices(name)? })
            }
            _ => self.exchange(name)?,
        };
        self.emit(operation);
        Ok(())
    }

    fn barrier(&mut self, name: &str) -> Result<Barrier> {
        self.ignore(&["cta"]);
        let is_aligned = self.flag("aligned") || name == "bar";
        let waits = self.required(&[("sync", true), ("red", true), ("arrive", false)])?;
        let tally = match self.choice(&[("popc", Tally::Count), ("and", Tally::All), ("or", Tally::Any)]) {
            Some(tally) => {
                let (ty, vote) = (self.scalar_type()?, self.operands.split_off_last().ok_or(Problem::NotEmulated)?);
                Some((tally, self.source_from(vote, Type::PREDICATE)?, self.destination(ty)?))
            }
            None => None,
        };
        Ok(Barrier { id: self.source(B32)?, threads: self.optional_source(B32)?, waits, is_aligned, tally })
    }

    fn exchange(&mut self, name: &str) -> Result<Operation> {
        let has_members = self.flag("sync");
        let ty = self.modifier(Type::named).unwrap_or(B32);
        let (collective, result, types): (_, _, &[Type]) = match name {
            "bar" => (Collective::Sync, None, &[]),
            "activemask" => (Collective::ActiveMask, Some(B32), &[]),
            "elect" => (Collective::Elect, Some(B32), &[]),
            "shfl" => {
                let modes = [
                    ("up", Shuffle::Up),
                    ("down", Shuffle::Down),
                    ("bfly", Shuffle::Butterfly),
                    ("idx", Shuffle::Index),
                ];
                (Collective::Shuffle(self.required(&modes)?), Some(B32), &[B32; 3])
            }
            "vote" => {
                let modes = [
                    ("all", Collective::All),
                    ("any", Collective::Any),
                    ("uni", Collective::Uniform),
                    ("ballot", Collective::Ballot),
                ];
                (self.required(&modes)?, Some(ty), &[Type::PREDICATE])
            }
            "match" => {
                (self.required(&[("any", Collective::MatchAny), ("all", Collective::MatchAll)])?, Some(B32), &[ty])
            }
            _ if ty.format().is_some() => return Err(Problem::NotEmulated),
            _ => {
                let reduction = self.required(&[
                    ("add", Reduction::Add),
                    ("and", Reduction::And),
                    ("or", Reduction::Or),
                    ("xor", Reduction::Xor),
                    ("min", if ty.is_signed() { Reduction::SignedMin } else { Reduction::UnsignedMin }),
                    ("max", if ty.is_signed() { Reduction::SignedMax } else { Reduction::UnsignedMax }),
                ])?;
                (Collective::Reduce(reduction), Some(B32), &[B32])
            }
        };
        let results = result.map_or(Ok([SINK; 2]), |ty| self.destination_pair(ty))?;
        let mut operands = [self.constant(0); 3];
        for (operand, &ty) in operands.iter_mut().zip(types) {
            *operand = self.source(ty)?;
        }
        let members = if has_members { Some(self.source(B32)?) } else { None };
        Ok(Operation::Exchange(Exchange { collective, operands, results, members }))
    }

    fn fragment(&mut self, ty: Type, length: usize) -> Result<Vec<Source>> {
        let operand = self.operand()?;
        self.vector_sources(operand, ty, length)
    }

    fn result_fragment(&mut self, ty: Type, length: usize) -> Result<Vec<Destination>> {
        let operand = self.operand()?;
        self.vector_destinations(operand, ty, length)
    }

    fn move_matrices(&mut self, name: &str) -> Result<MatrixOperation> {
        self.required(&[("m8n8", ())])?;
        self.required(&[("b16", ())])?;
        let (is_transposed, region) = (self.flag("trans"), self.region());
        if name == "movmatrix" {
            return Ok(MatrixOperation::Transpose(self.destination(B32)?, self.source(B32)?));
        }
        let count = self.required(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
        Ok(if name == "ldmatrix" {
            MatrixOperation::Load(Tiles {
                registers: self.result_fragment(B32, count)?,
                rows: self.address(region)?,
                is_transposed,
            })
        } else {
            MatrixOperation::Store(Tiles {
                rows: self.address(region)?,
                registers: self.fragment(B32, count)?,
                is_transposed,
            })
        })
    }

    fn multiply_matrices(&mut self) -> Result<MatrixOperation> {
        let shape = |name: &str| {
            let (rows, depth) = name.strip_prefix('m')?.split_once("n8k")?;
            Some((rows.parse::<usize>().ok()?, depth.parse::<usize>().ok()?))
        };
        let (rows, depth) = self
            .modifier(shape)
            .filter(|&(rows, depth)| matches!(rows, 8 | 16) && depth <= 64)
            .ok_or(Problem::NotEmulated)?;
        if !self.modifiers.starts_with(&["row", "col"]) {
            return Err(Problem::NotEmulated);
        }
        self.ignore(&["row", "col", "rn"]);
        let saturates = self.flag("satfinite");
        let types @ [d, a, b, c] = [self.scalar_type()?, self.scalar_type()?, self.scalar_type()?, self.scalar_type()?];
        let register = |ty: Type| Type::bits(ty.width.max(32));
        // How many registers a thread has of a matrix with so many elements.
        let share = |ty: Type, elements: usize| elements * ty.width as usize / 32 / register(ty).width as usize;
        let is_uniform = types.iter().all(|ty| ty.format().is_some() == d.format().is_some()) && a.width == b.width;
        if !is_uniform
            || a.width < 4
            || c.width < 16
            || d.width < 16
            || share(b, 8 * depth) == 0
            || !depth.is_power_of_two()
        {
            return Err(Problem::NotEmulated);
        }
        Ok(MatrixOperation::Multiply(Box::new(Multiply {
            rows,
            depth,
            saturates,
            result: (d, self.result_fragment(register(d), share(d, 8 * rows))?),
            left: (a, self.fragment(register(a), share(a, rows * depth))?),
            right: (b, self.fragment(register(b), share(b, 8 * depth))?),
            addend: (c, self.fragment(register(c), share(c, 8 * rows))?),
        })))
    }
}
