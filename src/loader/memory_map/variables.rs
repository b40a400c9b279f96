//! The functions and variables in a file's debug information (DWARF 5, chapters 3 and 4).

use std::ops::Range;
use std::sync::Arc;

use addr2line::gimli;
use rustc_hash::FxHashMap;

use super::entries::{Entry, Language, Units};
use super::expression::{Context, Location};
use super::types::{Dimension, Types, declared_type};
use crate::abi::{Form, Type};

/// Entries are nested no deeper in a sound file.
const DEEPEST: usize = 200;

/// All addresses are those in the file.
#[derive(Default)]
pub(super) struct Variables {
    functions: Vec<Function>,
    /// Each piece of a function's code, in rising order, with the function's index.
    code: Vec<(Range<usize>, usize)>,
    /// In rising order.
    statics: Vec<Static>,
    /// The indices of the statics of each name.
    names: FxHashMap<Arc<str>, Vec<usize>>,
}

pub(super) struct Function {
    pub frame_base: Location,
    /// Those of its inner scopes and of the functions that were inlined into it too.
    pub locals: Vec<Local>,
    pub language: Language,
    /// If so, an instruction may stand for several statements, of different scopes.
    pub is_optimised: bool,
    /// Whether even a variable of its outermost scope may share its place with a temporary.
    pub reuses_stack: bool,
}

pub(super) struct Local {
    pub name: Arc<str>,
    pub of: Arc<Type>,
    pub location: Location,
    /// The code that it lives in, unless that is the whole function.
    pub scope: Option<Arc<[Range<usize>]>>,
    /// Those of an array whose size depends on the run.
    dimensions: Option<Vec<Dimension>>,
}

pub(super) struct Static {
    pub address: usize,
    pub name: Arc<str>,
    pub of: Arc<Type>,
}

/// The function that an entry is in, by its index, and the scope there.
#[derive(Clone, Default)]
struct Place {
    function: Option<usize>,
    scope: Option<Arc<[Range<usize>]>>,
}

impl Local {
    pub(super) fn is_in_scope(&self, instruction: usize) -> bool {
        self.scope.as_ref().is_none_or(|code| code.iter().any(|it| it.contains(&instruction)))
    }

    pub(super) fn size(&self, context: &dyn Context, instruction: usize) -> Option<usize> {
        let (Some(dimensions), Form::Array(element)) = (&self.dimensions, &self.of.form) else {
            return self.of.size;
        };
        Dimension::product(dimensions, Some((context, instruction)))?.checked_mul(element.size?)
    }
}

impl Variables {
    pub(super) fn read(units: &Units<'_>) -> Self {
        let (mut all, mut types) = (Self::default(), Types::default());
        for unit in &units.all {
            if let Some(root) = units.entry(unit, unit.inner.header.root_offset()) {
                all.add_children(&root, &Place::default(), &mut types, 0);
            }
        }
        all.code.sort_by_key(|(code, _)| code.start);
        all.statics.sort_by_key(|it| it.address);
        for (index, variable) in all.statics.iter().enumerate() {
            all.names.entry(variable.name.clone()).or_default().push(index);
        }
        all
    }

    /// A common block is not entered. Each routine may give it other variables, and a buffer may run
    /// from one of them into the next.
    fn add_children(&mut self, of: &Entry<'_, '_>, place: &Place, types: &mut Types, depth: usize) {
        for entry in of.children().iter().filter(|_| depth < DEEPEST) {
            let inner = match entry.raw.tag {
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    self.add_variable(entry, place, types);
                    continue;
                }
                gimli::DW_TAG_subprogram => {
                    Place { function: self.add_function(entry), scope: None }
                }
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => {
                    Place { function: place.function, scope: Some(entry.code().into()) }
                }
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_module
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type => Place::default(),
                _ => continue,
            };
            self.add_children(entry, &inner, types, depth + 1);
        }
    }

    fn add_function(&mut self, entry: &Entry<'_, '_>) -> Option<usize> {
        let (code, index) = (entry.code(), self.functions.len());
        code.first()?;
        self.code.extend(code.into_iter().map(|code| (code, index)));
        let producer = &entry.unit.producer;
        let last_flag = |start| producer.split(' ').rfind(|word| word.starts_with(start));
        let is_optimised = if producer.starts_with("GNU") && producer.contains(" -g") {
            last_flag("-O").is_some_and(|it| it != "-O0")
        } else {
            // Clang does not record its flags, but describes a function's calls only if it optimises.
            !producer.contains("clang")
                || entry.unit.inner.header.version() < 5
                || entry.raw.has_attr(gimli::DW_AT_call_all_calls)
        };
        self.functions.push(Function {
            frame_base: entry.location(gimli::DW_AT_frame_base),
            locals: Vec::new(),
            language: entry.holder_of(gimli::DW_AT_name).map_or(entry.unit, |it| it.unit).language,
            is_optimised,
            // GCC's stack protector has all variables laid out together.
            reuses_stack: is_optimised || last_flag("-fstack-protector").is_some(),
        });
        Some(index)
    }

    fn add_variable(
        &mut self,
        entry: &Entry<'_, '_>,
        place: &Place,
        types: &mut Types,
    ) -> Option<()> {
        let location = entry.location(gimli::DW_AT_location);
        let address = location.0.first()?.1.static_address().filter(|_| location.0.len() == 1);
        let named = entry.holder_of(gimli::DW_AT_name)?;
        // Fortran's dummy arguments are the caller's memory, and may be declared shorter than that.
        if entry.raw.tag == gimli::DW_TAG_formal_parameter
            && named.unit.language == Language::Fortran
        {
            return None;
        }
        let (name, declared) = (named.name()?, declared_type(entry)?);
        let of = types.of_variable(&declared);
        if let Some(address) = address.filter(|_| entry.raw.tag == gimli::DW_TAG_variable) {
            self.statics.extend((address > 1).then_some(Static { address, name, of }));
        } else {
            let is_sized_later = of.size.is_none() && matches!(of.form, Form::Array(_));
            let dimensions = is_sized_later.then(|| Dimension::all(&declared)).flatten();
            let local = Local { name, of, location, scope: place.scope.clone(), dimensions };
            self.functions[place.function?].locals.push(local);
        }
        Some(())
    }

    pub(super) fn function_at(&self, instruction: usize) -> Option<&Function> {
        let after = self.code.partition_point(|(code, _)| code.start <= instruction);
        let (code, index) = &self.code[after.checked_sub(1)?];
        code.contains(&instruction).then(|| &self.functions[*index])
    }

    /// Those that start in a range.
    pub(super) fn statics_in(&self, range: &Range<usize>) -> &[Static] {
        let index = |address| self.statics.partition_point(|it| it.address < address);
        &self.statics[index(range.start)..index(range.end)]
    }

    pub(super) fn statics_named(&self, name: &str) -> impl Iterator<Item = &Static> {
        self.names.get(name).into_iter().flatten().map(|&index| &self.statics[index])
    }
}
