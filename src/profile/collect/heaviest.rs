//! Finds the sites that hold the most, without allocating: for a process's last moments.

use nmt_model::profile::gather::OTHER_TAGS;
use nmt_model::profile::stored::{Log, SiteRef};
use nmt_model::profile::{Estimate, Pc, Sampling, SiteView};

use super::store::{self, BATCH, STORE, Site, has_started};
use super::unwind::MAX_DEPTH;
use crate::Tag;
use crate::tracker::tags::Node;

/// How many sites are chosen for what they hold within a subtree, in all, and at the peak.
pub(super) const CHOSEN: [usize; 3] = [24, 24, 8];

/// The node whose sites a tag's blocks belong to.
pub(super) fn lasting(node: &'static Node) -> &'static Node {
    node.lineage().find(|node| !node.id().is_transient()).unwrap_or(node)
}

/// The heaviest sites so far, heaviest first.
pub(super) struct Ranking([(u64, SiteRef); CHOSEN[0]]);

impl Ranking {
    pub(super) fn by(weight: &dyn Fn(&Site, &Log) -> u64) -> Ranking {
        let mut ranking = Ranking([(0, SiteRef(0)); CHOSEN[0]]);
        let extent = STORE.lock().sites.extent();
        for first in (0..extent).step_by(BATCH) {
            let store = STORE.lock();
            for index in (first..extent).take(BATCH) {
                let weight = store.sites.get(index).map_or(0, |site| weight(site, &store.log));
                let place = ranking.0.partition_point(|(other, _)| *other >= weight);
                if let Some(lighter) = ranking.0.get_mut(place..).filter(|it| !it.is_empty()) {
                    lighter.rotate_right(1);
                    lighter[0] = (weight, SiteRef(index));
                }
            }
        }
        ranking
    }

    /// By what they hold under the lasting tag `top`.
    pub(super) fn within(top: &'static Node) -> Ranking {
        Ranking::by(&|site, _| {
            let counts = site.live.bytes > 0 && top.contains(Tag::of(site.tag).node());
            if counts { site.live.bytes } else { 0 }
        })
    }

    /// Each site with its weight.
    pub(super) fn entries(&self) -> impl Iterator<Item = (u64, SiteRef)> {
        self.0.iter().copied().take_while(|(weight, _)| *weight > 0)
    }
}

/// Shows a copy of a site to `visit`, which runs under no lock.
pub(super) fn view(site: SiteRef, visit: &mut dyn FnMut(&SiteView)) {
    let (store, mut buffer) = (STORE.lock(), [Pc::default(); MAX_DEPTH]);
    let Some(&site) = store.sites.get(site.0) else { return };
    let depth =
        buffer.iter_mut().zip(store.stacks.frames(site.stack)).map(|(to, pc)| *to = pc).count();
    let (thread, at_peak) = (store.threads.name(site.thread), site.live_at_peak(&store.log));
    drop(store);
    visit(&SiteView {
        stack: &buffer[..depth],
        generated: &|pc| STORE.lock().stacks.generated_name(pc.as_generated()?),
        tag: Tag::of(site.tag).name(),
        thread: thread.as_str(),
        allocated: site.allocated,
        live: site.live,
        at_peak,
        generations: &[],
    });
}

/// How the profile was sampled, and the most bytes that its samples have stood for.
pub(crate) fn progress() -> Option<(Sampling, u64)> {
    let store = has_started().then(|| STORE.lock())?;
    Some((store.log.sampling(store::now()), store.peak_bytes))
}

/// Shows the sites of a brief profile to `keep`, the heaviest under `within` first. Those that it
/// does not keep are summed up with all the others, in a last one.
pub(crate) fn brief(within: &'static Node, keep: &mut dyn FnMut(&SiteView, bool) -> bool) {
    let rankings = [
        Ranking::within(lasting(within)),
        Ranking::by(&|site, _| site.live.bytes),
        Ranking::by(&|site, log| site.live_at_peak(log).bytes),
    ];
    let chosen = || {
        rankings.iter().zip(CHOSEN).flat_map(|(it, count)| it.entries().take(count)).map(|it| it.1)
    };
    let (mut live, mut at_peak) = (0u64, 0u64);
    for (position, site) in chosen().enumerate() {
        if chosen().take(position).all(|earlier| earlier != site) {
            view(site, &mut |site| {
                if keep(site, false) {
                    (live, at_peak) = (live + site.live.bytes, at_peak + site.at_peak.bytes);
                }
            });
        }
    }
    let (all_live, all_at_peak) = {
        let store = STORE.lock();
        (store.live.bytes, store.peak_bytes)
    };
    let rest = |all: u64, kept| Estimate { bytes: all.saturating_sub(kept), ..Estimate::ZERO };
    let site = SiteView {
        stack: &[Pc::NO_ROOM],
        generated: &|_| None,
        tag: OTHER_TAGS,
        thread: "",
        allocated: Estimate::ZERO,
        live: rest(all_live, live),
        at_peak: rest(all_at_peak, at_peak),
        generations: &[],
    };
    keep(&site, true);
}
