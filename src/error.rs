//! Everything that can go wrong, as one type that every layer may use.

use std::fmt;

use crate::observe::Finding;
use crate::sim::{Duration, Instant};

/// `Result` with midplane's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or a run failed.
///
/// A call returns the bare cause. When a rank passes it on, the run ends with [`Error::Rank`],
/// which adds who and when; [`Error::cause`] takes that wrapping off again.
#[derive(Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// A machine text, a machine file or an option is wrong, or too big for this host.
    #[error("{0}")]
    Config(String),

    /// A source or destination is outside the communicator.
    #[error("{call}: there is no rank {rank}; this communicator has ranks 0 to {}", size - 1)]
    #[non_exhaustive]
    InvalidRank { call: &'static str, rank: usize, size: usize },

    /// A root is outside the communicator.
    #[error("{call}: the root cannot be {root}; this communicator has ranks 0 to {}", size - 1)]
    #[non_exhaustive]
    InvalidRoot { call: &'static str, root: usize, size: usize },

    /// A tag is negative.
    #[error("{call}: the tag {tag} is negative; use 0 or more, or `Any` in a receive")]
    #[non_exhaustive]
    InvalidTag { call: &'static str, tag: i32 },

    /// A buffer's length or a list of counts does not fit the call.
    #[error("{call}: {problem}")]
    #[non_exhaustive]
    InvalidCount { call: &'static str, problem: String },

    /// Another argument is wrong, such as an operation or an algorithm that does not apply.
    #[error("{call}: {problem}")]
    #[non_exhaustive]
    InvalidArgument { call: &'static str, problem: String },

    /// A message is longer than the buffer that matched it. The buffer is left as it was.
    #[error(
        "the message from rank {from} with tag {tag} has {sent} elements and the buffer holds \
         {capacity}; pass a longer buffer, or use `recv_vec`"
    )]
    #[non_exhaustive]
    Truncated { from: usize, tag: i32, sent: usize, capacity: usize },

    /// A message holds another element type than the receive asked for.
    #[error(
        "rank {from} sent `{sent}` and the receive expects `{expected}`; use one type for both"
    )]
    #[non_exhaustive]
    TypeMismatch { from: usize, sent: &'static str, expected: &'static str },

    /// The ranks of a collective gave arguments that disagree.
    #[error("the ranks of a collective disagree: {0}; all must make the same call")]
    CollectiveMismatch(String),

    /// A one-sided access is not inside its target's part of the window. Nothing has changed.
    #[error(
        "{call}: {count} elements from offset {offset} are outside the window of rank {target}, \
         which has {length}"
    )]
    #[non_exhaustive]
    OutsideWindow { call: &'static str, target: usize, offset: usize, count: usize, length: usize },

    /// A call does not fit the epochs or the locks that the rank is in.
    #[error("{call}: {problem}")]
    #[non_exhaustive]
    Epoch { call: &'static str, problem: String },

    /// Two ranks changed the byte at `offset` of a [`Shared`](crate::Shared) region, and neither
    /// had synchronised with the other.
    #[error(
        "race: ranks {} and {} both wrote {} byte {offset} of a shared region; put a barrier, a \
         lock, or a release and an acquire between the writes",
        ranks[0],
        ranks[1],
        if *whole_pages { "the single-writer page at" } else { "to" }
    )]
    #[non_exhaustive]
    Race { ranks: [usize; 2], offset: usize, whole_pages: bool },

    /// The program's own error: see [`Error::program`].
    #[error("{0}")]
    Program(String),

    /// A rank of a C or Fortran program ended the run, with a code for the process to exit with.
    #[error("{how}")]
    #[non_exhaustive]
    Exit { code: i32, how: String },

    /// A rank returned an error, which ended the run.
    #[error("rank {rank} failed at {at}: {cause}")]
    #[non_exhaustive]
    Rank { rank: usize, at: Instant, cause: Box<Error> },

    /// A rank panicked, which ended the run.
    #[error("rank {rank} panicked at {at}: {message}")]
    #[non_exhaustive]
    Panic { rank: usize, at: Instant, message: String },

    /// Ranks wait for things that can never happen.
    #[error("deadlock at {at}: nothing is in flight, and {}", Waits(waiting, findings))]
    #[non_exhaustive]
    Deadlock { at: Instant, waiting: Vec<Waiting>, findings: Vec<Finding> },

    /// [`launch`](crate::launch) was told to check the program, and has shown errors in it.
    #[error("the checks found {errors} error{}", if *errors == 1 { "" } else { "s" })]
    #[non_exhaustive]
    Checked { errors: usize },

    /// A sender waits for ever, because messages that nobody has received take more of the host's
    /// memory than the run allows. The program relies on their being buffered.
    #[error(
        "deadlock: more than {} of messages wait to be received, so a send waits for its receive, \
         which never comes; receive them sooner, or raise --buffer-limit \
         (`Options::buffer_limit`, MIDPLANE_BUFFER_LIMIT)",
        if *limit > 0 && limit.is_multiple_of(1 << 20) { format!("{} MiB", limit >> 20) } else { format!("{limit} bytes") }
    )]
    #[non_exhaustive]
    Flooded { limit: usize },

    /// Virtual time passed the run's limit. `line` is where the rank was, if that is known.
    #[error(
        "virtual time passed the limit of {limit}{}; look for a loop that never ends, or raise \
         --time-limit (`Options::time_limit`, MIDPLANE_TIME_LIMIT)",
        line.as_ref().map(|line| format!(" at {line}")).unwrap_or_default()
    )]
    #[non_exhaustive]
    TimeLimit { limit: Duration, line: Option<String> },

    /// The emulated hardware failed beyond repair.
    #[error("{0}")]
    Hardware(String),

    /// A fault killed a part of the machine, such as `node 1,2,3`, while the job ran.
    #[error("{part} died {at} into the job, which cannot go on without it")]
    #[non_exhaustive]
    Died { part: String, at: Instant },

    /// The service node stopped the job: see [`ServiceNode::halt_at`](crate::control::ServiceNode::halt_at).
    #[error("halted by global interrupt at {at}")]
    #[non_exhaustive]
    Halted { at: Instant },

    /// A file call or printing failed.
    #[error("{message}")]
    #[non_exhaustive]
    File { kind: std::io::ErrorKind, message: String },

    /// The run was stopped from outside.
    #[error("interrupted at {at} of virtual time")]
    #[non_exhaustive]
    Interrupted { at: Instant },

    /// The run has already ended. Only code that runs while a rank unwinds can see this.
    #[error("the run has ended, so no more calls can be made")]
    Stopped,
}

impl Error {
    /// An error of the program's own, for a rank to return. Only its text is kept:
    /// [`Machine::try_run`](crate::Machine::try_run) gives one back whole.
    pub fn program(message: impl fmt::Display) -> Self {
        Self::Program(message.to_string())
    }

    /// The error without the wrapping that names the rank.
    pub fn cause(&self) -> &Self {
        match self {
            Self::Rank { cause, .. } => cause.cause(),
            other => other,
        }
    }

    /// The rank that ended the run, if one did.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Self::Rank { rank, .. } | Self::Panic { rank, .. } => Some(*rank),
            _ => None,
        }
    }
}

/// Shows the message, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::program(error)
    }
}

/// One rank of a deadlock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiting {
    /// Its number in the world.
    pub rank: usize,
    /// When it began to wait.
    pub since: Instant,
    /// The call that it is in, and what that call waits for.
    pub what: String,
}

/// Counts the ranks that wait, and lists the findings, which have grouped them to fit a screen.
struct Waits<'a>(&'a [Waiting], &'a [Finding]);

impl fmt::Display for Waits<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            1 => write!(f, "1 rank still waits")?,
            count => write!(f, "{count} ranks still wait")?,
        }
        self.1.iter().try_for_each(|finding| write!(f, "\n  {finding}"))
    }
}
