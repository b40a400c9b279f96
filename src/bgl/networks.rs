//! The three networks as one fabric.

use super::Config;
use crate::engine::Instant;
use crate::fabric::{Fabric, Join, Layout, Noise, Notice, Team, Transfer};
use crate::observe::Counters;

pub(crate) struct Networks;

impl Networks {
    pub(crate) const HOST_BYTES_A_NODE: usize = 1200;

    pub(crate) fn new(_: &Layout, _: &Config, _: u64, _: Option<Noise>, _: bool) -> Self {
        Self
    }
}

impl Fabric for Networks {
    fn send(&mut self, _: Instant, _: Transfer, _: &mut Vec<Notice>) {
        unimplemented!("the torus is not connected")
    }
    fn reads_payload(&self) -> bool {
        false
    }
    fn due(&self) -> Instant {
        Instant::NEVER
    }
    fn advance(&mut self, _: Instant, _: &mut Vec<Notice>) {}
    fn form_team(&mut self, _: &[u32]) -> Team {
        Team::default()
    }
    fn leave_team(&mut self, _: u32) {}
    fn join(&mut self, _: Instant, _: Join, _: &mut Vec<Notice>) {}
    fn backlog(&self) -> usize {
        0
    }
    fn count(&self, _: &mut Counters) {}
}
