//! A list that runs through its elements, from which any of them leaves in O(1).

use super::zeroable::zeroable;
use crate::os::Link;

/// An element's place in a [`List`]. It is in at most one at a time.
pub(crate) struct Neighbours<T: 'static> {
    next: Link<T>,
    previous: Link<T>,
}

zeroable!(Neighbours<T: Sync> { next, previous });

impl<T> Neighbours<T> {
    pub(crate) const NEXT_OFFSET: usize = memoffset::offset_of!(Self, next);

    pub(crate) const fn new() -> Self {
        Neighbours { next: Link::none(), previous: Link::none() }
    }

    pub(crate) fn next(&self) -> Option<&'static T> {
        self.next.get()
    }
}

pub(crate) trait Listed: Sized + 'static {
    fn neighbours(&self) -> &Neighbours<Self>;
}

/// The newest element comes first. Its owner says which lock covers it.
#[repr(transparent)]
pub(crate) struct List<T: 'static>(Link<T>);

zeroable!(List<T: Sync> { 0 });

impl<T: Listed> List<T> {
    pub(crate) const fn new() -> Self {
        List(Link::none())
    }

    pub(crate) fn first(&self) -> Option<&'static T> {
        self.0.get()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        std::iter::successors(self.first(), |element| element.neighbours().next())
    }

    pub(crate) fn push(&self, element: &'static T) {
        self.first().inspect(|first| first.neighbours().previous.set(Some(element)));
        element.neighbours().previous.set(None);
        self.0.push(element, |element| &element.neighbours().next);
    }

    /// Takes out an element that is in this list.
    pub(crate) fn remove(&self, element: &T) {
        let (previous, next) = (element.neighbours().previous.get(), element.neighbours().next());
        previous.map_or(&self.0, |it| &it.neighbours().next).set(next);
        next.inspect(|next| next.neighbours().previous.set(previous));
    }

    pub(crate) fn pop(&self) -> Option<&'static T> {
        self.first().inspect(|first| self.remove(first))
    }
}
