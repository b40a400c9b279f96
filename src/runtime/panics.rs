//! Turning a rank's panic into the run's error.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::protocol::Stop;

thread_local! {
    /// How many ranks have started on this thread, and not ended.
    static RANKS: Cell<usize> = const { Cell::new(0) };
    /// Where the last panic on this thread happened.
    static PLACE: Cell<Option<String>> = const { Cell::new(None) };
}

/// How a rank's code ended, if it did not return.
pub(super) enum Unwound {
    /// The run was over.
    Stopped,
    Panicked(String),
}

/// Runs a rank's code. Its panic is not printed, since thousands of ranks often fail alike and
/// the run's error has the first. With `RUST_BACKTRACE` set, all are printed as usual.
pub(super) fn contain<T>(rank: impl FnOnce() -> T) -> Result<T, Unwound> {
    static HOOK: Once = Once::new();
    if cfg!(panic = "unwind") {
        HOOK.call_once(install_hook);
    }
    RANKS.set(RANKS.get() + 1);
    let result = panic::catch_unwind(AssertUnwindSafe(rank));
    RANKS.set(RANKS.get() - 1);
    result.map_err(|payload| match PLACE.take() {
        _ if payload.is::<Stop>() => Unwound::Stopped,
        Some(place) => Unwound::Panicked(format!("{} ({place})", message(&*payload))),
        None => Unwound::Panicked(message(&*payload).to_owned()),
    })
}

fn install_hook() {
    let previous = panic::take_hook();
    let verbose = std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
    panic::set_hook(Box::new(move |info| {
        let in_rank = RANKS.get() > 0;
        if in_rank {
            PLACE.set(info.location().map(ToString::to_string));
        }
        if verbose || !in_rank {
            previous(info);
        }
    }));
}

fn message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic without a message")
}
