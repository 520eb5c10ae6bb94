//! The formats in which a profile leaves the process.

pub mod folded;
pub mod pprof;
pub mod proto;

use super::Samples;

impl Samples {
    /// The profile of the high-water mark, with the sites that had a part in it. What they have
    /// allocated in all is still as of now.
    pub fn into_peak(mut self) -> Samples {
        self.sites.retain(|site| site.at_peak.bytes > 0);
        for site in &mut self.sites {
            (site.live, site.generations) = (site.at_peak, Vec::new());
        }
        self
    }
}
