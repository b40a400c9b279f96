//! The integration tests, as one binary to keep link time down.

mod machines;
