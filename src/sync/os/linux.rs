//! Linux: its clocks, futexes and thread settings, and the weak symbols of its loader.

use std::sync::OnceLock;

#[cfg(not(loom))]
pub use futex::{futex_wait, futex_wake};

/// Nanoseconds on the monotonic clock.
pub fn precise_time() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// The same clock, as of the kernel's last tick.
pub fn coarse_time() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC_COARSE)
}

fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Sleeps to an absolute time. A relative sleep that is resumed after each signal gains the timer's
/// slack each time, and under frequent signals may never end.
pub fn sleep(nanos: u64) {
    let end = precise_time() + nanos;
    while precise_time() < end {
        let (clock, no_remainder) = (libc::CLOCK_MONOTONIC, std::ptr::null_mut());
        // SAFETY: the time outlives the call.
        unsafe { libc::clock_nanosleep(clock, libc::TIMER_ABSTIME, &timespec(end), no_remainder) };
    }
}

fn timespec(nanos: u64) -> libc::timespec {
    libc::timespec {
        tv_sec: (nanos / 1_000_000_000).try_into().unwrap_or(libc::time_t::MAX),
        tv_nsec: (nanos % 1_000_000_000) as _,
    }
}

/// How many cores the process may use. The main thread is asked, since a worker may be pinned.
pub fn core_count() -> usize {
    // SAFETY: all zeroes is a valid cpu_set_t, and the size passed is its own.
    unsafe {
        let mut allowed = std::mem::zeroed();
        match libc::sched_getaffinity(libc::getpid(), size_of::<libc::cpu_set_t>(), &mut allowed) {
            0 => libc::CPU_COUNT(&allowed) as usize,
            _ => usize::MAX,
        }
    }
}

/// An aligned address that no other live thread has. In a shared library, `pthread_self` and
/// thread-local storage each cost a call.
#[cfg(not(loom))]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the platform's ABI keeps the thread pointer there; pthread_self has no preconditions.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        #[cfg(not(target_arch = "x86_64"))]
        {
            pointer = libc::pthread_self() as usize;
        }
    }
    pointer
}

/// Names this thread for debuggers and `top`. A shorter name is padded with zeroes.
pub fn set_thread_name(name: &[u8; 15]) {
    // SAFETY: Linux reads at most 15 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// The CPU mask and priority that the process had when it loaded Weir.
struct Scheduling {
    cores: Option<libc::cpu_set_t>,
    policy: libc::c_int,
    parameters: libc::sched_param,
    nice: libc::c_int,
}

static AT_LOAD: OnceLock<Scheduling> = OnceLock::new();

/// The loader calls this before `main`, or before `dlopen` returns.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        AT_LOAD.get_or_init(Scheduling::of_main_thread);
        crate::sync::on_load();
    }
    on_load
};

/// A futex has no state outside the kernel, so a new child has nothing to reset.
pub fn reset_in_child() {}

impl Scheduling {
    fn of_main_thread() -> Self {
        // SAFETY: all zeroes is a valid cpu_set_t and sched_param, and each size is its own.
        unsafe {
            let (main, (mut cores, mut parameters)) = (libc::getpid(), std::mem::zeroed());
            let is_known = libc::sched_getaffinity(main, size_of_val(&cores), &mut cores) == 0;
            libc::sched_getparam(main, &mut parameters);
            let nice = libc::getpriority(libc::PRIO_PROCESS, main as libc::id_t);
            let policy = libc::sched_getscheduler(main);
            Self { cores: is_known.then_some(cores), policy, parameters, nice }
        }
    }
}

/// Gives this thread the process's CPU mask and priority, in place of those of the thread that
/// started it, which may be pinned or run in the background. Linux refuses to raise a priority
/// beyond RLIMIT_NICE, and then the thread keeps the one that it has.
pub fn reset_scheduling() {
    let Scheduling { cores, policy, parameters, nice } =
        AT_LOAD.get_or_init(Scheduling::of_main_thread);
    // SAFETY: each pointer is to a live value of the size passed. The id 0 means this thread.
    unsafe {
        if let Some(cores) = cores {
            libc::sched_setaffinity(0, size_of_val(cores), cores);
        }
        libc::setpriority(libc::PRIO_PROCESS, 0, *nice);
        libc::sched_setscheduler(0, *policy, parameters);
    }
}

/// Whether this thread runs in the background: at a lower priority than the process had when it
/// loaded Weir, and than its main thread has now. A thread that it starts may be unable to do better.
pub fn is_in_background() -> bool {
    let weakness = |policy, nice| if policy == libc::SCHED_IDLE { libc::c_int::MAX } else { nice };
    // SAFETY: these calls take no pointer.
    let weakness_of = |thread: libc::pid_t| unsafe {
        let nice = libc::getpriority(libc::PRIO_PROCESS, thread as libc::id_t);
        weakness(libc::sched_getscheduler(thread), nice)
    };
    let (own, at_load) = (weakness_of(0), AT_LOAD.get_or_init(Scheduling::of_main_thread));
    own > weakness(at_load.policy, at_load.nice) && own > weakness_of(std::process::id() as _)
}

#[cfg(not(loom))]
mod futex {
    use std::ptr::{from_ref, null};
    use std::sync::atomic::AtomicU32;

    /// Sleeps if the word is still `seen`, until `deadline` on the monotonic clock at the latest.
    pub fn futex_wait(word: &AtomicU32, seen: u32, deadline: Option<u64>) {
        let time = deadline.map(super::timespec);
        // The bitset form takes an absolute time, so a signal does not stretch the wait.
        call(word, libc::FUTEX_WAIT_BITSET, seen, time.as_ref());
    }

    pub fn futex_wake(word: &AtomicU32, sleepers: u32) {
        call(word, libc::FUTEX_WAKE, sleepers.min(i32::MAX as u32), None);
    }

    fn call(word: &AtomicU32, operation: i32, value: u32, time: Option<&libc::timespec>) {
        // SAFETY: the word and the time outlive the call, and the kernel only reads them.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                word.as_ptr(),
                operation | libc::FUTEX_PRIVATE_FLAG,
                value,
                time.map_or(null(), from_ref),
                null::<u32>(),
                libc::FUTEX_BITSET_MATCH_ANY,
            );
        }
    }
}

// Stable Rust cannot declare a weak symbol, but the assembler can.
std::arch::global_asm!(
    ".weak __tsan_acquire",
    ".weak __tsan_release",
    ".pushsection .data.rel.ro.weir_tsan_hooks, \"aw\"",
    ".balign 8",
    ".globl __weir_tsan_hooks",
    ".hidden __weir_tsan_hooks",
    "__weir_tsan_hooks:",
    ".dc.a __tsan_acquire",
    ".dc.a __tsan_release",
    ".popsection",
);

unsafe extern "C" {
    // Written once by the loader, before any code runs.
    #[link_name = "__weir_tsan_hooks"]
    pub safe static TSAN_HOOKS: super::TsanHooks;
}
