//! Jobs that wait for partitions, and run side by side in virtual time.
//!
//! Partitions are isolated, so a job's course is fixed once it has one. It is run to its end at
//! once, and the queue then knows when the partition comes back.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Attempt, Floor, Job, JobRecord, Launch, Partition, Schedule};
use crate::bgl::{Harm, Strike};
use crate::engine::{Duration, Instant};
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::runtime::{Fault, LogEntry, Severity};

/// Who goes next when the oldest job cannot start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Any later job that fits, even if that makes the oldest wait longer.
    #[default]
    Backfill,
    /// Nobody.
    InOrder,
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_it = |policy: &Self| text.trim().eq_ignore_ascii_case(&policy.to_string());
        let unknown =
            || Error::Config(format!("unknown policy {text:?}; use backfill or in-order"));
        [Self::Backfill, Self::InOrder].into_iter().find(is_it).ok_or_else(unknown)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["backfill", "in-order"][*self as usize])
    }
}

/// Jobs that share one machine.
///
/// ```
/// use midplane::{Duration, Job, Queue};
///
/// let nap = |world: &midplane::Comm| Ok(world.charge(Duration::from_secs(1)));
/// let schedule = Queue::new("bgl:midplane".parse()?)?
///     .job(Job::new("left", "4x4x4".parse()?, nap))
///     .job(Job::new("right", "4x4x4".parse()?, nap))
///     .run()?;
/// assert!(schedule.elapsed() < Duration::from_secs(2));
/// assert_eq!(schedule.utilisation(), 0.25);
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Queue<'a, T> {
    floor: Floor,
    policy: Policy,
    faults: Vec<Fault>,
    jobs: Vec<Job<'a, T>>,
}

impl<'a, T> Queue<'a, T> {
    /// An empty queue for a machine that [`Floor::new`] takes.
    pub fn new(machine: Machine) -> Result<Self> {
        let (faults, jobs) = (Vec::new(), Vec::new());
        Ok(Self { floor: Floor::new(machine)?, policy: Policy::default(), faults, jobs })
    }

    /// Default: [`Policy::Backfill`].
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Adds a fault, in the coordinates and the time of the whole floor.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Adds a job. Of those submitted at one time, the first added is the oldest.
    pub fn job(mut self, job: Job<'a, T>) -> Self {
        self.jobs.push(job);
        self
    }

    /// Runs all the jobs. One that fails, or can never get a partition, stops no other.
    ///
    /// # Errors
    /// A fault that names no part of the machine, or [`Error::Interrupted`] from a job.
    pub fn run(self) -> Result<Schedule<T>> {
        let Self { floor, policy, faults, jobs } = self;
        let (mut strikes, mut noise) = (Vec::new(), Vec::new());
        for fault in faults {
            match floor.strike(&fault)? {
                Some(strike) => strikes.push(strike),
                None => noise.push(fault),
            }
        }
        strikes.sort_by_key(|strike| strike.at);
        let mut entries: Vec<Entry<'a, T>> = jobs.into_iter().zip(0..).map(Entry::new).collect();
        entries.sort_by_key(|entry| entry.job.submit);

        let machine = floor.machine.clone();
        let (now, empty, log) = (Duration::ZERO, floor.clone(), Vec::new());
        let mut room = Room { now, floor, empty, strikes, struck: 0, noise, log };
        let mut plans: Vec<(Duration, String)> = Vec::new();
        loop {
            room.strike();
            entries.iter_mut().for_each(|entry| room.update(entry));
            for entry in entries.iter_mut().filter(|entry| entry.state == State::Waiting) {
                room.try_start(entry)?;
                if entry.state == State::Waiting && policy == Policy::InOrder {
                    break;
                }
            }
            let plan = room.floor.to_string();
            if plans.last().is_none_or(|(_, last)| *last != plan) {
                plans.push((room.now, plan));
            }
            // A job waits only while another runs, so none is left once this finds nothing.
            let Some(next) = entries.iter().filter_map(Entry::next_change).min() else { break };
            let fault = room.strikes.get(room.struck).map(|strike| strike.at.since_start());
            room.now = fault.map_or(next, |fault| fault.min(next));
        }
        entries.sort_by_key(|entry| entry.number);
        let jobs = entries.into_iter().map(|entry| entry.record).collect();
        Ok(Schedule { machine, jobs, log: room.log, plans })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Expected,
    Waiting,
    Booting,
    Running,
    Done,
}

struct Entry<'a, T> {
    number: usize,
    job: Job<'a, T>,
    state: State,
    record: JobRecord<T>,
}

impl<'a, T> Entry<'a, T> {
    fn new((job, number): (Job<'a, T>, usize)) -> Self {
        let (name, submitted, outcome) = (job.name.clone(), job.submit, Err(Error::Stopped));
        let record = JobRecord { name, submitted, refusal: None, attempts: Vec::new(), outcome };
        Self { number, job, state: State::Expected, record }
    }

    fn next_change(&self) -> Option<Duration> {
        match self.state {
            State::Expected => Some(self.job.submit),
            State::Booting => self.record.attempts.last().map(|attempt| attempt.started),
            State::Running => self.record.attempts.last().map(|attempt| attempt.ended),
            State::Waiting | State::Done => None,
        }
    }
}

/// The floor as time passes.
struct Room {
    now: Duration,
    floor: Floor,
    /// The same floor without partitions. A job that does not fit it would wait for ever.
    empty: Floor,
    strikes: Vec<Strike>,
    /// How many of them have happened.
    struck: usize,
    noise: Vec<Fault>,
    log: Vec<LogEntry>,
}

impl Room {
    fn note(&mut self, severity: Severity, text: String) {
        self.log.push(LogEntry { at: self.now, severity, text });
    }

    fn strike(&mut self) {
        while let Some(&strike) = self.strikes.get(self.struck)
            && strike.at.since_start() <= self.now
        {
            self.struck += 1;
            let is_death = strike.harm == Harm::Dead;
            if is_death {
                self.floor.condemn(strike.part);
                self.empty.condemn(strike.part);
            }
            self.note(
                if is_death { Severity::Fatal } else { Severity::Warning },
                strike.to_string(),
            );
        }
    }

    /// Takes a job through the changes that are due.
    fn update<T>(&mut self, entry: &mut Entry<'_, T>) {
        while entry.next_change().is_some_and(|at| at <= self.now) {
            let Entry { job: Job { name, shape, retries, .. }, state, record, .. } = entry;
            let Some(Attempt { partition, started, ended, error, .. }) = record.attempts.last()
            else {
                self.note(Severity::Info, format!("{name} asks for {shape}"));
                *state = State::Waiting;
                continue;
            };
            if *state == State::Booting {
                if started < ended || error.is_none() {
                    self.note(Severity::Info, format!("{name} starts"));
                }
                *state = State::Running;
                continue;
            }
            self.floor.release(partition);
            match error {
                None => {
                    self.note(Severity::Info, format!("{name} ends after {}", *ended - *started))
                }
                Some(error) => self.note(Severity::Fatal, format!("{name} fails: {error}")),
            }
            let has_died = matches!(error, Some(Error::Died { .. }));
            let goes_again = has_died && record.attempts.len() <= *retries;
            *state = if goes_again { State::Waiting } else { State::Done };
        }
    }

    fn try_start<T>(&mut self, entry: &mut Entry<'_, T>) -> Result<()> {
        let Entry { job, state, record, .. } = entry;
        let name = &job.name;
        match (self.floor.allocate(name, &job.shape), self.empty.search(&job.shape)) {
            (Ok(partition), _) => {
                self.note(Severity::Info, format!("{name} boots: {partition}"));
                let (attempt, outcome) = self.attempt(job, partition);
                if let Err(error @ Error::Interrupted { .. }) = outcome {
                    return Err(error);
                }
                record.attempts.push(attempt);
                (*state, record.outcome) = (State::Booting, outcome);
            }
            (_, Err(refusal)) => {
                self.note(Severity::Fatal, format!("{name} can never start: {refusal}"));
                record.refusal = Some(refusal.clone());
                (*state, record.outcome) = (State::Done, Err(refusal.into()));
            }
            (Err(refusal), _) if record.refusal.as_ref() != Some(&refusal) => {
                self.note(Severity::Info, format!("{name} waits: {refusal}"));
                record.refusal = Some(refusal);
            }
            _ => {}
        }
        Ok(())
    }

    fn attempt<T>(&self, job: &mut Job<'_, T>, partition: Partition) -> (Attempt, Result<T>) {
        let booted = Instant::START + self.now + partition.machine.boot_time();
        let (strikes, noise) = (self.strikes.clone(), self.noise.clone());
        let launch = Launch { partition, strikes, noise, clock: Arc::new(Mutex::new(booted)) };
        let (started, ended, outcome) = match launch.death() {
            Some(&Strike { part, at, .. }) if at <= booted => {
                (at, at, Err(Error::Died { part: part.to_string(), at: Instant::START }))
            }
            _ => {
                let outcome = (job.script)(&launch);
                (booted, *launch.clock.lock(), outcome)
            }
        };
        let (started, ended) = (started.since_start(), ended.since_start());
        let (partition, error) = (launch.partition, outcome.as_ref().err().cloned());
        (Attempt { partition, allocated: self.now, started, ended, error }, outcome)
    }
}
