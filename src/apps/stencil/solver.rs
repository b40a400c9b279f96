//! What each rank runs.

use midplane::{Comm, Duration, Result, Work};

use super::block::{Block, volume};
use super::checkpoint::{Checkpointer, Checkpoints};
use super::decomposition::Decomposition;
use super::halo::Halo;
use super::kernel::Region;
use super::model::{Cell, Footprint, Model};
use super::shared::SharedHalo;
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
    /// Its part of the middle plane, if a picture is wanted.
    pub picture: Vec<f32>,
    /// The time spent making the Cartesian communicator, which no step would pay again.
    pub setup: Duration,
    /// The time spent waiting for checkpoints to be read and written.
    pub checkpointing: Duration,
}

/// Solves one block. A rank that gets none leaves at once.
pub fn solve<M: Model>(
    world: &Comm,
    stencil: &Stencil,
    progress: &Progress,
) -> Result<Option<BlockResult>> {
    let (decomposition, footprint) = (&stencil.decomposition, M::FOOTPRINT);
    let Some(cart) = world.cart(&decomposition.blocks, &[footprint.periodic; 3], true)? else {
        return Ok(None);
    };
    let setup = cart.now().since_start();
    let coords = cart.coords();
    let at = [coords[0], coords[1], coords[2]];
    let region = decomposition.region(at);
    let own = [0, 1, 2].map(|axis| {
        let margin = footprint.reach[axis];
        margin..margin + region[axis].len()
    });
    let (core, shell) = split_core(&own, decomposition, footprint, at);
    let mut halo = Halo::new(&cart, decomposition, footprint, at);
    let mut shared_halo = stencil.shared.then(|| SharedHalo::new(&cart, &halo)).transpose()?;

    let work = |cells: usize, copied: f64| {
        Work::flops(M::FLOPS * cells as f64).bytes(M::BYTES * cells as f64 + copied)
    };
    let (core_cells, shell_cells) = (volume(&core), volume(&own) - volume(&core));
    // Only on a real cluster can the host's arithmetic hide a message. An emulated rank is charged
    // for its core while the halo travels, and updates all its cells afterwards, in one pass.
    let rest = if stencil.is_on_cluster { shell } else { vec![own.clone()] };
    // That pass needs no second field, unless a step reads the one before or there is one plane.
    let is_in_place = !(stencil.is_on_cluster || M::LEAPFROG) && footprint.reach[2] > 0;
    // Setting a cell up is charged as one update.
    let (mut now, mut next) = cart.compute(work(volume(&own), halo.copied_bytes() / 2.0), || {
        let now = initial::<M>(decomposition.grid, &region, &own);
        halo.pack(&now, own[2].clone());
        let [x, y, z] = now.shape;
        let planes = if is_in_place { 2 * footprint.reach[2] + 1 } else { z };
        let next = if M::LEAPFROG { now.clone() } else { Block::new([x, y, planes]) };
        (now, next)
    });

    let checkpointer = Checkpointer {
        cart: &cart,
        stencil,
        region: &region,
        own: &own,
        waited: Default::default(),
    };
    let fields = 1 + usize::from(M::LEAPFROG);
    if let Some(restart) = &stencil.restart {
        checkpointer.load(restart, &mut [&mut now, &mut next][..fields])?;
        halo.pack(&now, own[2].clone());
    }

    for step in stencil.first_step() + 1..=stencil.steps {
        let meanwhile = || {
            cart.compute(work(core_cells, 0.0), || {
                if stencil.is_on_cluster {
                    M::STEP(now.shape, &core, &now.cells, &mut next.cells);
                }
            });
        };
        match &mut shared_halo {
            Some(shared_halo) => shared_halo.exchange(&mut halo, meanwhile)?,
            None => cart.region("halo", || halo.exchange(&cart, meanwhile))?,
        }
        cart.compute(work(shell_cells, halo.copied_bytes()), || {
            if is_in_place {
                sweep_in_place::<M>(&mut halo, &own, &mut now, &mut next.cells);
            } else {
                sweep::<M>(&mut halo, &own, &rest, &mut now, &mut next);
                std::mem::swap(&mut now, &mut next);
            }
        });
        if at == [0; 3] {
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
    Ok(Some(BlockResult { setup, checkpointing, ..inspect::<M>(stencil, &now, region, &own) }))
}

/// Fills the margin of `now`, updates `parts` of `next`, and packs that. It goes plane by plane, so
/// that the three find their cells in the cache.
fn sweep<M: Model>(
    halo: &mut Halo<M::Cell>,
    own: &Region,
    parts: &[Region],
    now: &mut Block<M::Cell>,
    next: &mut Block<M::Cell>,
) {
    let reach = M::FOOTPRINT.reach[2];
    halo.unpack(now, 0..2 * reach);
    for z in own[2].clone() {
        halo.unpack(now, z + reach..z + reach + 1);
        for [xs, ys, _] in parts.iter().filter(|part| part[2].contains(&z)) {
            M::STEP(now.shape, &[xs.clone(), ys.clone(), z..z + 1], &now.cells, &mut next.cells);
        }
        halo.pack(next, z..z + 1);
    }
}

/// [`sweep`] for all of `own`, with half the traffic to memory. A new plane waits in `scratch`, which
/// has as many planes as the stencil spans, until the last that reads the old one is done.
fn sweep_in_place<M: Model>(
    halo: &mut Halo<M::Cell>,
    [xs, ys, zs]: &Region,
    field: &mut Block<M::Cell>,
    scratch: &mut [M::Cell],
) {
    let (reach, [width, height, _]) = (M::FOOTPRINT.reach[2], field.shape);
    let (plane, shape) = (width * height, [width, height, 2 * reach + 1]);
    // One line through all the rows, margins included, is faster than many short ones.
    let cells = xs.start..xs.end + (ys.len() - 1) * width;
    let line = [cells, ys.start..ys.start + 1, reach..reach + 1];
    let slot = |z: usize| z % (reach + 1) * plane;
    halo.unpack(field, 0..2 * reach);
    for z in zs.start..zs.end + reach {
        let oldest = z - reach;
        if z < zs.end {
            halo.unpack(field, z + reach..z + reach + 1);
            M::STEP(shape, &line, &field.cells[oldest * plane..], &mut scratch[slot(z)..]);
        }
        if oldest >= zs.start {
            // A margin of zeros is right at a wall, and is filled anew elsewhere.
            let new = &mut scratch[slot(oldest) + reach * plane..][..plane];
            for x in (0..xs.start).chain(xs.end..width) {
                new.chunks_exact_mut(width).for_each(|row| row[x] = M::Cell::default());
            }
            field.cells[oldest * plane..][..plane].copy_from_slice(new);
            halo.pack(field, oldest..oldest + 1);
        }
    }
}

/// Splits `own` into the core, which reads no other block's cell, and the slabs around it.
fn split_core(
    own: &Region,
    decomposition: &Decomposition,
    footprint: Footprint,
    at: [usize; 3],
) -> (Region, Vec<Region>) {
    let (mut core, mut shell) = (own.clone(), Vec::new());
    // x comes last, so that the other slabs have whole rows.
    for axis in (0..3).rev() {
        let depth =
            |inner: bool| if inner || footprint.periodic { footprint.reach[axis] } else { 0 };
        let (start, end) = (own[axis].start, own[axis].end);
        let low = (start + depth(at[axis] > 0)).min(end);
        let high = (end - depth(at[axis] + 1 < decomposition.blocks[axis])).max(low);
        for slab in [start..low, high..end] {
            core[axis] = slab;
            if volume(&core) > 0 {
                shell.push(core.clone());
            }
        }
        core[axis] = low..high;
    }
    (core, shell)
}

fn initial<M: Model>(grid: [usize; 3], region: &Region, own: &Region) -> Block<M::Cell> {
    let mut block = Block::new(own.clone().map(|span| span.end + span.start));
    let write = M::initial(grid, region);
    for (k, z) in own[2].clone().enumerate() {
        for (j, y) in own[1].clone().enumerate() {
            let row = block.row(&own[0], y, z);
            write(j, k, &mut block.cells[row]);
        }
    }
    block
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
    let (mut sum, mut picture) = (0u64, Vec::new());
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
            if stencil.picture && z == grid[2] / 2 {
                picture.extend(row.iter().map(|&cell| cell.into() as f32));
            }
        }
    }
    let error = errors.into_iter().reduce(f64::max);
    BlockResult {
        region,
        checksum: sum,
        error,
        picture,
        setup: Duration::ZERO,
        checkpointing: Duration::ZERO,
    }
}
