//! Keeps one of nmt's threads in step with the program's. Linux tells no thread of another's
//! changes, so each looks for itself.

#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::time::Duration;

use nmt_system::held::Held;
use rustix::thread::{self, CapabilitySet};

use super::super::{TICK, patiently};
use super::standing::{Privileges, Standing};
use crate::os;

pub(super) enum Verdict {
    Stay,
    /// The program's threads have all ended, so the process ends once nmt's have.
    Orphaned,
    /// The program has given up something that this thread cannot: it has added a seccomp filter, or
    /// left root behind the C library's back.
    Outranks,
}

#[derive(Default)]
pub(super) struct Follower {
    due: Duration,
    /// What this thread had when it last looked, or would have had if the kernel had let it follow.
    own: Option<Privileges>,
}

impl Follower {
    /// It looks about once a [`TICK`], and mostly reads one small file.
    pub fn look(&mut self) -> Verdict {
        let now = os::coarse_time();
        if now < self.due {
            return Verdict::Stay;
        }
        self.due = now + TICK * 3 / 4;
        match self.compare() {
            Ok(verdict) => verdict,
            Err(error) if error.kind() == io::ErrorKind::NotFound => follow_without_proc(),
            Err(_) => Verdict::Stay,
        }
    }

    fn compare(&mut self) -> io::Result<Verdict> {
        let main = Standing::read(Path::new("/proc/self/status"))?;
        let own = self.own.map_or_else(|| Standing::own().map(|it| it.privileges), Ok)?;
        self.own = Some(own);
        if !main.has_ended && main.privileges.covers(own) {
            return Ok(Verdict::Stay);
        }
        let Some(program) = patiently(|| of_the_program(own))? else {
            return Ok(Verdict::Orphaned);
        };
        // This is read last, since a change for all threads reaches the program's own one last.
        let own = Standing::own()?.privileges;
        if program.filters > own.filters || own.is_root && !program.is_root {
            return Ok(Verdict::Outranks);
        }
        if !program.covers(own) {
            descend(own, program);
        }
        self.own = Some(Privileges {
            permitted: own.permitted & program.permitted,
            inheritable: own.inheritable & program.inheritable,
            ambient: own.ambient & program.ambient,
            bounding: own.bounding & program.bounding,
            may_gain: own.may_gain & program.may_gain,
            ..own
        });
        Ok(Verdict::Stay)
    }
}

/// What any of the program's threads may do, as far as it matters to `own`. `None` if it has none.
fn of_the_program(own: Privileges) -> io::Result<Option<Privileges>> {
    let (mut program, mut seen) = (None::<Privileges>, 0);
    for id in Held::numbers_in(Path::new("/proc/self/task"))? {
        let Ok(it) = Standing::read(format!("/proc/self/task/{id}/status").as_ref()) else {
            continue;
        };
        seen += 1;
        if !it.has_ended && !it.is_nmts {
            program = Some(program.map_or(it.privileges, |rest| rest.or(it.privileges)));
        }
        if program.is_some_and(|program| program.covers(own)) {
            return Ok(program);
        }
    }
    // A listing can miss a thread while others come and go.
    if seen != Standing::own()?.threads {
        return Err(io::ErrorKind::Interrupted.into());
    }
    Ok(program)
}

/// Gives up what `program` lacks. A step that the kernel refuses leaves nothing else to try.
fn descend(own: Privileges, program: Privileges) {
    let each = |set: u64| {
        (0..64)
            .map(|bit| 1 << bit)
            .filter(move |it| set & it != 0)
            .map(CapabilitySet::from_bits_retain)
    };
    // This takes a capability, so it comes first. The set only limits what an `exec` can gain.
    let is_bounded = each(own.bounding & !program.bounding)
        .all(|it| thread::remove_capability_from_bounding_set(it).is_ok());
    if own.may_gain && !(program.may_gain && is_bounded) {
        _ = thread::set_no_new_privs(true);
    }
    each(own.ambient & !program.ambient)
        .for_each(|it| _ = thread::configure_capability_in_ambient_set(it, false));
    keep_only(program.permitted, program.inheritable);
}

/// A capability that is only lowered can be raised again, so the program has not given it up.
fn keep_only(permitted: u64, inheritable: u64) {
    let Ok(before) = thread::capabilities(None) else { return };
    let mut sets = before;
    sets.permitted &= CapabilitySet::from_bits_retain(permitted);
    sets.inheritable &= CapabilitySet::from_bits_retain(inheritable);
    sets.effective &= sets.permitted;
    if sets != before {
        _ = thread::set_capabilities(None, sets);
    }
}

/// After a `chroot`, the kernel still tells the main thread's capabilities, and whether it has ended.
fn follow_without_proc() -> Verdict {
    let main = rustix::process::getpid();
    let (mut list, mut len) = (0_usize, 0_usize);
    // SAFETY: the kernel writes one word to each of the two locals.
    let status = unsafe {
        libc::syscall(libc::SYS_get_robust_list, main.as_raw_pid(), &raw mut list, &raw mut len)
    };
    // glibc gives each thread such a list. Other threads may be left, but leaving harms none of them.
    if cfg!(target_env = "gnu") && status == 0 && list == 0 {
        return Verdict::Orphaned;
    }
    if let Ok(sets) = thread::capabilities(Some(main)) {
        keep_only(sets.permitted.bits(), sets.inheritable.bits());
    }
    Verdict::Stay
}
