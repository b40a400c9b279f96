//! Single links that turn noisy or slow.

use super::Torus;
use super::fast_forward::PeriodSearch;
use super::geometry::link_id;
use super::shard::Settings;
use crate::network::Noise;
use crate::sim::{Duration, Instant};

/// How a link that still carries packets has got worse. A dead link stops the run instead.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Degradation {
    /// A bit error rate.
    Noisy(f64),
    /// How many times as long a packet takes.
    Slow(f64),
}

/// What is wrong with one way of one link, from some time on.
#[derive(Clone, Copy, Debug)]
pub(super) struct LinkFault {
    /// Its [`link_id`].
    link: u64,
    since: Instant,
    effect: Degradation,
}

impl Torus {
    /// Degrades both ways of a link from `since` on. Call it before any packet, earliest first.
    pub(crate) fn degrade(
        &mut self,
        from: [u32; 3],
        direction: usize,
        since: Instant,
        effect: Degradation,
    ) {
        let Settings { geometry, faults, noise, seed, .. } = &mut self.settings;
        let near = geometry.node(from);
        let far = geometry.neighbour(near, direction);
        for (node, direction) in [(near, direction), (far, direction ^ 1)] {
            faults.push(LinkFault { link: link_id(node, direction), since, effect });
        }
        faults.sort_by_key(|fault| fault.link);
        // Only a torus with noise looks at each packet, so a healthy one pays nothing for faults.
        noise.get_or_insert(Noise::silent(*seed));
        self.search = PeriodSearch::new(false);
        self.settings.takes_shortcuts = false;
    }
}

impl Settings {
    /// A link's noise at `now`, and the time that it takes for a packet. Of two faults of one kind,
    /// the later counts.
    pub(super) fn condition(
        &self,
        link: u64,
        now: Instant,
        usual: (Noise, Duration),
    ) -> (Noise, Duration) {
        let first = self.faults.partition_point(|fault| fault.link < link);
        let faults = self.faults[first..].iter();
        let begun = faults.take_while(|fault| fault.link == link && fault.since <= now);
        begun.fold(usual, |(noise, time), fault| match fault.effect {
            Degradation::Noisy(rate) => (usual.0.at_least(rate), time),
            Degradation::Slow(factor) => {
                (noise, Duration::from_secs_f64(usual.1.as_secs_f64() * factor))
            }
        })
    }
}
