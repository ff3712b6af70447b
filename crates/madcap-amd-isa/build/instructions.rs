//! Compiles the instruction tables.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::name_hash::{NAME_SLOTS, name_hash};
use crate::{GENERATIONS, camel_case, generations, lines};

/// How one operation is written and encoded in one generation. Equal variants share a `Row`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Variant {
    op: String,
    format: String,
    opcode: u16,
    name: String,
    operands: Vec<String>,
    flags: BTreeSet<String>,
    feature: String,
}

#[derive(Default)]
pub struct Table {
    /// Each variant's generations, and those in which each spelling is accepted.
    variants: BTreeMap<Variant, (u16, BTreeMap<String, u16>)>,
}

impl Table {
    pub fn parse(text: &str) -> Self {
        let mut table = Self::default();
        let mut section = "";
        for line in lines(text) {
            match line.strip_prefix('[') {
                Some(name) => section = name.trim_end_matches(']'),
                None => table.add_line(line, section),
            }
        }
        table
    }

    fn add_line(&mut self, line: &str, section: &str) {
        let columns: Vec<Vec<&str>> = line.split('|').map(|column| column.split_whitespace().collect()).collect();
        let [head, cells, attributes] = &columns[..] else { panic!("wanted three columns: {line}") };
        let cell_in = |generation: usize| {
            let mut cells = cells.iter().map(|cell| cell.split_once(':').expect("generations:opcode"));
            cells.find(|(set, _)| generations(set) >> generation & 1 == 1).map(|(_, opcode)| opcode)
        };
        // Spellings that stay accepted once a generation has used them.
        let mut lasting = BTreeSet::new();
        for (generation, &label) in GENERATIONS.iter().enumerate() {
            let Some(cell) = cell_in(generation) else { continue };
            let (format, opcode) = cell.split_once('.').unwrap_or((section, cell));
            let mut variant = Variant {
                op: head[0].to_owned(),
                format: camel_case(format),
                opcode: u16::from_str_radix(opcode, 16).expect("a hexadecimal opcode"),
                name: head[0].to_owned(),
                operands: Vec::new(),
                flags: BTreeSet::new(),
                feature: "Base".to_owned(),
            };
            let (mut aliases, mut source_modifiers) = (Vec::new(), None);
            for attribute in attributes {
                let (attribute, lasts) = attribute.strip_suffix('+').map_or((*attribute, false), |rest| (rest, true));
                let (attribute, set) = attribute.split_once('@').unwrap_or((attribute, "6-12"));
                if generations(set) >> generation & 1 == 0 {
                    continue;
                }
                match attribute.split_once('=') {
                    Some(("", name)) => {
                        variant.name = name.to_owned();
                        lasting.extend(lasts.then_some(name));
                    }
                    Some(("needs", feature)) => variant.feature = feature.to_owned(),
                    Some(("mods", letters)) => source_modifiers = Some(letters),
                    Some((flag, sources)) => variant.flags.extend(sources.chars().map(|n| format!("{flag}{n}"))),
                    None => match attribute.strip_prefix('~') {
                        Some(alias) => aliases.push(alias),
                        None => _ = variant.flags.insert(attribute.to_owned()),
                    },
                }
            }

            // gfx12 still answers to the names of earlier generations.
            if label == "12" && format != "vopd" && (0..generation).any(|earlier| cell_in(earlier).is_some()) {
                aliases.push(head[0]);
            }
            variant.operands = operands(&head[1..], format, source_modifiers);
            let name = variant.name.clone();
            let (set, spellings) = self.variants.entry(variant).or_default();
            *set |= 1 << generation;
            for spelling in aliases.into_iter().chain(lasting.iter().copied()).chain([name.as_str()]) {
                *spellings.entry(spelling.to_owned()).or_default() |= 1 << generation;
            }
        }
    }

    fn op_names(&self) -> BTreeSet<&str> {
        self.variants.keys().map(|variant| variant.op.as_str()).collect()
    }

    pub fn ops(&self) -> String {
        let names: Vec<_> = self.op_names().iter().map(|name| name.to_uppercase()).collect();
        format!(
            "/// An operation, the same value on every GPU that has it, and named as on gfx11 where that has it.\n\
             #[allow(non_camel_case_types, clippy::upper_case_acronyms)]\n\
             #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]\n\
             #[repr(u16)]\npub enum Op {{\n{}\n}}\n",
            names.join(",\n")
        )
    }

    pub fn rows(&self) -> String {
        let mut spellings: BTreeMap<&str, Vec<(usize, u16)>> = BTreeMap::new();
        for (row, (variant, (_, names))) in self.variants.iter().enumerate() {
            spellings.entry(&variant.op).or_default();
            names.iter().for_each(|(name, set)| spellings.entry(name).or_default().push((row, *set)));
        }
        let mut text = String::new();
        let mut names = BTreeMap::new();
        for name in spellings.keys() {
            names.insert(*name, format!("Name::new({}, {})", text.len(), name.len()));
            text.push_str(name);
        }

        let (mut rows, mut operands, mut signatures, mut ops) = (Vec::new(), Vec::new(), BTreeMap::new(), Vec::new());
        let mut previous = "";
        for (variant, (set, _)) in &self.variants {
            if variant.op != previous {
                ops.push(format!("({}, {})", names[variant.op.as_str()], rows.len()));
                previous = &variant.op;
            }
            let first = *signatures.entry(&variant.operands).or_insert_with(|| {
                operands.extend(variant.operands.iter().cloned());
                operands.len() - variant.operands.len()
            });
            let flags: String = variant.flags.iter().map(|flag| format!("Flags::{},", flag.to_uppercase())).collect();
            rows.push(format!(
                "row(Op::{}, {}, Format::{}, {}, ({first}, {}), &[{flags}], ({set}, Feature::{}))",
                variant.op.to_uppercase(),
                names[variant.name.as_str()],
                variant.format,
                variant.opcode,
                variant.operands.len(),
                variant.feature,
            ));
        }

        let (mut entries, mut slots) = (Vec::new(), vec![u16::MAX; NAME_SLOTS]);
        for (name, uses) in spellings.iter().filter(|(_, uses)| !uses.is_empty()) {
            let free = (name_hash(name.as_bytes())..).map(|slot| slot % NAME_SLOTS).find(|&s| slots[s] == u16::MAX);
            slots[free.expect("the range has no end")] = entries.len() as u16;
            entries.extend(uses.iter().map(|(row, set)| format!("Spelling::new({}, {row}, {set})", names[name])));
        }
        assert!(spellings.len() < NAME_SLOTS / 2, "NAME_SLOTS is too small");

        let mut code = format!("static NAMES: &str = {text:?};\n");
        let mut array = |name: &str, element: &str, items: &[String]| {
            let _ = writeln!(code, "static {name}: [{element}; {}] = [\n{}\n];", items.len(), items.join(",\n"));
        };
        array("ROWS", "Row", &rows);
        array("OPERANDS", "OperandSpec", &operands);
        array("OPS", "(Name, u16)", &ops);
        array("SPELLINGS", "Spelling", &entries);
        array("SPELLING_SLOTS", "u16", &slots.iter().map(u16::to_string).collect::<Vec<_>>());
        let (formats, by_opcode) = self.by_opcode();
        array("BY_OPCODE", "(u16, u16)", &by_opcode);
        array("FORMAT_RANGES", "(Format, u16, u16)", &formats);
        code
    }

    /// Each format's rows, in the order of their opcodes.
    fn by_opcode(&self) -> (Vec<String>, Vec<String>) {
        let mut sorted: Vec<_> = self.variants.keys().enumerate().map(|(row, v)| (&v.format, v.opcode, row)).collect();
        // Of two names for one encoding, the later is decoded.
        sorted.sort_by_key(|&(format, opcode, row)| (format, opcode, std::cmp::Reverse(row)));
        let mut start = 0;
        let ranges = sorted.chunk_by(|a, b| a.0 == b.0).map(|rows| {
            start += rows.len();
            format!("(Format::{}, {}, {start})", rows[0].0, start - rows.len())
        });
        (ranges.collect(), sorted.iter().map(|(_, opcode, row)| format!("({opcode}, {row})")).collect())
    }
}

/// The `OperandSpec`s of `outputs = inputs`.
fn operands(tokens: &[&str], format: &str, source_modifiers: Option<&str>) -> Vec<String> {
    let scalar = format.starts_with("so") || format == "smem";
    let alu = format.starts_with('v') && format != "vsample" || format.starts_with("mai");
    let registers = match () {
        () if scalar => "s",
        () if alu => "v",
        () => "va",
    };
    let outputs = tokens.iter().position(|token| *token == "=").unwrap_or(0);
    let mut source = 0;
    let mut specs = Vec::new();
    for (index, token) in tokens.iter().enumerate().filter(|(_, token)| !["=", "-"].contains(token)) {
        let (kind, ty) = match token.split_once(':') {
            Some(parts) => parts,
            None if token.contains(|c: char| c.is_ascii_digit()) => ("", *token),
            None => (*token, "b32"),
        };
        let output = index < outputs;
        let numbered = if output { ["DST", "DST1"][index].to_owned() } else { format!("SRC{source}") };
        let (slot, role, class) = match kind {
            "" if output => (numbered, "value", registers),
            "" => (numbered, "value", if scalar { "sil" } else { "vsil" }),
            "mask" => (numbered, kind, "s"),
            "k" => (numbered, "constant", "l"),
            "barrier" => (numbered, kind, "si"),
            "export" => (numbered, kind, "v"),
            "param" => (numbered, kind, ""),
            "texel" => (numbered, "value", registers),
            "data" | "data1" => (kind.to_uppercase(), "value", registers),
            "addr" => ("ADDR".to_owned(), "value", "v"),
            "base" | "rsrc" | "saddr" => ("BASE".to_owned(), "value", "s"),
            "sampler" => ("SAMPLER".to_owned(), "value", "s"),
            "soffset" => ("SOFFSET".to_owned(), "value", if scalar { "s" } else { "si" }),
            "count" => ("DATA".to_owned(), kind, ""),
            _ if kind.chars().all(|c| "vasil".contains(c)) => (numbered, "value", kind),
            _ => ("IMMEDIATE".to_owned(), kind, ""),
        };
        let (element, count) = ty.split_once('x').unwrap_or((ty, "1"));
        let takes_modifiers = alu && !output && role == "value";
        let modifiers = match source_modifiers.and_then(|letters| letters.chars().nth(source)) {
            _ if !takes_modifiers => "None",
            Some('f') => "Float",
            Some('x') => "Sext",
            None if element.contains('f') && format != "vop3p" && !format.starts_with("mai") => "Float",
            _ => "None",
        };
        source += usize::from(slot.starts_with("SRC"));
        specs.push(format!(
            "spec(Slot::{slot}, Role::{}, Type::new(Element::{}, {count}), b\"{class}\", SourceModifiers::{modifiers})",
            camel_case(role),
            camel_case(element),
        ));
    }
    specs
}
