//! Collectives and the cost of computing: pi as the integral of 4 / (1 + x²) from 0 to 1.
//!
//! Try `MIDPLANE_MACHINE=bgl:2x2x2 cargo run --example pi`, then larger machines.

use std::f64::consts::PI;

use midplane::{Comm, Op, Result, Work};

fn integrate(world: &Comm) -> Result<f64> {
    // Only rank 0 knows the size of the problem, as if it had read a file.
    let mut strips = [if world.rank() == 0 { 4_000_000 } else { 0 }];
    world.bcast(&mut strips, 0)?;
    let width = 1.0 / strips[0] as f64;
    let mine = (world.rank()..strips[0]).step_by(world.size());

    // The host's time never counts, so a rank says what its work would cost the emulated node.
    let area = world.compute(Work::flops(6.0 * mine.len() as f64), || {
        let middles = mine.map(|strip| (strip as f64 + 0.5) * width);
        middles.map(|x| 4.0 / (1.0 + x * x)).sum::<f64>() * width
    });

    // Reductions work in place: the root's buffer gets the total.
    let mut total = [area];
    world.reduce(&mut total, Op::Sum, 0)?;
    Ok(total[0])
}

fn main() -> Result<()> {
    let launched = midplane::launch(integrate)?;
    if let Some(pi) = launched.result(0) {
        assert!((pi - PI).abs() < 1e-10, "{pi} is not pi");
        println!("pi: {pi:.10} in {}", launched.elapsed());
    }
    Ok(())
}
