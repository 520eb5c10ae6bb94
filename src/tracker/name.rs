//! The rules for names.

use super::error::{Error, ErrorKind};

pub(super) const MAX_LEN: usize = 255;
pub(super) const MAX_PARTS: usize = 8;

/// The rule that a name breaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    EmptyPart,
    TooLong,
    TooDeep,
    Control,
    Slash,
    Reserved,
}

impl Flaw {
    pub(super) const fn rule(self) -> &'static str {
        match self {
            Flaw::EmptyPart => "a tag's name and each of its parts must not be empty",
            Flaw::TooLong => "a tag's whole name must be at most 255 bytes long",
            Flaw::TooDeep => "a tag's name must have at most 8 parts",
            Flaw::Control => "a tag's name must not contain control characters",
            Flaw::Slash => "one part of a tag's name must not contain `/`",
            Flaw::Reserved => "the `nmt` subtree is the allocator's own",
        }
    }

    pub(super) fn error(self, name: &str) -> Error {
        let kind = match self {
            Flaw::Reserved => ErrorKind::ReservedTag,
            _ => ErrorKind::InvalidName,
        };
        let shown = name.char_indices().nth(80).map_or(name, |(end, _)| &name[..end]);
        let more = if shown.len() < name.len() { "..." } else { "" };
        Error::formatted(kind, format_args!("cannot use {shown:?}{more}: {}", self.rule()))
    }
}

/// Checks a whole name.
pub(super) const fn check(name: &str) -> Result<(), Flaw> {
    match (count_parts(name), name.as_bytes()) {
        (Err(flaw), _) => Err(flaw),
        (_, b"nmt" | [b'n', b'm', b't', b'/', ..]) => Err(Flaw::Reserved),
        (Ok(parts), _) if parts > MAX_PARTS => Err(Flaw::TooDeep),
        _ => Ok(()),
    }
}

/// Checks a part that is to follow a name of `len` bytes in `depth` parts.
pub(super) fn check_part(part: &str, len: usize, depth: usize) -> Result<(), Flaw> {
    if count_parts(part)? > 1 {
        Err(Flaw::Slash)
    } else if len + 1 + part.len() > MAX_LEN {
        Err(Flaw::TooLong)
    } else if depth == MAX_PARTS {
        Err(Flaw::TooDeep)
    } else {
        Ok(())
    }
}

const fn count_parts(name: &str) -> Result<usize, Flaw> {
    let mut rest = name.as_bytes();
    if rest.len() > MAX_LEN {
        return Err(Flaw::TooLong);
    }
    let (mut parts, mut previous) = (1, b'/');
    while let [byte, tail @ ..] = rest {
        match (previous, *byte) {
            // The second pattern is U+0080 to U+009F in UTF-8.
            (_, 0..0x20 | 0x7f) | (0xc2, 0x80..0xa0) => return Err(Flaw::Control),
            (b'/', b'/') => return Err(Flaw::EmptyPart),
            (_, b'/') => parts += 1,
            _ => {}
        }
        (previous, rest) = (*byte, tail);
    }
    if previous == b'/' { Err(Flaw::EmptyPart) } else { Ok(parts) }
}
