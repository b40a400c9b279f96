//! A matrix product across hybrid nodes: MPI shares it among the nodes, and on each node a Petri
//! net shares it among the cores and GPUs.
//!
//! Try `MIDPLANE_MACHINE=rhinet2:8,cores=6,gpus=2 cargo run --release --example hybrid_gemm`.

use midplane::hybrid::{Dense, Matrix};
use midplane::{Comm, Duration, Machine, Result};

const N: usize = 600;
const MACHINE: &str = "rhinet2:4,cores=6,gpus=2";

/// Small whole numbers, so that the product is exact and can be checked entry by entry.
fn a(row: usize, column: usize) -> f32 {
    ((row + 2 * column) % 7) as f32 - 3.0
}

fn b(row: usize, column: usize) -> f32 {
    ((3 * row + column) % 5) as f32 - 2.0
}

/// Gives the time on the rank's node, and on rank 0 the product.
fn multiply(world: &Comm) -> Result<(Duration, Matrix<f32>)> {
    let (rank, ranks) = (world.rank(), world.size());
    let whole = if rank == 0 { N } else { 0 };

    // Every node gets all of A, and a band of B's columns, which lie together in memory.
    let mut left = if rank == 0 { Matrix::from_fn(N, N, a)? } else { Matrix::zeros(N, N)? };
    world.bcast(left.as_mut_slice(), 0)?;
    let width = |rank: usize| (rank + 1) * N / ranks - rank * N / ranks;
    let counts: Vec<usize> = (0..ranks).map(|rank| N * width(rank)).collect();
    let mut band = Matrix::zeros(N, width(rank))?;
    world.scatterv(Matrix::from_fn(N, whole, b)?.as_slice(), &counts, band.as_mut_slice(), 0)?;

    // The rank's clock advances by the time that its node takes.
    let mut on_node = Duration::ZERO;
    if width(rank) > 0 {
        let gemm = Dense::gemm(N, N, width(rank));
        let solution = world.on_node(|node| gemm.solve(node, &[left, band]))?;
        on_node = solution.report().elapsed();
        (_, band) = solution.factors()?.remove(0);
    }

    let mut product = Matrix::zeros(N, whole)?;
    world.gatherv(band.as_slice(), product.as_mut_slice(), &counts, 0)?;
    Ok((on_node, product))
}

fn main() -> Result<()> {
    // Plain nodes have no cores and GPUs to share, so such a machine gets them as options.
    let mut machine: Machine =
        std::env::var("MIDPLANE_MACHINE").unwrap_or(MACHINE.into()).parse()?;
    if machine.node().is_err() {
        machine = format!("{machine},hybrid").parse()?;
    }
    let run = machine.run(multiply)?;
    let (on_node, product) = &run.results()[0];
    for (row, column) in (0..N).flat_map(|column| [(column, column), (7 * column % N, column)]) {
        let exact: f32 = (0..N).map(|inner| a(row, inner) * b(inner, column)).sum();
        assert_eq!(product[(row, column)], exact, "in row {row}, column {column}");
    }
    println!(
        "hybrid_gemm: n = {N} on {machine} in {}, of which {on_node} on a node",
        run.elapsed()
    );
    Ok(())
}
