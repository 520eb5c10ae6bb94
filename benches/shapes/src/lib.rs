//! The shapes in which services use memory: spikes with survivors, parked threads, large buffers.
//!
//! A kind of shape is a function with parameters, and `catalog` lists the values that are run.

mod blocks;
mod buffers;
mod catalog;
mod forks;
mod probe;
mod scaling;
mod spikes;
mod system;
mod threads;

use std::process::ExitCode;

/// What a shape needs of the global allocator.
pub trait Allocator: 'static {
    /// A handle on a tag.
    type Tag: Send + Sync;

    /// The lasting tag with this number.
    fn lasting(number: usize) -> Self::Tag;

    /// A new tag, which closes when it is dropped.
    fn transient() -> Self::Tag;

    /// Runs `work` under `tag`.
    fn scope<R>(tag: &Self::Tag, work: impl FnOnce() -> R) -> R;

    /// Gives back all the memory that it can.
    fn trim();

    /// Starts the heap profiler, if it has one.
    fn start_sampling() {}
}

/// An allocator that has no tags.
pub trait Peer: 'static {
    /// Gives back all the memory that it can.
    fn trim();
}

impl<P: Peer> Allocator for P {
    type Tag = ();

    fn lasting(_number: usize) {}

    fn transient() {}

    fn scope<R>((): &(), work: impl FnOnce() -> R) -> R {
        work()
    }

    fn trim() {
        <P as Peer>::trim();
    }
}

/// Runs the shape that the argument names and prints its figures, or with none lists the shapes.
pub fn main<A: Allocator>() -> ExitCode {
    let catalog = catalog::all::<A>();
    let Some(wanted) = std::env::args().nth(1) else {
        for (name, about, _) in catalog {
            println!("{name}\t{about}");
        }
        return ExitCode::SUCCESS;
    };
    let Some(&(.., run)) = catalog.iter().find(|(name, ..)| *name == wanted) else {
        eprintln!("no shape is called {wanted:?}; run without arguments for the list");
        return ExitCode::FAILURE;
    };
    run();
    ExitCode::SUCCESS
}
