//! The policy with forged hashes, and under seeded histories with overflow checks on.

use crate::generator::policy::{Options, Plan, Policy, PrefixHasher, Request, Sequence, Token};
use crate::sync::{Instant, Timeout};

struct Bench {
    policy: Policy,
    options: Options,
    hasher: PrefixHasher,
    now: Instant,
}

impl Bench {
    fn new(options: Options) -> Self {
        let options = options.resolve().unwrap();
        let hasher = PrefixHasher::new(options.block_size);
        let policy = Policy::new(options, hasher.clone()).unwrap();
        Self { policy, options, hasher, now: Instant::ZERO }
    }

    fn sequence(&self, request: Request<'_>) -> Sequence {
        Sequence::new(&request, &self.options, &self.hasher).unwrap()
    }

    fn accept(&mut self, sequence: Sequence) -> u64 {
        let id = self.policy.offer(sequence, self.now).unwrap();
        let ticket = self.policy.sequence(id).ticket;
        self.policy.accept(id, self.now);
        ticket
    }

    fn plan(&mut self) -> Option<Plan> {
        let mut plan = Plan::new(&self.options).unwrap();
        let room =
            |it: &Plan| [it.endings.capacity(), it.operations.capacity(), it.work.capacity()];
        let (before, has_step) = (room(&plan), self.policy.plan(&mut plan, self.now));
        assert_eq!(room(&plan), before, "a plan never grows");
        assert!(plan.operations.is_empty() || !plan.work.is_empty());
        has_step.then_some(plan)
    }

    fn complete(&mut self, mut plan: Plan, token: Token) {
        for index in 0..plan.work.len() {
            if plan.work[index].sample_count > 0 {
                plan.append(index, &[token]).unwrap();
                plan.offer(index, &[token; 2][..token as usize]).unwrap();
            }
        }
        self.now.0 += 1000 * u64::from(plan.load.tokens());
        assert_eq!(self.policy.complete(&mut plan, self.now), None);
    }

    fn run(&mut self) {
        while let Some(plan) = self.plan() {
            self.complete(plan, 0);
        }
    }
}

#[test]
fn equal_hashes_make_no_hit_unless_the_tokens_and_the_group_are_equal() {
    let mut bench = Bench::new(Options { cache_blocks: 64, block_size: 2, ..Options::default() });
    let first = Request { prompt: &[1, 2, 3, 4, 5], max_new_tokens: 1, ..Request::default() };
    let other_head = Request { prompt: &[9, 2, 3, 4, 5], ..first };
    let hashes = bench.sequence(first).tokens.hashes;
    for (request, reused) in
        [(first, 0), (other_head, 0), (Request { tenant: 1, ..first }, 0), (first, 4)]
    {
        let mut sequence = bench.sequence(request);
        sequence.tokens.hashes.clone_from(&hashes);
        bench.accept(sequence);
        bench.run();
        assert_eq!(bench.policy.figures().reused_tokens, reused);
    }
}

#[test]
fn any_history_ends_with_every_block_and_slot_free() {
    for mut random in (0..300).map(fastrand::Rng::with_seed) {
        let mut bench = Bench::new(Options {
            cache_blocks: random.u32(24..60),
            block_size: random.u32(1..4),
            slot_count: random.u32(..6),
            max_step_tokens: random.u32(1..40),
            max_step_sequences: random.u32(1..5),
            max_running: random.u32(..9),
            level_count: 2,
            gap_target: Timeout(random.i64(1..20_000)),
            pause_timeout: Timeout(random.i64(0..3) * 20_000),
            growth_margin: Some(random.u32(..3)),
            ..Options::default()
        });
        let (mut tickets, mut out) = (vec![0], Vec::<Plan>::new());
        for _ in 0..300 {
            let ticket = tickets[tickets.len().saturating_sub(random.usize(1..8))];
            match random.u8(..20) {
                0..3 => {
                    let prompt: Vec<_> =
                        (0..random.u8(1..23)).map(|_| random.i32(0..12) / 11).collect();
                    let sequence = bench.sequence(Request {
                        prompt: &prompt,
                        max_new_tokens: random.u32(..20),
                        level: random.u32(..3),
                        tenant: random.u64(..2),
                        first_token_timeout: Timeout(random.i64(0..3) * 30_000),
                        ..Request::default()
                    });
                    tickets.push(bench.accept(sequence));
                }
                3 => drop(bench.policy.cancel(ticket, bench.now)),
                4 | 5 => drop(bench.policy.set_paused(ticket, random.bool(), bench.now)),
                6 => bench.policy.expire(bench.now, usize::MAX),
                7..13 => out.extend(bench.plan()),
                _ if out.is_empty() => {}
                13 if random.u8(..4) == 0 => {
                    let mut plan = out.swap_remove(0);
                    plan.has_failed = true;
                    bench.policy.complete(&mut plan, bench.now);
                }
                _ => bench.complete(out.swap_remove(random.usize(..out.len())), random.i32(0..3)),
            }
        }
        out.into_iter().for_each(|plan| bench.complete(plan, 0));
        tickets.iter().for_each(|&ticket| drop(bench.policy.set_paused(ticket, false, bench.now)));
        bench.run();
        bench.policy.clear_cache();
        let it = bench.policy.figures();
        assert_eq!(it.ended.iter().sum::<u64>(), it.accepted);
        assert_eq!((it.free_blocks, it.used_slots), (bench.options.cache_blocks.into(), 0));
    }
}
