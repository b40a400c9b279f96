//! The hybrid node: cores and GPUs.

mod loopback;

pub(crate) use loopback::Loopback;
