//! `call BOOK HOME OPERATION OPTIONS…` prints the seconds that each operation took, a tab and its result.
//!
//! It uses the core directly. `call.c` does the same through the C ABI, so that the two can be compared.

use std::ops::ControlFlow;
use std::time::Instant;

use tallybook::Book;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, home, steps @ ..] = &arguments[..] else {
        return Err("usage: call BOOK HOME OPERATION OPTIONS…".into());
    };
    let mut book = Book::open_here(Some(path.as_ref()), Some(home.as_ref()))?;
    for [operation, options] in steps.as_chunks().0 {
        let start = Instant::now();
        let result = book.call(operation, options, &mut |_| ControlFlow::Continue(()))?;
        println!("{}\t{result}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
