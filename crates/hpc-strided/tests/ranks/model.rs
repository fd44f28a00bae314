//! Random operations, checked against plain index arithmetic on the target's whole memory.

use std::collections::BTreeSet;

use fastrand::Rng;
use hpc_comm::testing::RankTest;
use hpc_comm::{BoxError, Comm, rank_tests};
use hpc_strided::ndarray::{ArrayD, Axis, Slice};
use hpc_strided::{Error, Op, Rma, Section, Selection, Window};

use crate::{Outcome, ring};

const LEN: usize = 3000;

pub fn tests() -> Vec<RankTest> {
    rank_tests![every_operation_matches_the_model, all_ranks_accumulate_into_overlapping_sections]
}

enum Elements {
    Section(Box<Section>),
    Range(std::ops::Range<usize>),
    List,
}

struct Pick {
    elements: Elements,
    shape: Vec<usize>,
    indices: Vec<usize>,
}

impl Pick {
    fn random(rng: &mut Rng) -> Self {
        let longest = [40, 12, 7, 5, 4, 3, 3, 2, 2, 2];
        let axes = rng.usize(0..longest.len());
        let shortest = usize::from(rng.u8(..20) > 0);
        let shape = Vec::from_iter((0..axes).map(|_| rng.usize(shortest..=longest[axes])));
        let len = shape.iter().product::<usize>();
        match rng.u8(..8) {
            0 => {
                let start = rng.usize(0..=LEN - len);
                Self {
                    elements: Elements::Range(start..start + len),
                    shape,
                    indices: (start..start + len).collect(),
                }
            }
            1 => {
                let among = [2 * len + 1, LEN][rng.usize(..2)];
                Self {
                    elements: Elements::List,
                    shape,
                    indices: (0..len).map(|_| rng.usize(..among)).collect(),
                }
            }
            _ => Self::section(rng, shape).unwrap_or_else(|| Self::random(rng)),
        }
    }

    fn section(rng: &mut Rng, shape: Vec<usize>) -> Option<Self> {
        let (mut order, mut strides, mut next) =
            (Vec::from_iter(0..shape.len()), vec![0; shape.len()], 1);
        if rng.bool() {
            rng.shuffle(&mut order)
        } else {
            order.reverse()
        }
        let is_nested = rng.u8(..4) > 0;
        for axis in order {
            next += [0, 0, 1, 3][rng.usize(..4)];
            strides[axis] =
                if is_nested { next } else { rng.isize(0..40) } * [1, 1, -1][rng.usize(..3)];
            next *= shape[axis].max(1) as isize;
        }
        let mut offsets = vec![0_isize];
        for (&len, &stride) in shape.iter().zip(&strides) {
            offsets = offsets
                .iter()
                .flat_map(|&at| (0..len as isize).map(move |step| at + step * stride))
                .collect();
        }
        let (low, high) = (
            -offsets.iter().min().unwrap_or(&0),
            LEN as isize - offsets.iter().max().unwrap_or(&0),
        );
        let offset = (low < high).then(|| rng.isize(low..high))?;
        let elements =
            Elements::Section(Section::new(offset as usize, &shape, &strides).unwrap().into());
        Some(Self {
            elements,
            shape,
            indices: offsets.iter().map(|at| (at + offset) as usize).collect(),
        })
    }

    fn is_writable(&self) -> bool {
        matches!(self.elements, Elements::List)
            || BTreeSet::from_iter(&self.indices).len() == self.indices.len()
    }
}

/// Random values, with the axes stored in any order and direction, and with gaps.
fn random_array(rng: &mut Rng, shape: &[usize]) -> ArrayD<i32> {
    let (mut order, mut steps) = (Vec::from_iter(0..shape.len()), vec![1_isize; shape.len()]);
    if rng.u8(..3) > 0 {
        rng.shuffle(&mut order);
        steps.iter_mut().take(3).for_each(|step| *step = [1, 1, -1, 2, -2][rng.usize(..5)]);
    }
    let mut stored = vec![0; shape.len()];
    (0..shape.len())
        .for_each(|axis| stored[order[axis]] = shape[axis] * steps[axis].unsigned_abs());
    let mut array = ArrayD::from_shape_simple_fn(stored, || rng.i32(..)).permuted_axes(order);
    for (axis, &step) in steps.iter().enumerate() {
        array.slice_axis_inplace(Axis(axis), Slice::new(0, None, step));
    }
    array
}

#[derive(Debug, Clone, Copy)]
enum Call {
    Put,
    Iput,
    Get,
    Iget,
    AtomicGet,
    Add(i32),
    Iadd(i32),
    Combine(Op),
    Icombine(Op),
    Fetch(Op),
}

struct Step {
    call: Call,
    pick: Pick,
    data: ArrayD<i32>,
    into: ArrayD<i32>,
}

impl Step {
    fn random(rng: &mut Rng) -> Self {
        use Call::*;
        let (op, scale) =
            ([Op::Sum, Op::Min, Op::Max, Op::Replace][rng.usize(..4)], rng.i32(-1..3));
        let calls = [
            Put,
            Iput,
            Get,
            Iget,
            AtomicGet,
            Add(scale),
            Iadd(scale),
            Combine(op),
            Icombine(op),
            Fetch(op),
        ];
        let pick = Pick::random(rng);
        let (data, into) = (random_array(rng, &pick.shape), random_array(rng, &pick.shape));
        Self { call: calls[rng.usize(..calls.len())], pick, data, into }
    }

    /// Returns the old values, or `None` if the call must be refused.
    fn model(&self, memory: &mut [i32]) -> Option<Vec<i32>> {
        use Call::*;
        if !matches!(self.call, Get | Iget | AtomicGet) && !self.pick.is_writable() {
            return None;
        }
        let apply = |(&index, &new): (&usize, &i32)| {
            let old = memory[index];
            memory[index] = match self.call {
                Put | Iput => new,
                Get | Iget | AtomicGet => old,
                Add(scale) | Iadd(scale) => old.wrapping_add(new.wrapping_mul(scale)),
                Combine(op) | Icombine(op) | Fetch(op) => match op {
                    Op::Sum => old.wrapping_add(new),
                    Op::Min => old.min(new),
                    Op::Max => old.max(new),
                    _ => new,
                },
            };
            old
        };
        Some(self.pick.indices.iter().zip(&self.data).map(apply).collect())
    }

    /// Returns the old values, if the call fetches them.
    fn run(&mut self, rma: &Rma<'_, i32>, target: usize) -> Result<Option<Vec<i32>>, Error> {
        let (call, data, into) = (self.call, &self.data, &mut self.into);
        let has_fetched = match &self.pick.elements {
            Elements::Section(section) => issue(rma, target, call, &**section, data, into),
            Elements::Range(range) => issue(rma, target, call, range, data, into),
            Elements::List => issue(rma, target, call, &self.pick.indices, data, into),
        };
        Ok(has_fetched?.then(|| into.iter().copied().collect()))
    }
}

fn issue(
    rma: &Rma<'_, i32>,
    target: usize,
    call: Call,
    at: impl Selection,
    data: &ArrayD<i32>,
    into: &mut ArrayD<i32>,
) -> Result<bool, Error> {
    if matches!(call, Call::Iput | Call::Iget | Call::Iadd(_) | Call::Icombine(_)) {
        rma.flush(target)?;
    }
    match call {
        Call::Put => rma.put(target, at, data).map(|()| false),
        Call::Iput => rma.iput(target, at, data)?.wait().map(|_| false),
        Call::Get => rma.get(target, at, into).map(|()| true),
        Call::Iget => rma.iget(target, at, into)?.wait().map(|_| true),
        Call::AtomicGet => rma.atomic_get(target, at, into).map(|()| true),
        Call::Add(scale) => rma.accumulate(target, at, data, scale).map(|()| false),
        Call::Iadd(scale) => rma.iaccumulate(target, at, data, scale)?.wait().map(|_| false),
        Call::Combine(op) => rma.accumulate_with(target, at, data, op).map(|()| false),
        Call::Icombine(op) => rma.iaccumulate_with(target, at, data, op)?.wait().map(|_| false),
        Call::Fetch(op) => rma.fetch_accumulate(target, at, data, op, into).map(|()| true),
    }
}

fn script(seed: usize, steps: usize) -> impl Iterator<Item = Step> {
    let mut rng = Rng::with_seed(seed as u64);
    (0..steps).map(move |_| Step::random(&mut rng))
}

fn every_operation_matches_the_model(comm: &Comm) -> Outcome {
    let (mut window, (next, previous)) = (Window::<i32>::new(comm, LEN)?, ring(comm));
    for round in 0..20 {
        let start = Vec::from_iter((0..LEN as i32).map(|at| at * 7919 - round as i32));
        window.local_mut().copy_from_slice(&start);
        let (mut theirs, mut ours) = (start.clone(), start);
        window.epoch(|rma| {
            for mut step in script(1000 * comm.rank() + round, 10) {
                match (step.model(&mut theirs), step.run(rma, next)) {
                    (None, Err(Error::SelfOverlap { .. })) | (Some(_), Ok(None)) => {}
                    (Some(expected), Ok(Some(fetched))) => {
                        assert_eq!(fetched, expected, "{:?}", step.call)
                    }
                    (expected, found) => panic!("{:?}: {found:?}, not {expected:?}", step.call),
                }
            }
            Ok(())
        })?;
        script(1000 * previous + round, 10).for_each(|step| drop(step.model(&mut ours)));
        assert!(window.local() == ours, "round {round}");
    }
    Ok(())
}

fn all_ranks_accumulate_into_overlapping_sections(comm: &Comm) -> Outcome {
    let mut window = Window::<i32>::new(comm, LEN)?;
    let targets = [0, comm.size() - 1];
    let sums = |rank| {
        let steps = script(rank, 40).filter(|step| step.pick.is_writable());
        steps.map(|step| Step { call: Call::Add(3), ..step }).zip(targets.into_iter().cycle())
    };
    window.epoch(|rma| {
        sums(comm.rank())
            .try_for_each(|(mut step, target)| Ok::<_, BoxError>(_ = step.run(rma, target)?))
    })?;
    let mut expected = vec![0; LEN];
    for (step, _) in (0..comm.size()).flat_map(sums).filter(|&(_, target)| target == comm.rank()) {
        step.model(&mut expected);
    }
    assert!(window.local() == expected);
    Ok(())
}
