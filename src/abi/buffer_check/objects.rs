//! Compares a buffer with the variable or block that it lies in, in a run that is checked.
//!
//! A buffer's values must lie in the program's memory (MPI 4.1, section 5.1.12), and have the types
//! that its datatype gives them (section 3.3.1). A window's memory must live as long as the window
//! (section 12.2.5).

use std::cell::RefCell;
use std::ops::{ControlFlow, Range};

use rustc_hash::FxHashSet;

use super::buffer_name;
use crate::abi::call::Call;
use crate::abi::error::{CallError, Class as ErrorClass, Outcome};
use crate::abi::memory_map::{
    Class, Declaration, Lifetime, MemoryMap, Object, ObjectKind, Scalars,
};
use crate::error::Error;
use crate::mpi::{Basic, Family, Memory, Moment};
use crate::observe::{FindingKind, Site, Text};

/// Of a datatype that leaves its first object, so many blocks are looked at.
const MOST_BLOCKS: usize = 1024;
/// The types of so many runs of values are compared, each with so many members.
const MOST_RUNS: usize = 64;

/// The calls whose pointers have been compared with a type. The answer would be the same again.
#[derive(Default)]
pub(super) struct ComparedPointers(RefCell<FxHashSet<(Site, bool, usize)>>);

/// The object that an operation under way or a window uses, which must not end before it.
pub(in crate::abi) struct Lease {
    pub made: Moment,
    kind: ObjectKind,
    lifetime: Lifetime,
}

/// The look at one buffer.
struct Inspection<'a> {
    call: &'a Call<'a>,
    map: &'a dyn MemoryMap,
    /// Such as "send buffer".
    what: &'a str,
    /// The object that was found last.
    last: Option<Object>,
}

impl Call<'_> {
    /// Checks a buffer that the call reads or `writes`.
    #[inline]
    pub(in crate::abi) fn inspect(&self, buffer: &Memory, writes: bool) -> Outcome {
        if self.rank.is_checked { self.lease(buffer, writes).map(drop) } else { Ok(()) }
    }

    /// Checks the two buffers of a call that moves data within the rank.
    #[inline]
    pub(in crate::abi) fn inspect_copy(&self, from: &Memory, to: &Memory) -> Outcome {
        self.inspect(from, false).and_then(|()| self.inspect(to, true))
    }

    /// Checks the blocks of a collective's buffer, which are not empty. Unless they are `apart`, as
    /// displacements in bytes may put them, all belong to the object of the first.
    #[cold]
    pub(in crate::abi) fn inspect_blocks(&self, blocks: &[&Memory], apart: bool) -> Outcome {
        let Some(mut inspection) = self.inspection("buffer") else { return Ok(()) };
        let spans =
            blocks.iter().filter(|it| it.datatype().is_contiguous(1)).filter_map(|it| span(it));
        let around = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        if let Some(all) = spans.reduce(around).filter(|_| !apart) {
            inspection.check_range(all)?;
        }
        for block in blocks.iter().take(MOST_BLOCKS) {
            inspection.check_size(block)?;
        }
        let typed = blocks.iter().take(if apart { MOST_RUNS } else { 1 });
        typed.for_each(|block| inspection.check_types(block, None));
        Ok(())
    }

    /// Checks `size` bytes that the program hands over for longer than the call. `what` names them.
    pub(in crate::abi) fn lease_bytes(
        &self,
        (start, size): (usize, usize),
        what: &str,
    ) -> Outcome<Option<Lease>> {
        let Some(mut inspection) = self.inspection(what).filter(|_| size > 0) else {
            return Ok(None);
        };
        inspection.check_range(start..start.saturating_add(size))?;
        Ok(inspection.lease())
    }

    /// Checks a buffer, and gives what it takes to see later that its memory is still there.
    #[cold]
    pub(super) fn lease(&self, buffer: &Memory, writes: bool) -> Outcome<Option<Lease>> {
        let Some(mut inspection) = self.inspection(buffer_name(writes)) else { return Ok(None) };
        inspection.check_size(buffer)?;
        inspection.check_types(buffer, Some(writes));
        Ok(inspection.lease())
    }

    /// What to say of a lease, if its object is gone. `what` names its use.
    #[cold]
    pub(in crate::abi) fn loss_of(&self, lease: &Lease, what: &str) -> Option<Text> {
        self.rank.host.memory_map()?.has_ended(&lease.lifetime).then_some(())?;
        let words = match &lease.kind {
            ObjectKind::Variable(name) => format!("its {what}, `{name}`, went out of scope"),
            ObjectKind::Frame => format!("its {what} was on the stack of a function that returned"),
            _ => format!("its {what} was freed"),
        };
        Some(Text::from(words + " before ").call(self.world().process().moment().0))
    }

    fn inspection<'a>(&'a self, what: &'a str) -> Option<Inspection<'a>> {
        let map = self.rank.is_checked.then(|| self.rank.host.memory_map())??;
        Some(Inspection { call: self, map, what, last: None })
    }
}

/// From a buffer's first byte to its last, unless it is empty.
fn span(buffer: &Memory) -> Option<Range<usize>> {
    let ends = buffer.datatype().span(buffer.count())?;
    let [start, end] = ends.map(|offset| buffer.address().wrapping_add_signed(offset));
    (start < end).then_some(start..end)
}

impl Inspection<'_> {
    fn object_at(&mut self, address: usize) -> Option<&Object> {
        if !self.last.as_ref().is_some_and(|last| last.range.contains(&address)) {
            self.last = self.map.object_at(address);
        }
        self.last.as_ref()
    }

    fn lease(self) -> Option<Lease> {
        let Object { kind, lifetime, .. } = self.last?;
        let made = self.call.world().process().moment();
        (!matches!(lifetime, Lifetime::Static)).then_some(Lease { made, kind, lifetime })
    }

    /// A datatype may join separate variables by their addresses. So if the buffer is not within
    /// one object, each block only has to stay within its own.
    fn check_size(&mut self, buffer: &Memory) -> Outcome {
        let Some(all) = span(buffer) else { return Ok(()) };
        let holds_all = |it: &Object| all.end <= it.range.end && vacancy(&it.kind).is_none();
        if self.object_at(all.start).is_some_and(holds_all) {
            return Ok(());
        }
        let (mut fault, mut left) = (None, MOST_BLOCKS);
        let at = |offset| buffer.address().wrapping_add_signed(offset);
        buffer.datatype().block_spans(buffer.count(), &mut |first, [start, end]| {
            (fault, left) = (self.fault(at(first), at(start)..at(end)), left - 1);
            if fault.is_none() && left > 0 {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        // Values of one type are more likely meant for one array than for the variable beside it.
        if fault.is_some() && buffer.datatype().basic().is_some() {
            fault = self.fault(all.start, all).or(fault);
        }
        fault.map_or(Ok(()), |fault| self.stop(fault))
    }

    fn check_range(&mut self, range: Range<usize>) -> Outcome {
        self.fault(range.start, range).map_or(Ok(()), |fault| self.stop(fault))
    }

    /// What is wrong, unless the object at `first` holds all of `range`.
    fn fault(&mut self, first: usize, range: Range<usize>) -> Option<(FindingKind, String)> {
        let (what, object) = (self.what, self.object_at(first)?);
        let size = object.range.len();
        let place = || match &object.kind {
            ObjectKind::Variable(name) => format!("`{name}`, which has {size}"),
            ObjectKind::Block => format!("a heap block of {size}"),
            _ => "its function's part of the stack".into(),
        };
        let bytes = |count| if count == 1 { "1 byte".into() } else { format!("{count} bytes") };
        let past = range.end.saturating_sub(object.range.end);
        let before = object.range.start.saturating_sub(range.start);
        Some(match (vacancy(&object.kind), past, before) {
            (Some(place), ..) => (FindingKind::BufferFreed, format!("its {what} is {place}")),
            (None, 0, 0) => return None,
            (None, 0, _) => (
                FindingKind::BufferOverrun,
                format!("its {what} reaches {} before {}", bytes(before), place()),
            ),
            (None, ..) => (
                FindingKind::BufferOverrun,
                format!("its {what} reaches {} past the end of {}", bytes(past), place()),
            ),
        })
    }

    /// Ends the rank, since the call could overwrite anything, the findings included.
    fn stop(&self, (kind, text): (FindingKind, String)) -> Outcome {
        let process = self.call.world().process();
        if process.ignores(kind) {
            return Ok(());
        }
        process.note(kind, text);
        let how = format!(
            "--check has stopped {}, which would use memory that is not its own; `--ignore {}` \
             lets it go on",
            self.call.name,
            kind.name()
        );
        Err(CallError::new(ErrorClass::Buffer as i32, Error::Exit { code: 1, how }))
    }

    /// Whether the call `writes` the buffer tells it from the call's other one. Where that is not
    /// known, its pointer is compared each time.
    fn check_types(&mut self, buffer: &Memory, writes: Option<bool>) {
        let (call, mut left) = (self.call, MOST_RUNS);
        let mut pointers = None;
        buffer.datatype().placed_runs(buffer.count(), &mut |offset, basic, count| {
            left -= 1;
            let next = if left > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
            if matches!(basic.family(), Family::Byte | Family::Packed) {
                return next;
            }
            let (start, map) = (buffer.address().wrapping_add_signed(offset), self.map);
            let declarations = match self.object_at(start) {
                Some(object) if !object.declarations.is_empty() => &object.declarations,
                _ => pointers.get_or_insert_with(|| {
                    let compared = &call.rank.buffer_checker.pointers.0;
                    let is_new = writes.is_none_or(|it| {
                        compared.borrow_mut().insert((call.site, it, basic.code()))
                    });
                    if is_new { map.pointers_to(buffer.address()) } else { Vec::new() }
                }),
            };
            let clashes: Option<Vec<_>> =
                declarations.iter().map(|it| clash(it, start, basic, count)).collect();
            if let Some(held) = clashes.as_ref().and_then(|all| all.first()) {
                let text = format!("its buffer `{}` holds {held}", declarations[0].name);
                call.world().process().note(FindingKind::BufferType, text);
                return ControlFlow::Break(());
            }
            next
        });
    }
}

fn vacancy(kind: &ObjectKind) -> Option<&'static str> {
    match kind {
        ObjectKind::VacantHeap => {
            Some("in no block of the heap; it was freed, or its pointer is out of bounds")
        }
        ObjectKind::VacantStack => Some("on the stack of a function that has returned"),
        ObjectKind::Unmapped => Some(
            "at an address that has no memory; look for a pointer or a displacement that is not set",
        ),
        _ => None,
    }
}

/// What is wrong with the first value in a variable that does not suit `count` of `basic` at `start`.
fn clash(variable: &Declaration, start: usize, basic: Basic, count: usize) -> Option<String> {
    let mut offset = start.checked_sub(variable.start)?;
    let (end, name) = (offset + count * basic.size(), basic.name());
    for _ in 0..MOST_RUNS {
        // A value that begins in padding, or among characters, may still reach into a number.
        let ends = [offset, offset + basic.size() - 1];
        let Some(held) = ends.into_iter().find_map(|it| variable.of.scalars_at(it)) else {
            offset = Some(offset + basic.size()).filter(|&next| next < end)?;
            continue;
        };
        let ends = [offset, end.min(held.range.end)].map(|it| it.checked_sub(held.range.start));
        let is_whole = ends.iter().all(|it| it.is_some_and(|it| it.is_multiple_of(held.size)));
        match (suits(basic, &held), is_whole) {
            (false, _) => return Some(format!("{} where the datatype has {name}", held.name)),
            (_, false) => {
                return Some(format!(
                    "{} that the datatype's {name} covers only in part",
                    held.name
                ));
            }
            _ => offset = Some(held.range.end).filter(|&next| next < end)?,
        }
    }
    None
}

/// Whether such scalars may travel as `basic`. Types that differ only in name may.
fn suits(basic: Basic, held: &Scalars<'_>) -> bool {
    let class = match basic.family() {
        Family::Logical => Class::Integer,
        // Many programs send any data as `sizeof` characters.
        _ if basic.size() == 1 => return true,
        _ if matches!(basic, Basic::Aint | Basic::Count | Basic::Offset) => Class::Integer,
        Family::Signed => Class::Signed,
        Family::Unsigned => Class::Unsigned,
        Family::Float | Family::LongDouble | Family::Complex | Family::LongDoubleComplex => {
            Class::Float
        }
        _ => Class::Integer,
    };
    let is_alike = match (class, held.class) {
        (Class::Float, _) | (_, Class::Float) => class == held.class,
        (Class::Integer, _) | (_, Class::Integer) => true,
        _ => class == held.class,
    };
    // The alignment is the size of one number, also in a complex type.
    is_alike && basic.alignment() == held.size
}
