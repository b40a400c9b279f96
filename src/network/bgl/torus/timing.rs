//! The torus's parameters, as the durations that a hop needs.

use super::packet::{CHUNK, FULL, PAYLOAD, TRAILER};
use super::router::INJECTION;
use crate::network::bgl::TorusConfig;
use crate::sim::{Duration, Instant};

const RECEPTION_QUEUES: u64 = 14;
/// In full packets; assumed.
const MAX_WAIT: u64 = 16;

/// One duration for each size of packet, by its chunks.
type BySize = [Duration; 16];

#[derive(Clone, Debug)]
pub(super) struct Timing {
    pub hop: Duration,
    pub injection: Duration,
    pub write: Duration,
    pub read: Duration,
    /// How far the processor may fall behind before the reception queues, taken as one pool, are
    /// full. Packets then wait in the network.
    pub backlog: Duration,
    /// The longest that a new packet gives way to those in the network.
    pub max_wait: Duration,
    on_wire: BySize,
    to_drain: BySize,
    to_check: BySize,
}

impl Timing {
    pub(super) fn new(config: &TorusConfig) -> Self {
        let with = |more: usize| -> BySize {
            std::array::from_fn(|chunks| config.link.time((chunks * CHUNK + more) as u64))
        };
        let slots = RECEPTION_QUEUES * u64::from(config.queue_bytes) / (FULL as u64 * CHUNK as u64);
        Self {
            hop: config.hop,
            injection: config.injection,
            write: config.packet_write,
            read: config.packet_read,
            backlog: config.packet_read * slots,
            max_wait: with(config.wire_overhead as usize)[usize::from(FULL)] * MAX_WAIT,
            on_wire: with(config.wire_overhead as usize),
            to_drain: with(0),
            to_check: with(TRAILER),
        }
    }

    /// How long a packet keeps a link, or a queue's reader, busy.
    #[inline]
    pub(super) fn on_wire(&self, chunks: u8) -> Duration {
        self.on_wire[usize::from(chunks) % 16]
    }

    /// From a packet's first byte leaving a buffer to its last.
    #[inline]
    pub(super) fn to_drain(&self, chunks: u8) -> Duration {
        self.to_drain[usize::from(chunks) % 16]
    }

    /// From a packet's first byte to the end of its CRC.
    #[inline]
    pub(super) fn to_check(&self, chunks: u8) -> Duration {
        self.to_check[usize::from(chunks) % 16]
    }

    /// From a full packet's start on a link until its tokens are back, if it goes straight on.
    #[inline]
    pub(super) fn token_round_trip(&self) -> Duration {
        self.hop + self.to_drain(FULL)
    }

    /// When the links and queues of a packet that has been `read` by then are free again.
    #[inline]
    pub(super) fn quiet_after(&self, read: Instant) -> Instant {
        read + self.on_wire(0)
    }

    /// How far a processor may lag while trains start or end at its node. `None` if there can be
    /// no trains, because channels of so many `tokens`, or the processor, could hold up their packets.
    pub(super) fn train_backlog(&self, tokens: i16) -> Option<Duration> {
        let period = self.on_wire(FULL);
        // Besides that lag there may be a packet of each link's train, each way, and what all
        // queues and links bring in the window before the trains end.
        let trains = (self.read + self.write) * 6;
        let most_added = trains + self.read * INJECTION as u64 + self.write * 6;
        // On a bubble channel a packet needs room for two, beside the one before it.
        let is_steady = self.token_round_trip() <= period * 2 && tokens >= 3 * i16::from(FULL);
        (is_steady && trains <= period && most_added <= self.backlog)
            .then(|| self.backlog - most_added)
    }

    pub(super) fn picos_a_byte(&self) -> f64 {
        self.on_wire(FULL).as_picos() as f64 / PAYLOAD as f64
    }

    /// The least time in which what one router does can matter to another.
    pub(super) fn window(&self) -> Duration {
        let gaps = (1..=FULL).map(|chunks| self.on_wire(chunks) - self.to_drain(chunks));
        gaps.chain([self.hop, self.injection, self.to_drain(1)]).min().unwrap_or_default()
    }
}
