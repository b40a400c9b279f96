//! Every built-in algorithm of every collective: what runs, and how long that may take.
//!
//! To add one, write its `async fn` in [`algorithms`](super::algorithms) and give it a row here. If
//! its name is new, that gets a row in [`names`](super::names). It can then be forced, `bench`
//! lists it, the tests compare it with serial code, and it is chosen where its estimate is least.

use super::Collective::{Gather, Reduce};
use super::algorithms::{binomial, bruck, butterfly, direct, hardware, hierarchical, ring};
use super::byte::Byte;
use super::estimate::Estimator;
use super::{Algorithm, Arguments, Collective, Round, user};
use crate::error::Result;

/// Each row is `algorithm => future, estimate;`, under its collective and that one's arguments.
/// Of two equal estimates, the earlier row wins.
macro_rules! table {
    ($round:ident, $cost:ident; $($collective:ident { $($field:ident),* } {
        $($algorithm:ident => $future:expr, $estimate:expr;)*
    })*) => {
        impl Collective {
            /// The built-in algorithms of this collective, those in hardware first.
            #[inline]
            pub fn algorithms(self) -> &'static [Algorithm] {
                match self {
                    $(Self::$collective => &[$(Algorithm::$algorithm),*],)*
                }
            }
        }

        impl<B: Byte> Arguments<'_, B> {
            #[inline]
            pub(in crate::mpi) fn collective(&self) -> Collective {
                match self {
                    $(Self::$collective { .. } => Collective::$collective,)*
                }
            }
        }

        /// The picoseconds that one of the collective's algorithms may take.
        pub(super) fn estimate($cost: &Estimator<'_>, algorithm: Algorithm) -> f64 {
            match ($cost.job.collective, algorithm) {
                $($((Collective::$collective, Algorithm::$algorithm) => $estimate,)*)*
                _ => f64::INFINITY,
            }
        }

        /// Carries out a collective by one of its rows, or else by the user's algorithm.
        pub(super) async fn run<B: Byte>(
            $round: &Round<'_>,
            algorithm: Algorithm,
            arguments: &mut Arguments<'_, B>,
        ) -> Result<()> {
            match &mut *arguments {
                $(Arguments::$collective { $($field,)* .. } => match algorithm {
                    $(Algorithm::$algorithm => return placed!($algorithm, $future).await,)*
                    _ => {}
                })*
            }
            Box::pin(user::run($round, arguments)).await
        }
    };
}

/// The future of `run` is as large as the largest that it holds in place, and it lies on the stack
/// of every rank. So only the algorithms that are over in microseconds do without a box.
macro_rules! placed {
    (Wire, $future:expr) => {
        $future
    };
    (Tree, $future:expr) => {
        $future
    };
    ($other:ident, $future:expr) => {
        Box::pin($future)
    };
}

table! { round, cost;
    Barrier { flag } {
        Wire => hardware::wire_barrier(round, flag), cost.offload();
        Tree => hardware::tree_barrier(round, flag), cost.tree();
        Dissemination => bruck::barrier(round, flag), cost.dissemination();
        Hierarchical => hierarchical::barrier(round, flag),
            cost.barrier_of_leaders();
    }
    Bcast { data, root } {
        Tree => hardware::tree_bcast(round, data, *root), cost.tree();
        Multicast => hardware::multicast(round, data, *root), cost.multicast();
        Binomial => binomial::bcast(round, data, *root), cost.binomial();
        ScatterAllgather => binomial::scatter_allgather(round, data, *root),
            cost.scatter() + cost.bruck_allgather().min(cost.ring());
        Hierarchical => hierarchical::bcast(round, data, *root), cost.on_both_levels();
    }
    Reduce { data, op, root } {
        Tree => hardware::reduce(round, data, op, *root), cost.tree();
        Binomial => binomial::reduce(round, data.to_mut(), op, *root), cost.binomial_reduction();
        Rabenseifner => butterfly::reduce(round, data.to_mut(), op, *root),
            cost.halving_outwards() + cost.gather();
        Ring => ring::reduce(round, data.to_mut(), op, *root),
            cost.ring_reduction() + cost.gather();
        Hierarchical => hierarchical::reduce(round, data.to_mut(), op, *root),
            cost.on_both_levels();
    }
    Allreduce { data, op } {
        Tree => hardware::allreduce(round, data, op), cost.tree();
        RecursiveDoubling => butterfly::recursive_doubling(round, data, op), cost.doubling();
        Binomial => binomial::allreduce(round, data, op),
            cost.binomial_reduction() + cost.binomial();
        Rabenseifner => butterfly::allreduce(round, data, op),
            cost.halving_and_back();
        Ring => ring::allreduce(round, data, op), cost.ring_reduction() + cost.ring();
        Hierarchical => hierarchical::allreduce(round, data, op), cost.through_leaders(Reduce);
    }
    Scan { data, op, inclusive } {
        RecursiveDoubling => bruck::scan(round, data.to_mut(), op, *inclusive), cost.doubling();
    }
    Gather { send, recv, blocks, root } {
        Binomial => binomial::gather(round, send, recv, blocks, *root), cost.gather();
        Direct => direct::gather(round, send, recv, blocks, *root), cost.all_to_one();
    }
    Gatherv { send, recv, blocks, root } {
        Direct => direct::gather(round, send, recv, blocks, *root), cost.all_to_one();
    }
    Scatter { send, blocks, recv, root } {
        Binomial => binomial::scatter(round, send, blocks, recv, *root), cost.scatter();
        Direct => direct::scatter(round, send, blocks, recv, *root), cost.one_to_all();
    }
    Scatterv { send, blocks, recv, root } {
        Direct => direct::scatter(round, send, blocks, recv, *root), cost.one_to_all();
    }
    Allgather { send, recv, blocks } {
        Tree => hardware::allgather(round, send, recv, blocks), cost.tree();
        Bruck => bruck::allgather(round, send, recv, blocks), cost.bruck_allgather();
        Ring => ring::allgather(round, send, recv, blocks), cost.ring();
        Direct => direct::allgather(round, send, recv, blocks), cost.all_to_all();
        RecursiveDoubling => butterfly::allgather(round, send, recv, blocks),
            cost.doubling_allgather();
        Hierarchical => hierarchical::allgather(round, send, recv, blocks),
            cost.through_leaders(Gather);
    }
    Alltoall { send, recv, blocks } {
        Direct => direct::alltoall(round, send, recv, blocks), cost.all_to_all();
        Bruck => bruck::alltoall(round, send, recv), cost.bruck_alltoall();
        Pairwise => direct::pairwise(round, (&**send, &*blocks), (&mut **recv, &*blocks), false),
            cost.pairwise();
        Hierarchical => hierarchical::alltoall(round, send, recv), cost.bundled();
    }
    Alltoallv { send, send_blocks, recv, recv_blocks } {
        Direct => direct::alltoallv(round, send, send_blocks, recv, recv_blocks), cost.all_to_all();
        // No rank knows the others' counts, so nothing that they agree on could favour this.
        Pairwise =>
            direct::pairwise(round, (&**send, &*send_blocks), (&mut **recv, &*recv_blocks), true),
            cost.pairwise().max(cost.all_to_all());
    }
    ReduceScatter { data, blocks, op, recv } {
        Tree => hardware::reduce_scatter(round, &data[..], blocks, op, recv), cost.tree();
        Binomial => binomial::reduce_scatter(round, data.to_mut(), blocks, op),
            cost.binomial_reduction() + cost.scatter();
        Rabenseifner => butterfly::reduce_scatter(round, data.to_mut(), blocks, op),
            cost.halving_outwards();
        Ring => ring::reduce_scatter(round, data.to_mut(), blocks, op),
            cost.ring_reduction();
        RecursiveHalving => butterfly::recursive_halving(round, data.to_mut(), blocks, op),
            cost.halving_inwards();
    }
}
