//! `midplane stencil`.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use midplane::draft::Draft;
use midplane::{Duration, Error, Machine, Result};
use serde::Serialize;

use super::{Outcome, Workload, footing, native};
use crate::apps::Progress;
use crate::apps::stencil::{Checkpoints, Kind, Problem, Solution, Stencil, Weights};
use crate::cli::flags::{Flags, at_least_one};
use crate::cli::{json, output};

const EXAMPLES: &str = "\
Examples:
  midplane stencil
  midplane stencil --kind wave3d --grid 96x96x96 --steps 60 --image wave.png
  midplane stencil --kind life --grid 300x200 --steps 100 --machine bgl:4x4x1
  midplane stencil --weights blur.toml --grid 200x200 --steps 400 --animation blur.png
  midplane stencil --steps 100 --checkpoint heat.checkpoint --checkpoint-every 25 --resume
  midplane stencil --shared --machine rhinet2:64
  midplane stencil --grid 256x256x256 --machine bgl:full";

/// Solve a stencil problem on the emulated machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The problem to solve
    #[arg(long, value_enum, default_value_t = Kind::Heat3d, ignore_case = true)]
    kind: Kind,
    /// Solve a linear stencil of your own, whose offsets and weights are in this file
    #[arg(long, value_name = "FILE.toml", conflicts_with = "kind")]
    weights: Option<PathBuf>,
    /// Cells along each axis; one number serves for all [default: 128x128x128, or 1024x1024]
    #[arg(long, value_name = "XxYxZ", value_parser = parse_grid)]
    grid: Option<Grid>,
    /// Time steps
    #[arg(long, value_name = "N", default_value_t = 20)]
    steps: u64,
    /// Exchange halos through multiple-writer shared memory, in place of messages; the checksum is
    /// the same
    #[arg(long)]
    shared: bool,
    /// Draw the final field, or its middle plane along z
    #[arg(long, value_name = "FILE.png")]
    image: Option<PathBuf>,
    /// Draw it as it evolves, in an animated PNG that a browser plays
    #[arg(long, value_name = "FILE.png")]
    animation: Option<PathBuf>,
    /// The most frames in the animation; they are spread evenly over the steps
    #[arg(long, value_name = "N", default_value = "50", requires = "animation", value_parser = at_least_one::<NonZeroU32>)]
    frames: NonZeroU32,
    /// Save the field after the last step, through the I/O nodes
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Save it after every N steps too
    #[arg(long, value_name = "N", requires = "checkpoint", value_parser = at_least_one::<NonZeroU64>)]
    checkpoint_every: Option<NonZeroU64>,
    /// Go on from this checkpoint, until --steps are done in all
    #[arg(long, value_name = "FILE")]
    restart: Option<PathBuf>,
    /// Go on from the file of --checkpoint if it exists
    #[arg(long, requires = "checkpoint", conflicts_with = "restart")]
    resume: bool,
    #[command(flatten)]
    pub flags: Flags,
}

/// One to three lengths, none of them zero.
#[derive(Clone)]
struct Grid(Vec<usize>);

fn parse_grid(text: &str) -> Result<Grid, &'static str> {
    let length = |part: &str| part.trim().parse().ok().filter(|&length: &usize| length > 0);
    let lengths: Option<Vec<usize>> = text.split(['x', 'X', '×']).map(length).collect();
    lengths
        .filter(|lengths| lengths.len() <= 3)
        .map(Grid)
        .ok_or("write up to three lengths of 1 or more, such as 128x128x64 or 1024x512")
}

/// The stencil's own keys in JSON.
#[derive(Serialize)]
pub struct Solved {
    kind: String,
    grid: Vec<usize>,
    steps: u64,
    first_step: u64,
    blocks: Vec<usize>,
    checksum: String,
    max_error: Option<f64>,
    /// For the user's own weights. An end that has overflowed is null.
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<[f64; 2]>,
    setup_us: f64,
    checkpointing_us: f64,
    computing_us: f64,
    communicating_us: f64,
}

impl Args {
    pub fn run(self) -> Result<String> {
        let as_json = self.flags.json;
        if !midplane::is_native() {
            return Ok(self.emulate()?.render(as_json));
        }
        if [&self.image, &self.animation, &self.checkpoint, &self.restart] != [&None; 4] {
            let problem = "--image, --animation, --checkpoint and --restart work only on an \
                           emulated machine, not under mpirun";
            return Err(Error::Config(problem.into()));
        }
        let problem = self.problem()?;
        native::stencil(&problem, self.grid(problem.axes()), self.steps, self.shared, as_json)
    }

    pub fn emulate(self) -> Result<Outcome> {
        let machine = self.flags.machine()?;
        let problem = self.problem()?;
        let (grid, axes) = (self.grid(problem.axes()), problem.axes());
        let draft = |path: &Option<PathBuf>, flag| {
            path.as_deref().map(|path| output::picture_file(path, flag, "png")).transpose()
        };
        let (still, film) =
            (draft(&self.image, "--image")?, draft(&self.animation, "--animation")?);
        let frames = if film.is_some() { self.frames.get() } else { still.is_some().into() };
        let stencil =
            Stencil::new(problem.clone(), grid, self.steps, frames, self.shared, &machine)?;
        let stencil = self.add_checkpoints(stencil, &machine)?;
        let first_step = stencil.first_step();
        let progress = Progress::new(self.steps - first_step);
        let run =
            self.flags.run(&machine, &progress, "steps", |world| stencil.run(world, &progress))?;

        let solution = stencil.solution(&run);
        if let Some(picture) = &solution.picture {
            still.map(|draft| draft.publish(|file| picture.write_still(file))).transpose()?;
            film.map(|draft| draft.publish(|file| picture.write_animation(file))).transpose()?;
        }
        let Solution { setup, computing, communicating, checkpointing, .. } = solution;
        let (kind, blocks) = (problem.name(), &stencil.blocks()[..axes]);
        let checksum = json::hex(solution.checksum);

        let share = |part: Duration| {
            let whole = (computing + communicating).as_picos().max(1);
            format!("{part} ({:.1} %)", 100.0 * part.as_picos() as f64 / whole as f64)
        };
        let idle = match machine.ranks() - stencil.busy_ranks() {
            0 => String::new(),
            idle => format!(", {} idle", output::count(idle as u64, "rank")),
        };
        let (cells, steps) = (output::extent(&grid[..axes]), output::count(self.steps, "step"));
        let mut facts = vec![
            ("problem", format!("{kind}, {cells} cells, {steps}")),
            ("blocks", format!("{}{idle}", output::extent(blocks))),
            ("checksum", checksum.clone()),
        ];
        if let Problem::Weights(Weights { points, .. }) = &problem {
            let sum: f64 = points.iter().map(|(_, weight)| weight).sum();
            let points = output::count(points.len() as u64, "point");
            facts.insert(1, ("weights", format!("{points}, with a sum of {sum:.6}")));
        }
        facts.extend(solution.range.map(|range| ("values", describe(range))));
        let error = |error| ("max error", format!("{error:.3e} from the exact solution"));
        facts.extend(solution.error.map(error));
        facts.extend((first_step > 0).then(|| ("restarted", format!("after step {first_step}"))));
        facts.extend(self.image.map(|path| ("image", path.display().to_string())));
        facts.extend(self.animation.map(|path| ("animation", path.display().to_string())));
        facts.extend([
            ("emulated time", run.elapsed().to_string()),
            ("setting up", format!("{setup} for the Cartesian communicator")),
            ("computing", share(computing)),
            ("communicating", share(communicating)),
        ]);
        let files = || ("checkpoints", format!("{checkpointing} of reading and writing"));
        facts.extend((checkpointing > Duration::ZERO).then(files));
        let text = output::heading(&machine) + &output::facts(facts) + &footing(&machine, &run);
        let solved = Solved {
            kind,
            grid: grid[..axes].to_vec(),
            steps: self.steps,
            first_step,
            blocks: blocks.to_vec(),
            checksum,
            max_error: solution.error,
            range: solution.range,
            setup_us: setup.as_micros_f64(),
            checkpointing_us: checkpointing.as_micros_f64(),
            computing_us: computing.as_micros_f64(),
            communicating_us: communicating.as_micros_f64(),
        };
        Ok(Outcome { text, json: json::Run::new(&machine, &run, Workload::Stencil(solved)) })
    }

    fn add_checkpoints(&self, stencil: Stencil, machine: &Machine) -> Result<Stencil> {
        if self.checkpoint.is_none() && self.restart.is_none() {
            return Ok(stencil);
        } else if machine.io_nodes() == 0 {
            let advice = "checkpoints go through them, so choose another --machine";
            return Err(Error::Config(format!("{machine} has no I/O nodes; {advice}")));
        }
        let draft = self.checkpoint.as_deref().map(Draft::new).transpose()?;
        let checkpoints = draft
            .map(|draft| Checkpoints { path: draft.into_path(), every: self.checkpoint_every });
        let resumed = self.checkpoint.as_deref().filter(|path| self.resume && path.exists());
        stencil.with_checkpoints(checkpoints, self.restart.as_deref().or(resumed))
    }

    fn problem(&self) -> Result<Problem> {
        match &self.weights {
            Some(path) => Weights::read(path).map(Problem::Weights),
            None => Ok(Problem::BuiltIn(self.kind)),
        }
    }

    fn grid(&self, axes: usize) -> [usize; 3] {
        match (self.grid.as_ref().map_or(&[][..], |grid| &grid.0), axes) {
            (&[x, y, z], _) => [x, y, z],
            (&[x, y], _) => [x, y, 1],
            (&[side], 2) => [side, side, 1],
            (&[side], _) => [side; 3],
            (_, 2) => [1024, 1024, 1],
            _ => [128; 3],
        }
    }
}

fn describe([least, most]: [f64; 2]) -> String {
    match least.is_finite() && most.is_finite() {
        true => format!("from {least:.3e} to {most:.3e}"),
        false => "have overflowed, so these weights are unstable".into(),
    }
}
