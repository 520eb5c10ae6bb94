//! What a fork costs, at once and in the pages that are copied later.

use cpu_time::ThreadTime;
use workloads::block::Block;
use workloads::figure::{at_most, median};
use workloads::process::private_bytes;

use crate::blocks::{Sizes, seeded};
use crate::probe::{DECAY, mib, millis, work_lightly};
use crate::system;

/// The process that works after a fork, while the other sleeps.
#[derive(Clone, Copy)]
pub enum Server {
    Parent,
    Child,
}

/// One block in `one_in` is freed before the fork, and the light work after it writes to none of the rest.
pub fn copied(bytes: usize, sizes: Sizes, one_in: usize, server: Server) {
    let mut rng = seeded();
    let mut blocks = sizes.fill(bytes, &mut rng);
    blocks.iter_mut().filter(|_| rng.usize(..one_in) == 0).for_each(|it| *it = Block::default());
    let serve = || {
        work_lightly(|elapsed| elapsed >= DECAY);
        at_most("copied in 10 s of light work", mib(private_bytes()), "MiB", 8.0);
    };
    match server {
        Server::Parent => system::fork(serve, || {}),
        Server::Child => system::fork(|| {}, serve),
    }
}

/// The CPU time, in both processes, of a fork whose child exits at once.
pub fn fork_time() {
    let sample = |_| {
        let (start, children) = (ThreadTime::now(), system::children_time());
        system::fork(|| {}, || {});
        millis(start.elapsed() + system::children_time() - children)
    };
    at_most("CPU time of a fork", median((0..21).map(sample).collect()), "ms", 5.0);
}
