//! The packet model's events, and their order.

use crate::sim::{Calendar, Duration, Instant, WorldRank};

/// A queue's wheel then spans 4 us, which is more than a hop takes.
const BUCKET: Duration = Duration::from_picos(4096);
/// Marks a packed event as a link's. NICs and links have numbers of 31 bits.
const LINK: u64 = 1 << 63;

/// The events of one instant come in this order, and within a kind by their fields. That depends
/// on no slot or index of the host's.
#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    Start(Start),
    /// A NIC is free for its next packet.
    Nic {
        number: u32,
    },
    /// A link may be able to start a packet.
    Link {
        number: u32,
        slot: u32,
    },
}

/// A stream reaches its NIC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Start {
    pub sender: WorldRank,
    pub identity: u64,
    pub rail: u16,
    pub stream: u32,
}

/// Nearly all events are those of NICs and links. They are packed into integers, which sort fast.
pub(super) struct Events {
    starts: Calendar<Start>,
    packed: Calendar<u64>,
}

impl Events {
    pub(super) fn new() -> Self {
        Self { starts: Calendar::new(BUCKET), packed: Calendar::new(BUCKET) }
    }

    /// The time of the first event; [`Instant::NEVER`] if there is none.
    #[inline]
    pub(super) fn next(&self) -> Instant {
        self.starts.next().min(self.packed.next())
    }

    #[inline(always)]
    pub(super) fn push(&mut self, at: Instant, event: Event) {
        match event {
            Event::Start(start) => self.starts.push(at, start),
            Event::Nic { number } => self.packed.push(at, number.into()),
            Event::Link { number, slot } => {
                self.packed.push(at, LINK | u64::from(number) << 32 | u64::from(slot));
            }
        }
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Instant, Event)> {
        if self.starts.next() <= self.packed.next() {
            return self.starts.pop().map(|(at, start)| (at, Event::Start(start)));
        }
        let (at, packed) = self.packed.pop()?;
        let (high, low) = (((packed & !LINK) >> 32) as u32, packed as u32);
        let event = match packed & LINK {
            0 => Event::Nic { number: low },
            _ => Event::Link { number: high, slot: low },
        };
        Some((at, event))
    }
}
