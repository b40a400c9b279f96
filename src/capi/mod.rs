//! The C interface.

#[allow(dead_code)]
pub(crate) mod bindings;
