//! What `--report` prints.

use std::collections::BTreeMap;
use std::fmt::Write;

use madcap::{Diagnostic, Location, MultiplyAdd, Printable, Resources, Trace};
use serde_json::{Value, json};

struct Function<'a> {
    name: &'a str,
    is_kernel: bool,
    resources: Option<&'a Resources>,
    multiply_adds: Vec<&'a MultiplyAdd>,
}

/// Every kernel, and then the other functions that have multiply-adds.
fn functions(trace: &Trace) -> Vec<Function<'_>> {
    let mut groups = BTreeMap::<&str, Vec<_>>::new();
    trace.multiply_adds.iter().for_each(|found| groups.entry(&found.function).or_default().push(found));
    let kernels = trace.kernels.iter().map(|kernel| Function {
        name: &kernel.name,
        is_kernel: true,
        resources: kernel.resources.as_ref(),
        multiply_adds: groups.remove(&*kernel.name).unwrap_or_default(),
    });
    let mut functions: Vec<_> = kernels.collect();
    let other = |(name, multiply_adds)| Function { name, is_kernel: false, resources: None, multiply_adds };
    functions.extend(groups.into_iter().map(other));
    functions
}

pub fn text(trace: &Trace) -> String {
    let mut out = String::new();
    for Function { name, is_kernel, resources, multiply_adds } in functions(trace) {
        let _ = match resources {
            Some(resources) => writeln!(out, "{resources}"),
            None if is_kernel => writeln!(out, "{}: ptxas allocates its registers", Printable(name)),
            None => writeln!(out, "{}: a function", Printable(name)),
        };
        let row = |found: &&MultiplyAdd| {
            let Location { file, line, column, .. } = &found.location;
            let place = if *line == 0 { file.clone() } else { format!("{file}:{line}:{column}") };
            let reasons: Vec<_> = found.reasons.iter().map(ToString::to_string).collect();
            let outcome = found.instruction.clone().unwrap_or_else(|| format!("not fused: {}", reasons.join(", ")));
            let copies = if found.copies > 1 { format!(" ({} copies)", found.copies) } else { String::new() };
            [Printable(&place).to_string(), found.ty.clone(), outcome + &copies]
        };
        let rows: Vec<_> = multiply_adds.iter().map(row).collect();
        let [place_width, type_width] =
            [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        for [place, ty, outcome] in rows {
            let _ = writeln!(out, "  {place:place_width$}  {ty:type_width$}  {outcome}");
        }
    }
    out
}

pub fn json(trace: &Trace) -> String {
    let function = |Function { name, is_kernel, resources, multiply_adds }: Function<'_>| {
        let multiply_adds: Vec<_> = multiply_adds.into_iter().map(multiply_add).collect();
        json!({ "name": name, "kernel": is_kernel, "resources": resources.map(self::resources), "multiply_adds": multiply_adds })
    };
    let functions: Vec<_> = functions(trace).into_iter().map(function).collect();
    let warnings: Vec<_> = trace.warnings.iter().map(warning).collect();
    format!("{:#}\n", json!({ "functions": functions, "warnings": warnings }))
}

fn resources(needs: &Resources) -> Value {
    json!({
        "sgprs": needs.sgprs, "vgprs": needs.vgprs, "agprs": needs.agprs,
        "lds_bytes": needs.lds_bytes, "scratch_bytes": needs.scratch_bytes, "dynamic_stack": needs.has_dynamic_stack,
        "spilled_sgprs": needs.spilled_sgprs, "spilled_vgprs": needs.spilled_vgprs, "occupancy": needs.occupancy,
    })
}

fn multiply_add(found: &MultiplyAdd) -> Value {
    let reasons: Vec<_> = found.reasons.iter().map(|reason| reason.name()).collect();
    json!({
        "file": found.location.file, "line": found.location.line, "column": found.location.column,
        "type": found.ty, "copies": found.copies, "instruction": found.instruction, "reasons": reasons,
    })
}

fn warning(warning: &Diagnostic) -> Value {
    let place = warning.location.as_deref();
    json!({
        "file": place.map(|place| &place.file), "line": place.map(|place| place.line),
        "column": place.map(|place| place.column), "message": warning.message, "notes": warning.notes,
    })
}
