//! The primitives that payloads are made of, and the checksum.

use std::io::Write;
use std::time::Duration;

/// Builds a payload. What a fixed buffer has no room for is dropped.
pub(super) struct Encoder<W = Vec<u8>>(pub W);

impl Default for Encoder {
    fn default() -> Encoder {
        Encoder(Vec::new())
    }
}

impl<W: Write> Encoder<W> {
    /// Unsigned LEB128.
    #[inline(never)]
    pub fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            _ = self.0.write(&[value as u8 | 0x80]);
            value >>= 7;
        }
        _ = self.0.write(&[value as u8]);
    }

    /// Zero for none, otherwise one more than the value.
    pub fn optional(&mut self, value: Option<u64>) {
        self.number(value.map_or(0, |value| value.saturating_add(1)));
    }

    pub fn duration(&mut self, value: Duration) {
        self.number(nanos(value));
    }

    #[inline(never)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        _ = self.0.write(bytes);
    }

    pub fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    pub fn list<T>(&mut self, items: &[T], mut each: impl FnMut(&mut Self, &T)) {
        self.number(items.len() as u64);
        items.iter().for_each(|item| each(self, item));
    }
}

/// Takes a payload apart. Each method gives `None` where the bytes are not what it expects.
pub(super) struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn number(&mut self) -> Option<u64> {
        let mut value = 0u128;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            value |= u128::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                self.0 = &self.0[index + 1..];
                return u64::try_from(value).ok();
            }
        }
        None
    }

    pub fn optional(&mut self) -> Option<Option<u64>> {
        Some(self.number()?.checked_sub(1))
    }

    pub fn duration(&mut self) -> Option<Duration> {
        self.number().map(Duration::from_nanos)
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..len)
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// It may have twice the parts that a tag may, so that a reader's work is bounded by the file's size.
    pub fn tag(&mut self) -> Option<String> {
        self.text().filter(|name| name.split('/').count() <= 16).map(String::from)
    }

    /// Nothing is reserved on the word of the count, and each item takes at least a byte.
    pub fn list<T>(&mut self, mut each: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| each(self)).collect()
    }
}

pub(super) fn nanos(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}

/// The CRC-32 of zlib, which every language has a library for.
pub(super) fn crc32(bytes: &[u8]) -> u32 {
    static TABLE: [u32; 256] = {
        let mut table = [0; 256];
        let mut index = 0;
        while index < 256 {
            let mut remainder = index as u32;
            let mut bit = 0;
            while bit < 8 {
                remainder = (remainder >> 1) ^ ((remainder & 1) * 0xedb8_8320);
                bit += 1;
            }
            table[index] = remainder;
            index += 1;
        }
        table
    };
    !bytes.iter().fold(!0, |crc: u32, &byte| TABLE[usize::from(crc as u8 ^ byte)] ^ (crc >> 8))
}
