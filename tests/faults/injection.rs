//! Making the allocator's system calls fail or wait, in the build that ships.
//!
//! A seccomp filter traps the memory calls that come from this executable's own code, where rustix
//! puts them. The signal handler returns an error, or repeats the call through the C library, whose
//! calls the filter lets pass. It binds only the child that installs it.

use libc::{c_int, c_long, c_void, sock_filter};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicU32};

pub const CALLS: [(c_long, &str); 5] = [
    (libc::SYS_mmap, "mmap"),
    (libc::SYS_munmap, "munmap"),
    (libc::SYS_mremap, "mremap"),
    (libc::SYS_madvise, "madvise"),
    (libc::SYS_mprotect, "mprotect"),
];

/// Which calls fail: of those that are `only`, or of all, `count` in a row after the first `skip`.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub only: Option<c_long>,
    pub skip: u32,
    pub count: u32,
}

static ONLY: AtomicI64 = AtomicI64::new(-1);
static SKIP: AtomicU32 = AtomicU32::new(0);
/// The errno of a call that is made to fail. With zero it reports success, and does nothing.
static ANSWER: AtomicI64 = AtomicI64::new(libc::ENOMEM as i64);
static COUNT: AtomicU32 = AtomicU32::new(0);
static FAILED: [AtomicU32; CALLS.len()] = [const { AtomicU32::new(0) }; CALLS.len()];

/// The call that is to be held open, or one of the two states below.
static HOLD: AtomicI64 = AtomicI64::new(NOT_HOLDING);
const NOT_HOLDING: i64 = -1;
const HOLDING: i64 = -2;

/// Runs `slow` on another thread, and `meanwhile` while its first system call of that kind is held
/// open, before the kernel has seen it.
pub fn while_held<R>(call: c_long, slow: impl FnOnce() + Send, meanwhile: impl FnOnce() -> R) -> R {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            HOLD.store(call, SeqCst);
            slow();
        });
        while HOLD.load(SeqCst) != HOLDING {
            std::thread::yield_now();
        }
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        HOLD.store(NOT_HOLDING, SeqCst);
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub fn answer_with(errno: c_int) {
    ANSWER.store(errno.into(), SeqCst);
}

pub fn begin(plan: Plan) {
    ONLY.store(plan.only.unwrap_or(-1), SeqCst);
    SKIP.store(plan.skip, SeqCst);
    COUNT.store(plan.count, SeqCst);
}

pub fn end() {
    COUNT.store(0, SeqCst);
}

/// How many calls of that kind, or of any, were made to fail.
pub fn failures(only: Option<c_long>) -> u32 {
    let counts = CALLS.iter().zip(&FAILED).filter(|(call, _)| only.is_none_or(|it| it == call.0));
    counts.map(|(_, count)| count.load(SeqCst)).sum()
}

fn fails(call: c_long) -> bool {
    let take = |left: &AtomicU32| left.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1)).is_ok();
    [-1, call].contains(&ONLY.load(SeqCst)) && !take(&SKIP) && take(&COUNT)
}

/// The call's number and arguments, and the register for its result.
#[cfg(target_arch = "x86_64")]
fn registers(context: &mut libc::mcontext_t) -> (c_long, [c_long; 6], &mut i64) {
    use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RSI};
    let all = &mut context.gregs;
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|it| all[it as usize]);
    (all[REG_RAX as usize], arguments, &mut all[REG_RAX as usize])
}

#[cfg(target_arch = "aarch64")]
fn registers(context: &mut libc::mcontext_t) -> (c_long, [c_long; 6], &mut u64) {
    let all = &mut context.regs;
    (all[8] as c_long, std::array::from_fn(|index| all[index] as c_long), &mut all[0])
}

extern "C" fn on_trap(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted thread's context.
    let (call, [a, b, c, d, e, f], result) =
        registers(unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext });
    if HOLD.compare_exchange(call, HOLDING, SeqCst, SeqCst).is_ok() {
        while HOLD.load(SeqCst) == HOLDING {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    let outcome = if fails(call) {
        FAILED[CALLS.iter().position(|it| it.0 == call).unwrap()].fetch_add(1, SeqCst);
        -ANSWER.load(SeqCst)
    } else {
        // SAFETY: it is the call that the interrupted code was making.
        match unsafe { libc::syscall(call, a, b, c, d, e, f) } {
            -1 => -c_long::from(std::io::Error::last_os_error().raw_os_error().unwrap()),
            value => value,
        }
    };
    *result = outcome as _;
}

unsafe extern "C" {
    /// The linker puts these around the executable's code.
    static __executable_start: u8;
    static etext: u8;
}

/// Traps the calls of this thread and of those that it starts, for the rest of the process's life.
pub fn install() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let op = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| op(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let jump = |test, k, yes, no| op(BPF_JMP | test, k, yes, no);
    let halves = |at: *const u8| ((at.addr() >> 32) as u32, at.addr() as u32);
    // A static program holds the C library too. The linker puts it after the standard library, and
    // that after the crates that use it.
    let is_static = cfg!(target_feature = "crt-static");
    let end = if is_static { std::process::id as *const u8 } else { &raw const etext };
    let (start, end) = (halves(&raw const __executable_start), halves(end));
    // Offsets in `seccomp_data`, on a little-endian machine.
    let (number, caller_low, caller_high) = (0, 8, 12);
    // A jump says how many instructions to skip.
    let mut program = [
        load(number),
        jump(BPF_JEQ, CALLS[0].0 as u32, 4, 0),
        jump(BPF_JEQ, CALLS[1].0 as u32, 3, 0),
        jump(BPF_JEQ, CALLS[2].0 as u32, 2, 0),
        jump(BPF_JEQ, CALLS[3].0 as u32, 1, 0),
        jump(BPF_JEQ, CALLS[4].0 as u32, 0, 11),
        // Is the caller at or after the start?
        load(caller_high),
        jump(BPF_JGT, start.0, 3, 0),
        jump(BPF_JEQ, start.0, 0, 8),
        load(caller_low),
        jump(BPF_JGE, start.1, 0, 6),
        // Is it at or before the end?
        load(caller_high),
        jump(BPF_JGT, end.0, 4, 0),
        jump(BPF_JEQ, end.0, 0, 2),
        load(caller_low),
        jump(BPF_JGT, end.1, 1, 0),
        op(BPF_RET, libc::SECCOMP_RET_TRAP, 0, 0),
        op(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: zeroes are a valid `sigaction`, the handler has the signature that `SA_SIGINFO` asks
    // for, and the kernel copies the filter.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_trap as *const () as usize, libc::SA_SIGINFO);
        assert_eq!(libc::sigaction(libc::SIGSYS, &action, std::ptr::null_mut()), 0);
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64), 0);
        let mode = u64::from(libc::SECCOMP_MODE_FILTER);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &filter), 0, "seccomp is refused");
    }
}
