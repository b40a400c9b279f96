//! Ports and published names, by which two groups of one job find each other and connect
//! (MPI 4.1, section 11.9).
//!
//! The job's name service keeps both the names and the open ports. It is reached like the file
//! server, so calls take effect in order of virtual time.

use std::cell::{Cell, RefCell};

use super::collective::setup;
use super::creation::salt;
use super::{Any, Comm, RawRequest};
use crate::error::Result;
use crate::protocol::{FileCall, NameCall};
use crate::sim::hashed_random;

/// The first byte of a name in the name service, which keeps the two kinds apart.
const SERVICE: u8 = b's';
const PORT: u8 = b'p';

/// The ports that one rank has opened.
#[derive(Default)]
pub(crate) struct Ports {
    open: RefCell<Vec<Vec<u8>>>,
    opened: Cell<u64>,
}

impl Ports {
    /// Opens a port, and gives its name.
    pub(crate) fn open(&self, world: &Comm, call: &'static str) -> Result<Vec<u8>> {
        let number = self.opened.replace(self.opened.get() + 1);
        let port = format!("midplane:rank{}:port{number}", world.rank).into_bytes();
        world.swap_name(call, (PORT, &port), [&[], &world.rank.to_le_bytes()])?;
        self.open.borrow_mut().push(port.clone());
        Ok(port)
    }

    /// Says whether the rank had the port open.
    pub(crate) fn close(&self, world: &Comm, call: &'static str, port: &[u8]) -> Result<bool> {
        if !self.has(port) {
            return Ok(false);
        }
        self.open.borrow_mut().retain(|other| other != port);
        world.swap_name(call, (PORT, port), [&world.rank.to_le_bytes(), &[]]).map(|_| true)
    }

    fn has(&self, port: &[u8]) -> bool {
        self.open.borrow().iter().any(|other| other == port)
    }

    /// Joins `comm` to the group that next connects to the `root`'s port. All ranks get nothing if
    /// that rank does not have the port open. Only its `port` counts.
    pub(crate) fn accept(
        &self,
        [world, comm]: [&Comm; 2],
        root: usize,
        port: &[u8],
    ) -> Result<Option<Comm>> {
        let (bridge, mut client) = (world.bridge_at(port), None);
        if comm.rank == root && self.has(port) {
            client = Some(bridge.recv::<u8>(&mut [], Any, 0)?.source());
        }
        comm.meet("accept", root, &bridge, client)
    }
}

impl Comm {
    /// Joins `comm` to the group that accepts at a port, and waits until it does. All ranks get
    /// nothing if no such port is open. This is the world, and only the `root`'s `port` counts.
    pub(crate) fn connect_to_port(
        &self,
        comm: &Comm,
        root: usize,
        port: &[u8],
    ) -> Result<Option<Comm>> {
        let (call, bridge, mut server) = ("connect", self.bridge_at(port), None);
        if comm.rank == root
            && let Ok(owner) = self.swap_name(call, (PORT, port), [&[], &[]])?.try_into()
        {
            let owner = *server.insert(usize::from_le_bytes(owner));
            bridge.send::<u8>(&[], owner, 0)?;
        }
        comm.meet(call, root, &bridge, server)
    }

    /// The world once more, for the messages between the roots that meet at a port.
    fn bridge_at(&self, port: &[u8]) -> Comm {
        let name = port.iter().fold(0, |hash, &byte| hashed_random(hash, [byte.into()]));
        let context = hashed_random(self.context, [salt::PORT, name]);
        self.derive_in_software(self.group(), self.rank, context)
    }

    /// Makes the intercommunicator, if the `root` has found the `other` one on the bridge.
    fn meet(
        &self,
        call: &'static str,
        root: usize,
        bridge: &Comm,
        other: Option<usize>,
    ) -> Result<Option<Comm>> {
        let found = vec![u8::from(other.is_some())].into();
        if self.block_on(setup::bcast_unsized(&self.round(call), found, root))?[..] == [0] {
            return Ok(None);
        }
        Ok(Some(self.connect(root, bridge, other.unwrap_or(0), 0)?.0))
    }

    /// Gives a service's name its port. Says whether the name was free.
    pub(crate) fn publish(&self, call: &'static str, service: &[u8], port: &[u8]) -> Result<bool> {
        Ok(self.swap_name(call, (SERVICE, service), [&[], port])?.is_empty())
    }

    /// Says whether the name stood for that port.
    pub(crate) fn unpublish(
        &self,
        call: &'static str,
        service: &[u8],
        port: &[u8],
    ) -> Result<bool> {
        Ok(self.swap_name(call, (SERVICE, service), [port, &[]])? == port && !port.is_empty())
    }

    pub(crate) fn look_up(&self, call: &'static str, service: &[u8]) -> Result<Option<Vec<u8>>> {
        let port = self.swap_name(call, (SERVICE, service), [&[], &[]])?;
        Ok((!port.is_empty()).then_some(port))
    }

    /// See [`NameCall`].
    fn swap_name(
        &self,
        call: &'static str,
        (kind, name): (u8, &[u8]),
        [old, new]: [&[u8]; 2],
    ) -> Result<Vec<u8>> {
        let asked = NameCall { name: [&[kind], name].concat(), old: old.into(), new: new.into() };
        let id = self.process.endpoint().start_file_call(FileCall::Name(Box::new(asked)));
        Ok(RawRequest::new(&self.process, id).wait(call)?.data.unwrap_or_default().to_vec())
    }

    /// Waits for all ranks of both groups, or of the one. MPI 4.1, section 11.10.4.
    pub(crate) fn disconnect(&self) -> Result<()> {
        let round = self.round("disconnect");
        match self.is_inter() {
            true => self.block_on(setup::allgather_both_groups(&round, 0u8)).map(drop),
            false => self.block_on(setup::barrier(&round)),
        }
    }
}
