//! From samples to figures.

use std::time::Instant;

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    match samples.len() {
        0 => f64::NAN,
        count => (samples[(count - 1) / 2] + samples[count / 2]) / 2.0,
    }
}

/// How many seconds `action` takes.
pub fn timed<T>(action: impl FnOnce() -> crate::Result<T>) -> crate::Result<f64> {
    let start = Instant::now();
    action()?;
    Ok(start.elapsed().as_secs_f64())
}
