//! MPI's portable form of data, `external32`: big-endian, and with fixed sizes
//! (MPI 4.1, section 14.5.2).

use std::io::ErrorKind;
use std::ops::ControlFlow;

use super::{Basic, Block, Datatype, Family, Node, NodeRef, Shape};
use crate::error::{Error, Result};

impl Basic {
    fn external_size(self) -> usize {
        match self {
            Self::Long | Self::UnsignedLong => 4,
            Self::WideChar => 2,
            _ => self.size(),
        }
    }

    /// Refuses a value, given by its bits, that external32 is too narrow for.
    fn check_fits_external(self, bits: u128) -> Result<()> {
        let (value, fits) = match self {
            Self::Long => (i128::from(bits as i64), i32::try_from(bits as i64).is_ok()),
            Self::UnsignedLong | Self::WideChar => {
                (bits as i128, bits >> (8 * self.external_size()) == 0)
            }
            _ => return Ok(()),
        };
        if fits {
            return Ok(());
        }
        let (name, bytes) = (self.name(), self.external_size());
        let message = format!(
            "\"external32\" stores {name} in {bytes} bytes, which cannot hold {value}; use a type \
             of a fixed width, such as MPI_INT64_T"
        );
        Err(Error::File { kind: ErrorKind::InvalidData, message })
    }

    /// Whether its numbers are in x87's extended precision.
    fn is_extended(self) -> bool {
        let long = matches!(self.family(), Family::LongDouble | Family::LongDoubleComplex);
        long && cfg!(target_arch = "x86_64")
    }
}

impl Datatype {
    /// The bytes of one of it in external32.
    pub(crate) fn external_size(&self) -> usize {
        if let Shape::Basic(basic) = self.0.shape {
            return basic.external_size();
        }
        let (copies, _, blocks) = self.0.shape.parts();
        copies * blocks.iter().map(|block| block.count * block.of.external_size()).sum::<usize>()
    }

    /// Where its values lie in a file in external32 (MPI 4.1, section 14.5.1). Offsets that were
    /// given in extents shrink with the values, and those that were given in bytes stay. Only the
    /// result's layout has a meaning, and not its types.
    pub(crate) fn external_layout(&self) -> Result<Self> {
        if let NodeRef::Predefined(_) = self.0 {
            return match self.external_size() {
                size if size as isize == self.extent() => Ok(self.clone()),
                size => Self::predefined(Basic::Byte).contiguous(size),
            };
        }
        match &self.0.unit {
            Some(unit) => self.with_unit([unit, &unit.external_layout()?]),
            None => self.rebuilt(Ok, Self::external_layout),
        }
    }

    /// The same arrangement of `new` that it is of `old`.
    fn with_unit(&self, units @ [old, new]: [&Self; 2]) -> Result<Self> {
        if self.is_same(old) {
            return Ok(new.clone());
        }
        let scale = |bytes: isize| new.bytes_in(bytes.checked_div(old.extent()).unwrap_or(0));
        self.rebuilt(scale, |part| part.with_unit(units))
    }

    /// A derived type with other offsets and parts, and without the padding of the host's structs.
    fn rebuilt(
        &self,
        offset: impl Fn(isize) -> Result<isize>,
        part: impl Fn(&Self) -> Result<Self>,
    ) -> Result<Self> {
        if let NodeRef::Predefined(_) = self.0 {
            return Ok(self.clone());
        }
        let (count, stride, old) = self.0.shape.parts();
        let mut blocks = Vec::with_capacity(old.len());
        for alike in old.chunk_by(|a, b| a.of.is_same(&b.of)) {
            let of = part(&alike[0].of)?;
            for block in alike {
                let offset = offset(block.offset)?;
                blocks.push(Block { offset, count: block.count, of: of.clone() });
            }
        }
        if self.0.is_resized {
            return blocks[0].of.resized(offset(self.lower_bound())?, offset(self.extent())?);
        }
        let shape = match self.0.shape {
            Shape::Strided { .. } => {
                Shape::Strided { count, stride: offset(stride)?, block: blocks.remove(0) }
            }
            _ => Shape::Listed(blocks),
        };
        Node::new(shape).map(Self::from)
    }

    /// Converts `count` of it from packed bytes to external32, unless a value is too large for that.
    pub(crate) fn to_external(&self, count: usize, mut packed: &[u8]) -> Result<Vec<u8>> {
        let (mut external, mut outcome) = (Vec::with_capacity(packed.len()), Ok(()));
        self.numbers(count, |basic, size, external_size| {
            let number = read(packed.split_off(..size).unwrap_or_default().iter().rev());
            if external_size < size && outcome.is_ok() {
                outcome = basic.check_fits_external(number);
            }
            let number = if basic.is_extended() { quadruple(number) } else { number };
            external.extend_from_slice(&number.to_be_bytes()[16 - external_size..]);
        });
        outcome.map(|()| external)
    }

    /// Converts `count` of it from external32 to packed bytes, as far as whole numbers are there.
    pub(crate) fn out_of_external(&self, count: usize, mut external: &[u8]) -> Vec<u8> {
        let mut packed = Vec::with_capacity(external.len());
        self.numbers(count, |basic, size, external_size| {
            let Some(bytes) = external.split_off(..external_size) else { return external = &[] };
            let number = read(bytes.iter());
            let number = match basic {
                Basic::Long => number as i32 as u128,
                _ if basic.is_extended() => extended(number),
                _ => number,
            };
            packed.extend_from_slice(&number.to_le_bytes()[..size]);
        });
        packed
    }

    /// Visits each number, with its size here and its size in external32.
    fn numbers(&self, count: usize, mut visit: impl FnMut(Basic, usize, usize)) {
        let _ = self.runs(count, &mut |basic, count| {
            let parts = basic.size() / basic.alignment();
            (0..count * parts)
                .for_each(|_| visit(basic, basic.alignment(), basic.external_size() / parts));
            ControlFlow::Continue(())
        });
    }
}

fn read<'a>(most_significant_first: impl Iterator<Item = &'a u8>) -> u128 {
    most_significant_first.fold(0, |number, &byte| number << 8 | u128::from(byte))
}

/// x87's 80 bits as an IEEE quadruple, which has the same exponent and no leading 1.
fn quadruple(extended: u128) -> u128 {
    (extended >> 64 & 0xffff) << 112 | (extended & ((1 << 63) - 1)) << 49
}

/// An IEEE quadruple as x87's 80 bits, rounded towards zero.
fn extended(quadruple: u128) -> u128 {
    let leading = u128::from(quadruple >> 112 & 0x7fff != 0) << 63;
    (quadruple >> 112) << 64 | leading | (quadruple & ((1 << 112) - 1)) >> 49
}
