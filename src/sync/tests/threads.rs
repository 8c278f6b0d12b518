use std::thread;

#[test]
fn sleep_ends_under_signals_that_come_faster_than_the_timers_slack() {
    extern "C" fn ignore(_: libc::c_int) {}
    // SAFETY: the handler does nothing, and no other test uses this signal.
    unsafe { libc::signal(libc::SIGURG, ignore as *const () as libc::sighandler_t) };
    let sleeper = thread::spawn(|| {
        // SAFETY: it sets only this thread's slack, in nanoseconds.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 10_000_000_000_u64) };
        crate::sync::os::sleep(20_000_000);
    });
    while !sleeper.is_finished() {
        let thread = std::os::unix::thread::JoinHandleExt::as_pthread_t(&sleeper);
        // SAFETY: the thread has not been joined.
        unsafe { libc::pthread_kill(thread, libc::SIGURG) };
        // Without a pause, the sleeper may never get out of its handler under an emulator.
        thread::sleep(std::time::Duration::from_micros(200));
    }
}

#[test]
#[cfg(not(weir_portable))]
fn own_thread_does_not_take_the_cpu_mask_or_policy_of_the_one_that_starts_it() {
    fn settings() -> (i32, i32) {
        // SAFETY: all zeroes is a valid cpu_set_t, and the size passed is its own.
        unsafe {
            let mut cores = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
            (libc::CPU_COUNT(&cores), libc::sched_getscheduler(0))
        }
    }
    let (usual, (sender, seen)) = (settings(), std::sync::mpsc::channel());
    thread::spawn(move || {
        // SAFETY: as above. Both calls change only this thread.
        unsafe {
            let mut one = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
            libc::sched_setaffinity(0, size_of_val(&one), &one);
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
        crate::sync::spawn("test", move || sender.send(settings()).unwrap()).unwrap();
    });
    assert_eq!(seen.recv().unwrap(), usual);
}
