//! Records that the system may turn to zeroes while somebody still looks at them.

#![allow(unsafe_code)]

use crate::os::atomic::{AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};
use crate::os::{Link, Solo};

/// A record that can live in zeroed or purged metadata. Use [`zeroable!`] to declare one.
///
/// # Safety
/// Every field is an atomic, and any of them may become zero at any time without breaking what
/// unsafe code relies on.
pub(crate) unsafe trait Zeroable: Sync + 'static {}

macro_rules! atomics {
    ($($atomic:ty),*) => {$(
        // SAFETY: it is one atomic integer, for which any bits are valid.
        unsafe impl Zeroable for $atomic {}
    )*};
}
atomics!(AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize);
atomics!(Solo<u8>, Solo<u16>, Solo<u32>, Solo<u64>, Solo<usize>);

// SAFETY: it is one atomic pointer, which may be null.
unsafe impl<T: 'static> Zeroable for AtomicPtr<T> {}
// SAFETY: it is one atomic pointer, and null means that there is no target.
unsafe impl<T: Sync> Zeroable for Link<T> {}
// SAFETY: an array is nothing but its elements.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}

/// Implements [`Zeroable`] for a struct, as in `zeroable!(Pair { left, right })`. It does not compile
/// unless it names every field and each is `Zeroable`. A tuple struct's fields are `{ 0, 1 }`.
macro_rules! zeroable {
    ($name:ident $(<$parameter:ident: $bound:path>)? { $($field:tt),* $(,)? }) => {
        #[allow(unsafe_code)]
        // SAFETY: the function below compiles only if every field is `Zeroable`.
        unsafe impl$(<$parameter: $bound + 'static>)? $crate::tracker::Zeroable
            for $name$(<$parameter>)?
        {
        }

        const _: () = {
            #[allow(dead_code, clippy::unneeded_wildcard_pattern)]
            fn check$(<$parameter: $bound + 'static>)?(record: &$name$(<$parameter>)?) {
                fn is_zeroable(_: &impl $crate::tracker::Zeroable) {}
                let $name { $($field: _),* } = record;
                $(is_zeroable(&record.$field);)*
            }
        };
    };
}
pub(crate) use zeroable;
