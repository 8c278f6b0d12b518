//! The engine of a replay. `cost` is a model of how long a step takes, and `fit` learns that model
//! from the steps of a real engine.

mod cost;
mod fit;

pub use cost::{Cost, load};
pub use fit::Fit;
