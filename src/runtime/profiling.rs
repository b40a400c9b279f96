//! Setting a run up for its trace and its report.

use super::Options;
use crate::error::Result;
use crate::machine::Machine;
use crate::network::{Layout, Team, Topology};
use crate::node::{Costs, Interconnect};
use crate::observe::Compute;
use crate::protocol::EventLoop;
use crate::tools::profile::{RunInfo, Writer, record};

/// Has the network count the load on its links, if it can, and says what they join.
pub(super) fn watch_links(fabric: &mut Interconnect) -> Option<Topology> {
    fabric.network.link_loads()?.enable();
    Some(fabric.layout().topology().clone())
}

/// What every output must say if the host's code is timed for another processor. Only the machines
/// `node:N` describe the host.
pub(super) fn estimate(machine: &Machine, compute: Compute) -> Option<&'static str> {
    let times_code = matches!(compute, Compute::Counted | Compute::Measured(_));
    (times_code && !machine.to_string().starts_with("node:"))
        .then_some("times from x86 code are an estimate for another processor")
}

/// Starts the writer of the trace and the report. `world` is the team of all ranks.
pub(super) fn begin(
    (machine, options): (&Machine, &Options),
    (costs, layout, world): (&Costs, &Layout, Team),
    links: Option<Topology>,
    event_loop: &mut EventLoop,
) -> Result<Writer> {
    let software = costs.send_call + costs.progress_send + costs.progress_receive + costs.finish;
    let fixed = software.as_picos() as f64 + world.point_to_point.picos(0);
    let a_byte = world.point_to_point.picos(1) - world.point_to_point.picos(0);
    let long_message = (fixed / a_byte.max(1.0)) as usize;
    let count = links.as_ref().map_or(0, Topology::links);
    let compute = options.compute_mode();
    let run = RunInfo {
        machine: machine.to_string(),
        compute,
        network: options.network,
        estimate: estimate(machine, compute),
        fold_warning: options.fold_warning(),
        nodes: layout.node_numbers(),
        links,
        long_message,
    };
    let (writer, channel) =
        Writer::start(&options.output_files, run, options.program_file.clone())?;
    record(event_loop, channel, layout.ranks(), count, costs.poll);
    Ok(writer)
}

#[cfg(all(test, feature = "cli"))]
mod tests;
