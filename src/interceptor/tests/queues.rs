//! The mailbox and the run queue under random histories.

use std::collections::VecDeque;

use crate::error::Status;
use crate::interceptor::policy::mailbox::{BATCH, Mailbox, Schedule};
use crate::interceptor::policy::run_queue::RunQueue;
use crate::interceptor::{Kind, Message, NO_ID};

/// Turns end after any number of messages, and put the rest back.
#[test]
fn mailbox_keeps_order_and_bound_however_turns_are_cut_short() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let capacity = [1, 3, 255, 300][random.usize(..4)];
        let (mut mailbox, mut batch) =
            (Mailbox::<()>::new(capacity as u32, 0, false), VecDeque::<Message<()>>::new());
        let (mut sent, mut handled, mut is_queued, mut is_running) = (0, 0, false, false);
        mailbox.open(u64::MAX);
        for _ in 0..300 {
            for _ in 0..random.usize(..capacity + 2) {
                let waiting = mailbox.len();
                match mailbox.push(&mut Message::new(NO_ID, Kind::DATA, sent, ())) {
                    Ok(()) => {
                        (sent, is_queued) = (sent + 1, is_queued | mailbox.wake(Schedule::Queued))
                    }
                    Err(error) => assert!(error.status == Status::Full && waiting >= capacity),
                }
            }
            assert!((sent - handled) as usize <= capacity + capacity.min(BATCH), "seed {seed}");
            assert_eq!(is_queued || is_running, sent > handled, "seed {seed}");
            if is_running {
                for message in batch.drain(..random.usize(..=batch.len())) {
                    assert_eq!(message.micro_batch, handled, "seed {seed}");
                    handled += 1;
                }
                mailbox.put_back(&mut batch).unwrap();
                (is_running, is_queued) = (false, mailbox.end_turn(false));
            } else {
                is_running = mailbox.begin_turn(Schedule::Queued, &mut batch);
                assert_eq!(is_running, std::mem::take(&mut is_queued), "seed {seed}");
            }
        }
    }
}

#[test]
fn no_interceptor_waits_while_all_workers_that_could_run_it_sleep() {
    const WORKERS: usize = 3;
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let pins: Vec<_> =
            (0..8).map(|_| random.bool().then(|| random.u32(..WORKERS as u32))).collect();
        let mut queue = RunQueue::new(WORKERS, pins.iter().copied()).unwrap();
        // A worker that is on its way will pop. One that is at work may block for ever.
        let (mut is_asleep, mut is_on_its_way, mut queued) =
            ([false; WORKERS], [true; WORKERS], vec![]);
        let could_run =
            |worker: usize, index: usize| pins[index].is_none_or(|it| it as usize == worker);
        for _ in 0..200 {
            let (index, worker) = (random.usize(..pins.len()), random.usize(..WORKERS));
            if random.bool() && !queued.contains(&index) {
                queue.schedule(index, pins[index]);
                queued.push(index);
            } else if !is_asleep[worker] {
                is_on_its_way[worker] = false;
                if let Some(index) = queue.pop(worker) {
                    let first_of_its_queue = queued.iter().position(|&it| pins[it] == pins[index]);
                    assert_eq!(queued.remove(first_of_its_queue.unwrap()), index, "seed {seed}");
                    assert!(could_run(worker, index), "seed {seed}");
                } else {
                    queue.go_idle(worker);
                    is_asleep[worker] = true;
                }
            }
            while let Some(woken) = queue.take_woken() {
                (is_asleep[woken], is_on_its_way[woken]) = (false, true);
            }
            for &index in &queued {
                let any =
                    |is: [bool; WORKERS]| (0..WORKERS).any(|it| is[it] && could_run(it, index));
                assert!(!any(is_asleep) || any(is_on_its_way), "seed {seed}");
            }
        }
    }
}
