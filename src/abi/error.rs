//! Why a call failed, with MPI's error class for it. MPI 4.1, section 9.4.

use std::io::ErrorKind;

use super::constants::constant;
use crate::error::Error;

pub(super) type Outcome<T = ()> = Result<T, CallError>;

macro_rules! classes {
    ($($class:ident $code:ident $text:literal;)*) => {
        /// MPI's error classes. A class is also the code that a call returns.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Class { $($class = constant!($code) as isize),* }

        impl Class {
            const ALL: &[(Self, &str)] = &[$((Self::$class, $text)),*];
        }
    };
}

classes! {
    Buffer ERR_BUFFER "invalid buffer";
    Count ERR_COUNT "invalid count";
    Type ERR_TYPE "invalid datatype";
    Tag ERR_TAG "invalid tag";
    Comm ERR_COMM "invalid communicator";
    Rank ERR_RANK "invalid rank";
    Request ERR_REQUEST "invalid request";
    Root ERR_ROOT "invalid root";
    Group ERR_GROUP "invalid group";
    Op ERR_OP "invalid operation";
    Topology ERR_TOPOLOGY "invalid topology";
    Dims ERR_DIMS "invalid dimensions";
    Arg ERR_ARG "invalid argument";
    Unknown ERR_UNKNOWN "unknown error";
    Truncate ERR_TRUNCATE "message truncated";
    Other ERR_OTHER "other error";
    Intern ERR_INTERN "internal error";
    Pending ERR_PENDING "request still pending";
    InStatus ERR_IN_STATUS "the errors are in the statuses";
    Access ERR_ACCESS "permission denied";
    Amode ERR_AMODE "invalid access mode";
    Assert ERR_ASSERT "invalid assertion";
    BadFile ERR_BAD_FILE "invalid file name";
    Base ERR_BASE "invalid base address";
    Conversion ERR_CONVERSION "data conversion failed";
    Disp ERR_DISP "invalid displacement";
    DupDatarep ERR_DUP_DATAREP "data representation defined already";
    FileExists ERR_FILE_EXISTS "file exists";
    FileInUse ERR_FILE_IN_USE "file in use";
    File ERR_FILE "invalid file";
    InfoKey ERR_INFO_KEY "invalid info key";
    InfoNokey ERR_INFO_NOKEY "no such info key";
    InfoValue ERR_INFO_VALUE "invalid info value";
    Info ERR_INFO "invalid info object";
    Io ERR_IO "input or output failed";
    Keyval ERR_KEYVAL "invalid attribute key";
    Locktype ERR_LOCKTYPE "invalid lock type";
    Name ERR_NAME "no such service name";
    NoMem ERR_NO_MEM "out of memory";
    NotSame ERR_NOT_SAME "the ranks' arguments differ";
    NoSpace ERR_NO_SPACE "no space left";
    NoSuchFile ERR_NO_SUCH_FILE "no such file";
    Port ERR_PORT "invalid port";
    Quota ERR_QUOTA "quota exceeded";
    ReadOnly ERR_READ_ONLY "read-only file";
    RmaAttach ERR_RMA_ATTACH "memory cannot be attached";
    RmaConflict ERR_RMA_CONFLICT "conflicting accesses to a window";
    RmaRange ERR_RMA_RANGE "access outside the window";
    RmaShared ERR_RMA_SHARED "memory cannot be shared";
    RmaSync ERR_RMA_SYNC "wrong synchronisation of a window";
    Service ERR_SERVICE "invalid service";
    Size ERR_SIZE "invalid size";
    Spawn ERR_SPAWN "processes cannot be spawned";
    UnsupportedDatarep ERR_UNSUPPORTED_DATAREP "unsupported data representation";
    UnsupportedOperation ERR_UNSUPPORTED_OPERATION "unsupported operation";
    Win ERR_WIN "invalid window";
    RmaFlavor ERR_RMA_FLAVOR "wrong flavour of window";
    ProcAborted ERR_PROC_ABORTED "a peer has aborted";
    ValueTooLarge ERR_VALUE_TOO_LARGE "value too large";
    Session ERR_SESSION "invalid session";
    Errhandler ERR_ERRHANDLER "invalid error handler";
    Abi ERR_ABI "the ABI does not allow this";
}

impl Class {
    /// What a predefined code means.
    pub(super) fn text(code: i32) -> Option<&'static str> {
        let known = Self::ALL.iter().find(|(class, _)| *class as i32 == code);
        known.map(|known| known.1).or((code == 0).then_some("no error"))
    }

    /// An error of this class. The call's name is put before `problem` when it is shown.
    #[cold]
    pub(super) fn error(self, problem: impl Into<String>) -> CallError {
        CallError::new(self as i32, Error::InvalidArgument { call: "", problem: problem.into() })
    }

    #[cold]
    #[inline(never)]
    pub(super) fn fail<T>(self, problem: impl Into<String>) -> Outcome<T> {
        Err(self.error(problem))
    }
}

/// An error code, and its cause. It is boxed, so that an [`Outcome`] fits a register.
#[derive(Clone, Debug)]
pub(super) struct CallError(Box<(i32, Error)>);

impl CallError {
    pub(super) fn new(code: i32, cause: Error) -> Self {
        Self(Box::new((code, cause)))
    }

    /// Passes on what one of the program's own callbacks has returned.
    pub(super) fn from_callback(code: i32, what: &str) -> Outcome {
        let problem = || format!("the program's {what} returned the error code {code}");
        match code {
            0 => Ok(()),
            _ => Err(Self::new(code, Error::InvalidArgument { call: "", problem: problem() })),
        }
    }

    pub(super) fn code(&self) -> i32 {
        self.0.0
    }

    /// Whether it stands for `MPI_Abort`, which ends the rank whatever its error handler is.
    #[cold]
    pub(super) fn is_abort(&self) -> bool {
        matches!(self.0.1, Error::Exit { .. })
    }

    /// The source and the tag of the message, if the error is that it did not fit its buffer.
    pub(super) fn truncated_message(&self) -> Option<(usize, i32)> {
        if let Error::Truncated { from, tag, .. } = self.0.1 { Some((from, tag)) } else { None }
    }

    /// The same cause under another class.
    pub(super) fn with_class(self, class: Class) -> Self {
        Self::new(class as i32, self.0.1)
    }

    /// The error that ends the run, if the error handler is fatal.
    pub(super) fn into_error(self, call: &'static str) -> Error {
        match self.0.1 {
            Error::InvalidArgument { problem, .. } => Error::InvalidArgument { call, problem },
            Error::Truncated { from, tag, sent, capacity } => {
                let problem = format!(
                    "the message from rank {from} with tag {tag} has {sent} bytes and the buffer \
                     holds {capacity}; receive with a larger count"
                );
                Error::InvalidCount { call, problem }
            }
            other => other,
        }
    }
}

impl From<Error> for CallError {
    #[cold]
    fn from(error: Error) -> Self {
        let class = match &error {
            Error::InvalidRank { .. } => Class::Rank,
            Error::InvalidRoot { .. } => Class::Root,
            Error::InvalidTag { .. } => Class::Tag,
            Error::InvalidCount { .. } => Class::Count,
            Error::InvalidArgument { .. } => Class::Arg,
            Error::Truncated { .. } => Class::Truncate,
            Error::TypeMismatch { .. } => Class::Type,
            Error::CollectiveMismatch(_) => Class::NotSame,
            Error::OutsideWindow { .. } => Class::RmaRange,
            Error::Epoch { .. } => Class::RmaSync,
            Error::File { kind, .. } => match kind {
                ErrorKind::NotFound => Class::NoSuchFile,
                ErrorKind::AlreadyExists => Class::FileExists,
                ErrorKind::PermissionDenied => Class::Access,
                ErrorKind::ReadOnlyFilesystem => Class::ReadOnly,
                ErrorKind::StorageFull => Class::NoSpace,
                ErrorKind::QuotaExceeded => Class::Quota,
                ErrorKind::InvalidFilename | ErrorKind::IsADirectory => Class::BadFile,
                ErrorKind::InvalidData => Class::Conversion,
                _ => Class::Io,
            },
            _ => Class::Other,
        };
        Self::new(class as i32, error)
    }
}
