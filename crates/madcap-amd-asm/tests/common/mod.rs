//! Random legal instructions, made from the tables alone.

use fastrand::Rng;
use madcap_amd_isa::{
    Class, Feature, Flags, Form, Format, Inst, Modifier, Op, Operand, OperandSpec, Role, Row, Slot, SourceModifiers,
    Syntax, Target,
};

/// GPUs that between them have every row.
pub fn targets() -> impl Iterator<Item = (Target, &'static str)> {
    let plain = "gfx600 gfx700 gfx803 gfx810 gfx900 gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1200"
        .split(' ')
        .map(|gpu| (gpu, ""));
    let chosen = [("gfx1150", "+wavefrontsize64,-real-true16"), ("gfx1201", "+wavefrontsize64,+real-true16")];
    plain.chain(chosen).map(|(gpu, features)| (Target::new(gpu, features).unwrap(), features))
}

/// One instruction for each form of each row.
pub fn instructions(target: &Target, seed: u64) -> Vec<Inst> {
    let mut rng = Rng::with_seed(seed);
    let mut all = Vec::new();
    for row in target.rows().filter(|row| row.format != Format::Vopd || target.has(Feature::Wave32)) {
        for form in Form::ALL.into_iter().filter(|&form| row.has_form(target, form)) {
            // The text cannot show halves without the feature, nor the longer forms of `v_nop` and its kin.
            if row.has(Flags::HALVES_ONLY) && !target.has(Feature::RealTrue16)
                || row.has(Flags::BARE) && matches!(form, Form::E64 | Form::Sdwa)
            {
                continue;
            }
            let legal =
                (0..2000).filter_map(|_| attempt(target, row, form, &mut rng)).find(|inst| inst.check(target).is_ok());
            all.push(legal.unwrap_or_else(|| panic!("no legal {} in {form:?} on {target}", row.name())));
        }
    }
    all
}

fn attempt(target: &Target, row: &'static Row, form: Form, rng: &mut Rng) -> Option<Inst> {
    let inst = single(target, row, form, rng);
    if form != Form::Dual {
        return Some(inst);
    }
    let other = single(target, target.dual_row(Op::V_MUL_F32)?, form, rng);
    Inst::pair(target, &inst, &other).or_else(|| Inst::pair(target, &other, &inst))
}

fn single(target: &Target, row: &'static Row, form: Form, rng: &mut Rng) -> Inst {
    let mut inst = Inst::from_row(target, row).in_form(form);
    let modifiers: Vec<_> = inst.modifiers(target).collect();
    for &modifier in &modifiers {
        let value = match modifier {
            Modifier::DppControl if target.has(Feature::DppNewBroadcast) => 0x150 + rng.u32(..16),
            Modifier::DppControl => rng.u32(..0x130),
            Modifier::Dpp8 => rng.u32(..1 << 24),
            Modifier::Dmask => rng.u32(1..16),
            // LLVM lacks some sizes that multisampled images and packed gathers would need.
            Modifier::Dim => rng.u32(if row.op == Op::IMAGE_MSAA_LOAD { 6..8 } else { 0..6 }),
            Modifier::Tfe if row.has(Flags::GATHER) => continue,
            _ if rng.bool() || inst.is_set(modifier) && modifier.syntax() == Syntax::Flag => continue,
            Modifier::Offset if row.op == Op::DS_SWIZZLE_B32 => rng.u32(0x8000..0x8100),
            Modifier::Offset => rng.i64(inst.offset_range(target)).min(0x7fff) as u32,
            Modifier::DstSel | Modifier::Src0Sel | Modifier::Src1Sel => rng.u32(..7),
            Modifier::DstUnused | Modifier::Th => rng.u32(..3),
            Modifier::Scc if row.has(Flags::IGNORES_SCC) => continue,
            Modifier::Dlc if row.has(Flags::ATOMIC) => continue,
            _ if modifier.syntax() == Syntax::Bits => continue,
            _ => rng.u32(..=modifier.maximum()),
        };
        inst.set(modifier, value);
    }
    if row.format.is_image()
        && (target.generation >= madcap_amd_isa::Generation::Gfx12 || modifiers.contains(&Modifier::Dim) && rng.bool())
    {
        inst.set_more_addresses(&(1..inst.listed_address_count(target)).map(|_| rng.u8(..200)).collect::<Vec<_>>());
    }
    let specs: Vec<_> = inst.specs(target).collect();
    // The size of an address depends on the operands after it.
    for spec in specs.iter().rev() {
        operand(&mut inst, target, spec, rng);
    }
    if inst.is_set(Modifier::Compr) {
        (inst[Slot::SRC2], inst[Slot::SRC3]) = (Operand::OFF, Operand::OFF);
    }
    for &modifier in modifiers.iter().filter(|modifier| {
        modifier.syntax() == Syntax::Bits && row.format != Format::Vop3interp && row.op != Op::V_PK_FMAC_F16
    }) {
        let listed: u32 = inst.list_bits(modifier).iter().map(|bit| 1 << bit).sum();
        let present = if modifier == Modifier::OpSel && row.has(Flags::ACCUMULATES) { listed & !4 } else { listed };
        if rng.bool() && (modifier != Modifier::OpSel || inst.admits(target, modifier)) {
            inst.set(modifier, inst.get(modifier) & !present | rng.u32(..) & present);
        }
    }
    inst
}

fn operand(inst: &mut Inst, target: &Target, spec: &OperandSpec, rng: &mut Rng) {
    if spec.role >= Role::Attr {
        inst.immediate = match spec.role {
            Role::Attr => rng.i32(0..32) | rng.i32(0..4) << 6,
            Role::Waitcnt => rng.i32(0..8),
            Role::Sendmsg | Role::GprIdx | Role::Target => rng.i32(0..16),
            Role::Delay => rng.i32(0..12) | rng.i32(0..6) << 4,
            _ => rng.i32(0..0x8000),
        };
        return;
    }
    let optional = inst.row.format.is_flat() || matches!(inst.row.format, Format::Smem | Format::Exp);
    if !optional || rng.bool() {
        inst[spec.slot] = Operand::sgpr(0);
    }
    let dwords = inst.dwords_wanted(target, spec);
    let kinds = [Class::VGPR, Class::VGPR, Class::AGPR, Class::SCALAR, Class::INLINE, Class::LITERAL, Class::VCC];
    let kind = rng.choice(kinds.into_iter().filter(|&kind| spec.class.takes(kind)).collect::<Vec<_>>());
    let half = if inst.addresses_halves(target, spec) && target.has(Feature::RealTrue16) {
        Operand::HALF | (Operand::HIGH * rng.u32(..2))
    } else {
        0
    };
    let value = match kind {
        _ if dwords == 0 => Operand::OFF,
        None => Operand::number(rng.u8(..3)),
        Some(Class::VGPR) => {
            Operand::vgpr(2 * rng.u8(..60) + u8::from(dwords == 1 && rng.bool())).sized(dwords).with(half)
        }
        Some(Class::AGPR) => Operand::agpr(2 * rng.u8(..100)).sized(dwords),
        Some(Class::VCC) => Operand::VCC.sized(dwords),
        Some(Class::SCALAR) => match rng.u8(..6) {
            0 if dwords == 1 => Operand::M0,
            1 if dwords <= 2 => Operand::VCC,
            2 if dwords.is_power_of_two() => Operand::ttmp(4),
            3 if dwords == 1 && inst.row.format.is_scalar_alu() => Operand::NULL,
            _ => Operand::sgpr(4 * rng.u8(..20)),
        }
        .sized(dwords),
        Some(Class::INLINE) if rng.bool() && !inst.row.has(Flags::SPLATS) => Operand::from_code(rng.u16(240..248)),
        Some(Class::INLINE) => Operand::integer(rng.i64(-16..=64)).unwrap(),
        Some(_) => {
            inst.literal = 0x1234;
            Operand::LITERAL
        }
    };
    let flags = match spec.modifiers {
        _ if value.is_constant() => 0,
        SourceModifiers::Float => rng.u32(..) & (Operand::NEG | Operand::ABS),
        // LLVM drops the bit in 16-bit instructions.
        SourceModifiers::Sext if target.has(Feature::True16) => 0,
        SourceModifiers::Sext => rng.u32(..) & Operand::SEXT,
        SourceModifiers::None => 0,
    };
    inst[spec.slot] = value.with(flags);
}
