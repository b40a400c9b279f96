//! The nets on `hybrid:host` beside OpenBLAS, and how scheduling grows with the tasks.
//!
//! OpenBLAS is loaded at run time by a child process, so nothing is linked against it, and its
//! idle threads cannot spin while midplane is timed.

#[allow(dead_code, reason = "this benchmark times calls, not whole processes")]
mod support;

use std::ffi::{CStr, c_char, c_void};
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, ptr};

use midplane::Machine;
use midplane::hybrid::{Blocks, Dense, Matrix, Method, Node, Real};
use support::{Arguments, Result, at_least, median};

const USAGE: &str = "usage: cargo bench --bench dense -- [--runs N] [--alone] [WORD...]
A measurement runs if its name, such as `cholesky f32` or `scheduling`, holds every WORD.
--alone leaves OpenBLAS out. Otherwise install it: apt-get install libopenblas0-pthread";

const N: usize = 4096;
const METHODS: [Method; 4] = [Method::Gemm, Method::Cholesky, Method::Lu, Method::Qr];
/// Makes this program the child that times OpenBLAS, on a method, a precision and a size.
const CHILD: &str = "--openblas";

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    let [first, method, precision, n] = &words[..] else { return support::main(USAGE, compare) };
    let method = METHODS.into_iter().find(|known| known.to_string() == *method);
    let (true, Some(method), Ok(n)) = (first == CHILD, method, n.parse()) else {
        return support::main(USAGE, compare);
    };
    match if precision == "f32" { openblas::<f32>(method, n) } else { openblas::<f64>(method, n) } {
        Ok((kernel, seconds)) => println!("{kernel} {seconds}"),
        Err(error) => eprintln!("{error}"),
    }
    ExitCode::SUCCESS
}

fn problem(method: Method, n: usize) -> Dense {
    match method {
        Method::Gemm => Dense::gemm(n, n, n),
        Method::Cholesky => Dense::cholesky(n),
        Method::Lu => Dense::lu(n, n),
        _ => Dense::qr(n, n),
    }
}

fn compare(arguments: &Arguments) -> Result<()> {
    println!("{}", support::host());
    let node = "hybrid:host".parse::<Machine>()?.node()?;
    let kernel = if arguments.alone { None } else { Some(best_kernel()?) };
    let title = format!(
        "n = {N} on {} threads, in GFLOPS: the fastest of {} calls",
        node.cores(),
        2 * arguments.runs
    );
    let columns =
        ["", "blocks", "midplane", "OpenBLAS", "ratio", "whole call", "residual", "target"];
    support::table(&title, &columns);
    for method in METHODS {
        row::<f32>(arguments, &node, method, kernel)?;
        row::<f64>(arguments, &node, method, kernel)?;
    }
    println!(
        "\nmidplane's rate is for the net's run, on matrices that are held as blocks. \"Whole call\" \
         is the ratio for `Dense::solve`, which also checks the input, copies it into blocks, and \
         copies the result back and checks that. OpenBLAS works in place."
    );
    if arguments.selects("scheduling") { scheduling(arguments.runs) } else { Ok(()) }
}

fn row<T: Real>(
    arguments: &Arguments,
    node: &Node,
    method: Method,
    kernel: Option<&str>,
) -> Result<()> {
    let precision = std::any::type_name::<T>();
    let name = format!("{method} {precision}");
    if !arguments.selects(&name) {
        return Ok(());
    }
    let dense = problem(method, N);
    let inputs = dense.seeded::<T>(1)?;
    let residual = dense.solve(node, &inputs)?.residual(&inputs)?;
    if residual.is_nan() || residual >= 30.0 {
        return Err(format!("{name} has a residual of {residual}").into());
    }
    let (mut nets, mut calls, mut peers) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..arguments.runs {
        // Twice, as the child calls OpenBLAS twice.
        for _ in 0..2 {
            let start = Instant::now();
            let solution = dense.solve(node, &inputs)?;
            calls.push(start.elapsed().as_secs_f64());
            nets.push(solution.report().elapsed().as_secs_f64());
        }
        peers.extend(kernel.map(|it| peer(it, method, precision, N)).transpose()?.map(|it| it.1));
    }
    let Blocks::Count(blocks) = dense.choose::<T>(node)? else { unreachable!("it is a count") };
    let (net, call, rate) = (fastest(nets), fastest(calls), |time: f64| dense.flops() / time / 1e9);
    print!("| {name} | {blocks} | {:.1} | ", rate(net));
    if peers.is_empty() {
        println!("| | | {residual:.1e} | |");
        return Ok(());
    }
    let peer = fastest(peers);
    let has_target = matches!(method, Method::Gemm | Method::Cholesky);
    let target = if has_target { at_least(peer / net, 0.9) } else { "none".into() };
    println!(
        "{:.1} | {:.2} | {:.2} | {residual:.1e} | {target} |",
        rate(peer),
        peer / net,
        peer / call
    );
    Ok(())
}

/// On a shared host, neighbours slow vector arithmetic by up to half, for seconds at a time. That
/// only ever adds time, so the least is steadier than the median.
fn fastest(times: Vec<f64>) -> f64 {
    times.into_iter().fold(f64::INFINITY, f64::min)
}

/// An old OpenBLAS may not know a new processor, so this tries each kernel that can run here.
fn best_kernel() -> Result<&'static str> {
    let flags = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let kernels = [("", ""), ("Haswell", " avx2"), ("Zen", " avx2"), ("SkylakeX", " avx512vl")];
    let mut tried = Vec::new();
    for (kernel, _) in kernels.into_iter().filter(|(_, flag)| flags.contains(flag)) {
        let (name, seconds) = peer(kernel, Method::Gemm, "f32", N / 2)?;
        tried.push((seconds, kernel, name));
    }
    tried.sort_by(|a, b| a.0.total_cmp(&b.0));
    let chosen = |kernel: &str| if kernel.is_empty() { " (its own choice)" } else { "" };
    let listed = tried
        .iter()
        .map(|(seconds, kernel, name)| format!("{name}{} {:.0} ms", chosen(kernel), seconds * 1e3));
    let listed = listed.collect::<Vec<_>>().join(", ");
    println!("\nOpenBLAS's kernels on sgemm at n = {}: {listed}. The first is used.", N / 2);
    Ok(tried[0].1)
}

/// Times OpenBLAS in a child. Gives the name of the kernel that it used, and the seconds.
fn peer(kernel: &str, method: Method, precision: &str, n: usize) -> Result<(String, f64)> {
    let mut child = Command::new(env::current_exe()?);
    child.args([CHILD, &method.to_string(), precision, &n.to_string()]);
    child.env_remove("OPENBLAS_L2_SIZE").env_remove("OPENBLAS_CORETYPE");
    child.env("OPENBLAS_NUM_THREADS", support::cores().to_string());
    child.envs((!kernel.is_empty()).then_some(("OPENBLAS_CORETYPE", kernel)));
    let output = child.output()?;
    match String::from_utf8(output.stdout)?.trim().rsplit_once(' ') {
        Some((name, seconds)) => Ok((name.into(), seconds.parse()?)),
        None => Err(format!("{}{USAGE}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

/// The child's work: the faster of two calls, so that starting threads does not count.
#[allow(unsafe_code, reason = "it calls a C library")]
fn openblas<T: Real>(method: Method, n: usize) -> Result<(String, f64)> {
    // SAFETY: the name ends with a zero, and loading OpenBLAS only starts its own threads.
    let library = unsafe { libc::dlopen(c"libopenblas.so.0".as_ptr(), libc::RTLD_NOW) };
    let find = |name: &str| -> Result<*mut c_void> {
        let symbol = std::ffi::CString::new(name)?;
        // SAFETY: the handle is open, and the name ends with a zero.
        let found = (!library.is_null()).then(|| unsafe { libc::dlsym(library, symbol.as_ptr()) });
        found.filter(|it| !it.is_null()).ok_or_else(|| format!("no OpenBLAS with {name}").into())
    };
    let letter = if size_of::<T>() == size_of::<f32>() { 's' } else { 'd' };
    let routine = match method {
        Method::Gemm => "gemm",
        Method::Cholesky => "potrf",
        Method::Lu => "getrf",
        _ => "geqrf",
    };
    let (routine, core) = (find(&format!("{letter}{routine}_"))?, find("openblas_get_corename")?);

    let inputs = problem(method, n).seeded::<T>(1)?;
    let (side, room, one, zero) = (n as i32, 256 * n as i32, T::from_f64(1.0), T::zeroed());
    let (mut pivots, mut tau, mut work) = (vec![0i32; n], vec![zero; n], vec![zero; room as usize]);
    let mut fastest = f64::INFINITY;
    for _ in 0..2 {
        let (mut result, mut info): (Matrix<T>, i32) = (inputs[0].clone(), 0);
        type P = *const c_void;
        let (n, room): (P, P) = (ptr::from_ref(&side).cast(), ptr::from_ref(&room).cast());
        let (one, zero): (P, P) = (ptr::from_ref(&one).cast(), ptr::from_ref(&zero).cast());
        let (plain, lower): (P, P) = (c"N".as_ptr().cast(), c"L".as_ptr().cast());
        let (c, status): (P, P) =
            (result.as_mut_slice().as_mut_ptr().cast(), (&raw mut info).cast());
        let input = |at: usize| -> P { inputs[at].as_slice().as_ptr().cast() };
        let start = Instant::now();
        // SAFETY: these are the Fortran signatures, in which every argument is a pointer. Each
        // array has the length that its routine documents, and outlives the call.
        unsafe {
            use std::mem::transmute as cast;
            type Gemm = extern "C" fn(P, P, P, P, P, P, P, P, P, P, P, P, P);
            type Potrf = extern "C" fn(P, P, P, P, P);
            type Getrf = extern "C" fn(P, P, P, P, P, P);
            type Geqrf = extern "C" fn(P, P, P, P, P, P, P, P);
            let (pivots, tau, work) =
                (pivots.as_mut_ptr().cast(), tau.as_mut_ptr().cast(), work.as_mut_ptr().cast());
            match method {
                Method::Gemm => cast::<P, Gemm>(routine)(
                    plain,
                    plain,
                    n,
                    n,
                    n,
                    one,
                    input(0),
                    n,
                    input(1),
                    n,
                    zero,
                    c,
                    n,
                ),
                Method::Cholesky => cast::<P, Potrf>(routine)(lower, n, c, n, status),
                Method::Lu => cast::<P, Getrf>(routine)(n, n, c, n, pivots, status),
                _ => cast::<P, Geqrf>(routine)(n, n, c, n, tau, work, room, status),
            }
        }
        fastest = fastest.min(start.elapsed().as_secs_f64());
        if info != 0 {
            return Err(format!("OpenBLAS's {method} failed with info = {info}").into());
        }
    }
    // SAFETY: the function takes nothing, and gives a static string that ends with a zero.
    let name = unsafe {
        CStr::from_ptr(std::mem::transmute::<*mut c_void, extern "C" fn() -> *const c_char>(core)())
    };
    Ok((name.to_string_lossy().into(), fastest))
}

/// Unfolding, checking and emulating, without arithmetic.
fn scheduling(runs: usize) -> Result<()> {
    let node = "hybrid:cores=6,gpus=2".parse::<Machine>()?.node()?;
    support::table(
        "Scheduling Cholesky at n = 24,000",
        &["blocks", "tasks", "host ms", "us a task"],
    );
    for blocks in [25, 50, 100, 200] {
        let (dense, mut tasks) = (Dense::cholesky(24_000).blocks(Blocks::Count(blocks)), 0);
        let times = (0..runs).map(|_| {
            let start = Instant::now();
            tasks = dense.time::<f32>(&node)?.counters().get("tasks");
            Ok(start.elapsed().as_secs_f64())
        });
        let time = median(times.collect::<Result<Vec<_>>>()?);
        println!("| {blocks} | {tasks} | {:.1} | {:.2} |", time * 1e3, time * 1e6 / tasks as f64);
    }
    Ok(())
}
