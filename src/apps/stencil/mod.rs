//! Stencil codes on the library's distributed grid, with the halo exchange hidden behind computing.
//!
//! They keep their own cells and use the grid's `Halo`, so that a step is one pass over memory.

mod block;
mod checkpoint;
mod checksum;
mod decomposition;
mod header;
mod image;
mod kernel;
mod model;
mod problem;
mod solver;
mod weights;

use std::path::{Path, PathBuf};

use midplane::{Comm, Duration, Error, Machine, RankTime, Result, Run};

pub use self::checkpoint::Checkpoints;
use self::decomposition::Decomposition;
use self::header::{Header, saved_bytes};
pub use self::image::Picture;
use self::model::{Heat, Life, Wave};
use self::problem::with_model;
pub use self::problem::{Kind, Problem};
use self::solver::BlockResult;
pub use self::weights::Weights;
use super::{Progress, host, name_of};

/// A problem laid out on a machine.
pub struct Stencil {
    problem: Problem,
    decomposition: Decomposition,
    steps: u64,
    /// How many times the middle plane is drawn, at most.
    frames: u32,
    checkpoints: Option<Checkpoints>,
    /// The checkpoint to start from.
    restart: Option<(PathBuf, Header)>,
    /// Whether halos go through a shared region.
    shared: bool,
    /// Whether its ranks are real processes.
    is_on_cluster: bool,
}

/// What is known of the final field, and where the time went, as means over the busy ranks.
pub struct Solution {
    /// A hash of every cell's bits and place.
    pub checksum: u64,
    /// The greatest distance from the solution of the differential equation, if that is known.
    pub error: Option<f64>,
    /// The least and the greatest cell, if the scheme is the user's own.
    pub range: Option<[f64; 2]>,
    /// The middle plane, if it was asked for.
    pub picture: Option<Picture>,
    /// Making the Cartesian communicator. On a large machine this outlasts many steps.
    pub setup: Duration,
    /// Filling, updating and packing blocks.
    pub computing: Duration,
    /// Waiting for checkpoints to be read and written.
    pub checkpointing: Duration,
    /// Exchanging halos, as far as computing did not hide it.
    pub communicating: Duration,
}

impl Stencil {
    /// Cuts `grid`, which has no empty axis, for `machine`, and checks that the host can hold it.
    pub fn new(
        problem: Problem,
        grid: [usize; 3],
        steps: u64,
        frames: u32,
        shared: bool,
        machine: &Machine,
    ) -> Result<Self> {
        let stencil = Self {
            frames,
            ..Self::decompose(problem, grid, steps, shared, machine.ranks(), machine.shape())?
        };
        let advice = match frames {
            0 | 1 => "choose a smaller --grid or machine",
            _ => "choose fewer --frames, or a smaller --grid or machine",
        };
        host::require_memory(stencil.host_bytes(), "this grid", advice)?;
        let block = stencil.rank_bytes() / stencil.busy_ranks() as f64;
        host::require_rank_memory(
            machine,
            block,
            "this grid",
            "choose a smaller --grid or more nodes",
        )?;
        Ok(stencil)
    }

    /// Cuts `grid` for `ranks` real processes, and checks that this one can hold its block.
    pub fn on_cluster(
        problem: Problem,
        grid: [usize; 3],
        steps: u64,
        shared: bool,
        ranks: usize,
    ) -> Result<Self> {
        let stencil = Self::decompose(problem, grid, steps, shared, ranks, None)?;
        let block = stencil.host_bytes() / stencil.busy_ranks() as f64;
        host::require_memory(
            block,
            "a block of this grid",
            "choose a smaller --grid or more ranks",
        )?;
        Ok(Self { is_on_cluster: true, ..stencil })
    }

    fn decompose(
        problem: Problem,
        grid: [usize; 3],
        steps: u64,
        shared: bool,
        ranks: usize,
        shape: Option<[usize; 3]>,
    ) -> Result<Self> {
        if problem.axes() == 2 && grid[2] != 1 {
            return Err(Error::Config(format!(
                "this kind of stencil has two dimensions and the grid has three; use --grid {}x{}",
                grid[0], grid[1]
            )));
        }
        let decomposition = Decomposition::choose(grid, ranks, shape);
        Ok(Self {
            problem,
            decomposition,
            steps,
            frames: 0,
            shared,
            is_on_cluster: false,
            checkpoints: None,
            restart: None,
        })
    }

    /// Makes it save checkpoints, start from the one at `restart`, or both.
    pub fn with_checkpoints(
        self,
        checkpoints: Option<Checkpoints>,
        restart: Option<&Path>,
    ) -> Result<Self> {
        let restart = restart.map(|path| Ok::<_, Error>((path.to_owned(), Header::read(path)?)));
        let restart = restart.transpose()?;
        if let Some((path, Header { kind, decomposition, step, .. })) = &restart
            && ((*kind, decomposition.grid) != (self.problem.kind(), self.decomposition.grid)
                || *step > self.steps)
        {
            let (path, [x, y, z]) = (path.display(), decomposition.grid);
            let kind = kind.map_or("--weights".into(), |kind| format!("--kind {}", name_of(&kind)));
            return Err(Error::Config(format!(
                "{path} holds another run; to go on with it, use {kind} --grid {x}x{y}x{z} \
                 and --steps {step} or more"
            )));
        }
        // A block is packed, and then copied for its way to the file.
        let cells: f64 = self.decomposition.grid.iter().map(|&cells| cells as f64).product();
        let bytes = self.host_bytes() + 2.0 * cells * saved_bytes(self.problem.kind()) as f64;
        host::require_memory(bytes, "this grid with checkpoints", "choose a smaller --grid")?;
        Ok(Self { checkpoints, restart, ..self })
    }

    /// The steps that were done before this run.
    pub fn first_step(&self) -> u64 {
        self.restart.as_ref().map_or(0, |(_, header)| header.step)
    }

    /// The steps after which the middle plane is drawn: the last, and others evenly before it.
    fn drawn_steps(&self) -> Vec<u64> {
        let steps = u128::from(self.steps - self.first_step());
        let frames = u128::from(self.frames).min(steps + 1);
        let step = |back: u128| self.steps - (back * steps / (frames - 1).max(1)) as u64;
        (0..frames).rev().map(step).collect()
    }

    /// What the ranks hold: two copies of every block with its margin; the halos outgoing, in flight
    /// and incoming (and in a shared region at home, as copies and as twins); and the tables of sines.
    fn rank_bytes(&self) -> f64 {
        let (footprint, cell_bytes) = self.problem.layout();
        let grid = self.decomposition.grid.map(|cells| cells as f64);
        let blocks = self.decomposition.blocks.map(|blocks| blocks as f64);
        let margins = [0, 1, 2].map(|axis| 2.0 * footprint.reach[axis] as f64 * blocks[axis]);
        let padded: f64 = (0..3).map(|axis| grid[axis] + margins[axis]).product();
        let cells: f64 = grid.iter().product();
        let faces: f64 = (0..3).map(|axis| cells / grid[axis] * margins[axis]).sum();
        let halos = if footprint.diagonal { padded - cells } else { faces };
        let tables = 40.0 * grid.iter().sum::<f64>();
        cell_bytes as f64 * (2.0 * padded + if self.shared { 14.0 } else { 3.0 } * halos) + tables
    }

    /// What the ranks hold; the records of a step's messages, which are many where blocks are thinner
    /// than the halo; and the pictures, in pieces and whole.
    fn host_bytes(&self) -> f64 {
        /// Its two entries in the plans, its two requests and its envelope.
        const MESSAGE_BYTES: f64 = 500.0;
        let (footprint, Decomposition { grid, blocks }) =
            (self.problem.layout().0, self.decomposition);
        let along = [0, 1, 2].map(|axis| {
            let peers = 2 * footprint.reach[axis].div_ceil(grid[axis] / blocks[axis]);
            (if footprint.periodic { peers } else { peers.min(blocks[axis] - 1) }) as f64
        });
        let peers: f64 = match footprint.diagonal {
            true => along.iter().map(|peers| peers + 1.0).product(),
            false => along.iter().sum(),
        };
        let frames = self.steps.saturating_add(1).min(self.frames.into()) as f64;
        self.rank_bytes()
            + MESSAGE_BYTES * peers * self.busy_ranks() as f64
            + 10.0 * frames * grid[0] as f64 * grid[1] as f64
    }

    /// The blocks along each axis. Each goes to one rank, and any other ranks stay idle.
    pub fn blocks(&self) -> [usize; 3] {
        self.decomposition.blocks
    }

    /// How many ranks get a block.
    pub fn busy_ranks(&self) -> usize {
        self.decomposition.ranks()
    }

    /// The program of one rank.
    pub fn run(&self, world: &Comm, progress: &Progress) -> Result<Option<BlockResult>> {
        with_model!(&self.problem, model => solver::solve(model, world, self, progress))
    }

    /// Puts the ranks' results together.
    pub fn solution(&self, run: &Run<Option<BlockResult>>) -> Solution {
        let pieces = || run.results().iter().flatten();
        let mean = |part: fn(&RankTime, &BlockResult) -> Duration| {
            let ranks = run.times().iter().zip(run.results());
            let parts = ranks.filter_map(|(time, piece)| Some(part(time, piece.as_ref()?)));
            let picos: u128 = parts.map(|part| u128::from(part.as_picos())).sum();
            Duration::from_picos((picos / self.busy_ranks() as u128) as u64)
        };
        let [width, height, _] = self.decomposition.grid;
        Solution {
            checksum: pieces().fold(0, |sum, piece| sum.wrapping_add(piece.checksum)),
            error: pieces().filter_map(|piece| piece.error).reduce(f64::max),
            range: pieces()
                .filter_map(|it| it.range)
                .reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]),
            picture: (self.frames > 0).then(|| Picture::assemble(width, height, pieces())),
            setup: mean(|_, piece| piece.setup),
            computing: mean(|time, _| time.computing),
            communicating: mean(|time, piece| {
                time.communicating - piece.setup - piece.checkpointing
            }),
            checkpointing: mean(|_, piece| piece.checkpointing),
        }
    }
}
