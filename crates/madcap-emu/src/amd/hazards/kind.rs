//! The kinds of instruction that hazards tell apart.

use madcap_amd_isa::{Flags, Form, Format, Generation, Inst, Modifier, Op, Operand, Slot, Target};

use crate::amd::step::is_matrix;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Kind: u32 {
        const SALU = 1;
        const SMEM = 1 << 1;
        /// Buffer, flat, global and scratch.
        const VMEM = 1 << 2;
        const DS = 1 << 3;
        /// Every vector ALU instruction but the matrix ones.
        const VALU = 1 << 4;
        const MATRIX = 1 << 5;
        const TRANSCENDENTAL = 1 << 6;
        const DOT = 1 << 7;
        const DPP = 1 << 8;
        const READ_LANE = 1 << 9;
        const WRITE_LANE = 1 << 10;
        const PERMLANE = 1 << 11;
        const DIV_FMAS = 1 << 12;
        /// Its result does not start at bit 0 of the register, or is a part of it that SDWA selects.
        const SHIFTED_RESULT = 1 << 13;
        /// Stores more than 8 bytes, with no SGPR offset to delay it.
        const WIDE_STORE = 1 << 14;
        const SETREG = 1 << 15;
        const GETREG = 1 << 16;
        /// Reads `m0` sooner than other instructions do.
        const EARLY_M0 = 1 << 17;
        const SCALAR_BUFFER = 1 << 18;
        const ACC_READ = 1 << 19;
        const ACC_WRITE = 1 << 20;
        const DOUBLE_MATRIX = 1 << 21;
        const DOUBLE_FMA = 1 << 22;
        const BRANCH = 1 << 23;
        const FLOAT_ATOMIC = 1 << 24;
        /// Any of the instructions that wait for a counter.
        const WAIT = 1 << 25;
 const NOP = 1 << 26;
 /// The message that frees the VGPRs of a wave that is about to end.
 const FREES_VGPRS = 1 << 27;
    }
}

impl Kind {
    pub fn of(inst: &Inst, target: &Target) -> Self {
        let (row, name, format) = (inst.row, inst.op().name(), inst.row.format);
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_memory = format.is_flat() || format.is_buffer();
        let is_valu = format.is_vector_alu() && !is_matrix(inst);
        let is_selected = inst.form() == Form::Sdwa && format != Format::Vopc && inst.get(Modifier::DstSel) != 6;
        let has_register_offset = !inst[Slot::SOFFSET].is_off() && !inst[Slot::SOFFSET].is_constant();
        let loads_to_lds = is_memory && (row.has(Flags::LDS_ONLY) || inst.is_set(Modifier::Lds));
        let is_gfx9 = target.generation >= Generation::Gfx9;
        [
            (Self::SALU, format.is_scalar_alu()),
            (Self::SMEM, format == Format::Smem),
            (Self::VMEM, is_memory),
            (Self::DS, format == Format::Ds),
            (Self::VALU, is_valu),
            (Self::MATRIX, is_matrix(inst)),
            (Self::TRANSCENDENTAL, is(&["v_exp", "v_log", "v_rcp", "v_rsq", "v_sqrt", "v_sin", "v_cos", "v_s_"])),
            (Self::DOT, is(&["v_dot"])),
            (Self::DPP, inst.form().is_dpp()),
            (Self::READ_LANE, is(&["v_readlane", "v_readfirstlane"])),
            (Self::WRITE_LANE, is(&["v_writelane"])),
            (Self::PERMLANE, is(&["v_permlane"])),
            (Self::DIV_FMAS, is(&["v_div_fmas"])),
            (Self::SHIFTED_RESULT, is_valu && (is_selected || inst[Slot::DST].has(Operand::HIGH))),
            (Self::WIDE_STORE, is_memory && inst[Slot::DATA].dwords() > 2 && !has_register_offset),
            (Self::SETREG, is(&["s_setreg"])),
            (Self::GETREG, is(&["s_getreg"])),
            (Self::EARLY_M0, is_gfx9 && (loads_to_lds || is(&["s_movrel", "ds_load_addtid", "ds_store_addtid"]))),
            (Self::SCALAR_BUFFER, is(&["s_buffer"])),
            (Self::ACC_READ, inst.op() == Op::V_ACCVGPR_READ_B32),
            (Self::ACC_WRITE, inst.op() == Op::V_ACCVGPR_WRITE_B32),
            (Self::DOUBLE_MATRIX, is(&["v_mfma_f64"])),
            (Self::DOUBLE_FMA, is(&["v_fma_f64", "v_fmac_f64"])),
            (Self::BRANCH, is(&["s_branch", "s_cbranch"])),
            (Self::FLOAT_ATOMIC, is_memory && row.has(Flags::ATOMIC) && name.contains("_f")),
            (Self::WAIT, is(&["s_wait"])),
            (Self::NOP, inst.op() == Op::S_NOP),
            (
                Self::FREES_VGPRS,
                target.generation >= Generation::Gfx11 && inst.op() == Op::S_SENDMSG && inst.immediate == 3,
            ),
        ]
        .into_iter()
        .filter_map(|(kind, holds)| holds.then_some(kind))
        .collect()
    }
}
