//! The distributed grid, against a serial stencil that has no blocks and no halos.

use std::array::from_fn;

use midplane::grid::{Grid, Halo};
use midplane::{Comm, Duration, Op, Work};

use crate::support::{Dice, everywhere, failure, on_both_carriers};

/// Every point of a box, with the first axis fastest.
fn points<const N: usize>(lengths: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    let stride = move |axis: usize| lengths[..axis].iter().product::<usize>();
    (0..stride(N)).map(move |index| from_fn(|axis| index / stride(axis) % lengths[axis]))
}

/// A hash, so that any wrong or misplaced cell shows.
fn mix(values: impl IntoIterator<Item = u64>) -> u64 {
    values
        .into_iter()
        .fold(1, |hash, value| (hash ^ value).wrapping_mul(0x9e37_79b9).rotate_left(23))
}

fn equals_the_serial_stencil<const N: usize>(seed: u64, most_cells: usize, most_halo: usize) {
    let mut dice = Dice(seed);
    let cells: [usize; N] = from_fn(|_| 1 + dice.below(most_cells));
    let halo: [usize; N] = from_fn(|_| dice.below(most_halo + 1));
    let (periodic, corners): ([bool; N], _) = (from_fn(|_| dice.below(2) == 0), dice.below(2) == 0);
    let machine = ["bgl:1x1x1", "bgl:2x1x1", "rhinet2:7", "bgl:3x2x2", "bgl:2x2x2"][dice.below(5)];
    let offsets: Vec<[isize; N]> = points(halo.map(|width| 2 * width + 1))
        .map(|at| from_fn(|axis| at[axis] as isize - halo[axis] as isize))
        .filter(|offset: &[isize; N]| corners || offset.iter().filter(|&&it| it != 0).count() < 2)
        .collect();
    let start = |at: [usize; N]| mix(at.map(|it| it as u64));
    let edge = |at: [isize; N]| !mix(at.map(|it| it as u64));

    let mut whole: Vec<u64> = points(cells).map(start).collect();
    for _ in 0..3 {
        let read = |at: [usize; N], offset: &[isize; N]| {
            let at: [isize; N] = from_fn(|axis| match at[axis] as isize + offset[axis] {
                place if periodic[axis] => place.rem_euclid(cells[axis] as isize),
                place => place,
            });
            let index = (0..N).rev().try_fold(0, |index, axis| {
                let place = usize::try_from(at[axis]).ok().filter(|&place| place < cells[axis])?;
                Some(index * cells[axis] + place)
            });
            index.map_or_else(|| edge(at), |index| whole[index])
        };
        let step = |at| start(at) ^ mix(offsets.iter().map(|offset| read(at, offset)));
        whole = points(cells).map(step).collect();
    }

    let run = on_both_carriers(machine, |world| {
        let grid =
            Grid::builder(cells).halo(halo).periodic(periodic).corners(corners).build(world)?;
        let mut field = grid.field(start);
        field.set_edges(edge);
        for _ in 0..2 {
            field.update(Work::flops(1.0), |u| {
                start(u.at()) ^ mix(offsets.iter().map(|&it| u[it]))
            })?;
        }
        // The last step is by hand, into a second field.
        field.exchange()?;
        let mut next = grid.field(|_| 0);
        for (at, _) in field.iter() {
            next[at] = start(at) ^ mix(offsets.iter().map(|&it| field.around(at)[it]));
        }
        next.gather(world.size() - 1)
    });
    let case = format!("{cells:?} {halo:?} {periodic:?} {corners} {machine}");
    assert_eq!(run.unwrap().results().last(), Some(&Some(whole)), "{case}");
}

#[test]
fn any_axes_halo_corners_and_edges_equal_the_serial_stencil() {
    for seed in 0..25 {
        equals_the_serial_stencil::<1>(seed, 14, 11);
        equals_the_serial_stencil::<2>(seed, 9, 3);
        equals_the_serial_stencil::<3>(seed, 6, 2);
        equals_the_serial_stencil::<4>(seed, 3, 1);
    }
}

#[test]
fn the_cut_uses_every_rank_that_it_can_and_keeps_faces_small() {
    for (machine, cells, blocks) in [
        ("bgl:4x4x4", [64, 64, 64], [4, 4, 4]),
        ("bgl:4x2x1", [800, 10, 10], [8, 1, 1]),
        ("bgl:4x4x1", [64, 1, 64], [4, 1, 4]),
        ("bgl:7x1x1", [3, 2, 1], [3, 2, 1]),
    ] {
        let run = on_both_carriers(machine, |world| {
            let grid = Grid::builder(cells).periodic([true; 3]).build(world)?;
            let own = grid.field(|_| 0u8).iter().count();
            Ok((grid.blocks(), world.allreduce_value(own, Op::Sum)?))
        });
        assert_eq!(run.unwrap().results()[0], (blocks, cells.iter().product()));
    }
}

#[test]
fn an_update_hides_its_exchange_behind_the_inner_cells() {
    let time = |each: Duration, overlaps: bool| {
        let run = everywhere("bgl:2x1x1", |world| {
            let grid = Grid::builder([24, 24, 24]).blocks([1, 1, 2]).build(world)?;
            let (mut field, start) = (grid.field(|_| 1.0), world.now());
            match overlaps {
                true => field.update(each, |u| u[[0, 0, 1]])?,
                false => field.exchange()?,
            }
            Ok((world.now() - start).as_secs_f64())
        });
        run.results()[0]
    };
    let (exchange, computing) = (time(Duration::ZERO, false), 24.0 * 24.0 * 12.0 * 50e-9);
    let both = time(Duration::from_nanos(50), true);
    assert!(computing < both && both < computing + exchange / 2.0, "{both} {computing} {exchange}");
}

#[test]
fn fields_are_exchanged_at_once_and_by_shared_pages_alike() {
    everywhere("rhinet2:4", |world| {
        let grid = Grid::builder([6, 4]).periodic([true; 2]).corners(true).build(world)?;
        let (mut a, mut b) = (grid.field(|[x, y]| x + 10 * y), grid.field(|[x, y]| [y, x]));
        let (mut halo, mut cells) = (Halo::shared(&grid)?, a.as_slice().to_vec());
        a.exchange_while(|_| b.exchange())??;
        for ([x, y], _) in a.iter() {
            assert_eq!(a.around([x, y])[[1, -1]], (x + 1) % 6 + 10 * ((y + 3) % 4));
            assert_eq!(b.around([x, y])[[-1, 0]], [y, (x + 5) % 6]);
        }
        halo.pack(&cells, ..2);
        halo.pack(&cells, 2..);
        halo.exchange(|| ())?;
        (0..grid.padded()[1]).for_each(|layer| halo.unpack(&mut cells, layer..=layer));
        assert_eq!(cells, a.as_slice());
        Ok(())
    });
}

#[test]
fn a_grid_or_a_read_that_cannot_be_right_stops_the_run_with_its_fix() {
    type Program = fn(&Comm) -> midplane::Result<()>;
    fn read(world: &Comm, offset: [isize; 2]) -> midplane::Result<()> {
        Grid::builder([4, 4]).build(world)?.field(|_| 0).update(Work::default(), |u| u[offset])
    }
    fn peek(world: &Comm, at: usize) -> midplane::Result<()> {
        let grid = Grid::builder([8]).periodic([true]).build(world)?;
        let _ = grid.field(|_| 0).around([at]);
        Ok(())
    }
    let cases: [(Program, &str); 8] = [
        (|it| Grid::builder([4, 0]).build(it).map(drop), "empty axis"),
        (|it| Grid::builder([4]).halo([usize::MAX]).build(it).map(drop), "too large"),
        (|it| Grid::builder([4]).blocks([5]).build(it).map(drop), "each needs a cell"),
        (|it| Grid::builder([4]).blocks([2]).build(it).map(drop), "more than the 1 ranks"),
        (|it| read(it, [2, 0]), "beyond the halo"),
        (|it| read(it, [1, -1]), "corners(true)"),
        (|it| peek(it, 0), "exchange the field first"),
        (|it| peek(it, 8), "not in this rank's"),
    ];
    for (program, words) in cases {
        let text = failure("bgl:1x1x1", program).to_string();
        assert!(text.contains(words), "{text}");
    }
}

#[cfg(feature = "ndarray")]
#[test]
fn views_have_the_grids_axes_and_write_through() {
    everywhere("bgl:7x1x1", |world| {
        let grid = Grid::builder([5, 3, 2]).halo([2, 1, 0]).periodic([true; 3]).build(world)?;
        let value = |[x, y, z]: [usize; 3]| x + 10 * y + 100 * z;
        let (mut field, [xs, ys, zs]) = (grid.field(value), grid.region());
        assert_eq!(field.view().shape(), [xs.len(), ys.len(), zs.len()]);
        for ((x, y, z), &cell) in field.view().indexed_iter() {
            assert_eq!(cell, value([xs.start + x, ys.start + y, zs.start + z]));
        }
        field.view_mut().map_inplace(|cell| *cell += 1);
        field.padded_view_mut().map_inplace(|cell| *cell *= 2);
        field.exchange()?;
        assert!(field.iter().all(|(at, cell)| cell == 2 * value(at) + 2));
        let ghost = 2 * value([(xs.start + 3) % 5, ys.start, zs.start]) + 2;
        assert_eq!(field.padded_view().get([0, 1, 0]), grid.cart().map(|_| &ghost));
        Ok(())
    });
}
