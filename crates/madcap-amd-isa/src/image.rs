//! How many registers the address and the data of an image instruction take.

use crate::{Feature, Flags, Format, Generation, Inst, Modifier, Op, Operand, Slot, Target};

/// Coordinates and gradients of each `dim`.
const DIMENSIONS: [(u8, u8); 8] = [(1, 2), (2, 4), (3, 6), (3, 4), (2, 2), (3, 4), (3, 4), (4, 4)];

/// What an address holds besides coordinates, which the parts of the name tell.
#[derive(Default)]
struct Parts {
    /// Offset, bias and comparison value, a dword each.
    extra: u8,
    /// A level of detail, a clamp or a mip level.
    level: bool,
    gradients: bool,
    half_gradients: bool,
}

impl Inst {
    fn parts(&self) -> Parts {
        let mut parts = Parts::default();
        for part in self.op().name().split('_') {
            match part {
                "o" | "b" | "c" => parts.extra += 1,
                "l" | "cl" | "mip" | "resinfo" => parts.level = true,
                "d" | "cd" => parts.gradients = true,
                "g16" => parts.half_gradients = true,
                _ => {}
            }
        }
        parts
    }

    /// Whether the result may be `off`, for a sample that only warms the cache.
    pub(crate) fn may_discard_texels(&self, target: &Target) -> bool {
        target.generation >= Generation::Gfx10
            && self.op().name().starts_with("image_sample")
            && self.is_set(Modifier::Dmask)
    }

    pub(crate) fn texel_dwords(&self, target: &Target) -> u8 {
        let components =
            if self.row.has(Flags::GATHER) { 4 } else { self.get(Modifier::Dmask).count_ones().max(1) as u8 };
        let packed = self.is_set(Modifier::D16) && !target.has(Feature::UnpackedD16);
        let status = u8::from(self.is_set(Modifier::Tfe));
        status + if packed { components.div_ceil(2) } else { components }
    }

    /// The sizes that the address may have where there is no `dim` to tell.
    pub(crate) fn unchecked_address_sizes(&self) -> std::ops::RangeInclusive<u8> {
        let parts = self.parts();
        match (self.row.operand(Slot::SAMPLER), parts.gradients) {
            (None, _) => 1..=4,
            (_, false) => parts.extra + 1..=parts.extra + 3 + u8::from(parts.level),
            (_, true) => parts.extra + 2..=parts.extra + 9 + u8::from(parts.level),
        }
    }

    /// The vectors that a ray's address is made of.
    fn ray_vectors(&self) -> &'static [u8] {
        match (self.op(), self.is_set(Modifier::A16)) {
            (Op::IMAGE_BVH_INTERSECT_RAY, false) => &[1, 1, 3, 3, 3],
            (Op::IMAGE_BVH_INTERSECT_RAY, true) => &[1, 1, 3, 3],
            (Op::IMAGE_BVH64_INTERSECT_RAY, false) => &[2, 1, 3, 3, 3],
            (Op::IMAGE_BVH64_INTERSECT_RAY, true) => &[2, 1, 3, 3],
            (Op::IMAGE_BVH8_INTERSECT_RAY, _) => &[2, 2, 3, 3, 1],
            _ => &[2, 2, 3, 3, 2],
        }
    }

    pub(crate) fn address_dwords_in_all(&self, target: &Target) -> u8 {
        if self.row.has(Flags::RAY) {
            return self.ray_vectors().iter().sum();
        } else if target.generation < Generation::Gfx10 {
            return *self.unchecked_address_sizes().start();
        }
        let parts = self.parts();
        let (coordinates, gradients) = DIMENSIONS[self.get(Modifier::Dim) as usize];
        let components = u8::from(parts.level) + if self.op() == Op::IMAGE_GET_RESINFO { 0 } else { coordinates };
        let gradients = match (parts.gradients, parts.half_gradients) {
            (false, _) => 0,
            (true, false) => gradients,
            (true, true) => (gradients / 2).next_multiple_of(2),
        };
        parts.extra + gradients + if self.is_set(Modifier::A16) { components.div_ceil(2) } else { components }
    }

    fn lists_ray_vectors(&self, target: &Target) -> bool {
        self.row.has(Flags::RAY) && target.generation >= Generation::Gfx11
    }

    /// How many registers or ranges the address has when it is written as a list.
    pub fn listed_address_count(&self, target: &Target) -> usize {
        let most = match target.generation {
            _ if self.lists_ray_vectors(target) => return self.ray_vectors().len(),
            Generation::Gfx10 => 13,
            _ if self.row.format == Format::Vsample => 4,
            _ => 5,
        };
        self.address_dwords_in_all(target).min(most).into()
    }

    /// The size of each entry of the address. The last one holds all that remains.
    pub fn address_sizes(&self, target: &Target) -> impl Iterator<Item = u8> + use<> {
        let (total, more) = (self.address_dwords_in_all(target), self.more_address_count);
        let vectors = if more > 0 && self.lists_ray_vectors(target) { self.ray_vectors() } else { &[] };
        (0..=more).map(move |index| match vectors.get(usize::from(index)) {
            Some(&size) => size,
            None if index < more => 1,
            None if total > 12 && more == 0 => 16,
            None => total.saturating_sub(more),
        })
    }

    /// The registers of an image address: one range, or the entries of a list.
    pub fn addresses(&self, target: &Target) -> impl Iterator<Item = Operand> {
        let more = self.more_addresses.iter().zip(self.address_sizes(target).skip(1));
        [self[Slot::ADDR]].into_iter().chain(more.map(|(&first, size)| Operand::vgpr(first).sized(size)))
    }

    /// Lists the first VGPRs of the entries that follow `ADDR`. `None` if there are too many.
    pub fn set_more_addresses(&mut self, vgprs: &[u8]) -> Option<()> {
        self.more_addresses = [0; 12];
        self.more_addresses.get_mut(..vgprs.len())?.copy_from_slice(vgprs);
        self.more_address_count = vgprs.len() as u8;
        Some(())
    }
}
