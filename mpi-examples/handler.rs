//! A protocol of one's own on the network interface: inserting into a distributed hash set.
//!
//! With compare-and-swap, every probe is a round trip. The handler probes where the table is, so
//! an insertion is one round trip. Try `MIDPLANE_MACHINE=rhinet2:8 cargo run --example handler`.

use midplane::handler::{Caller, Handler, Interface};
use midplane::{Comm, Duration, Error, Op, Result, Window};

const SLOTS: usize = 48;
const EMPTY: u64 = 0;
const KEYS_EACH: u64 = 16;

/// The slots to try for a key, in order. Keys crowd on purpose.
fn probes(key: u64) -> impl Iterator<Item = usize> {
    (0..SLOTS).map(move |step| (key as usize % 4 + step) % SLOTS)
}

/// Its request is one key, and its reply is 1 if the key was new.
struct Insert;

impl Handler<u64> for Insert {
    type Request = u64;
    type Reply = u8;

    fn handle(&mut self, nic: &mut Interface<u64, u8>, caller: Caller, key: &[u64]) -> Result<()> {
        // One transfer over the host's bus is cheaper than one for each probe.
        let mut table = [EMPTY; SLOTS];
        nic.read(&mut table, 0)?;
        for slot in probes(key[0]) {
            nic.charge(6);
            if [EMPTY, key[0]].contains(&table[slot]) {
                nic.reply(caller, &[u8::from(table[slot] == EMPTY)]);
                return nic.write(key, slot);
            }
        }
        Err(Error::program("the table is full"))
    }
}

/// Every key is inserted by two ranks, and must be new just once. Gives the time taken.
fn fill(world: &Comm, mut insert: impl FnMut(u64, usize) -> Result<bool>) -> Result<Duration> {
    let (rank, size) = (world.rank() as u64, world.size() as u64);
    let (start, mut new) = (world.now(), [0]);
    for step in 0..2 * KEYS_EACH {
        let key = 1 + (rank * KEYS_EACH + step) % (size * KEYS_EACH);
        new[0] += u64::from(insert(key, (key % size) as usize)?);
    }
    world.allreduce(&mut new, Op::Sum)?;
    assert_eq!(new[0], size * KEYS_EACH);
    Ok(world.now() - start)
}

fn compare(world: &Comm) -> Result<[Duration; 2]> {
    let table = Window::new(world, &[EMPTY; SLOTS])?;
    let insert = table.install(Insert)?;
    let by_handler = fill(world, |key, owner| Ok(table.call(&insert, &[key], owner)? == [1]))?;

    let table = Window::new(world, &[EMPTY; SLOTS])?;
    table.lock_all()?;
    let by_swaps = fill(world, |key, owner| {
        for slot in probes(key) {
            let old = table.compare_and_swap(EMPTY, key, owner, slot)?;
            if [EMPTY, key].contains(&old) {
                return Ok(old == EMPTY);
            }
        }
        Err(Error::program("the table is full"))
    })?;
    table.unlock_all()?;
    Ok([by_handler, by_swaps])
}

fn main() -> Result<()> {
    if let Some([by_handler, by_swaps]) = midplane::launch(compare)?.result(0) {
        println!("handler: {by_handler} with a handler, and {by_swaps} with compare-and-swap");
    }
    Ok(())
}
