//! How many threads each rank of a node should run.

use std::collections::HashMap;

use crate::View;

/// Added before rounding down, so that three thirds of a CPU count as a whole one.
const ROUNDING_SLACK: f64 = 1e-9;

pub(super) fn divide_cpus(views: &[View]) -> Vec<usize> {
    let mut ranks_on = HashMap::<usize, f64>::new();
    for cpu in views.iter().flat_map(|view| view.cpus.iter()) {
        *ranks_on.entry(cpu).or_default() += 1.0;
    }
    let share = |view: &View| view.cpus.iter().map(|cpu| ranks_on[&cpu].recip()).sum::<f64>();
    views.iter().map(|view| ((share(view) + ROUNDING_SLACK) as usize).max(1)).collect()
}
