//! Dense matrices of `f32` or `f64`.

use std::fmt;
use std::ops::{Add, Div, Index, IndexMut, Mul, Neg, Sub};

use super::kernels::{Kernels, Shape, View, ViewMut};
use crate::error::{Error, Result};
use crate::sim::may_fail;

/// Vector loads are fastest from the start of a cache line.
pub(super) const LINE: usize = 64;

/// `f32` or `f64`.
pub trait Real:
    Kernels
    + bytemuck::Pod
    + PartialOrd
    + Send
    + Sync
    + fmt::Debug
    + fmt::LowerExp
    + std::str::FromStr
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The greatest relative error of one rounding.
    const ROUNDOFF: f64;

    /// The nearest number of this type.
    fn from_f64(value: f64) -> Self;
}

impl Real for f32 {
    const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const ROUNDOFF: f64 = f64::EPSILON / 2.0;

    fn from_f64(value: f64) -> Self {
        value
    }
}

/// A dense matrix, stored column by column. Rows and columns count from 0.
///
/// ```
/// use midplane::hybrid::Matrix;
///
/// let mut matrix = Matrix::from_fn(2, 3, |row, column| (10 * row + column) as f64)?;
/// matrix[(0, 1)] = -1.0;
/// assert_eq!(matrix.as_slice(), [0.0, 10.0, -1.0, 11.0, 2.0, 12.0]);
/// # Ok::<(), midplane::Error>(())
/// ```
pub struct Matrix<T> {
    rows: usize,
    columns: usize,
    /// The entries are `data[start..]`, which starts a cache line.
    data: Vec<T>,
    start: usize,
}

impl<T: Real> Matrix<T> {
    /// A matrix of zeros.
    ///
    /// # Errors
    /// If the host refuses the memory.
    pub fn zeros(rows: usize, columns: usize) -> Result<Self> {
        let padded = rows.checked_mul(columns).and_then(|it| it.checked_add(LINE / size_of::<T>()));
        match padded.and_then(|length| may_fail(|| bytemuck::try_zeroed_vec(length)).ok()) {
            Some(data) => Ok(Self::aligned(rows, columns, data)),
            None => Err(Error::Config(format!(
                "a matrix of {rows} x {columns} does not fit this host's memory; use a smaller one"
            ))),
        }
    }

    /// A matrix whose entries are `entry(row, column)`.
    pub fn from_fn(
        rows: usize,
        columns: usize,
        mut entry: impl FnMut(usize, usize) -> T,
    ) -> Result<Self> {
        let mut matrix = Self::zeros(rows, columns)?;
        for column in 0..columns {
            for (row, value) in matrix.column_mut(column).iter_mut().enumerate() {
                *value = entry(row, column);
            }
        }
        Ok(matrix)
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many columns it has.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// All entries, column after column.
    pub fn as_slice(&self) -> &[T] {
        &self.data[self.start..]
    }

    /// All entries, to change.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.data[self.start..]
    }

    /// One column.
    pub fn column(&self, column: usize) -> &[T] {
        &self.as_slice()[column * self.rows..][..self.rows]
    }

    /// One column, to change.
    pub fn column_mut(&mut self, column: usize) -> &mut [T] {
        &mut self.data[self.start + column * self.rows..][..self.rows]
    }

    pub(super) fn view(&self) -> View<'_, T> {
        let Self { rows, columns, .. } = *self;
        View { data: self.as_slice(), rows, columns, strides: [1, rows], shape: Shape::General }
    }

    pub(super) fn view_mut(&mut self) -> ViewMut<'_, T> {
        let Self { rows, columns, .. } = *self;
        ViewMut { data: self.as_mut_slice(), rows, columns, stride: rows }
    }

    /// The row and column of the first entry that is a NaN or infinite.
    pub(super) fn first_non_finite(&self) -> Option<(usize, usize)> {
        let finite = |value: &T| (*value).into().is_finite();
        // A fold without an early exit runs on vectors.
        let all_finite =
            |column: &usize| self.column(*column).iter().fold(true, |all, it| all & finite(it));
        let column = (0..self.columns).find(|column| !all_finite(column))?;
        Some((self.column(column).iter().position(|value| !finite(value))?, column))
    }

    fn aligned(rows: usize, columns: usize, mut data: Vec<T>) -> Self {
        let start = data.as_ptr().addr().wrapping_neg() % LINE / size_of::<T>();
        data.truncate(start + rows * columns);
        Self { rows, columns, data, start }
    }
}

impl<T: Real> Clone for Matrix<T> {
    fn clone(&self) -> Self {
        let data = vec![T::zeroed(); self.as_slice().len() + LINE / size_of::<T>()];
        let mut copy = Self::aligned(self.rows, self.columns, data);
        copy.as_mut_slice().copy_from_slice(self.as_slice());
        copy
    }
}

impl<T: Real> PartialEq for Matrix<T> {
    fn eq(&self, other: &Self) -> bool {
        (self.rows, self.columns) == (other.rows, other.columns)
            && self.as_slice() == other.as_slice()
    }
}

impl<T: Real> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    fn index(&self, (row, column): (usize, usize)) -> &T {
        &self.column(column)[row]
    }
}

impl<T: Real> IndexMut<(usize, usize)> for Matrix<T> {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        &mut self.column_mut(column)[row]
    }
}

/// Shows the size, and the columns if they are few.
impl<T: Real> fmt::Debug for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Matrix({} x {})", self.rows, self.columns)?;
        if self.rows.max(self.columns) > 10 {
            return Ok(());
        }
        f.debug_list().entries((0..self.columns).map(|column| self.column(column))).finish()
    }
}
