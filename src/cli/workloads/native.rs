//! `midplane stencil` under a real `mpirun`.

use midplane::{Op, Result};
use serde::Serialize;

use crate::apps::Progress;
use crate::apps::stencil::{Problem, Stencil};
use crate::cli::{json, output};

/// The JSON of a real run, which has no virtual time, digest or counters.
#[derive(Serialize)]
struct Json<'a> {
    machine: &'a str,
    ranks: usize,
    kind: String,
    grid: &'a [usize],
    steps: u64,
    blocks: &'a [usize],
    checksum: String,
    max_error: Option<f64>,
    host: json::Host,
}

/// Solves the problem on the job's ranks. Only rank 0 gets a text.
pub fn stencil(
    problem: &Problem,
    grid: [usize; 3],
    steps: u64,
    shared: bool,
    as_json: bool,
) -> Result<String> {
    let launched = midplane::launch(|world| {
        let stencil = Stencil::on_cluster(problem.clone(), grid, steps, shared, world.size())?;
        let piece = stencil.run(world, &Progress::new(steps))?;
        let mut checksum = [piece.as_ref().map_or(0, |piece| piece.checksum)];
        let mut error = [piece.and_then(|piece| piece.error).unwrap_or(f64::NEG_INFINITY)];
        world.reduce(&mut checksum, Op::Sum, 0)?;
        world.reduce(&mut error, Op::Max, 0)?;
        let error = (error[0] != f64::NEG_INFINITY).then_some(error[0]);
        Ok((world.size(), stencil.blocks(), checksum[0], error))
    })?;
    let Some(&(ranks, blocks, checksum, error)) = launched.result(0) else {
        return Ok(String::new());
    };
    let (name, grid, blocks) = (problem.name(), &grid[..problem.axes()], &blocks[..problem.axes()]);
    let checksum = json::hex(checksum);
    if as_json {
        return Ok(json::render(&Json {
            machine: "native",
            ranks,
            kind: name,
            grid,
            steps,
            blocks,
            checksum,
            max_error: error,
            host: json::Host::new("mpi", launched.elapsed().as_secs_f64()),
        }));
    }
    let (cells, steps) = (output::extent(grid), output::count(steps, "step"));
    let mut facts = vec![
        ("machine", format!("a real MPI, {}", output::count(ranks as u64, "rank"))),
        ("problem", format!("{name}, {cells} cells, {steps}")),
        ("blocks", output::extent(blocks)),
        ("checksum", checksum),
    ];
    facts.extend(error.map(|error| ("max error", format!("{error:.3e} from the exact solution"))));
    facts.push(("real time", launched.elapsed().to_string()));
    Ok(output::facts(facts))
}
