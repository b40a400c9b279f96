//! Coloured Petri nets: reading, checking, unfolding into tasks, and drawing.

mod compile;
mod draw;
mod expr;
mod hazards;
mod join;
mod marking;
mod syntax;
mod unfold;
mod xml;

use std::fmt;
use std::path::Path;

use super::graph::{Graph, Kind, MAX_TASKS};
use super::routine::Routines;
use super::text::{self, LineError, located};
use crate::error::{Error, Result};
use crate::machine::text_file::tidy;
use expr::{Expr, MAX_NAMES};

const MAX_BYTES: usize = 1 << 20;
const MAX_INDICES: usize = 4;
/// Of all of a net's matrices together.
const MAX_BLOCKS: usize = 4_000_000;

/// A coloured Petri net, whose transitions call routines on the blocks of matrices.
///
/// It is written once in XML, for any number of blocks; `docs/nets.md` gives the format.
///
/// ```
/// use midplane::hybrid::{Net, Routines};
///
/// let xml = r#"
///     <net format="1" name="diagonal">
///       <matrix name="A" rows="q" columns="q"/>
///       <place name="fresh"/>
///       <tokens place="fresh" colour="k" for="k in 0..q"/>
///       <transition name="factor" routine="potrf" on="cpu" writes="A[k,k]">
///         <take place="fresh" colour="k"/>
///       </transition>
///     </net>"#;
/// let net = Net::parse(xml, "diagonal.xml", &Routines::standard())?;
/// assert_eq!(net.check(5)?.tasks, 5);
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone)]
pub struct Net {
    name: String,
    file: String,
    /// The names of the numbers of blocks. They come first among every transition's names.
    sizes: Vec<String>,
    matrices: Vec<Declared>,
    places: Vec<Place>,
    marking: Vec<Arc>,
    transitions: Vec<Transition>,
}

/// A matrix, with its blocks down and across: each a size or a number.
#[derive(Clone)]
struct Declared {
    name: String,
    sides: [Expr; 2],
    line: usize,
}

#[derive(Clone)]
struct Place {
    name: String,
    /// Tokens may be left here at the end.
    is_final: bool,
    /// How many indices its colours have, and the line that first said so.
    indices: Option<(usize, usize)>,
    line: usize,
}

#[derive(Clone)]
struct Transition {
    kind: Kind,
    /// Those that take, then those that read, then those that give.
    arcs: Vec<Arc>,
    guard: Option<Expr>,
    operands: Vec<Blocks>,
    /// Its guard and operands as they were written.
    notes: Vec<String>,
    line: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Take,
    Read,
    Give,
}

#[derive(Clone)]
struct Arc {
    role: Role,
    place: usize,
    colour: Vec<Expr>,
    loops: Vec<Loop>,
    condition: Option<Expr>,
    /// Its source text, for pictures.
    text: String,
    line: usize,
}

impl Arc {
    /// Whether it needs exactly one token, whose colour can then give variables their values.
    fn binds(&self) -> bool {
        self.role != Role::Give && self.loops.is_empty() && self.condition.is_none()
    }
}

/// `name in from..to`
#[derive(Clone)]
struct Loop {
    name: usize,
    from: Expr,
    to: Expr,
}

/// `matrix[row, column]` or `matrix[row..end, column]`
#[derive(Clone)]
struct Blocks {
    matrix: usize,
    row: Expr,
    end: Option<Expr>,
    column: Expr,
}

/// Bounds the work of unfolding, whatever a net's loops and guards do.
#[derive(Default)]
struct Budget {
    spent: u64,
}

impl Budget {
    const STEPS: u64 = 100_000_000;

    fn spend(&mut self, steps: u64, line: usize) -> Result<(), LineError> {
        self.spent += steps;
        if self.spent <= Self::STEPS {
            return Ok(());
        }
        let problem = format!(
            "playing the net takes more than {} steps, which is the limit; use fewer blocks, \
             shorter loops, or arcs that share their variables",
            Self::STEPS
        );
        Err((line, problem))
    }
}

/// What [`Net::check`] finds in a valid net.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// All firings.
    pub tasks: usize,
    /// The firings of each transition, with its name.
    pub firings: Vec<(String, usize)>,
    /// The longest chain of firings that wait for each other.
    pub depth: usize,
    /// The tokens and blocks that were looked at to find and check them all.
    pub steps: u64,
}

impl Net {
    /// Reads a net whose transitions may name `routines`. `file` stands for it in errors.
    ///
    /// # Errors
    /// Bad XML, an unknown place, matrix or routine, or an unbound variable, with its line.
    pub fn parse(xml: &str, file: &str, routines: &Routines) -> Result<Self> {
        if xml.len() > MAX_BYTES {
            return Err(Error::Config(format!("{file} is longer than 1 MiB, which is the limit")));
        }
        xml::parse(&tidy(xml.into()))
            .and_then(|root| compile::compile(&root, file, routines))
            .map_err(|error| located(file, error))
    }

    /// Like [`parse`](Self::parse), from a file.
    pub fn read(path: impl AsRef<Path>, routines: &Routines) -> Result<Self> {
        let xml = text::load(path.as_ref(), "net", MAX_BYTES as u64, |_| None)?;
        Self::parse(&xml, &path.as_ref().display().to_string(), routines)
    }

    /// The name that the net gives itself.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Plays the net without running anything, with `blocks` for each of its sizes. Every run
    /// makes the same checks before it starts.
    ///
    /// # Errors
    /// A block that does not exist, two tasks that could use a block at once while one writes it,
    /// or a dead end, with the tokens that are left.
    pub fn check(&self, blocks: usize) -> Result<Census> {
        if !(1..=MAX_BLOCKS).contains(&blocks) {
            return Err(Error::Config(format!("use from 1 to {MAX_BLOCKS} blocks, not {blocks}")));
        }
        self.refuse_hopeless(blocks)?;
        let (graph, steps) = self.play_square(blocks)?;
        let mut firings: Vec<_> = graph.kinds.iter().map(|kind| (kind.name.clone(), 0)).collect();
        let mut depths: Vec<usize> = Vec::with_capacity(graph.len());
        for task in 0..graph.len() {
            firings[graph.kind_of(task)].1 += 1;
            let before = graph.predecessors(task).iter().map(|&earlier| depths[earlier as usize]);
            depths.push(before.max().unwrap_or(0) + 1);
        }
        let depth = depths.into_iter().max().unwrap_or(0);
        Ok(Census { tasks: graph.len(), firings, depth, steps })
    }

    /// Spares the seconds that it takes to play a net up to its limit. A net's firings are a
    /// polynomial in its blocks, so two small games give their order of growth.
    fn refuse_hopeless(&self, blocks: usize) -> Result<()> {
        const SAMPLE: usize = 24;
        /// Terms of lower order can make the forecast too high.
        const MARGIN: f64 = 1.5;
        let tasks = |blocks| self.play_square(blocks).ok().map(|(graph, _)| graph.len() as f64);
        if blocks <= 2 * SAMPLE {
            return Ok(());
        }
        let Some((half, whole)) = tasks(SAMPLE / 2).and_then(|it| Some((it, tasks(SAMPLE)?)))
        else {
            return Ok(());
        };
        let order = (whole / half.max(1.0)).log2();
        let forecast = whole * (blocks as f64 / SAMPLE as f64).powf(order);
        match forecast > MARGIN * MAX_TASKS as f64 {
            true => Err(Error::Config(format!(
                "{blocks} blocks a side would make about {forecast:.0e} tasks, and the limit is \
                 {MAX_TASKS}; use fewer blocks"
            ))),
            false => Ok(()),
        }
    }

    /// Plays it with `blocks` for each of its sizes.
    fn play_square(&self, blocks: usize) -> Result<(Graph, u64)> {
        let side = |side: &Expr| side.value(&[blocks as i32; MAX_NAMES]).unwrap_or(0) as usize;
        let grids: Vec<_> = self.matrices.iter().map(|it| it.sides.each_ref().map(side)).collect();
        self.play(&grids)
    }

    /// The tasks for matrices that have these numbers of blocks down and across.
    pub(super) fn unfold(&self, grids: &[[usize; 2]]) -> Result<Graph> {
        self.play(grids).map(|(graph, _)| graph)
    }

    fn play(&self, grids: &[[usize; 2]]) -> Result<(Graph, u64)> {
        let names: Vec<String> = self.matrices.iter().map(|matrix| matrix.name.clone()).collect();
        if grids.len() != names.len() {
            let line = self.matrices.first().map_or(1, |matrix| matrix.line);
            let problem = format!(
                "the net declares {} matrices ({}) and is given {}",
                names.len(),
                names.join(", "),
                grids.len()
            );
            return Err(located(&self.file, (line, problem)));
        }
        let (mut sizes, mut blocks) = (vec![None; self.sizes.len()], 0usize);
        for (Declared { name, sides, line }, grid @ [down, across]) in
            self.matrices.iter().zip(grids)
        {
            blocks = blocks.saturating_add(down.saturating_mul(*across));
            if blocks > MAX_BLOCKS {
                let problem =
                    format!("a net's matrices have at most {MAX_BLOCKS} blocks; use fewer");
                return Err(located(&self.file, (*line, problem)));
            }
            for (side, &given) in sides.iter().zip(grid) {
                let wanted = match side {
                    Expr::Name(size) => *sizes[*size].get_or_insert(given as i32),
                    number => number.value(&[0; MAX_NAMES]).unwrap_or(0),
                };
                if wanted != given as i32 {
                    let problem = format!(
                        "{name} is cut into {down} x {across} blocks, and the net needs {wanted} \
                         where it has {given}"
                    );
                    return Err(located(&self.file, (*line, problem)));
                }
            }
        }
        let kinds = self.transitions.iter().map(|transition| transition.kind.clone()).collect();
        let graph = Graph::new(kinds, names.into_iter().zip(grids.iter().copied()).collect());
        let sizes: Vec<i32> = sizes.into_iter().flatten().collect();
        unfold::unfold(self, graph, &sizes).map_err(|error| located(&self.file, error))
    }

    fn empty() -> Self {
        let (name, file, sizes, matrices, places, marking, transitions) = Default::default();
        Self { name, file, sizes, matrices, places, marking, transitions }
    }
}

impl fmt::Debug for Net {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Net({} from {})", self.name, self.file)
    }
}
