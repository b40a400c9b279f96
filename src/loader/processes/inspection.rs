//! What `--check` knows of the variables and blocks of an image in a process of its own.
//!
//! Only that process can walk its stack and its heap. So the proxy puts each question to it, and
//! the answer comes back as a list of words.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::mailbox::Order;
use super::proxy::Proxy;
use crate::abi::{Class, Declaration, Form, Lifetime, MemoryMap, Object, ObjectKind, Type};
use crate::sim::remote::{self, untagged};

/// A question is one of these, and then its argument.
const OBJECT_AT: usize = 0;
const POINTERS_TO: usize = 1;
const HAS_ENDED: usize = 2;
/// Stands for `None`.
const NOTHING: usize = usize::MAX;
const CLASSES: [Class; 4] = [Class::Signed, Class::Unsigned, Class::Integer, Class::Float];

#[derive(Default)]
pub(super) struct Writer {
    words: Vec<usize>,
    /// The number of each type that has crossed, by its address. A type crosses only once.
    types: FxHashMap<usize, (usize, Arc<Type>)>,
}

struct Reader<'a> {
    words: std::slice::Iter<'a, usize>,
    /// By their numbers.
    types: &'a mut Vec<Arc<Type>>,
    /// What the asker has added to its addresses.
    tag: usize,
}

impl Writer {
    fn put(&mut self, words: impl IntoIterator<Item = usize>) -> &mut Self {
        self.words.extend(words);
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.put([text.len()]).put(text.bytes().map(usize::from))
    }

    fn of(&mut self, of: &Arc<Type>) {
        if let Some(&(number, _)) = self.types.get(&Arc::as_ptr(of).addr()) {
            self.put([number]);
            return;
        }
        self.put([NOTHING, of.size.unwrap_or(NOTHING)]);
        match &of.form {
            Form::Opaque => _ = self.put([0]),
            Form::Scalar(name, class) => _ = self.put([1, *class as usize]).text(name),
            Form::Pointer(None) => _ = self.put([2]),
            Form::Pointer(Some(target)) => self.put([3]).of(target),
            Form::Array(element) => self.put([4]).of(element),
            Form::Record(members) => {
                self.put([5, members.len()]);
                members.iter().for_each(|(name, offset, of)| self.text(name).put([*offset]).of(of));
            }
        }
        self.types.insert(Arc::as_ptr(of).addr(), (self.types.len(), of.clone()));
    }

    fn declarations(&mut self, all: &[Declaration]) {
        self.put([all.len()]);
        all.iter().for_each(|it| self.text(&it.name).put([it.start]).of(&it.of));
    }

    fn lifetime(&mut self, lifetime: &Lifetime) -> &mut Self {
        match lifetime {
            Lifetime::Static => self.put([0]),
            Lifetime::Block { start, number } => self.put([1, *start, *number as usize]),
            Lifetime::Frame { end, return_address, scope } => {
                self.put([2, *end, *return_address, scope.is_some().into()])
                    .put([scope.as_ref().map_or(0, |it| it.len())]);
                self.put(
                    scope.iter().flat_map(|it| it.iter()).flat_map(|code| [code.start, code.end]),
                )
            }
        }
    }

    fn object(&mut self, Object { range, kind, declarations, lifetime }: &Object) {
        self.put([range.start, range.end]);
        match kind {
            ObjectKind::Variable(name) => self.put([0]).text(name),
            ObjectKind::Block => self.put([1]),
            ObjectKind::Frame => self.put([2]),
            ObjectKind::VacantHeap => self.put([3]),
            ObjectKind::VacantStack => self.put([4]),
            ObjectKind::Unmapped => self.put([5]),
        };
        self.declarations(declarations);
        self.lifetime(lifetime);
    }

    /// Answers a question. The first word is the number of the others, which are none for "unknown".
    pub(super) fn answer(&mut self, map: &dyn MemoryMap, question: &[usize]) -> &[usize] {
        self.words = vec![0];
        match *question {
            [OBJECT_AT, address] => {
                map.object_at(address).iter().for_each(|object| self.object(object))
            }
            [POINTERS_TO, address] => self.declarations(&map.pointers_to(address)),
            _ => {
                let mut reader =
                    Reader { words: question[1..].iter(), types: &mut Vec::new(), tag: 0 };
                self.put(reader.lifetime().map(|lifetime| map.has_ended(&lifetime).into()));
            }
        }
        self.words[0] = self.words.len() - 1;
        &self.words
    }
}

impl Reader<'_> {
    fn word(&mut self) -> Option<usize> {
        self.words.next().copied()
    }

    fn address(&mut self) -> Option<usize> {
        Some(self.word()?.wrapping_add(self.tag))
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.word()?).map(|_| item(self)).collect()
    }

    fn text(&mut self) -> Option<Arc<str>> {
        Some(String::from_utf8_lossy(&self.list(|it| Some(it.word()? as u8))?).into())
    }

    fn of(&mut self) -> Option<Arc<Type>> {
        if let number @ ..NOTHING = self.word()? {
            return self.types.get(number).cloned();
        }
        let size = Some(self.word()?).filter(|&size| size != NOTHING);
        let form = match self.word()? {
            0 => Form::Opaque,
            1 => {
                let class = *CLASSES.get(self.word()?)?;
                Form::Scalar(self.text()?, class)
            }
            2 => Form::Pointer(None),
            3 => Form::Pointer(Some(self.of()?)),
            4 => Form::Array(self.of()?),
            _ => Form::Record(self.list(|it| Some((it.text()?, it.word()?, it.of()?)))?),
        };
        self.types.push(Arc::new(Type { size, form }));
        self.types.last().cloned()
    }

    fn declarations(&mut self) -> Option<Vec<Declaration>> {
        self.list(|it| Some(Declaration { name: it.text()?, start: it.address()?, of: it.of()? }))
    }

    /// Only its own host reads a lifetime, so its addresses stay as they are.
    fn lifetime(&mut self) -> Option<Lifetime> {
        Some(match self.word()? {
            0 => Lifetime::Static,
            1 => Lifetime::Block { start: self.word()?, number: self.word()? as u64 },
            _ => {
                let (end, return_address, has_scope) =
                    (self.word()?, self.word()?, self.word()? != 0);
                let scope = self.list(|it| Some(it.word()?..it.word()?))?;
                Lifetime::Frame { end, return_address, scope: has_scope.then(|| scope.into()) }
            }
        })
    }

    fn object(&mut self) -> Option<Object> {
        let range = self.address()?..self.address()?;
        let kind = match self.word()? {
            0 => ObjectKind::Variable(self.text()?),
            1 => ObjectKind::Block,
            2 => ObjectKind::Frame,
            3 => ObjectKind::VacantHeap,
            4 => ObjectKind::VacantStack,
            _ => ObjectKind::Unmapped,
        };
        let declarations = self.declarations()?;
        Some(Object { range, kind, declarations, lifetime: self.lifetime()? })
    }
}

impl Proxy {
    fn inspect<T>(
        &self,
        question: &[usize],
        tag: usize,
        read: impl FnOnce(&mut Reader<'_>) -> Option<T>,
    ) -> Option<T> {
        let bytes = bytemuck::cast_slice(question);
        let answer =
            self.with_lent(bytes, |address| self.order(Order::Inspect, &[address, question.len()]));
        let (answer, mut length) = (self.space.tag() + Some(answer).filter(|&it| it != 0)?, 0usize);
        remote::read(answer, bytemuck::bytes_of_mut(&mut length));
        let mut words = vec![0; length];
        remote::read(answer + size_of::<usize>(), bytemuck::cast_slice_mut(&mut words));
        read(&mut Reader { words: words.iter(), types: &mut self.lendings.borrow_mut().types, tag })
    }
}

impl MemoryMap for Proxy {
    fn object_at(&self, address: usize) -> Option<Object> {
        self.inspect(&[OBJECT_AT, untagged(address)], address - untagged(address), |it| it.object())
    }

    fn pointers_to(&self, address: usize) -> Vec<Declaration> {
        let found =
            self.inspect(&[POINTERS_TO, untagged(address)], address - untagged(address), |it| {
                it.declarations()
            });
        found.unwrap_or_default()
    }

    fn has_ended(&self, lifetime: &Lifetime) -> bool {
        let mut question = Writer::default();
        self.inspect(&question.put([HAS_ENDED]).lifetime(lifetime).words, 0, |it| it.word())
            == Some(1)
    }
}
