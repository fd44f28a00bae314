//! The three ways to make a section.

use std::collections::BTreeSet;

use hpc_comm::Sim;
use hpc_strided::ndarray::{ArrayD, Order, ShapeBuilder, SliceInfoElem, s};
use hpc_strided::{Error, Section, Window};
use proptest::collection::vec;
use proptest::prelude::*;

/// The length of an axis, and a pick from it that `ndarray` accepts.
fn axis() -> impl Strategy<Value = (usize, SliceInfoElem)> {
    (1..5_isize).prop_flat_map(|len| {
        let step = prop_oneof![-3..0_isize, 1..4_isize];
        let slice = (-len..=len, proptest::option::of(-len..=len), step)
            .prop_map(|(start, end, step)| SliceInfoElem::Slice { start, end, step });
        let whole = prop_oneof![Just(1), Just(-1)].prop_map(|step| SliceInfoElem::Slice {
            start: 0,
            end: None,
            step,
        });
        let index = (-len..len).prop_map(SliceInfoElem::Index);
        (Just(len as usize), prop_oneof![slice, whole, index])
    })
}

/// The offsets from the first element, last axis fastest.
fn offsets(axes: &[(usize, isize)]) -> Vec<isize> {
    axes.iter().fold(vec![0], |offsets, &(len, stride)| {
        offsets.iter().flat_map(|at| (0..len as isize).map(move |n| at + n * stride)).collect()
    })
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn a_slice_picks_what_ndarray_picks(
        axes in vec(axis(), 0..9),
        is_fortran: bool,
        new_axis in 0..20_usize,
    ) {
        let (shape, mut picks): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        if new_axis <= picks.len() {
            picks.insert(new_axis, SliceInfoElem::NewAxis);
        }
        let places = (0..shape.iter().product()).collect();
        let array = ArrayD::<usize>::from_shape_vec(shape.clone().set_f(is_fortran), places)?;
        let (view, order) = (array.slice(&picks[..]), Order::column_major(is_fortran));
        let section = Section::slice(&shape, order, &picks)?;
        prop_assert_eq!(section.shape(), view.shape());
        prop_assert!(section.indices().eq(view.iter().copied()));
    }

    #[test]
    fn armci_counts_bytes_and_lists_the_fastest_axis_first(
        run in 0..4_usize,
        levels in vec((0..4_usize, -9..10_isize), 0..8),
    ) {
        let count = Vec::from_iter([4 * run].into_iter().chain(levels.iter().map(|level| level.0)));
        let stride = Vec::from_iter(levels.iter().map(|level| 4 * level.1));
        let axes = Vec::from_iter(levels.into_iter().rev().chain([(run, 1)]));
        let section = Section::from_armci::<f32>(4 * 500, &count, &stride)?;
        prop_assert!(section.indices().eq(offsets(&axes).iter().map(|at| (at + 500) as usize)));
    }

    #[test]
    fn a_put_is_refused_exactly_if_it_leaves_the_window_or_repeats_an_element(
        offset in 0..60_isize,
        axes in vec((1..4_usize, -12..13_isize), 1..5),
    ) {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
        let places = Vec::from_iter(offsets(&axes).iter().map(|at| at + offset));
        let put = Sim::new(1).run(|comm| {
            Ok(Window::<u8>::new(comm, 60)?.epoch(|rma| {
                let section = Section::new(offset as usize, &shape, &strides);
                Ok(section.and_then(|section| rma.put(0, section, vec![1; places.len()])))
            })?)
        });
        let is_inside = places.iter().all(|at| (0..60).contains(at));
        let is_distinct = BTreeSet::from_iter(&places).len() == places.len();
        match put?.remove(0) {
            Ok(()) => prop_assert!(is_inside && is_distinct),
            Err(Error::SelfOverlap { .. }) => prop_assert!(is_inside && !is_distinct),
            Err(error) => prop_assert!(matches!(error, Error::OutOfBounds { .. }) && !is_inside, "{error}"),
        }
    }
}

#[test]
fn bad_arguments_are_named() {
    let zero_step = [SliceInfoElem::Slice { start: 0, end: None, step: 0 }];
    let cases = [
        (Section::new(0, &[2, 2], &[1]), "1 strides were given for 2 axes"),
        (Section::new(3, &[2], &[-4]), "reaches element -1"),
        (Section::new(0, &[2], &[isize::MIN]), "reaches element -"),
        (Section::new(1, &[2], &[isize::MAX]), "last element is too large"),
        (Section::new(0, &[usize::MAX, 2], &[0, 0]), "length is too large"),
        (Section::slice(&[3, 4], Order::C, s![..]), "1 slices were given for 2 axes"),
        (Section::slice(&[3, 4], Order::C, s![3, ..]), "3 is outside axis 0"),
        (Section::slice(&[3, 4], Order::F, s![.., -5..]), "is outside axis 1"),
        (Section::slice(&[3], Order::C, zero_step), "the step along axis 0 is 0"),
        (Section::slice(&[usize::MAX, 2], Order::C, s![0, 0]), "length is too large"),
        (Section::from_armci::<f64>(0, &[8], &[8]), "one count more than strides"),
        (Section::from_armci::<f64>(4, &[8], &[]), "an offset of 4 bytes"),
        (Section::from_armci::<f64>(0, &[12], &[]), "a count of 12 bytes"),
        (Section::from_armci::<f64>(0, &[8, 2], &[20]), "a stride of 20 bytes"),
    ];
    for (made, phrase) in cases {
        let message = made.unwrap_err().to_string();
        assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn offsets_have_64_bits() {
    let section = Section::slice(&[1 << 30, 1 << 30], Order::C, s![-2..;-1, 5]).unwrap();
    assert!(section.indices().eq([(1 << 60) - (1 << 30) + 5, (1 << 60) - (2 << 30) + 5]));
}
