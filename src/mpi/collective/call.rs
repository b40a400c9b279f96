//! One call of a collective, before it starts: the checks of its arguments.

use std::cell::Cell;

use super::blocks::Blocks;
use crate::error::{Error, Result};
use crate::mpi::op::Fold;
use crate::mpi::{Comm, Round, Terms};
use crate::protocol::Collectives;

/// A call that fails its checks takes no round, so the rank stays in step and may call again.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub comm: &'a Comm,
    pub name: &'static str,
    pub blocking: bool,
    /// What numbers its round.
    pub series: &'a Cell<u64>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(comm: &'a Comm, name: &'static str, blocking: bool) -> Self {
        Self { comm, name, blocking, series: &comm.sequence }
    }

    #[inline]
    pub(super) fn round(&self) -> Round<'a> {
        if self.is_scheduled(Collectives::Synchronising) {
            self.synchronise();
        }
        Round::new(self.comm, self.name, self.blocking, self.series)
    }

    /// See [`Comm::declare`]. A persistent collective is declared once, when it is made.
    #[inline]
    pub(super) fn declare(&self, terms: impl FnOnce() -> Terms) {
        if self.comm.is_checked() && std::ptr::eq(self.series, &self.comm.sequence) {
            self.comm.declare(self.name, terms);
        }
    }

    /// Whether this rank is the root, which must exist.
    #[inline]
    pub(super) fn is_root(&self, root: usize) -> Result<bool> {
        self.comm.check_root(self.name, root)?;
        Ok(self.comm.rank() == root)
    }

    #[inline]
    pub(super) fn check_op<T>(&self, op: &impl Fold<T>) -> Result<()> {
        op.fault()
            .map_or(Ok(()), |problem| Err(Error::InvalidArgument { call: self.name, problem }))
    }

    pub(super) fn bad_count<T>(&self, problem: String) -> Result<T> {
        Err(Error::InvalidCount { call: self.name, problem })
    }

    /// Checks that the `side` ("send" or "receive") buffer has `each` elements for every rank.
    pub(super) fn check_equal(&self, side: &str, length: usize, each: usize) -> Result<()> {
        let size = self.comm.size();
        let needed = each as u128 * size as u128;
        if length as u128 == needed {
            return Ok(());
        }
        self.bad_count(format!(
            "the {side} buffer has {length} elements; {size} ranks with {each} each need {needed}"
        ))
    }

    /// The `side` buffer as equal blocks for some `ranks`.
    pub(super) fn equal_parts(&self, side: &str, length: usize, ranks: usize) -> Result<Blocks> {
        if length.is_multiple_of(ranks) {
            return Ok(Blocks::equal(length / ranks.max(1)));
        }
        self.bad_count(format!(
            "the {side} buffer has {length} elements, which {ranks} ranks cannot share equally; \
             pass a multiple of {ranks}"
        ))
    }

    /// The blocks that `counts` make of the `side` buffer, which they must fill.
    pub(super) fn listed(&self, side: &str, length: usize, counts: &[usize]) -> Result<Blocks> {
        let (size, given) = (self.comm.size(), counts.len());
        if given != size {
            return self.bad_count(format!(
                "there are {given} counts for the {side} buffer; give one for each of {size} ranks"
            ));
        }
        match counts.iter().map(|&count| count as u128).sum::<u128>() {
            total if total == length as u128 => Ok(Blocks::listed(counts)),
            total => self.bad_count(format!(
                "the {side} buffer has {length} elements and its counts add up to {total}; make \
                 them equal"
            )),
        }
    }

    /// The blocks of the `side` buffer, of which the `own_side` buffer holds this rank's.
    /// Without `counts`, they are equal.
    pub(super) fn blocks(
        &self,
        side: &str,
        length: usize,
        counts: Option<&[usize]>,
        own_side: &str,
        own_length: usize,
    ) -> Result<Blocks> {
        let Some(counts) = counts else {
            self.check_equal(side, length, own_length)?;
            return Ok(Blocks::equal(own_length));
        };
        let blocks = self.listed(side, length, counts)?;
        self.check_own(own_side, own_length, &blocks)?;
        Ok(blocks)
    }

    /// Checks that the `side` buffer is as long as this rank's block.
    fn check_own(&self, side: &str, length: usize, blocks: &Blocks) -> Result<()> {
        match blocks.of(self.comm.rank()).len() {
            count if count == length => Ok(()),
            count => self.bad_count(format!(
                "the {side} buffer has {length} elements and this rank's count is {count}; make \
                 them equal"
            )),
        }
    }
}
