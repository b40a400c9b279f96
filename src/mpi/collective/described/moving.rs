//! The collectives that only move data.

use std::rc::Rc;

use super::{Plan, Spread};
use crate::error::{Error, Result};
use crate::mpi::collective::{Call, Root, across, local, neighbourhood};
use crate::mpi::{Comm, Memory, Neighbours, Share, Terms};

#[derive(Clone)]
pub(crate) struct Barrier;

#[derive(Clone)]
pub(crate) struct Bcast {
    pub data: Spread,
    pub root: Root,
}

/// With no root, an allgather.
#[derive(Clone)]
pub(crate) struct Gather {
    pub own: Spread,
    pub all: Spread,
    pub root: Option<Root>,
    /// Whether the blocks may differ in length, which only the root could tell from `all`.
    pub varied: bool,
}

#[derive(Clone)]
pub(crate) struct Scatter {
    pub all: Spread,
    /// None on a root that leaves its block where it is.
    pub own: Option<Spread>,
    pub root: Root,
    pub varied: bool,
}

#[derive(Clone)]
pub(crate) struct Alltoall {
    pub send: Spread,
    pub recv: Spread,
}

/// An allgather or an all-to-all among neighbours.
#[derive(Clone)]
pub(crate) struct Neighbourly {
    pub neighbours: Rc<Neighbours>,
    pub send: Spread,
    pub recv: Spread,
    /// Whether each destination has a block of its own.
    pub personal: bool,
}

/// Checks the block that a rank gives itself.
fn agree(call: Call<'_>, sent: usize, expected: usize) -> Result<()> {
    if sent == expected {
        return Ok(());
    }
    let (name, rank) = (call.name, call.comm.rank());
    Err(Error::CollectiveMismatch(format!(
        "in {name}, rank {rank} sends itself {sent} bytes and expects {expected}"
    )))
}

impl Plan for Barrier {
    fn terms(&self) -> Terms {
        Terms::default()
    }

    fn buffers(&self, _: &Comm) -> [&[Memory]; 2] {
        [&[], &[]]
    }

    async fn run(&mut self, call: Call<'_>) -> Result<()> {
        match call.comm.is_inter() {
            true => Box::pin(across::barrier(&call.round())).await,
            false => call.barrier(None)?.await.map(drop),
        }
    }
}

impl Plan for Bcast {
    fn terms(&self) -> Terms {
        Terms { root: self.root.rank(), ..Terms::moving(self.data.share(), Share::Nothing) }
    }

    fn buffers(&self, comm: &Comm) -> [&[Memory]; 2] {
        let gives =
            self.root == if comm.is_inter() { Root::Here } else { Root::Across(comm.rank()) };
        if gives { [self.data.pieces.all(), &[]] } else { [&[], self.data.pieces.all()] }
    }

    async fn run(&mut self, call: Call<'_>) -> Result<()> {
        let (comm, pieces) = (call.comm, &mut self.data.pieces);
        let within = self.root.rank().filter(|_| !comm.is_inter());
        let gives = self.root == Root::Here || within == Some(comm.rank());
        let mut data = if gives { pieces.stage_as_it_is() } else { pieces.stage() };
        if gives {
            data.charge(comm);
        }
        match within {
            Some(root) => call.bcast(data.bytes(), root)?.await?,
            None => Box::pin(across::bcast(&call.round(), data.bytes(), self.root)).await?,
        }
        if !gives {
            data.finish(comm);
        }
        Ok(())
    }
}

impl Plan for Gather {
    fn terms(&self) -> Terms {
        let root = self.root.and_then(Root::rank);
        Terms { root, ..Terms::moving(self.own.share(), self.all.share()) }
    }

    fn buffers(&self, _: &Comm) -> [&[Memory]; 2] {
        [self.own.pieces.all(), self.all.pieces.all()]
    }

    async fn run(&mut self, call: Call<'_>) -> Result<()> {
        let (comm, Spread { pieces, lengths }) = (call.comm, &mut self.all);
        let own = &*self.own.pieces.read(comm, pieces);
        let mut stage = pieces.stage();
        let all = stage.bytes();
        if comm.is_inter() {
            let (round, blocks) = (call.round(), lengths.blocks());
            match self.root {
                Some(Root::Across(root)) => round.send(own, root).await?,
                Some(Root::Beside) => {}
                None if !self.varied => across::allgather(&round, own, all).await?,
                root => {
                    let send = root.is_none().then_some(own);
                    across::alltoall(&round, send, |_| 0..own.len(), Some((all, &blocks))).await?;
                }
            }
        } else {
            let (root, counts) = (self.root.and_then(Root::rank), lengths.listed());
            if root.is_none_or(|root| root == comm.rank()) {
                agree(call, own.len(), lengths.of(comm.rank()))?;
            }
            match root {
                None => call.allgather(own, all, counts)?.await?,
                Some(root) if self.varied => {
                    call.gatherv(own, all, counts.unwrap_or_default(), root)?.await?;
                }
                Some(root) => call.gather(own, all, root)?.await?,
            }
        }
        stage.finish(comm);
        Ok(())
    }
}

impl Plan for Scatter {
    fn terms(&self) -> Terms {
        let receives = self.own.as_ref().map_or(Share::Nothing, Spread::share);
        Terms { root: self.root.rank(), ..Terms::moving(self.all.share(), receives) }
    }

    fn buffers(&self, _: &Comm) -> [&[Memory]; 2] {
        [self.all.pieces.all(), self.own.as_ref().map_or(&[], |own| own.pieces.all())]
    }

    async fn run(&mut self, call: Call<'_>) -> Result<()> {
        let (comm, lengths, mut unused) = (call.comm, &self.all.lengths, Spread::unused());
        let mut spare = self.own.is_none().then(|| local::scratch(lengths.of(comm.rank())));
        let pieces = &mut self.own.as_mut().unwrap_or(&mut unused).pieces;
        let all = &*self.all.pieces.read(comm, pieces);
        let mut stage = pieces.stage();
        let own = spare.as_deref_mut().unwrap_or(stage.bytes());
        match self.root {
            Root::Beside => _ = call.round(),
            Root::Here => {
                let blocks = lengths.blocks();
                across::alltoall(&call.round(), Some(all), |to| blocks.of(to), None).await?;
            }
            Root::Across(root) if comm.is_inter() => call.round().recv(own, root).await?,
            Root::Across(root) => {
                if root == comm.rank() {
                    agree(call, lengths.of(root), own.len())?;
                }
                let counts = lengths.listed().unwrap_or_default();
                match self.varied {
                    true => call.scatterv(all, counts, own, root)?.await?,
                    false => call.scatter(all, own, root)?.await?,
                }
            }
        }
        stage.finish(comm);
        Ok(())
    }
}

impl Plan for Alltoall {
    fn terms(&self) -> Terms {
        Terms::moving(self.send.share(), self.recv.share())
    }

    fn buffers(&self, _: &Comm) -> [&[Memory]; 2] {
        [self.send.pieces.all(), self.recv.pieces.all()]
    }

    async fn run(&mut self, call: Call<'_>) -> Result<()> {
        let (comm, going, coming) = (call.comm, &self.send.lengths, &self.recv.lengths);
        let send = &*self.send.pieces.read(comm, &self.recv.pieces);
        let mut stage = self.recv.pieces.stage();
        if comm.is_inter() {
            let (round, going, coming) = (call.round(), going.blocks(), coming.blocks());
            let recv = Some((stage.bytes(), &coming));
            across::alltoall(&round, Some(send), |to| going.of(to), recv).await?;
        } else {
            agree(call, going.of(comm.rank()), coming.of(comm.rank()))?;
            match going.listed().zip(coming.listed()) {
                Some((going, coming)) => {
                    call.alltoallv(send, going, stage.bytes(), coming)?.await?
                }
                None => call.alltoall(send, stage.bytes())?.await?,
            }
        }
        stage.finish(comm);
        Ok(())
    }
}

impl Plan for Neighbourly {
    fn terms(&self) -> Terms {
        Terms::default()
    }

    fn buffers(&self, _: &Comm) -> [&[Memory]; 2] {
        [self.send.pieces.all(), self.recv.pieces.all()]
    }

    async fn run(&mut self, call: Call<'_>) -> Result<()> {
        let (going, coming) = (self.send.lengths.blocks(), self.recv.lengths.blocks());
        let send = &*self.send.pieces.read(call.comm, &self.recv.pieces);
        // The block of a neighbour that is not there must stay as it is.
        let mut stage = self.recv.pieces.stage_as_it_is();
        let block_for = |to| going.of(if self.personal { to } else { 0 });
        let (round, neighbours) = (call.round(), &self.neighbours);
        neighbourhood::exchange(&round, neighbours, send, block_for, stage.bytes(), &coming)
            .await?;
        stage.finish_where(call.comm, |from| neighbours.sources[from].is_some());
        Ok(())
    }
}
