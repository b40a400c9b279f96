//! Running this process's one rank on a real MPI.

use std::rc::Rc;
use std::sync::Arc;

use super::panics::{Unwound, contain};
use crate::error::{Error, Result};
use crate::mpi::{Comm, Process};
use crate::network::Layout;
use crate::node::Costs;
use crate::protocol::Endpoint;
use crate::protocol::native::{NativeEngine, Session, abort};
use crate::sim::{Duration, Rate};

/// Gives the rank, its result and its time. A rank that fails ends the whole job.
pub(super) fn run<T>(program: impl FnOnce(&Comm) -> Result<T>) -> Result<(usize, T, Duration)> {
    let engine = NativeEngine::open(Session::open()?);
    let (costs, (state, handle), rank) = (Arc::new(costs()), engine.endpoint_parts(), engine.rank);
    let endpoint = Endpoint::new(state, handle, costs.clone());
    let layout = Layout::one_rank_a_node(engine.size);
    let process = Rc::new(Process::new(endpoint, costs, Arc::new(layout), Arc::default()));
    let world = Comm::native_world(process.clone(), engine.clone());
    let (end, at) = (contain(|| program(&world)), engine.now());
    let result = match end {
        Ok(Ok(result)) => result,
        Ok(Err(cause)) => abort(Error::Rank { rank, at, cause: Box::new(cause) }),
        Err(Unwound::Panicked(message)) => abort(Error::Panic { rank, at, message }),
        Err(Unwound::Stopped) => abort(Error::Stopped),
    };
    let state = process.endpoint().exit(|_| None);
    engine.finish(state);
    Ok((rank, result, at.since_start()))
}

/// These costs reach no clock that a program reads. They only guide the choice among the library's
/// own algorithms, for which a cluster's usual figures are assumed.
fn costs() -> Costs {
    let (none, call) = (Duration::ZERO, Duration::from_nanos(250));
    Costs {
        send_call: call,
        receive_call: call,
        offload_call: none,
        alltoall_call: none,
        alltoallv_rank: none,
        finish: none,
        poll: none,
        progress_send: call,
        progress_receive: call,
        shares_core: false,
        eager_limit: 16 << 10,
        envelope: 0,
        clock: Rate::per_second(f64::INFINITY),
        twin_memory: 0,
        flops: Rate::per_second(f64::INFINITY),
        memory: Rate::per_second(f64::INFINITY),
        collectives: Default::default(),
        data: None,
    }
}
