//! The links of a point-to-point network, by number. Each way of a cable is one link.

/// How a network's links are numbered, and what they join.
#[derive(Clone, Debug)]
pub(crate) enum Links {
    /// Link `6 * n + d` leaves node `n` along +x, -x, +y, -y, +z or -z.
    Torus { shape: [u32; 3], wraps: [bool; 3] },
    /// Link `2 * c` goes from the first end of cable `c` to the second, and the next one back.
    /// Ends count the hosts first, then the switches.
    Switched { hosts: u32, switches: Vec<String>, cables: Vec<[u32; 2]> },
}

impl Links {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Torus { shape, .. } => 6 * shape.iter().product::<u32>() as usize,
            Self::Switched { cables, .. } => 2 * cables.len(),
        }
    }

    /// The node that a link belongs to; none if it joins two switches.
    pub(crate) fn node(&self, link: usize) -> Option<u32> {
        match self {
            Self::Torus { .. } => Some(link as u32 / 6),
            Self::Switched { hosts, cables, .. } => {
                cables[link / 2].into_iter().find(|end| end < hosts)
            }
        }
    }

    /// Such as `(1,2,3) to (2,2,3)`, or `h4 to s1`.
    pub(crate) fn name(&self, link: usize) -> String {
        let [from, to] = match self {
            Self::Torus { shape, .. } => {
                let (node, axis) = (link as u32 / 6, link % 6 / 2);
                let from =
                    [node % shape[0], node / shape[0] % shape[1], node / shape[0] / shape[1]];
                let mut to = from;
                to[axis] += if link.is_multiple_of(2) { 1 } else { shape[axis] - 1 };
                to[axis] %= shape[axis];
                [from, to].map(|[x, y, z]| format!("({x},{y},{z})"))
            }
            Self::Switched { hosts, switches, cables } => {
                [link % 2, 1 - link % 2].map(|end| cables[link / 2][end]).map(|end| {
                    let switch = end.checked_sub(*hosts);
                    switch.map_or_else(|| format!("h{end}"), |it| switches[it as usize].clone())
                })
            }
        };
        format!("{from} to {to}")
    }
}
