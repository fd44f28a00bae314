//! Bad input gets an error that names the cause, and changes nothing.

use std::fmt::Debug;

use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_strided::ndarray::{Array2, Ix2, Ix3, IxDyn};
use hpc_strided::{DistributedArray, Distribution, Error, Ghosts, Op, Section, Window};

use crate::{Outcome, ring};

pub fn tests() -> Vec<RankTest> {
    let any = rank_tests![in_an_epoch, for_a_window, for_an_array, in_an_arrays_epoch];
    let several = rank_tests![ranks_that_disagree].into_iter().map(|test| test.at_least_ranks(2));
    any.into_iter().chain(several).collect()
}

#[track_caller]
fn refused<T: Debug>(result: Result<T, Error>, phrase: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
}

fn in_an_epoch(comm: &Comm) -> Outcome {
    let (mut window, next) = (Window::<i32>::with_mutexes(comm, 6, 1)?, ring(comm).0);
    let (block, twice) = (Section::new(0, &[2, 3], &[3, 1])?, Section::new(0, &[2, 3], &[2, 1])?);
    window.epoch(|rma| {
        refused(rma.put(comm.size(), 0..1, [1]), "there is no rank");
        refused(rma.flush(usize::MAX), "there is no rank");
        refused(rma.lock(comm.size(), 0), "there is no rank");
        refused(rma.try_lock(0, 1), "there is no mutex 1");
        refused(
            rma.put(next, Section::new(1, &[2, 3], &[3, 1])?, [1; 6]),
            "element 6 is outside the 6",
        );
        refused(rma.iput(next, [0, 6], [1, 1]), "element 6 is outside");
        refused(rma.put(next, [0, usize::MAX], [1, 1]), "too large");
        refused(rma.put(next, Section::new(1 << 62, &[1], &[1])?, [1]), "is outside");
        refused(rma.get(next, usize::MAX - 1..usize::MAX, &mut [0]), "too large");
        refused(rma.put(next, std::ops::Range { start: 3, end: 2 }, []), "runs backwards");
        refused(rma.fetch_add(next, 6, 1), "element 6 is outside");
        refused(rma.swap(next, usize::MAX, 1), "too large");
        refused(rma.wait_until(6, |_| true), "element 6 is outside");
        refused(rma.put_with_flag(next, 0..1, [1], 6, 1), "element 6 is outside");
        refused(
            rma.put(next, &block, [1; 5]),
            "the shape [5], but the remote elements have [2, 3]",
        );
        refused(rma.put(next, &block, Array2::ones((3, 2))), "the shape [3, 2]");
        refused(rma.accumulate(next, [0, 1], [1], 1), "the shape [1]");
        refused(rma.fetch_accumulate(next, &block, [1; 6], Op::Sum, &mut [0; 7]), "the shape [7]");
        refused(rma.fetch_accumulate(next, 0..6, [1; 5], Op::Sum, &mut [0; 6]), "the shape [5]");
        refused(rma.put(next, &twice, [1; 6]), "overlaps itself");
        refused(rma.accumulate(next, &twice, [1; 6], 1), "overlaps itself");
        Ok(())
    })?;
    assert_eq!(window.local(), [0; 6]);
    Ok(())
}

fn for_a_window(comm: &Comm) -> Outcome {
    let last = comm.size() - 1;
    let on_last = |len| if comm.rank() == last { len } else { 1 };
    let overflow = format!("rank {last} failed: the window's size is too large");
    refused(Window::<f64>::new(comm, on_last(usize::MAX / 4)), &overflow);
    refused(Window::<f64>::new(comm, on_last(1 << 44)), "cannot allocate");
    refused(Window::<f64>::with_mutexes(comm, 1, usize::MAX), "too large");
    Ok(())
}

fn for_an_array(comm: &Comm) -> Outcome {
    type Array = DistributedArray<u8, Ix2>;
    let fits = Distribution::new(&[4, 6], comm.size())?;
    refused(DistributedArray::<u8, Ix3>::new(comm, &fits), "the distribution has 2 axes");
    refused(Array::new(comm, &Distribution::new(&[4, 6], comm.size() + 1)?), "cannot be laid over");
    refused(
        Array::with_ghosts(comm, &fits, &[Ghosts::None]),
        "1 ghost widths were given for 2 axes",
    );
    refused(Array::with_ghosts(comm, &fits, &[Ghosts::Periodic(usize::MAX); 2]), "too large");
    refused(Array::with_ghosts(comm, &fits, &[Ghosts::Periodic(1 << 24); 2]), "cannot allocate");
    let point = Distribution::new(&[1; 16], comm.size())?;
    let made = DistributedArray::<u8, IxDyn>::with_ghosts(comm, &point, &[Ghosts::Periodic(1); 16]);
    refused(made, "ghosts along so many axes");
    let array = Array::new(comm, &fits)?;
    refused(array.transpose(&[0, 0], &fits), "does not name each of 2 axes once");
    refused(array.transpose(&[1, 0], &fits), "the copy has the shape [6, 4]");
    Ok(())
}

fn in_an_arrays_epoch(comm: &Comm) -> Outcome {
    let mut array =
        DistributedArray::<u8, Ix2>::new(comm, &Distribution::new(&[4, 6], comm.size())?)?;
    array.epoch(|global| {
        refused(global.put(&[0..4, 0..7], [1; 28]), "is not inside the shape [4, 6]");
        refused(global.put(&[0..4, 0..6, 0..1], [1; 24]), "3 ranges were given for 2 axes");
        refused(global.accumulate(&[0..4, 0..6], Array2::ones((6, 4)), 1), "the shape [6, 4]");
        refused(global.scatter(&[[0, 0], [4, 0]], &[1, 1]), "the index [4, 0] is outside");
        refused(global.scatter_add(&[[0, 0]], &[1, 1], 1), "the shape [2]");
        refused(global.gather(&[[0]], &mut [0]), "1 indices were given for 2 axes");
        refused(global.fetch_add(&[0, usize::MAX], 1), "is outside");
        Ok(())
    })?;
    assert!(array.local().iter().all(|&value| value == 0));
    Ok(())
}

fn ranks_that_disagree(comm: &Comm) -> Outcome {
    let odd = usize::from(comm.rank() == 1);
    refused(Window::<u8>::with_mutexes(comm, 1, odd), "disagree on the number of mutexes");
    let made = if odd == 1 {
        Window::<u32>::new(comm, 1).map(drop)
    } else {
        Window::<f32>::new(comm, 1).map(drop)
    };
    refused(made, "disagree on the type");
    let cut_at = |cut| Distribution::with_cuts(&[vec![0, cut, 4], vec![0, 4]]);
    refused(DistributedArray::<u8, Ix2>::new(comm, &cut_at(odd)?), "disagree on the cuts");
    let ghosts = [Ghosts::Bounded(odd); 2];
    refused(
        DistributedArray::<u8, Ix2>::with_ghosts(comm, &cut_at(1)?, &ghosts),
        "disagree on the ghosts",
    );
    let array = DistributedArray::<u8, Ix2>::new(comm, &cut_at(1)?)?;
    refused(array.transpose(&[odd, 1 - odd], &cut_at(2)?), "disagree on the axes");
    let backwards = comm.split(0, comm.size() - comm.rank())?;
    let mut stranger = DistributedArray::new(&backwards, &cut_at(1)?)?;
    refused(array.redistribute_into(&mut stranger), "not on the same ranks");
    Ok(())
}
