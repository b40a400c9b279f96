//! Collectives on buffers that datatypes describe, for either kind of communicator.
//!
//! The algorithms see packed bytes, so ranks may give different datatypes with the same type
//! signature (MPI 4.1, section 6.1). A contiguous buffer is used where it lies.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use super::algorithms::{intercomm, neighbourhood};
use super::call::complete;
use super::{Arguments, BlockBuffer, Blocks, Call, Operand, Root};
use crate::error::{Error, Result};
use crate::mpi::{BlockTypes, CallSignature, Comm, Memory, Neighbours, RawRequest, Reduction};

/// A collective with its arguments, which can be run, started, or kept to be started many times.
///
/// A call in place (MPI 4.1, section 6.2.1) gives `recv`, or its own block of that, as `send`. The
/// root of a scatter in place leaves `recv` unused.
#[derive(Clone)]
pub(crate) struct Plan {
    pub kind: PlanKind,
    pub send: BlockBuffer,
    pub recv: BlockBuffer,
}

/// Within one group, a root is always [`Root::Across`]. `varied` marks a `v` form, which only the
/// root could tell from its buffers.
#[derive(Clone)]
pub(crate) enum PlanKind {
    Barrier,
    /// The root's buffer is `send`, and the others' is `recv`.
    Bcast {
        root: Root,
    },
    Gather {
        root: Root,
        varied: bool,
    },
    Scatter {
        root: Root,
        varied: bool,
    },
    Allgather,
    Alltoall,
    Reduce {
        op: Reduction<'static>,
        root: Root,
    },
    Allreduce {
        op: Reduction<'static>,
    },
    Scan {
        op: Reduction<'static>,
        inclusive: bool,
    },
    /// `send` has a block for each rank of the caller's group.
    ReduceScatter {
        op: Reduction<'static>,
    },
    /// An all-to-all among neighbours if it is `personal`, and else an allgather.
    Neighbourhood {
        neighbours: Rc<Neighbours>,
        personal: bool,
    },
    /// A collective with a root, on a rank that is [`Root::Beside`]. No other argument counts.
    Bystander,
}

impl PlanKind {
    fn root(&self) -> Option<Root> {
        match *self {
            Self::Bcast { root }
            | Self::Gather { root, .. }
            | Self::Scatter { root, .. }
            | Self::Reduce { root, .. } => Some(root),
            _ => None,
        }
    }
}

impl Root {
    fn rank(self) -> Option<usize> {
        if let Self::Across(rank) = self { Some(rank) } else { None }
    }
}

impl Comm {
    /// A blocking allreduce of packed bytes within one group, in a run that is not checked.
    #[inline(always)]
    pub(crate) fn allreduce_packed(
        &self,
        name: &'static str,
        data: &mut [u8],
        op: Reduction<'_>,
    ) -> Result<()> {
        Call::new::<u8>(self, name, true).run_inline(Arguments::Allreduce { data, op })
    }

    /// The same for a broadcast.
    #[inline(always)]
    pub(crate) fn bcast_packed(
        &self,
        name: &'static str,
        data: &mut [u8],
        root: usize,
    ) -> Result<()> {
        Call::new::<u8>(self, name, true).run_inline(Arguments::Bcast { data, root })
    }

    /// The same for a barrier.
    #[inline(always)]
    pub(crate) fn barrier_named(&self, name: &'static str) -> Result<()> {
        Call::new::<u8>(self, name, true).run_inline(Arguments::Barrier { flag: None })
    }
}

impl Plan {
    /// A plan that has no buffers.
    #[inline]
    pub(crate) fn empty(kind: PlanKind) -> Self {
        Self { kind, send: BlockBuffer::unused(), recv: BlockBuffer::unused() }
    }

    /// The memory that it reads, and the memory that it writes.
    pub(crate) fn buffers(&self) -> [Cow<'_, [Memory]>; 2] {
        [self.send.memory(), self.recv.memory()]
    }

    /// Runs it to its end, as the call `name`.
    pub(crate) fn run(&mut self, comm: &Comm, name: &'static str) -> Result<()> {
        let call = Call::new::<u8>(comm, name, true);
        call.declare(|| self.signature());
        // The two commonest calls take microseconds, and are spared the general future.
        match &self.kind {
            PlanKind::Barrier if !comm.is_inter() => call.run(Arguments::Barrier { flag: None }),
            PlanKind::Allreduce { op } if !comm.is_inter() => {
                let mut data = self.recv.stage_from(comm, &self.send);
                call.run(Arguments::Allreduce { data: data.bytes(), op: op.clone() })?;
                data.finish(comm, |_| true);
                Ok(())
            }
            _ => self.run_steps(call),
        }
    }

    #[inline(never)]
    fn run_steps(&mut self, call: Call<'_>) -> Result<()> {
        call.comm.block_on(self.steps(call))
    }

    /// Starts it. A persistent collective has a `sequence` of its own.
    pub(crate) fn start(
        mut self,
        comm: &Rc<Comm>,
        name: &'static str,
        sequence: Option<Rc<Cell<u64>>>,
    ) -> RawRequest<'static> {
        let owned = comm.clone();
        RawRequest::task(comm, async move {
            let sequence = sequence.as_deref().unwrap_or(&owned.sequence);
            let call = Call { sequence, ..Call::new::<u8>(&owned, name, false) };
            call.declare(|| self.signature());
            self.steps(call).await
        })
    }

    /// Makes it a persistent collective, and gives the sequence to [`Self::start`] it with. Ranks
    /// make these in one order but may start them in any (MPI 4.1, section 6.13), so each numbers
    /// its rounds itself. The upper half of the number is the round in which it was made.
    pub(crate) fn persist(&self, comm: &Comm, name: &'static str) -> Rc<Cell<u64>> {
        comm.declare(name, || self.signature());
        Rc::new(Cell::new(((comm.round(name).sequence() + 1) % (1 << 31)) << 32))
    }

    /// What the ranks must agree on.
    fn signature(&self) -> CallSignature {
        let (sends, receives) = (self.send.block_types(), self.recv.block_types());
        let signature = match &self.kind {
            PlanKind::Neighbourhood { .. } => CallSignature::default(),
            PlanKind::ReduceScatter { op } => {
                CallSignature::moving(sends, receives).operation(op.name())
            }
            // Both buffers have one count and one datatype.
            PlanKind::Reduce { op, .. }
            | PlanKind::Allreduce { op }
            | PlanKind::Scan { op, .. } => {
                CallSignature::moving(sends, BlockTypes::Nothing).operation(op.name())
            }
            _ => CallSignature::moving(sends, receives),
        };
        CallSignature { root: self.kind.root().and_then(Root::rank), ..signature }
    }

    /// Packs, communicates and unpacks. It takes its round before it first waits.
    async fn steps(&mut self, call: Call<'_>) -> Result<()> {
        let (comm, Self { kind, send, recv }) = (call.comm, self);
        let is_root = match kind.root() {
            Some(Root::Across(root)) => !comm.is_inter() && root == comm.rank(),
            root => root == Some(Root::Here),
        };
        let blocks = [send.blocks.clone(), recv.blocks.clone()];
        let (source, mut target) = match kind {
            PlanKind::Bcast { .. } if is_root => {
                let data = send.stage_current();
                data.charge(comm);
                (Cow::default(), data)
            }
            PlanKind::Allreduce { .. } | PlanKind::Scan { .. } => {
                (Cow::default(), recv.stage_from(comm, send))
            }
            PlanKind::Reduce { .. } if is_root && !comm.is_inter() => {
                (Cow::default(), recv.stage_from(comm, send))
            }
            PlanKind::Scatter { .. } if is_root && !comm.is_inter() && recv.is_unused() => {
                (send.read(comm, recv), recv.stage_scratch(blocks[0].of(comm.rank()).len()))
            }
            // The block of a neighbour that is `MPI_PROC_NULL` must stay as it is.
            PlanKind::Neighbourhood { .. } => (send.read(comm, recv), recv.stage_current()),
            _ => (send.read(comm, recv), recv.stage()),
        };
        let packed = Packed { send: &source, recv: target.bytes(), blocks, is_root };
        if let PlanKind::Neighbourhood { neighbours, personal } = kind {
            Box::pin(packed.among_neighbours(call, neighbours, *personal)).await?;
            let is_received = |source: usize| neighbours.sources[source].is_some();
            target.finish_some(comm, neighbours.sources.len(), is_received);
            return Ok(());
        } else if comm.is_inter() {
            Box::pin(packed.between_groups(call, kind)).await?;
        } else {
            let mut arguments = packed.arguments(call, kind)?;
            let (round, algorithm) = call.begin(&arguments)?;
            complete(&round, algorithm, &mut arguments).await?;
        }
        if !(is_root && matches!(kind, PlanKind::Bcast { .. })) {
            target.finish(comm, |_| true);
        }
        Ok(())
    }
}

/// The packed bytes of a plan's buffers. A collective that works in one buffer has only `recv`.
struct Packed<'a> {
    send: &'a [u8],
    recv: &'a mut [u8],
    /// Those of `send`, and those of `recv`.
    blocks: [Blocks; 2],
    is_root: bool,
}

impl<'a> Packed<'a> {
    /// The arguments of a collective within one group.
    fn arguments(self, call: Call<'_>, kind: &PlanKind) -> Result<Arguments<'a>> {
        let Self { send, recv, blocks: [send_blocks, recv_blocks], is_root } = self;
        let (rank, root) = (call.comm.rank(), kind.root().and_then(Root::rank).unwrap_or(0));
        let own = |blocks: &Blocks| blocks.of(rank).len();
        let (sent, expected) = match kind {
            PlanKind::Gather { .. } if is_root => (send.len(), own(&recv_blocks)),
            PlanKind::Scatter { .. } if is_root => (own(&send_blocks), recv.len()),
            PlanKind::Allgather => (send.len(), own(&recv_blocks)),
            PlanKind::Alltoall => (own(&send_blocks), own(&recv_blocks)),
            _ => (0, 0),
        };
        if sent != expected {
            return Err(Error::CollectiveMismatch(format!(
                "in {}, rank {rank} sends itself {sent} bytes and expects {expected}",
                call.name
            )));
        }
        Ok(match kind.clone() {
            PlanKind::Barrier => Arguments::Barrier { flag: None },
            PlanKind::Bcast { .. } => Arguments::Bcast { data: recv, root },
            PlanKind::Gather { varied: true, .. } => {
                Arguments::Gatherv { send, recv, blocks: recv_blocks, root }
            }
            PlanKind::Gather { .. } => Arguments::Gather { send, recv, blocks: send_blocks, root },
            PlanKind::Scatter { varied: true, .. } => {
                Arguments::Scatterv { send, blocks: send_blocks, recv, root }
            }
            PlanKind::Scatter { .. } => {
                Arguments::Scatter { send, blocks: Blocks::equal(recv.len()), recv, root }
            }
            PlanKind::Allgather => Arguments::Allgather { send, recv, blocks: recv_blocks },
            PlanKind::Alltoall if recv_blocks.is_listed() => {
                Arguments::Alltoallv { send, send_blocks, recv, recv_blocks }
            }
            PlanKind::Alltoall => Arguments::Alltoall { send, recv, blocks: recv_blocks },
            PlanKind::Reduce { op, .. } => {
                let data = if is_root { Operand::InPlace(recv) } else { Operand::input(send) };
                Arguments::Reduce { data, op, root }
            }
            PlanKind::Allreduce { op } => Arguments::Allreduce { data: recv, op },
            PlanKind::Scan { op, inclusive } => call.scan(recv, op, inclusive),
            PlanKind::ReduceScatter { op } => Arguments::ReduceScatter {
                data: Operand::input(send),
                blocks: send_blocks,
                op,
                recv,
            },
            PlanKind::Neighbourhood { .. } | PlanKind::Bystander => {
                unreachable!("it is no collective of one whole group")
            }
        })
    }

    /// Carries out a collective on an intercommunicator (MPI 4.1, section 6.2.2).
    async fn between_groups(self, call: Call<'_>, kind: &PlanKind) -> Result<()> {
        let Self { send, recv, blocks: [send_blocks, recv_blocks], is_root } = self;
        let (round, all) = (&call.round(), |_| 0..send.len());
        match *kind {
            PlanKind::Bystander => Ok(()),
            PlanKind::Barrier => intercomm::barrier(round).await,
            PlanKind::Bcast { root } => intercomm::bcast(round, recv, root).await,
            PlanKind::Gather { root: Root::Across(root), .. } => round.send(send, root).await,
            PlanKind::Scatter { root: Root::Across(root), .. } => round.recv(recv, root).await,
            PlanKind::Allgather if !recv_blocks.is_listed() => {
                intercomm::allgather(round, send, recv).await
            }
            PlanKind::Gather { .. } | PlanKind::Allgather => {
                let send = (!is_root).then_some(send);
                intercomm::alltoall(round, send, all, Some((recv, &recv_blocks))).await
            }
            PlanKind::Scatter { .. } | PlanKind::Alltoall => {
                let recv = (!is_root).then_some((recv, &recv_blocks));
                intercomm::alltoall(round, Some(send), |to| send_blocks.of(to), recv).await
            }
            PlanKind::Reduce { ref op, root } => {
                let mut data = if is_root { Operand::InPlace(recv) } else { Operand::input(send) };
                intercomm::reduce(round, &mut data, op, root).await
            }
            PlanKind::Allreduce { ref op } => intercomm::allreduce(round, recv, op).await,
            PlanKind::ReduceScatter { ref op } => {
                intercomm::reduce_scatter(round, send, &send_blocks, recv, op).await
            }
            PlanKind::Scan { .. } | PlanKind::Neighbourhood { .. } => round.check_intra(),
        }
    }

    async fn among_neighbours(
        self,
        call: Call<'_>,
        neighbours: &Neighbours,
        personal: bool,
    ) -> Result<()> {
        let Self { send, recv, blocks: [send_blocks, recv_blocks], .. } = self;
        let block_for = |to| send_blocks.of(if personal { to } else { 0 });
        neighbourhood::exchange(&call.round(), neighbours, send, block_for, recv, &recv_blocks)
            .await
    }
}
