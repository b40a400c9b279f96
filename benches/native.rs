//! Ping-pong and allreduce on MPICH, beside the same calls from C.
//!
//! The C twin is loaded into the same two ranks, and the two take short turns on one buffer. So
//! both meet the same cores, memory and noise, and a ratio is the median over pairs of turns.

#![allow(unsafe_code, reason = "calling the C twin")]

#[allow(dead_code, reason = "this benchmark times no whole process")]
mod support;

use std::ffi::{CString, c_int, c_void};
use std::process::{Command, ExitCode};
use std::time::Instant;

use midplane::{Comm, Op};
use support::{Arguments, Result, at_most, median};

const USAGE: &str = "usage: cargo bench --features native --bench native -- [--runs N] [WORD...]";
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/native.c");
const LIBRARY: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/native-twin.so");

const SIZES: [usize; 4] = [8, 1 << 10, 64 << 10, 1 << 20];
const TURN_SECONDS: f64 = 0.002;
/// How long the turns of one row go on, for each of `--runs`.
const ROW_SECONDS: f64 = 1.0;
const TARGET: f64 = 1.05;

type Ours = fn(&Comm, &mut [f64], c_int) -> midplane::Result<()>;
type Twin = unsafe extern "C" fn(*mut u8, c_int, c_int);

fn main() -> ExitCode {
    support::main(
        USAGE,
        |arguments| if midplane::is_native() { measure(arguments) } else { start() },
    )
}

fn start() -> Result<()> {
    let run = |command: &mut Command| -> Result<()> {
        let name = command.get_program().display().to_string();
        let status = command.status().map_err(|error| format!("{name}: {error}; install MPICH"))?;
        status.success().then_some(()).ok_or_else(|| format!("{name} ended with {status}").into())
    };
    run(Command::new("mpicc.mpich").args(["-O2", "-shared", "-fPIC", SOURCE, "-o", LIBRARY]))?;
    println!("{}", support::host());
    let columns = ["call", "bytes", "C, us", "midplane, us", "ratio", "target"];
    support::table("On two ranks of MPICH", &columns);
    let mut mpirun = Command::new("mpirun.mpich");
    mpirun.args(["-n", "2", "-bind-to", "hwthread"]).env_remove("MIDPLANE_NATIVE");
    run(mpirun.arg(std::env::current_exe()?).args(std::env::args().skip(1)))
}

fn measure(arguments: &Arguments) -> Result<()> {
    // A round of ping-pong is two messages.
    let calls: [(&str, Ours, f64); 2] =
        [("pingpong", pingpong, 2.0), ("allreduce", allreduce, 1.0)];
    midplane::launch(|world| {
        for (name, ours, steps) in calls {
            for bytes in
                SIZES.into_iter().filter(|bytes| arguments.selects(&format!("{name} {bytes}")))
            {
                let pairs = compare(world, ours, twin(name)?, bytes, arguments.runs)?;
                let [c, rust] =
                    [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side])) / steps * 1e6);
                let ratio = median(pairs.iter().map(|[c, rust]| rust / c));
                if world.rank() == 0 {
                    let verdict = at_most(ratio, TARGET);
                    println!("| {name} | {bytes} | {c:.3} | {rust:.3} | {ratio:.3} | {verdict} |");
                }
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// The seconds of a round from C and from Rust, for each pair of turns.
fn compare(
    world: &Comm,
    ours: Ours,
    twin: Twin,
    bytes: usize,
    runs: usize,
) -> midplane::Result<Vec<[f64; 2]>> {
    let mut data = vec![0.0; bytes / 8];
    let mut turn = |is_ours: bool, count: c_int| {
        data[0] = 0.0;
        world.barrier()?;
        let start = Instant::now();
        if is_ours {
            ours(world, &mut data, count)?;
        } else {
            // SAFETY: the twin uses that many bytes, which are aligned for doubles.
            unsafe { twin(data.as_mut_ptr().cast(), bytes as c_int, count) };
        }
        Ok::<_, midplane::Error>((
            start.elapsed().as_secs_f64() / f64::from(count),
            data[0].to_bits(),
        ))
    };
    let (mut pairs, mut count, start) = (Vec::new(), 1, Instant::now());
    while count > 0 {
        let ours_first = pairs.len() % 2 == 0;
        let (first, second) = (turn(ours_first, count)?, turn(!ours_first, count)?);
        assert_eq!(first.1, second.1, "Rust and C have different results");
        pairs.push(if ours_first { [second.0, first.0] } else { [first.0, second.0] });
        let goes_on = start.elapsed().as_secs_f64() < ROW_SECONDS * runs as f64;
        let fits = (TURN_SECONDS / median(pairs.iter().map(|pair| pair[0]))).ceil() as c_int;
        let mut next = [if goes_on { fits } else { 0 }];
        world.bcast(&mut next, 0)?;
        [count] = next;
    }
    Ok(pairs)
}

fn pingpong(world: &Comm, data: &mut [f64], count: c_int) -> midplane::Result<()> {
    let (data, rank): (&mut [u8], _) = (midplane::bytemuck::cast_slice_mut(data), world.rank());
    for _ in 0..count {
        if rank == 1 {
            world.recv(data, 0, 0)?;
        }
        data[0] = data[0].wrapping_add(1);
        world.send(data, 1 - rank, 0)?;
        if rank == 0 {
            world.recv(data, 1, 0)?;
        }
    }
    Ok(())
}

fn allreduce(world: &Comm, data: &mut [f64], count: c_int) -> midplane::Result<()> {
    for round in 0..count {
        data[0] = round.into();
        world.allreduce(data, Op::Sum)?;
    }
    Ok(())
}

fn twin(name: &str) -> midplane::Result<Twin> {
    let [library, symbol] = [LIBRARY, name].map(|text| CString::new(text).expect("it has no NUL"));
    // SAFETY: the library is built from `native.c`, whose functions all have this type.
    let twin = unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        std::mem::transmute::<*mut c_void, Option<Twin>>(libc::dlsym(library, symbol.as_ptr()))
    };
    twin.ok_or_else(|| midplane::Error::program(format!("cannot load {name} from {LIBRARY}")))
}
