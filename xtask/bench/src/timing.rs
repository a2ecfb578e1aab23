//! Timing contenders in turns, so that a change in the machine's mood falls on all alike.

use std::time::Instant;

use anyhow::Result;
use mamori::async_trait;

/// Figures of one kind.
#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// The least figure that `percent` of them do not exceed.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = (sorted.len() * percent).div_ceil(100);
        sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// The median and the 99th percentile.
    pub fn spread(&self) -> [f64; 2] {
        [self.median(), self.percentile(99)]
    }

    /// How much longer these are than `base`, at the median and at the 99th percentile.
    pub fn beyond(&self, base: &Self) -> [f64; 2] {
        [50, 99].map(|percent| self.percentile(percent) - base.percentile(percent))
    }
}

/// Something to time: any async closure.
#[async_trait(?Send)]
pub trait Call {
    async fn call(&mut self) -> Result<()>;
}

#[async_trait(?Send)]
impl<F: AsyncFnMut() -> Result<()>> Call for F {
    async fn call(&mut self) -> Result<()> {
        self().await
    }
}

/// Times single calls in microseconds: `rounds` turns each, of `batch` calls, after one to warm up.
pub async fn latencies<const N: usize>(
    rounds: usize,
    batch: usize,
    mut calls: [&mut dyn Call; N],
) -> Result<[Samples; N]> {
    let mut all = [const { Samples(Vec::new()) }; N];
    for round in 0..=rounds {
        for (call, samples) in calls.iter_mut().zip(&mut all) {
            for _ in 0..batch {
                let began = Instant::now();
                call.call().await?;
                samples.0.extend((round > 0).then_some(began.elapsed().as_secs_f64() * 1e6));
            }
        }
    }
    Ok(all)
}

/// The median of each contender's figure over `rounds` turns.
pub fn medians<const N: usize>(rounds: usize, contenders: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let mut all = [const { Samples(Vec::new()) }; N];
    for _ in 0..rounds {
        contenders.iter().zip(&mut all).for_each(|(measure, samples)| samples.0.push(measure()));
    }
    all.map(|samples| samples.median())
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn a_percentile_is_a_figure_that_occurred() {
        let samples = Samples((1..=200).rev().map(f64::from).collect());
        assert_eq!(samples.spread(), [100.0, 198.0]);
        assert_eq!(Samples(vec![3.0, 1.0, 2.0]).spread(), [2.0, 3.0]);
        assert!(Samples::default().median().is_nan());
    }

    #[tokio::test]
    async fn contenders_take_turns_and_the_first_is_not_counted() {
        let order = RefCell::new(String::new());
        let note = |name| {
            order.borrow_mut().push(name);
            Ok(())
        };
        let timed = latencies(2, 2, [&mut async || note('a'), &mut async || note('b')]).await;
        assert_eq!(timed.unwrap().map(|samples| samples.0.len()), [4, 4]);
        assert_eq!(order.into_inner(), "aabbaabbaabb");
    }
}
