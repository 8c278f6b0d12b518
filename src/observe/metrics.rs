//! Statistics as Prometheus text.

use super::text::{Decimal, Escaped, Text};
use super::{BUCKETS, Histogram};
use crate::error::Result;

/// Sizes above 2 to the power of this share the text's last bucket.
const SIZE_DOUBLINGS: usize = 12;

/// One family of series. If its name has `_seconds`, values are given in nanoseconds.
pub struct Metric {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
}

impl Metric {
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: "counter", help }
    }

    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: "gauge", help }
    }

    pub const fn histogram(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: "histogram", help }
    }

    fn is_time(&self) -> bool {
        self.name.contains("_seconds")
    }

    fn number(&self, value: u128) -> Decimal {
        Decimal(value, if self.is_time() { 9 } else { 0 })
    }
}

/// Names and values, beside the label that names the object itself.
pub type Labels<'a> = &'a [(&'static str, &'a str)];

/// What a `Source` reports to. Writing is slow beside a hot path, so copy the figures and unlock.
#[derive(Default)]
pub struct Metrics {
    /// The format wants each family's series together.
    families: Vec<(&'static str, Text)>,
    own_label: String,
}

impl Metrics {
    /// The series that follow are this object's.
    pub(super) fn begin_object(&mut self, kind: &str, name: &str) {
        self.own_label = format!("{kind}=\"{}\"", Escaped::Label(name));
    }

    pub(super) fn finish(self) -> Result<String> {
        let mut all = Text::default();
        self.families.into_iter().for_each(|(_, family)| all.append(&family));
        all.finish()
    }

    /// For a counter or a gauge.
    pub fn value(&mut self, metric: &Metric, labels: Labels<'_>, value: u64) {
        let (labels, name) = (self.labels(labels), metric.name);
        writeln!(self.family(metric), "{name}{{{labels}}} {}", metric.number(value.into()));
    }

    pub fn histogram<const FIRST: u64>(
        &mut self,
        metric: &Metric,
        labels: Labels<'_>,
        histogram: &Histogram<FIRST>,
    ) {
        self.buckets(metric, labels, FIRST, &histogram.buckets, histogram.sum);
    }

    fn buckets(
        &mut self,
        metric: &Metric,
        labels: Labels<'_>,
        first: u64,
        counts: &[u64],
        sum: u128,
    ) {
        let (labels, name) = (self.labels(labels), metric.name);
        let out = self.family(metric);
        let shown = if metric.is_time() { BUCKETS - 1 } else { SIZE_DOUBLINGS + 1 };
        let mut total = 0;
        for (index, count) in counts.iter().enumerate() {
            total += count;
            if index < shown {
                let bound = metric.number(u128::from(first) << index);
                writeln!(out, "{name}_bucket{{{labels},le=\"{bound}\"}} {total}");
            }
        }
        writeln!(out, "{name}_bucket{{{labels},le=\"+Inf\"}} {total}");
        writeln!(out, "{name}_sum{{{labels}}} {}", metric.number(sum));
        writeln!(out, "{name}_count{{{labels}}} {total}");
    }

    fn labels(&self, labels: Labels<'_>) -> String {
        labels.iter().fold(self.own_label.clone(), |so_far, (name, value)| {
            format!("{so_far},{name}=\"{}\"", Escaped::Label(value))
        })
    }

    fn family(&mut self, &Metric { name, kind, help }: &Metric) -> &mut Text {
        let index = self.families.iter().position(|family| family.0 == name).unwrap_or_else(|| {
            let mut text = Text::default();
            writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
            self.families.push((name, text));
            self.families.len() - 1
        });
        &mut self.families[index].1
    }
}
