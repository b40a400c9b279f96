//! The sizes of the ranks' parts of a window, and the check that an access lies inside one.
//!
//! A list of all sizes on every rank would not scale. A rank knows the least, which is enough for
//! most accesses, and asks a target for its own when an access goes beyond that.

use std::cell::RefCell;
use std::collections::BTreeMap;

use bytemuck::pod_read_unaligned;
use bytes::Bytes;

use super::{Flavor, RawWindow};
use crate::error::{Error, Result};
use crate::protocol::{Action, Caller, HandlerContext, HandlerId, RmaHandler};

/// One rank's memory in a window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Part {
    /// Its address, if this rank can load from it.
    pub base: usize,
    pub size: usize,
    /// The bytes in one step of a displacement.
    pub unit: usize,
}

pub(crate) struct Parts {
    pub own: Part,
    /// The least and the greatest size of any rank's part.
    sizes: (usize, usize),
    units_agree: bool,
    /// Those that this rank has asked for; in a shared window, all.
    known: RefCell<BTreeMap<usize, Part>>,
    /// The lengths of what this rank has attached to a dynamic window, by address.
    pub(super) attached: RefCell<BTreeMap<usize, usize>>,
}

impl Parts {
    /// `shared` has all the parts of a shared window, and is empty for any other.
    pub(super) fn new(own: Part, sizes: (u64, u64), units_agree: bool, shared: Vec<Part>) -> Self {
        let known = RefCell::new(shared.into_iter().enumerate().collect());
        let sizes = (sizes.0 as usize, sizes.1 as usize);
        Self { own, sizes, units_agree, known, attached: RefCell::default() }
    }
}

/// The first handler of a C or Fortran window. It replies with its part's size and unit.
pub(super) struct PartQuery(pub [usize; 2]);

impl RmaHandler for PartQuery {
    fn serve(&mut self, mut cx: HandlerContext<'_>, caller: Caller, _: &[u8]) -> Result<()> {
        cx.reply(caller, Bytes::copy_from_slice(bytemuck::bytes_of(&self.0)));
        Ok(())
    }
}

impl RawWindow<'_> {
    /// A rank's part as this rank can load from it: empty, if it cannot. With no rank, the first
    /// part that is not empty. MPI 4.1, section 12.2.3.
    pub(crate) fn shared_query(&self, call: &'static str, rank: Option<usize>) -> Result<Part> {
        rank.map(|rank| self.origin.check_rank(call, rank)).transpose()?;
        let (own, parts) = (self.parts.own, self.parts.known.borrow());
        Ok(match (self.flavor, rank) {
            (Flavor::Shared, Some(rank)) => parts[&rank],
            (Flavor::Shared, None) => {
                *parts.values().find(|part| part.size > 0).unwrap_or(&parts[&0])
            }
            // Only rank 0 knows that no part comes before its own.
            _ if rank.unwrap_or(0) == self.rank() => own,
            _ => Part { unit: own.unit, ..Part::default() },
        })
    }

    /// The offset in bytes of `displacement` in the target's part, if the bytes from `low` to
    /// `high` beyond it are inside. The arguments are wide so that no sum of them can overflow.
    /// MPI 4.1, section 12.3.1.
    pub(super) fn locate(
        &self,
        call: &'static str,
        target: usize,
        displacement: i128,
        [low, high]: [i128; 2],
    ) -> Result<isize> {
        // A displacement is an address there, which only the target can check.
        if self.flavor == Flavor::Dynamic {
            return Ok(displacement as isize);
        }
        let inside = |size: usize, unit: usize| {
            let offset = displacement * unit as i128;
            let fits = offset + low >= 0 && offset.saturating_add(high) <= size as i128;
            isize::try_from(offset).ok().filter(|_| fits)
        };
        let Parts { own, sizes: (least, _), units_agree, .. } = self.parts;
        if units_agree && let Some(offset) = inside(least, own.unit) {
            return Ok(offset);
        }
        let Part { size, unit, .. } = self.part(call, target)?;
        inside(size, unit).ok_or_else(|| match self.flavor {
            Flavor::Typed => {
                let (offset, count) = (displacement as usize, (high / unit as i128) as usize);
                Error::OutsideWindow { call, target, offset, count, length: size / unit }
            }
            _ => Error::InvalidCount {
                call,
                problem: format!(
                    "{} bytes from byte {} on are outside the window of rank {target}, which has \
                     {size}; check the displacement, which counts units of {unit} bytes",
                    high - low,
                    displacement * unit as i128 + low,
                ),
            },
        })
    }

    fn part(&self, call: &'static str, target: usize) -> Result<Part> {
        let Parts { own, sizes: (least, greatest), ref known, .. } = self.parts;
        let is_typed = self.flavor == Flavor::Typed;
        if target == self.rank() || is_typed && least == greatest {
            return Ok(own);
        } else if let Some(&part) = known.borrow().get(&target) {
            return Ok(part);
        }
        // The target's NIC knows the size, but it takes a handler to tell a unit.
        let [size, unit] = if is_typed {
            [pod_read_unaligned(&self.origin.run(call, target, Action::Size)?), own.unit]
        } else {
            let query = Action::Call { handler: HandlerId::installed(0), data: Bytes::new() };
            pod_read_unaligned(&self.origin.run(call, target, query)?)
        };
        Ok(*known.borrow_mut().entry(target).or_insert(Part { base: 0, size, unit }))
    }
}
