//! The directives that are AMD's own: the target, kernel descriptors and metadata.

use madcap_amd_isa::{Gpu, Target};

use super::Assembler;
use super::conditionals::skip_block;
use super::finish::{Fixup, Patch};
use super::source::Site;
use crate::cursor::{Cursor, Parsed, ensure, lossy, problem};
use crate::descriptor::{DESCRIPTOR_BYTES, Descriptor, ENTRY_OFFSET, Key, set_bits};
use crate::expression::{Expr, Node, Operator};
use crate::instruction::gpus_with;
use crate::kernel_code;
use crate::metadata::Metadata;
use crate::object::{Binding, Os, RelocationKind, SymbolKind, Visibility};
use crate::symbols::{Definition, Position};

/// A descriptor, whose settings may depend on symbols that are defined later.
pub struct Kernel<'s> {
    position: Position,
    settings: Vec<(Key, Expr)>,
    site: Site<'s>,
}

impl<'s> Assembler<'s> {
    pub(super) fn kernel_directive(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<bool> {
        const ISA_NAME_NOTE: u32 = 11;
        const PAL_NOTE: u32 = 12;
        let hsa = self.object.os == Os::Hsa;
        match name {
            b".amdgcn_target" => _ = self.check_target(cursor)?,
            b".amd_amdgpu_isa" if !hsa => {
                let id = self.check_target(cursor)?;
                self.object.add_note("AMD", ISA_NAME_NOTE, &id);
            }
            b".amdhsa_code_object_version" => {
                self.object.version = self.symbols.absolute_in(cursor, 4..=6, "code object version")? as u8
            }
            b".amdhsa_kernel" if hsa => self.descriptor(cursor, start)?,
            b".amdgpu_metadata" if hsa => self.metadata(cursor, start, ".end_amdgpu_metadata")?,
            b".amdgpu_pal_metadata" => self.metadata(cursor, start, ".end_amdgpu_pal_metadata")?,
            b".amd_amdgpu_pal_metadata" if self.object.os == Os::Pal => {
                let mut registers = std::collections::BTreeMap::<u32, u32>::new();
                while !cursor.at_end() {
                    let register = self.symbols.absolute(cursor)? as u32;
                    cursor.expect(b',')?;
                    *registers.entry(register).or_default() |= self.symbols.absolute(cursor)? as u32;
                    cursor.eat(b',');
                }
                let bytes: Vec<_> =
                    registers.into_iter().flat_map(<[u32; 2]>::from).flat_map(u32::to_le_bytes).collect();
                self.object.add_note("AMD", PAL_NOTE, &bytes);
            }
            b".amd_kernel_code_t" if !hsa => self.kernel_code(cursor, start)?,
            b".amdgpu_hsa_kernel" if !hsa => {
                let id = self.symbol(cursor)?;
                self.symbols[id].kind = SymbolKind::HsaKernel;
                self.register_counts
                    .into_iter()
                    .flatten()
                    .for_each(|count| self.symbols.assign(count, Expr::Constant(0)));
            }
            b".amdhsa_kernel"
            | b".amdgpu_metadata"
            | b".amd_amdgpu_isa"
            | b".amd_kernel_code_t"
            | b".amdgpu_hsa_kernel"
            | b".amd_amdgpu_pal_metadata" => {
                return Err(problem(
                    start,
                    format!(
                        "'{}' is not supported where the triple's system is {}",
                        lossy(name),
                        self.object.os.name()
                    ),
                ));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn check_target(&mut self, cursor: &mut Cursor) -> Parsed<Vec<u8>> {
        let (at, id) = (cursor.at, cursor.string()?);
        let text = lossy(&id);
        let same = |named: Target| {
            (named.gpu, named.xnack, named.sramecc) == (self.target.gpu, self.target.xnack, self.target.sramecc)
        };
        let gpu = text.splitn(5, '-').nth(4).filter(|gpu| Gpu::named(gpu.split(':').next().unwrap_or(gpu)).is_some());
        if Os::of_triple(&text) != self.object.os || !gpu.is_some_and(|gpu| Target::new(gpu, "").is_ok_and(same)) {
            let wanted = format!("amdgcn-amd-{}--{}", self.object.os.name(), self.target);
            return Err(problem(at, format!("the target id {text} does not match the specified target id {wanted}")));
        }
        Ok(id)
    }

    /// Reads each statement of a block, up to the directive that ends it. Mistakes in the block are reported.
    fn block<'t>(
        &mut self,
        cursor: &mut Cursor<'t>,
        start: usize,
        end: &str,
        mut line: impl FnMut(&mut Self, &mut Cursor<'t>) -> Parsed<()>,
    ) -> Parsed<bool> {
        let reported = self.diagnostics.len();
        while !cursor.eat_word(end) {
            if cursor.at >= cursor.text.len() || self.stop.is_some() {
                return Err(problem(start, format!("no matching '{end}'")));
            } else if cursor.at_end() || cursor.peek() == b'#' {
                cursor.next_line();
                cursor.skip_blanks();
            } else if let Err(problem) = line(self, cursor) {
                self.report(*problem);
                cursor.skip_to_end();
            }
        }
        Ok(self.diagnostics.len() == reported)
    }

    fn descriptor(&mut self, cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let (name, mut settings) = (cursor.name()?, Vec::<(Key, Expr)>::new());
        let sound = self.block(cursor, start, ".end_amdhsa_kernel", |this, cursor| {
            let (at, word) = (cursor.at, cursor.word());
            let key = this.key(word, at)?;
            ensure(settings.iter().all(|setting| setting.0 != key), at, ".amdhsa_ directives cannot be repeated")?;
            settings.push((key, this.symbols.expression(cursor)?));
            Ok(())
        })?;
        self.require_contents(start)?;
        let (code, own, position) =
            (self.symbols.named(&name), self.symbols.named(&[&name[..], b".kd"].concat()), self.here());
        self.define(own, Definition::Label(position), start)?;
        let (binding, visibility) = (self.symbols[code].binding, self.symbols[code].visibility);
        let implied =
            if self.symbols[code].definition == Definition::Undefined { Binding::Global } else { Binding::Local };
        let symbol = &mut self.symbols[own];
        (symbol.binding, symbol.visibility) = (binding.or(Some(implied)), visibility);
        (symbol.kind, symbol.size) = (SymbolKind::Object, Some(Expr::Constant(DESCRIPTOR_BYTES as i64)));
        // The distance to the code is fixed when linking, so no other definition may take the kernel's place.
        if visibility == Visibility::Default {
            self.symbols[code].visibility = Visibility::Protected;
        }
        self.symbols[code].referenced = true;
        let [to, from] = [Node::Symbol(code, Some(RelocationKind::Rel64)), Node::Symbol(own, None)]
            .map(|node| self.symbols.node(node));
        let expr = self.symbols.node(Node::Binary(Operator::Subtract, to, from));
        let entry = Position { offset: position.offset + ENTRY_OFFSET as u64, ..position };
        self.fixups.push(Fixup { position: entry, patch: Patch::Data(8), expr, site: self.site(start) });
        self.data().extend([0; DESCRIPTOR_BYTES]);
        let kernel = Kernel { position, settings, site: self.site(start) };
        if sound && kernel.settings.iter().all(|setting| matches!(setting.1, Expr::Constant(_))) {
            return self.write_descriptor(&kernel).map_err(|why| problem(start, why));
        }
        self.kernels.extend(sound.then_some(kernel));
        Ok(())
    }

    fn key(&self, directive: &[u8], at: usize) -> Parsed<Key> {
        let name = directive.strip_prefix(b".amdhsa_").unwrap_or_default();
        let Some(&key) = Key::ALL.iter().find(|key| key.name().as_bytes() == name) else {
            let mut problem = problem(at, "expected an .amdhsa_ directive or .end_amdhsa_kernel");
            // A block that lacks its end meets every later line here, and comparing names is slow.
            let close = Key::ALL.iter().filter(|key| {
                directive.starts_with(b".amd") && (".amdhsa_".len() + key.name().len()).abs_diff(directive.len()) <= 4
            });
            problem.diagnostic =
                problem.diagnostic.suggest(&lossy(directive), close.map(|key| format!(".amdhsa_{}", key.name())));
            return Err(problem);
        };
        if key.exists_on(&self.target) {
            return Ok(key);
        }
        let mut problem = problem(at, "directive not supported on this GPU");
        problem
            .diagnostic
            .notes
            .extend(gpus_with(|other| key.exists_on(other)).map(|gpus| format!("it is available on {gpus}")));
        Err(problem)
    }

    fn write_descriptor(&mut self, kernel: &Kernel) -> Result<(), String> {
        let mut descriptor = Descriptor::default();
        for &(key, expr) in &kernel.settings {
            let value = self
                .symbols
                .constant(expr)
                .and_then(|value| u32::try_from(value).map_err(|_| "value out of range".to_owned()));
            let value = value.map_err(|why| format!(".amdhsa_{}: {why}", key.name()))?;
            // As in LLVM, a value that is worked out late keeps only the bits of its field.
            let width = key.field(&self.target).1;
            descriptor.set(
                key,
                if matches!(expr, Expr::Node(_)) && (1..32).contains(&width) {
                    value & ((1 << width) - 1)
                } else {
                    value
                },
            );
        }
        let bytes = descriptor.encode(&self.target)?;
        self.object.sections[kernel.position.section].data[kernel.position.offset as usize..][..bytes.len()]
            .copy_from_slice(&bytes);
        Ok(())
    }

    pub(super) fn write_late_descriptors(&mut self) {
        for kernel in std::mem::take(&mut self.kernels) {
            if let Err(why) = self.write_descriptor(&kernel) {
                self.fail_at(&kernel.site, why);
            }
        }
    }

    fn metadata(&mut self, cursor: &mut Cursor, start: usize, end: &str) -> Parsed<()> {
        let first = cursor.at;
        let last = skip_block(cursor, |_| false, |_| false, |word| word == end.as_bytes());
        let last = last.ok_or_else(|| problem(start, format!("no matching '{end}'")))?;
        cursor.word();
        // The assembler's comments are not YAML's.
        let mut yaml = Vec::with_capacity(last - first);
        for line in cursor.text[first..last].split_inclusive(|&byte| byte == b'\n') {
            let commented = memchr::memchr2(b';', b'/', line).is_some();
            yaml.extend_from_slice(if commented {
                Cursor { text: line, at: 0 }.skip_to_end()
            } else {
                line.trim_ascii_end()
            });
            yaml.push(b'\n');
        }
        let line_start = |line: usize| {
            memchr::memchr_iter(b'\n', &cursor.text[first..last])
                .nth(line.saturating_sub(2))
                .map_or(start, |at| first + at + 1)
        };
        let metadata = Metadata::from_yaml(&lossy(&yaml))
            .map_err(|(line, why)| problem(line_start(line), format!("invalid metadata: {why}")))?;
        if end == ".end_amdgpu_metadata" {
            metadata.check().map_err(|why| problem(start, format!("invalid HSA metadata: {why}")))?;
        }
        self.object.add_metadata(&metadata);
        Ok(())
    }

    fn kernel_code(&mut self, cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let (mut bytes, position) = (kernel_code::defaults(&self.target), self.here());
        let mut late = Vec::new();
        self.block(cursor, start, ".end_amd_kernel_code_t", |this, cursor| {
            let (at, name) = (cursor.at, cursor.word());
            let field = kernel_code::field(name)
                .ok_or_else(|| problem(at, format!("unexpected amd_kernel_code_t field name '{}'", lossy(name))))?;
            cursor.expect(b'=')?;
            match this.symbols.expression(cursor)? {
                Expr::Constant(value) => set_bits(&mut bytes, field, value as u64),
                expr => late.push(Fixup { position, patch: Patch::Bits(field), expr, site: this.site(at) }),
            }
            Ok(())
        })?;
        self.require_contents(start)?;
        self.fixups.extend(late);
        self.data().extend(bytes);
        Ok(())
    }
}
