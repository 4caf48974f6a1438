//! Refuses a workbook that would take too long to unpack, or too much memory to read.
//!
//! The library that reads workbooks has no limits of its own, so all parts are measured before it sees them.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use quick_xml::events::Event;
use zip::ZipArchive;

use super::{SheetError, damaged};

const MAX_DIRECTORY_BYTES: u64 = 4 << 20;
const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// Real workbooks stay below 30.
const MAX_PACKING_RATIO: u64 = 200;
/// Of what is read whole: a cell, a kept element, or outside those a tag or a text.
const MAX_PIECE_BYTES: u64 = 4 << 20;
const MAX_KEPT_BYTES: u64 = 96 << 20;

fn require_within(bytes: u64, limit: u64) -> Result<(), SheetError> {
    match bytes <= limit {
        true => Ok(()),
        false => Err(SheetError::TooLarge("the workbook is too large when unpacked; save it as CSV".into())),
    }
}

pub fn check(file: &File) -> Result<(), SheetError> {
    ZipArchive::new(Rationed(BufReader::new(file).take(MAX_DIRECTORY_BYTES))).map_err(damaged)?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    // Unpacking stops at a part that exceeds the size it declares.
    let mut unpacked = 0u64;
    for index in 0..archive.len() {
        unpacked = unpacked.saturating_add(archive.by_index(index).map_err(damaged)?.size());
    }
    let limit = MAX_UNPACKED_BYTES.min(file.metadata()?.len() * MAX_PACKING_RATIO + (16 << 20));
    require_within(unpacked, limit)?;
    let mut kept = Kept::default();
    (0..archive.len()).try_for_each(|index| kept.add_part(archive.by_index(index).map_err(damaged)?))
}

/// Gives only so many bytes, from wherever they are asked for.
struct Rationed<R>(io::Take<R>);

impl<R: Read> Read for Rationed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<R: Seek> Seek for Rationed<R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.get_mut().seek(position)
    }
}

/// For an element that stays in memory while a sheet is streamed, what it takes beyond its own bytes.
fn overhead_of(element: &str) -> Option<u64> {
    match element {
        // One of the distinct texts.
        "si" => Some(16),
        "numFmt" | "font" | "fill" | "border" | "clrScheme" | "definedName" | "Relationship" => Some(128),
        "xf" | "sheet" => Some(512),
        _ => None,
    }
}

#[derive(Default)]
struct Kept {
    bytes: u64,
    /// A style copies its format and its font's name, and a sheet its path, from other kept tags.
    copies: u64,
    longest_tag: u64,
}

/// An element that is read whole.
struct Piece {
    /// The nesting at which it has ended, unless its tags do not match.
    ends_at: Option<u64>,
    is_kept: bool,
}

impl Kept {
    /// Goes by the names of elements, since a part can have any name.
    fn add_part(&mut self, part: impl Read) -> Result<(), SheetError> {
        let mut xml = quick_xml::Reader::from_reader(BufReader::new(part).take(0));
        // The nesting is in bytes, since the parser holds the name of each open element.
        let (mut buffer, mut nesting, mut piece) = (Vec::new(), 0, None::<Piece>);
        loop {
            buffer.clear();
            let room = if piece.is_some() { xml.get_ref().limit() } else { MAX_PIECE_BYTES };
            xml.get_mut().set_limit(room);
            let event = xml.read_event_into(&mut buffer);
            let bytes = room - xml.get_ref().limit();
            require_within(bytes + 1, room)?;
            match &event {
                Ok(Event::Start(tag) | Event::Empty(tag)) => {
                    let name = tag.local_name().into_inner();
                    let overhead = overhead_of(name);
                    if overhead.is_some() || name == "c" || piece.is_some() {
                        let piece = piece.get_or_insert(Piece { ends_at: Some(nesting), is_kept: false });
                        piece.is_kept |= overhead.is_some();
                        self.longest_tag = self.longest_tag.max(if piece.is_kept { bytes } else { 0 });
                    }
                    self.bytes += overhead.unwrap_or(0);
                    self.copies += if matches!(name, "xf" | "sheet") { 2 } else { 0 };
                    if let Ok(Event::Start(_)) = event {
                        nesting += tag.name().as_ref().len() as u64 + 8;
                    }
                }
                Ok(Event::End(tag)) => nesting -= tag.name().as_ref().len() as u64 + 8,
                // Excel's own drawings have tags that do not match, and the library reads on.
                Err(quick_xml::Error::IllFormed(_)) => piece.iter_mut().for_each(|open| open.ends_at = None),
                // It is a picture, or the library will stop at the same place.
                Ok(Event::Eof) | Err(_) => return Ok(()),
                Ok(_) => {}
            }
            self.bytes += if piece.as_ref().is_some_and(|piece| piece.is_kept) { bytes } else { 0 };
            piece.take_if(|piece| piece.ends_at == Some(nesting));
            require_within(nesting, MAX_PIECE_BYTES)?;
            require_within(self.bytes + self.copies * self.longest_tag, MAX_KEPT_BYTES)?;
        }
    }
}
