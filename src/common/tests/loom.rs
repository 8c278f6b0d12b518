//! Every interleaving of a blocked wait with the thread that ends it.

use crate::common::waits::{Waiter, Waits, block};
use crate::sync::{Arc, Bell, Instant, Mutex};

#[test]
fn blocked_thread_gets_its_outcome() {
    loom::model(|| {
        let (waits, bell) = (Arc::<Mutex<Waits<(), u32>>>::default(), Arc::<Bell>::default());
        let id = waits.lock().add((), Waiter::Thread(bell.clone()));
        let same = waits.clone();
        let ender = loom::thread::spawn(move || {
            let mut waits = same.lock();
            waits.end(id, 7);
            let ended = waits.take_ended().unwrap();
            drop(waits);
            ended.notify();
        });
        assert_eq!(block(&bell, Instant::NEVER, |_| waits.lock().collect(id)), 7);
        ender.join().unwrap();
    });
}
