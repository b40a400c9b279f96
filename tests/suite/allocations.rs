//! Steady traffic takes no new memory from the host, on the whole way from one call to the other.

use crate::foreign::{Ran, build_with, command, source};

#[test]
fn a_steady_ping_pong_or_exchange_of_short_messages_allocates_nothing() {
    let Some(program) = build_with("steady.c", &["-O2", "-ldl"]) else { return };
    let counter = program.folder.path().join("counter.so");
    let mut compiler = command("cc");
    compiler.arg(source("process/count_allocations.c")).args(["-shared", "-fPIC", "-o"]);
    Ran::of(compiler.arg(&counter)).success();
    // One thread then runs both ranks and the event loop.
    let allocations = |flags: &str, args: [&str; 2]| -> u64 {
        let flags = format!("--machine bgl:2x2x2 -n 2 --carrier fibers --jobs 1 {flags}");
        let mut run = program.command(&flags, &args);
        Ran::of(run.env("LD_PRELOAD", &counter)).success().trim().parse().unwrap()
    };
    // The data is in the message's record, or in a copy beside that.
    for bytes in ["8", "200"] {
        for flags in ["", "--compute free", "--network flow"] {
            assert_eq!(allocations(flags, ["ping-pong", bytes]), 0, "{bytes} bytes, {flags}");
        }
        assert_eq!(allocations("--compute free", ["exchange", bytes]), 0, "{bytes} bytes");
    }
    assert!(allocations("", ["groups", "8"]) >= 1000);
}
