//! The native part of madcap's Python package. `python/madcap` gives it a Pythonic face, and `_native.pyi` its types.

#![cfg(feature = "extension")]

use pyo3::prelude::*;

pyo3::create_exception!(
    madcap,
    Error,
    pyo3::exceptions::PyException,
    "Bad input, an unsupported construct or a failed run."
);

/// Runs `work` without the GIL.
fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, madcap::Diagnostic> + Send) -> PyResult<T> {
    py.detach(|| madcap::contained(work)).map_err(|diagnostic| Error::new_err(diagnostic.to_string()))
}

#[pymodule]
mod _native {
    use std::borrow::Cow;
    use std::ffi::OsString;

    use madcap::run::{Argument, Buffer, Launch, Run};
    use madcap::{Options, Source};
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::Error;
    use super::detached;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyclass(frozen, module = "madcap._native")]
    struct Library(madcap::Library);

    #[pymethods]
    impl Library {
        #[new]
        fn new(py: Python<'_>, name: &str, data: &[u8]) -> PyResult<Self> {
            detached(py, || madcap::Library::new(name, data.into()).map(Self))
        }
    }

    /// What an AMD kernel needs, with all that it calls.
    #[pyclass(frozen, eq, get_all, module = "madcap")]
    #[derive(Debug, PartialEq)]
    struct Resources {
        sgprs: u32,
        vgprs: u32,
        agprs: u32,
        lds_bytes: u32,
        scratch_bytes: u32,
        has_dynamic_stack: bool,
        spilled_sgprs: u32,
        spilled_vgprs: u32,
        occupancy: u32,
    }

    #[pymethods]
    impl Resources {
        fn __repr__(&self) -> String {
            format!("<{self:?}>")
        }
    }

    impl From<madcap::Resources> for Resources {
        fn from(needs: madcap::Resources) -> Self {
            Self {
                sgprs: needs.sgprs,
                vgprs: needs.vgprs,
                agprs: needs.agprs,
                lds_bytes: needs.lds_bytes,
                scratch_bytes: needs.scratch_bytes,
                has_dynamic_stack: needs.has_dynamic_stack,
                spilled_sgprs: needs.spilled_sgprs,
                spilled_vgprs: needs.spilled_vgprs,
                occupancy: needs.occupancy,
            }
        }
    }

    /// The fields of the Python class `madcap.Compiler`.
    #[derive(FromPyObject)]
    struct Settings {
        gpu: String,
        features: String,
        emit: Option<String>,
        opt_level: i64,
        optimize_ir: bool,
        fp_contract: Option<String>,
        flush_denormals: bool,
        jobs: usize,
        report: bool,
    }

    #[pyclass(frozen, module = "madcap._native")]
    struct Compiler(madcap::Compiler);

    type Kernels = Vec<(String, Option<Resources>)>;
    /// The fields of the Python class `madcap.MultiplyAdd`.
    type MultiplyAdd = (String, String, usize, usize, String, usize, Option<String>, Vec<&'static str>);
    type Output = (Vec<u8>, Kernels, Vec<MultiplyAdd>, Vec<String>);

    fn multiply_add(found: madcap::MultiplyAdd) -> MultiplyAdd {
        let madcap::MultiplyAdd { function, location, ty, copies, instruction, reasons, .. } = found;
        let reasons = reasons.into_iter().map(madcap::Reason::name).collect();
        (function, location.file, location.line, location.column, ty, copies, instruction, reasons)
    }

    #[pymethods]
    impl Compiler {
        #[new]
        fn new(py: Python<'_>, settings: Settings, libraries: Vec<PyRef<'_, Library>>) -> PyResult<Self> {
            let libraries = libraries.iter().map(|library| library.0.clone()).collect();
            detached(py, || {
                let Settings { optimize_ir, flush_denormals, jobs, report, .. } = settings;
                let mut options = Options {
                    libraries,
                    optimize_ir,
                    flush_denormals,
                    jobs,
                    report,
                    ..Options::loadable(&settings.gpu)
                };
                options.add_features(&settings.features);
                options.level = settings.opt_level.try_into().unwrap_or(u8::MAX);
                options.emit = settings.emit.as_deref().map_or(Ok(options.emit), str::parse)?;
                options.contraction = settings.fp_contract.as_deref().map(str::parse).transpose()?;
                madcap::Compiler::with_options(options).map(Self)
            })
        }

        fn compile(&self, py: Python<'_>, name: &str, ir: &[u8]) -> PyResult<Output> {
            let output = detached(py, || self.0.compile(Source::new(name, ir)))?;
            let kernels = output.kernels.into_iter().map(|kernel| (kernel.name, kernel.resources.map(Into::into)));
            let multiply_adds = output.multiply_adds.into_iter().map(multiply_add).collect();
            Ok((
                output.code,
                kernels.collect(),
                multiply_adds,
                output.warnings.iter().map(ToString::to_string).collect(),
            ))
        }

        fn assemble(&self, py: Python<'_>, name: &str, source: &[u8]) -> PyResult<Vec<u8>> {
            detached(py, || self.0.assemble(Source::new(name, source)))
        }
    }

    #[pyfunction]
    fn disassemble(py: Python<'_>, code: &[u8]) -> PyResult<String> {
        detached(py, || madcap::assembler::disassemble(code))
    }

    /// The fields of the Python class `_Launch`.
    #[derive(FromPyObject)]
    struct Shape {
        gpu: Option<String>,
        kernel: Option<String>,
        grid: [u32; 3],
        block: [u32; 3],
        shared: u32,
        step_limit: Option<u64>,
    }

    /// The number of a buffer, or a value as `madcap run` spells it.
    #[derive(FromPyObject)]
    enum Given {
        Buffer(usize),
        Value(String),
    }

    /// Gives the buffers after the run, and what the kernel printed.
    #[pyfunction]
    fn run(
        py: Python<'_>,
        module: &[u8],
        shape: Shape,
        arguments: Vec<Given>,
        buffers: Vec<(String, Vec<u8>)>,
    ) -> PyResult<(Vec<Vec<u8>>, Vec<u8>)> {
        detached(py, || {
            let argument = |given| match given {
                Given::Buffer(index) => Ok(Argument::Buffer(index)),
                Given::Value(text) => text.parse(),
            };
            let launch = Launch {
                kernel: shape.kernel,
                shared_bytes: shape.shared,
                step_limit: shape.step_limit.unwrap_or(Launch::DEFAULT_STEP_LIMIT),
                ..Launch::new(shape.grid, shape.block)
            };
            let buffers = buffers.into_iter().map(|(name, bytes)| Buffer { name, bytes }).collect();
            let mut run = Run::new(launch, arguments.into_iter().map(argument).collect::<Result<_, _>>()?, buffers);
            let given = Source::new("<input>", module);
            let code = shape.gpu.map_or(Ok(Cow::from(module)), |gpu| madcap::run::code_for(given, &gpu))?;
            madcap::run::emulate(Source::new(given.name, &code), &mut run)?;
            Ok((run.buffers.into_iter().map(|buffer| buffer.bytes).collect(), run.printed))
        })
    }

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| madcap_cli::main(arguments))
    }
}
