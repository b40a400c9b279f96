//! The types that a function's pointers give to memory which has none of its own, such as the heap.

use std::sync::Arc;

use super::entries::Language;
use super::expression::Context;
use super::stack::Frame;
use crate::abi::{Declaration, Form, Type};

struct Search<'a> {
    address: usize,
    /// Reads a word, if that is safe.
    load: &'a dyn Fn(usize) -> Option<usize>,
    found: Vec<Declaration>,
}

impl Frame<'_> {
    /// See [`MemoryMap::pointers_to`](crate::abi::MemoryMap::pointers_to). A pointer may be a
    /// variable, a member of one, or a member of what one points to.
    pub(super) fn pointers_to(
        &self,
        address: usize,
        load: &dyn Fn(usize) -> Option<usize>,
    ) -> Option<Vec<Declaration>> {
        let (function, at) = (self.function?, self.instruction);
        let statements = self.file.statements(at, function.language == Language::Fortran);
        // With a cast, the program says that the memory does not have the pointer's type.
        let statement = statements.first().filter(|it| !it.has_cast)?;
        let mut search = Search { address, load, found: Vec::new() };
        for local in function.locals.iter().filter(|it| it.is_in_scope(at)) {
            let Some(expression) = local.location.at(at) else { continue };
            match (expression.evaluate(self), &local.of.form) {
                (Some(start), _) if !expression.is_value => {
                    search.variable(&local.name, start, &local.of)
                }
                (Some(value), Form::Pointer(to)) => search.pointer(&local.name, value, to.as_ref()),
                _ => {}
            }
        }
        for name in &statement.names {
            for variable in self.file.variables.statics_named(name) {
                search.variable(&variable.name, self.file_start() + variable.address, &variable.of);
            }
        }
        let named = search.found.iter().position(|it| statement.names(&it.name))?;
        search.found.swap(0, named);
        Some(search.found)
    }
}

impl Search<'_> {
    fn variable(&mut self, name: &Arc<str>, start: usize, of: &Type) {
        match &of.form {
            Form::Pointer(to) => {
                (self.load)(start).into_iter().for_each(|it| self.pointer(name, it, to.as_ref()));
            }
            Form::Record(members) => {
                for (member, offset, of) in members {
                    // The members of a library's class, such as a vector's, go by their owner's name.
                    let is_inner = member.is_empty() || member.starts_with('_');
                    self.variable(
                        if is_inner { name } else { member },
                        start.wrapping_add(*offset),
                        of,
                    );
                }
            }
            _ => {}
        }
    }

    fn pointer(&mut self, name: &Arc<str>, value: usize, to: Option<&Arc<Type>>) {
        if value == self.address {
            let of = to.cloned().unwrap_or_else(|| Type { size: None, form: Form::Opaque }.into());
            self.found.push(Declaration { name: name.clone(), start: value, of });
        } else if let Some(record) = to.filter(|it| matches!(it.form, Form::Record(_))) {
            self.variable(name, value, record);
        }
    }
}
