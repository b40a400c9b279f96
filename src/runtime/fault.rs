//! Faults that a run can be given.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::fabric::Noise;

/// Something wrong with the emulated hardware, parsed from the text that `--fault` takes.
///
/// `ber=1e-6` flips each bit on every link with that probability. A damaged packet fails its CRC
/// and is sent again, which costs time and is counted in `retransmissions`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault(Kind);

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    BitErrors(f64),
}

impl Fault {
    /// The noise on every link. Of several rates, the last counts.
    pub(super) fn noise(faults: &[Self], seed: u64) -> Option<Noise> {
        let Self(Kind::BitErrors(rate)) = faults.last()?;
        Noise::new(seed, *rate)
    }
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((_, rate)) =
            text.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("ber"))
        else {
            return Err(Error::Config(format!(
                "unknown fault {text:?}; give a bit error rate, such as ber=1e-6"
            )));
        };
        match rate.trim().parse() {
            Ok(rate) if (0.0..=Noise::MAX_RATE).contains(&rate) => Ok(Self(Kind::BitErrors(rate))),
            _ => Err(Error::Config(format!(
                "the bit error rate {:?} is not a number from 0 to {:e}, above which almost no \
                 packet gets through; try ber=1e-6",
                rate.trim(),
                Noise::MAX_RATE
            ))),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Kind::BitErrors(rate) = self.0;
        write!(f, "ber={rate:e}")
    }
}
