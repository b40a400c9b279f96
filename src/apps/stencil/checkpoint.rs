//! Saving the field through the I/O nodes, and reading it back, on any machine.
//!
//! After the header come the blocks, with x fastest. Each has its cells with x fastest, in
//! little-endian order, and for a leapfrog scheme then those of the step before.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use midplane::{Access, Cart, Duration, Error, File, Op, Result, bytemuck};

use super::block::{Block, volume};
use super::decomposition::Decomposition;
use super::header::Header;
use super::kernel::Region;
use super::model::Cell;
use super::{Stencil, checksum};

/// Where and when to save.
pub struct Checkpoints {
    pub path: PathBuf,
    /// After each multiple of this many steps, and after the last.
    pub every: Option<NonZeroU64>,
}

/// Saves and loads one rank's block.
pub struct Checkpointer<'a> {
    pub cart: &'a Cart,
    pub stencil: &'a Stencil,
    /// The rank's cells, in the coordinates of the whole grid.
    pub region: &'a Region,
    /// Those cells in the coordinates of its [`Block`], which has a margin.
    pub own: &'a Region,
    /// The time that it has spent on checkpoints.
    pub waited: std::cell::Cell<Duration>,
}

impl Checkpointer<'_> {
    /// Writes a file beside `path`, and then renames it. So a run that fails meanwhile leaves the
    /// previous checkpoint whole.
    pub fn save<T: Cell>(&self, path: &Path, step: u64, fields: &[&Block<T>]) -> Result<()> {
        let mut partial = path.to_owned().into_os_string();
        partial.push(".partial");
        let start = self.cart.now();
        let outcome = self.write(Path::new(&partial), path, step, fields);
        if outcome.is_err() {
            // The disk may be full. Another rank may have removed the file already.
            let _ = self.cart.remove_file(&partial);
        }
        self.waited.update(|waited| waited + (self.cart.now() - start));
        outcome
    }

    fn write<T: Cell>(
        &self,
        partial: &Path,
        path: &Path,
        step: u64,
        fields: &[&Block<T>],
    ) -> Result<()> {
        let (cart, decomposition) = (self.cart, self.stencil.decomposition);
        let made = (cart.rank() == 0).then(|| cart.open(partial, Access::Create)).transpose()?;
        cart.barrier()?;
        let file = made.map_or_else(|| cart.open(partial, Access::Update), Ok)?;

        let mut cells = vec![T::default(); fields.len() * volume(self.own)];
        for (field, packed) in fields.iter().zip(cells.chunks_exact_mut(volume(self.own))) {
            field.pack(self.own, packed);
        }
        let mut sum = [self.checksum(&cells)];
        let offset = Header::BYTES
            + size_of::<T>() * fields.len() * cells_before(&decomposition, self.region);
        file.write_at(little_endian(&mut cells), offset as u64)?;
        // No rank has the sum before every rank has written.
        cart.allreduce(&mut sum, Op::Sum)?;
        if cart.rank() == 0 {
            file.write_at(
                &Header {
                    kind: self.stencil.problem.kind(),
                    decomposition,
                    step,
                    checksum: sum[0],
                }
                .encode(),
                0,
            )?;
            file.sync()?;
            cart.rename_file(partial, path)?;
        }
        Ok(())
    }

    /// Fills the rank's own cells from a checkpoint that may have been cut in other blocks.
    pub fn load<T: Cell>(
        &self,
        (path, header): &(PathBuf, Header),
        fields: &mut [&mut Block<T>],
    ) -> Result<()> {
        let start = self.cart.now();
        let (file, decomposition) = (self.cart.open(path, Access::Read)?, &header.decomposition);
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            let (spans, own) = (
                (0..decomposition.blocks[axis]).map(|at| decomposition.span(axis, at)),
                &self.region[axis],
            );
            spans.filter(|span| span.start < own.end && own.start < span.end).collect::<Vec<_>>()
        });
        let (size, count) = (volume(self.own), fields.len());
        let mut cells = vec![T::default(); count * size];
        for (z, y) in zs.iter().flat_map(|z| ys.iter().map(move |y| (z, y))) {
            for stored in xs.iter().map(|x| [x.clone(), y.clone(), z.clone()]) {
                for (field, packed) in cells.chunks_exact_mut(size).enumerate() {
                    let first =
                        count * cells_before(decomposition, &stored) + field * volume(&stored);
                    self.read_overlap(&file, &stored, first, packed)?;
                }
            }
        }
        let mut sum = [self.checksum(&cells)];
        self.cart.allreduce(&mut sum, Op::Sum)?;
        if sum[0] != header.checksum {
            return Err(Error::Config(format!(
                "cannot restart from {}: its cells are damaged; use another checkpoint, or start \
                 afresh",
                path.display()
            )));
        }
        for (field, packed) in fields.iter_mut().zip(cells.chunks_exact(size)) {
            field.unpack(self.own, packed);
        }
        self.waited.update(|waited| waited + (self.cart.now() - start));
        Ok(())
    }

    /// Reads the rank's cells from one stored block, which begins at cell `first` of the file. One
    /// call takes all from the first of them to the last.
    fn read_overlap<T: Cell>(
        &self,
        file: &File<'_>,
        stored: &Region,
        first: usize,
        packed: &mut [T],
    ) -> Result<()> {
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            let (theirs, ours) = (&stored[axis], &self.region[axis]);
            theirs.start.max(ours.start)..theirs.end.min(ours.end)
        });
        let start = index(stored, xs.start, ys.start, zs.start);
        let end = index(stored, xs.end - 1, ys.end - 1, zs.end - 1) + 1;
        let mut cells = vec![T::default(); end - start];
        let offset = Header::BYTES + size_of::<T>() * (first + start);
        // A file that has shrunk leaves zeros, which the checksum finds.
        file.read_at(bytemuck::cast_slice_mut(&mut cells), offset as u64)?;
        little_endian(&mut cells);
        for (z, y) in zs.flat_map(|z| ys.clone().map(move |y| (z, y))) {
            let row = &cells[index(stored, xs.start, y, z) - start..][..xs.len()];
            packed[index(self.region, xs.start, y, z)..][..xs.len()].copy_from_slice(row);
        }
        Ok(())
    }

    /// The rank's share of the checksum of its packed fields.
    fn checksum<T: Cell>(&self, cells: &[T]) -> u64 {
        let ([width, height, depth], [xs, ys, zs]) = (self.stencil.decomposition.grid, self.region);
        let planes = (0..).flat_map(|field| zs.clone().map(move |z| field * depth + z));
        let starts =
            planes.flat_map(|z| ys.clone().map(move |y| xs.start + width * (y + height * z)));
        let rows = cells.chunks_exact(xs.len()).zip(starts);
        rows.map(|(row, start)| checksum::row(start as u64, row.iter().map(|cell| cell.bits())))
            .fold(0, u64::wrapping_add)
    }
}

/// The cells of all the blocks that come before one.
fn cells_before(decomposition: &Decomposition, [xs, ys, zs]: &Region) -> usize {
    let [width, height, _] = decomposition.grid;
    zs.start * width * height + zs.len() * (ys.start * width + ys.len() * xs.start)
}

/// Where a cell of the grid is among those of a region.
fn index([xs, ys, zs]: &Region, x: usize, y: usize, z: usize) -> usize {
    x - xs.start + xs.len() * (y - ys.start + ys.len() * (z - zs.start))
}

/// Turns cells from the host's order of bytes to the file's, or back.
fn little_endian<T: Cell>(cells: &mut [T]) -> &[u8] {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(cells);
    if cfg!(target_endian = "big") {
        bytes.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
    }
    bytes
}
