//! Fits what was written to one form of an instruction.

use madcap_amd_isa::{
    Class, Element, Fault, Feature, Flags, Form, Format, Generation, Inst, Modifier, Operand, OperandSpec, Role, Row,
    Slot, SourceModifiers, Target, Type,
};
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Status};

use super::modifiers::{Given, not_supported};
use super::values::{Kind, Written};
use super::{Instruction, Parts, Reader};
use crate::cursor::{Number, Parsed, Problem, problem};

/// Why a form does not fit. This is cheap to make, since a later form often does.
#[derive(Clone, Copy)]
enum Misfit {
    At(usize, &'static str),
    Operands(Fault),
    /// The index of a modifier that the form lacks.
    Modifier(usize),
}

fn fits(holds: bool, at: usize, message: &'static str) -> Result<(), Misfit> {
    if holds { Ok(()) } else { Err(Misfit::At(at, message)) }
}

impl Reader<'_, '_> {
    #[inline]
    pub(super) fn best_form(
        &self,
        row: &'static Row,
        forms: &[Form],
        parts: &Parts,
        start: usize,
    ) -> Parsed<Instruction> {
        let target = self.target;
        let has = |modifier| parts.modifiers.iter().any(|given| given.modifier == modifier);
        let suits = |form: Form| match form {
            Form::Dpp | Form::E64Dpp => has(Modifier::DppControl),
            Form::Dpp8 | Form::E64Dpp8 => has(Modifier::Dpp8),
            _ => true,
        };
        let mut nearest: Option<(Inst, Misfit)> = None;
        for &form in forms.iter().filter(|&&form| row.has_form(target, form) && suits(form)) {
            let mut instruction = Instruction { inst: Inst::from_row(target, row).in_form(form), pending: None };
            let Err(misfit) = fill(&mut instruction, target, parts, start) else { return Ok(instruction) };
            // The most general form that has all the modifiers tells the most.
            let lacks = |misfit| if let Misfit::Modifier(index) = misfit { index } else { usize::MAX };
            if nearest
                .is_none_or(|(_, old)| lacks(misfit) > lacks(old) || lacks(misfit) == lacks(old) && form != Form::Sdwa)
            {
                nearest = Some((instruction.inst, misfit));
            }
        }
        Err(match nearest {
            None => problem(start, "expected a DPP control such as quad_perm:[0,1,2,3]"),
            Some((inst, Misfit::Modifier(index))) => missing_modifier(&inst, target, &parts.modifiers[index]),
            Some((inst, Misfit::Operands(fault))) => explain(&inst, target, parts, fault, start),
            Some((inst, Misfit::At(at, message))) => with_usage(problem(at, message), inst.row),
        })
    }
}

#[cold]
fn missing_modifier(inst: &Inst, target: &Target, given: &Given) -> Box<Problem> {
    let has_it = |other: &Target| {
        let Some(row) = other.row(inst.op()) else { return false };
        let mut forms = Form::ALL.into_iter().filter(|&form| row.has_form(other, form));
        forms.any(|form| {
            Inst::from_row(other, row).in_form(form).modifiers(other).any(|modifier| modifier == given.modifier)
        })
    };
    let name = inst.modifier_name(target, given.modifier);
    match has_it(target) {
        true => {
            problem(given.at, format!("'{name}' does not go with this suffix, these operands or the other modifiers"))
        }
        false => not_supported(name, given.at, has_it),
    }
}

#[cold]
pub(super) fn explain(inst: &Inst, target: &Target, parts: &Parts, fault: Fault, start: usize) -> Box<Problem> {
    let written = inst.specs(target).filter(|spec| !is_left_out(inst, target, parts, spec));
    let found = written.zip(&parts.values).find(|(spec, _)| Some(spec.slot) == fault.slot);
    let mut problem = with_usage(problem(found.map_or(start, |(_, value)| value.at), fault.message), inst.row);
    if fault.message.contains("offset") {
        let range = inst.offset_range(target);
        problem.diagnostic.notes.push(format!(
            "on {} it goes from {} to {}",
            target.gpu.name,
            range.start(),
            range.end()
        ));
    } else if let Some((spec, Written { kind: Kind::Register(register), .. })) = found {
        match inst.dwords_wanted(target, &spec) {
            wanted if wanted == register.dwords() => {}
            0 => problem.diagnostic.notes.push("with these modifiers it must be 'off'".to_owned()),
            wanted => problem
                .diagnostic
                .notes
                .push(format!("it takes {wanted} register{}", if wanted == 1 { "" } else { "s" })),
        }
    }
    problem
}

/// Shows the order of the operands where a constant has its own place among them.
fn with_usage(mut problem: Box<Problem>, row: &Row) -> Box<Problem> {
    if row.format == Format::Vop2
        && let Some(constant) = row.operands().iter().find(|spec| spec.role == Role::Constant)
    {
        let order = if constant.slot == Slot::SRC1 { "constant, vsrc2" } else { "vsrc1, constant" };
        problem.diagnostic.notes.push(format!("the order is: {} vdst, src0, {order}", row.name()));
    }
    problem
}

#[inline]
fn is_left_out(inst: &Inst, target: &Target, parts: &Parts, spec: &OperandSpec) -> bool {
    let short = parts.values.len() < inst.row.operands().len();
    let vcc_is_optional = || match inst.form() {
        Form::Sdwa => target.has(Feature::BothWaveSizes),
        _ => inst.row.operand(Slot::DST1).is_none() || target.generation >= Generation::Gfx9,
    };
    inst.omits(spec)
        || spec.class == Class::VCC && (short && vcc_is_optional() || inst.form() == Form::Dual)
        || short
            && (spec.role == Role::ExitCode
                || spec.slot == Slot::SOFFSET
                    && inst.row.format == Format::Smem
                    && inst.row.operand(Slot::IMMEDIATE).is_none())
}

#[inline]
fn fill(instruction: &mut Instruction, target: &Target, parts: &Parts, start: usize) -> Result<(), Misfit> {
    let marks_operands = |given: &Given| matches!(given.modifier, Modifier::OpSel | Modifier::NegLo);
    let inst = &mut instruction.inst;
    if !parts.modifiers.is_empty() {
        check_order(inst, target, &parts.modifiers)?;
        for given in parts.modifiers.iter().filter(|given| !marks_operands(given)) {
            fits(i32::try_from(given.value).is_ok(), given.at, "the offset is out of range")?;
            inst.set(given.modifier, given.value_in(inst));
        }
    }
    let (row, form) = (inst.row, inst.form());
    let mut values = parts.values.iter();
    let complete =
        parts.values.len() == row.operands().len() && form != Form::Dual && !row.has(Flags::ATOMIC | Flags::LDS);
    for spec in row.operands() {
        // A bare register goes into its slot in any form.
        if complete
            && let Some(Written { kind: Kind::Register(register), flags: 0, .. }) = values.as_slice().first()
            && !register.is_off()
            && spec.role <= Role::Export
        {
            instruction.inst[spec.slot] = *register;
            values.next();
            continue;
        }
        let spec = row.operand_in(target, form, *spec);
        if !is_left_out(&instruction.inst, target, parts, &spec) {
            place(
                instruction,
                target,
                &spec,
                values.next().ok_or(Misfit::At(start, "too few operands for instruction"))?,
            )?;
        } else if spec.role == Role::Mask {
            instruction.inst[spec.slot] = Operand::VCC.sized(target.mask_dwords());
        }
    }
    let inst = &mut instruction.inst;
    if let Some(extra) = values.next() {
        let returning = "an atomic with a result must use glc, sc0 or th:TH_ATOMIC_RETURN";
        return Err(Misfit::At(
            extra.at,
            if row.has(Flags::ATOMIC) { returning } else { "invalid operand for instruction" },
        ));
    }
    for (index, given) in parts.modifiers.iter().enumerate().filter(|(_, given)| marks_operands(given)) {
        // Whether there is an `op_sel` depends on how the operands are written.
        inst.admits(target, given.modifier).then_some(()).ok_or(Misfit::Modifier(index))?;
        let agrees = |(entry, operand): (usize, Operand)| {
            !operand.has(Operand::HALF) || operand.has(Operand::HIGH) == (given.value >> entry & 1 == 1)
        };
        let listed = inst
            .list_bits(Modifier::OpSel)
            .iter()
            .map(|&bit| inst[if bit == 3 { Slot::DST } else { Slot::source(bit.into()) }]);
        fits(listed.enumerate().all(agrees), given.at, "op_sel operand conflicts with 16-bit operand suffix")?;
        fits(given.value < 4 || !row.op.name().starts_with("v_permlane"), given.at, "invalid op_sel operand")?;
        inst.set(given.modifier, given.value_in(inst));
    }
    if row.format == Format::Vinterp && parts.modifiers.iter().all(|given| given.modifier != Modifier::OpSel) {
        inst.set(Modifier::HideOpSel, 1);
    }
    if form == Form::Plain && !row.format.is_scalar_alu() {
        finish_memory(inst, target, parts, start)?;
    }
    inst.check_form(target).map_err(Misfit::Operands)
}

/// Every modifier is one that the form has, and they are in its order. Cache policies may be in any order.
fn check_order(inst: &Inst, target: &Target, modifiers: &[Given]) -> Result<(), Misfit> {
    let order = inst.modifier_order();
    let mut last = None;
    for (index, given) in modifiers.iter().enumerate() {
        let rank = order.iter().position(|&known| known == given.modifier);
        let rank = rank
            .filter(|_| given.modifier == Modifier::OpSel || inst.admits(target, given.modifier))
            .ok_or(Misfit::Modifier(index))?;
        let earlier = &modifiers[..index];
        fits(earlier.iter().all(|other| other.modifier != given.modifier), given.at, "duplicate modifier")?;
        if !given.modifier.is_cache_policy() || !earlier.iter().any(|other| other.modifier.is_cache_policy()) {
            fits(last < Some(rank), given.at, "this modifier goes before the previous one")?;
            last = Some(rank);
        }
    }
    Ok(())
}

/// What memory and export instructions need beyond their operands and modifiers one by one.
fn finish_memory(inst: &mut Inst, target: &Target, parts: &Parts, start: usize) -> Result<(), Misfit> {
    let given = |modifier| parts.modifiers.iter().find(|given| given.modifier == modifier);
    if let Some(hint) = given(Modifier::Th).filter(|hint| hint.value == 3 && !inst.row.has(Flags::ATOMIC)) {
        fits(hint.bypasses == (inst.get(Modifier::Scope) == 3), hint.at, "scope and th combination is not valid")?;
    }
    let stated = |modifier| given(modifier).is_some_and(|given| given.value == 1);
    match inst.row.format {
        Format::Smem => {
            if let Some(offset) = given(Modifier::Offset) {
                fits(!inst[Slot::SOFFSET].is_off(), offset.at, "an immediate offset is given twice")?;
                inst.set(Modifier::HasOffset, 1);
            }
        }
        Format::Exp if inst.is_set(Modifier::Compr) => {
            inst[Slot::SRC1] = inst[Slot::SRC2];
            (inst[Slot::SRC2], inst[Slot::SRC3]) = (Operand::OFF, Operand::OFF);
        }
        Format::Ds if inst.row.has(Flags::GDS_ONLY) => {
            fits(stated(Modifier::Gds), start, "the instruction needs 'gds'")?
        }
        Format::Mubuf if inst.row.has(Flags::LDS_ONLY) => {
            fits(stated(Modifier::Lds), start, "the instruction needs 'lds'")?
        }
        Format::Mimg | Format::Vsample => {
            fits(!inst.admits(target, Modifier::Dim) || given(Modifier::Dim).is_some(), start, "missing dim operand")?;
            let firsts: Vec<_> = parts.more_addresses.iter().map(|address| address.index()).collect();
            let listed = inst.set_more_addresses(&firsts).is_some()
                && inst.addresses(target).skip(1).eq(parts.more_addresses.iter().copied());
            fits(listed, start, "image address size does not match dim and a16")?;
        }
        _ => {}
    }
    Ok(())
}

#[inline]
fn place(instruction: &mut Instruction, target: &Target, spec: &OperandSpec, value: &Written) -> Result<(), Misfit> {
    let inst = &mut instruction.inst;
    let scalar_offset =
        spec.slot == Slot::SOFFSET && inst.row.format == Format::Smem && inst.row.operand(Slot::IMMEDIATE).is_none();
    let (operand, literal, pending) = match value.kind {
        Kind::Unknown(label) if spec.role == Role::Label => {
            instruction.pending = Some(label);
            return Ok(());
        }
        Kind::Number(Number::Integer(number)) if spec.role >= Role::Attr || scalar_offset => {
            let in_range = !scalar_offset || inst.offset_range(target).contains(&number);
            fits(value.flags == 0, value.at, "invalid operand for instruction")?;
            inst.immediate = number as i32;
            return if in_range {
                Ok(())
            } else {
                Err(Misfit::Operands(Fault { message: "the offset is out of range", slot: Some(spec.slot) }))
            };
        }
        Kind::Number(Number::Integer(number)) if spec.role >= Role::Param => (Operand::number(number as u8), 0, None),
        Kind::Register(register) => {
            fits(
                value.flags == 0 || spec.modifiers != SourceModifiers::None,
                value.at,
                "the operand does not take this modifier",
            )?;
            fits(!register.is_off() || !scalar_offset, value.at, "invalid operand for instruction")?;
            (register.with(value.flags), 0, None)
        }
        Kind::Number(number) => {
            let (operand, literal) =
                constant(target, inst.row, spec, number, value).map_err(|message| Misfit::At(value.at, message))?;
            if value.forced {
                inst.set(Modifier::ShowLit, 1);
            }
            (operand, literal, None)
        }
        Kind::Unknown(expr) => {
            let plain = spec.ty.element.bits() == 32 && spec.ty.count == 1 && spec.modifiers == SourceModifiers::None;
            fits(plain, value.at, "this operand needs a value that is known here")?;
            (Operand::LITERAL, 0, Some(expr))
        }
    };
    if operand.is(Operand::LITERAL) {
        let clash = inst.has_literal() && (inst.literal, instruction.pending) != (literal, pending);
        fits(!clash, value.at, "only one unique literal operand is allowed")?;
        (inst.literal, instruction.pending) = (literal, pending);
    }
    inst[spec.slot] = operand;
    Ok(())
}

/// An inline constant, or `LITERAL` and its value. Where the form has no modifiers, `neg` and `abs` change the number.
#[inline]
fn constant(
    target: &Target,
    row: &Row,
    spec: &OperandSpec,
    number: Number,
    value: &Written,
) -> Result<(Operand, u32), &'static str> {
    const UNFIT: &str = "the constant does not fit the operand";
    let (ty, folds) = (spec.ty, spec.modifiers == SourceModifiers::None && value.flags != 0);
    let wide = ty.element.bits() == 64;
    let in_long_form =
        || row.has(Flags::E64) && row.operand(spec.slot).is_some_and(|long| long.modifiers == SourceModifiers::Float);
    if folds
        && (!spec.class.takes(Class::LITERAL)
            || value.flags & Operand::SEXT != 0
            || !in_long_form()
            || ty.element == Element::F64 && matches!(number, Number::Integer(_)))
    {
        return Err("the operand does not take this modifier");
    }
    let fold = |bits: u64, width: u32| {
        let sign = |flag: u32| u64::from(folds && value.flags & flag != 0) << (width - 1);
        bits & !sign(Operand::ABS) ^ sign(Operand::NEG)
    };
    // LLVM keeps a 16-bit integer as it is written, so 0xffff is not -1.
    let as_dword =
        ty.element == Element::B16 || row.has(Flags::BITS_ARE_LITERAL) && matches!(number, Number::Integer(_));
    let (bits, literal) = match number {
        Number::Integer(integer) => {
            let width = if ty.is_half() { 16 } else { 32 };
            let bits = fold(integer as u64, if wide { 64 } else { width });
            let small = (-(1 << (width - 1))..1 << width).contains(&integer);
            let literal = if as_dword { bits as u32 } else { bits as u32 & u32::MAX >> (32 - width) };
            if !wide && !small {
                return Err(UNFIT);
            }
            (if wide { bits } else { literal.into() }, small.then_some(literal))
        }
        Number::Float(float) => {
            let bits = fold(float.to_bits(), 64);
            match ty.element {
                Element::F64 => (bits, Some((bits >> 32) as u32)),
                Element::B64 => (bits, None),
                _ => narrowed(bits, ty).map(|bits| (bits.into(), Some(bits))).ok_or(UNFIT)?,
            }
        }
    };

    let inline = row
        .inline(target, if as_dword { Type::new(Element::B32, 1) } else { ty }, bits)
        .filter(|_| spec.role != Role::Constant && !value.forced);
    let flags = if folds { 0 } else { value.flags };
    match inline {
        Some(operand) => Ok((operand.with(flags), 0)),
        None => literal.map(|literal| (Operand::LITERAL.with(flags), literal)).ok_or(UNFIT),
    }
}

/// A double in the operand's format. Precision may be lost, but not range.
fn narrowed(bits: u64, ty: Type) -> Option<u32> {
    fn to<T: Float>(bits: u64) -> Option<u32>
    where
        Double: FloatConvert<T>,
    {
        let mut inexact = false;
        let converted = Double::from_bits(bits.into()).convert(&mut inexact);
        let out_of_range = inexact && converted.status.intersects(Status::OVERFLOW | Status::UNDERFLOW);
        (!out_of_range).then(|| converted.value.to_bits() as u32)
    }
    match ty.element {
        Element::F16 => to::<Half>(bits),
        // The inline 1/(2π) is rounded down, and is printed with these digits.
        Element::Bf16 if f64::from_bits(bits) == 0.15915494 => Some(0x3e22),
        Element::Bf16 => to::<BFloat>(bits),
        Element::B16 if ty.count == 1 => to::<Half>(bits).and(to::<Single>(bits)),
        _ => to::<Single>(bits),
    }
}
