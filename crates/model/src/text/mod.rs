//! Sizes, tables, and names from outside nmt that are safe to print.

mod line;
mod numbers;
mod table;

pub use line::Line;
pub use numbers::{Bytes, Count};
pub use table::{Table, cell};

/// Escapes every character that some reader takes for the end of a line, or a terminal for a command.
pub fn one_line(text: &str) -> String {
    escaped(text, |c| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), char::escape_default)
}

/// `text`, with what `escape` gives in place of each character that is unwanted.
pub fn escaped<E: ToString>(
    text: &str,
    is_unwanted: impl Fn(char) -> bool,
    escape: fn(char) -> E,
) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unwanted(c) { out += &escape(c).to_string() } else { out.push(c) }
    }
    out
}

/// Like [`one_line`], and it also escapes the bytes that are not text.
pub fn printable(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text += &one_line(chunk.valid());
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

/// A path of Linux's, on any system.
pub fn path_of(bytes: &[u8]) -> std::path::PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}
