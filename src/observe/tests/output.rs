//! The core, on made-up sources. Other tests' objects are in the same process, so these look only
//! at their own lines.

use crate::observe::text::{Decimal, Escaped};
use crate::observe::*;
use crate::sync::{Arc, Instant};

struct Made(Listing);

const WAIT: Metric = Metric::histogram("made_wait_seconds", "Made up.");

impl Source for Made {
    fn metrics(&self, metrics: &mut Metrics) {
        let mut waits = Durations::default();
        waits.record_many(1500, 2);
        metrics.histogram(&WAIT, &[("cause", "a\\b")], &waits);
    }

    fn state(&self, state: &mut State) {
        state.summary(format_args!("made up"));
        for holder in 0..6 {
            state.holds(format_args!("h{holder}"), format_args!("it"), Instant::NEVER);
        }
        state.waits(format_args!("w\n"), format_args!("it"), Instant::NEVER);
    }
}

fn made(name: &str) -> Arc<Made> {
    let made = Arc::new(Made(Listing::new("made", Some(name))));
    made.0.publish(&made);
    made
}

#[test]
fn buckets_include_their_upper_bound() {
    let bucket_of = |value| {
        let mut histogram = Durations::default();
        histogram.record(value);
        histogram.buckets.iter().position(|&count| count == 1).unwrap()
    };
    let values = [0, 1000, 1001, 2000, 2001, 1000 << 26, (1000 << 26) + 1, u64::MAX];
    assert_eq!(values.map(bucket_of), [0, 0, 1, 1, 2, 26, 27, 27]);
}

#[test]
fn numbers_and_names_are_written_exactly() {
    let numbers = [(0, 9), (1000, 9), (1_500_000_000, 9), (120, 0), (7, 3)];
    let written = numbers.map(|(units, places)| Decimal(units, places).to_string());
    assert_eq!(written, ["0", "0.000001", "1.5", "120", "0.007"]);
    let name = "é\"\\\n\u{1b}";
    assert_eq!(Escaped::Json(name).to_string(), r#"é\"\\\n\u001b"#);
    assert_eq!(Escaped::Label(name).to_string(), "é\\\"\\\\\\n\u{1b}");
    assert_eq!(Escaped::Line(name).to_string(), r#"é"\\n\u001b"#);
}

#[test]
fn names_are_unique_among_the_living() {
    let list = |name| Listing::new("unique", name);
    let (first, second, literal) = (list(Some("a")), list(Some("a")), list(Some("a#2")));
    assert_eq!([first.name(), second.name(), literal.name()], ["a", "a#2", "a#2#1"]);
    first.withdraw();
    let third = list(Some("a"));
    drop(first);
    assert_eq!([third.name(), list(Some("a")).name(), list(None).name()], ["a", "a#3", "unique"]);
}

#[test]
fn histogram_is_cumulative_and_goes_with_its_object() {
    let made = made("histogram");
    let text = export_metrics().unwrap();
    let labels = r#"{made="histogram",cause="a\\b""#;
    for line in [
        format!("_bucket{labels},le=\"0.000001\"}} 0\n"),
        format!("_bucket{labels},le=\"0.000004\"}} 2\n"),
        format!("_bucket{labels},le=\"+Inf\"}} 2\n"),
        format!("_sum{labels}}} 0.000003\n"),
    ] {
        assert!(text.contains(&line), "{line} is not in {text}");
    }
    made.0.withdraw();
    assert!(!export_metrics().unwrap().contains(labels));
}

#[test]
fn a_wait_names_the_holders_in_its_own_scope_only() {
    let _both = [made("one"), made("other")];
    let text = export_state(Format::Text).unwrap();
    assert!(text.contains("  w\\n waits for it; held by h0, h1, h2, h3 and 2 more\n"), "{text}");
}
