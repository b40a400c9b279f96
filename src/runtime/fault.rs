//! Faults that a run can be given.

use std::fmt;
use std::str::FromStr;

use super::Options;
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::network::{Noise, Setup, TimedFault};
use crate::sim::{Duration, Instant, WorkerPool};

/// Something wrong with the emulated hardware, parsed from the text that `--fault` takes.
///
/// `ber=1e-6` flips each bit on every link with that probability. A damaged packet fails its CRC
/// and is sent again, which costs time and is counted in `retransmissions`.
///
/// On a Blue Gene/L, `noisy-link=1,2,3+x:1e-5@2ms` gives one link that bit error rate from 2 ms on,
/// and `slow-link=1,2,3+x:4@2ms` makes it four times as slow. `dead-link=1,2,3+x@2ms`,
/// `dead-node=1,2,3@2ms` and `dead-midplane=R00-M0@2ms` end the run with [`Error::Died`].
///
/// `pull=LINK@TIME` and `plug=LINK@TIME`, such as `pull=s0-s1@2ms`, take a cable out of a RHiNET
/// and put it back.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault(Kind);

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    BitErrors(f64),
    Timed(TimedFault),
}

impl Options {
    /// What the network is to be built with.
    pub(super) fn network_setup(&self, workers: WorkerPool) -> Setup {
        let (noise, faults) =
            (Fault::noise(&self.faults, self.seed), Fault::all_timed(&self.faults));
        Setup {
            seed: self.seed,
            network: self.network,
            noise,
            faults,
            packet_trains: self.packet_runs,
            workers,
        }
    }
}

impl Fault {
    /// The noise on every link. Of several rates, the last counts.
    fn noise(faults: &[Self], seed: u64) -> Option<Noise> {
        let rate = faults.iter().rev().find_map(|fault| match fault.0 {
            Kind::BitErrors(rate) => Some(rate),
            Kind::Timed(_) => None,
        });
        Noise::new(seed, rate?)
    }

    pub(crate) fn timed(fault: TimedFault) -> Self {
        Self(Kind::Timed(fault))
    }

    /// When it begins.
    pub(super) fn start(&self) -> Instant {
        match &self.0 {
            Kind::Timed(timed) => timed.at,
            Kind::BitErrors(_) => Instant::START,
        }
    }

    /// The timed faults, earliest first.
    pub(crate) fn all_timed(faults: &[Self]) -> Vec<TimedFault> {
        let timed = |fault: &Self| match &fault.0 {
            Kind::Timed(timed) => Some(timed.clone()),
            Kind::BitErrors(_) => None,
        };
        let mut timed_faults: Vec<TimedFault> = faults.iter().filter_map(timed).collect();
        timed_faults.sort_by_key(|timed| timed.at);
        timed_faults
    }
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').unwrap_or_default();
        let name = name.trim().to_lowercase();
        if name == "ber" {
            return bit_errors(value.trim()).map(Self);
        }
        let examples = Machine::fault_examples();
        let known = examples.iter().filter_map(|&it| Some((it.split_once('=')?.0, it)));
        let (names, forms): (Vec<_>, Vec<_>) = known.filter(|(known, _)| *known == name).unzip();
        let Some(&name) = names.first() else {
            let timed = examples.join(", ");
            return Err(Error::Config(format!(
                "unknown fault {text:?}; give a bit error rate, such as ber=1e-6, or a fault with \
                 a place and a time: {timed}"
            )));
        };
        let is_place = |place: &str| !place.trim().is_empty() && !place.contains(char::is_control);
        let Some((place, time)) = value.split_once('@').filter(|(place, _)| is_place(place)) else {
            return Err(Error::Config(format!(
                "the fault {text:?} needs a place and a time, as in {}",
                forms.join(" or ")
            )));
        };
        let (place, at) = (place.trim().to_lowercase(), Instant::START + time.parse::<Duration>()?);
        Ok(Self(Kind::Timed(TimedFault { name, place, at })))
    }
}

fn bit_errors(rate: &str) -> Result<Kind> {
    match rate.parse() {
        Ok(rate) if (0.0..=Noise::MAX_RATE).contains(&rate) => Ok(Kind::BitErrors(rate)),
        _ => Err(Error::Config(format!(
            "the bit error rate {rate:?} is not a number from 0 to {:e}, above which almost no \
             packet gets through; try ber=1e-6",
            Noise::MAX_RATE
        ))),
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::BitErrors(rate) => write!(f, "ber={rate:e}"),
            Kind::Timed(timed) => timed.fmt(f),
        }
    }
}
