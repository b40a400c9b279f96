//! From a run's traffic to a better map.

use super::Options;
use crate::error::{Error, Result};
use crate::machine::{Machine, Map, Search};
use crate::observe::Traffic;

/// What [`Machine::search_map`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Remap {
    /// The best map. If none was clearly better, it places the ranks as they were.
    pub map: Map,
    /// The hops that the average byte took.
    pub hops_before: f64,
    /// The hops that it would take under the new map.
    pub hops_after: f64,
}

impl Machine {
    /// Searches for a map under which `traffic` takes fewer hops than under that of `options`.
    /// The result follows from the traffic, that map and the seed.
    ///
    /// Fewer hops mostly mean less time, but only another run can tell.
    ///
    /// ```
    /// use midplane::{Comm, Machine, Options};
    ///
    /// let ring = |world: &Comm| {
    ///     let (rank, size) = (world.rank(), world.size());
    ///     let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    ///     world.sendrecv(&[0u8; 50_000], next, 0, &mut [0u8; 50_000], previous, 0).map(drop)
    /// };
    /// let machine: Machine = "bgl:8x4x1".parse()?;
    /// let options = Options::new().map("random".parse()?).record_traffic(true);
    /// let before = machine.run_with(&options, ring)?;
    /// let found = machine.search_map(before.traffic().unwrap(), &options)?;
    /// let after = machine.run_with(&options.map(found.map), ring)?;
    /// assert!(found.hops_after < found.hops_before && after.elapsed() < before.elapsed());
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the traffic is from another number of ranks than `options` start on the machine.
    pub fn search_map(&self, traffic: &Traffic, options: &Options) -> Result<Remap> {
        let ranks = options.ranks_on(self)?;
        if traffic.ranks() != ranks && traffic.ranks() != self.ranks() {
            return Err(Error::Config(format!(
                "the traffic is of {} ranks and {self} has {ranks}; record it on a machine of that size",
                traffic.ranks(),
            )));
        }
        let layout = options.layout_on(self)?;
        let (search, watch) =
            (Search::new(&layout, traffic), options.watch.clone().unwrap_or_default());
        let before = layout.node_numbers();
        let nodes = search.improve(&before, options.seed, &watch)?;
        Ok(Remap {
            map: Map::listing(self.topology().xyz_shape(), &nodes),
            hops_before: search.mean_hops(&before),
            hops_after: search.mean_hops(&nodes),
        })
    }

    /// The text of a map file that places the ranks as `options` do.
    pub fn map_file(&self, options: &Options) -> Result<String> {
        let layout = options.layout_on(self)?;
        Ok(Map::file_text(self.topology().xyz_shape(), &layout.node_numbers()))
    }
}
