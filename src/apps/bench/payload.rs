//! Message contents that are cheap to write and to check.
//!
//! A buffer carries one byte of value, XORed all along with a sequence that depends on the
//! position. So a packet that lands in the wrong place shows, as it would not after a `memset`.

use midplane::{Error, Result};

/// The sequence steps by this from one 8-byte word to the next.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

fn salt(at: usize) -> u8 {
    ((at as u64 / 8).wrapping_mul(STEP) >> (at % 8 * 8)) as u8
}

/// The value that byte `at` carries.
pub fn value_at(buffer: &[u8], at: usize) -> u8 {
    buffer[at] ^ salt(at)
}

/// Writes `value` all along the buffer.
pub fn fill(buffer: &mut [u8], value: u8) {
    let (spread, mut sequence) = (u64::from_le_bytes([value; 8]), 0u64);
    let (words, tail) = buffer.as_chunks_mut::<8>();
    for word in words {
        *word = (spread ^ sequence).to_le_bytes();
        sequence = sequence.wrapping_add(STEP);
    }
    tail.copy_from_slice(&(spread ^ sequence).to_le_bytes()[..tail.len()]);
}

/// Checks every byte of a message from rank `from`.
pub fn verify(buffer: &[u8], value: u8, from: usize) -> Result<()> {
    let (spread, mut sequence, mut wrong) = (u64::from_le_bytes([value; 8]), 0u64, 0);
    let (words, tail) = buffer.as_chunks::<8>();
    // No early exit, so that the loop vectorises.
    for word in words {
        wrong |= u64::from_le_bytes(*word) ^ spread ^ sequence;
        sequence = sequence.wrapping_add(STEP);
    }
    let suspects = if wrong == 0 { buffer.len() - tail.len() } else { 0 }..buffer.len();
    suspects.into_iter().try_for_each(|at| verify_byte(buffer, at, value, from))
}

/// Writes `value` into the first and the last byte, or into all of them if `whole`.
pub fn write(buffer: &mut [u8], value: u8, whole: bool) {
    if whole {
        fill(buffer, value);
    } else if let Some(last) = buffer.len().checked_sub(1) {
        buffer[0] = value ^ salt(0);
        buffer[last] = value ^ salt(last);
    }
}

/// Checks what [`write`] wrote.
pub fn check(buffer: &[u8], value: u8, whole: bool, from: usize) -> Result<()> {
    if whole || buffer.is_empty() {
        return verify(buffer, value, from);
    }
    verify_byte(buffer, 0, value, from)?;
    verify_byte(buffer, buffer.len() - 1, value, from)
}

fn verify_byte(buffer: &[u8], at: usize, value: u8, from: usize) -> Result<()> {
    if value_at(buffer, at) == value { Ok(()) } else { Err(wrong_byte(buffer, at, value, from)) }
}

#[cold]
fn wrong_byte(buffer: &[u8], at: usize, value: u8, from: usize) -> Error {
    Error::program(format!(
        "wrong data from rank {from}: byte {at} of {} is {:#04x}, and {:#04x} was sent",
        buffer.len(),
        buffer[at],
        value ^ salt(at)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_wrong_byte_is_found_and_named() {
        for length in [0, 1, 7, 8, 9, 67] {
            let mut buffer = vec![0; length];
            fill(&mut buffer, 42);
            verify(&buffer, 42, 0).unwrap();
            for at in 0..length {
                buffer[at] ^= 16;
                let error = verify(&buffer, 42, 0).unwrap_err().to_string();
                assert!(error.contains(&format!("byte {at} of")), "{error}");
                assert_eq!(check(&buffer, 42, false, 0).is_err(), at == 0 || at == length - 1);
                buffer[at] ^= 16;
            }
        }
    }

    #[test]
    fn packets_that_swap_places_are_found() {
        let mut buffer = vec![0; 512];
        fill(&mut buffer, 1);
        buffer.rotate_left(256);
        assert!(verify(&buffer, 1, 0).is_err());
    }
}
