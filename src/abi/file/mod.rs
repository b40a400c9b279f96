//! Files: opening and closing them, their views and their pointers (MPI 4.1, chapter 14).

pub(super) mod access;

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::io::SeekFrom;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::rc::Rc;

use super::call::{Call, entries};
use super::constants::constant;
use super::datatype::Type;
use super::error::{Class, Outcome};
use super::handlers::Handler;
use super::handles::{Handle, Kind, Table};
use super::info::Info;
use super::pointers::{Callback, Ptr, Text};
use crate::mpi::{Basic, OpenMode, ParallelFile, RawRequest};

const APPEND: i32 = constant!(MODE_APPEND);
const CREATE: i32 = constant!(MODE_CREATE);
const DELETE_ON_CLOSE: i32 = constant!(MODE_DELETE_ON_CLOSE);
const EXCL: i32 = constant!(MODE_EXCL);
const RDONLY: i32 = constant!(MODE_RDONLY);
const RDWR: i32 = constant!(MODE_RDWR);
const SEQUENTIAL: i32 = constant!(MODE_SEQUENTIAL);
const UNIQUE_OPEN: i32 = constant!(MODE_UNIQUE_OPEN);
const WRONLY: i32 = constant!(MODE_WRONLY);
const ALL_MODES: i32 =
    APPEND | CREATE | DELETE_ON_CLOSE | EXCL | RDONLY | RDWR | SEQUENTIAL | UNIQUE_OPEN | WRONLY;

const SEEK_CUR: i32 = constant!(SEEK_CUR);
const SEEK_END: i32 = constant!(SEEK_END);
const SEEK_SET: i32 = constant!(SEEK_SET);

const DISPLACEMENT_CURRENT: i64 = constant!(DISPLACEMENT_CURRENT) as i64;
const MAX_DATAREP_STRING: usize = constant!(MAX_DATAREP_STRING) as usize;
const REPRESENTATIONS: [&str; 3] = ["native", "internal", "external32"];

pub(super) struct Files {
    pub open: Table<File>,
    /// The error handler of `MPI_FILE_NULL`, which each new file inherits (MPI 4.1, section 14.7).
    handler: Cell<Handler>,
}

impl Files {
    pub(super) fn new() -> Self {
        Self { open: Table::new(Kind::File), handler: Cell::new(Handler::Return) }
    }
}

pub(super) struct File {
    inner: ParallelFile,
    mode: i32,
    /// That of its communicator.
    session: Handle,
    handler: Cell<Handler>,
    /// Only what the program has asked for: every access is atomic anyway.
    is_atomic: Cell<bool>,
    /// The etype, the filetype and the data representation, as the program gave them.
    view: RefCell<([Rc<Type>; 2], &'static str)>,
    /// The split collective that has begun (MPI 4.1, section 14.4.5).
    split: RefCell<Option<RawRequest<'static>>>,
}

/// Checks an access mode (MPI 4.1, section 14.2.1).
fn open_mode(mode: i32) -> Outcome<OpenMode> {
    let has = |flag| mode & flag != 0;
    let problem = if mode & !ALL_MODES != 0 || (mode & (RDONLY | RDWR | WRONLY)).count_ones() != 1 {
        "the mode must have one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY"
    } else if has(RDONLY) && has(CREATE | EXCL) {
        "MPI_MODE_RDONLY cannot go with MPI_MODE_CREATE or MPI_MODE_EXCL"
    } else if has(RDWR) && has(SEQUENTIAL) {
        "MPI_MODE_RDWR cannot go with MPI_MODE_SEQUENTIAL"
    } else {
        return Ok(OpenMode {
            reads: !has(WRONLY),
            writes: !has(RDONLY),
            creates: has(CREATE),
            is_exclusive: has(EXCL),
            appends: has(APPEND),
            deletes_on_close: has(DELETE_ON_CLOSE),
        });
    };
    Class::Amode.fail(problem)
}

fn path(name: Text) -> Outcome<PathBuf> {
    Ok(OsString::from_vec(name.bytes()?).into())
}

fn offset(value: i64) -> Outcome<u64> {
    u64::try_from(value).or_else(|_| Class::Arg.fail(format!("{value} is negative; use 0 or more")))
}

impl File {
    /// Refuses a sequential file, which has only the shared pointer (MPI 4.1, section 14.2.1).
    fn check_seekable(&self) -> Outcome {
        match self.mode & SEQUENTIAL {
            0 => Ok(()),
            _ => Class::UnsupportedOperation
                .fail("the file has MPI_MODE_SEQUENTIAL; use the calls with the shared pointer"),
        }
    }
}

impl Call<'_> {
    /// Looks up a file, which gets the call's errors.
    fn file(&self, handle: Handle) -> Outcome<Rc<File>> {
        let file =
            self.rank.files.open.get(handle).inspect_err(|_| self.use_default_file_handler())?;
        self.use_handler(handle, file.handler.get());
        Ok(file)
    }

    fn use_default_file_handler(&self) {
        self.use_handler(Kind::File.null(), self.rank.files.handler.get());
    }

    fn file_handler(&self, handle: Handle) -> Outcome<Handler> {
        match handle == Kind::File.null() {
            true => Ok(self.rank.files.handler.get()),
            false => Ok(self.file(handle)?.handler.get()),
        }
    }

    fn seek(&self, file: Handle, by: i64, whence: i32, shared: bool) -> Outcome {
        let file = self.file(file)?;
        file.check_seekable()?;
        let to = match whence {
            SEEK_CUR => SeekFrom::Current(by),
            SEEK_END => SeekFrom::End(by),
            SEEK_SET => SeekFrom::Start(offset(by)?),
            _ => return Class::Arg.fail("use MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"),
        };
        Ok(file.inner.seek(self.name, to, shared)?)
    }
}

entries! {
    fn MPI_File_open(call, comm: Handle, name: Text, mode: i32, info: Handle, result: Ptr<Handle>) {
        call.use_default_file_handler();
        result.set(Kind::File.null())?;
        let (comm, _hints) = (call.comm(comm)?, call.info(info)?);
        if comm.comm.is_inter() {
            return Class::Comm.fail("a file needs an intracommunicator; merge this one first");
        }
        let inner = ParallelFile::open(&comm.comm, &call.rank.host.resolve(path(name)?), open_mode(mode)?)?;
        let byte = call.type_object(Handle(Basic::Byte.code()))?;
        let view = RefCell::new(([byte.clone(), byte], REPRESENTATIONS[0]));
        let (handler, (is_atomic, split)) = (call.rank.files.handler.clone(), Default::default());
        let file = File { inner, mode, session: comm.session, handler, is_atomic, view, split };
        result.set(call.rank.files.open.insert(call, file)?)
    }

    fn MPI_File_close(call, file: Ptr<Handle>) {
        call.file(file.get()?)?.inner.close()?;
        call.rank.files.open.remove(file.get()?)?;
        file.set(Kind::File.null())
    }

    fn MPI_File_delete(call, name: Text, _info: Handle) {
        call.use_default_file_handler();
        Ok(call.world().remove_file(call.rank.host.resolve(path(name)?))?)
    }

    fn MPI_File_set_size(call, file: Handle, size: i64) {
        Ok(call.file(file)?.inner.resize(offset(size)?, true)?)
    }

    fn MPI_File_preallocate(call, file: Handle, size: i64) {
        Ok(call.file(file)?.inner.resize(offset(size)?, false)?)
    }

    fn MPI_File_get_size(call, file: Handle, size: Ptr<u64>) {
        size.set(call.file(file)?.inner.raw.size()?)
    }

    fn MPI_File_sync(call, file: Handle) {
        Ok(call.file(file)?.inner.sync()?)
    }

    fn MPI_File_get_group(call, file: Handle, group: Ptr<Handle>) {
        let file = call.file(file)?;
        call.give_group(file.inner.comm.group(), file.session, group)
    }

    fn MPI_File_get_amode(call, file: Handle, mode: Ptr<i32>) {
        mode.set(call.file(file)?.mode)
    }

    // No hint changes anything, so none is kept.
    fn MPI_File_set_info(call, file: Handle, info: Handle) {
        call.file(file)?;
        call.info(info).map(drop)
    }

    fn MPI_File_get_info(call, file: Handle, result: Ptr<Handle>) {
        let mut hints = Info::default();
        hints.set("filename", &call.file(file)?.inner.raw.path.to_string_lossy());
        result.set(call.adopt_info(hints)?)
    }

    fn MPI_File_set_atomicity(call, file: Handle, flag: i32) {
        call.file(file)?.is_atomic.set(flag != 0);
        Ok(())
    }

    fn MPI_File_get_atomicity(call, file: Handle, flag: Ptr<i32>) {
        flag.set(call.file(file)?.is_atomic.get().into())
    }

    fn MPI_File_set_view(
        call, file: Handle, start: i64, etype: Handle, filetype: Handle, datarep: Text,
        _info: Handle,
    ) {
        let (file, datarep) = (call.file(file)?, datarep.read()?);
        let known = REPRESENTATIONS.into_iter().find(|it| it.eq_ignore_ascii_case(datarep.trim()));
        let Some(datarep) = known else {
            let problem = format!("{datarep:?} is unknown; use \"native\" or \"external32\"");
            return Class::UnsupportedDatarep.fail(problem);
        };
        let is_current = start == DISPLACEMENT_CURRENT && file.mode & SEQUENTIAL != 0;
        let start = (!is_current).then(|| offset(start)).transpose()?;
        let types = [&call.committed(etype)?, &call.committed(filetype)?];
        file.inner.set_view(call.name, start, types, datarep == "external32")?;
        file.view.replace(([call.type_object(etype)?, call.type_object(filetype)?], datarep));
        Ok(())
    }

    fn MPI_File_get_view(
        call, file: Handle, start: Ptr<u64>, etype: Ptr<Handle>, filetype: Ptr<Handle>,
        datarep: Text,
    ) {
        let file = call.file(file)?;
        let (types, name) = &*file.view.borrow();
        start.set(file.inner.raw.view().displacement)?;
        etype.set(call.new_handle(&types[0])?)?;
        filetype.set(call.new_handle(&types[1])?)?;
        datarep.write(name, MAX_DATAREP_STRING).map(drop)
    }

    fn MPI_File_get_type_extent(call, file: Handle, datatype: Handle, extent: Ptr<isize>) {
        let file = call.file(file)?;
        let found = file.inner.raw.view().extent_of(&call.datatype(datatype)?);
        extent.set(found?)
    }

    fn MPI_File_seek(call, file: Handle, by: i64, whence: i32) {
        call.seek(file, by, whence, false)
    }

    fn MPI_File_seek_shared(call, file: Handle, by: i64, whence: i32) {
        call.seek(file, by, whence, true)
    }

    fn MPI_File_get_position(call, file: Handle, position: Ptr<u64>) {
        position.set(call.file(file)?.inner.position(false)?)
    }

    fn MPI_File_get_position_shared(call, file: Handle, position: Ptr<u64>) {
        position.set(call.file(file)?.inner.position(true)?)
    }

    fn MPI_File_get_byte_offset(call, file: Handle, position: i64, byte: Ptr<u64>) {
        let found = call.file(file)?.inner.raw.view().byte_offset(offset(position)?)?;
        byte.set(found)
    }

    fn MPI_File_create_errhandler(call, function: Callback, result: Ptr<Handle>) {
        result.set(call.create_handler(Kind::File, function)?)
    }

    fn MPI_File_set_errhandler(call, file: Handle, handler: Handle) {
        match file == Kind::File.null() {
            true => call.rank.files.handler.set(call.handler(handler, Kind::File)?),
            false => call.file(file)?.handler.set(call.handler(handler, Kind::File)?),
        }
        Ok(())
    }

    fn MPI_File_get_errhandler(call, file: Handle, result: Ptr<Handle>) {
        result.set(call.file_handler(file)?.handle())
    }

    fn MPI_File_call_errhandler(call, file: Handle, code: i32) {
        call.call_handler(file, call.file_handler(file)?, code)
    }
}
