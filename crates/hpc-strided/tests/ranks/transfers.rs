//! Layouts and sizes that have broken other libraries, or MPI itself.

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_strided::ndarray::{Array2, s};
use hpc_strided::{Op, Section, Window};

use crate::{Outcome, ring};

pub fn tests() -> Vec<RankTest> {
    let mut tests = rank_tests![
        strides_need_not_divide_each_other,
        the_stride_of_a_single_row_means_nothing,
        repeated_indices_all_count,
        a_strided_get_is_right_as_soon_as_it_has_finished,
        a_long_fetching_accumulate_keeps_its_gaps,
        a_put_of_an_odd_size_stays_in_its_rank,
        empty_data_moves_nothing,
        sibling_communicators_have_their_own_windows,
        more_layouts_than_the_cache_holds,
        many_short_runs_travel_packed,
        short_runs_keep_their_gaps_whoever_packs_them,
        runs_of_every_length_keep_their_neighbours,
        large_elements_are_transposed_whole,
        many_requests_finish_in_any_order,
    ];
    let long = rank_tests![a_long_transfer_travels_in_pieces];
    tests.extend(long.into_iter().map(RankTest::without_simulator));
    tests.extend(rank_tests![offsets_go_beyond_32_bits].into_iter().map(RankTest::large));
    tests
}

fn strides_need_not_divide_each_other(comm: &Comm) -> Outcome {
    let mut window = Window::<i64>::new(comm, 9)?;
    let section = Section::new(0, &[2, 2], &[5, 2])?;
    window.epoch(|rma| {
        rma.put(ring(comm).0, &section, [1, 2, 3, 4])?;
        Ok(rma.accumulate(ring(comm).0, &section, [1, 2, 3, 4], 10)?)
    })?;
    assert_eq!(window.local(), [11, 0, 22, 0, 0, 33, 0, 44, 0]);
    Ok(())
}

fn the_stride_of_a_single_row_means_nothing(comm: &Comm) -> Outcome {
    let (mut window, row) = (Window::<i32>::new(comm, 512)?, Vec::from_iter(1..=512));
    for stride in [1, 0, isize::MAX, isize::MIN] {
        let section = Section::new(0, &[1, 512], &[stride, 1])?;
        window.local_mut().fill(0);
        window.epoch(|rma| Ok(rma.put(ring(comm).0, &section, &row)?))?;
        assert_eq!(window.local(), row);
    }
    Ok(())
}

/// Open MPI 4 loses updates if one datatype repeats an element.
fn repeated_indices_all_count(comm: &Comm) -> Outcome {
    let (mut window, next) = (Window::<f64>::new(comm, 7)?, ring(comm).0);
    window.epoch(|rma| {
        rma.accumulate(next, [3, 3, 5], [1.0, 2.0, 4.0], 1.0)?;
        rma.put(next, [0, 1, 0], [7.0, 8.0, 9.0])?;
        let mut old = [0.0; 3];
        rma.fetch_accumulate(next, [6, 6, 6], [1.0, 2.0, 4.0], Op::Sum, &mut old)?;
        assert_eq!(old, [0.0, 1.0, 3.0]);
        Ok(())
    })?;
    assert_eq!(window.local(), [9.0, 8.0, 0.0, 3.0, 0.0, 4.0, 7.0]);
    Ok(())
}

/// MPICH 4 ends the request of a get early if its datatype is derived. On MPI's route, only the
/// second and third layouts take a datatype.
fn a_strided_get_is_right_as_soon_as_it_has_finished(comm: &Comm) -> Outcome {
    let (mut window, next) = (Window::<i64>::new(comm, 16 << 10)?, ring(comm).0);
    window
        .local_mut()
        .iter_mut()
        .enumerate()
        .for_each(|(at, value)| *value = (at + comm.rank()) as i64);
    Ok(window.epoch(|rma| {
        for (blocks, run) in [(16, 2), (8, 2), (16, 512)] {
            let section = Section::new(0, &[blocks, run], &[2 * run as isize, 1])?;
            let expected =
                Vec::from_iter((0..blocks * run).map(|at| (at + at / run * run + next) as i64));
            assert!(rma.iget(next, &section, vec![0; blocks * run])?.wait()? == expected);
            let mut request = rma.iget(next, &section, vec![0; blocks * run])?;
            while !request.test()? {}
            assert!(request.wait()? == expected);
        }
        Ok(())
    })?)
}

/// Open MPI 4's `pt2pt` component overruns its own buffer in this call.
fn a_long_fetching_accumulate_keeps_its_gaps(comm: &Comm) -> Outcome {
    const RUN: usize = 2048;
    let (mut window, section) =
        (Window::<i64>::new(comm, 3 * RUN)?, Section::new(0, &[2, RUN], &[2 * RUN as isize, 1])?);
    window.local_mut().copy_from_slice(&[[1; RUN], [2; RUN], [3; RUN]].concat());
    let mut old = vec![0; 2 * RUN];
    window.epoch(|rma| {
        Ok(rma.fetch_accumulate(ring(comm).0, &section, vec![10; 2 * RUN], Op::Sum, &mut old)?)
    })?;
    assert!(old == [[1; RUN], [3; RUN]].concat());
    assert!(window.local() == [[11; RUN], [2; RUN], [13; RUN]].concat());
    Ok(())
}

/// MPICH 4 misplaces puts in windows whose sizes are not multiples of 16.
fn a_put_of_an_odd_size_stays_in_its_rank(comm: &Comm) -> Outcome {
    let (len_of, (next, previous)) = (|rank: usize| [9, 0, 4099, 1][rank % 4], ring(comm));
    let mut window = Window::<[u8; 1]>::new(comm, len_of(comm.rank()))?;
    assert_eq!((window.len_of(next), window.len_of(comm.size())), (Some(len_of(next)), None));
    window.epoch(|rma| {
        Ok(rma.put(next, 0..len_of(next), vec![[comm.rank() as u8 + 1]; len_of(next)])?)
    })?;
    assert!(window.local() == vec![[previous as u8 + 1]; len_of(comm.rank())]);
    Ok(())
}

/// An empty `Vec<u8>` lies at the address that Open MPI takes for `MPI_IN_PLACE`.
fn empty_data_moves_nothing(comm: &Comm) -> Outcome {
    let (mut window, next) = (Window::<u8>::new(comm, 0)?, ring(comm).0);
    let far_and_empty = Section::new(usize::MAX, &[usize::MAX, 0], &[isize::MIN, 1])?;
    window.epoch(|rma| {
        rma.put(next, 0..0, Vec::new())?;
        rma.get(next, &far_and_empty, &mut Vec::new())?;
        rma.accumulate(next, [], Vec::new(), 3)?;
        rma.fetch_accumulate(next, &far_and_empty, [], Op::Max, &mut Vec::new())?;
        assert!(rma.iget(next, [], Vec::new())?.wait()?.is_empty());
        Ok(())
    })?;
    assert!(window.local().is_empty());
    Ok(())
}

/// On Open MPI 4, windows that are made at once on such communicators can share their memory.
fn sibling_communicators_have_their_own_windows(comm: &Comm) -> Outcome {
    let (colour, half) = (comm.rank() % 2, comm.split(comm.rank() % 2, comm.size() - comm.rank())?);
    for _ in 0..3 {
        let mut window = Window::<i64>::new(&half, 1)?;
        window.epoch(|rma| {
            (0..half.size())
                .try_for_each(|rank| Ok(rma.accumulate(rank, 0..1, [1], 1 + colour as i64)?))
        })?;
        comm.barrier()?;
        assert_eq!(window.local(), [(half.size() * (1 + colour)) as i64]);
    }
    Ok(())
}

/// MPICH 4 also fails an assertion at its end if any of these datatypes is leaked.
fn more_layouts_than_the_cache_holds(comm: &Comm) -> Outcome {
    let mut window = Window::<i32>::new(comm, 102)?;
    window.epoch(|rma| {
        for stride in (2..102).chain((2..102).rev()) {
            drop(rma.iaccumulate(
                ring(comm).0,
                Section::new(0, &[2], &[stride])?,
                [1, stride as i32],
                1,
            )?);
        }
        Ok(())
    })?;
    assert_eq!(
        window.local(),
        Vec::from_iter([200, 0].into_iter().chain((2..102).map(|at| 2 * at)))
    );
    Ok(())
}

/// As datatypes, these runs would take Open MPI 5 seconds over TCP.
fn many_short_runs_travel_packed(comm: &Comm) -> Outcome {
    const RUNS: usize = 32_768;
    let (mut window, (next, previous)) = (Window::<i64>::new(comm, 3 * RUNS)?, ring(comm));
    let section = Section::new(3 * RUNS - 3, &[RUNS, 2], &[-3, 1])?;
    let data = |rank| Array2::from_shape_fn((RUNS, 2), |(run, at)| (2 * run + at + rank) as i64);
    window.epoch(|rma| {
        let mut back = Array2::zeros((2, RUNS));
        rma.put(next, &section, data(comm.rank()))?;
        rma.get(next, &section, back.view_mut().reversed_axes())?;
        assert!(back.t() == data(comm.rank()));
        rma.accumulate(next, &section, data(comm.rank()), 2)?;
        rma.atomic_get(next, &section, back.view_mut().reversed_axes())?;
        assert!(back.t() == 3 * data(comm.rank()));
        Ok(())
    })?;
    let stored = Array2::from_shape_vec((RUNS, 3), window.local().to_vec())?;
    assert!(stored.slice(s![..;-1, ..2]) == 3 * data(previous) && stored.column(2).sum() == 0);
    Ok(())
}

/// It is longer than a piece of either route.
fn a_long_transfer_travels_in_pieces(comm: &Comm) -> Outcome {
    const ROWS: usize = 2100;
    const RUN: usize = 1024;
    let (is_origin, last) = (comm.rank() == 0, comm.size() - 1);
    let len = if comm.rank() == last { ROWS * (RUN + 1) } else { 0 };
    let section = Section::new(0, &[ROWS, RUN], &[RUN as isize + 1, 1])?;
    let mut window = Window::<i64>::new(comm, len)?;
    window.epoch(|rma| {
        if is_origin {
            let (data, mut old) = (Vec::from_iter(0..(ROWS * RUN) as i64), vec![0; ROWS * RUN]);
            rma.put(last, &section, &data)?;
            rma.fetch_accumulate(last, &section, &data, Op::Sum, &mut old)?;
            assert!(old == data);
        }
        Ok(())
    })?;
    for (row, values) in (0..).zip(window.local().chunks(RUN + 1)) {
        let doubled = (0..RUN as i64).map(|at| 2 * (row * RUN as i64 + at));
        assert!(values.iter().copied().eq(doubled.chain([0])), "row {row}");
    }
    Ok(())
}

/// On MPICH, the size decides between a request and a datatype.
fn short_runs_keep_their_gaps_whoever_packs_them(comm: &Comm) -> Outcome {
    let (next, previous) = ring(comm);
    for rows in [500, 2000, 6000] {
        let mut window = Window::<i32>::new(comm, 4 * rows)?;
        window.local_mut().fill(-1);
        let section = Section::new(1, &[rows, 3], &[4, 1])?;
        let data = |rank: usize| Vec::from_iter((0..3 * rows).map(|at| (at + rank) as i32));
        let times = |factor, rank| Vec::from_iter(data(rank).iter().map(|value| factor * value));
        let (own, mut back) = (data(comm.rank()), vec![0; 3 * rows]);
        window.epoch(|rma| {
            rma.put(next, &section, &own)?;
            rma.accumulate(next, &section, &own, 2)?;
            rma.get(next, &section, &mut back)?;
            assert!(back == times(3, comm.rank()));
            rma.fetch_accumulate(next, &section, &own, Op::Sum, &mut back)?;
            assert!(back == times(3, comm.rank()));
            Ok(())
        })?;
        let expected =
            Vec::from_iter(times(4, previous).chunks(3).map(|run| [&[-1], run].concat()));
        assert!(window.local() == expected.concat(), "{rows} rows");
    }
    Ok(())
}

fn runs_of_every_length_keep_their_neighbours(comm: &Comm) -> Outcome {
    let mut window = Window::<u8>::new(comm, 2 * 2052)?;
    for run in (1..=270).chain([2047, 2048, 2049]) {
        let data = Vec::from_iter((0..2 * run).map(|at| (at % 250) as u8 + 1));
        let section = Section::new(1, &[2, run], &[run as isize + 1, 1])?;
        window.local_mut().fill(0);
        window.epoch(|rma| Ok(rma.put(comm.rank(), &section, &data)?))?;
        assert!(
            window.local()[..2 * run + 3]
                == [&[0], &data[..run], &[0], &data[run..], &[0]].concat(),
            "{run}"
        );
    }
    Ok(())
}

fn large_elements_are_transposed_whole(comm: &Comm) -> Outcome {
    let mut window = Window::<[u16; 3]>::new(comm, 37 * 23)?;
    let data = Array2::from_shape_fn((23, 37), |(row, column)| [row as u16, column as u16, 9]);
    window.epoch(|rma| Ok(rma.put(ring(comm).0, 0..37 * 23, data.t())?))?;
    assert!(window.local().iter().eq(data.t()));
    Ok(())
}

fn many_requests_finish_in_any_order(comm: &Comm) -> Outcome {
    let (mut window, size) = (Window::<i64>::new(comm, 30 * comm.size())?, comm.size());
    let places = || (0..30).map(|at| (at % size, at * size + comm.rank()));
    Ok(window.epoch(|rma| {
        let puts = places().map(|(rank, at)| rma.iput(rank, at..at + 1, vec![at as i64 + 1]));
        for (put, (_, at)) in puts.collect::<Result<Vec<_>, _>>()?.into_iter().zip(places()).rev() {
            assert_eq!(put.wait()?, [at as i64 + 1]);
        }
        let gets = places().map(|(rank, at)| rma.iget(rank, at..at + 1, [0]));
        for (get, (_, at)) in gets.collect::<Result<Vec<_>, _>>()?.into_iter().zip(places()).rev() {
            assert_eq!(get.wait()?, [at as i64 + 1]);
        }
        Ok(())
    })?)
}

fn offsets_go_beyond_32_bits(comm: &Comm) -> Outcome {
    const FAR: usize = (1 << 32) + 7;
    let mut window = Window::<i8>::new(comm, if comm.rank() == 0 { FAR + 2 } else { 0 })?;
    let section = Section::new(FAR, &[2, 2], &[-(FAR as isize), 1])?;
    window.epoch(|rma| {
        rma.accumulate(0, &section, [1, 2, 3, 4], 1)?;
        rma.barrier()?;
        let sums = [1, 2, 3, 4].map(|value| value * comm.size() as i8);
        assert_eq!(rma.iget(0, &section, [0; 4])?.wait()?, sums);
        assert_eq!(rma.iget(0, [FAR + 1, 0], [0; 2])?.wait()?, sums[1..3]);
        Ok(())
    })?;
    assert!(
        comm.rank() > 0 || (window.local()[FAR] == comm.size() as i8 && window.local()[7] == 0)
    );
    Ok(())
}
