//! What each rank runs.

use midplane::grid::{Grid, Halo};
use midplane::{Comm, Duration, Result, Work};

use super::block::{Block, volume};
use super::checkpoint::{Checkpointer, Checkpoints};
use super::kernel::Region;
use super::model::{Cell, Model};
use super::{Stencil, checksum};
use crate::apps::Progress;

/// What a rank hands back about its block of the final field. It leaves as the rank's result,
/// not in a message, so looking at the field adds nothing to the emulated time.
pub struct BlockResult {
    /// The block's place in the grid.
    pub region: Region,
    /// Its share of the checksum.
    pub checksum: u64,
    /// Its greatest distance from the exact solution, if there is one.
    pub error: Option<f64>,
    /// Its least and greatest cell, if the model may diverge. A NaN counts as both infinities.
    pub range: Option<[f64; 2]>,
    /// Its part of the middle plane, at each step that is drawn.
    pub frames: Vec<Vec<f32>>,
    /// The time spent making the Cartesian communicator, which no step would pay again.
    pub setup: Duration,
    /// The time spent waiting for checkpoints to be read and written.
    pub checkpointing: Duration,
}

/// Solves one block. A rank that gets none leaves at once.
pub fn solve<M: Model>(
    model: &M,
    world: &Comm,
    stencil: &Stencil,
    progress: &Progress,
) -> Result<Option<BlockResult>> {
    let footprint = model.footprint();
    let grid = Grid::builder(stencil.decomposition.grid)
        .blocks(stencil.decomposition.blocks)
        .halo(footprint.reach)
        .corners(footprint.diagonal)
        .periodic([footprint.periodic; 3])
        .build(world)?;
    let Some(cart) = grid.cart() else { return Ok(None) };
    let (setup, region) = (cart.now().since_start(), grid.region());
    let in_block = |part: Region| {
        let place = |axis: usize, cell: usize| cell - region[axis].start + footprint.reach[axis];
        [0, 1, 2].map(|axis| place(axis, part[axis].start)..place(axis, part[axis].end))
    };
    let (own, core) = (in_block(grid.region()), in_block(grid.inner()));
    let mut halo = if stencil.shared { Halo::shared(&grid)? } else { Halo::new(&grid) };

    let work = |cells: usize, copied: f64| {
        Work::flops(model.flops() * cells as f64).bytes(M::BYTES * cells as f64 + copied)
    };
    let (core_cells, shell_cells) = (volume(&core), volume(&own) - volume(&core));
    // Only on a real cluster can the host's arithmetic hide a message. An emulated rank is charged
    // for its core while the halo travels, and updates all its cells afterwards, in one pass.
    let rest = if stencil.is_on_cluster { grid.border() } else { vec![grid.region()] };
    let rest: Vec<_> = rest.into_iter().map(in_block).collect();
    // That pass needs no second field, unless a step reads the one before or there is one plane.
    let is_in_place = !(stencil.is_on_cluster || M::LEAPFROG) && footprint.reach[2] > 0;
    // Setting a cell up is charged as one update.
    let (mut now, mut next) = cart.compute(work(volume(&own), halo.copied_bytes() / 2.0), || {
        let now = initial(model, &grid, &own);
        halo.pack(&now.cells, ..);
        let [x, y, z] = now.shape;
        let planes = if is_in_place { 2 * footprint.reach[2] + 1 } else { z };
        let next = if M::LEAPFROG { now.clone() } else { Block::new([x, y, planes]) };
        (now, next)
    });

    let checkpointer =
        Checkpointer { cart, stencil, region: &region, own: &own, waited: Default::default() };
    let fields = 1 + usize::from(M::LEAPFROG);
    if let Some(restart) = &stencil.restart {
        checkpointer.load(restart, &mut [&mut now, &mut next][..fields])?;
        halo.pack(&now.cells, ..);
    }

    let (drawn, mut frames) = (stencil.drawn_steps(), Vec::new());
    let mut draw = |step, now: &Block<M::Cell>| {
        frames.extend(drawn.binary_search(&step).map(|_| middle_plane(&grid, now, &own)));
    };
    draw(stencil.first_step(), &now);
    for step in stencil.first_step() + 1..=stencil.steps {
        let meanwhile = || {
            cart.compute(work(core_cells, 0.0), || {
                if stencil.is_on_cluster {
                    model.step(now.shape, &core, &now.cells, &mut next.cells);
                }
            });
        };
        match stencil.shared {
            true => halo.exchange(meanwhile)?,
            false => cart.region("halo", || halo.exchange(meanwhile))?,
        }
        cart.compute(work(shell_cells, halo.copied_bytes()), || {
            if is_in_place {
                sweep_in_place(model, &mut halo, &own, &mut now, &mut next.cells);
            } else {
                sweep(model, &mut halo, &own, &rest, &mut now, &mut next);
                std::mem::swap(&mut now, &mut next);
            }
        });
        draw(step, &now);
        if cart.rank() == 0 {
            progress.advance();
        }
        if let Some(Checkpoints { path, every: Some(every) }) = &stencil.checkpoints
            && step % *every == 0
            && step < stencil.steps
        {
            checkpointer.save(path, step, &[&now, &next][..fields])?;
        }
    }
    if let Some(Checkpoints { path, .. }) = &stencil.checkpoints {
        checkpointer.save(path, stencil.steps, &[&now, &next][..fields])?;
    }
    let checkpointing = checkpointer.waited.get();
    Ok(Some(BlockResult {
        setup,
        checkpointing,
        frames,
        ..inspect::<M>(stencil, &now, region, &own)
    }))
}

/// Fills the margin of `now`, updates `parts` of `next`, and packs that. It goes plane by plane, so
/// that the three find their cells in the cache.
fn sweep<M: Model>(
    model: &M,
    halo: &mut Halo<M::Cell, 3>,
    own: &Region,
    parts: &[Region],
    now: &mut Block<M::Cell>,
    next: &mut Block<M::Cell>,
) {
    let reach = model.footprint().reach[2];
    halo.unpack(&mut now.cells, 0..2 * reach);
    for z in own[2].clone() {
        halo.unpack(&mut now.cells, z + reach..z + reach + 1);
        for [xs, ys, _] in parts.iter().filter(|part| part[2].contains(&z)) {
            model.step(now.shape, &[xs.clone(), ys.clone(), z..z + 1], &now.cells, &mut next.cells);
        }
        halo.pack(&next.cells, z..z + 1);
    }
}

/// [`sweep`] for all of `own`, with half the traffic to memory. A new plane waits in `scratch`, which
/// has as many planes as the stencil spans, until the last that reads the old one is done.
fn sweep_in_place<M: Model>(
    model: &M,
    halo: &mut Halo<M::Cell, 3>,
    [xs, ys, zs]: &Region,
    field: &mut Block<M::Cell>,
    scratch: &mut [M::Cell],
) {
    let (reach, [width, height, _]) = (model.footprint().reach[2], field.shape);
    let (plane, shape) = (width * height, [width, height, 2 * reach + 1]);
    // One line through all the rows, margins included, is faster than many short ones.
    let cells = xs.start..xs.end + (ys.len() - 1) * width;
    let line = [cells, ys.start..ys.start + 1, reach..reach + 1];
    let slot = |z: usize| z % (reach + 1) * plane;
    halo.unpack(&mut field.cells, 0..2 * reach);
    for z in zs.start..zs.end + reach {
        let oldest = z - reach;
        if z < zs.end {
            halo.unpack(&mut field.cells, z + reach..z + reach + 1);
            model.step(shape, &line, &field.cells[oldest * plane..], &mut scratch[slot(z)..]);
        }
        if oldest >= zs.start {
            // A margin of zeros is right at a wall, and is filled anew elsewhere.
            let new = &mut scratch[slot(oldest) + reach * plane..][..plane];
            for x in (0..xs.start).chain(xs.end..width) {
                new.chunks_exact_mut(width).for_each(|row| row[x] = M::Cell::default());
            }
            field.cells[oldest * plane..][..plane].copy_from_slice(new);
            halo.pack(&field.cells, oldest..oldest + 1);
        }
    }
}

fn initial<M: Model>(model: &M, grid: &Grid<3>, own: &Region) -> Block<M::Cell> {
    let (mut block, region) = (Block::new(grid.padded()), grid.region());
    let write = model.initial(grid.cells(), &region);
    for (k, z) in own[2].clone().enumerate() {
        for (j, y) in own[1].clone().enumerate() {
            let row = block.row(&own[0], y, z);
            write(j, k, &mut block.cells[row]);
        }
    }
    block
}

/// The block's part of the grid's middle plane, which may be nothing.
fn middle_plane<T: Cell>(grid: &Grid<3>, block: &Block<T>, [xs, ys, zs]: &Region) -> Vec<f32> {
    let plane = grid.region()[2].clone().zip(zs.clone()).find(|it| it.0 == grid.cells()[2] / 2);
    let rows = plane.into_iter().flat_map(|(_, z)| ys.clone().map(move |y| block.row(xs, y, z)));
    rows.flat_map(|row| &block.cells[row]).map(|&cell| cell.into() as f32).collect()
}

/// Takes all that is reported from the final field, in one pass.
fn inspect<M: Model>(
    stencil: &Stencil,
    block: &Block<M::Cell>,
    region: Region,
    own: &Region,
) -> BlockResult {
    let grid = stencil.decomposition.grid;
    let exact = M::exact(grid, &region, stencil.steps);
    let width = if exact.is_some() { own[0].len() } else { 0 };
    // The greatest error of each column, as a running maximum over a row would not vectorise.
    let (mut expected, mut errors) = (vec![0.0; width], vec![0.0; width]);
    let (mut sum, mut range) = (0u64, M::MAY_DIVERGE.then_some([f64::INFINITY, -f64::INFINITY]));
    for (k, z) in region[2].clone().enumerate() {
        for (j, y) in region[1].clone().enumerate() {
            let row = &block.cells[block.row(&own[0], own[1].start + j, own[2].start + k)];
            let first = region[0].start + grid[0] * (y + grid[1] * z);
            sum = sum.wrapping_add(checksum::row(first as u64, row.iter().map(|cell| cell.bits())));
            if let Some(exact) = &exact {
                exact.write(j, k, &mut expected);
                for ((worst, expected), &cell) in errors.iter_mut().zip(&expected).zip(row) {
                    let error = (cell.into() - expected).abs();
                    *worst = if error > *worst { error } else { *worst };
                }
            }
            if let Some([least, most]) = &mut range {
                for cell in row.iter().map(|&cell| cell.into()) {
                    // `min` and `max` give their other operand for a NaN.
                    *least = least.min(cell.max(-f64::INFINITY));
                    *most = most.max(cell.min(f64::INFINITY));
                }
            }
        }
    }
    let error = errors.into_iter().reduce(f64::max);
    BlockResult {
        region,
        checksum: sum,
        error,
        range,
        frames: Vec::new(),
        setup: Duration::ZERO,
        checkpointing: Duration::ZERO,
    }
}
