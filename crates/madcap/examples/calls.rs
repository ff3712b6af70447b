//! Times one compilation, then repeats it from 8 threads: `calls GPU INPUT CALLS [LIBRARY...]`.

use std::error::Error;
use std::time::Instant;
use std::{env, fs, thread};

use madcap::{Compiler, Source};

const THREADS: usize = 8;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [gpu, path, calls, libraries @ ..] = &arguments[..] else {
        return Err("usage: calls GPU INPUT CALLS [LIBRARY...]".into());
    };
    let (ir, calls, mut compiler) = (fs::read(path)?, calls.parse::<usize>()?, Compiler::new(gpu)?);
    for path in libraries {
        let start = Instant::now();
        compiler.link(path, fs::read(path)?)?;
        println!("{:.0?} to read and index {path}", start.elapsed());
    }
    let compile = || compiler.compile(Source::new(path, &ir));
    let first = compile()?;
    let time = |_| {
        let start = Instant::now();
        compile().map(|_| start.elapsed())
    };
    let mut times = (0..1000).map(time).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    println!("{:.0?} for a call", times[times.len() / 2]);

    let repeat = || (0..calls / THREADS).filter(|_| compile().as_ref() != Ok(&first)).count();
    let counts = thread::scope(|scope| [(); THREADS].map(|()| scope.spawn(repeat)).map(|thread| thread.join()));
    if !counts.iter().all(|count| matches!(count, Ok(0))) {
        return Err("the calls differ".into());
    }
    println!("{calls} calls from {THREADS} threads agree");
    Ok(())
}
