//! A program for rsmpi, the crate `mpi`, which links the system's MPICH.

use mpi::collective::SystemOperation;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());

    let (next, data) = (world.process_at_rank((rank + 1) % size), vec![rank; 5000]);
    let (received, status) = mpi::request::scope(|scope| {
        let sent = next.immediate_send(scope, &data[..]);
        let received = world.any_process().receive_vec::<i32>();
        sent.wait();
        received
    });
    let before = (rank + size - 1) % size;
    assert_eq!((received, status.source_rank()), (vec![before; 5000], before));

    let (mut sum, mut all) = (0, vec![0; size as usize]);
    world.all_reduce_into(&rank, &mut sum, SystemOperation::sum());
    world.all_gather_into(&rank, &mut all[..]);
    assert_eq!((sum, all), (size * (size - 1) / 2, (0..size).collect()));
    if rank == 0 {
        println!("ok");
    }
}
