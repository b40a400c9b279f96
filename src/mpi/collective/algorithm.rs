//! The names of collectives and of their algorithms.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// A collective whose algorithm can be [forced](crate::Comm::force), in its blocking and its
/// non-blocking form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Collective {
    /// `barrier`, `any` and `all`.
    Barrier,
    /// `bcast`.
    Bcast,
    /// `reduce`.
    Reduce,
    /// `allreduce`.
    Allreduce,
    /// `scan` and `exscan`.
    Scan,
    /// `gather`.
    Gather,
    /// `gatherv`.
    Gatherv,
    /// `scatter`.
    Scatter,
    /// `scatterv`.
    Scatterv,
    /// `allgather` and `allgatherv`.
    Allgather,
    /// `alltoall`.
    Alltoall,
    /// `alltoallv`.
    Alltoallv,
    /// `reduce_scatter` and `reduce_scatterv`.
    ReduceScatter,
}

/// A way to carry out a collective. Its name, as a text, is in lower case with hyphens.
///
/// ```
/// use midplane::{Algorithm, Collective};
///
/// let algorithm: Algorithm = "recursive-doubling".parse()?;
/// assert!(Collective::Allreduce.algorithms().contains(&algorithm));
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// The barrier network. Blocking calls only.
    Wire,
    /// The tree network, which broadcasts and combines numbers as they pass.
    Tree,
    /// Multicast along the lines of the torus, after a barrier.
    Multicast,
    /// Each rank signals the ranks 1, 2, 4... places on.
    Dissemination,
    /// Messages along a binomial tree.
    Binomial,
    /// The root scatters pieces of its data, and the ranks gather them all.
    ScatterAllgather,
    /// Ranks swap all that they have over distances of 1, 2, 4...
    RecursiveDoubling,
    /// Ranks swap halves, quarters... until each has reduced one piece, then collect the pieces.
    Rabenseifner,
    /// Pieces pass from each rank to the next. A reduction must commute.
    Ring,
    /// Blocks travel in bundles over distances of 1, 2, 4...
    Bruck,
    /// Each block goes straight to its rank, several at a time.
    Direct,
}

impl Collective {
    /// Every collective.
    pub const ALL: &[Self] = &[
        Self::Barrier,
        Self::Bcast,
        Self::Reduce,
        Self::Allreduce,
        Self::Scan,
        Self::Gather,
        Self::Gatherv,
        Self::Scatter,
        Self::Scatterv,
        Self::Allgather,
        Self::Alltoall,
        Self::Alltoallv,
        Self::ReduceScatter,
    ];

    /// The algorithms that this collective has, those in hardware first.
    #[inline]
    pub fn algorithms(self) -> &'static [Algorithm] {
        use Algorithm::*;
        match self {
            Self::Barrier => &[Wire, Tree, Dissemination],
            Self::Bcast => &[Tree, Multicast, Binomial, ScatterAllgather],
            Self::Reduce | Self::ReduceScatter => &[Tree, Binomial, Rabenseifner, Ring],
            Self::Allreduce => &[Tree, RecursiveDoubling, Binomial, Rabenseifner, Ring],
            Self::Scan => &[RecursiveDoubling],
            Self::Gather | Self::Scatter => &[Binomial, Direct],
            Self::Allgather => &[Tree, Bruck, Ring, Direct],
            Self::Alltoall => &[Direct, Bruck],
            Self::Gatherv | Self::Scatterv | Self::Alltoallv => &[Direct],
        }
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Barrier => "barrier",
            Self::Bcast => "bcast",
            Self::Reduce => "reduce",
            Self::Allreduce => "allreduce",
            Self::Scan => "scan",
            Self::Gather => "gather",
            Self::Gatherv => "gatherv",
            Self::Scatter => "scatter",
            Self::Scatterv => "scatterv",
            Self::Allgather => "allgather",
            Self::Alltoall => "alltoall",
            Self::Alltoallv => "alltoallv",
            Self::ReduceScatter => "reduce_scatter",
        })
    }
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: &[Self] = &[
        Self::Wire,
        Self::Tree,
        Self::Multicast,
        Self::Dissemination,
        Self::Binomial,
        Self::ScatterAllgather,
        Self::RecursiveDoubling,
        Self::Rabenseifner,
        Self::Ring,
        Self::Bruck,
        Self::Direct,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Wire => "wire",
            Self::Tree => "tree",
            Self::Multicast => "multicast",
            Self::Dissemination => "dissemination",
            Self::Binomial => "binomial",
            Self::ScatterAllgather => "scatter-allgather",
            Self::RecursiveDoubling => "recursive-doubling",
            Self::Rabenseifner => "rabenseifner",
            Self::Ring => "ring",
            Self::Bruck => "bruck",
            Self::Direct => "direct",
        }
    }

    /// The names, for a message.
    pub(super) fn list(algorithms: &[Self]) -> String {
        algorithms.iter().map(|algorithm| algorithm.name()).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Algorithm {
    type Err = Error;

    /// Letter case, hyphens, underscores and spaces do not count.
    fn from_str(text: &str) -> Result<Self> {
        let letters = |name: &str| name.trim().replace(['-', '_', ' '], "").to_ascii_lowercase();
        let wanted = letters(text);
        Self::ALL.iter().copied().find(|known| letters(known.name()) == wanted).ok_or_else(|| {
            let known = Self::list(Self::ALL);
            Error::Config(format!("there is no algorithm {text:?}; choose from {known}"))
        })
    }
}
