//! A plane of the field as a PNG, still or animated.

use std::io::{self, Write};
use std::iter::repeat_n;

use super::solver::BlockResult;

/// Colours from the least value to the greatest. Lightness rises throughout.
const RAMP: [[f32; 3]; 5] = [
    [8.0, 8.0, 32.0],
    [72.0, 24.0, 120.0],
    [190.0, 56.0, 92.0],
    [246.0, 148.0, 32.0],
    [255.0, 250.0, 200.0],
];

/// A small plane is magnified by a whole factor, to at most this many pixels along a side.
const MAGNIFIED_SIDE: usize = 512;
const FRAMES_A_SECOND: u16 = 12;

/// The values on a plane, with x fastest, at one step or more.
pub struct Picture {
    width: usize,
    frames: Vec<Vec<f32>>,
}

impl Picture {
    pub(super) fn assemble<'a>(
        width: usize,
        height: usize,
        pieces: impl Iterator<Item = &'a BlockResult>,
    ) -> Self {
        let mut frames = Vec::new();
        for BlockResult { region: [xs, ys, _], frames: parts, .. } in pieces {
            frames.resize_with(parts.len(), || vec![0.0; width * height]);
            for (frame, part) in frames.iter_mut().zip(parts) {
                for (y, row) in ys.clone().zip(part.chunks_exact(xs.len())) {
                    frame[y * width..][xs.clone()].copy_from_slice(row);
                }
            }
        }
        Self { width, frames }
    }

    /// Encodes the last step.
    pub fn write_still(&self, out: impl Write) -> io::Result<()> {
        self.write(&self.frames[self.frames.len() - 1..], out)
    }

    /// Encodes all the steps, as a loop.
    pub fn write_animation(&self, out: impl Write) -> io::Result<()> {
        self.write(&self.frames, out)
    }

    /// Cell (0, 0) is at the top left. All frames have one scale, so a colour keeps its meaning.
    fn write(&self, frames: &[Vec<f32>], out: impl Write) -> io::Result<()> {
        let height = frames[0].len() / self.width;
        let zoom = (MAGNIFIED_SIDE / self.width.max(height)).max(1);
        let side = |cells: usize| u32::try_from(cells * zoom).map_err(io::Error::other);
        let mut encoder = png::Encoder::new(out, side(self.width)?, side(height)?);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette((0..=255).flat_map(colour).collect::<Vec<u8>>());
        if frames.len() > 1 {
            encoder.set_animated(frames.len() as u32, 0)?;
            encoder.set_frame_delay(1, FRAMES_A_SECOND)?;
        }

        let values = || frames.iter().flatten().copied().filter(|value| value.is_finite());
        let least = values().fold(f32::INFINITY, f32::min);
        let range = values().fold(least, f32::max) - least;
        // A flat field gives NaN here, which casts to 0.
        let shade = |value: f32| ((value - least) / range * 255.0).round() as u8;
        let mut writer = encoder.write_header()?;
        for frame in frames {
            let mut pixels = Vec::with_capacity(frame.len() * zoom * zoom);
            for row in frame.chunks_exact(self.width).flat_map(|row| repeat_n(row, zoom)) {
                pixels.extend(row.iter().flat_map(|&value| repeat_n(shade(value), zoom)));
            }
            writer.write_image_data(&pixels)?;
        }
        Ok(writer.finish()?)
    }
}

fn colour(shade: u8) -> [u8; 3] {
    let place = f32::from(shade) / 255.0 * (RAMP.len() - 1) as f32;
    let below = (place as usize).min(RAMP.len() - 2);
    let (from, to, part) = (RAMP[below], RAMP[below + 1], place - below as f32);
    [0, 1, 2].map(|channel| (from[channel] + part * (to[channel] - from[channel])) as u8)
}
