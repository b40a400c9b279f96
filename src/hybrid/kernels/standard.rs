//! The routines that every net can name.

use super::Part::TriangularLower;
use super::{Update, householder, whole};
use crate::error::{Error, Result};
use crate::hybrid::{Call, Class, Matrix, Real, Routine};

/// One row of the table: a routine's name, its operands read and written, its rate and its code.
/// Then a pattern for the operands' sizes, the condition on them, and the flops that they cost.
macro_rules! routine {
    ($name:literal, $reads:literal, $writes:literal, $class:ident, $body:expr,
     [$([$rows:pat, $columns:pat]),+] if $fits:expr => $flops:expr) => {{
        #[allow(unused_variables)]
        let routine = Routine::new($name, $reads, $writes).flops(|sizes| {
            let sizes: [[f64; 2]; $reads + $writes] =
                std::array::from_fn(|at| sizes[at].map(|side| side as f64));
            let [$([$rows, $columns]),+] = sizes;
            $flops
        });
        Routine {
            fits: |sizes| matches!(*sizes, [$([$rows, $columns]),+] if $fits),
            stacks: Some(&[]),
            ..routine.class(Class::$class).single($body).double($body)
        }
    }};
}

#[rustfmt::skip]
pub(in crate::hybrid) fn standard() -> Vec<Routine> {
    let gemm = routine!("gemm", 2, 1, Gemm, |call| product(call, Update::Set, false),
        [[m, k], [l, n], [r, c]] if (l, r, c) == (k, m, n) => 2.0 * m * n * k);
    let getrf = routine!("getrf", 0, 2, Factor, getrf,
        [[m, n], [r, c]] if m >= n && (r, c) == (n, 1) => n * n * (m - n / 3.0));
    // An exchange moves two entries, and is priced at two flops for each.
    let laswp = routine!("laswp", 1, 1, Trsm, laswp,
        [[r, c], [m, n]] if r <= m && c == 1 && n > 0 => 4.0 * r * n);
    // The factorisation, and the triangular factor.
    let geqrt = routine!("geqrt", 0, 2, Factor, geqrt,
        [[m, n], [r, c]] if m >= n && r >= n && c == n => 3.0 * n * n * (m - n / 3.0));
    let open = routine!("larfb_open", 2, 1, Trsm, open,
        [[m, k], [l, n], [r, c]] if (k, l, c) == (m, m, n) && r >= m => m * m * n);
    vec![
        Routine { fresh: Some(2), ..gemm },
        routine!("gemm_add", 2, 1, Gemm, |call| product(call, Update::Add, false),
            [[m, k], [l, n], [r, c]] if (l, r, c) == (k, m, n) => 2.0 * m * n * k),
        routine!("gemm_sub", 2, 1, Gemm, |call| product(call, Update::Subtract, false),
            [[m, k], [l, n], [r, c]] if (l, r, c) == (k, m, n) => 2.0 * m * n * k),
        routine!("gemm_sub_nt", 2, 1, Gemm, |call| product(call, Update::Subtract, true),
            [[m, k], [n, l], [r, c]] if (l, r, c) == (k, m, n) => 2.0 * m * n * k),
        routine!("potrf", 0, 1, Factor, potrf,
            [[m, n]] if m == n => n * n * n / 3.0),
        routine!("trsm", 1, 1, Trsm, trsm,
            [[k, l], [m, n]] if (k, l) == (n, n) && m > 0 => m * n * n),
        routine!("syrk", 1, 1, Syrk, syrk,
            [[m, k], [r, c]] if (r, c) == (m, m) && k > 0 => m * m * k),
        Routine { stacks: Some(&[0]), fresh: Some(1), pivots: Some(1), ..getrf },
        Routine { stacks: Some(&[0, 1]), pivots: Some(0), ..laswp },
        routine!("trsm_unit", 1, 1, Trsm, trsm_unit,
            [[k, l], [m, n]] if (k, l) == (m, m) && n > 0 => m * m * n),
        Routine { stacks: Some(&[0]), ..geqrt },
        Routine { fresh: Some(2), ..open },
        routine!("larfb_gather", 2, 1, Gemm, gather,
            [[m, k], [l, n], [r, c]] if (l, c) == (m, n) && r >= k => 2.0 * m * n * k),
        routine!("larfb_close", 2, 2, Trsm, close,
            [[m, k], [t, u], [r, c], [l, n]] if (k, u, l, c) == (m, m, m, n) && t >= m && r >= m
                => 2.0 * m * m * n),
        routine!("larfb_update", 2, 1, Gemm, update,
            [[m, k], [r, c], [l, n]] if (l, c) == (m, n) && r >= k => 2.0 * m * n * k),
    ]
}

fn product<T: Real>(call: &mut Call<'_, T>, update: Update, transposed: bool) -> Result<()> {
    let (a, b) = (call.read(0).view(), call.read(1).view());
    let b = if transposed { b.transpose() } else { b };
    T::multiply(whole(call.write(0).view_mut()), update, whole(a), whole(b));
    Ok(())
}

fn potrf<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    T::cholesky(call.write(0).view_mut()).map_err(|column| {
        let at = call.origin(0)[1] + column + 1;
        Error::Config(format!(
            "the matrix is not positive definite: the pivot in row {at}, column {at} is not above \
             zero; LU factors such a matrix"
        ))
    })
}

fn trsm<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    T::solve_lower(call.read(0).view(), false, call.write(0).view_mut().transpose_mut());
    Ok(())
}

fn trsm_unit<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    T::solve_lower(call.read(0).view(), true, call.write(0).view_mut());
    Ok(())
}

fn syrk<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    let a = call.read(0).view();
    let lower = (call.write(0).view_mut(), TriangularLower);
    T::multiply(lower, Update::Subtract, whole(a), whole(a.transpose()));
    Ok(())
}

/// Runs `work` on a stack of blocks as one matrix.
fn as_panel<T: Real, R>(
    stack: &mut [&mut Matrix<T>],
    work: impl FnOnce(&mut Matrix<T>) -> R,
) -> Result<R> {
    if let [block] = stack {
        return Ok(work(block));
    }
    let mut panel =
        Matrix::zeros(stack.iter().map(|block| block.rows()).sum(), stack[0].columns())?;
    let mut copy = |panel: &mut Matrix<T>, back: bool| {
        for column in 0..panel.columns() {
            let mut top = 0;
            for block in stack.iter_mut().map(|block| block.column_mut(column)) {
                let piece = &mut panel.column_mut(column)[top..][..block.len()];
                top += block.len();
                if back { block.copy_from_slice(piece) } else { piece.copy_from_slice(block) }
            }
        }
    };
    copy(&mut panel, false);
    let result = work(&mut panel);
    copy(&mut panel, true);
    Ok(result)
}

fn getrf<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    let [top, left] = call.origin(0);
    let (order, zero) = as_panel(call.write_stack(0), |panel| {
        let order = T::lu(panel.view_mut());
        (order, (0..panel.columns()).find(|&at| panel[(at, at)] == T::zeroed()))
    })?;
    if let Some(column) = zero {
        return Err(Error::Config(format!(
            "the matrix is singular: column {} has no pivot, so it depends on the columns before it",
            left + column + 1
        )));
    }
    // Replays the permutation as exchanges, as LAPACK records it.
    let mut rows: Vec<usize> = (0..order.len()).collect();
    let mut places = rows.clone();
    for (at, pivot) in call.write(1).as_mut_slice().iter_mut().enumerate() {
        let other = places[order[at]];
        places[rows[at]] = other;
        rows.swap(at, other);
        *pivot = T::from_f64((top + other) as f64);
    }
    Ok(())
}

fn laswp<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    let ([top, _], pivots) = (call.origin(0), call.read_stack(0));
    let stack = call.write_stack(0);
    let places: Vec<(usize, usize)> = (stack.iter().enumerate())
        .flat_map(|(number, block)| (0..block.rows()).map(move |row| (number, row)))
        .collect();
    let exchange = |(at, &pivot): (usize, &T)| {
        let other = (pivot.into() as usize).checked_sub(top).and_then(|row| places.get(row));
        other.map(|&other| (places[at], other))
    };
    let pivots = pivots.iter().flat_map(|block| block.as_slice());
    let exchanges: Vec<_> = (pivots.enumerate().map(exchange).collect::<Option<_>>())
        .ok_or_else(|| Error::program("a pivot names a row outside the blocks that it is given"))?;
    for column in 0..stack[0].columns() {
        let mut pieces: Vec<&mut [T]> = stack.iter_mut().map(|it| it.column_mut(column)).collect();
        for &((block, row), (other_block, other_row)) in &exchanges {
            let (here, there) = (pieces[block][row], pieces[other_block][other_row]);
            (pieces[block][row], pieces[other_block][other_row]) = (there, here);
        }
    }
    Ok(())
}

// T and W are as tall as the widest block column, and each routine uses the rows that it needs.

fn geqrt<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    let [stack, t] = &mut call.writes[..] else { unreachable!("it writes two operands") };
    let t = t[0].view_mut();
    as_panel(stack, |panel| {
        let width = panel.columns();
        householder::factor(panel.view_mut(), t.get_mut(..width, ..))
    })?
}

fn open<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    let (v, c) = (call.read(0).view(), call.read(1).view());
    householder::project(call.write(0).view_mut().get_mut(..v.ncols(), ..), v, c);
    Ok(())
}

fn gather<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    let (v, c) = (call.read(0).view(), call.read(1).view());
    let w = call.write(0).view_mut().get_mut(..v.ncols(), ..);
    T::multiply(whole(w), Update::Add, whole(v.transpose()), whole(c));
    Ok(())
}

fn close<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    let (v, t) = (call.read(0).view(), call.read(1).view());
    let [w, c] = &mut call.writes[..] else { unreachable!("it writes two operands") };
    let (width, sum) = (v.ncols(), w[0].clone());
    let t = (t.get(..width, ..).transpose(), TriangularLower);
    let to = whole(w[0].view_mut().get_mut(..width, ..));
    T::multiply(to, Update::Set, t, whole(sum.view().get(..width, ..)));
    householder::subtract(c[0].view_mut(), v, w[0].view().get(..width, ..));
    Ok(())
}

fn update<T: Real>(call: &mut Call<'_, T>) -> Result<()> {
    let (v, w) = (call.read(0).view(), call.read(1).view());
    let c = whole(call.write(0).view_mut());
    T::multiply(c, Update::Subtract, whole(v), whole(w.get(..v.ncols(), ..)));
    Ok(())
}
