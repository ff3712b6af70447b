//! Instructions that threads execute together.

use super::{Decoder, Problem, Result, SINK};
use crate::collective::{Collective, Reduction, Shuffle, Tally};
use crate::ptx::program::{Barrier, Exchange, Operation};
use crate::ptx::types::Type;

const B32: Type = Type::B32;

impl Decoder<'_, '_> {
    pub(super) fn warp(&mut self, name: &str) -> Result {
        let operation = match name {
            "bar" if self.flag("warp") => self.exchange(name)?,
            // Each block is a cluster of its own.
            "barrier" if self.flag("cluster") => {
                self.ignore(&["release", "relaxed", "acquire", "aligned"]);
                if self.required(&[("arrive", true), ("wait", false)])? {
                    return Ok(());
                }
                Operation::Barrier(Barrier {
                    id: self.constant(0),
                    threads: None,
                    waits: true,
                    is_aligned: false,
                    tally: None,
                })
            }
            "bar" | "barrier" => Operation::Barrier(self.barrier(name)?),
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
            _ if ty == Type::F32 => {
                let is_max = self.required(&[("min", false), ("max", true)])?;
                (
                    Collective::Reduce(Reduction::Float {
                        is_max,
                        takes_magnitude: self.flag("abs"),
                        keeps_nan: self.flag("NaN"),
                    }),
                    Some(B32),
                    &[B32],
                )
            }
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
}
