//! One ELF file, reduced to what linking it into an image needs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use elf::endian::LittleEndian;
use elf::segment::ProgramHeader;
use elf::{ElfBytes, abi};

/// Packed relative relocations, which the crate has no name for.
const SHT_RELR: u32 = 19;

/// Why a program cannot be loaded, in words for the user.
pub(super) type LoadError = Box<dyn std::error::Error>;

pub(super) struct Symbol {
    pub name: String,
    /// The version that a use of it asks for.
    pub version: Option<String>,
    /// Its address, if this object defines it.
    pub value: Option<usize>,
    pub size: usize,
    /// One of the `STT_` constants.
    pub kind: u8,
    pub is_weak: bool,
    /// Whether a definition in an earlier object takes its place.
    pub is_preemptible: bool,
    /// An old version, which only a use that names it may get.
    pub is_hidden_version: bool,
}

pub(super) struct Relocation {
    pub at: usize,
    /// One of the `R_X86_64_` constants.
    pub kind: u32,
    pub symbol: usize,
    pub addend: usize,
}

pub(super) struct Object {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub headers: Vec<ProgramHeader>,
    pub headers_at: usize,
    pub is_position_independent: bool,
    pub symbols: Vec<Symbol>,
    pub relocations: Vec<Relocation>,
    /// The libraries that it names with `DT_NEEDED`.
    pub needed: Vec<String>,
    /// The folders that it names for them, with `DT_RUNPATH` or `DT_RPATH`.
    pub run_path: Vec<PathBuf>,
    /// The other entries of the dynamic section.
    tags: BTreeMap<i64, usize>,
}

impl Object {
    pub(super) fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self, LoadError> {
        let file = ElfBytes::<LittleEndian>::minimal_parse(&bytes)?;
        if file.ehdr.e_machine != abi::EM_X86_64 {
            return Err("it is not for x86-64".into());
        }
        let (table, names) = file.dynamic_symbol_table()?.ok_or("it has no table of symbols")?;
        let versions = file.symbol_version_table()?;
        let mut symbols = Vec::new();
        for (index, symbol) in table.iter().enumerate() {
            let (mut version, mut is_hidden_version) = (None, false);
            match &versions {
                Some(versions) if symbol.is_undefined() => {
                    version = versions.get_requirement(index)?.map(|it| it.name.to_owned());
                }
                Some(versions) => {
                    is_hidden_version = versions.get_definition(index)?.is_some_and(|it| it.hidden);
                }
                None => {}
            }
            symbols.push(Symbol {
                name: names.get(symbol.st_name as usize)?.to_owned(),
                version,
                value: (!symbol.is_undefined()).then_some(symbol.st_value as usize),
                size: symbol.st_size as usize,
                kind: symbol.st_symtype(),
                is_weak: symbol.st_bind() == abi::STB_WEAK,
                is_preemptible: symbol.st_bind() != abi::STB_LOCAL
                    && symbol.st_vis() == abi::STV_DEFAULT,
                is_hidden_version,
            });
        }

        let (mut needed, mut run_path, mut tags) = (Vec::new(), Vec::new(), BTreeMap::new());
        let origin = path.parent().unwrap_or(Path::new(".")).to_string_lossy();
        for entry in file.dynamic()?.into_iter().flatten() {
            let (tag, value) = (entry.d_tag, entry.d_val() as usize);
            match tag {
                abi::DT_NEEDED => needed.push(names.get(value)?.to_owned()),
                abi::DT_RPATH | abi::DT_RUNPATH => {
                    let list = names.get(value)?.replace("${ORIGIN}", "$ORIGIN");
                    run_path
                        .extend(list.split(':').map(|it| it.replace("$ORIGIN", &origin).into()));
                }
                _ => drop(tags.insert(tag, value)),
            }
        }

        let (mut relocations, mut packed) = (Vec::new(), Vec::new());
        for section in file.section_headers().into_iter().flatten() {
            if section.sh_type == abi::SHT_RELA && section.sh_flags & abi::SHF_ALLOC as u64 != 0 {
                relocations.extend(file.section_data_as_relas(&section)?.map(|it| Relocation {
                    at: it.r_offset as usize,
                    kind: it.r_type,
                    symbol: it.r_sym as usize,
                    addend: it.r_addend as usize,
                }));
            } else if section.sh_type == SHT_RELR {
                packed.extend(decode_relr(file.section_data(&section)?.0));
            }
        }
        let headers = file.segments().into_iter().flatten().collect();
        let (path, headers_at) = (path.to_owned(), file.ehdr.e_phoff as usize);
        let is_position_independent = file.ehdr.e_type == abi::ET_DYN;
        let mut object = Self {
            path,
            bytes,
            headers,
            headers_at,
            is_position_independent,
            symbols,
            relocations,
            needed,
            run_path,
            tags,
        };
        object.check()?;
        for at in packed {
            let addend = usize::from_le_bytes(object.bytes[object.word_in_file(at)?].try_into()?);
            let kind = abi::R_X86_64_RELATIVE;
            object.relocations.push(Relocation { at, kind, symbol: 0, addend });
        }
        Ok(object)
    }

    /// Refuses sizes and indices that linking would otherwise trust.
    fn check(&self) -> Result<(), LoadError> {
        let fits = |it: &ProgramHeader| {
            it.p_offset.saturating_add(it.p_filesz) <= self.bytes.len() as u64
                && it.p_filesz <= it.p_memsz
                && it.p_vaddr.saturating_add(it.p_memsz) < 1 << 46
                && it.p_align <= 1 << 30
        };
        let is_sound = self.segments(abi::PT_LOAD).chain(self.segments(abi::PT_TLS)).all(fits)
            && self.relocations.iter().all(|it| it.symbol < self.symbols.len());
        if is_sound { Ok(()) } else { Err("it is damaged".into()) }
    }

    pub(super) fn segments(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        self.headers.iter().filter(move |header| header.p_type == kind)
    }

    /// Where in the file the word at an address is.
    pub(super) fn word_in_file(&self, address: usize) -> Result<Range<usize>, LoadError> {
        let start = self.segments(abi::PT_LOAD).find_map(|segment| {
            let within = (address as u64).checked_sub(segment.p_vaddr)?;
            (within.saturating_add(8) <= segment.p_filesz).then(|| segment.p_offset + within)
        });
        let start = start.ok_or("a relocation is outside its contents")? as usize;
        Ok(start..start + 8)
    }

    /// An entry of the dynamic section, or 0.
    pub(super) fn tag(&self, tag: i64) -> usize {
        self.tags.get(&tag).copied().unwrap_or(0)
    }

    /// The address of a symbol. An ordinary executable may have it only in `.symtab`.
    pub(super) fn definition(&self, name: &str) -> Option<usize> {
        self.extent(name).map(|extent| extent.start)
    }

    fn extent(&self, name: &str) -> Option<Range<usize>> {
        let dynamic = self.symbols.iter().find(|symbol| symbol.name == name);
        dynamic.and_then(|it| it.value.map(|start| start..start + it.size)).or_else(|| {
            let file = ElfBytes::<LittleEndian>::minimal_parse(&self.bytes).ok()?;
            let (table, names) = file.symbol_table().ok()??;
            let mut functions = table.iter().filter(|it| it.st_symtype() == abi::STT_FUNC);
            let found =
                functions.find(|it| names.get(it.st_name as usize).is_ok_and(|it| it == name));
            let found = found.filter(|it| !it.is_undefined())?;
            Some(found.st_value as usize..(found.st_value + found.st_size) as usize)
        })
    }

    /// Whether its code calls one of these functions, other than from within those in `but`. The
    /// wrappers link stubs and stand-ins into it, so no import shows that it uses them.
    pub(super) fn calls(&self, functions: &[&str], but: &[&str]) -> bool {
        let is_named = |it: &Relocation| functions.contains(&self.symbols[it.symbol].name.as_str());
        let targets: Vec<usize> =
            functions.iter().filter_map(|name| self.definition(name)).collect();
        let excepted: Vec<_> = but.iter().filter_map(|name| self.extent(name)).collect();
        let mut code = self
            .segments(abi::PT_LOAD)
            .filter(|it| it.p_flags & abi::PF_X != 0 && !targets.is_empty());
        self.relocations.iter().any(is_named)
            || code.any(|segment| {
                let bytes = &self.bytes[segment.p_offset as usize..][..segment.p_filesz as usize];
                // A call or a jump is one of these two bytes, and the distance from its end.
                memchr::memchr2_iter(0xe8, 0xe9, bytes).any(|at| {
                    let distance =
                        bytes[at + 1..].first_chunk().map_or(0, |it| i32::from_le_bytes(*it));
                    let address = segment.p_vaddr as usize + at;
                    targets.contains(&(address + 5).wrapping_add_signed(distance as isize))
                        && !excepted.iter().any(|extent| extent.contains(&address))
                })
            })
    }

    /// Whether `size` bytes from `address` lie in one of its segments.
    pub(super) fn contains(&self, address: usize, size: usize) -> bool {
        let end = address.saturating_add(size) as u64;
        self.segments(abi::PT_LOAD)
            .any(|it| it.p_vaddr <= address as u64 && end <= it.p_vaddr + it.p_memsz)
    }

    /// The size of the variables that it can change.
    pub(super) fn variable_bytes(&self) -> u64 {
        let file = ElfBytes::<LittleEndian>::minimal_parse(&self.bytes).ok();
        let size = |name| Some(file.as_ref()?.section_header_by_name(name).ok()??.sh_size);
        [".data", ".bss"].into_iter().filter_map(size).sum()
    }

    pub(super) fn calls_mpi(&self) -> bool {
        self.symbols.iter().filter(|symbol| symbol.value.is_none()).any(|symbol| {
            ["midplane_", "MPI_", "PMPI_", "mpi_"].iter().any(|it| symbol.name.starts_with(it))
        })
    }

    /// Whether it has thread-locals at fixed offsets from the thread pointer. Only the system's
    /// dynamic linker can provide those.
    pub(super) fn has_static_tls(&self) -> bool {
        let kinds = [abi::R_X86_64_TPOFF64, abi::R_X86_64_TPOFF32];
        let has = |kind| self.segments(kind).next().is_some();
        has(abi::PT_INTERP) && has(abi::PT_TLS)
            || self.relocations.iter().any(|relocation| kinds.contains(&relocation.kind))
    }
}

/// The addresses in a RELR section.
///
/// An even word is an address, and an odd one is a bitmap of the 63 words that follow the last.
fn decode_relr(bytes: &[u8]) -> Vec<usize> {
    let (mut places, mut next) = (Vec::new(), 0usize);
    for word in bytes.as_chunks().0.iter().map(|word| usize::from_le_bytes(*word)) {
        if word & 1 == 0 {
            places.push(word);
            next = word.wrapping_add(8);
        } else {
            let set = (0..63).filter(|bit| word >> (bit + 1) & 1 == 1);
            places.extend(set.map(|bit| next.wrapping_add(8 * bit)));
            next = next.wrapping_add(8 * 63);
        }
    }
    places
}
