//! Comparing a number with an atomic field in one instruction.
//!
//! The compiler never folds an atomic load into a comparison. On the fast paths that would be four
//! more instructions in about fifty.

/// `require!(value <= owner: Type.field, { .. })` runs the block, as the rare case, unless the
/// comparison holds. `<=` and `==` take 64 bits, `u32 value ==` takes 32, and `>` 16 signed ones, the
/// field's lowest. The field is read as by a relaxed load, and the block must diverge.
macro_rules! require {
    ($value:ident <= $owner:ident: $type:ident$(.$field:ident)+, $rare:block) => {
        $crate::os::require!(@"r", "ja", $value, $owner, $type$(.$field)+, $rare,
            $value > $owner$(.$field)+.get())
    };
    ($value:ident == $owner:ident: $type:ident$(.$field:ident)+, $rare:block) => {
        $crate::os::require!(@"r", "jne", $value, $owner, $type$(.$field)+, $rare,
            $value != $owner$(.$field)+.word())
    };
    (u32 $value:ident == $owner:ident: $type:ident$(.$field:ident)+, $rare:block) => {
        $crate::os::require!(@"e", "jne", $value, $owner, $type$(.$field)+, $rare,
            $value != $owner$(.$field)+.get())
    };
    ($value:ident > $owner:ident: $type:ident$(.$field:ident)+, $rare:block) => {
        $crate::os::require!(@"x", "jle", $value, $owner, $type$(.$field)+, $rare,
            $value as i16 <= $owner$(.$field)+.load(std::sync::atomic::Ordering::Relaxed) as i16)
    };
    (@$width:literal, $jump:literal, $value:ident, $owner:ident, $type:ident$(.$field:ident)+,
        $rare:block, $in_plain_rust:expr) => {{
        #[cfg(all(target_arch = "x86_64", not(loom)))]
        #[allow(unsafe_code)]
        // SAFETY: it only reads an aligned atomic field of the owner, which x86 does in one step.
        unsafe {
            std::arch::asm!(
                concat!("cmp {value:", $width, "}, [{owner} + {offset}]"),
                concat!($jump, " {rare}"),
                value = in(reg) $value,
                owner = in(reg) std::ptr::from_ref::<$type>($owner),
                offset = const std::mem::offset_of!($type, $($field).+),
                rare = label {
                    $crate::os::rarely();
                    $rare
                },
                options(nostack, readonly),
            );
        }
        #[cfg(not(all(target_arch = "x86_64", not(loom))))]
        {
            let _: &$type = $owner;
            if $in_plain_rust {
                $crate::os::rarely();
                $rare
            }
        }
    }};
}

pub(crate) use require;
