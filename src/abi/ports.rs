//! Ports and published names (MPI 4.1, section 11.9). They reach the ranks of one run.

use super::call::{Call, entries};
use super::constants::constant;
use super::error::{Class, Outcome};
use super::handles::Handle;
use super::pointers::{Ptr, Text};
use crate::mpi::Comm;

const MAX_PORT_NAME: usize = constant!(MAX_PORT_NAME) as usize;

impl Call<'_> {
    /// Gives the intercommunicator that `meet` makes of a communicator, its root and the port.
    fn meet_at_port(
        &self,
        (port, info): (Text, Handle),
        (root, comm): (i32, Handle),
        result: Ptr<Handle>,
        meet: impl FnOnce(&Comm, usize, &[u8]) -> Outcome<Comm>,
    ) -> Outcome {
        let parent = self.parent(comm, result)?;
        parent.check_intra()?;
        let size = parent.comm.size();
        let Some(root) = usize::try_from(root).ok().filter(|&root| root < size) else {
            return Class::Root.fail(format!("there is no rank {root} among these {size}"));
        };
        let is_root = root == parent.comm.rank();
        let port = if is_root { self.info(info).and(port.bytes())? } else { Vec::new() };
        self.give_child(&parent, Some(meet(&parent.comm, root, &port)?), result)
    }
}

entries! {
    // MPI 4.1, section 11.9.2.
    fn MPI_Open_port(call, info: Handle, port: Text) {
        call.info(info)?;
        port.write(call.rank.ports.open(call.world(), call.name)?, MAX_PORT_NAME).map(drop)
    }

    fn MPI_Close_port(call, port: Text) {
        match call.rank.ports.close(call.world(), call.name, &port.bytes()?)? {
            true => Ok(()),
            false => Class::Port.fail(format!("this rank has no open port {:?}", port.read()?)),
        }
    }

    fn MPI_Comm_accept(call, port: Text, info: Handle, root: i32, comm: Handle, result: Ptr<Handle>) {
        call.meet_at_port((port, info), (root, comm), result, |comm, root, port| {
            let refuse = || Class::Port.error("the root has no such port; open one there first");
            call.rank.ports.accept([call.world(), comm], root, port)?.ok_or_else(refuse)
        })
    }

    // MPI 4.1, section 11.9.3.
    fn MPI_Comm_connect(call, port: Text, info: Handle, root: i32, comm: Handle, result: Ptr<Handle>) {
        call.meet_at_port((port, info), (root, comm), result, |comm, root, port| {
            let refuse = || Class::Port.error("no rank of this run has that port open");
            call.world().connect_to_port(comm, root, port)?.ok_or_else(refuse)
        })
    }

    // MPI 4.1, section 11.10.4.
    fn MPI_Comm_disconnect(call, comm: Ptr<Handle>) {
        let leaving = call.comm(comm.get()?).and(call.rank.comms.get(comm.get()?))?;
        leaving.attached.flush(call)?;
        leaving.comm.disconnect()?;
        call.free_comm(comm)
    }

    // MPI 4.1, section 11.9.4.
    fn MPI_Publish_name(call, service: Text, info: Handle, port: Text) {
        let port = call.info(info).and(port.bytes())?;
        if !(1..MAX_PORT_NAME).contains(&port.len()) {
            return Class::Port.fail("that is no port's name; take one from MPI_Open_port");
        }
        match call.world().publish(call.name, &service.bytes()?, &port)? {
            true => Ok(()),
            false => Class::Service.fail(format!("{:?} is published already", service.read()?)),
        }
    }

    fn MPI_Unpublish_name(call, service: Text, info: Handle, port: Text) {
        let port = call.info(info).and(port.bytes())?;
        match call.world().unpublish(call.name, &service.bytes()?, &port)? {
            true => Ok(()),
            false => Class::Service.fail(format!("{:?} is not published for that port", service.read()?)),
        }
    }

    fn MPI_Lookup_name(call, service: Text, info: Handle, port: Text) {
        match call.world().look_up(call.name, &call.info(info).and(service.bytes())?)? {
            Some(found) => port.write(found, MAX_PORT_NAME).map(drop),
            None => Class::Name.fail(format!("no rank of this run has published {:?}", service.read()?)),
        }
    }
}
