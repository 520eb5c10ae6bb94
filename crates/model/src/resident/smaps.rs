//! Parses `/proc/self/smaps`: a header line for each mapping, then a line for each of its figures.
//! `/proc/self/maps` is the same without the figures.

use std::io::{self, BufRead};
use std::ops::Range;

/// One mapping as the kernel sees it, which may be several neighbours that it has merged.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Mapping {
    /// Never empty.
    pub range: Range<usize>,
    /// Whether any of read, write and execute is allowed.
    pub accessible: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    /// Where in its file the mapping starts.
    pub file_offset: u64,
    /// A path, a name in brackets, or nothing. A deleted file keeps its ` (deleted)`.
    pub name: Vec<u8>,
    /// In bytes, as are the figures below. None exceeds the length of `range`.
    pub resident: u64,
    pub swapped: u64,
    /// The part of `resident` in transparent huge pages.
    pub transparent_huge: u64,
    /// Pages of hugetlbfs, which are no part of `resident`.
    pub hugetlb: u64,
}

impl Mapping {
    fn add_figure(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        let figure = match key {
            b"Rss" => &mut self.resident,
            b"Swap" => &mut self.swapped,
            b"AnonHugePages" | b"ShmemPmdMapped" | b"FilePmdMapped" => &mut self.transparent_huge,
            b"Shared_Hugetlb" | b"Private_Hugetlb" => &mut self.hugetlb,
            _ => return Some(()),
        };
        let kibibytes = str::from_utf8(value.strip_suffix(b"kB")?.trim_ascii()).ok()?;
        let bytes = kibibytes.parse::<u64>().ok()?.checked_mul(1024)?;
        *figure = figure.saturating_add(bytes).min(self.range.len() as u64);
        Some(())
    }
}

/// Reads all mappings. They come out disjoint and in order of address.
pub fn parse(mut input: impl BufRead) -> io::Result<Vec<Mapping>> {
    let mut mappings = Vec::new();
    let mut line = Vec::new();
    let mut number = 0_u64;
    while input.read_until(b'\n', &mut line)? != 0 {
        number += 1;
        let text = line.strip_suffix(b"\n").unwrap_or(&line);
        if take_line(&mut mappings, text).is_none() {
            let shown = text[..text.len().min(120)].escape_ascii();
            let message = format!("line {number} is neither a mapping nor a figure: \"{shown}\"");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        line.clear();
    }
    Ok(mappings)
}

fn take_line(mappings: &mut Vec<Mapping>, line: &[u8]) -> Option<()> {
    let (first, rest) = split_word(line);
    if let Some(key) = first.strip_suffix(b":") {
        return mappings.last_mut()?.add_figure(key, rest);
    }
    let mapping = header(first, rest)?;
    // The kernel lets mappings change between two reads, so one that has grown or merged can
    // appear again. The later sighting is the fresher one.
    while mappings.last().is_some_and(|last| last.range.end > mapping.range.start) {
        mappings.pop();
    }
    mappings.push(mapping);
    Some(())
}

/// Parses `start-end` and `permissions offset device inode [name]`.
fn header(addresses: &[u8], rest: &[u8]) -> Option<Mapping> {
    let (start, end) = str::from_utf8(addresses).ok()?.split_once('-')?;
    let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    let (permissions, rest) = split_word(rest);
    let (offset, rest) = split_word(rest);
    let (_device, rest) = split_word(rest);
    let (inode, name) = split_word(rest);
    let [access @ .., sharing] = <[u8; 4]>::try_from(permissions).ok()?;
    let file_offset = u64::from_str_radix(str::from_utf8(offset).ok()?, 16).ok()?;
    (!range.is_empty() && !inode.is_empty()).then(|| Mapping {
        range,
        accessible: access != *b"---",
        writable: access[1] == b'w',
        executable: access[2] == b'x',
        shared: sharing == b's',
        file_offset,
        name: name.to_vec(),
        ..Mapping::default()
    })
}

/// Splits at the first white space, and drops all of that white space.
fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let end = text.iter().position(u8::is_ascii_whitespace);
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_land_in_their_fields() {
        let text = b"1000-801000 rwxs 0000a000 00:01 7     /a b:\xff (deleted)\n\
            Size: 8192 kB\nRss:   4100 kB\nSwap: 12 kB\nSwapPss: 4 kB\nAnonHugePages: 2048 kB\n\
            ShmemPmdMapped: 2048 kB\nPrivate_Hugetlb: 8 kB\nShared_Hugetlb: 16 kB\n\
            THPeligible: 1\nVmFlags: rd wr \n";
        let expected = Mapping {
            range: 0x1000..0x80_1000,
            accessible: true,
            writable: true,
            executable: true,
            shared: true,
            file_offset: 0xa000,
            name: b"/a b:\xff (deleted)".to_vec(),
            resident: 4100 << 10,
            swapped: 12 << 10,
            transparent_huge: 4096 << 10,
            hugetlb: 24 << 10,
        };
        assert_eq!(parse(&text[..]).unwrap(), [expected]);
    }

    #[test]
    fn a_mapping_that_merged_during_the_read_counts_once() {
        let text = "1000-2000 rw-p 0 00:00 0\nRss: 4 kB\n1000-3000 rw-p 0 00:00 0 \nRss: 8 kB\n";
        let mappings = parse(text.as_bytes()).unwrap();
        assert_eq!(mappings.len(), 1);
        assert_eq!(mappings[0].resident, 8192);
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in ["Rss: many kB", "Rss: 4", "3000-2000 rw-p 0 00:00 0", "2000-3000 rw-p"] {
            let text = format!("1000-2000 rw-p 0 00:00 0\n{bad}\n");
            let message = parse(text.as_bytes()).unwrap_err().to_string();
            assert!(message.contains("line 2") && message.contains(bad), "{message}");
        }
    }
}
