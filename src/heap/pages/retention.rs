//! How much idle memory is kept, and when a heap has grown enough for huge pages. This is policy
//! alone: it makes no system call. docs/memory.md gives the rules as users see them.

const BASE: usize = 16 << 20;
/// What decay leaves.
const FLOOR: usize = 2 << 20;
/// Purging starts this far above the allowance, so that purges are few and large.
const SLACK: usize = 2 << 20;
/// Memory that stays idle for this many epochs goes back.
const LIFETIME: usize = 3;
/// After this many epochs without a purge, needing memory again is no cycle.
const MEMORY: u32 = 10;
/// Runs that will be filled get huge pages once this much has been taken for them.
const WARM_UP: usize = 2 << 20;

/// The most idle bytes that are kept without telling the system that it may take them. A process that
/// falls wholly idle gets no other chance to say so.
pub(super) fn withheld(in_use: usize) -> usize {
    5 * BASE + in_use / 4
}

/// The page heap's totals.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub in_use: usize,
    /// The bytes that are committed and free.
    pub idle: usize,
}

pub(super) struct Retention {
    /// What was needed again soon after it was purged, and so is kept from then on.
    learned: usize,
    recently_purged: usize,
    epochs_since_purge: u32,
    /// The most that has been in use since decay last took anything.
    peak: usize,
    /// The least that has been idle since the start of this epoch, of the one before it, and so on.
    lows: [usize; LIFETIME + 1],
    /// Twice what dense runs have taken lately, less what huge pages have committed beyond that.
    momentum: usize,
}

impl Retention {
    pub(super) const fn new() -> Retention {
        Retention {
            learned: 0,
            recently_purged: 0,
            epochs_since_purge: 0,
            peak: 0,
            lows: [0; LIFETIME + 1],
            momentum: 0,
        }
    }

    pub(super) fn note(&mut self, level: Level) {
        self.peak = self.peak.max(level.in_use);
        self.lows = self.lows.map(|low| low.min(level.idle));
    }

    /// However much was learned, idle memory raises the heap only a little above its peak.
    fn headroom(&self, in_use: usize) -> usize {
        let peak = self.peak.max(in_use);
        BASE + peak / 16 * 3 + (peak - in_use)
    }

    /// The idle bytes that should go now.
    pub(super) fn excess(&self, Level { in_use, idle }: Level) -> usize {
        let allowance = self.headroom(in_use).min(BASE + in_use / 4 + self.learned);
        if idle > allowance { idle - allowance + SLACK } else { 0 }
    }

    /// The idle bytes that should go now even if that splits huge pages.
    pub(super) fn excess_over_peak(&self, Level { in_use, idle }: Level) -> usize {
        idle.saturating_sub(self.headroom(in_use))
    }

    /// Bytes went back because they were in excess.
    pub(super) fn note_purge(&mut self, bytes: usize) {
        self.recently_purged += bytes;
        self.epochs_since_purge = 0;
    }

    /// Bytes had to be committed, since nothing idle would do.
    pub(super) fn note_commit(&mut self, bytes: usize) {
        let again = bytes.min(self.recently_purged);
        self.recently_purged -= again;
        self.learned += again;
    }

    pub(super) fn end_epochs(&mut self, epochs: u32, level: Level) {
        self.epochs_since_purge = self.epochs_since_purge.saturating_add(epochs);
        if self.epochs_since_purge > MEMORY {
            self.recently_purged = 0;
        }
        // Epochs that passed unnoticed are all covered by the latest low.
        for _ in 0..(epochs as usize).min(self.lows.len()) {
            self.lows.copy_within(..LIFETIME, 1);
        }
        self.lows[0] = level.idle;
    }

    /// Whether some memory has been idle for too long.
    pub(super) fn has_expired(&self) -> bool {
        self.lows[LIFETIME] > FLOOR
    }

    /// Bytes went back because they had expired, which leaves the heap at `level`.
    pub(super) fn note_decay(&mut self, bytes: usize, level: Level) {
        self.learned = self.learned.saturating_sub(bytes);
        self.lows = self.lows.map(|low| low.saturating_sub(bytes));
        self.peak = self.peak.min(level.in_use + level.idle);
        self.note_shrinking();
    }

    /// Bytes between survivors went back.
    pub(super) fn note_hole(&mut self, bytes: usize) {
        self.learned = self.learned.saturating_sub(bytes);
        self.note_purge(bytes);
        self.note_shrinking();
    }

    /// What is kept beyond the usual, since it was needed again.
    pub(super) fn learned(&self) -> usize {
        self.learned
    }

    /// The heap is giving memory back, so the next huge page has to be earned anew.
    fn note_shrinking(&mut self) {
        self.momentum = 0;
    }

    /// Whether the next `len` bytes that will be filled have earned huge pages.
    pub(super) fn is_growing(&self, len: usize) -> bool {
        self.momentum + 4 * len >= 2 * WARM_UP
    }

    /// A run of `len` bytes that will be filled was taken, and `fresh` bytes were committed for it.
    /// So huge pages at most triple what a refill among survivors commits.
    pub(super) fn note_dense(&mut self, len: usize, fresh: usize) {
        self.momentum = (self.momentum + 2 * len).saturating_sub(fresh.saturating_sub(len));
        self.momentum = self.momentum.min(4 * WARM_UP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    /// A page heap in which any idle byte serves any run.
    struct Model(Retention, Level);

    impl Model {
        fn new() -> Model {
            Model(Retention::new(), Level { in_use: 0, idle: 0 })
        }

        /// Takes and frees `mib` MiB, and returns how many had to be committed.
        fn spike(&mut self, mib: usize) -> usize {
            let Model(retention, level) = self;
            let fresh = (mib * MIB).saturating_sub(level.idle);
            *level = Level { in_use: mib * MIB, idle: level.idle + fresh - mib * MIB };
            retention.note_commit(fresh);
            retention.note(*level);
            for _ in 0..mib {
                *level = Level { in_use: level.in_use - MIB, idle: level.idle + MIB };
                let excess = retention.excess(*level);
                retention.note_purge(excess);
                level.idle -= excess;
                retention.note(*level);
            }
            fresh / MIB
        }

        fn epoch(&mut self) {
            self.0.end_epochs(1, self.1);
            while self.0.has_expired() {
                self.1.idle -= MIB;
                self.0.note_decay(MIB, self.1);
            }
        }
    }

    #[test]
    fn a_first_spike_goes_back_and_a_repeated_one_stays() {
        let mut heap = Model::new();
        assert_eq!(heap.spike(1000), 1000);
        assert!(heap.1.idle <= BASE);
        heap.spike(1000);
        heap.spike(1000);
        assert_eq!((heap.spike(1000), heap.1.idle), (0, 1000 * MIB));
    }

    #[test]
    fn a_repeated_spike_goes_once_it_has_been_idle_for_three_epochs() {
        let mut heap = Model::new();
        for _ in 0..10 {
            heap.spike(1000);
            heap.epoch();
        }
        (0..2).for_each(|_| heap.epoch());
        assert_eq!(heap.1.idle, 1000 * MIB);
        heap.epoch();
        assert!(heap.1.idle <= FLOOR);
        heap.spike(1000);
        assert!(heap.1.idle <= 2 * BASE, "what was learned is forgotten");
    }

    #[test]
    fn fragments_raise_the_heap_only_a_little_above_its_peak() {
        let mut retention = Retention::new();
        retention.note_purge(5000 * MIB);
        retention.note_commit(5000 * MIB);
        let level = Level { in_use: 1024 * MIB, idle: 1024 * MIB };
        retention.note(level);
        assert_eq!(level.idle - retention.excess_over_peak(level), BASE + 192 * MIB);
    }

    #[test]
    fn huge_pages_commit_at_most_three_times_what_is_taken() {
        let (mut retention, span, mut committed) = (Retention::new(), 64 << 10, 0);
        for _ in 0..10_000 {
            let fresh = if retention.is_growing(span) { 2 * MIB } else { span };
            retention.note_dense(span, fresh);
            committed += fresh;
        }
        assert!((2 * 10_000 * span..=3 * 10_000 * span).contains(&committed), "{committed}");
    }
}
