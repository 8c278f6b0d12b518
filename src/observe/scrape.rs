//! The metrics of every object, as one text.

use super::listing::for_each_source;
use super::metrics::Metrics;
use crate::error::Result;

pub fn export_metrics() -> Result<String> {
    let mut metrics = Metrics::default();
    for_each_source(&mut |entry, source| {
        metrics.begin_object(entry.kind, &entry.name);
        source.metrics(&mut metrics);
    });
    metrics.finish()
}
