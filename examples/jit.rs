//! A toy compiler that emits machine code into a `Region`, runs it, moves it and runs it again.
//!
//! A sampler thread interrupts the running thread for its program counter, and names that from
//! the events that it received alone. A perf map gives the same names to perf:
//!
//! ```sh
//! cargo build --example jit
//! perf record -e cpu-clock target/debug/examples/jit && perf report --stdio
//! ```

fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    return compiler::run();
    #[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
    Err("this example needs Linux on x86-64 or AArch64".into())
}

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod compiler {
    use std::error::Error;

    use nmt::Tag;
    use nmt::code::{self, Kind, PerfMap};
    use nmt::vm::{Protection, Region, page_size};

    use crate::sampler::Sampler;

    static CODE: Tag = Tag::new("jit/code");

    /// Each function's name, and the turns of its loop.
    const PROGRAM: [(&str, u16); 2] = [("jit_long_loop", 60_000), ("jit_short_loop", 20_000)];
    /// The room for each function in a page.
    const SLOT: usize = 64;
    const TICKS_PER_PHASE: usize = 300;

    pub fn run() -> Result<(), Box<dyn Error>> {
        let perf_map = PerfMap::start()?;
        let page = page_size();
        let mut region = Region::reserve(2 * page, &CODE)?;
        let base = region.as_ptr().addr();
        let functions = PROGRAM.map(|(_, turns)| countdown(turns));

        install(&region, 0, &functions)?;
        for (slot, (name, _)) in PROGRAM.iter().enumerate() {
            code::add(base + slot * SLOT, functions[slot].len(), name, Kind::Function)?;
        }
        // It starts late on purpose, and learns of the functions from the replay.
        let sampler = Sampler::start()?;
        profile("before the move", &region, 0, &sampler);

        install(&region, page, &functions)?;
        for slot in 0..PROGRAM.len() {
            code::relocate(base + slot * SLOT, base + page + slot * SLOT)?;
        }
        region.uncommit(0..page)?;
        profile("after the move", &region, page, &sampler);

        sampler.stop();
        perf_map.flush()?;
        println!("perf map: {}", perf_map.path().display());
        Ok(())
    }

    /// Runs the functions in the page at `offset` for a number of ticks, and prints who had them.
    fn profile(title: &str, region: &Region, offset: usize, sampler: &Sampler) {
        while sampler.count() < TICKS_PER_PHASE {
            for slot in 0..PROGRAM.len() {
                let entry = region.as_ptr().wrapping_add(offset + slot * SLOT);
                // SAFETY: `install` put a whole function there, which takes and returns nothing.
                let function = unsafe { std::mem::transmute::<*mut u8, extern "C" fn()>(entry) };
                function();
            }
        }
        println!("{title}, at {:p}:", region.as_ptr().wrapping_add(offset));
        for (name, ticks) in sampler.take() {
            println!("{ticks:6}  {name}");
        }
    }

    /// Writes `functions` to the page at `offset`, which is never writable and executable at once.
    fn install(region: &Region, offset: usize, functions: &[Vec<u8>]) -> Result<(), nmt::Error> {
        let page = offset..offset + page_size();
        region.commit(page.clone())?;
        for (slot, bytes) in functions.iter().enumerate() {
            let place = region.as_ptr().wrapping_add(offset + slot * SLOT);
            // SAFETY: each slot is within the page that was just committed, and holds its function.
            unsafe { place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        // When a page first becomes executable, Linux brings the instruction cache up to date.
        region.protect(page, Protection::ReadExecute)
    }

    /// `mov ecx, turns; again: dec ecx; jnz again; ret`
    #[cfg(target_arch = "x86_64")]
    fn countdown(turns: u16) -> Vec<u8> {
        [&[0xb9][..], &u32::from(turns).to_le_bytes(), &[0xff, 0xc9, 0x75, 0xfc, 0xc3]].concat()
    }

    /// `mov w0, turns; again: subs w0, w0, 1; b.ne again; ret`
    #[cfg(target_arch = "aarch64")]
    fn countdown(turns: u16) -> Vec<u8> {
        let words = [0x5280_0000 | u32::from(turns) << 5, 0x7100_0400, 0x54ff_ffe1, 0xd65f_03c0];
        words.map(u32::to_le_bytes).concat()
    }
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod sampler {
    use std::collections::BTreeMap;
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
    use std::sync::{Arc, Mutex, mpsc};
    use std::thread::{self, JoinHandle};
    use std::time::Duration;

    use nmt::events::{self, EventKind, Filter, Topic};

    const INTERVAL: Duration = Duration::from_millis(1);

    /// Where the signal handler leaves the program counter, or zero. It is all that the two threads
    /// exchange, so it needs no ordering.
    static PC: AtomicUsize = AtomicUsize::new(0);
    /// Publishes nothing else either.
    static STOP: AtomicBool = AtomicBool::new(false);

    /// Ticks by function.
    type Ticks = BTreeMap<Arc<str>, usize>;

    pub struct Sampler {
        ticks: Arc<Mutex<Ticks>>,
        thread: JoinHandle<()>,
    }

    impl Sampler {
        /// Starts sampling the calling thread.
        pub fn start() -> Result<Sampler, nmt::Error> {
            let (sender, events) = mpsc::channel();
            let filter = Filter::all().topics(Topic::CODE).with_existing();
            let subscription =
                events::subscribe(filter, move |event| drop(sender.send(event.kind.clone())))?;
            let target = catch_signal();
            let ticks = Arc::new(Mutex::new(Ticks::new()));
            let shared = Arc::clone(&ticks);
            let thread = thread::spawn(move || {
                let mut map = CodeMap::default();
                while !STOP.load(Ordering::Relaxed) {
                    thread::sleep(INTERVAL);
                    let pc = interrupt(target);
                    // The code may have moved since the sample, and then the older map is right.
                    // Or it may have arrived just before, and then the newer one is.
                    let earlier = map.name(pc);
                    subscription.flush();
                    events.try_iter().for_each(|event| map.apply(event));
                    let name = map.name(pc).or(earlier).unwrap_or_else(|| "(not generated)".into());
                    *shared.lock().unwrap().entry(name).or_default() += 1;
                }
            });
            Ok(Sampler { ticks, thread })
        }

        pub fn count(&self) -> usize {
            self.ticks.lock().unwrap().values().sum()
        }

        /// Returns the ticks so far, and starts again from none.
        pub fn take(&self) -> Ticks {
            std::mem::take(&mut self.ticks.lock().unwrap())
        }

        pub fn stop(self) {
            STOP.store(true, Ordering::Relaxed);
            self.thread.join().unwrap();
        }
    }

    /// The length and name of the code at each start.
    #[derive(Default)]
    struct CodeMap(BTreeMap<usize, (usize, Arc<str>)>);

    impl CodeMap {
        fn apply(&mut self, event: EventKind) {
            match event {
                EventKind::CodeAdded { start, len, name, .. } => {
                    drop(self.0.insert(start, (len, name)))
                }
                EventKind::CodeMoved { from, to, .. } => {
                    let moved = self.0.remove(&from);
                    self.0.extend(moved.map(|code| (to, code)));
                }
                EventKind::CodeRemoved { start, .. } => drop(self.0.remove(&start)),
                EventKind::Lost { .. } => self.0.clear(),
                _ => {}
            }
        }

        fn name(&self, pc: usize) -> Option<Arc<str>> {
            let (start, (len, name)) = self.0.range(..=pc).next_back()?;
            (pc - start < *len).then(|| Arc::clone(name))
        }
    }

    /// Installs the signal handler, and returns the calling thread's id.
    fn catch_signal() -> libc::pid_t {
        extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
            // SAFETY: with `SA_SIGINFO`, the kernel passes the interrupted context.
            let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext };
            #[cfg(target_arch = "x86_64")]
            let pc = registers.gregs[libc::REG_RIP as usize];
            #[cfg(target_arch = "aarch64")]
            let pc = registers.pc;
            PC.store(pc as usize, Ordering::Relaxed);
        }

        // SAFETY: zeroes are a valid `sigaction`, and the handler only stores to an atomic.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(libc::SIGPROF, &action, std::ptr::null_mut());
            libc::gettid()
        }
    }

    fn interrupt(thread: libc::pid_t) -> usize {
        // SAFETY: the signal goes to a thread of this process, which handles it.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, libc::SIGPROF) };
        loop {
            match PC.swap(0, Ordering::Relaxed) {
                0 => thread::sleep(INTERVAL / 10),
                pc => return pc,
            }
        }
    }
}
