//! The rows that the emulation is known to miss.
//!
//! A listed row is still shown as a miss and still counts in the median. Listing it only keeps it
//! from failing the command. When a better model meets a row, take the row off the list.

/// Rows that miss for one reason.
pub struct KnownMiss {
    rows: &'static [&'static str],
    /// `None` if nobody has found it. A cause that is not proved says "probably".
    pub cause: Option<&'static str>,
}

const KNOWN_MISSES: &[KnownMiss] = &[
    KnownMiss { rows: &["bgl.alltoall"], cause: None },
    KnownMiss {
        rows: &["bgl.alltoall.unequal"],
        cause: Some(
            "probably that the emulated machine has a 64th of the nodes, so its queues back up \
             less far",
        ),
    },
    KnownMiss {
        rows: &["bgl.fftw.128"],
        cause: Some(
            "probably that the real FFTW lost more to its strides in an array of eight times the \
             L3 cache: its time for each operation is 1.65 times that at 64^3, while the stand-in, \
             which takes four neighbouring lines together, hardly changes",
        ),
    },
    KnownMiss {
        rows: &[
            "bgl.fft.raw.z.16x16x16",
            "bgl.fft.raw.yz.16x16x16",
            "bgl.fft.raw.yz.16x16x16.paired",
            "bgl.fft.raw.yz.8x32x16",
            "bgl.fft.raw.yz.16x32x16",
            "bgl.fft.raw.xy.16x32x16",
        ],
        cause: Some(
            "probably the work of the study's own routine for each packet, which is charged only \
             the machine's assumed costs of writing and reading it",
        ),
    },
    KnownMiss {
        rows: &[
            "bgl.fft.mpi.yz.8x32x16",
            "bgl.fft.mpi.yz.8x32x16.paired",
            "bgl.fft.mpi.xy.8x32x16.paired",
            "bgl.fft.mpi.xy.16x32x16",
        ],
        cause: Some(
            "probably the order in which the real call sends and where its ranks lay, neither of \
             which the study gives",
        ),
    },
    KnownMiss {
        rows: &["bgl.fft.mpi.xy.8x32x16"],
        cause: Some(
            "packets that finish the short axis first crowd into one column, whose links need up \
             to 342 us, against 114 us for the long axis first; how the real call avoided that is \
             not known",
        ),
    },
    KnownMiss {
        rows: &["rhinet.routing"],
        cause: Some(
            "probably that each figure is the best of a set of topologies and patterns, and ours \
             is not the source's set",
        ),
    },
    KnownMiss {
        rows: &["rhinet.routing.barrier"],
        cause: Some(
            "short packets do not queue, so only shorter paths could gain, and on our topologies \
             the barrier's up*/down* paths are as short or nearly so; the source's are not known",
        ),
    },
    #[cfg(feature = "hybrid")]
    KnownMiss {
        rows: &["hybrid.gemm-24000-g2-nb20"],
        cause: Some(
            "the study's row disagrees with its own formula, and its cores take 92.9 s for a band \
             that takes them 65.6 s in another row",
        ),
    },
    #[cfg(feature = "hybrid")]
    KnownMiss {
        rows: &["hybrid.cholesky-gpu0-idle", "hybrid.cholesky-gpu1-idle"],
        cause: Some(
            "probably the order of tasks, which decides how long the GPUs wait, and which the \
             study does not give",
        ),
    },
    KnownMiss {
        rows: &[
            "fugaku.allreduce.recursive-doubling.4096x1.256",
            "lumi.reduce-scatter.recursive-halving.1000x1.8388",
            "leonardo.allreduce.recursive-doubling.2048x1.256",
            "leonardo.allreduce.recursive-doubling.2048x1.16384",
            "leonardo.allreduce.recursive-doubling.2048x1.1048576",
        ],
        cause: None,
    },
    KnownMiss {
        rows: &["fugaku.bcast.binomial.4096x1.16384", "fugaku.bcast.binomial.4096x1.1048576"],
        cause: Some(
            "probably that the library's tree reaches its near ranks first, so that its last steps \
             all cross the machine at once, where ours starts with the far ones",
        ),
    },
    KnownMiss {
        rows: &["leonardo.reduce-scatter.recursive-halving.64x1.1048576"],
        cause: Some(
            "probably the page faults of a temporary buffer, which the library allocates anew for \
             each call: the measured time of a byte more than triples from 8 to 64 MiB in all",
        ),
    },
    KnownMiss {
        rows: &["leonardo.allreduce.ring.200x1.16384", "leonardo.allreduce.ring.200x1.1048576"],
        cause: Some(
            "a step of a ring took 3.8 us in this job, and 1.5 us in those on 32 and 64 nodes; why \
             is not known",
        ),
    },
    KnownMiss {
        rows: &["archer2.allreduce.default.64x128.512", "archer2.alltoall.default.64x128.64"],
        cause: Some("probably that the vendor's library takes a slower algorithm than ours does"),
    },
];

/// The list's entry for the row of this name.
pub fn find(row: &str) -> Option<&'static KnownMiss> {
    KNOWN_MISSES.iter().find(|known| known.rows.contains(&row))
}

#[cfg(test)]
mod tests {
    use super::KNOWN_MISSES;

    #[test]
    fn each_listed_row_exists_and_is_listed_once() {
        let mut names: Vec<String> = super::super::rows().into_iter().map(|row| row.name).collect();
        for listed in KNOWN_MISSES.iter().flat_map(|known| known.rows) {
            let index = names.iter().position(|name| name == listed);
            names.swap_remove(index.unwrap_or_else(|| panic!("{listed} is no row, or repeats")));
        }
    }
}
