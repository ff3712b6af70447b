//! The cases in `instructions.txt` and `faults.txt`.

use madcap_amd_isa::{Feature, Target};
use madcap_emu::Check;

use crate::{kernel, launch, run, target};

/// Runs each line on each GPU of its section, and fails with every line that `check` complains of.
fn check_lines(table: &str, check: impl Fn(&Target, &str, &str) -> Result<(), String>) {
    let (mut gpus, mut complaints) = ("", Vec::new());
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            gpus = heading.trim_end_matches(']');
            continue;
        }
        let (body, wanted) = line.split_once(" => ").unwrap();
        for gpu in gpus.split(", ") {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&target(gpu), body, wanted)));
            let complaint = outcome.unwrap_or_else(|_| Err("it panicked".to_owned())).err();
            complaints.extend(complaint.map(|complaint| format!("{gpu}: {line}\n    {complaint}")));
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn instructions_give_the_manuals_results() {
    check_lines(include_str!("instructions.txt"), |target, body, wanted| {
        wanted.split(", ").try_for_each(|wanted| {
            let (place, bits) = wanted.split_once(' ').unwrap();
            let (register, lane) = place.split_once('@').unwrap_or((place, "0"));
            let copy = if register == "scc" {
                "s_cselect_b32 s39, 1, 0; v_mov_b32 v93, s39"
            } else {
                &format!("v_mov_b32 v93, {register}")
            };
            let every_lane = if target.wave_size() == 32 { "s_mov_b32 exec_lo, -1" } else { "s_mov_b64 exec, -1" };
            let body =
                format!("s_mov_b32 m0, -1; {body}; s_waitcnt 0; {every_lane}; {copy}; flat_store_dword v[94:95], v93");
            let mut launch = launch(target.wave_size(), &(0..256).map(|index| 0x8080_8000 + index).collect::<Vec<_>>());
            launch.launch.skipped_checks = vec![Check::Hazards];
            let got = run(&kernel(target, &body), launch)?[lane.parse::<usize>().unwrap()];
            if format!("{got:x}") == bits { Ok(()) } else { Err(format!("{place} is {got:x}")) }
        })
    });
}

#[test]
fn each_fault_is_caught_and_its_cure_passes() {
    check_lines(include_str!("faults.txt"), |target, body, wanted| {
        let (before, rest) = body.split_once('{').unwrap();
        let (choice, after) = rest.split_once('}').unwrap();
        let (right, wrong) = choice.split_once('|').unwrap_or((choice, ""));
        let mut defined: String =
            (1..24).map(|number| format!("v_mov_b32 v{number}, 0; s_mov_b32 s{number}, 0;")).collect();
        if target.has(Feature::Matrix) {
            defined.extend((0..32).map(|number| format!("v_accvgpr_write_b32 a{number}, 0;")));
        }
        let outcome = |choice: &str| {
            let body = format!(
                "{defined} s_mov_b32 m0, -1; s_mov_b32 vcc_lo, 0; s_mov_b32 vcc_hi, 0; s_nop 7; {before}{choice}{after}"
            );
            run(&kernel(target, &body), launch(128, &[0; 256]))
        };
        outcome(right)?;
        let error = outcome(wrong).err().ok_or("it is not caught")?;
        if error.contains(wanted) { Ok(()) } else { Err(error) }
    });
}
