//! Broadcasts that the switches copy along a tree.

use std::sync::Arc;

use super::Fabric;
use crate::network::collectives::Members;
use crate::network::{
    Collectives, Ends, Join, Memory, Notice, Span, Team, Token, Transfer, Transport,
};
use crate::sim::{Instant, NodeId, WorldRank, hashed_random};

/// What a multicast's flow needs beyond another's.
#[derive(Debug)]
pub(super) struct Multicast {
    /// Its team and its sequence number.
    instance: (u32, u64),
    /// In rising order. A host's place here is its slot.
    hosts: Arc<[u32]>,
    /// By slot, the index of the packet that is next.
    expected: Vec<u32>,
    /// The ports of each switch; absent while a member is cut off.
    pub tree: Option<Vec<u8>>,
    /// How many reroutings came before the tree.
    reroutes: u64,
}

impl Multicast {
    /// Whether a packet is new to a host. After a change of cables, all members get it again.
    pub(super) fn accept(&mut self, host: u32, index: u32) -> bool {
        let slot = self.hosts.binary_search(&host).expect("only members take part");
        let expected = &mut self.expected[slot];
        let is_new = index == *expected;
        *expected += u32::from(is_new);
        is_new
    }
}

impl Collectives for Fabric {
    fn form_team(&mut self, ranks: &[WorldRank]) -> Team {
        // Two ranks gain nothing from a multicast.
        if ranks.len() <= 2 {
            return Team::default();
        }
        let [from, to] = [0, ranks.len() / 2].map(|index| self.layout.node(ranks[index]));
        Team {
            id: self.teams.form(Members::new(ranks, &self.layout), ()),
            offers: Team::MULTICAST | Team::BUFFERED,
            multicast: self.estimate(from, to),
            ..Team::default()
        }
    }

    fn leave_team(&mut self, team: u32) {
        self.teams.leave(team);
    }

    fn join(&mut self, mut at: Instant, join: Join, notices: &mut Vec<Notice>) {
        let Join { team, sequence, member, length, .. } = join;
        let node = self.layout.node(member);
        let mut joining = match self.teams.join(at, &join, node) {
            Ok(joining) => joining,
            Err(mismatch) => return notices.push(mismatch),
        };
        let copied = length <= self.config.host.eager_limit;
        let buffer = Span::of_buffer(hashed_random(team.into(), [length as u64]), length);
        let place = if copied { Memory::Library } else { Memory::Buffer(buffer.address) };
        if !copied {
            at += self.nics[node.index()].register(buffer, &self.config);
        }
        if joining.enter_broadcast(join, at, notices) {
            let hosts = joining.members.nodes.clone();
            self.totals.multicasts += 1;
            let transfer = Transfer {
                from: node,
                to: node,
                receiver: Default::default(),
                length,
                payload: None,
                urgent: false,
                report_sent: false,
                identity: hashed_random(team.into(), [sequence]),
                token: Token::default(),
            };
            let (tree, expected) = (self.routes.tree(&self.wiring, &hosts), vec![0; hosts.len()]);
            let (instance, reroutes) = ((team, sequence), self.totals.reroutes);
            let multicast = Box::new(Multicast { instance, hosts, expected, tree, reroutes });
            let ends = Ends { source: place, target: place, by_host: true };
            self.submit(at, &transfer, ends, copied, Some(multicast));
        } else if joining.instance.is_complete() {
            self.teams.close((team, sequence));
        }
    }
}

impl Fabric {
    /// Brings a multicast's tree up to date with the cables. Gives a member that is cut off.
    pub(super) fn update_tree(&mut self, flow: u32) -> Option<u32> {
        let from = self.flows[flow].from;
        let multicast = self.flows[flow].multicast.as_mut()?;
        if std::mem::replace(&mut multicast.reroutes, self.totals.reroutes) != self.totals.reroutes
        {
            multicast.tree = self.routes.tree(&self.wiring, &multicast.hosts);
        }
        let is_apart = |host: &u32| self.routes.side(*host) != self.routes.side(from);
        multicast.tree.is_none().then(|| multicast.hosts.iter().copied().find(is_apart))?
    }

    /// The last byte has come to a member, or has left the root.
    pub(super) fn multicast_reached(
        &mut self,
        flow: u32,
        host: u32,
        at: Instant,
        notices: &mut Vec<Notice>,
    ) {
        let multicast = self.flows[flow].multicast.as_ref().expect("the flow is a multicast");
        self.teams.deliver(multicast.instance, NodeId::new(host), at, notices);
    }
}
