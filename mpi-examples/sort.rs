//! New communicators, and messages of unknown length: a quicksort over all the ranks.
//!
//! The ranks agree on a pivot. The lower half takes the keys below it and the upper half the rest,
//! and each half goes on as a communicator of its own.
//!
//! `MIDPLANE_MACHINE=bgl:4x4x4 cargo run --example sort`

use midplane::{Comm, Op, Result, Work};

const KEYS_PER_RANK: u64 = 1000;

/// Takes sorted keys, and gives sorted keys that are no less than those of any earlier rank.
fn sort(comm: &Comm, mut keys: Vec<u64>) -> Result<Vec<u64>> {
    let (rank, size) = (comm.rank(), comm.size());
    if size == 1 {
        return Ok(keys);
    }
    let half = size / 2;
    let lower = rank < half;

    // Each rank that has keys votes for the pivot that would share them out evenly.
    let mut votes = keys.get(keys.len() * half / size).map_or([0, 0], |&key| [key, 1]);
    comm.allreduce(&mut votes, Op::Sum)?;
    let pivot = votes[0] / votes[1].max(1);
    let above = keys.split_off(keys.partition_point(|&key| key < pivot));
    let (mut kept, given) = if lower { (keys, above) } else { (above, keys) };

    // Ranks pair off across the halves. One that is left over gives to rank 0, and takes nothing.
    let partner = if lower { rank + half } else { (rank - half) % half };
    let left_over = (size % 2 == 1).then_some(size - 1);
    let givers = [(Some(rank) != left_over).then_some(partner), left_over.filter(|_| rank == 0)];
    comm.scope(|scope| {
        // A blocking send of a long message would wait for a partner that is also sending.
        scope.isend(&given, partner, 0)?;
        for giver in givers.into_iter().flatten() {
            let (taken, _status) = comm.recv_vec::<u64>(giver, 0)?;
            kept.extend(taken);
        }
        Ok(())
    })?;
    // Sorted runs merge in one pass.
    comm.compute(Work::flops(kept.len() as f64).bytes(16.0 * kept.len() as f64), || kept.sort());

    let side = comm.split(Some(lower.into()), 0)?.expect("every rank has a colour");
    sort(&side, kept)
}

fn main() -> Result<()> {
    let launched = midplane::launch(|world| {
        // Multiplying by a large prime shuffles the numbers below `total`.
        let total = world.size() as u64 * KEYS_PER_RANK;
        let first = world.rank() as u64 * KEYS_PER_RANK;
        let mut keys: Vec<u64> =
            (first..first + KEYS_PER_RANK).map(|i| i * 2_654_435_761 % total).collect();
        let comparisons = KEYS_PER_RANK * u64::from(KEYS_PER_RANK.ilog2());
        world.compute(Work::flops(comparisons as f64), || keys.sort_unstable());

        let keys = sort(world, keys)?;

        // So each key must now equal its place in the whole sequence.
        let mut end = [keys.len() as u64];
        world.scan(&mut end, Op::Sum)?;
        assert!(keys.iter().copied().eq(end[0] - keys.len() as u64..end[0]));
        assert!(world.rank() + 1 < world.size() || end[0] == total);
        Ok(total)
    })?;
    if let Some(total) = launched.result(0) {
        println!("sort: {total} keys in {}", launched.elapsed());
    }
    Ok(())
}
