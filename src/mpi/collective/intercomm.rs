//! The collectives of an intercommunicator: their checks, and the way to each algorithm.

use super::{Call, Root, across};
use crate::error::{Error, Result};
use crate::mpi::{Element, Intercomm, Operation, Terms};

/// # Collectives
///
/// Every rank of both groups must make the same calls in the same order. The other collectives of
/// [`Comm`](crate::Comm), and the non-blocking ones, refuse an intercommunicator.
impl Intercomm {
    fn checked(&self, name: &'static str, root: Option<Root>) -> Result<Call<'_>> {
        match (root, self.peers().size()) {
            (Some(Root::Across(root)), size) if root >= size => {
                Err(Error::InvalidRoot { call: name, root, size })
            }
            _ => {
                self.declare(name, Terms::default);
                Ok(Call::new(self, name, true))
            }
        }
    }

    /// Waits until every rank of the other group has called it.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        let _call = self.enter("barrier");
        self.block_on(across::barrier(&self.checked("barrier", None)?.round()))
    }

    /// Copies the root's `data` to every rank of the other group.
    #[track_caller]
    pub fn bcast<T: Element>(&self, data: &mut [T], root: Root) -> Result<()> {
        let _call = self.enter("bcast");
        self.block_on(across::bcast(&self.checked("bcast", Some(root))?.round(), data, root))
    }

    /// Combines the `data` of the other group into the root's.
    #[track_caller]
    pub fn reduce<T: Element>(
        &self,
        data: &mut [T],
        op: impl Operation<T>,
        root: Root,
    ) -> Result<()> {
        let _call = self.enter("reduce");
        let call = self.checked("reduce", Some(root))?;
        call.check_op(&op)?;
        let round = call.round();
        match root {
            Root::Here => self.block_on(round.recv(data, 0)),
            Root::Beside => Ok(()),
            Root::Across(root) => self.block_on(across::reduce(&round, data, &op, root)),
        }
    }

    /// Replaces `data` by that of the other group, combined.
    #[track_caller]
    pub fn allreduce<T: Element>(&self, data: &mut [T], op: impl Operation<T>) -> Result<()> {
        let _call = self.enter("allreduce");
        let call = self.checked("allreduce", None)?;
        call.check_op(&op)?;
        self.block_on(across::allreduce(&call.round(), data, &op))
    }

    /// Puts every rank's `send` in the `recv` of every rank of the other group.
    #[track_caller]
    pub fn allgather<T: Element>(&self, send: &[T], recv: &mut [T]) -> Result<()> {
        let _call = self.enter("allgather");
        let call = self.checked("allgather", None)?;
        call.equal_parts("receive", recv.len(), self.peers().size())?;
        self.block_on(across::allgather(&call.round(), send, recv))
    }

    /// Sends block `r` of `send` to rank `r` of the other group, and receives block `r` of `recv`
    /// from it.
    #[track_caller]
    pub fn alltoall<T: Element>(&self, send: &[T], recv: &mut [T]) -> Result<()> {
        let _call = self.enter("alltoall");
        let call = self.checked("alltoall", None)?;
        let going = call.equal_parts("send", send.len(), self.peers().size())?;
        let coming = call.equal_parts("receive", recv.len(), self.peers().size())?;
        let round = call.round();
        self.block_on(across::alltoall(
            &round,
            Some(send),
            |to| going.of(to),
            Some((recv, &coming)),
        ))
    }
}
