//! Rust's collectives among the neighbours in a grid or a graph (MPI 4.1, sections 8.6 and 8.7).

use crate::error::Result;
use crate::mpi::element::{bytes_of, bytes_of_mut};
use crate::mpi::{Cart, Element, Graph, Request, Scope};

/// Declares the blocking and the non-blocking form of each on one type. After the arrow come
/// whether each destination has a block of its own, and the counts of the two buffers' blocks.
macro_rules! both_forms {
    ($topology:ident; $(
        $(#[$doc:meta])*
        fn $blocking:ident, $nonblocking:ident(send $(, $sent:ident)?; recv $(, $received:ident)?)
            => $personal:literal, $send_counts:expr, $recv_counts:expr;
    )*) => {
        /// # Neighbourhood collectives
        ///
        /// Blocks lie in the order of the neighbours, with no gaps. A graph's are its sources and
        /// its destinations. A grid's go axis by axis, the one below before the one above, and a
        /// block from beyond an edge is left alone.
        impl $topology {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $blocking<T: Element>(
                &self,
                send: &[T],
                $($sent: &[usize],)?
                recv: &mut [T],
                $($received: &[usize],)?
            ) -> Result<()> {
                let (call, _entered) = self.enter_collective::<T>(stringify!($blocking), true);
                let sides = ((bytes_of(send), $send_counts), (bytes_of_mut(recv), $recv_counts));
                self.block_on(call.among_neighbours(self.neighbours(), $personal, sides.0, sides.1)?)
            }

            #[doc = concat!("Starts [`Self::", stringify!($blocking), "`] in `scope`.")]
            #[track_caller]
            pub fn $nonblocking<'scope, T: Element>(
                &'scope self,
                scope: &'scope Scope<'scope, '_>,
                send: &'scope [T],
                $($sent: &[usize],)?
                recv: &'scope mut [T],
                $($received: &[usize],)?
            ) -> Result<Request<'scope>> {
                let (call, _entered) = self.enter_collective::<T>(stringify!($nonblocking), false);
                let sides = ((bytes_of(send), $send_counts), (bytes_of_mut(recv), $recv_counts));
                let steps = call.among_neighbours(self.neighbours(), $personal, sides.0, sides.1)?;
                Ok(scope.spawn(Box::pin(steps)))
            }
        )*}
    };
}

macro_rules! collectives {
    ($($table:tt)*) => {
        both_forms!(Cart; $($table)*);
        both_forms!(Graph; $($table)*);
    };
}

collectives! {
    /// Sends `send` to every neighbour, and receives an equal block of `recv` from each.
    fn neighbour_allgather, ineighbour_allgather(send; recv) => false, None, None;

    /// A [`neighbour_allgather`](Self::neighbour_allgather) of `counts[n]` elements from the `n`th.
    fn neighbour_allgatherv, ineighbour_allgatherv(send; recv, counts) => false, None, Some(counts);

    /// Sends an equal block of `send` to each neighbour, and receives one of `recv` from each.
    fn neighbour_alltoall, ineighbour_alltoall(send; recv) => true, None, None;

    /// A [`neighbour_alltoall`](Self::neighbour_alltoall) of `send_counts[n]` elements to the `n`th,
    /// and `recv_counts[n]` from it.
    fn neighbour_alltoallv, ineighbour_alltoallv(send, send_counts; recv, recv_counts)
        => true, Some(send_counts), Some(recv_counts);
}
