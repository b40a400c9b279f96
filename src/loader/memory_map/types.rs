//! Reads the types of variables (DWARF 5, chapter 5).

use std::sync::Arc;

use addr2line::gimli::{self, AttributeValue, DwAt, DwTag};
use rustc_hash::FxHashMap;

use super::entries::{Entry, Language};
use super::expression::{Context, Location};
use crate::abi::{Class, Form, Type};

/// These give another type a name or a qualifier.
const ALIASES: [DwTag; 5] = [
    gimli::DW_TAG_typedef,
    gimli::DW_TAG_const_type,
    gimli::DW_TAG_volatile_type,
    gimli::DW_TAG_restrict_type,
    gimli::DW_TAG_atomic_type,
];
/// No sound type is nested deeper.
const DEEPEST: usize = 32;

/// The types that have been read, by their entries.
#[derive(Default)]
pub(super) struct Types(FxHashMap<usize, Arc<Type>>);

/// One dimension of an array, by its first and its last index.
pub(super) struct Dimension([Bound; 2]);

enum Bound {
    Constant(usize),
    /// The value of an expression or a variable, and what to add to it.
    Computed(Location, usize),
}

impl Dimension {
    fn of(range: &Entry<'_, '_>) -> Option<Self> {
        let bound = |name: DwAt, plus: usize| {
            Some(match range.value(name)? {
                AttributeValue::Sdata(value) => {
                    Bound::Constant((value as usize).wrapping_add(plus))
                }
                AttributeValue::Exprloc(raw) => {
                    let mut expression = range.expression(raw)?;
                    expression.is_value = true;
                    Bound::Computed(Location(vec![(0..usize::MAX, expression)]), plus)
                }
                other => match (other.udata_value(), range.follow(name)) {
                    (Some(value), _) => Bound::Constant((value as usize).wrapping_add(plus)),
                    (_, variable) => {
                        let variable = variable?;
                        let of = declared_type(&variable)?;
                        (of.number(gimli::DW_AT_byte_size)? == 8).then_some(())?;
                        Bound::Computed(variable.location(gimli::DW_AT_location), plus)
                    }
                },
            })
        };
        if range.raw.has_attr(gimli::DW_AT_count) {
            return Some(Self([Bound::Constant(0), bound(gimli::DW_AT_count, usize::MAX)?]));
        }
        let first = match range.raw.has_attr(gimli::DW_AT_lower_bound) {
            true => bound(gimli::DW_AT_lower_bound, 0)?,
            false => Bound::Constant(usize::from(range.unit.language == Language::Fortran)),
        };
        Some(Self([first, bound(gimli::DW_AT_upper_bound, 0)?]))
    }

    /// Those of an array type, if all are understood.
    pub(super) fn all(array: &Entry<'_, '_>) -> Option<Vec<Self>> {
        let all: Option<Vec<_>> = array.children().iter().map(Self::of).collect();
        all.filter(|all| !all.is_empty())
    }

    /// The elements of an array. A bound that depends on the run needs the frame and its instruction.
    pub(super) fn product(all: &[Self], frame: Option<(&dyn Context, usize)>) -> Option<usize> {
        let value = |bound: &Bound| match bound {
            Bound::Constant(value) => Some(*value as isize),
            Bound::Computed(location, plus) => {
                let (context, instruction) = frame?;
                Some(location.at(instruction)?.word(context)?.wrapping_add(*plus) as isize)
            }
        };
        all.iter().try_fold(1usize, |product, Self([first, last])| {
            let length = value(last)?.checked_sub(value(first)?)?.checked_add(1)?;
            product.checked_mul(length.max(0) as usize)
        })
    }
}

/// The type of a variable, a member, an element or what a pointer points to, without its aliases.
pub(super) fn declared_type<'u, 'a>(entry: &Entry<'u, 'a>) -> Option<Entry<'u, 'a>> {
    let first = entry.holder_of(gimli::DW_AT_type)?.follow(gimli::DW_AT_type);
    let is_alias = |it: &Entry<'_, '_>| ALIASES.contains(&it.raw.tag);
    let next = |it: &Entry<'u, 'a>| is_alias(it).then(|| it.follow(gimli::DW_AT_type))?;
    std::iter::successors(first, next).take(DEEPEST).find(|it| !is_alias(it))
}

/// That includes a Fortran array with a descriptor, which begins with the address of its elements.
fn is_pointer(of: &Entry<'_, '_>) -> bool {
    let tags = [
        gimli::DW_TAG_pointer_type,
        gimli::DW_TAG_reference_type,
        gimli::DW_TAG_rvalue_reference_type,
    ];
    tags.contains(&of.raw.tag) || of.raw.has_attr(gimli::DW_AT_data_location)
}

impl Types {
    /// The type of a variable. Unlike a member, it may point to a record: following those of members
    /// would read all the program's types, in cycles.
    pub(super) fn of_variable(&mut self, of: &Entry<'_, '_>) -> Arc<Type> {
        if !is_pointer(of) {
            return self.read(of, 0);
        }
        let target = declared_type(of).map(|it| self.read(&it, 1));
        Arc::new(Type { size: Some(8), form: Form::Pointer(target) })
    }

    fn read(&mut self, of: &Entry<'_, '_>, depth: usize) -> Arc<Type> {
        if let Some(known) = self.0.get(&of.identity()) {
            return known.clone();
        }
        let size = of.number(gimli::DW_AT_byte_size);
        let read = (depth < DEEPEST).then(|| self.understand(of, size, depth + 1)).flatten();
        let read = Arc::new(read.unwrap_or(Type { size, form: Form::Opaque }));
        self.0.insert(of.identity(), read.clone());
        read
    }

    fn understand(
        &mut self,
        of: &Entry<'_, '_>,
        size: Option<usize>,
        depth: usize,
    ) -> Option<Type> {
        let form = match of.raw.tag {
            _ if is_pointer(of) => {
                let target = declared_type(of).filter(|it| it.raw.tag == gimli::DW_TAG_base_type);
                let form = Form::Pointer(target.map(|it| self.read(&it, depth)));
                return Some(Type { size: Some(8), form });
            }
            gimli::DW_TAG_array_type => {
                let element = self.read(&declared_type(of)?, depth);
                let length = Dimension::all(of).and_then(|all| Dimension::product(&all, None));
                let size = length.zip(element.size).and_then(|(a, b)| a.checked_mul(b));
                return Some(Type { size, form: Form::Array(element) });
            }
            gimli::DW_TAG_base_type => base_form(of, size?)?,
            gimli::DW_TAG_enumeration_type if size? > 1 => {
                Form::Scalar("an enumeration".into(), Class::Integer)
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type if size.is_some() => {
                let member = |member: Entry<'_, '_>| {
                    let tags = [gimli::DW_TAG_member, gimli::DW_TAG_inheritance];
                    let is_plain = tags.contains(&member.raw.tag)
                        && !member.raw.has_attr(gimli::DW_AT_bit_size);
                    let at =
                        is_plain.then(|| member.number(gimli::DW_AT_data_member_location))??;
                    let of = self.read(&declared_type(&member)?, depth);
                    // An empty base class has a size, but shares its place with a member.
                    let is_empty = matches!(&of.form, Form::Record(members) if members.is_empty());
                    (!is_empty).then(|| (member.name().unwrap_or_default(), at, of))
                };
                Form::Record(of.children().into_iter().filter_map(member).collect())
            }
            _ => return None,
        };
        Some(Type { size, form })
    }
}

fn base_form(of: &Entry<'_, '_>, size: usize) -> Option<Form> {
    let AttributeValue::Encoding(encoding) = of.value(gimli::DW_AT_encoding)? else { return None };
    let class = match encoding {
        gimli::DW_ATE_boolean => Class::Integer,
        // Bytes are any program's raw storage.
        _ if size < 2 => return None,
        gimli::DW_ATE_signed => Class::Signed,
        gimli::DW_ATE_unsigned => Class::Unsigned,
        gimli::DW_ATE_UTF => Class::Integer,
        gimli::DW_ATE_float => Class::Float,
        gimli::DW_ATE_complex_float => {
            let part = Type { size: Some(size / 2), form: Form::Scalar(of.name()?, Class::Float) };
            return Some(Form::Array(part.into()));
        }
        _ => return None,
    };
    Some(Form::Scalar(of.name()?, class))
}
