//! What transitions call.

use std::fmt;
use std::sync::Arc;

use super::text::quoted;
use super::{Matrix, Real, kernels};
use crate::error::Result;

/// A routine's code for one precision.
pub(super) type Body<T> = Arc<dyn Fn(&mut Call<'_, T>) -> Result<()> + Send + Sync>;

type Flops = Arc<dyn Fn(&[[usize; 2]]) -> f64 + Send + Sync>;

/// Which of a processor's rates a routine runs at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// `cpu.gemm` or `gpu.gemm`.
    Gemm,
    /// `cpu.syrk` or `gpu.syrk`.
    Syrk,
    /// `cpu.trsm` or `gpu.trsm`.
    Trsm,
    /// `cpu.factor` or `gpu.factor`. Several emulated cores can share such a task.
    Factor,
}

/// A named piece of arithmetic on blocks, and what it costs.
///
/// ```
/// use midplane::hybrid::{Routine, Routines};
///
/// // It reads one operand and writes one.
/// let add = Routine::new("add", 1, 1).flops(|sizes| (sizes[0][0] * sizes[0][1]) as f64).double(|call| {
///     let from = call.read(0).as_slice();
///     call.write(0).as_mut_slice().iter_mut().zip(from).for_each(|(to, from)| *to += from);
///     Ok(())
/// });
/// let routines = Routines::standard().with(add);
/// assert!(routines.names().any(|name| name == "add"));
/// ```
#[derive(Clone)]
pub struct Routine {
    pub(super) name: String,
    pub(super) reads: usize,
    pub(super) writes: usize,
    pub(super) class: Class,
    pub(super) flops: Flops,
    /// Whether operands of these sizes suit it.
    pub(super) fits: fn(&[[usize; 2]]) -> bool,
    /// The operands that may be stacks of blocks; `None` for all.
    pub(super) stacks: Option<&'static [usize]>,
    /// The operand that it writes without reading, so that no GPU needs its old contents.
    pub(super) fresh: Option<usize>,
    /// The operand that holds pivots, whose size says nothing of the routine's speed.
    pub(super) pivots: Option<usize>,
    pub(super) single: Option<Body<f32>>,
    pub(super) double: Option<Body<f64>>,
}

impl Routine {
    /// A routine that reads `reads` operands, and reads and writes `writes` more. Until told
    /// otherwise it costs one flop for each of their entries, at the rate of [`Class::Gemm`].
    pub fn new(name: &str, reads: usize, writes: usize) -> Self {
        let entries = |sizes: &[[usize; 2]]| sizes.iter().map(|&[m, n]| m as f64 * n as f64).sum();
        Self {
            name: name.into(),
            reads,
            writes,
            class: Class::Gemm,
            flops: Arc::new(entries),
            fits: |_| true,
            stacks: None,
            fresh: None,
            pivots: None,
            single: None,
            double: None,
        }
    }

    /// Its cost, from the rows and columns of each operand: those read, then those written.
    #[must_use]
    pub fn flops(self, flops: impl Fn(&[[usize; 2]]) -> f64 + Send + Sync + 'static) -> Self {
        Self { flops: Arc::new(flops), ..self }
    }

    /// The rate at which its flops pass.
    #[must_use]
    pub fn class(self, class: Class) -> Self {
        Self { class, ..self }
    }

    /// Its code for `f32`. An error ends the run.
    #[must_use]
    pub fn single(
        self,
        body: impl Fn(&mut Call<'_, f32>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { single: Some(Arc::new(body)), ..self }
    }

    /// Its code for `f64`.
    #[must_use]
    pub fn double(
        self,
        body: impl Fn(&mut Call<'_, f64>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { double: Some(Arc::new(body)), ..self }
    }

    pub(super) fn takes_stack(&self, operand: usize) -> bool {
        self.stacks.is_none_or(|stacks| stacks.contains(&operand))
    }
}

impl fmt::Debug for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Routine({})", self.name)
    }
}

/// The routines that a net may name.
#[derive(Clone, Debug)]
pub struct Routines(Vec<Routine>);

impl Routines {
    /// Those of the nets that come with midplane.
    pub fn standard() -> Self {
        Self(kernels::standard())
    }

    /// These and one more, which replaces any of its name.
    #[must_use]
    pub fn with(mut self, routine: Routine) -> Self {
        self.0.retain(|known| known.name != routine.name);
        self.0.push(routine);
        self
    }

    /// Their names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|routine| routine.name.as_str())
    }

    pub(super) fn find(&self, name: &str) -> Result<&Routine, String> {
        self.0.iter().find(|routine| routine.name == name).ok_or_else(|| {
            let known = self.names().collect::<Vec<_>>().join(", ");
            format!("there is no routine {}; add it from Rust, or use one of {known}", quoted(name))
        })
    }
}

/// The blocks of one firing. Operands count from 0, separately in `reads` and in `writes`.
///
/// Its methods panic if there is no such operand, which ends the run with an error.
pub struct Call<'a, T> {
    pub(super) reads: Vec<Vec<&'a Matrix<T>>>,
    pub(super) writes: Vec<Vec<&'a mut Matrix<T>>>,
    pub(super) origins: Vec<[usize; 2]>,
}

impl<'a, T: Real> Call<'a, T> {
    /// An operand that is one block, to read.
    pub fn read(&self, operand: usize) -> &'a Matrix<T> {
        assert!(self.reads[operand].len() == 1, "the operand is a range; use `read_stack`");
        self.reads[operand][0]
    }

    /// An operand that is one block, to change.
    pub fn write(&mut self, operand: usize) -> &mut Matrix<T> {
        assert!(self.writes[operand].len() == 1, "the operand is a range; use `write_stack`");
        self.writes[operand][0]
    }

    /// The blocks of an operand such as `A[k..q, j]`, from the top, to read.
    pub fn read_stack(&self, operand: usize) -> Vec<&'a Matrix<T>> {
        self.reads[operand].clone()
    }

    /// The blocks of such an operand, to change.
    pub fn write_stack(&mut self, operand: usize) -> &mut [&'a mut Matrix<T>] {
        &mut self.writes[operand]
    }

    /// The row and column in its matrix at which a written operand starts.
    pub fn origin(&self, operand: usize) -> [usize; 2] {
        self.origins[operand]
    }
}

impl<T> fmt::Debug for Call<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("origins", &self.origins).finish_non_exhaustive()
    }
}
