//! A job that outlives its midplane: it saves its state as it goes, the midplane dies, and the
//! queue starts it again on another. It must reach the checksum of a run that nothing disturbed.

use std::path::Path;

use midplane::handler::Access;
use midplane::system::{Job, Queue};
use midplane::{Comm, Duration, Error, Op, Result, bytemuck};

const CELLS: usize = 4096;
const STEPS: u64 = 40;
const SAVE_EVERY: u64 = 10;

/// Mixes each cell of a ring with the one before it. Gives the step it began at, and the checksum.
fn mix(world: &Comm, checkpoint: Option<&Path>) -> Result<(u64, u64)> {
    let (rank, size) = (world.rank(), world.size().min(CELLS));
    let Some(ring) = world.cart(&[size], &[true], false)? else { return Ok((0, 0)) };
    let own = CELLS * rank / size..CELLS * (rank + 1) / size;
    let offset = 8 * (1 + own.start) as u64;
    let (mut first, mut cells) = ([0u64], own.map(|cell| cell as u64).collect::<Vec<_>>());

    // The file holds the number of steps done, and then the cells.
    if let Some(file) = checkpoint.and_then(|path| ring.open(path, Access::Read).ok()) {
        file.read_at(bytemuck::cast_slice_mut(&mut first), 0)?;
        file.read_at(bytemuck::cast_slice_mut(&mut cells), offset)?;
    }
    for step in first[0] + 1..=STEPS {
        let (last, mut before) = ([cells[cells.len() - 1]], [0u64]);
        ring.sendrecv(&last, (rank + 1) % size, 0, &mut before, (rank + size - 1) % size, 0)?;
        ring.compute(Duration::from_millis(10), || {
            for cell in &mut cells {
                let old = std::mem::replace(&mut before[0], *cell);
                *cell = cell.wrapping_mul(6_364_136_223_846_793_005) ^ old.rotate_left(17);
            }
        });
        if let Some(path) = checkpoint.filter(|_| step % SAVE_EVERY == 0) {
            // The new state takes the old one's name only when it is whole.
            let partial = path.with_extension("partial");
            if rank == 0 {
                ring.open(&partial, Access::Create)?.write_at(&step.to_ne_bytes(), 0)?;
            }
            ring.barrier()?;
            ring.open(&partial, Access::Update)?.write_at(bytemuck::cast_slice(&cells), offset)?;
            ring.barrier()?;
            if rank == 0 {
                ring.rename_file(&partial, path)?;
            }
        }
    }
    let mut checksum = [cells.iter().fold(0, |sum, cell| sum ^ cell)];
    ring.allreduce(&mut checksum, Op::BitXor)?;
    Ok((first[0], checksum[0]))
}

fn main() -> Result<()> {
    let undisturbed = midplane::launch(|world| mix(world, None))?;
    let Some(&(_, expected)) = undisturbed.result(0) else { return Ok(()) };

    let folder = tempfile::tempdir()?;
    let checkpoint = folder.path().join("ring");
    let job = Job::new("ring", "4x4x2".parse()?, |world| mix(world, Some(&checkpoint)));
    let schedule = Queue::new("bgl:rack".parse()?)?
        .fault("dead-midplane=R00-M0@330ms".parse()?)
        .job(job.retries(1))
        .run()?;
    for entry in schedule.log() {
        println!("{:>10}  {}", entry.at, entry.text);
    }

    let (first, checksum) = schedule.jobs()[0].outcome.clone()?.results()[0];
    println!("restart: from step {first} to checksum {checksum:016x}; undisturbed {expected:016x}");
    if first > 0 && checksum == expected { Ok(()) } else { Err(Error::program("no true restart")) }
}
