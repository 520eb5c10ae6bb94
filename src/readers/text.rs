//! Makes names that come from outside nmt safe to print.

/// Escapes every character that some reader takes for the end of a line, or a terminal for a command.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// Like [`one_line`], and it also escapes the bytes that are not text.
pub(crate) fn printable(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text += &one_line(chunk.valid());
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}
