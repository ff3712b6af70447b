//! One block: its waves take turns, and meet at the barrier.

use super::step::Program;
use super::wave::{State, Wave};
use super::{Machine, Trap};
use crate::fault::Fault;

/// A fault comes with the index of its wave.
pub fn run(
    machine: &mut Machine<'_>,
    program: &Program<'_>,
    waves: &mut [Wave],
    block: [u32; 3],
) -> Result<(), (usize, Trap)> {
    machine.last_step = machine.steps.saturating_add(machine.launch.step_limit);
    machine.lds.clone_from(&machine.dispatch.lds);
    waves.iter_mut().for_each(|wave| wave.start(machine, block));
    loop {
        for (index, wave) in waves.iter_mut().enumerate().filter(|(_, wave)| wave.state == State::Running) {
            wave.run(machine, program).map_err(|trap| (index, trap))?;
        }
        if waves.iter().all(|wave| wave.state == State::Ended) {
            return Ok(());
        }
        let has_arrived = |wave: &Wave| wave.has_signalled || wave.state == State::Ended;
        if waves.iter().all(has_arrived) {
            open_barrier(machine, waves)?;
        } else if let Some(index) = waves.iter().position(|wave| wave.state == State::AtBarrier && !wave.has_signalled)
        {
            return Err((index, Fault::new("the wave waits at a barrier that it has not signalled").into()));
        }
    }
}

fn open_barrier(machine: &Machine<'_>, waves: &mut [Wave]) -> Result<(), (usize, Trap)> {
    // The hardware counts a wave that has ended as arrived, and so hides this.
    if let Some(absent) = waves.iter().find(|wave| !wave.has_signalled && machine.checks.barrier) {
        let fault = Fault::barrier(machine.launch.thread_id(absent.first_thread), "has exited");
        return Err((waves.iter().position(|wave| wave.has_signalled).unwrap_or(0), fault.into()));
    }
    for wave in waves {
        (wave.has_signalled, wave.may_pass) = (false, true);
        if wave.state == State::AtBarrier {
            wave.state = State::Running;
        }
    }
    Ok(())
}
