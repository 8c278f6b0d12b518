//! Who is served when, in the simulation. Unless a test says otherwise, the options are the defaults.

use fastrand::Rng;

use super::simulation::{CAPACITY, Job, LIMITS, MS, NEVER, SECOND, US, World};
use crate::allocator::Options;
use crate::allocator::policy::fairness::{FIRST_PATIENCE_NS, GRACE, MOST_GUESSED_PATIENCE_NS};
use crate::error::Status;
use crate::sync::Timeout;

/// Threads that take a block, work, free it and ask again at once. They start out of step.
fn churn(threads: u64, size: u64, work: (u64, u64)) -> Vec<Job> {
    let job = |at| Job { work, repeats: true, ..Job::once(size, at * work.1 / threads, 0) };
    (0..threads).map(job).collect()
}

/// Eight threads that between them always hold 700 or more.
fn steady_churn(work: u64) -> Vec<Job> {
    churn(8, 100, (work, work))
}

/// Runs until the first thread has its block, and returns how long it waited.
fn serve_first(world: World, end: u64) -> (u64, World) {
    let world = world.run_until(end, |world| !world.threads[0].waits.is_empty());
    (world.threads[0].waits.first().copied().unwrap_or(NEVER), world)
}

#[test]
fn large_request_waits_for_the_grace_and_one_drain() {
    for limit in LIMITS {
        let jobs = [vec![Job::once(600, MS, 0)], steady_churn(100 * US)].concat();
        let (wait, _) = serve_first(World::new(&jobs, limit), SECOND);
        assert!((GRACE.nanos()..=GRACE.nanos() + 100 * US).contains(&wait), "{wait}");
    }
}

#[test]
fn large_request_is_served_within_one_lifetime_of_a_block_however_long() {
    for (limit, work) in
        LIMITS.into_iter().flat_map(|it| [10, 400, 5000, 60_000].map(|ms| (it, ms)))
    {
        let work = work * MS;
        let jobs = [vec![Job::once(600, work, 0)], steady_churn(work)].concat();
        let (wait, _) = serve_first(World::new(&jobs, limit), 10 * work);
        assert!(wait <= work, "{wait} for blocks kept {work}");
    }
}

#[test]
fn urgent_requests_that_come_and_go_do_not_let_others_in() {
    for limit in LIMITS {
        let urgent = (0..400).map(|at| Job { urgency: 1, ..Job::once(1, at * 5 * MS, 0) });
        let jobs = [vec![Job::once(600, SECOND, 0)], steady_churn(SECOND), urgent.collect()];
        let (wait, _) = serve_first(World::new(&jobs.concat(), limit), 10 * SECOND);
        assert!(wait <= SECOND, "{wait}");
    }
}

#[test]
fn request_that_can_never_fit_costs_the_others_about_a_quarter() {
    for limit in LIMITS {
        let run = |start| {
            let stuck = vec![Job::once(200, 0, NEVER), Job::once(900, start, 0)];
            World::new(&[stuck, steady_churn(2 * MS)].concat(), limit).run(10 * SECOND)
        };
        let served = |world: &World| world.threads.iter().map(|it| it.finished).sum::<u64>();
        let (with, without) = (run(MS), served(&run(NEVER)));
        assert!((without * 7 / 10..without).contains(&served(&with)), "{}", served(&with));
        assert!(with.longest_wait(2..) <= MOST_GUESSED_PATIENCE_NS + 2 * MS);
    }
}

#[test]
fn nobody_is_held_back_for_a_request_that_an_empty_backend_refuses() {
    let jobs = [vec![Job::once(2 * CAPACITY, MS, 0)], steady_churn(2 * MS)].concat();
    assert!(World::new(&jobs, LIMITS[0]).run(SECOND).longest_wait(1..) <= 2 * MS);
}

#[test]
fn sparse_requests_teach_no_patience() {
    for limit in LIMITS {
        let sparse = (1..6).map(|at| Job::once(10, at * 3 * SECOND, MS)).collect();
        let jobs = [vec![Job::once(200, 0, NEVER), Job::once(900, 1, 0)], sparse].concat();
        assert_eq!(World::new(&jobs, limit).run(NEVER).longest_wait(2..), 0);
    }
}

#[test]
fn request_that_fits_is_held_until_a_stall_or_its_bound() {
    for limit in LIMITS {
        // One byte is freed each millisecond, `frees` times, which never serves the first waiter.
        let small_wait = |frees: u64, max_hold, timeout| {
            let trickle = (0..frees).map(|at| Job::once(1, 0, at * MS + MS));
            let small = Job { timeout, ..Job::once(1, 2 * MS + 1, 0) };
            let jobs = [Job::once(200, 0, NEVER), Job::once(900, 1, 0), small];
            let jobs: Vec<Job> = jobs.into_iter().chain(trickle).collect();
            World::with_max_hold(&jobs, limit, max_hold).run(SECOND).threads[2].waits[0]
        };
        assert_eq!(small_wait(2, SECOND, Timeout::FOREVER), FIRST_PATIENCE_NS - 1);
        assert_eq!(small_wait(60, 30 * MS, Timeout::FOREVER), 30 * MS);
        assert_eq!(small_wait(60, SECOND, Timeout(20 * MS as i64)), 15 * MS);
    }
}

#[test]
fn deadlock_rolls_back_the_least_urgent_and_among_equals_the_youngest() {
    for limit in LIMITS {
        let owner = |urgency| Job { blocks: 2, is_owner: true, urgency, ..Job::once(250, 0, MS) };
        let world = World::new(&[0, -1, -1, 5].map(owner), limit).run(NEVER);
        let failures: Vec<_> = world.threads.iter().map(|it| it.failures.clone()).collect();
        assert_eq!(failures, [vec![], vec![], vec![Status::RollBack], vec![]]);
        assert!(world.threads.iter().all(|thread| thread.finished == 1));
    }
}

/// A time from 10 µs to `most`, with each order of magnitude equally likely.
fn any_time(random: &mut Rng, most: u64) -> u64 {
    (10e3 * (most as f64 / 10e3).powf(random.f64())) as u64
}

#[test]
fn every_wait_is_bounded_whether_blocks_are_kept_for_microseconds_or_seconds() {
    for seed in 0..1000 {
        let mut random = Rng::with_seed(seed);
        let (threads, longest) = (random.u64(2..32), any_time(&mut random, 8 * SECOND));
        let size = (random.u64(800..=2000) / threads).min(CAPACITY / 2);
        let work = (longest / [1, 2, 10, 100_000][random.usize(..4)] + 1, longest);
        let large = Job::once(random.u64(500..=CAPACITY), longest + random.u64(..longest), longest);
        let jobs = [vec![large], churn(threads, size, work)].concat();
        let mut world = World::new(&jobs, LIMITS[random.usize(..2)]);
        world.latency = random.u64(..50 * US);
        // The threads ask for up to twice the capacity, so in strict order it could take two lifetimes.
        let bound = 5 * (longest + 2 * MS);
        let (wait, world) = serve_first(world, 2 * bound);
        assert!(wait <= bound && world.longest_wait(1..) <= bound, "seed {seed}: {wait}");
    }
}

#[test]
fn quick_blocks_do_not_hide_slow_ones() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (threads, longest) = (random.u64(2..24), random.u64(100 * MS..4 * SECOND));
        let slow_bytes = random.u64(500..950);
        let slow = churn(threads, slow_bytes / threads, (longest / 2, longest));
        let quick = churn(4, random.u64(5..100), (500 * US, 2 * MS));
        let large = Job::once(random.u64(600..=CAPACITY), longest + random.u64(..longest), longest);
        let world = World::new(&[vec![large], slow, quick].concat(), LIMITS[random.usize(..2)]);
        let bound = 2 * longest + 4 * SECOND;
        let (wait, world) = serve_first(world, 2 * bound);
        assert!(wait <= bound && world.longest_wait(1..) <= bound, "seed {seed}: {wait}");
    }
}

#[test]
fn owners_that_grow_all_finish() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let longest = any_time(&mut random, 2 * SECOND);
        let owner = |_| {
            let (blocks, urgency, work) = (random.u64(1..6), random.i32(-1..2), (US, longest));
            let job = Job::once(random.u64(1..=CAPACITY / blocks), random.u64(..longest), 0);
            Job { blocks, urgency, work, is_owner: true, ..job }
        };
        let jobs: Vec<Job> = (0..12).map(owner).collect();
        let world = World::new(&jobs, LIMITS[seed as usize % 2]).run(NEVER);
        // Each fits by itself, so a split would be false. One after another, they need 60 steps.
        assert!(world.threads.iter().all(|thread| thread.finished == 1), "seed {seed}");
        assert!(world.longest_wait(0..) <= 60 * longest, "seed {seed}");
    }
}

#[test]
fn threads_without_an_owner_that_need_a_little_more_finish_in_time() {
    let timeout = Options::default().timeout;
    for (limit, work) in LIMITS.into_iter().flat_map(|it| [1, 100, 1000].map(|ms| (it, ms * MS))) {
        // The first free makes the growing thread wait behind a request that only it can serve.
        let growing = Job { blocks: 4, timeout, ..Job::once(100, 0, work) };
        let large = Job { timeout, ..Job::once(950, 1, 0) };
        let jobs = [growing, large, Job::once(100, 0, work + work / 2)];
        let world = World::new(&jobs, limit).run(NEVER);
        assert!(world.threads.iter().all(|thread| thread.finished == 1));
        assert!(world.threads[0].waits.iter().sum::<u64>() <= 5 * work + FIRST_PATIENCE_NS);
    }
}

#[test]
fn nobody_sleeps_for_good_while_it_would_fit() {
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let jobs: Vec<Job> = (0..random.usize(2..24))
            .map(|_| {
                let work = if random.u8(..8) == 0 { NEVER } else { random.u64(..8 * MS) };
                let size = random.u64(1..=CAPACITY).div_ceil(random.u64(1..5));
                Job::once(size, random.u64(..10 * MS), work)
            })
            .collect();
        let max_hold = if random.bool() { random.u64(1..50 * MS) } else { i64::MAX as u64 };
        let mut world = World::with_max_hold(&jobs, LIMITS[random.usize(..2)], max_hold);
        world.latency = random.u64(..2 * MS);
        let world = world.run(NEVER);
        let left = world.threads.iter().filter(|thread| thread.waits.is_empty());
        let sizes: Vec<u64> = left.map(|thread| thread.job.size).collect();
        assert!(sizes.iter().all(|size| world.memory.in_use + size > CAPACITY), "seed {seed}");
        assert_eq!(world.queue.waiters.bytes(), sizes.iter().sum::<u64>(), "seed {seed}");
    }
}

#[test]
fn request_that_can_never_fit_delays_others_only_in_proportion_to_their_work() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let (threads, longest) = (random.u64(1..16), any_time(&mut random, 4 * SECOND) + 10 * MS);
        let work = (longest / [1, 2, 10, 1000][random.usize(..4)], longest);
        let stuck = vec![Job::once(200, 0, NEVER), Job::once(900, 1, 0)];
        let jobs = [stuck, churn(threads, 800 / threads, work)].concat();
        let limit = LIMITS[random.usize(..2)];
        let world = World::new(&jobs, limit).run(200 * longest);
        let bound = 6 * longest + MOST_GUESSED_PATIENCE_NS;
        assert!(world.longest_wait(2..) <= bound, "seed {seed}");
    }
}
