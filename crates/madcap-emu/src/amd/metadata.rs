//! What a code object's metadata says about one kernel.

use rmpv::ValueRef;

pub struct Metadata {
    pub arguments: Vec<Argument>,
    pub kernarg_size: u64,
    pub most_threads: Option<u64>,
    pub required_block: Option<Vec<u64>>,
}

pub struct Argument {
    /// Such as `by_value` or `hidden_block_count_x`.
    pub kind: String,
    pub offset: usize,
    pub size: usize,
}

fn field<'a>(map: &'a ValueRef<'a>, key: &str) -> Option<&'a ValueRef<'a>> {
    let ValueRef::Map(entries) = map else { return None };
    entries.iter().find(|(name, _)| text(name) == Some(key)).map(|(_, value)| value)
}

fn text<'a>(value: &'a ValueRef<'a>) -> Option<&'a str> {
    if let ValueRef::String(text) = value { text.as_str() } else { None }
}

impl Metadata {
    const DEEPEST: usize = 64;

    pub fn parse(mut note: &[u8], kernel: &str) -> Result<Self, String> {
        let root = rmpv::decode::read_value_ref_with_max_depth(&mut note, Self::DEEPEST)
            .map_err(|error| format!("its metadata is malformed: {error}"))?;
        let is_wanted = |entry: &&ValueRef<'_>| {
            field(entry, ".symbol").and_then(text).and_then(|symbol| symbol.strip_suffix(".kd")) == Some(kernel)
        };
        let entry = field(&root, "amdhsa.kernels").and_then(|kernels| kernels.as_array()?.iter().find(is_wanted));
        let entry = entry.ok_or_else(|| format!("its metadata does not list the kernel '{kernel}'"))?;
        let argument = |argument: &ValueRef<'_>| {
            let number = |key| Some(u32::try_from(field(argument, key)?.as_u64()?).ok()? as usize);
            let kind = text(field(argument, ".value_kind")?)?.to_owned();
            Some(Argument { kind, offset: number(".offset")?, size: number(".size")? })
        };
        let list = |key| field(entry, key).and_then(ValueRef::as_array);
        let number = |key| field(entry, key).and_then(ValueRef::as_u64);
        let arguments = list(".args").into_iter().flatten().map(argument).collect::<Option<_>>();
        Ok(Self {
            arguments: arguments.ok_or("an argument in its metadata lacks a kind, an offset or a size")?,
            kernarg_size: number(".kernarg_segment_size").ok_or("its metadata lacks '.kernarg_segment_size'")?,
            most_threads: number(".max_flat_workgroup_size"),
            required_block: list(".reqd_workgroup_size").map(|axes| axes.iter().filter_map(ValueRef::as_u64).collect()),
        })
    }
}
