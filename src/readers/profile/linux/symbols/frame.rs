//! A named frame, and whose code it is.

/// One function in a stack, which may have been inlined into the next.
#[derive(Clone, Debug, Default)]
pub(in crate::readers::profile) struct Frame {
    /// As people read it.
    pub name: String,
    /// As the linker knows it; empty for generated code.
    pub symbol: String,
    /// Empty, with line 0, where there is no debug information.
    pub file: String,
    pub line: u32,
}

/// The functions of the `malloc` family that make blocks.
const C_ENTRIES: [&str; 9] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "aligned_alloc",
    "posix_memalign",
    "memalign",
    "valloc",
    "pvalloc",
];
/// The crates and C++ namespaces whose functions allocate on behalf of their callers.
const INTERMEDIARIES: [&str; 6] = ["alloc", "core", "std", "hashbrown", "nmt", "__gnu_cxx"];
/// Where the standard library's debug information says that its sources are.
const STANDARD_SOURCES: [&str; 2] = ["/rustc/", "/rust/deps/"];
/// The standard library's functions that run a thread's first closure, which is often inlined there.
const LAUNCHERS: [&str; 3] = ["__rust_begin_short_backtrace", "lang_start", "thread_start"];

impl Frame {
    pub(super) fn named(name: &str) -> Frame {
        Frame { name: name.to_owned(), ..Frame::default() }
    }

    pub(super) fn of_symbol(symbol: &str) -> Frame {
        let symbol = symbol.split_once('@').map_or(symbol, |(symbol, _version)| symbol);
        let name = if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
            Some(format!("{rust:#}"))
        } else if symbol.starts_with("_Z") {
            let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
            let cpp = cpp_demangle::Symbol::new(symbol).ok();
            cpp.and_then(|cpp| cpp.demangle_with_options(&options).ok())
        } else {
            None
        };
        Frame {
            name: name.unwrap_or_else(|| symbol.to_owned()),
            symbol: symbol.to_owned(),
            ..Frame::default()
        }
    }

    /// Whether this is where the program enters the global allocator.
    pub(super) fn is_allocator_entry(&self) -> bool {
        let name = self.name.strip_prefix("__rustc::").unwrap_or(&self.name);
        matches!(name, "__rust_alloc" | "__rust_alloc_zeroed" | "__rust_realloc")
            || (cfg!(feature = "malloc") && C_ENTRIES.contains(&name))
    }

    /// Whether this is `Vec::push` or the like, whose caller is the one to blame.
    pub(super) fn is_intermediary(&self) -> bool {
        let standard = STANDARD_SOURCES.iter().any(|folder| self.file.starts_with(folder));
        (standard || self.name.starts_with("operator new") || belongs_to_intermediary(&self.name))
            && !LAUNCHERS.iter().any(|launcher| self.name.contains(launcher))
    }
}

/// Takes `krate::path`, `<Type>::method` or `<Type as Trait>::method`.
fn belongs_to_intermediary(name: &str) -> bool {
    let Some(qualified) = name.strip_prefix('<') else {
        return crate_of(name).is_some_and(|krate| INTERMEDIARIES.contains(&krate));
    };
    let mut depth = 0;
    let mut previous = ' ';
    let mut of_trait = None;
    for (at, character) in qualified.char_indices() {
        match character {
            '<' => depth += 1,
            '>' if previous == '-' => {}
            '>' if depth == 0 => break,
            '>' => depth -= 1,
            ' ' if depth == 0 => of_trait = of_trait.or(qualified[at..].strip_prefix(" as ")),
            _ => {}
        }
        previous = character;
    }
    // An implementation is in the crate of its type or of its trait. A type such as `str` or `T`
    // has no crate.
    let of_type = qualified.trim_start_matches('&').trim_start_matches("mut ");
    let crates = [crate_of(of_type), of_trait.and_then(crate_of)];
    crates.into_iter().flatten().all(|krate| INTERMEDIARIES.contains(&krate))
}

fn crate_of(path: &str) -> Option<&str> {
    let (first, _) = path.split_once("::")?;
    first.chars().all(|c| c.is_alphanumeric() || c == '_').then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_standard_library_and_nmt_are_intermediaries() {
        for (name, expected) in [
            ("alloc::raw_vec::finish_grow", true),
            ("<alloc::vec::Vec<app::Row>>::push", true),
            ("<[app::Row]>::to_vec", true),
            ("<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem", true),
            ("<&mut W as core::fmt::Write>::write_str", true),
            ("<std::x::Y<fn() -> u8, <app::A as app::B>::C> as core::clone::Clone>::clone", true),
            ("<alloc::vec::Vec<fn() -> T> as app::Load>::load", false),
            ("<&app::Row as core::clone::Clone>::clone", false),
            ("<T as app::Load>::load", false),
            ("std::sys::backtrace::__rust_begin_short_backtrace", false),
            ("operator new[]", true),
            ("std::vector<int, std::allocator<int> >::reserve", true),
            ("allocator::grow", false),
            ("main", false),
        ] {
            assert_eq!(Frame::named(name).is_intermediary(), expected, "{name}");
        }
    }

    #[test]
    fn rust_and_cpp_names_are_demangled_and_c_names_kept() {
        for (symbol, name) in [
            ("_ZN3app4load17h0123456789abcdefE.llvm.123", "app::load"),
            ("_RNvCs1234_3app4load", "app::load"),
            ("_ZN2db5Table4growEm", "db::Table::grow"),
            ("f", "f"),
            ("qsort@GLIBC_2.2.5", "qsort"),
            ("_Z", "_Z"),
        ] {
            assert_eq!(Frame::of_symbol(symbol).name, name);
        }
    }
}
