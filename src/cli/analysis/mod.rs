//! The commands that run one program several times: `compare`, `explore`, `map` and `scale`.

pub mod compare;
pub mod explore;
pub mod map;
pub mod scale;
mod timed;
