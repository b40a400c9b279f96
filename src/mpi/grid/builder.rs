//! Describing a grid, and cutting it into blocks.

use std::array::from_fn;

use super::boxes::span;
use super::plan::Tags;
use super::{Grid, Shape};
use crate::error::{Error, Result};
use crate::mpi::Comm;

/// Describes a [`Grid`]: see [`Grid::builder`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct GridBuilder<const N: usize> {
    shape: Shape<N>,
    blocks: Option<[usize; N]>,
}

impl<const N: usize> GridBuilder<N> {
    pub(super) fn new(shape: Shape<N>) -> Self {
        const { assert!(N > 0, "a grid needs an axis") };
        Self { shape, blocks: None }
    }

    /// How far the stencil reaches along each axis. That may be further than a block is wide.
    pub fn halo(mut self, widths: [usize; N]) -> Self {
        self.shape.halo = widths;
        self
    }

    /// Whether the stencil reads diagonally, so that the halo needs its corners.
    pub fn corners(mut self, corners: bool) -> Self {
        self.shape.has_corners = corners;
        self
    }

    /// Which axes wrap round. The others have [fixed edges](super::Field::set_edges).
    pub fn periodic(mut self, periodic: [bool; N]) -> Self {
        self.shape.periodic = periodic;
        self
    }

    /// Cuts it into that many blocks along each axis. Otherwise the cut has one block for each rank
    /// if the cells allow it, and the least work and halo.
    pub fn blocks(mut self, blocks: [usize; N]) -> Self {
        self.blocks = Some(blocks);
        self
    }

    /// Gives each rank of `comm` its block, with neighbours near each other on the machine. This is
    /// a collective call, and all ranks must describe the same grid.
    #[track_caller]
    pub fn build(self, comm: &Comm) -> Result<Grid<'_, N>> {
        let Self { shape, blocks } = self;
        let refuse = |problem| Err(Error::InvalidArgument { call: "grid", problem });
        let Shape { cells, halo, periodic, .. } = shape;
        let padded = |axis: usize| cells[axis].saturating_add(halo[axis].saturating_mul(2));
        if cells.contains(&0) {
            return refuse(format!("the grid {cells:?} has an empty axis"));
        } else if (0..N).map(padded).fold(1, usize::saturating_mul) > isize::MAX as usize {
            return refuse(format!("the grid {cells:?} with a halo of {halo:?} is too large"));
        }
        let blocks = blocks.unwrap_or_else(|| shape.cut(comm.size()));
        if !(0..N).all(|axis| (1..=cells[axis]).contains(&blocks[axis])) {
            return refuse(format!(
                "{cells:?} cells cannot be cut into {blocks:?} blocks; each needs a cell"
            ));
        } else if !Tags::new(&shape, blocks).fit() {
            return refuse(format!(
                "a halo of {halo:?} has more neighbours than there are tags; use wider blocks"
            ));
        }
        let cart = comm.cart(&blocks, &periodic, true)?;
        let at = from_fn(|axis| cart.as_ref().map_or(0, |cart| cart.coords()[axis]));
        let region = from_fn(|axis| match cart {
            Some(_) => span(cells[axis], blocks[axis], at[axis]),
            None => 0..0,
        });
        Ok(Grid { comm, cart, shape, blocks, at, region })
    }
}

impl<const N: usize> Shape<N> {
    /// The cheapest cut into `ranks` blocks, or one into fewer if there is none.
    fn cut(&self, ranks: usize) -> [usize; N] {
        let low = (1..=ranks.isqrt()).filter(|&low| ranks.is_multiple_of(low));
        let divisors: Vec<_> = low.flat_map(|low| [low, ranks / low]).collect();
        let mut best = None;
        self.search([1; N], 0, (ranks, &divisors), &mut best);
        best.map_or_else(|| self.grow(ranks), |(_, blocks)| blocks)
    }

    /// Tries every way to share the factors of `rest` among the axes from `axis` on.
    fn search(
        &self,
        mut blocks: [usize; N],
        axis: usize,
        (rest, divisors): (usize, &[usize]),
        best: &mut Option<(f64, [usize; N])>,
    ) {
        if axis + 1 < N {
            let fits = |&&it: &&usize| it <= self.cells[axis] && rest.is_multiple_of(it);
            for &count in divisors.iter().filter(fits) {
                blocks[axis] = count;
                self.search(blocks, axis + 1, (rest / count, divisors), best);
            }
        } else if rest <= self.cells[axis] {
            blocks[axis] = rest;
            let cost = self.cost(blocks);
            if best.is_none_or(|(least, _)| cost < least) {
                *best = Some((cost, blocks));
            }
        }
    }

    /// The cells of the largest block, and of the faces that it sends to other ranks.
    fn cost(&self, blocks: [usize; N]) -> f64 {
        let width = |axis: usize| self.cells[axis].div_ceil(blocks[axis]) as f64;
        let volume: f64 = (0..N).map(width).product();
        let faces = |axis: usize| {
            let sides = if self.periodic[axis] { 2 * (blocks[axis] - 1) } else { blocks[axis] - 1 };
            (sides.min(2) * self.halo[axis]) as f64 * volume / width(axis)
        };
        volume + (0..N).map(faces).sum::<f64>()
    }

    /// Adds one cut at a time where the blocks are widest, while there are ranks for it.
    fn grow(&self, ranks: usize) -> [usize; N] {
        let mut blocks = [1; N];
        loop {
            let used: usize = blocks.iter().product();
            let has_room = |&axis: &usize| {
                blocks[axis] < self.cells[axis] && used + used / blocks[axis] <= ranks
            };
            let width = |&axis: &usize| self.cells[axis].div_ceil(blocks[axis]);
            match (0..N).filter(has_room).max_by_key(width) {
                Some(axis) => blocks[axis] += 1,
                None => return blocks,
            }
        }
    }
}
