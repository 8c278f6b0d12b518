//! Padding against false sharing.

/// Keeps its value, and whatever comes before it, off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
pub struct OwnLine<T>(pub T);
