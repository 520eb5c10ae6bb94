//! Says which files' names are missing, and what to do about it.

use std::collections::BTreeSet;

use nmt_model::profile::Samples;
use nmt_model::profile::symbols::{Found, Symbols};

/// More files than this are not listed for one profile.
const MAX_FILES: usize = 8;

/// A file counts only if a site's function is in it, so the outer frames of a stripped C library do not.
pub(super) fn names(samples: &Samples, symbols: &Symbols) -> Vec<String> {
    let lacking = samples.sites.iter().filter_map(|site| symbols.lacks_name(&site.stack));
    let explain = |index: usize| {
        let mapping = &symbols.mappings[index];
        let (path, id) = (mapping.path.display(), &mapping.build_id);
        let cause = match symbols.found[index] {
            Found::Names => return None,
            Found::Stripped => "it is stripped",
            Found::NoFile => "the file is gone, unreadable or of another build",
        };
        Some(if id.is_empty() {
            format!(
                "no names for {path}: {cause}, and it has no build id by which to match another file. \
                 Link it with -Wl,--build-id (for Rust, -C link-arg=-Wl,--build-id)."
            )
        } else {
            format!(
                "no names for {path} (build id {id}): {cause}. Give --symbols an unstripped copy or a \
                 debug file with that build id, which `readelf --notes` shows."
            )
        })
    };
    BTreeSet::from_iter(lacking).into_iter().filter_map(explain).take(MAX_FILES).collect()
}
