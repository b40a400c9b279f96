//! Starting and ending MPI (MPI 4.1, section 11.2), and its environment (chapter 9).

use super::call::{Call, Entry, Frame, entries};
use super::constants::constant;
use super::error::{CallError, Class, Outcome};
use super::handles::Handle;
use super::info::Info;
use super::pointers::{Address, Ptr, Text, allocate, release};
use super::rank::InitState;
use crate::error::Error;
use crate::sim::Instant;

/// MPI 4.1, section 11.2.1.
const THREAD_LEVELS: [i32; 4] = [
    constant!(THREAD_SINGLE),
    constant!(THREAD_FUNNELED),
    constant!(THREAD_SERIALIZED),
    constant!(THREAD_MULTIPLE),
];
const MAX_LIBRARY_VERSION_STRING: usize = constant!(MAX_LIBRARY_VERSION_STRING) as usize;
const MAX_PROCESSOR_NAME: usize = constant!(MAX_PROCESSOR_NAME) as usize;

impl Call<'_> {
    fn initialise(&self) -> Outcome {
        if self.rank.init_state.get() != InitState::Uninitialised {
            return Class::Other.fail("MPI has been initialised before; do that only once");
        }
        self.rank.init_state.set(InitState::Initialised);
        self.rank.main_thread.set(self.rank.host.thread());
        Ok(())
    }

    /// The level of thread support that a program gets. An image may be a fiber, so its calls must
    /// come from the thread that started it. If it can start no other, that satisfies every level.
    pub(super) fn thread_level_for(&self, required: i32) -> i32 {
        let host = &self.rank.host;
        let has_all = host.thread().is_some() || !host.can_start_threads();
        let offered = &THREAD_LEVELS[..if has_all { 4 } else { 2 }];
        let level = offered.iter().find(|&&level| level >= required).or(offered.last());
        if level == THREAD_LEVELS.last() {
            host.allow_threads();
        }
        level.copied().unwrap_or_default()
    }

    /// What is left to do once neither the world nor any session is in use.
    pub(super) fn close_library(&self) -> Outcome {
        self.rank.attached.flush(self)?;
        self.rank.note_leaks();
        self.rank.buffer_checker.close();
        self.finalize_windows()
    }
}

entries! {
    fn MPI_Init(call, _argc: usize, _argv: usize) anytime {
        call.initialise()
    }

    fn MPI_Init_thread(call, _argc: usize, _argv: usize, required: i32, provided: Ptr<i32>) anytime {
        call.initialise()?;
        call.rank.thread_level.set(call.thread_level_for(required));
        if provided.is_null() { Ok(()) } else { provided.set(call.rank.thread_level.get()) }
    }

    fn MPI_Finalize(call) {
        let rank = call.rank;
        if rank.init_state.get() != InitState::Initialised {
            return Class::Other.fail("it ends only what MPI_Init has begun; use MPI_Session_finalize");
        }
        // The attributes of `MPI_COMM_SELF` go first, while MPI still works. MPI 4.1, section 11.2.4.
        for comm in rank.comm_self.get().into_iter().chain([&rank.comm_world]) {
            comm.attributes.clear(comm.handle.get())?;
            comm.attached.flush(call)?;
        }
        if !rank.sessions.are_open() {
            call.close_library()?;
        }
        rank.init_state.set(InitState::Finalised);
        Ok(())
    }

    fn MPI_Initialized(call, flag: Ptr<i32>) anytime {
        flag.set((call.rank.init_state.get() != InitState::Uninitialised).into())
    }

    fn MPI_Finalized(call, flag: Ptr<i32>) anytime {
        flag.set((call.rank.init_state.get() == InitState::Finalised).into())
    }

    fn MPI_Query_thread(call, provided: Ptr<i32>) {
        provided.set(call.rank.thread_level.get())
    }

    fn MPI_Is_thread_main(call, flag: Ptr<i32>) {
        flag.set((call.rank.host.thread() == call.rank.main_thread.get()).into())
    }

    fn MPI_Get_version(_call, version: Ptr<i32>, subversion: Ptr<i32>) anytime {
        version.set(constant!(VERSION)).and(subversion.set(constant!(SUBVERSION)))
    }

    fn MPI_Abi_get_version(_call, major: Ptr<i32>, minor: Ptr<i32>) anytime {
        major.set(constant!(ABI_VERSION)).and(minor.set(constant!(ABI_SUBVERSION)))
    }

    fn MPI_Abi_get_info(call, result: Ptr<Handle>) anytime {
        let mut info = Info::default();
        ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"].iter().for_each(|key| info.set(key, "8"));
        result.set(call.adopt_info(info)?)
    }

    fn MPI_Get_library_version(_call, text: Text, length: Ptr<i32>) anytime {
        let version = concat!("midplane ", env!("CARGO_PKG_VERSION"));
        length.set(text.write(version, MAX_LIBRARY_VERSION_STRING)?)
    }

    fn MPI_Get_processor_name(call, text: Text, length: Ptr<i32>) {
        length.set(text.write(format!("node{}", call.world().node()), MAX_PROCESSOR_NAME)?)
    }

    fn MPI_Get_address(_call, location: usize, result: Ptr<usize>) anytime {
        result.set(location)
    }

    fn MPI_Alloc_mem(call, size: isize, info: Handle, result: Ptr<Address>) {
        let Ok(size) = usize::try_from(size) else {
            return Class::Arg.fail(format!("the size is {size}; use 0 or more"));
        };
        // MPI 4.1, section 9.2.
        let hint = call.info(info)?.get("mpi_minimum_memory_alignment").and_then(|it| it.parse().ok());
        let alignment = hint.filter(|hint: &usize| hint.is_power_of_two()).unwrap_or(1);
        result.set(allocate(&*call.rank.host, size, alignment)?)
    }

    fn MPI_Free_mem(call, start: Address) {
        release(&*call.rank.host, start);
        Ok(())
    }

    // What the stub of a function that has no entry calls.
    fn missing(_call, name: Text) anytime {
        let name = name.read()?;
        let text = format!("midplane leaves out {name}; docs/mpi-coverage.md lists all such functions");
        Err(CallError::new(Class::UnsupportedOperation as i32, Error::program(text)))
    }
}

/// # Safety
/// The caller is the stub of `MPI_Wtime`.
unsafe extern "C" fn time(frame: &Frame<'_>) -> f64 {
    let seconds = std::cell::Cell::new(0.0);
    frame.serve("MPI_Wtime", true, &|call| {
        seconds.set((call.world().now() - Instant::START).as_secs_f64());
        Ok(())
    });
    seconds.get()
}

/// `MPI_Wtick`: virtual time counts picoseconds. MPI 4.1, section 9.6.
extern "C" fn tick(_: &Frame<'_>) -> f64 {
    1e-12
}

/// The entries that return no error code.
pub(super) const CLOCKS: &[Entry] = &[
    Entry { name: "MPI_Wtime", arity: 0, address: time as *const (), pointers: &[] },
    Entry { name: "MPI_Wtick", arity: 0, address: tick as *const (), pointers: &[] },
];
