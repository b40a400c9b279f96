//! The integration tests, as one binary to keep link time down.

mod carriers;
mod failures;
mod machines;
mod point_to_point;
mod support;
