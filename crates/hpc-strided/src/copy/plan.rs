//! The simplest loops that visit the same elements in a window and in local memory.

use std::ops::Range;

use smallvec::SmallVec;

/// One loop. Its strides are in elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Axis {
    pub len: usize,
    pub remote: usize,
    pub local: isize,
}

/// Runs that are contiguous on both sides, repeated along axes that climb through the window.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    len: usize,
    remote: Range<usize>,
    /// The smallest range of local memory that holds all elements.
    pub(super) local: Range<isize>,
    /// Where the loops begin in local memory.
    pub(super) local_start: isize,
    run: usize,
    axes: SmallVec<[Axis; 3]>,
    /// Whether the first loop is the window's fastest, and the second that of local memory.
    pub(super) is_transposing: bool,
}

impl Plan {
    /// The number of elements, and their offsets on both sides, must fit an `isize`.
    pub fn new(
        remote_offset: usize,
        shape: &[usize],
        remote_strides: &[isize],
        local_offset: usize,
        local_strides: &[isize],
    ) -> Self {
        let mut plan = Self::default();
        if shape.contains(&0) {
            return plan;
        }
        let (mut first, mut local_start) = (remote_offset, local_offset as isize);
        for ((&len, &remote), &local) in shape.iter().zip(remote_strides).zip(local_strides).rev() {
            if len == 1 {
                continue;
            }
            let mut axis = Axis { len, remote: remote.unsigned_abs(), local };
            if remote < 0 {
                first -= (len - 1) * axis.remote;
                local_start += (len - 1) as isize * local;
                axis.local = -local;
            }
            plan.axes.push(axis);
        }
        plan.axes.sort_by_key(|axis| axis.remote);
        (plan.len, plan.local_start) = (1, local_start);
        (plan.remote, plan.local) = (first..first + 1, local_start..local_start + 1);
        for &Axis { len, remote, local } in &plan.axes {
            plan.len *= len;
            plan.remote.end += (len - 1) * remote;
            *if local < 0 { &mut plan.local.start } else { &mut plan.local.end } +=
                (len - 1) as isize * local;
        }
        plan.merge_axes();
        plan.pair_fastest_axes();
        plan
    }

    /// For a range of the window, and a flat slice.
    #[inline]
    pub fn of_run(remote: &Range<usize>) -> Self {
        match remote.len() {
            0 => Self::default(),
            len => Self {
                len,
                remote: remote.clone(),
                local: 0..len as isize,
                run: len,
                ..Self::default()
            },
        }
    }

    fn merge_axes(&mut self) {
        self.axes.dedup_by(|outer, inner| {
            let continues = inner.remote.checked_mul(inner.len) == Some(outer.remote)
                && inner.local.checked_mul(inner.len as isize) == Some(outer.local);
            if continues {
                inner.len *= outer.len;
            }
            continues
        });
        let contiguous = self.axes.iter().position(|axis| (axis.remote, axis.local) == (1, 1));
        self.run = contiguous.map_or(1, |index| self.axes.remove(index).len);
    }

    /// If the two sides have different fastest axes, makes those the first two loops.
    fn pair_fastest_axes(&mut self) {
        let fastest = (0..self.axes.len()).min_by_key(|&axis| self.axes[axis].local.unsigned_abs());
        if let (1, Some(fastest @ 1..)) = (self.run, fastest) {
            self.axes[1..=fastest].rotate_right(1);
            self.is_transposing = true;
        }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The smallest range of the window that holds them all. The loops begin at its start.
    #[inline]
    pub fn remote(&self) -> Range<usize> {
        self.remote.clone()
    }

    /// The number of elements in a run.
    #[inline]
    pub fn run(&self) -> usize {
        self.run
    }

    /// The loops around a run, innermost first.
    #[inline]
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }
}
