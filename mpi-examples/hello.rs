//! The smallest program: every rank runs the closure, and returns a result.
//!
//! `MIDPLANE_MACHINE=bgl:2x2x2 cargo run --example hello`

use midplane::Op;

fn main() -> midplane::Result<()> {
    let launched = midplane::launch(|world| {
        // A roll call: each rank adds one, and all get the total.
        let mut present = [1];
        world.allreduce(&mut present, Op::Sum)?;
        assert_eq!(present[0], world.size());

        Ok(format!("hello from rank {} of {}", world.rank(), present[0]))
    })?;

    // Ranks could print for themselves, but their lines would come in the host's order.
    for (_rank, greeting) in launched.results() {
        println!("{greeting}");
    }
    println!("hello: {} on the emulated machine", launched.elapsed());
    Ok(())
}
