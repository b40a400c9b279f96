//! What one file of a program says of its memory: symbols, unwind tables and debug information. All
//! addresses are those in the file.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::gimli::{self, LittleEndian};
use elf::{ElfBytes, abi};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Slice;
use super::entries::Units;
use super::stack::UnwindTables;
use super::statement::Statement;
use super::variables::Variables;

pub(super) struct File {
    /// Its place in the image.
    pub range: Range<usize>,
    pub unwind_tables: Option<UnwindTables>,
    pub variables: Variables,
    /// The variables of its symbol table, in rising order. Those that overlap are joined.
    symbols: Vec<(Range<usize>, Arc<str>)>,
    sources: Mutex<Sources>,
}

/// They are read when a call first needs them.
struct Sources {
    path: PathBuf,
    lines: Option<Option<addr2line::Loader>>,
    texts: FxHashMap<String, String>,
    statements: FxHashMap<usize, Arc<[Statement]>>,
}

impl File {
    /// What cannot be read is left out, as are compressed and separate debug information.
    pub(super) fn read(path: &Path, range: Range<usize>) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let elf = ElfBytes::<elf::endian::LittleEndian>::minimal_parse(&bytes).ok()?;
        let section = |name: &str| {
            let header = elf.section_header_by_name(name).ok()??;
            let (data, compression) = elf.section_data(&header).ok()?;
            compression.is_none().then_some((header.sh_addr, data))
        };
        let load = |id: gimli::SectionId| {
            Ok::<_, ()>(Slice::new(section(id.name()).map_or(&[], |it| it.1), LittleEndian))
        };
        let variables = Variables::read(&Units::new(gimli::Dwarf::load(load).ok()?));

        let (table, names) =
            elf.symbol_table().ok()?.or_else(|| elf.dynamic_symbol_table().ok()?)?;
        let is_variable = |it: &elf::symbol::Symbol| {
            it.st_symtype() == abi::STT_OBJECT && !it.is_undefined() && it.st_size > 0
        };
        let mut symbols: Vec<(Range<usize>, Arc<str>)> = Vec::new();
        for symbol in table.iter().filter(is_variable) {
            let (start, name) =
                (symbol.st_value as usize, names.get(symbol.st_name as usize).ok()?);
            symbols.push((start..start.saturating_add(symbol.st_size as usize), name.into()));
        }
        symbols.sort_by_key(|(range, _)| range.start);
        symbols.dedup_by(|(next, _), (kept, _)| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });

        let unwind_tables = section(".eh_frame_hdr").zip(section(".eh_frame"));
        let (path, texts, statements) = (path.into(), Default::default(), Default::default());
        Some(Self {
            range,
            unwind_tables: unwind_tables.map(|(index, frames)| UnwindTables::new(index, frames)),
            variables,
            symbols,
            sources: Mutex::new(Sources { path, lines: None, texts, statements }),
        })
    }

    pub(super) fn symbol_at(&self, address: usize) -> Option<&(Range<usize>, Arc<str>)> {
        let after = self.symbols.partition_point(|(range, _)| range.start <= address);
        Some(&self.symbols[after.checked_sub(1)?]).filter(|(range, _)| range.contains(&address))
    }

    /// The statement of an instruction, and then each one that it was inlined into. One whose source
    /// is missing names nothing.
    pub(super) fn statements(&self, instruction: usize, is_fortran: bool) -> Arc<[Statement]> {
        let Sources { path, lines, texts, statements } = &mut *self.sources.lock();
        let read = || {
            let lines = lines.get_or_insert_with(|| addr2line::Loader::new(&*path).ok());
            let mut frames = lines.as_ref().and_then(|it| it.find_frames(instruction as u64).ok());
            let mut all = Vec::new();
            while let Some(Ok(Some(frame))) = frames.as_mut().map(|frames| frames.next()) {
                let place = frame.location.and_then(|it| it.file.zip(it.line));
                let (file, line) = place.unwrap_or_default();
                let text = texts.entry(file.into()).or_insert_with(|| {
                    // The name comes from the program's file, and may be that of a pipe or a device.
                    let bytes = Path::new(file).is_file().then(|| fs::read(file).ok()).flatten();
                    String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
                });
                all.push(Statement::at(text, line as usize, is_fortran));
            }
            all.into()
        };
        statements.entry(instruction).or_insert_with(read).clone()
    }
}
