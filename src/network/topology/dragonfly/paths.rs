//! The paths from leaf to leaf, which differ between the two dragonflies.

use super::Network;
use crate::network::topology::cables::hop;
use crate::network::topology::routing::{Choice, Hop, Port, Way};

impl Network {
    /// A minimal path has at most a local, a global and a local link. A detour crosses a third
    /// group, or within one group a third switch. A path takes the next virtual channel after each
    /// global link, and at that third switch.
    pub(super) fn plain_path(
        &self,
        [from, to]: [Port; 2],
        way: Way,
        choice: &mut Choice,
        path: &mut Vec<Hop>,
    ) {
        let ((mut group, mut switch), (last_group, last)) = (self.locate(from), self.locate(to));
        let address = self.nics.address(to, self.nodes_a_group);
        let local = |group: u32, [from, to]: [u32; 2], channel, choice: &mut Choice| {
            let first = self.nics.cables() + group * self.cables_a_group;
            let which = choice.pick(self.leaves.parallel, address);
            (from != to)
                .then(|| hop(first + self.leaves.cable(from, to, which), from > to, channel))
        };
        let mut channel = 0;
        if group != last_group {
            let via = match way {
                Way::Minimal => None,
                Way::Detour => choice.third(self.global.members, [group, last_group], address),
            };
            for next in via.into_iter().chain([last_group]) {
                let which = choice.pick(self.global.parallel, address);
                let gateway = self.gateway(group, next, which);
                path.extend(local(group, [switch, gateway], channel, choice));
                let cable = self.first_global + self.global.cable(group, next, which);
                path.push(hop(cable, group > next, channel));
                (group, switch, channel) = (next, self.gateway(next, group, which), channel + 1);
            }
        } else if way == Way::Detour
            && switch != last
            && let Some(via) = choice.third(self.leaves.members, [switch, last], address)
        {
            path.extend(local(group, [switch, via], 0, choice));
            (switch, channel) = (via, 1);
        }
        path.extend(local(group, [switch, last], channel, choice));
    }

    /// A minimal path goes up to a spine, over at most one global link, and down. A detour crosses
    /// a third group: at one spine if that has both global links, or else by way of a leaf. It
    /// takes the second virtual channel when it turns to leave that group.
    pub(super) fn plus_path(
        &self,
        [from, to]: [Port; 2],
        way: Way,
        choice: &mut Choice,
        path: &mut Vec<Hop>,
    ) {
        let ((mut group, leaf), (last_group, last)) = (self.locate(from), self.locate(to));
        let address = self.nics.address(to, self.neighbours);
        let local = |group: u32, leaf: u32, spine: u32, down, channel| {
            let first = self.nics.cables() + group * self.cables_a_group;
            hop(first + leaf * self.spines + spine, down, channel)
        };
        if group != last_group {
            let which = choice.pick(self.global.parallel, address);
            let global = |from: u32, to: u32, channel| {
                hop(self.first_global + self.global.cable(from, to, which), from > to, channel)
            };
            let via = match way {
                Way::Minimal => None,
                Way::Detour => choice.third(self.global.members, [group, last_group], from.node),
            };
            let spine = self.gateway(group, via.unwrap_or(last_group), which);
            path.push(local(group, leaf, spine, false, 0));
            let channel = u8::from(via.is_some());
            if let Some(via) = via {
                path.push(global(group, via, 0));
                let [entry, exit] = [group, last_group].map(|end| self.gateway(via, end, which));
                if entry != exit {
                    let leaf = choice.pick(self.leaves.members, address);
                    path.extend([
                        local(via, leaf, entry, true, 0),
                        local(via, leaf, exit, false, 1),
                    ]);
                }
                group = via;
            }
            path.push(global(group, last_group, channel));
            let spine = self.gateway(last_group, group, which);
            path.push(local(last_group, last, spine, true, channel));
        } else if leaf != last {
            let spine = choice.pick(self.spines, address);
            path.extend([local(group, leaf, spine, false, 0), local(group, last, spine, true, 0)]);
        }
    }
}
