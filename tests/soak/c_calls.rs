//! The soak's calls of the `malloc` family.

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../malloc/c.rs"]
mod c;
#[path = "../malloc/script.rs"]
mod script;

use fastrand::Rng;
use nmt::Tag;
use script::{Machine, OPERATION};
use std::os::unix::process::CommandExt;
use std::sync::{LazyLock, Mutex};

/// Each passes from thread to thread with its blocks.
static MACHINES: LazyLock<[Mutex<Machine>; 4]> = LazyLock::new(|| {
    let tag = |index| Tag::named(&format!("soak/c/{index}")).unwrap();
    std::array::from_fn(|index| Mutex::new(Machine::new(&tag(index))))
});

/// glibc keeps the stacks of ended threads, each with a block, which would move the baseline. Only a
/// variable that is set before the start stops that, so the process may start again here.
pub fn prepare() {
    const SETTING: &str = "glibc.pthread.stack_cache_size=0";
    if std::env::var_os("GLIBC_TUNABLES").is_none_or(|it| it != SETTING) {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        panic!("cannot start again: {}", again.env("GLIBC_TUNABLES", SETTING).exec());
    }
    LazyLock::force(&MACHINES);
}

pub fn run(rng: &mut Rng) {
    for _ in 0..20 {
        let mut script = [0; 50 * OPERATION];
        rng.fill(&mut script);
        MACHINES[rng.usize(..MACHINES.len())].lock().unwrap().run(&script);
    }
}

pub fn empty() {
    MACHINES.iter().for_each(|machine| machine.lock().unwrap().empty());
}
