//! How long a step takes: a time for the step, for each token in it, and for each token that it reads.

use crate::settings::Settings;

/// What a step has of each thing that takes time: 1 for the step itself, its prompt tokens, its
/// generated tokens, and the cached tokens that it reads.
pub type Load = [f64; 4];

/// The seconds for each unit of a [`Load`].
#[derive(Clone, Copy)]
pub struct Cost(pub [f64; 4]);

impl Cost {
    const DEFAULT: [f64; 4] = [12e-3, 0.07e-3, 0.07e-3, 0.09e-6];

    pub fn of(settings: &Settings) -> Self {
        let Settings { step_time, prompt_token_time, generated_token_time, read_time, .. } =
            *settings;
        let given = [step_time, prompt_token_time, generated_token_time, read_time];
        Self(std::array::from_fn(|index| given[index].unwrap_or(Self::DEFAULT[index])))
    }

    pub fn write_to(self, it: &mut Settings) {
        [it.step_time, it.prompt_token_time, it.generated_token_time, it.read_time] =
            self.0.map(Some);
    }

    pub fn seconds(self, load: Load) -> f64 {
        self.0.iter().zip(load).map(|(rate, amount)| rate * amount).sum()
    }
}

pub fn load(prompt_tokens: u64, generated_tokens: u64, read_tokens: u64) -> Load {
    [1.0, prompt_tokens as f64, generated_tokens as f64, read_tokens as f64]
}
