//! LLVM's constants as trees, and the bytes and relocations that they put in a variable.

use madcap_ir::{Fault, Initializer, Module, Op, Relocation, Symbol, Type, Types};

use crate::Result;

#[derive(Clone, Debug)]
pub struct Constant {
    pub ty: Type,
    /// Where the input has it.
    pub offset: u32,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// As in [`Op::Const`].
    Bits(u64),
    /// The 64-bit limbs of a wide integer or float, lowest first.
    Limbs(Box<[u64]>),
    Undef,
    Symbol(Symbol),
    Members(Box<[Constant]>),
    Bytes(Box<[u8]>),
    Splat(Box<Constant>),
    Expression(Expression, Box<[Constant]>),
}

/// These give each constant one form, however it was spelled.
impl Form {
    pub fn of_limbs(ty: Type, mut limbs: Vec<u64>) -> Self {
        limbs.resize(ty.width().div_ceil(64) as usize, 0);
        if let Some(top) = limbs.last_mut() {
            *top &= u64::MAX >> (ty.width().wrapping_neg() % 64);
        }
        if limbs[1..].iter().all(|&limb| limb == 0) { Self::Bits(limbs[0]) } else { Self::Limbs(limbs.into()) }
    }

    pub fn of_splat(lane: Constant) -> Self {
        if matches!(lane.form, Self::Bits(_) | Self::Undef) { lane.form } else { Self::Splat(lane.into()) }
    }

    /// Nothing if the members do not suit the type.
    pub fn of_members(types: &Types, ty: Type, members: Vec<Constant>) -> Option<Self> {
        let suits = members.len() as u64 == types.member_count(ty)
            && members.iter().zip(0..).all(|(member, index)| types.member(ty, index) == Some(member.ty));
        let all_are = |bits| members.iter().all(|member| matches!(member.form, Self::Bits(other) if other == bits));
        (suits && (ty.is_vector() || ty.is_aggregate())).then_some(())?;
        Some(match members.first().map_or(&Self::Bits(0), |first| &first.form) {
            &Self::Bits(bits) if (bits == 0 || ty.is_vector()) && all_are(bits) => Self::Bits(bits),
            Self::Undef if members.iter().all(|member| matches!(member.form, Self::Undef)) => Self::Undef,
            _ => Self::Members(members.into()),
        })
    }

    pub fn of_bytes(types: &Types, ty: Type, bytes: Box<[u8]>) -> Option<Self> {
        let array = madcap_ir::Members::Array { element: Type::I8, count: bytes.len() as u64 };
        let suits = ty.is_aggregate() && types.aggregate(ty).members == array;
        suits.then(|| if bytes.iter().all(|&byte| byte == 0) { Self::Bits(0) } else { Self::Bytes(bytes) })
    }

    /// A cast between typed pointers changes nothing.
    pub fn of_cast(op: Op, operand: Constant, to: Type) -> Self {
        match op {
            Op::Bitcast if operand.ty == to => operand.form,
            _ => Self::Expression(Expression::Cast(op), [operand].into()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Expression {
    Cast(Op),
    /// `getelementptr` over this source type.
    Element(Type),
    Plain(Op),
    Shuffle,
}

pub fn vector_type(lane: Type, lanes: u32, offset: u32) -> Result<Type> {
    if lanes == 0 || lane.is_vector() || !(lane.is_int() || lane.is_float() || lane.is_pointer()) {
        return Err(Fault::new(offset, "a vector holds one or more integers, floats or pointers"));
    }
    Ok(lane.vector(lanes))
}

/// The most initialised bytes that one module may hold. Trailing zeros do not count.
pub const MAX_DATA_BYTES: u64 = 1 << 30;

impl Constant {
    pub fn signed(&self) -> Option<i64> {
        match &self.form {
            Form::Bits(bits) if self.ty.is_int() && self.ty.width() > 64 => Some(*bits as i64),
            Form::Bits(bits) if self.ty.is_int() => Some(self.ty.signed(*bits)),
            Form::Limbs(limbs) if self.ty.is_int() => Some(limbs[0] as i64),
            _ => None,
        }
    }

    /// The lanes that a `shufflevector` mask picks.
    pub fn shuffle_mask(&self) -> Result<Vec<u32>> {
        let lane = |constant: &Constant| match constant.form {
            Form::Undef => Some(madcap_ir::Function::UNDEF_LANE),
            Form::Bits(bits) => Some((bits as u32).min(u32::MAX - 1)),
            _ => None,
        };
        let repeated = |constant| Some(vec![lane(constant)?; self.ty.lanes() as usize]);
        let mask = match &self.form {
            _ if !self.ty.is_vector() || self.ty.lane() != Type::I32 => None,
            Form::Members(lanes) => lanes.iter().map(lane).collect(),
            Form::Splat(constant) => repeated(constant),
            _ => repeated(self),
        };
        mask.ok_or_else(|| Fault::new(self.offset, "a shuffle mask must be a constant vector of i32"))
    }

    pub fn check_symbol_type(&self, module: &Module, symbol: Symbol) -> Result<()> {
        let data = &module.symbols[symbol];
        let actual = Type::pointer(data.space);
        if actual == self.ty {
            return Ok(());
        }
        let (name, used) = (data.display_name(), module.types.name(self.ty));
        Err(Fault::new(self.offset, format!("'@{name}' has type '{actual}' but is used as '{used}'")))
    }

    /// Evaluates a scalar as far as that can be done before linking.
    pub fn address(&self, module: &Module) -> Result<Address> {
        let unsupported =
            || Fault::new(self.offset, "this constant expression is not a number or a symbol plus a number");
        let number = |addend| Ok(Address { symbol: None, addend, space: 0 });
        let (expression, operands) = match &self.form {
            _ if self.ty.is_vector() || self.ty.is_aggregate() => return Err(unsupported()),
            Form::Bits(bits) => return number(*bits as i64),
            Form::Undef => return number(0),
            &Form::Symbol(symbol) => {
                self.check_symbol_type(module, symbol)?;
                return Ok(Address { symbol: Some(symbol), addend: 0, space: self.ty.space() });
            }
            Form::Expression(expression, operands) if module.types.bits(self.ty) <= 64 => (expression, operands),
            _ => return Err(unsupported()),
        };
        let first = operands[0].address(module)?;
        let moved = |by: i64| Address { addend: first.addend.wrapping_add(by), ..first };
        let result = match *expression {
            Expression::Cast(Op::SpaceCast) => Address { space: self.ty.space(), ..first },
            Expression::Cast(Op::Bitcast | Op::PtrToInt | Op::IntToPtr | Op::Trunc | Op::ZExt) => first,
            Expression::Element(source) => moved(element_offset(module, source, &operands[1..])?),
            Expression::Plain(op @ (Op::Add | Op::Sub | Op::Mul | Op::Xor)) => {
                let second = operands[1].address(module)?;
                match (op, first.symbol, second.symbol) {
                    (Op::Add, _, None) => moved(second.addend),
                    (Op::Add, None, _) => Address { addend: second.addend.wrapping_add(first.addend), ..second },
                    (Op::Sub, _, None) => moved(second.addend.wrapping_neg()),
                    (Op::Sub, a, b) if a == b => Address { symbol: None, ..moved(second.addend.wrapping_neg()) },
                    (Op::Mul, None, None) => Address { addend: first.addend.wrapping_mul(second.addend), ..first },
                    (Op::Xor, None, None) => Address { addend: first.addend ^ second.addend, ..first },
                    _ => return Err(unsupported()),
                }
            }
            _ => return Err(unsupported()),
        };
        match result.symbol {
            None => number(result.addend & module.types.as_int(self.ty).mask() as i64),
            Some(_) => Ok(result),
        }
    }

    /// `budget` is how many more bytes the module may hold.
    pub fn to_initializer(&self, module: &Module, budget: u64) -> Result<Initializer> {
        let mut image = Image { module, budget, out: Initializer::default() };
        image.write(self, 0)?;
        Ok(image.out)
    }
}

#[derive(Clone, Copy)]
pub struct Address {
    pub symbol: Option<Symbol>,
    pub addend: i64,
    space: u32,
}

/// Where one index of a `getelementptr` leads.
pub enum Step {
    /// So many bytes on.
    Fixed(i64),
    /// The index times so many bytes on.
    Scaled(u64),
}

/// Walks the types that the indices of a `getelementptr` go through.
pub struct ElementPath {
    source: Type,
    current: Option<Type>,
}

impl ElementPath {
    pub fn new(source: Type) -> Self {
        Self { source, current: None }
    }

    /// Takes the next index, whose value is given if it is a constant.
    pub fn step(&mut self, module: &Module, index: Option<i64>) -> std::result::Result<Step, &'static str> {
        let types = &module.types;
        let element = match self.current {
            None if types.is_sized(self.source) => self.source,
            None => return Err("'getelementptr' needs a source type that has a size"),
            Some(ty) if ty.is_vector() => ty.lane(),
            Some(ty) if !ty.is_aggregate() => return Err("'getelementptr' has an index into a scalar"),
            Some(ty) => match types.aggregate(ty).members {
                madcap_ir::Members::Array { element, .. } => element,
                _ => {
                    let index = index.ok_or("an index into a structure must be a constant")? as u64;
                    self.current = Some(types.member(ty, index).ok_or("the structure has no such field")?);
                    return Ok(Step::Fixed(types.offset(ty, index) as i64));
                }
            },
        };
        self.current = Some(element);
        let stride = types.size(element);
        Ok(index.map_or(Step::Scaled(stride), |index| Step::Fixed(index.wrapping_mul(stride as i64))))
    }
}

fn element_offset(module: &Module, source: Type, indices: &[Constant]) -> Result<i64> {
    let mut path = ElementPath::new(source);
    indices.iter().try_fold(0i64, |sum, index| match path.step(module, index.signed()) {
        Ok(Step::Fixed(bytes)) => Ok(sum.wrapping_add(bytes)),
        Ok(Step::Scaled(_)) => Err(Fault::new(index.offset, "an index in an initialiser must be a number")),
        Err(message) => Err(Fault::new(index.offset, message)),
    })
}

struct Image<'a> {
    module: &'a Module,
    budget: u64,
    out: Initializer,
}

impl Image<'_> {
    fn write(&mut self, constant: &Constant, at: u64) -> Result<()> {
        let ty = constant.ty;
        match &constant.form {
            Form::Undef | Form::Bits(0) => Ok(()),
            Form::Bytes(bytes) => {
                let Some(last) = bytes.iter().rposition(|&byte| byte != 0) else { return Ok(()) };
                let bytes = &bytes[..=last];
                self.reach(constant, at + bytes.len() as u64)?;
                self.out.bytes[at as usize..][..bytes.len()].copy_from_slice(bytes);
                Ok(())
            }
            Form::Members(members) if ty.is_aggregate() => {
                let offsets = self.module.types.members(ty);
                members.iter().zip(offsets).try_for_each(|(member, (_, offset))| self.write(member, at + offset))
            }
            Form::Members(lanes) => self.lanes(lanes.iter(), at),
            Form::Splat(lane) => self.lanes(std::iter::repeat_n(&**lane, ty.lanes() as usize), at),
            Form::Bits(_) if ty.is_vector() => {
                let lane = Constant { ty: ty.lane(), ..constant.clone() };
                self.lanes(std::iter::repeat_n(&lane, ty.lanes() as usize), at)
            }
            _ => self.scalar(constant, at, 0),
        }
    }

    fn lanes<'c>(&mut self, lanes: impl Iterator<Item = &'c Constant>, at: u64) -> Result<()> {
        lanes.zip(0u64..).try_for_each(|(lane, index)| {
            let bit = index * u64::from(self.module.types.bits(lane.ty));
            self.scalar(lane, at + bit / 8, (bit % 8) as u32)
        })
    }

    fn scalar(&mut self, constant: &Constant, at: u64, shift: u32) -> Result<()> {
        let bits = self.module.types.bits(constant.ty);
        if let Form::Limbs(limbs) = &constant.form {
            return limbs
                .iter()
                .zip(0..)
                .try_for_each(|(&limb, index)| self.word(constant, limb, at + 8 * index, shift));
        }
        match constant.address(self.module)? {
            Address { symbol: None, addend, .. } => self.word(constant, addend as u64, at, shift),
            Address { symbol: Some(symbol), addend, space } => {
                if bits < self.module.types.layout.pointer_bits(space) || !bits.is_multiple_of(8) {
                    return Err(Fault::new(constant.offset, "an initialiser cannot hold a part of an address"));
                }
                let size = self.module.types.layout.pointer_bits(space) / 8;
                self.reach(constant, at + u64::from(size))?;
                self.out.relocations.push(Relocation { offset: at, size, symbol, addend, space });
                Ok(())
            }
        }
    }

    fn word(&mut self, constant: &Constant, word: u64, at: u64, shift: u32) -> Result<()> {
        let shifted = u128::from(word) << shift;
        let used = (128 - shifted.leading_zeros()).div_ceil(8) as usize;
        if used > 0 {
            self.reach(constant, at + used as u64)?;
            let bytes = &mut self.out.bytes[at as usize..][..used];
            bytes.iter_mut().zip(shifted.to_le_bytes()).for_each(|(byte, new)| *byte |= new);
        }
        Ok(())
    }

    fn reach(&mut self, constant: &Constant, end: u64) -> Result<()> {
        if end > self.budget {
            return Err(Fault::new(constant.offset, "the module's initialised data is larger than the limit of 1 GiB"));
        }
        if end as usize > self.out.bytes.len() {
            self.out.bytes.resize(end as usize, 0);
        }
        Ok(())
    }
}
