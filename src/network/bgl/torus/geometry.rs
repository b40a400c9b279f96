//! Coordinates, directions and minimal routes, packed as the routers' hot path needs them.

use crate::network::{Axis, node_at, xyz_of};

/// A link's direction: +x, -x, +y, -y, +z, -z are 0 to 5. So `d / 2` is the axis, and `d ^ 1`
/// the opposite direction.
pub(super) type Direction = usize;

/// The number of the link that leaves a node in a direction, as the topology numbers it.
#[inline]
pub(super) fn link_id(node: u32, direction: Direction) -> u64 {
    u64::from(node) * 6 + direction as u64
}

/// The next coordinate round a ring of that length.
#[inline]
pub(super) fn beside(coordinate: u32, length: u32, direction: Direction) -> u32 {
    let next = coordinate + if direction.is_multiple_of(2) { 1 } else { length - 1 };
    if next >= length { next - length } else { next }
}

/// The shape of a torus or mesh. Nodes are numbered with x fastest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    pub shape: [u32; 3],
    pub wraps: [bool; 3],
}

/// What is left of a packet's way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Route {
    /// Hops to go along each axis.
    pub hops: [u16; 3],
    /// Bit `d` is set while the packet has hops to go in direction `d`.
    pub hints: u8,
}

impl Route {
    /// `hops` in one direction.
    pub(super) fn line(direction: Direction, hops: u32) -> Self {
        let mut route = Self { hops: [0; 3], hints: 1 << direction };
        route.hops[direction / 2] = hops as u16;
        route
    }

    /// The hint bit of the direction that x, then y, then z takes next.
    #[inline]
    pub(super) fn ordered(self) -> u8 {
        self.hints & self.hints.wrapping_neg()
    }

    /// The hops to go, in all.
    #[inline]
    pub(super) fn length(self) -> u32 {
        self.hops.into_iter().map(u32::from).sum()
    }

    /// The axis with the most hops to go; the last, among equals.
    pub(super) fn longest_axis(self) -> usize {
        (0..3).max_by_key(|&axis| self.hops[axis]).unwrap_or(0)
    }

    #[inline]
    pub(super) fn step(&mut self, direction: Direction) {
        // All in one register: writing one count and then reading the route would stall.
        let [x, y, z] = self.hops.map(u64::from);
        let shift = 16 * (direction / 2);
        let hops = (x | y << 16 | z << 32) - (1 << shift);
        self.hops = [0, 16, 32].map(|shift| (hops >> shift) as u16);
        self.hints &= !(u8::from((hops >> shift) as u16 == 0) << direction);
    }
}

impl Geometry {
    pub(super) fn nodes(&self) -> u32 {
        self.shape.iter().product()
    }

    pub(super) fn place(&self, node: u32) -> [u32; 3] {
        xyz_of(node, self.shape)
    }

    pub(super) fn node(&self, place: [u32; 3]) -> u32 {
        node_at(place, self.shape)
    }

    /// The next node round the ring. On a mesh no route leaves by the links that wrap.
    pub(super) fn neighbour(&self, node: u32, direction: Direction) -> u32 {
        let mut place = self.place(node);
        place[direction / 2] = self.beside(place[direction / 2], direction);
        self.node(place)
    }

    /// The next coordinate round the ring.
    #[inline]
    pub(super) fn beside(&self, coordinate: u32, direction: Direction) -> u32 {
        beside(coordinate, self.shape[direction / 2], direction)
    }

    /// A shortest way, by the rules of the topology's [`Axis`].
    #[inline(always)]
    pub(super) fn route(&self, from: [u16; 3], to: [u16; 3]) -> Route {
        let mut route = Route::default();
        for axis in 0..3 {
            let (from, to) = (from[axis].into(), to[axis].into());
            let own = Axis { length: self.shape[axis], wraps: self.wraps[axis] };
            let (hops, down) = (own.distance(from, to), own.leads_down(from, to));
            route.hops[axis] = hops as u16;
            route.hints |= u8::from(hops != 0) << (2 * axis + usize::from(down));
        }
        route
    }

    /// The mean length of a route, roughly.
    pub(super) fn mean_hops(&self) -> u32 {
        (0..3).map(|axis| self.shape[axis] / if self.wraps[axis] { 4 } else { 3 }).sum()
    }
}
