//! A workload's floor: the page faults of its buffers, its own writes to them, and one copy of each
//! message, with nothing else. No simulator that moves the real data can take much less.

use std::hint::black_box;
use std::thread;

const PAGE: usize = 4096;

/// What each rank does with its memory.
#[derive(Clone, Copy)]
struct Traffic {
    /// The messages that it receives in one iteration, and the bytes of each.
    messages: usize,
    bytes: usize,
    iterations: usize,
    /// Whether the senders write their buffers in every iteration, or only before the first.
    rewrites: bool,
    /// Whether all receive from one sender.
    has_root: bool,
}

/// Does the floor's work for a program of `workloads/` and its arguments.
pub fn run(command: &str, ranks: usize, cores: usize) {
    let mut words = command.split(' ');
    let program = words.next().unwrap_or_default();
    let numbers: Vec<usize> = words.flat_map(str::parse).collect();
    let [.., bytes, iterations] = numbers[..] else { panic!("`{command}` has no sizes") };
    let plain = Traffic { messages: 1, bytes, iterations, rewrites: true, has_root: false };
    let traffic = match program {
        "pingpong" => return bounce(bytes, iterations),
        "allreduce" => Traffic { bytes: bytes * size_of::<f64>(), ..plain },
        "halo" => Traffic { messages: 6, ..plain },
        "bcast" => Traffic { has_root: true, ..plain },
        "alltoall" => Traffic { messages: ranks, rewrites: false, ..plain },
        _ => panic!("{program} has no floor"),
    };
    // The cores never wait for each other: each keeps to its own share of the ranks.
    thread::scope(|scope| {
        for _ in 0..cores {
            scope.spawn(|| exchange(traffic, ranks.div_ceil(cores)));
        }
    });
}

/// Each copy needs the one before, so one core does all.
fn bounce(bytes: usize, iterations: usize) {
    let (mut from, mut to) = (vec![0u8; bytes], vec![0u8; bytes]);
    for _ in 0..2 * iterations {
        from[0] = from[0].wrapping_add(1);
        to.copy_from_slice(black_box(&from));
        std::mem::swap(&mut from, &mut to);
    }
}

fn exchange(Traffic { messages, bytes, iterations, rewrites, has_root }: Traffic, ranks: usize) {
    // No two ranks share a page.
    let (length, senders) = (messages * bytes, if has_root { 1 } else { ranks });
    let stride = length.next_multiple_of(PAGE);
    let (mut sent, mut received) = (vec![0u8; senders * stride], vec![0u8; ranks * stride]);
    for iteration in 0..iterations {
        if rewrites || iteration == 0 {
            sent.chunks_mut(stride).for_each(|buffer| buffer[..length].fill(iteration as u8 | 1));
        }
        for (rank, buffer) in received.chunks_mut(stride).enumerate() {
            for (message, place) in buffer[..length].chunks_mut(bytes).enumerate() {
                let (sender, part) = ((rank + message + 1) % senders, rank % messages);
                place.copy_from_slice(&sent[sender * stride + part * bytes..][..bytes]);
            }
        }
        black_box((&mut sent, &mut received));
    }
}
