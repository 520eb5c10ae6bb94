//! The roles of a span in its heap, and when it is due for another. This is policy alone.

/// Which of its heap's lists a span is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Its heap allocates from it.
    Current,
    /// It has room, or may have.
    Partial,
    /// Less than an eighth of it is free.
    Full,
    /// It is empty, and kept by a heap that cycles through spans.
    Spare,
    /// It has room, and its free pages have gone back to the system.
    Purged,
    /// It is in no list, and the thread that took it out will put it in one.
    InTransit,
}

impl Role {
    pub(crate) const ALL: [Role; 6] =
        [Role::Current, Role::Partial, Role::Full, Role::Spare, Role::Purged, Role::InTransit];

    /// A span that takes this role with `in_use` of its `capacity` blocks in use is due once no more
    /// than this many are.
    pub(super) fn due_at(self, capacity: usize, in_use: usize) -> Option<usize> {
        match self {
            Role::Partial => Some(0),
            // Moving the span at its first free block would move it back and forth all the time.
            Role::Full => Some(capacity - capacity.div_ceil(8)),
            // Purging walks every free block, so it waits until there is something to gain.
            Role::Purged => Some(in_use * 3 / 4),
            Role::Current | Role::Spare | Role::InTransit => None,
        }
    }

    /// The role that a due span takes next, or `None` if it is empty.
    pub(crate) fn when_due(self) -> Option<Role> {
        matches!(self, Role::Full | Role::Purged).then_some(Role::Partial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frees a span's blocks one by one, and returns the roles that it takes, with the blocks in use.
    fn life(mut role: Role, capacity: usize, in_use: usize) -> Vec<(Option<Role>, usize)> {
        let (mut due_at, mut steps) = (role.due_at(capacity, in_use), Vec::new());
        for in_use in (0..in_use).rev() {
            while due_at.is_some_and(|most| in_use <= most) {
                steps.push((role.when_due(), in_use));
                let Some(next) = role.when_due() else { return steps };
                (role, due_at) = (next, next.due_at(capacity, in_use));
            }
        }
        steps
    }

    #[test]
    fn a_full_span_has_room_when_an_eighth_is_free_and_ends_when_all_is() {
        assert_eq!(life(Role::Full, 64, 64), [(Some(Role::Partial), 56), (None, 0)]);
        assert_eq!(life(Role::Full, 3, 3), [(Some(Role::Partial), 2), (None, 0)]);
    }

    #[test]
    fn a_purged_span_is_looked_at_again_when_a_quarter_of_its_survivors_have_gone() {
        assert_eq!(life(Role::Purged, 64, 20), [(Some(Role::Partial), 15), (None, 0)]);
        assert_eq!(life(Role::Purged, 64, 1), [(Some(Role::Partial), 0), (None, 0)]);
    }

    #[test]
    fn no_free_moves_a_span_that_a_thread_is_working_on() {
        assert!(life(Role::Current, 64, 64).is_empty() && life(Role::InTransit, 64, 64).is_empty());
    }
}
