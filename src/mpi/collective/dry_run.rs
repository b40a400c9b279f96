//! Dry runs: calls that take their time and send their messages, with no buffers and no data.

use super::byte::{Blank, zeros};
use super::{Arguments, Call};
use crate::error::{Error, Result};
use crate::mpi::{Backend, Comm, Numeric, Op, RecvBuffer, Request, Scope, SendBuffer, SendMode};

/// No buffer may be longer, so that the sums of lengths and of their times cannot overflow.
const MOST_BYTES: usize = usize::MAX >> (usize::BITS / 3);

/// The type that a dry run's messages declare. A real call that matches one would get no data, and
/// so gets an error for the type instead.
#[allow(dead_code, reason = "only its name and its size count")]
struct Dry<T>(T);

/// A call with the lengths of its buffers, in elements, instead of the buffers: see
/// [`Comm::dry_run`]. The other fields are the arguments of the call of that name.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those of the calls")]
pub enum DryCall<'a> {
    /// [`Comm::send`].
    Send { count: usize, to: usize, tag: i32 },
    /// [`Comm::recv`].
    Recv { count: usize, from: usize, tag: i32 },
    /// [`Comm::bcast`].
    Bcast { count: usize, root: usize },
    /// [`Comm::reduce`].
    Reduce { count: usize, op: Op, root: usize },
    /// [`Comm::allreduce`].
    Allreduce { count: usize, op: Op },
    /// [`Comm::scan`].
    Scan { count: usize, op: Op },
    /// [`Comm::gather`], of `count` elements from each rank.
    Gather { count: usize, root: usize },
    /// [`Comm::scatter`], of `count` elements to each rank.
    Scatter { count: usize, root: usize },
    /// [`Comm::allgather`], of `count` elements from each rank.
    Allgather { count: usize },
    /// [`Comm::allgatherv`].
    Allgatherv { counts: &'a [usize] },
    /// [`Comm::alltoall`], of `count` elements to each rank.
    Alltoall { count: usize },
    /// [`Comm::alltoallv`].
    Alltoallv { send_counts: &'a [usize], recv_counts: &'a [usize] },
    /// [`Comm::reduce_scatter`], of `count` elements to each rank.
    ReduceScatter { count: usize, op: Op },
    /// [`Comm::gatherv`]. This rank sends `count` elements, and only the root's `counts` are used.
    Gatherv { count: usize, counts: &'a [usize], root: usize },
    /// [`Comm::scatterv`]. This rank gets `count` elements, and only the root's `counts` are used.
    Scatterv { count: usize, counts: &'a [usize], root: usize },
}

impl Comm {
    /// Makes `call` on elements of type `T`, with no buffers. It sends the same messages at the
    /// same times as the real call, so the run has the same digest, but nothing is stored, copied
    /// or added on the host.
    ///
    /// All ranks that take part must make a dry run: a real call that matches one fails, as it does
    /// with another element type.
    ///
    /// ```
    /// use midplane::{DryCall, Machine, Op};
    ///
    /// let machine: Machine = "bgl:2x2x2".parse()?;
    /// let real = machine.run(|world| world.allreduce(&mut [1.0f32; 5000], Op::Sum))?;
    /// let call = DryCall::Allreduce { count: 5000, op: Op::Sum };
    /// let dry = machine.run(|world| world.dry_run::<f32>(call))?;
    /// assert_eq!((dry.elapsed(), dry.digest()), (real.elapsed(), real.digest()));
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of the real call. A real MPI and a [user's algorithm](crate::algorithm) need data, so
    /// with them it is [`Error::InvalidArgument`].
    #[track_caller]
    pub fn dry_run<T: Numeric>(&self, call: DryCall<'_>) -> Result<()> {
        let name = call.names()[0];
        let (this, _entered) = (Call::new::<Dry<T>>(self, name, true), self.enter(name));
        let mut request = match call {
            DryCall::Send { count, to, tag } => {
                let (buffer, envelope) = (this.blank_send(count)?, self.envelope(name, to, tag)?);
                self.start_send(envelope, buffer, to, SendMode::Standard)?
            }
            DryCall::Recv { count, from, tag } => {
                let buffer = this.blank_receive(count)?;
                self.post_receive(self.pattern(name, from.into(), tag.into())?, buffer)
            }
            _ => return this.run_here(this.dry_arguments::<T>(call)?),
        };
        request.wait(name).map(drop)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a [`dry_run`](Comm::dry_run) of the call's non-blocking form.
    #[track_caller]
    pub fn start_dry_run<T: Numeric>(&'scope self, call: DryCall<'_>) -> Result<Request<'scope>> {
        let (comm, name) = (self.comm(), call.names()[1]);
        let (this, _entered) = (Call::new::<Dry<T>>(comm, name, false), comm.enter(name));
        match call {
            DryCall::Send { count, to, tag } => {
                self.start_send(name, this.blank_send(count)?, Some(to), tag, SendMode::Standard)
            }
            DryCall::Recv { count, from, tag } => {
                self.start_receive(name, this.blank_receive(count)?, from.into(), tag.into())
            }
            _ => Ok(self.spawn(this.start(this.dry_arguments::<T>(call)?)?)),
        }
    }
}

impl DryCall<'_> {
    /// Of the blocking and the non-blocking call. A collective's name goes into its envelopes.
    fn names(self) -> [&'static str; 2] {
        match self {
            Self::Send { .. } => ["send", "isend"],
            Self::Recv { .. } => ["recv", "irecv"],
            Self::Bcast { .. } => ["bcast", "ibcast"],
            Self::Reduce { .. } => ["reduce", "ireduce"],
            Self::Allreduce { .. } => ["allreduce", "iallreduce"],
            Self::Scan { .. } => ["scan", "iscan"],
            Self::Gather { .. } => ["gather", "igather"],
            Self::Scatter { .. } => ["scatter", "iscatter"],
            Self::Gatherv { .. } => ["gatherv", "igatherv"],
            Self::Scatterv { .. } => ["scatterv", "iscatterv"],
            Self::Allgather { .. } => ["allgather", "iallgather"],
            Self::Allgatherv { .. } => ["allgatherv", "iallgatherv"],
            Self::Alltoall { .. } => ["alltoall", "ialltoall"],
            Self::Alltoallv { .. } => ["alltoallv", "ialltoallv"],
            Self::ReduceScatter { .. } => ["reduce_scatter", "ireduce_scatter"],
        }
    }
}

impl Call<'_> {
    /// A buffer of `count` elements. It has no memory, so leaking it loses none.
    fn blank(&self, count: usize) -> Result<&'static mut [Blank]> {
        if self.comm.native_node().is_some() {
            let problem = "a real MPI can make no dry run; make the call with its data".into();
            return Err(Error::InvalidArgument { call: self.name, problem });
        }
        match count.saturating_mul(self.element.size) {
            bytes @ ..=MOST_BYTES => Ok(zeros(bytes).leak()),
            _ => {
                let problem = format!("a buffer would have over {MOST_BYTES} bytes; give fewer");
                Err(Error::InvalidCount { call: self.name, problem })
            }
        }
    }

    fn blank_send(&self, count: usize) -> Result<SendBuffer<'static>> {
        Ok(SendBuffer::blank(self.blank(count)?.len(), self.element))
    }

    fn blank_receive(&self, count: usize) -> Result<RecvBuffer<'static>> {
        Ok(RecvBuffer::blank(self.blank(count)?.len(), self.element))
    }

    /// Checks a collective as its real form is checked.
    fn dry_arguments<'b, T: Numeric>(&self, call: DryCall<'_>) -> Result<Arguments<'b, Blank>> {
        let one = |count| self.blank(count);
        let all = |count: usize| one(count.saturating_mul(self.comm.size()));
        let listed = |counts: &[usize]| one(counts.iter().fold(0, |a, &b| b.saturating_add(a)));
        let bind = |op: Op| self.bind::<T>(op);
        match call {
            DryCall::Bcast { count, root } => self.bcast(one(count)?, root),
            DryCall::Reduce { count, op, root } => self.reduce(one(count)?, bind(op)?, root),
            DryCall::Allreduce { count, op } => {
                Ok(Arguments::Allreduce { data: one(count)?, op: bind(op)? })
            }
            DryCall::Scan { count, op } => Ok(self.scan(one(count)?, bind(op)?, true)),
            DryCall::Gather { count, root } => self.gather(one(count)?, all(count)?, None, root),
            DryCall::Scatter { count, root } => self.scatter(all(count)?, None, one(count)?, root),
            DryCall::Gatherv { count, counts, root } => {
                self.gather(one(count)?, listed(counts)?, Some(counts), root)
            }
            DryCall::Scatterv { count, counts, root } => {
                self.scatter(listed(counts)?, Some(counts), one(count)?, root)
            }
            DryCall::Allgather { count } => self.allgather(one(count)?, all(count)?, None),
            DryCall::Allgatherv { counts } => {
                let own = counts.get(self.comm.rank()).copied().unwrap_or(0);
                self.allgather(one(own)?, listed(counts)?, Some(counts))
            }
            DryCall::Alltoall { count } => self.alltoall(all(count)?, all(count)?),
            DryCall::Alltoallv { send_counts, recv_counts } => {
                self.alltoallv(listed(send_counts)?, send_counts, listed(recv_counts)?, recv_counts)
            }
            DryCall::ReduceScatter { count, op } => {
                self.reduce_scatter(all(count)?, None, one(count)?, bind(op)?)
            }
            DryCall::Send { .. } | DryCall::Recv { .. } => unreachable!("they are no collectives"),
        }
    }
}
