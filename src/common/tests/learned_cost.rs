use crate::common::learned_cost::LearnedCost;

/// 2 ms, 50 µs for each row, and 300 µs for each extra.
fn truth([_, rows, extras]: [f64; 3]) -> f64 {
    2e6 + 5e4 * rows + 3e5 * extras
}

struct Machine {
    cost: LearnedCost<3>,
    random: fastrand::Rng,
    slowness: f64,
}

impl Machine {
    fn new(seed: u64) -> Self {
        Self { cost: LearnedCost::default(), random: fastrand::Rng::with_seed(seed), slowness: 1.0 }
    }

    /// Runs batches whose times are off by up to a tenth.
    fn run(&mut self, count: usize, most_extras: u32) {
        for _ in 0..count {
            let work = [1, self.random.u32(1..=64), self.random.u32(..=most_extras)].map(f64::from);
            let noise = 0.9 + 0.2 * self.random.f64();
            self.cost.learn(work, (truth(work) * self.slowness * noise) as u64);
        }
    }

    fn error(&self, work: [f64; 3]) -> f64 {
        (self.cost.estimate(work).mean / (truth(work) * self.slowness) - 1.0).abs()
    }
}

const USUAL: [f64; 3] = [1.0, 32.0, 8.0];

#[test]
fn rates_are_learned_from_noisy_samples() {
    for mut machine in (0..50).map(Machine::new) {
        machine.run(100, 16);
        assert!(machine.error(USUAL) < 0.06 && machine.error([1.0, 64.0, 50.0]) < 0.15);
    }
}

#[test]
fn one_slow_sample_is_forgotten_even_if_it_is_the_first() {
    for mut machine in (0..50).map(Machine::new) {
        machine.cost.learn(USUAL, 100 * truth(USUAL) as u64);
        machine.run(30, 16);
        assert!(machine.error(USUAL) < 0.1);
        machine.cost.learn(USUAL, 100 * truth(USUAL) as u64);
        assert!(machine.error(USUAL) < 0.2);
        machine.run(10, 16);
        assert!(machine.error(USUAL) < 0.1);
    }
}

#[test]
fn lasting_change_is_followed_within_a_few_samples() {
    for mut machine in (0..50).map(Machine::new) {
        for slowness in [1.0, 20.0, 0.5] {
            machine.slowness = slowness;
            machine.run(12, 16);
            assert!(machine.error(USUAL) < 0.2, "at {slowness}");
            machine.run(100, 16);
        }
    }
}

#[test]
fn rate_is_kept_while_its_feature_is_absent() {
    let mut machine = Machine::new(1);
    machine.run(100, 16);
    machine.run(100_000, 0);
    assert!(machine.error([1.0, 32.0, 16.0]) < 0.15);
}

#[test]
fn features_that_always_come_together_follow_a_change_that_hides_in_the_noise() {
    let mut cost = LearnedCost::<2>::default();
    (0..200).for_each(|turn| cost.learn([1.0, 4.0], [400_000, 1_600_000][turn % 2]));
    (0..30).for_each(|_| cost.learn([1.0, 4.0], 300_000));
    assert!(cost.estimate([1.0, 4.0]).mean < 330_000.0);
}

#[test]
fn unfamiliar_work_has_a_wide_estimate() {
    let mut cost = LearnedCost::<2>::default();
    (0..20).for_each(|_| cost.learn([1.0, 4.0], 1_000_000));
    let (familiar, larger) = (cost.estimate([1.0, 4.0]), cost.estimate([1.0, 400.0]));
    assert!(familiar.at_least() > 900_000 && familiar.at_most() < 1_050_000);
    // The time may be all fixed, or all for the rows.
    assert!(larger.at_least() <= 1_000_000 && larger.at_most() >= 100_000_000);
}

#[test]
fn wild_samples_leave_a_usable_estimate() {
    for mut machine in (0..500).map(Machine::new) {
        for _ in 0..200 {
            let mut wild = || machine.random.u64(..) >> machine.random.u32(24..64);
            machine.cost.learn([1.0, wild() as f64, wild() as f64], wild());
        }
        machine.run(500, 16);
        assert!(machine.error(USUAL) < 0.2, "{:?}", machine.cost);
    }
}
