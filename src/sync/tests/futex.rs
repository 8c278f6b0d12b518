use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::sync::os::{futex_wait, futex_wake, precise_time};

/// There are more words than the portable table has places, so some must share one.
#[test]
fn one_wake_up_reaches_the_sleeper_on_its_own_word() {
    let words = [const { AtomicU32::new(0) }; 300];
    thread::scope(|scope| {
        let sleepers = words.each_ref().map(|word| {
            scope.spawn(|| {
                while word.load(Relaxed) == 0 {
                    futex_wait(word, 0, None);
                }
            })
        });
        // The latest sleeper is the last that a shared queue would wake.
        for (word, sleeper) in words.iter().zip(sleepers).rev() {
            word.store(1, Relaxed);
            futex_wake(word, 1);
            sleeper.join().unwrap();
        }
    });
}

#[test]
fn a_wait_ends_at_its_deadline_or_if_the_word_has_changed() {
    let (word, deadline) = (AtomicU32::new(1), precise_time() + 2_000_000);
    futex_wait(&word, 0, None);
    futex_wait(&word, 1, Some(0));
    let mut waits = 0;
    while precise_time() < deadline {
        futex_wait(&word, 1, Some(deadline));
        waits += 1;
    }
    assert!(waits < 100, "the wait did not sleep");
}
