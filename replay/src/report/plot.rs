//! Draws one plot as SVG. Its title and its key are left to the page.

use anyhow::Result;
use plotters::prelude::*;

/// Okabe and Ito's, which colour-blind readers can tell apart.
pub const COLOURS: [u32; 4] = [0x0072b2, 0xe69f00, 0xd55e00, 0x009e73];
const SIZE: (u32, u32) = (600, 220);
const GREY: RGBColor = RGBColor(128, 128, 128);

#[derive(Clone)]
pub enum Axis {
    /// A value stands for a bin of `width` units, but the last bin stops at `end`.
    Time { width: f64, end: f64, unit: &'static str },
    /// There is a value for each label.
    Labels { name: String, labels: Vec<String> },
}

pub struct Plot {
    pub title: String,
    pub axis: Axis,
    /// The name and the values of each. A line has a hole where it has no value.
    pub series: Vec<(&'static str, Vec<Option<f64>>)>,
    /// Areas on top of each other, instead of lines.
    pub is_stacked: bool,
    pub show: fn(f64) -> String,
}

impl Plot {
    pub fn svg(&self) -> Result<String> {
        let heights = self.heights();
        let top = heights.iter().flatten().flatten().copied().fold(0.0, f64::max);
        let (range, ticks, name) = match &self.axis {
            Axis::Time { end, unit, .. } => (0.0..*end, 8, *unit),
            Axis::Labels { name, labels } => {
                (-0.5..labels.len() as f64 - 0.5, labels.len().min(10) + 1, name.as_str())
            }
        };
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
            let mut builder = ChartBuilder::on(&area);
            builder.margin(10).x_label_area_size(34).y_label_area_size(56);
            let mut chart =
                builder.build_cartesian_2d(range, 0.0..if top > 0.0 { 1.05 * top } else { 1.0 })?;
            (chart.configure_mesh().disable_x_mesh().max_light_lines(0))
                .bold_line_style(GREY.mix(0.25))
                .axis_style(GREY)
                .label_style(("sans-serif", 15))
                .x_labels(ticks)
                .y_labels(6)
                .x_desc(name)
                .x_label_formatter(&|&x| self.label(x))
                .y_label_formatter(&|&y| (self.show)(y))
                .draw()?;
            // The first series is drawn last, so that it is in front.
            for (values, colour) in heights.iter().zip(&COLOURS[..heights.len()]).rev() {
                let [_, red, green, blue] = colour.to_be_bytes();
                let colour = RGBColor(red, green, blue);
                let points: Vec<_> =
                    values.iter().enumerate().map(|(at, y)| y.map(|y| (self.x(at), y))).collect();
                for stretch in points.split(Option::is_none).filter(|it| !it.is_empty()) {
                    let has_dots = stretch.len() == 1 || matches!(self.axis, Axis::Labels { .. });
                    let stretch = stretch.iter().flatten().copied();
                    if self.is_stacked {
                        chart.draw_series(AreaSeries::new(stretch, 0.0, colour))?;
                    } else {
                        let line = LineSeries::new(stretch, colour.filled().stroke_width(2));
                        chart.draw_series(line.point_size(if has_dots { 2 } else { 0 }))?;
                    }
                }
            }
            area.present()?;
        }
        Ok(svg)
    }

    /// Where each series is drawn.
    fn heights(&self) -> Vec<Vec<Option<f64>>> {
        let mut heights: Vec<Vec<Option<f64>>> = Vec::new();
        for (_, values) in &self.series {
            let below = |at: usize| heights.last().and_then(|it| it[at]).unwrap_or(0.0);
            let height = |(at, &value): (usize, &Option<f64>)| match self.is_stacked {
                true => Some(below(at) + value.unwrap_or(0.0)),
                false => value,
            };
            heights.push(values.iter().enumerate().map(height).collect());
        }
        heights
    }

    fn x(&self, index: usize) -> f64 {
        match self.axis {
            Axis::Time { width, end, .. } => end.min((index as f64 + 0.5) * width),
            Axis::Labels { .. } => index as f64,
        }
    }

    fn label(&self, x: f64) -> String {
        match &self.axis {
            Axis::Time { .. } => crate::units::show_rate(x),
            Axis::Labels { labels, .. } => {
                let is_whole = (x - x.round()).abs() < 0.01 && x > -0.1;
                labels.get(x.round() as usize).filter(|_| is_whole).cloned().unwrap_or_default()
            }
        }
    }
}
