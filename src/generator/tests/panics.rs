//! A panic under the lock closes the generator. It strands no caller, and loses no sequence.

use std::thread;

use super::{next, run, submit, tiny};
use crate::error::Status;
use crate::sync::{Timeout, arm_fail_point};

const BUG: Option<Status> = Some(Status::InternalError);

#[test]
fn every_accepted_sequence_is_dropped_once_the_last_step_is_back() {
    let (generator, heard) = tiny();
    let ticket = submit(&generator, 1, Timeout::NO_WAIT).unwrap();
    let step = next(&generator, Timeout::NO_WAIT).unwrap();
    submit(&generator, 2, Timeout::NO_WAIT).unwrap();
    let same = generator.clone();
    let blocked = thread::spawn(move || submit(&same, 3, Timeout::FOREVER));
    while generator.figures().unwrap().1 == 0 {
        thread::yield_now();
    }
    arm_fail_point("a generator settles");
    generator.set_paused(ticket, true).unwrap();
    assert_eq!(blocked.join().unwrap().err().map(|it| it.status), BUG);
    assert!(heard.drops.lock().is_empty());
    assert_eq!(run(step).err().map(|it| it.status), BUG);
    assert_eq!(*heard.drops.lock(), [(1, BUG), (2, BUG)]);
    assert_eq!(next(&generator, Timeout::FOREVER).err().map(|it| it.status), BUG);
    generator.destroy();
    assert_eq!(heard.drops.lock().len(), 2);
}

#[test]
fn submit_that_panics_before_its_sequence_is_accepted_leaves_it_with_the_caller() {
    let (generator, heard) = tiny();
    arm_fail_point("a generator settles");
    assert_eq!(submit(&generator, 1, Timeout::FOREVER).err().map(|it| it.status), BUG);
    assert!(heard.drops.lock().is_empty());
}
