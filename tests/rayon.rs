//! Rayon inside a rank. It is a binary of its own, since a process sizes rayon's pool only once, and
//! since no rank of a program that has rayon is pinned.

use midplane::{Carrier, Machine, Options};
use rayon::prelude::*;

fn cores() -> usize {
    core_affinity::get_core_ids().map_or(0, |cores| cores.len())
}

#[test]
fn a_rank_that_is_the_first_to_use_rayon_leaves_the_pool_all_the_cores() {
    let machine: Machine = "bgl:2x2x1".parse().unwrap();
    let (all, threads) = (cores(), std::thread::available_parallelism().unwrap().get());
    for carrier in [Carrier::Threads, Carrier::Fibers] {
        let run = machine.run_with(&Options::new().carrier(carrier), |world| {
            (0..200).try_for_each(|_| world.barrier())?;
            Ok((0..=1000 + world.rank()).into_par_iter().sum::<usize>())
        });
        assert_eq!(run.unwrap().results(), [1000, 1001, 1002, 1003].map(|n| n * (n + 1) / 2));
    }
    // The library must find the name in rayon, and not in this test.
    if std::env::var_os("rayon_num_threads".to_uppercase()).is_none() {
        assert_eq!(rayon::current_num_threads(), threads);
    }
    assert!(rayon::broadcast(|_| cores()).iter().all(|&cores| cores == all));
}
