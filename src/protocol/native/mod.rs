//! A real MPI in place of the exchange and the emulated machine, for a process that is one rank.
//!
//! The rank's [`Endpoint`](super::Endpoint) and its mail stay as they are. Where it would hand the
//! mail to the exchange, a [`Port`] carries out its commands and brings in what has come. So all
//! that is built on an endpoint works unchanged.
//!
//! Most communicators also have a [`Channel`]: a real communicator, on which a message is just its
//! data and its tag. A rank that nobody can be waiting on makes blocking calls straight on that.

mod board;
mod channel;
mod collectives;
mod frame;
mod library;
mod port;
mod regions;
mod wire;

pub(crate) use channel::Channel;
pub(crate) use collectives::Reduction;
pub(crate) use library::{Session, abort, is_launched};
pub(crate) use port::Port;
pub(crate) use regions::COMMON_SERVICE;
pub(crate) use wire::{Communicator, Label};

use super::{ElementType, Header};

impl Header {
    /// Stands for the type of a message that has come from a real MPI, which does not carry one.
    pub(crate) const UNTYPED: &ElementType = &ElementType {
        size: usize::MAX,
        name: || "bytes of another type",
        ..*ElementType::of::<()>()
    };

    /// A message without a type takes that of the receive, if its length allows.
    #[inline]
    pub(super) fn typed_by(self, receive: &Self) -> Self {
        match self.element.size == Self::UNTYPED.size
            && self.length.is_multiple_of(receive.element.size)
        {
            true => Self { element: receive.element, ..self },
            false => self,
        }
    }
}
