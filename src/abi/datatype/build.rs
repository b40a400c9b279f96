//! The calls that make datatypes (MPI 4.1, section 5.1.2).

use std::rc::Rc;

use super::decode::{Combiner, Contents};
use super::{Type, sized};
use crate::abi::call::{Call, entries};
use crate::abi::constants::{UNDEFINED, constant};
use crate::abi::error::{Class, Outcome};
use crate::abi::handles::Handle;
use crate::abi::pointers::{Ptr, Wide, count};
use crate::mpi::{Basic, Datatype, Distribution, Family};

// The values of `MPI_ORDER_` and `MPI_DISTRIBUTE_` constants in the standard ABI.
const ORDER_C: i32 = constant!(ORDER_C);
const ORDER_FORTRAN: i32 = constant!(ORDER_FORTRAN);
const NONE: i32 = constant!(DISTRIBUTE_NONE);
const BLOCK: i32 = constant!(DISTRIBUTE_BLOCK);
const CYCLIC: i32 = constant!(DISTRIBUTE_CYCLIC);
const DEFAULT_BLOCK: i32 = constant!(DISTRIBUTE_DFLT_DARG);

impl Call<'_> {
    /// The type to build on, and a record of the constructor that uses it.
    fn base_type(&self, combiner: Combiner, old: Handle) -> Outcome<(Datatype, Contents)> {
        let old = self.type_object(old)?;
        Ok((old.datatype.clone(), Contents::new(self, combiner, vec![old])))
    }

    fn define(&self, datatype: Datatype, contents: Contents, result: Ptr<Handle>) -> Outcome {
        result.check()?;
        result.set(
            self.rank.types.derived.insert(self, Type::new(datatype, contents.into(), false))?,
        )
    }

    /// The type of a Fortran kind, from its precision and range, or from an integer's range.
    /// The same arguments always give the same handle (MPI 4.1, section 19.1.9).
    fn kind(&self, combiner: Combiner, wanted: &[i32], result: Ptr<Handle>) -> Outcome {
        let key = [combiner as i32, wanted[0], wanted[wanted.len() - 1]];
        if let Some(handle) = self.rank.types.kinds.borrow().get(&key) {
            return result.set(*handle);
        }
        let Some(basic) = kind(combiner, wanted) else {
            return Class::Arg.fail("no Fortran kind has that precision and range");
        };
        let contents = Rc::new(Contents::new(self, combiner, Vec::new()).integers(wanted));
        let object = Type::new(Datatype::predefined(basic), contents.clone(), true);
        let handle = self.rank.types.derived.insert(self, object)?;
        contents.fixed.set(Some(handle));
        self.rank.types.kinds.borrow_mut().insert(key, handle);
        result.set(handle)
    }
}

/// The type that GNU Fortran selects for a decimal precision and range, or an integer's range.
fn kind(combiner: Combiner, wanted: &[i32]) -> Option<Basic> {
    let &[precision, range] = wanted else {
        let sizes = [(2, 1), (4, 2), (9, 4), (18, 8), (38, 16)];
        return sized(Family::Signed, sizes.iter().find(|size| wanted[0] <= size.0)?.1);
    };
    let kinds = [
        (6, 37, Basic::Real4, Basic::Complex8),
        (15, 307, Basic::Real8, Basic::Complex16),
        (
            if cfg!(target_arch = "x86_64") { 18 } else { 33 },
            4931,
            Basic::LongDouble,
            Basic::LongDoubleComplex,
        ),
        (33, 4931, Basic::Real16, Basic::Complex32),
    ];
    let kind = kinds.iter().find(|kind| precision <= kind.0 && range <= kind.1)?;
    (wanted != [UNDEFINED; 2]).then_some(if combiner == Combiner::F90Real {
        kind.2
    } else {
        kind.3
    })
}

fn length(value: i64) -> Outcome<usize> {
    count(value, "a block's length").map_err(|error| error.with_class(Class::Arg))
}

/// Blocks of `old`, whose starts count `bytes` or else whole types.
fn blocks(
    old: &Datatype,
    lengths: impl Iterator<Item = i64>,
    starts: &[i64],
    bytes: bool,
) -> Outcome<Datatype> {
    let block = |(each, &start): (i64, &i64)| {
        let start = if bytes { start as isize } else { old.bytes_in(start as isize)? };
        Ok((start, length(each)?, old.clone()))
    };
    let new = Datatype::structure(lengths.zip(starts).map(block).collect::<Outcome<Vec<_>>>()?)?;
    Ok(if bytes { new } else { new.in_extents_of(old) })
}

/// Puts an array's dimensions in C's order.
fn ordered<T>(mut dimensions: Vec<T>, order: i32) -> Outcome<Vec<T>> {
    match order {
        ORDER_C => {}
        ORDER_FORTRAN => dimensions.reverse(),
        _ => return Class::Arg.fail("the order must be MPI_ORDER_C or MPI_ORDER_FORTRAN"),
    }
    Ok(dimensions)
}

/// Checks one dimension of a distributed array.
fn distribution(
    length: i64,
    distrib: i32,
    block: i32,
    processes: i32,
    rank: &mut i32,
) -> Outcome<Distribution> {
    if length < 1 || processes < 1 || block < 1 && distrib != NONE {
        return Class::Arg.fail("the lengths, blocks and numbers of processes must be positive");
    }
    let (length, process) = (length as usize, (*rank % processes) as usize);
    *rank /= processes;
    let processes = processes as usize;
    let block = match (distrib, block) {
        (NONE, _) if processes == 1 => length,
        (BLOCK, DEFAULT_BLOCK) => length.div_ceil(processes),
        (BLOCK, block) if block as usize * processes >= length => block as usize,
        (CYCLIC, DEFAULT_BLOCK) => 1,
        (CYCLIC, block) => block as usize,
        _ => return Class::Arg.fail("a dimension cannot be distributed in that way"),
    };
    Ok(Distribution { length, block, processes, process })
}

entries! {
    fn MPI_Type_contiguous(call, n: i64, old: Handle, result: Ptr<Handle>) {
        let (old, contents) = call.base_type(Combiner::Contiguous, old)?;
        call.define(old.contiguous(count(n, "the count")?)?, contents.counts(&[n]), result)
    }

    fn MPI_Type_vector(call, n: i64, each: i64, stride: i64, old: Handle, result: Ptr<Handle>) {
        let (old, contents) = call.base_type(Combiner::Vector, old)?;
        let new = old.vector(count(n, "the count")?, length(each)?, stride as isize)?;
        call.define(new, contents.counts(&[n, each, stride]), result)
    }

    fn MPI_Type_create_hvector(
        call, n: i64, each: i64, stride: i64, old: Handle, result: Ptr<Handle>,
    ) {
        let (old, contents) = call.base_type(Combiner::Hvector, old)?;
        let new = old.strided(count(n, "the count")?, length(each)?, stride as isize)?;
        call.define(new, contents.counts(&[n, each]).addresses(&[stride]), result)
    }

    fn MPI_Type_indexed(
        call, n: i64, lengths: Wide, starts: Wide, old: Handle, result: Ptr<Handle>,
    ) {
        let ((old, contents), many) =
            (call.base_type(Combiner::Indexed, old)?, count(n, "the count")?);
        let (lengths, starts) = (lengths.read(call, many)?, starts.read(call, many)?);
        let new = blocks(&old, lengths.iter().copied(), &starts, false)?;
        call.define(new, contents.counts(&[n]).counts(&lengths).counts(&starts), result)
    }

    fn MPI_Type_create_hindexed(
        call, n: i64, lengths: Wide, starts: Ptr<i64>, old: Handle, result: Ptr<Handle>,
    ) {
        let ((old, contents), many) =
            (call.base_type(Combiner::Hindexed, old)?, count(n, "the count")?);
        let (lengths, starts) = (lengths.read(call, many)?, starts.read(many)?);
        let new = blocks(&old, lengths.iter().copied(), &starts, true)?;
        call.define(new, contents.counts(&[n]).counts(&lengths).addresses(&starts), result)
    }

    fn MPI_Type_create_indexed_block(
        call, n: i64, each: i64, starts: Wide, old: Handle, result: Ptr<Handle>,
    ) {
        let (old, contents) = call.base_type(Combiner::IndexedBlock, old)?;
        let starts = starts.read(call, count(n, "the count")?)?;
        let new = blocks(&old, std::iter::repeat(each), &starts, false)?;
        call.define(new, contents.counts(&[n, each]).counts(&starts), result)
    }

    fn MPI_Type_create_hindexed_block(
        call, n: i64, each: i64, starts: Ptr<i64>, old: Handle, result: Ptr<Handle>,
    ) {
        let (old, contents) = call.base_type(Combiner::HindexedBlock, old)?;
        let starts = starts.read(count(n, "the count")?)?;
        let new = blocks(&old, std::iter::repeat(each), &starts, true)?;
        call.define(new, contents.counts(&[n, each]).addresses(&starts), result)
    }

    fn MPI_Type_create_struct(
        call, n: i64, lengths: Wide, starts: Ptr<i64>, types: Ptr<Handle>, result: Ptr<Handle>,
    ) {
        let many = count(n, "the count")?;
        let (lengths, starts) = (lengths.read(call, many)?, starts.read(many)?);
        let types = types.read(many)?.into_iter().map(|handle| call.type_object(handle));
        let types = types.collect::<Outcome<Vec<_>>>()?;
        let field =
            |at: usize| Ok((starts[at] as isize, length(lengths[at])?, types[at].datatype.clone()));
        let new = Datatype::structure((0..many).map(field).collect::<Outcome<Vec<_>>>()?)?.padded();
        let contents = Contents::new(call, Combiner::Struct, types);
        call.define(new, contents.counts(&[n]).counts(&lengths).addresses(&starts), result)
    }

    // MPI 4.1, section 5.1.3.
    fn MPI_Type_create_subarray(
        call, rank: i32, sizes: Wide, lengths: Wide, starts: Wide, order: i32, old: Handle,
        result: Ptr<Handle>,
    ) {
        let ((old, contents), n) =
            (call.base_type(Combiner::Subarray, old)?, count(rank, "ndims")?);
        let (sizes, lengths, starts) =
            (sizes.read(call, n)?, lengths.read(call, n)?, starts.read(call, n)?);
        let dimension = |at: usize| {
            let start = length(starts[at])?;
            Ok((length(sizes[at])?, start..start + length(lengths[at])?))
        };
        let new = old.subarray(&ordered((0..n).map(dimension).collect::<Outcome<_>>()?, order)?)?;
        let contents = contents.integers(&[rank]).counts(&sizes).counts(&lengths).counts(&starts);
        call.define(new, contents.integers(&[order]), result)
    }

    // The grid of processes is in C's order, whatever the array's. MPI 4.1, section 5.1.4.
    fn MPI_Type_create_darray(
        call, size: i32, rank: i32, dimensions: i32, sizes: Wide, distribs: Ptr<i32>,
        dargs: Ptr<i32>, grid: Ptr<i32>, order: i32, old: Handle, result: Ptr<Handle>,
    ) {
        let ((old, contents), n) =
            (call.base_type(Combiner::Darray, old)?, count(dimensions, "ndims")?);
        let (sizes, distribs, dargs, grid) =
            (sizes.read(call, n)?, distribs.read(n)?, dargs.read(n)?, grid.read(n)?);
        if !(0..size).contains(&rank)
            || grid.iter().try_fold(1, |all, &it| it.checked_mul(all)) != Some(size)
        {
            return Class::Arg
                .fail(format!("the grid must have {size} processes, among them rank {rank}"));
        }
        let mut left = rank;
        let axes = (0..n)
            .rev()
            .map(|at| distribution(sizes[at], distribs[at], dargs[at], grid[at], &mut left));
        let mut axes = axes.collect::<Outcome<Vec<_>>>()?;
        axes.reverse();
        let contents =
            contents.integers(&[size, rank, dimensions]).counts(&sizes).integers(&distribs);
        let contents = contents.integers(&dargs).integers(&grid).integers(&[order]);
        call.define(old.distributed(&ordered(axes, order)?)?, contents, result)
    }

    // MPI 4.1, section 5.1.7.
    fn MPI_Type_create_resized(
        call, old: Handle, lower_bound: i64, extent: i64, result: Ptr<Handle>,
    ) {
        let (old, contents) = call.base_type(Combiner::Resized, old)?;
        let new = old.resized(lower_bound as isize, extent as isize)?;
        call.define(new, contents.addresses(&[lower_bound, extent]), result)
    }

    // MPI 4.1, section 5.1.10.
    fn MPI_Type_dup(call, old: Handle, result: Ptr<Handle>) {
        let (original, (datatype, contents)) =
            (call.type_object(old)?, call.base_type(Combiner::Dup, old)?);
        let copy = Type::new(datatype, contents.into(), original.committed.get());
        result.set(crate::abi::handles::Kind::Datatype.null())?;
        original.attributes.copy_to(old, &copy.attributes)?;
        result.set(call.rank.types.derived.insert(call, copy)?)
    }

    fn MPI_Type_create_f90_integer(call, range: i32, result: Ptr<Handle>) {
        call.kind(Combiner::F90Integer, &[range], result)
    }

    fn MPI_Type_create_f90_real(call, precision: i32, range: i32, result: Ptr<Handle>) {
        call.kind(Combiner::F90Real, &[precision, range], result)
    }

    fn MPI_Type_create_f90_complex(call, precision: i32, range: i32, result: Ptr<Handle>) {
        call.kind(Combiner::F90Complex, &[precision, range], result)
    }
}
