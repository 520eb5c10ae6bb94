//! Every public item of the release, with a file for each module. It has only to compile.

#![allow(dead_code, deprecated, irrefutable_let_patterns)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// All of the auto traits.
trait Plain: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+ + 'static>() {}
            check::<$type>()
        };
    };
}

/// The fields of a struct or of a variant have these types, and can be moved out.
macro_rules! fields {
    ($type:ident $(::$variant:ident)? { $($field:ident: $field_type:ty),+ $(,)? }) => {
        const _: fn($type) = |value| {
            if let $type $(::$variant)? { $($field,)+ .. } = value {
                $(let _: $field_type = $field;)+
            }
        };
    };
}

macro_rules! variants {
    ($type:ident { $($variant:ident),+ $(,)? }) => {
        const _: &[$type] = &[$($type::$variant),+];
    };
}

mod code;
mod events;
#[cfg(feature = "profile")]
mod profile;
mod resident;
mod root;
mod sampler;
mod vm;
