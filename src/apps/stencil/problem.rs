//! Which problem to solve: one that is built in, or the user's own weights.

use super::model::{Footprint, Heat, Life, Model, Wave};
use super::weights::Weights;
use crate::apps::name_of;

/// A problem that is built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// The heat equation on a plate: 5 points
    Heat2d,
    /// The heat equation in a box: 7 points
    Heat3d,
    /// The wave equation in a periodic box, to eighth order in space: 25 points
    Wave3d,
    /// Conway's Life on a torus: 9 points
    Life,
}

#[derive(Clone, Debug)]
pub enum Problem {
    BuiltIn(Kind),
    Weights(Weights),
}

/// Evaluates `$body` with `$model` as a reference to the problem's [`Model`].
macro_rules! with_model {
    ($problem:expr, $model:ident => $body:expr) => {
        with_model!(@ $problem, $model, $body, Heat2d Heat::<2>, Heat3d Heat::<3>, Wave3d Wave, Life Life)
    };
    (@ $problem:expr, $model:ident, $body:expr, $($kind:ident $value:expr),*) => {
        match $problem {
            $(Problem::BuiltIn(Kind::$kind) => {
                let $model = &$value;
                $body
            })*
            Problem::Weights($model) => $body,
        }
    };
}

pub(super) use with_model;

impl Problem {
    /// What the output calls it.
    pub fn name(&self) -> String {
        self.kind().map_or("weights".into(), |kind| name_of(&kind))
    }

    /// The axes of its grid.
    pub fn axes(&self) -> usize {
        match self {
            Self::BuiltIn(Kind::Heat2d | Kind::Life) => 2,
            Self::BuiltIn(Kind::Heat3d | Kind::Wave3d) => 3,
            Self::Weights(weights) => weights.axes,
        }
    }

    pub(super) fn kind(&self) -> Option<Kind> {
        if let Self::BuiltIn(kind) = self { Some(*kind) } else { None }
    }

    /// Its footprint, and the bytes of a cell.
    pub(super) fn layout(&self) -> (Footprint, usize) {
        fn of<M: Model>(model: &M) -> (Footprint, usize) {
            (model.footprint(), size_of::<M::Cell>())
        }
        with_model!(self, model => of(model))
    }
}
