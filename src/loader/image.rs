//! Links a program and its private libraries into one image that can sit at any address.
//!
//! What is the same for all ranks is written into the image once. What depends on the rank's
//! address is left as a list of relocations, so that a rank touches only the pages that have one.

use std::ops::Range;

use elf::abi;
use rustc_hash::FxHashMap;

use super::jump::LONGJMP_NAMES;
use super::libraries::Libraries;
use super::object::{LoadError, Object, Relocation, Symbol};
use super::process::RankProcess;

pub(super) const PAGE: usize = 4096;
/// Room for `struct module` of start/linker.c.
const TLS_MODULE_BYTES: usize = 64;

/// Where an object is in the image: `struct object` of start/start.h.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct ObjectLayout {
    start: usize,
    end: usize,
    headers: usize,
    header_count: usize,
    init: usize,
    inits: usize,
    init_count: usize,
    fini: usize,
    finis: usize,
    fini_count: usize,
}

/// The value that a relocation writes.
#[derive(Clone, Copy)]
pub(super) enum Target {
    /// The same for all ranks.
    Absolute(usize),
    /// The address at this offset in the rank's image.
    Relative(usize),
    /// What the IFUNC resolver at this offset returns.
    Ifunc(usize),
    /// The address of the rank's [`Rank`](crate::abi::Rank): the symbol `midplane_rank`.
    MpiState,
}

/// A word of the image that holds the address of a symbol outside it.
pub(super) struct Import {
    /// The offset of the word in the image.
    pub at: usize,
    pub name: String,
    pub address: usize,
    /// Whether code calls a function through it: it is a function's entry in the GOT.
    pub is_call: bool,
}

#[derive(Default)]
pub(super) struct Image {
    pub size: usize,
    pub alignment: usize,
    /// The parts that are not zero, by where they start.
    pub contents: Vec<(usize, Vec<u8>)>,
    /// The whole pages of each BSS, whose variables start as zero.
    pub bss: Vec<Range<usize>>,
    /// The bytes of the objects' variables.
    pub data_size: usize,
    /// What differs between ranks, by offset. IFUNCs come last, as a resolver may use the rest.
    pub relocations: Vec<(usize, Target)>,
    /// An executable's copies of its libraries' variables: where to, from where, and the size.
    pub copy_relocations: Vec<(usize, Target, usize)>,
    pub imports: Vec<Import>,
    /// Where each private object is, with the name of its file. The program is the first.
    pub files: Vec<(Range<usize>, String)>,
    /// Each object after those that it needs. The program is the last, and starts the image.
    pub objects: Vec<ObjectLayout>,
    /// Whether the program runs code on its stack, as Fortran's inner procedures may.
    pub has_executable_stack: bool,
}

struct Linker<'a> {
    libraries: &'a Libraries,
    /// The offset of each private object in the image.
    starts: Vec<usize>,
    /// The offset of each object's `struct module`, which describes its thread-locals.
    tls_modules: Vec<usize>,
    /// For each name, the first object that defines it.
    exports: FxHashMap<&'a str, (usize, &'a Symbol)>,
}

impl Image {
    pub(super) fn link(libraries: &Libraries) -> Result<Self, LoadError> {
        let mut image = Self { alignment: PAGE, ..Self::default() };
        let objects = &libraries.private;
        let layouts: Vec<ObjectLayout> = objects.iter().map(|object| image.place(object)).collect();
        let starts: Vec<usize> = layouts.iter().map(|layout| layout.start).collect();
        let name = |it: &Object| it.path.file_name().unwrap_or_default().to_string_lossy().into();
        image.files =
            layouts.iter().zip(objects).map(|(at, it)| (at.start..at.end, name(it))).collect();
        let tls_modules = objects.iter().zip(&starts).map(|(it, &at)| image.add_tls_module(it, at));
        let tls_modules = tls_modules.collect();
        image.objects = libraries.init_order().iter().map(|&index| layouts[index]).collect();

        let mut exports = FxHashMap::default();
        for (index, object) in objects.iter().enumerate().rev() {
            let offered =
                object.symbols.iter().filter(|it| it.value.is_some() && !it.is_hidden_version);
            exports.extend(offered.map(|symbol| (symbol.name.as_str(), (index, symbol))));
        }
        let linker = Linker { libraries, starts, tls_modules, exports };
        for (index, object) in objects.iter().enumerate() {
            image.fill(&linker, index).map_err(|problem| match index {
                0 => problem,
                _ => format!("{}: {problem}", object.path.display()).into(),
            })?;
        }
        image.size = image.size.next_multiple_of(image.alignment);
        image.relocations.sort_by_key(|&(at, target)| (matches!(target, Target::Ifunc(_)), at));
        Ok(image)
    }

    /// The extent of the program's own file in the image.
    pub(super) fn program_size(&self) -> usize {
        self.objects.last().map_or(0, |program| program.end)
    }

    fn reserve(&mut self, size: usize, alignment: usize) -> usize {
        let alignment = alignment.next_power_of_two();
        self.alignment = self.alignment.max(alignment);
        let start = self.size.next_multiple_of(alignment);
        self.size = start + size;
        start
    }

    fn place(&mut self, object: &Object) -> ObjectLayout {
        let loads = || object.segments(abi::PT_LOAD);
        let size = loads().map(|it| it.p_vaddr + it.p_memsz).max().unwrap_or(0) as usize;
        let alignment = loads().map(|it| it.p_align as usize).fold(PAGE, usize::max);
        let start = self.reserve(size, alignment);
        for segment in loads() {
            let [filled, end] = [segment.p_filesz, segment.p_memsz]
                .map(|length| start + (segment.p_vaddr + length) as usize);
            self.bss.push(filled.next_multiple_of(PAGE)..end / PAGE * PAGE);
            if segment.p_flags & abi::PF_W != 0 {
                self.data_size += segment.p_memsz as usize;
            }
        }
        self.has_executable_stack |=
            object.segments(abi::PT_GNU_STACK).any(|it| it.p_flags & abi::PF_X != 0);
        let address = |tag| Some(object.tag(tag)).filter(|&it| it != 0).map_or(0, |it| start + it);
        ObjectLayout {
            start,
            end: start + size,
            headers: start + object.headers_at,
            header_count: object.headers.len(),
            init: address(abi::DT_INIT),
            inits: address(abi::DT_INIT_ARRAY),
            init_count: object.tag(abi::DT_INIT_ARRAYSZ) / 8,
            fini: address(abi::DT_FINI),
            finis: address(abi::DT_FINI_ARRAY),
            fini_count: object.tag(abi::DT_FINI_ARRAYSZ) / 8,
        }
    }

    /// Reserves an object's TLS block and its `struct module`, and gives the offset of the latter.
    fn add_tls_module(&mut self, object: &Object, start: usize) -> usize {
        let Some(segment) = object.segments(abi::PT_TLS).next() else { return 0 };
        let (size, alignment) = (segment.p_memsz as usize, (segment.p_align as usize).max(16));
        let module = self.reserve(TLS_MODULE_BYTES, 8);
        let block = self.reserve(size, alignment);
        let initial = start + segment.p_vaddr as usize;
        self.relocations
            .extend([(module, Target::Relative(block)), (module + 8, Target::Relative(initial))]);
        let sizes = [segment.p_filesz as usize, size, alignment];
        self.contents.push((module + 16, bytemuck::cast_slice(&sizes).to_vec()));
        module
    }

    /// Fills the two words of a TLS descriptor: the function of start/descriptor.c, and the address
    /// of a `struct variable`, which holds what the two relocations of the older dialect would.
    fn add_tls_descriptor(
        &mut self,
        linker: &Linker,
        user: usize,
        descriptor: &Relocation,
    ) -> Result<(), LoadError> {
        let objects = &linker.libraries.private;
        objects[user].word_in_file(descriptor.at + 8)?;
        let function = objects[0].definition("midplane_tls_descriptor");
        let function = function.ok_or("it has TLS descriptors; link the program again")?;
        let (at, variable) = (linker.starts[user] + descriptor.at, self.reserve(16, 8));
        let part = |kind| linker.resolve(user, &Relocation { kind, ..*descriptor });
        self.relocations.extend([
            (at, Target::Relative(linker.starts[0] + function)),
            (at + 8, Target::Relative(variable)),
            (variable, part(abi::R_X86_64_DTPMOD64)?),
            (variable + 8, part(abi::R_X86_64_DTPOFF64)?),
        ]);
        Ok(())
    }

    /// Copies in an object's segments, and applies the relocations that are the same for all ranks.
    fn fill(&mut self, linker: &Linker, index: usize) -> Result<(), LoadError> {
        let (object, start) = (&linker.libraries.private[index], linker.starts[index]);
        if object.has_static_tls() || !object.is_position_independent {
            let what = if object.is_position_independent { "thread-locals" } else { "code" };
            return Err(format!(
                "it has {what} at a fixed place, which ranks cannot share; compile and link it \
                 with midplane's wrappers (for CMake, set CC=mpicc CXX=mpicxx FC=mpif90)"
            )
            .into());
        }
        let mut bytes = object.bytes.clone();
        for relocation in object.relocations.iter().filter(|it| it.kind != abi::R_X86_64_NONE) {
            if relocation.kind == abi::R_X86_64_COPY {
                let symbol = &object.symbols[relocation.symbol];
                if !object.contains(relocation.at, symbol.size) {
                    return Err("it is damaged".into());
                }
                self.copy_relocations.push((
                    start + relocation.at,
                    linker.copy_source(symbol)?,
                    symbol.size,
                ));
                continue;
            }
            let place = object.word_in_file(relocation.at)?;
            if relocation.kind == abi::R_X86_64_TLSDESC {
                self.add_tls_descriptor(linker, index, relocation)?;
                continue;
            }
            match linker.resolve(index, relocation)? {
                Target::Absolute(value) => {
                    bytes[place].copy_from_slice(&value.to_le_bytes());
                    self.imports.extend(linker.import(index, relocation, value));
                }
                target => self.relocations.push((start + relocation.at, target)),
            }
        }
        for segment in object.segments(abi::PT_LOAD) {
            let part = &bytes[segment.p_offset as usize..][..segment.p_filesz as usize];
            self.contents.push((start + segment.p_vaddr as usize, part.to_vec()));
        }
        Ok(())
    }
}

impl Linker<'_> {
    /// The target of a relocation of the private object `user`.
    fn resolve(&self, user: usize, relocation: &Relocation) -> Result<Target, LoadError> {
        let Relocation { kind, addend, .. } = *relocation;
        let symbol = &self.libraries.private[user].symbols[relocation.symbol];
        let is_own = relocation.symbol == 0 || symbol.value.is_some() && !symbol.is_preemptible;
        let export = if is_own { None } else { self.exports.get(symbol.name.as_str()).copied() };
        let definition = export.or((is_own || symbol.value.is_some()).then_some((user, symbol)));
        let value = definition.and_then(|(_, it)| it.value).unwrap_or(0).wrapping_add(addend);
        let is_address =
            matches!(kind, abi::R_X86_64_64 | abi::R_X86_64_GLOB_DAT | abi::R_X86_64_JUMP_SLOT);
        Ok(match (kind, definition) {
            (abi::R_X86_64_RELATIVE, _) => Target::Relative(self.starts[user].wrapping_add(addend)),
            (abi::R_X86_64_IRELATIVE, _) => Target::Ifunc(self.starts[user].wrapping_add(addend)),
            (abi::R_X86_64_DTPMOD64, Some((owner, _))) => Target::Relative(self.tls_modules[owner]),
            (abi::R_X86_64_DTPOFF64, Some(_)) => Target::Absolute(value),
            (_, Some((owner, symbol))) if is_address => {
                let address = self.starts[owner].wrapping_add(value);
                let is_ifunc = symbol.kind == abi::STT_GNU_IFUNC;
                if is_ifunc { Target::Ifunc(address) } else { Target::Relative(address) }
            }
            (_, None) if is_address && symbol.name == "midplane_rank" => Target::MpiState,
            (_, None) if is_address => {
                Target::Absolute(self.external(symbol)?.wrapping_add(addend))
            }
            _ => {
                let name = &symbol.name;
                return Err(format!(
                    "it refers to `{name}` in a way that ranks cannot each have (relocation \
                     {kind}); compile all of it with midplane's wrappers, or with -fPIC"
                )
                .into());
            }
        })
    }

    /// The import that a relocation with an absolute value makes, if that is a symbol's address.
    fn import(&self, user: usize, relocation: &Relocation, address: usize) -> Option<Import> {
        let symbol = &self.libraries.private[user].symbols[relocation.symbol];
        let is_call = match relocation.kind {
            abi::R_X86_64_JUMP_SLOT => true,
            abi::R_X86_64_GLOB_DAT => matches!(symbol.kind, abi::STT_FUNC | abi::STT_GNU_IFUNC),
            abi::R_X86_64_64 => false,
            _ => return None,
        };
        // A weak symbol that nothing defines has the address 0.
        (relocation.addend == 0 && address != 0).then(|| Import {
            at: self.starts[user] + relocation.at,
            name: symbol.name.clone(),
            address,
            is_call,
        })
    }

    /// The variable that a copy relocation copies.
    fn copy_source(&self, copy: &Symbol) -> Result<Target, LoadError> {
        let mut libraries = self.libraries.private.iter().zip(&self.starts).skip(1);
        let private = libraries.find_map(|(library, start)| {
            let symbols =
                library.symbols.iter().filter(|it| it.name == copy.name && !it.is_hidden_version);
            let value =
                symbols.filter_map(|it| it.value).find(|&at| library.contains(at, copy.size))?;
            Some(Target::Relative(start + value))
        });
        private.map_or_else(|| self.external(copy).map(Target::Absolute), Ok)
    }

    /// The address of a symbol that no private object defines.
    fn external(&self, symbol: &Symbol) -> Result<usize, LoadError> {
        let name = &symbol.name;
        let address = if let own @ Some(_) = self.libraries.find_in_rank_library(name) {
            own
        } else if let Some(name) = name.strip_prefix("midplane_real_") {
            self.libraries.find(name, None)
        } else if let Some(name) = name.strip_prefix("midplane_") {
            crate::abi::symbol(name).map(|entry| entry.expose_provenance())
        } else if LONGJMP_NAMES.contains(&name.as_str()) {
            Some((RankProcess::long_jump as *const ()).expose_provenance())
        } else {
            self.libraries.find(name, symbol.version.as_deref())
        };
        let missing = || format!("none of its libraries has `{name}`; link it again").into();
        address.or(symbol.is_weak.then_some(0)).ok_or_else(missing)
    }
}
