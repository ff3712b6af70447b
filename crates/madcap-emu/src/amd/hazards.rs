use super::Trap;
use super::step::{Program, Step, Use};
use madcap_amd_isa::{Inst, Target};
pub struct Traits;
impl Traits {
    pub fn of(_: &Inst, _: &[Use], _: &Target) -> Self {
        Self
    }
}
pub struct History;
impl History {
    pub fn new(_: &Target) -> Self {
        Self
    }
    pub fn reset(&mut self) {}
    pub fn check(&mut self, step: &Step, _: u64, _: &Program<'_>) -> Result<(), Trap> {
        let Traits = step.traits;
        let _ = &step.traits;
        Ok(())
    }
}
