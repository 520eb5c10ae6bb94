//! The word by which another process switches sampling on and off.

/// A mean in the upper 48 bits, with zero for off, and a check of it in the lower 16. Nothing makes
/// a write from outside atomic, and the check keeps half of one from being taken for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub u64);

impl Request {
    pub const MAX_MEAN: u64 = u64::MAX >> 16;

    /// The word is never zero, which is no request.
    pub fn for_mean(mean: u64) -> Request {
        let mean = mean.min(Request::MAX_MEAN);
        Request(mean << 16 | mean.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48 | 1)
    }

    pub fn mean(self) -> Option<u64> {
        Some(self.0 >> 16).filter(|mean| Request::for_mean(*mean) == self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_is_partly_written_is_none() {
        for mean in [0, 1, 4096, 512 << 10, 3 << 20, 1 << 40, Request::MAX_MEAN] {
            let whole = Request::for_mean(mean);
            assert_eq!(whole.mean(), Some(mean));
            let parts = (1..8).flat_map(|bytes| [u64::MAX >> (8 * bytes), u64::MAX << (8 * bytes)]);
            for part in parts.map(|mask| Request(whole.0 & mask)).filter(|part| *part != whole) {
                assert_eq!(part.mean(), None, "{part:x?} of {mean}");
            }
        }
    }
}
