//! Function shipping: file calls and printing, on their way to the file server and back.
//!
//! A call takes effect in the event in which it reaches the server. So real files and streams
//! change in order of virtual time, however far ranks have run ahead on the host.

mod call;
mod descriptors;
mod server;

use std::io;

pub(crate) use call::FileCall;
pub(super) use call::IoCall;
#[cfg(feature = "cli")]
pub(crate) use call::NameCall;
pub use descriptors::Access;
pub(crate) use descriptors::Sink;
pub(super) use server::FileServer;

use super::context::Context;
use super::engine::Work;
use super::event::Phase;
use super::frame::MessageId;
use super::state::Command;
use crate::error::Error;
use crate::network::{IoDirection, IoRequest};
use crate::sim::{Instant, RequestId, hashed_random};

/// The bytes that say what a call is, or how it went (assumed).
const HEADER: usize = 32;

/// A piece of a call sets out, or reaches the server.
#[cold]
pub(super) fn advance(cx: &mut Context<'_>, now: Instant, mut call: Box<IoCall>) {
    let piece = cx.shared.fabric.network.io().map_or(usize::MAX, |path| path.request_limit());
    if !std::mem::replace(&mut call.at_server, true) {
        match carry(cx, now, IoDirection::ToServer, call.outward(piece)) {
            Some(at) => return resume_at(cx, at, call),
            None if call.call.needs_no_path() => {}
            None => {
                let problem = "this machine has no I/O nodes; run on one that has, or use \
                               `std::fs`, which takes no virtual time";
                let error = io::Error::new(io::ErrorKind::Unsupported, problem);
                return answer(cx, now, call.request, Err(error));
            }
        }
    }
    let served = cx.shared.files.serve(&mut call, piece);
    let back = served.as_ref().map_or(0, |&(bytes, _)| bytes);
    let at = carry(cx, now, IoDirection::ToClient, back).unwrap_or(now);
    if matches!(served, Ok((_, false))) {
        call.at_server = false;
        return resume_at(cx, at, call);
    }
    answer(cx, at, call.request, served.map(|_| call.answer));
}

/// When `bytes` that set out now are at the other end, if the machine has a path to a file server.
fn carry(
    cx: &mut Context<'_>,
    now: Instant,
    direction: IoDirection,
    bytes: usize,
) -> Option<Instant> {
    let identity = hashed_random(now.as_picos(), [cx.rank.into()]);
    let request = IoRequest { node: cx.node(), direction, length: HEADER + bytes, identity };
    Some(cx.shared.fabric.network.io()?.carry(now, request))
}

fn resume_at(cx: &mut Context<'_>, at: Instant, call: Box<IoCall>) {
    cx.schedule(at, Phase::Service, MessageId::new(cx.rank, 0), Work::Command(Command::Io(call)));
}

fn answer(cx: &mut Context<'_>, at: Instant, to: Option<RequestId>, result: io::Result<Vec<u8>>) {
    if let Some(request) = to {
        let length = result.as_ref().map_or(0, Vec::len) as u64;
        cx.digest(0, [cx.rank.into(), length, at.as_picos()]);
        cx.state.set_result(request, result.map(Into::into).map_err(file_error));
        cx.complete(request, at);
    }
}

fn file_error(error: io::Error) -> Error {
    Error::File { kind: error.kind(), message: error.to_string() }
}
