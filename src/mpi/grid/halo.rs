//! The exchange that fills a block's halo, by messages or through shared pages.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use super::plan::Transfer;
use super::{Grid, boxes};
use crate::error::Result;
use crate::mpi::shared::Shared;
use crate::mpi::{Cart, Element, Op};

/// A grid's exchange, for cells that you store yourself. A [`Field`](super::Field) has one inside.
///
/// The cells are an array of [`Grid::padded`], with the first axis fastest. Its *layers* lie across
/// the last axis and count from 0, halo included. A sweep can pack and unpack each while it is in the
/// cache. Copying takes no virtual time here: see [`copied_bytes`](Self::copied_bytes).
///
/// ```
/// use midplane::grid::{Grid, Halo};
///
/// let run = "bgl:3x1x1".parse::<midplane::Machine>()?.run(|world| {
///     let grid = Grid::builder([3]).periodic([true]).build(world)?;
///     let (mut halo, mut cells) = (Halo::new(&grid), [0, grid.region()[0].start, 0]);
///     halo.pack(&cells, ..);
///     halo.exchange(|| { /* work that needs no ghosts */ })?;
///     halo.unpack(&mut cells, ..);
///     Ok(cells)
/// })?;
/// assert!(run.results().contains(&[2, 0, 1]));
/// # Ok::<(), midplane::Error>(())
/// ```
pub struct Halo<'g, T, const N: usize> {
    cart: Option<&'g Cart>,
    padded: [usize; N],
    sends: Vec<Transfer<N>>,
    receives: Vec<Transfer<N>>,
    outgoing: Vec<T>,
    incoming: Vec<T>,
    pages: Option<Box<Pages<'g, T>>>,
}

/// One shared region that holds every block's halo, in the order of the ranks. Each is there twice,
/// for even and for odd steps, so that one barrier a step is enough.
struct Pages<'g, T> {
    region: Shared<'g, T>,
    /// Where this block's halo starts, and where each part that it sends goes.
    own: [usize; 2],
    destinations: Vec<[usize; 2]>,
    parity: usize,
}

impl<'g, T: Element, const N: usize> Halo<'g, T, N> {
    /// An exchange by messages.
    pub fn new(grid: &'g Grid<'_, N>) -> Self {
        let [sends, receives] = grid.transfers();
        let [outgoing, incoming] = [&sends, &receives]
            .map(|list| bytemuck::zeroed_vec(list.last().map_or(0, |last| last.packed.end)));
        let (cart, padded) = (grid.cart(), grid.padded());
        Self { cart, padded, sends, receives, outgoing, incoming, pages: None }
    }

    /// An exchange through a [`Shared`] region, whose pages a block's neighbours all write at once.
    /// This is a collective call.
    pub fn shared(grid: &'g Grid<'_, N>) -> Result<Self> {
        let halo = Self::new(grid);
        let Some(cart) = halo.cart else { return Ok(halo) };
        let length = halo.incoming.len();
        let (mut end, mut total) = ([2 * length], [2 * length]);
        cart.scan(&mut end, Op::Sum)?;
        cart.allreduce(&mut total, Op::Sum)?;
        // Each block tells its neighbours where their cells go.
        let own = [end[0] - 2 * length, end[0] - length];
        let places: Vec<_> =
            halo.receives.iter().map(|part| own.map(|start| start + part.packed.start)).collect();
        let mut destinations = vec![[0; 2]; halo.sends.len()];
        cart.scope(|scope| {
            for (part, destination) in halo.sends.iter().zip(&mut destinations) {
                scope.irecv(destination, part.peer, part.tag)?;
            }
            for (part, place) in halo.receives.iter().zip(&places) {
                scope.isend(place, part.peer, part.tag)?;
            }
            Ok(())
        })?;
        let pages = Pages { region: Shared::new(cart, total[0])?, own, destinations, parity: 0 };
        Ok(Self { pages: Some(pages.into()), ..halo })
    }

    /// The traffic to memory of packing and unpacking all layers, for a [`Work`](crate::Work).
    pub fn copied_bytes(&self) -> f64 {
        (2 * size_of::<T>() * (self.outgoing.len() + self.incoming.len())) as f64
    }

    /// Copies out what the neighbours need of some layers, or of all with `..`.
    ///
    /// # Panics
    /// If `cells` is not as long as the padded block.
    #[track_caller]
    pub fn pack(&mut self, cells: &[T], layers: impl RangeBounds<usize>) {
        let layers = self.checked(cells, layers);
        for (region, packed) in self.sends.iter().filter_map(|send| send.within(&layers)) {
            boxes::pack((cells, self.padded), region, &mut self.outgoing[packed]);
        }
    }

    /// Swaps the packed cells with the neighbours, and calls `meanwhile` while they travel. All ranks
    /// must make a grid's exchanges in the same order.
    #[track_caller]
    pub fn exchange<R>(&mut self, meanwhile: impl FnOnce() -> R) -> Result<R> {
        let Some(cart) = self.cart else { return Ok(meanwhile()) };
        if let Some(Pages { region, own, destinations, parity }) = self.pages.as_deref_mut() {
            for (part, destination) in self.sends.iter().zip(destinations) {
                region.write(&self.outgoing[part.packed.clone()], destination[*parity])?;
            }
            region.release()?;
            let result = meanwhile();
            region.barrier()?;
            region.read(&mut self.incoming, own[*parity])?;
            *parity ^= 1;
            return Ok(result);
        }
        let (outgoing, mut rest) = (&self.outgoing, &mut self.incoming[..]);
        cart.scope(|scope| {
            for receive in &self.receives {
                let (buffer, others) = std::mem::take(&mut rest).split_at_mut(receive.packed.len());
                rest = others;
                scope.irecv(buffer, receive.peer, receive.tag)?;
            }
            for send in &self.sends {
                scope.isend(&outgoing[send.packed.clone()], send.peer, send.tag)?;
            }
            Ok(meanwhile())
        })
    }

    /// Copies what has arrived into the halo of some layers, or of all with `..`.
    ///
    /// # Panics
    /// If `cells` is not as long as the padded block.
    #[track_caller]
    pub fn unpack(&self, cells: &mut [T], layers: impl RangeBounds<usize>) {
        let layers = self.checked(cells, layers);
        for (region, packed) in self.receives.iter().filter_map(|it| it.within(&layers)) {
            boxes::unpack((cells, self.padded), region, &self.incoming[packed]);
        }
    }

    #[track_caller]
    fn checked(&self, cells: &[T], layers: impl RangeBounds<usize>) -> Range<usize> {
        let (length, padded) = (cells.len(), self.padded);
        assert!(length == padded.iter().product(), "{length} cells are no block of {padded:?}");
        let start = match layers.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        match layers.end_bound() {
            Bound::Included(&last) => start..last.saturating_add(1),
            Bound::Excluded(&end) => start..end,
            Bound::Unbounded => start..usize::MAX,
        }
    }
}

impl<T, const N: usize> fmt::Debug for Halo<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Halo").field("messages", &self.sends.len()).finish_non_exhaustive()
    }
}
