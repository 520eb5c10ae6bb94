//! Tells by its name whether a function allocates for its caller. Nothing here allocates.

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
/// The standard library's functions that run a thread's first closure, which is often inlined there.
const LAUNCHERS: [&str; 3] = ["__rust_begin_short_backtrace", "lang_start", "thread_start"];

/// Whether this is where the program enters the global allocator.
pub fn is_allocator_entry(name: &str) -> bool {
    let name = name.strip_prefix("__rustc::").unwrap_or(name);
    matches!(name, "__rust_alloc" | "__rust_alloc_zeroed" | "__rust_realloc")
        || C_ENTRIES.contains(&name.strip_prefix("__libc_").unwrap_or(name))
}

/// Whether this is `Vec::push` or the like, whose caller is the one to blame. Debug information may
/// have told that it `is_standard`.
pub fn is_intermediary(name: &str, is_standard: bool) -> bool {
    (is_standard || name.starts_with("operator new") || belongs_to_intermediary(name))
        && !is_launcher(name)
}

pub fn is_launcher(name: &str) -> bool {
    LAUNCHERS.iter().any(|launcher| name.contains(launcher))
}

pub fn is_intermediary_crate(name: &str) -> bool {
    INTERMEDIARIES.contains(&name)
}

fn belongs_to_intermediary(name: &str) -> bool {
    let crates = crates_of(name);
    (name.starts_with('<') || crates[0].is_some())
        && crates.into_iter().flatten().all(is_intermediary_crate)
}

/// Takes `krate::path`, `<Type>::method` or `<Type as Trait>::method`.
pub fn crates_of(name: &str) -> [Option<&str>; 2] {
    let Some(qualified) = name.strip_prefix('<') else {
        return [crate_of(name), None];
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
    [crate_of(of_type), of_trait.and_then(crate_of)]
}

pub fn crate_of(path: &str) -> Option<&str> {
    let (first, _) = path.split_once("::")?;
    (!first.is_empty() && first.chars().all(|c| c.is_alphanumeric() || c == '_')).then_some(first)
}
