//! The variable that an address on the stack belongs to.

use std::ops::Range;

use super::entries::Language;
use super::stack::Frame;
use super::variables::{Function, Local};
use crate::abi::{Declaration, Lifetime, Object, ObjectKind};

impl Frame<'_> {
    /// The variable at an address in this frame, or where that is in doubt, the frame itself.
    pub(super) fn object_at(&self, address: usize) -> Object {
        let variable = self.function.and_then(|function| self.variable_at(function, address));
        variable.unwrap_or_else(|| Object {
            range: self.range(),
            kind: ObjectKind::Frame,
            declarations: Vec::new(),
            lifetime: Lifetime::Frame {
                end: self.end,
                return_address: self.return_address,
                scope: None,
            },
        })
    }

    /// Variables of different scopes may share a place, and so may one call. So all that are there
    /// count, in scope or not, and together they give the size.
    fn variable_at(&self, function: &Function, address: usize) -> Option<Object> {
        let placed: Vec<_> = function
            .locals
            .iter()
            .filter_map(|local| Some((local, self.place_of(local)?)))
            .collect();
        let mut there: Vec<_> = placed.iter().filter(|it| it.1.contains(&address)).collect();
        let certain = there.iter().position(|(local, _)| self.is_in_use(function, local))?;
        there.swap(0, certain);
        let (local, mut range) = there[0].clone();
        let sticks_out = |it: &Range<usize>, range: &Range<usize>| {
            it.start < range.end
                && range.start < it.end
                && (it.start < range.start || it.end > range.end)
        };
        while let Some((_, other)) = placed.iter().find(|it| sticks_out(&it.1, &range)) {
            range = range.start.min(other.start)..range.end.max(other.end);
        }
        let declare = |(local, range): &&(&Local, Range<usize>)| Declaration {
            name: local.name.clone(),
            start: range.start,
            of: local.of.clone(),
        };
        // C++ has the calls of a scope's destructors outside that scope.
        let keeps_scopes = !function.is_optimised && function.language != Language::Cxx;
        let scope = local.scope.clone().filter(|_| keeps_scopes);
        Some(Object {
            range,
            kind: ObjectKind::Variable(local.name.clone()),
            declarations: there.iter().map(declare).collect(),
            lifetime: Lifetime::Frame { end: self.end, return_address: self.return_address, scope },
        })
    }

    /// Where a variable is, if it is in this frame.
    fn place_of(&self, local: &Local) -> Option<Range<usize>> {
        let expression = local.location.at(self.instruction).filter(|it| !it.is_value)?;
        if expression.is_indirect() && !local.is_in_scope(self.instruction) {
            return None;
        }
        let start = expression.evaluate(self)?;
        let (end, frame) = (start.checked_add(local.size(self, self.instruction)?)?, self.range());
        (frame.start <= start && end <= frame.end).then_some(start..end)
    }

    /// Whether no temporary, which debug information leaves out, can be in a variable's place.
    fn is_in_use(&self, function: &Function, local: &Local) -> bool {
        let has_own_place =
            !function.reuses_stack && local.scope.is_none() && local.of.size.is_some();
        let is_named = || {
            let is_fortran = function.language == Language::Fortran;
            self.file
                .statements(self.instruction, is_fortran)
                .iter()
                .any(|it| it.names(&local.name))
        };
        has_own_place || local.is_in_scope(self.instruction) && is_named()
    }
}
