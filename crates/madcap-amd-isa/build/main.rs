//! Compiles `tables/*.txt` into flat arrays that hold no pointers, so that start-up has nothing to do.

mod instructions;
mod layouts;
#[path = "../src/name_hash.rs"]
mod name_hash;

use std::path::Path;
use std::{env, fs};

/// The generations as the tables name them, in the order of `Generation`.
const GENERATIONS: [&str; 9] = ["6", "7", "8", "9", "9a", "94", "10", "11", "12"];
const INSTRUCTION_TABLES: [&str; 7] = ["scalar", "vector", "compare", "packed", "lds", "memory", "graphics"];

fn main() {
    println!("cargo::rerun-if-changed=tables");
    let read = |name: &str| fs::read_to_string(format!("tables/{name}.txt")).expect("a table is missing");
    let out = env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    let write = |name: &str, code: String| fs::write(Path::new(&out).join(name), code).expect("OUT_DIR is writable");
    let table = instructions::Table::parse(&INSTRUCTION_TABLES.map(read).join("\n"));
    write("ops.rs", table.ops());
    write("rows.rs", table.rows());
    write("layouts.rs", layouts::compile(&read("layouts")));
}

/// A set of generations, such as `6-7,10`, as a bit mask.
fn generations(text: &str) -> u16 {
    let index =
        |name: &str| GENERATIONS.iter().position(|g| *g == name).unwrap_or_else(|| panic!("no generation '{name}'"));
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        (2 << index(last)) - (1 << index(first))
    };
    text.split(',').map(range).sum()
}

fn camel_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// The lines of a table that are neither blank nor comments.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'))
}
