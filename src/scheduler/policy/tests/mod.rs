//! The policy on a virtual clock: exact times, and no sleeping.

mod simulation;

mod batching;
mod pools;
mod property;
mod reference;
