//! Types. Scalars and vectors are spelled out in the handle, so passes make and inspect them without a table.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::DataLayout;

/// Bits 0..4 hold the [`Kind`]. Above it are either an aggregate's index, or 12 bits of width or address space and
/// 16 bits of lane count (zero for a scalar).
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type(u32);

/// What a scalar, or each lane of a vector, is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Void,
    Int,
    Half,
    BFloat,
    Float,
    Double,
    /// `fp128` and its kin, which can be moved but not computed with.
    Quad,
    Pointer,
    /// A structure or an array, described in [`Types`].
    Aggregate,
    /// The results of an instruction that a back end has flattened. Each [`crate::Op::Extract`] knows its own type.
    Tuple,
    /// `token`, `metadata`, `label` and target extension types: no size and no bits.
    Opaque,
}

impl Type {
    pub const MAX_INT_BITS: u32 = 4096;
    pub const MAX_LANES: u32 = 0xFFFF;
    pub const MAX_SPACE: u32 = 0xFFF;

    pub const VOID: Self = Self::new(Kind::Void, 0);
    pub const OPAQUE: Self = Self::new(Kind::Opaque, 0);
    pub const I1: Self = Self::int(1);
    pub const I8: Self = Self::int(8);
    pub const I16: Self = Self::int(16);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const I128: Self = Self::int(128);
    pub const F16: Self = Self::new(Kind::Half, 15);
    pub const BF16: Self = Self::new(Kind::BFloat, 15);
    pub const F32: Self = Self::new(Kind::Float, 31);
    pub const F64: Self = Self::new(Kind::Double, 63);
    pub const F128: Self = Self::new(Kind::Quad, 127);

    const fn new(kind: Kind, payload: u32) -> Self {
        Self(kind as u32 | payload << 4)
    }

    /// Expansions may go past [`Self::MAX_INT_BITS`] only by splitting their operands.
    pub const fn int(bits: u32) -> Self {
        debug_assert!(bits >= 1 && bits <= Self::MAX_INT_BITS);
        Self::new(Kind::Int, bits - 1)
    }

    pub const fn pointer(space: u32) -> Self {
        Self::new(Kind::Pointer, space)
    }

    pub const fn tuple(results: u32) -> Self {
        Self::new(Kind::Tuple, results)
    }

    /// A vector of this scalar.
    pub const fn vector(self, lanes: u32) -> Self {
        Self(self.0 & 0xFFFF | lanes << 16)
    }

    #[inline]
    pub const fn kind(self) -> Kind {
        match self.0 & 15 {
            0 => Kind::Void,
            1 => Kind::Int,
            2 => Kind::Half,
            3 => Kind::BFloat,
            4 => Kind::Float,
            5 => Kind::Double,
            6 => Kind::Quad,
            7 => Kind::Pointer,
            8 => Kind::Aggregate,
            9 => Kind::Tuple,
            _ => Kind::Opaque,
        }
    }

    /// An aggregate or a tuple.
    #[inline]
    pub const fn is_compound(self) -> bool {
        matches!(self.kind(), Kind::Aggregate | Kind::Tuple)
    }

    #[inline]
    pub const fn is_aggregate(self) -> bool {
        matches!(self.kind(), Kind::Aggregate)
    }

    #[inline]
    pub const fn is_vector(self) -> bool {
        self.0 >> 16 != 0 && !self.is_compound()
    }

    /// One for a scalar.
    #[inline]
    pub const fn lanes(self) -> u32 {
        if self.is_vector() { self.0 >> 16 } else { 1 }
    }

    /// The type of a vector's lanes. Any other type is its own lane.
    #[inline]
    pub const fn lane(self) -> Self {
        if self.is_compound() { self } else { Self(self.0 & 0xFFFF) }
    }

    /// This shape, scalar or vector, with other lanes.
    #[inline]
    pub const fn with_lane(self, lane: Self) -> Self {
        if self.is_vector() { lane.vector(self.0 >> 16) } else { lane }
    }

    /// An integer or a vector of them.
    #[inline]
    pub const fn is_int(self) -> bool {
        matches!(self.kind(), Kind::Int)
    }

    /// A float or a vector of them.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Half | Kind::BFloat | Kind::Float | Kind::Double | Kind::Quad)
    }

    /// A pointer or a vector of them.
    #[inline]
    pub const fn is_pointer(self) -> bool {
        matches!(self.kind(), Kind::Pointer)
    }

    /// A single pointer.
    #[inline]
    pub const fn is_address(self) -> bool {
        self.is_pointer() && !self.is_vector()
    }

    /// A scalar integer of at most 64 bits, whose constants fit a `u64`.
    #[inline]
    pub const fn is_small_int(self) -> bool {
        self.0 & !(63 << 4) == Kind::Int as u32
    }

    /// The width of an integer or float lane. For pointers, ask [`Types::lane_bits`].
    #[inline]
    pub const fn width(self) -> u32 {
        (self.0 >> 4 & 0xFFF) + 1
    }

    /// The address space of a pointer.
    #[inline]
    pub const fn space(self) -> u32 {
        self.0 >> 4 & 0xFFF
    }

    /// How many results a tuple has.
    pub const fn tuple_len(self) -> u32 {
        self.0 >> 4
    }

    /// The bits that a constant of this integer or float lane may have set.
    #[inline]
    pub const fn mask(self) -> u64 {
        if self.width() >= 64 { u64::MAX } else { (1 << self.width()) - 1 }
    }

    /// The top bit of a lane of at most 64 bits.
    #[inline]
    pub const fn sign_bit(self) -> u64 {
        (self.mask() >> 1) + 1
    }

    /// Reads the bits of a small integer as signed.
    #[inline]
    pub const fn signed(self, bits: u64) -> i64 {
        let unused = 64u32.saturating_sub(self.width());
        (bits << unused) as i64 >> unused
    }

    /// The number of stored fraction bits of a float lane.
    pub const fn fraction_bits(self) -> u32 {
        match self.kind() {
            Kind::Half => 10,
            Kind::BFloat => 7,
            Kind::Float => 23,
            Kind::Double => 52,
            _ => 112,
        }
    }

    const fn index(self) -> usize {
        (self.0 >> 4) as usize
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_vector() {
            return write!(f, "<{} x {}>", self.lanes(), self.lane());
        }
        match self.kind() {
            Kind::Void => f.write_str("void"),
            Kind::Int => write!(f, "i{}", self.width()),
            Kind::Half => f.write_str("half"),
            Kind::BFloat => f.write_str("bfloat"),
            Kind::Float => f.write_str("float"),
            Kind::Double => f.write_str("double"),
            Kind::Quad => f.write_str("fp128"),
            Kind::Pointer if self.space() == 0 => f.write_str("ptr"),
            Kind::Pointer => write!(f, "ptr addrspace({})", self.space()),
            Kind::Aggregate => write!(f, "aggregate#{}", self.index()),
            Kind::Tuple => write!(f, "tuple({})", self.tuple_len()),
            Kind::Opaque => f.write_str("token"),
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Members {
    Array {
        element: Type,
        count: u64,
    },
    Struct {
        fields: Box<[Type]>,
        packed: bool,
    },
    /// A named structure with no body.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub members: Members,
    pub name: Option<String>,
    measured: Option<Measures>,
}

#[derive(Clone, Debug)]
struct Measures {
    size: u64,
    align: u64,
    scalars: u64,
    depth: u32,
    offsets: Box<[u64]>,
}

/// A module's aggregates, and the size and alignment of every type.
#[derive(Clone, Debug)]
pub struct Types {
    pub layout: DataLayout,
    aggregates: Vec<Aggregate>,
    literals: FxHashMap<Members, Type>,
}

impl Types {
    /// Aggregates that nest deeper, or are larger, have no size.
    pub const MAX_DEPTH: u32 = 256;
    pub const MAX_SIZE: u64 = 1 << 60;

    pub fn new(layout: DataLayout) -> Self {
        Self { layout, aggregates: Vec::new(), literals: FxHashMap::default() }
    }

    fn add(&mut self, members: Members, name: Option<String>) -> Type {
        self.aggregates.push(Aggregate { members, name, measured: None });
        Type::new(Kind::Aggregate, self.aggregates.len() as u32 - 1)
    }

    /// The one unnamed aggregate with these members.
    pub fn literal(&mut self, members: Members) -> Type {
        if let Some(&ty) = self.literals.get(&members) {
            return ty;
        }
        let ty = self.add(members.clone(), None);
        self.literals.insert(members, ty);
        self.measure(ty);
        ty
    }

    /// A new named structure, to be given its members by [`Self::define`].
    pub fn named(&mut self, name: String) -> Type {
        self.add(Members::Unknown, Some(name))
    }

    pub fn define(&mut self, ty: Type, members: Members) {
        self.aggregates[ty.index()].members = members;
        self.measure(ty);
    }

    /// Lays out the aggregates whose members were defined after them.
    pub fn finish(&mut self) {
        let mut visited = vec![false; self.aggregates.len()];
        let mut stack: Vec<_> = (0..self.aggregates.len()).map(|index| (index, false)).collect();
        while let Some((index, members_done)) = stack.pop() {
            if members_done {
                self.measure(Type::new(Kind::Aggregate, index as u32));
            } else if self.aggregates[index].measured.is_none() && !std::mem::replace(&mut visited[index], true) {
                stack.push((index, true));
                let members = self.aggregates[index].member_types().iter();
                stack.extend(members.filter(|ty| ty.is_aggregate()).map(|ty| (ty.index(), false)));
            }
        }
    }

    fn measure(&mut self, ty: Type) {
        let measures = self.measures_of(self.aggregate(ty));
        self.aggregates[ty.index()].measured =
            measures.filter(|m| m.size <= Self::MAX_SIZE && m.depth <= Self::MAX_DEPTH);
    }

    fn measures_of(&self, aggregate: &Aggregate) -> Option<Measures> {
        let members = aggregate.member_types();
        if !members.iter().all(|&member| self.is_sized(member)) {
            return None;
        }
        let depth = 1 + members.iter().filter_map(|&ty| self.measures(ty)).map(|m| m.depth).max().unwrap_or(0);
        let scalars = members.iter().fold(0u64, |sum, &ty| sum.saturating_add(self.scalars(ty)));
        match aggregate.members {
            Members::Unknown => None,
            Members::Array { element, count } => Some(Measures {
                size: self.size(element).checked_mul(count)?,
                align: self.align(element),
                scalars: scalars.max(1).saturating_mul(count),
                depth,
                offsets: Box::default(),
            }),
            Members::Struct { packed, .. } => {
                let (mut size, mut align, mut offsets) = (0u64, 1, Vec::with_capacity(members.len()));
                for &field in members {
                    let field_align = if packed { 1 } else { self.align(field) };
                    let offset = size.checked_next_multiple_of(field_align)?;
                    offsets.push(offset);
                    size = offset.checked_add(self.size(field))?;
                    align = align.max(field_align);
                }
                let (size, scalars) = (size.checked_next_multiple_of(align)?, scalars.max(1));
                Some(Measures { size, align, scalars, depth, offsets: offsets.into() })
            }
        }
    }

    fn measures(&self, ty: Type) -> Option<&Measures> {
        if ty.is_aggregate() { self.aggregate(ty).measured.as_ref() } else { None }
    }

    pub fn aggregate(&self, ty: Type) -> &Aggregate {
        &self.aggregates[ty.index()]
    }

    pub fn is_sized(&self, ty: Type) -> bool {
        match ty.kind() {
            Kind::Void | Kind::Opaque | Kind::Tuple => false,
            Kind::Aggregate => self.measures(ty).is_some(),
            _ => true,
        }
    }

    /// The width of a scalar or of a vector's lanes, pointers included.
    #[inline]
    pub fn lane_bits(&self, ty: Type) -> u32 {
        if ty.is_pointer() { self.layout.pointer_bits(ty.space()) } else { ty.width() }
    }

    /// The width of a whole scalar or vector.
    #[inline]
    pub fn bits(&self, ty: Type) -> u32 {
        self.lane_bits(ty) * ty.lanes()
    }

    /// The integer type with the same lanes and widths.
    #[inline]
    pub fn as_int(&self, ty: Type) -> Type {
        ty.with_lane(Type::int(self.lane_bits(ty)))
    }

    /// The integer type that [`crate::Op::PtrAdd`] adds to this pointer or vector of pointers.
    #[inline]
    pub fn offset_type(&self, pointer: Type) -> Type {
        pointer.with_lane(Type::int(self.layout.offset_bits(pointer.space())))
    }

    /// The bytes that a store writes.
    #[inline]
    pub fn store_size(&self, ty: Type) -> u64 {
        if ty.is_compound() { self.size(ty) } else { self.bits(ty).div_ceil(8).into() }
    }

    /// The distance between neighbours in an array. Zero for a type that has no size.
    pub fn size(&self, ty: Type) -> u64 {
        match ty.kind() {
            Kind::Void | Kind::Opaque | Kind::Tuple | Kind::Aggregate => self.measures(ty).map_or(0, |m| m.size),
            _ => self.store_size(ty).next_multiple_of(self.align(ty)),
        }
    }

    pub fn align(&self, ty: Type) -> u64 {
        match ty.kind() {
            Kind::Void | Kind::Opaque | Kind::Tuple | Kind::Aggregate => self.measures(ty).map_or(1, |m| m.align),
            Kind::Int if !ty.is_vector() => self.store_size(ty).next_power_of_two().min(self.layout.widest_int_align),
            _ => self.store_size(ty).next_power_of_two(),
        }
    }

    /// How many scalars a value holds. An empty structure counts as one, so that this bounds any walk over it.
    pub fn scalars(&self, ty: Type) -> u64 {
        self.measures(ty).map_or(ty.lanes().into(), |m| m.scalars)
    }

    /// How many fields, elements or lanes a type has. None for a scalar.
    pub fn member_count(&self, ty: Type) -> u64 {
        match ty.kind() {
            Kind::Aggregate => match &self.aggregate(ty).members {
                Members::Array { count, .. } => *count,
                Members::Struct { fields, .. } => fields.len() as u64,
                Members::Unknown => 0,
            },
            Kind::Tuple => ty.tuple_len().into(),
            _ if ty.is_vector() => ty.lanes().into(),
            _ => 0,
        }
    }

    /// The type of a field, element or lane, if there is one at that index.
    #[inline]
    pub fn member(&self, ty: Type, index: u64) -> Option<Type> {
        if !ty.is_aggregate() {
            return (ty.is_vector() && index < ty.lanes().into()).then(|| ty.lane());
        }
        match &self.aggregate(ty).members {
            Members::Array { element, count } => (index < *count).then_some(*element),
            Members::Struct { fields, .. } => fields.get(usize::try_from(index).ok()?).copied(),
            Members::Unknown => None,
        }
    }

    /// The type and byte offset of each member of a sized aggregate.
    pub fn members(&self, ty: Type) -> impl Iterator<Item = (Type, u64)> {
        (0..).map_while(move |index| Some((self.member(ty, index)?, self.offset(ty, index))))
    }

    /// The byte offset of a member of a sized aggregate.
    pub fn offset(&self, ty: Type, index: u64) -> u64 {
        match self.aggregate(ty).members {
            Members::Array { element, .. } => self.size(element).wrapping_mul(index),
            _ => self.measures(ty).map_or(0, |m| m.offsets[index as usize]),
        }
    }

    /// The type as LLVM spells it, cut short where it is long.
    pub fn name(&self, ty: Type) -> String {
        let mut text = String::new();
        self.spell(ty, &mut text);
        text
    }

    fn spell(&self, ty: Type, text: &mut String) {
        const ENOUGH: usize = 100;
        if text.len() > ENOUGH {
            return text.push_str("...");
        }
        if !ty.is_aggregate() {
            return text.push_str(&ty.to_string());
        }
        match self.aggregate(ty) {
            Aggregate { name: Some(name), .. } => text.extend("%".chars().chain(name.chars().take(ENOUGH))),
            Aggregate { members: Members::Array { element, count }, .. } => {
                text.push_str(&format!("[{count} x "));
                self.spell(*element, text);
                text.push(']');
            }
            aggregate => {
                let packed = matches!(aggregate.members, Members::Struct { packed: true, .. });
                text.push_str(if packed { "<{" } else { "{" });
                for (index, &field) in aggregate.member_types().iter().enumerate() {
                    text.push_str(if index == 0 { " " } else { ", " });
                    self.spell(field, text);
                    if text.ends_with("...") {
                        break;
                    }
                }
                text.push_str(if packed { " }>" } else { " }" });
            }
        }
    }
}

impl Aggregate {
    /// The fields of a structure, or the element type of an array once.
    fn member_types(&self) -> &[Type] {
        match &self.members {
            Members::Array { element, .. } => std::slice::from_ref(element),
            Members::Struct { fields, .. } => fields,
            Members::Unknown => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn structure(fields: &[Type], packed: bool) -> Members {
        Members::Struct { fields: fields.into(), packed }
    }

    #[test]
    fn lays_out_structures() {
        let mut types = Types::new(DataLayout::nvptx(64, false));
        let fields = [Type::I8, Type::F32.vector(3), Type::int(24), Type::I128];
        let padded = types.literal(structure(&fields, false));
        assert_eq!(types.members(padded).map(|(_, at)| at).collect::<Vec<_>>(), [0, 16, 32, 48]);
        assert_eq!((types.size(padded), types.align(padded)), (64, 16));
        let packed = types.literal(structure(&fields, true));
        assert_eq!((types.size(packed), types.align(packed)), (37, 1));
        assert_eq!(types.name(packed), "<{ i8, <3 x float>, i24, i128 }>");
    }

    #[test]
    fn members_may_be_defined_later_but_not_in_a_cycle() {
        let mut types = Types::new(DataLayout::nvptx(64, true));
        let [outer, inner, cyclic] = ["outer", "inner", "cyclic"].map(|name| types.named(name.into()));
        types.define(outer, Members::Array { element: inner, count: 3 });
        types.define(inner, structure(&[Type::pointer(3)], false));
        types.define(cyclic, structure(&[cyclic], false));
        types.finish();
        assert_eq!(types.size(outer), 12);
        assert!(!types.is_sized(cyclic));
    }
}
