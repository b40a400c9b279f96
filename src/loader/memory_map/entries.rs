//! The entries of a file's debug information, and the attributes that several kinds of them have.

use std::ops::Range;
use std::sync::Arc;

use addr2line::gimli::{self, AttributeValue, DwAt, UnitOffset};

use super::Slice;
use super::expression::{Expression, Location};

pub(super) type Value<'a> = AttributeValue<Slice<'a>>;

pub(super) struct Units<'a> {
    pub dwarf: gimli::Dwarf<Slice<'a>>,
    /// In the order of their offsets.
    pub all: Vec<Unit<'a>>,
}

pub(super) struct Unit<'a> {
    pub inner: gimli::Unit<Slice<'a>>,
    pub language: Language,
    /// The compiler's name, and with GCC its flags.
    pub producer: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cxx,
    Fortran,
    Other,
}

#[derive(Clone)]
pub(super) struct Entry<'u, 'a> {
    units: &'u Units<'a>,
    pub unit: &'u Unit<'a>,
    pub raw: gimli::DebuggingInformationEntry<Slice<'a>>,
}

impl<'a> Units<'a> {
    /// A unit that cannot be read is left out.
    pub(super) fn new(dwarf: gimli::Dwarf<Slice<'a>>) -> Self {
        let (mut headers, mut all) = (dwarf.units(), Vec::new());
        while let Ok(Some(header)) = headers.next() {
            let Ok(inner) = dwarf.unit(header) else { continue };
            let Ok(root) = inner.entry(inner.header.root_offset()) else { continue };
            let name = match root.attr_value(gimli::DW_AT_language) {
                Some(AttributeValue::Language(language)) => language.static_string(),
                _ => None,
            };
            let language = match name.unwrap_or_default().trim_start_matches("DW_LANG_") {
                "C" | "C89" | "C99" | "C11" | "C17" | "C23" => Language::C,
                name if name.starts_with("C_plus_plus") => Language::Cxx,
                name if name.starts_with("Fortran") => Language::Fortran,
                _ => Language::Other,
            };
            let producer = root.attr_value(gimli::DW_AT_producer);
            let producer = producer.and_then(|it| dwarf.attr_string(&inner, it).ok());
            let producer = producer.map(|it| it.to_string_lossy().into()).unwrap_or_default();
            all.push(Unit { inner, language, producer });
        }
        Self { dwarf, all }
    }

    pub(super) fn entry<'u>(&'u self, unit: &'u Unit<'a>, at: UnitOffset) -> Option<Entry<'u, 'a>> {
        Some(Entry { units: self, unit, raw: unit.inner.entry(at).ok()? })
    }
}

impl<'u, 'a> Entry<'u, 'a> {
    /// What tells it from all others of the file.
    pub(super) fn identity(&self) -> usize {
        self.unit.inner.header.offset().0 + self.raw.offset.0
    }

    pub(super) fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        let Ok(mut cursor) = self.unit.inner.entries_at_offset(self.raw.offset) else {
            return children;
        };
        if self.raw.has_children && cursor.next_entry().is_ok() && cursor.next_entry().is_ok() {
            while let Some(raw) = cursor.current() {
                children.push(Self { units: self.units, unit: self.unit, raw: raw.clone() });
                if cursor.next_sibling().is_err() {
                    break;
                }
            }
        }
        children
    }

    pub(super) fn value(&self, name: DwAt) -> Option<Value<'a>> {
        self.raw.attr_value(name)
    }

    pub(super) fn number(&self, name: DwAt) -> Option<usize> {
        Some(self.raw.attr(name)?.udata_value()? as usize)
    }

    /// The entry that an attribute refers to.
    pub(super) fn follow(&self, name: DwAt) -> Option<Self> {
        match self.value(name)? {
            AttributeValue::UnitRef(at) => self.units.entry(self.unit, at),
            AttributeValue::DebugInfoRef(at) => {
                let all = &self.units.all;
                let after = all.partition_point(|it| it.inner.header.offset().0 <= at.0);
                let unit = &all[after.checked_sub(1)?];
                self.units.entry(unit, at.to_unit_offset(&unit.inner.header)?)
            }
            _ => None,
        }
    }

    /// The entry that has an attribute: this one, or the declaration that it is an instance of.
    pub(super) fn holder_of(&self, name: DwAt) -> Option<Self> {
        let origin = |it: &Self| {
            it.follow(gimli::DW_AT_abstract_origin)
                .or_else(|| it.follow(gimli::DW_AT_specification))
        };
        // The limit ends a cycle in a damaged file.
        std::iter::successors(Some(self.clone()), origin).take(8).find(|it| it.raw.has_attr(name))
    }

    pub(super) fn name(&self) -> Option<Arc<str>> {
        let text = self.units.dwarf.attr_string(&self.unit.inner, self.value(gimli::DW_AT_name)?);
        Some(text.ok()?.to_string_lossy().into())
    }

    /// Its code. The linker moves that of a function which it has dropped to 0 or 1.
    pub(super) fn code(&self) -> Vec<Range<usize>> {
        let mut code = Vec::new();
        if let Ok(mut ranges) = self.units.dwarf.die_ranges(&self.unit.inner, &self.raw) {
            while let Ok(Some(range)) = ranges.next() {
                code.extend((range.begin > 1).then_some(range.begin as usize..range.end as usize));
            }
        }
        code
    }

    pub(super) fn expression(&self, raw: gimli::Expression<Slice<'a>>) -> Option<Expression> {
        let (dwarf, unit) = (&self.units.dwarf, &self.unit.inner);
        Expression::parse(raw, unit.encoding(), &|index| dwarf.address(unit, index).ok())
    }

    /// It is empty where the variable has been optimised away, or the expression is not understood.
    pub(super) fn location(&self, name: DwAt) -> Location {
        let mut parts = Vec::new();
        let Some(value) = self.value(name) else { return Location(parts) };
        if let Some(raw) = value.exprloc_value() {
            parts.extend(self.expression(raw).map(|it| (0..usize::MAX, it)));
        } else if let Ok(Some(mut list)) = self.units.dwarf.attr_locations(&self.unit.inner, value)
        {
            while let Ok(Some(part)) = list.next() {
                let code = part.range.begin as usize..part.range.end as usize;
                parts.extend(self.expression(part.data).map(|it| (code, it)));
            }
        }
        Location(parts)
    }
}
