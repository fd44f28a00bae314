//! Ghost cells, against the whole array.

use fastrand::Rng;
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_strided::ndarray::{ArrayD, Dimension};
use hpc_strided::{Distribution, Ghosts};

use crate::Outcome;
use crate::arrays::{Array, random_array};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        every_ghost_mirrors_its_element,
        ghosts_may_wrap_around_many_times,
        an_update_carries_the_values_of_its_start,
        an_abandoned_update_leaves_the_next_whole,
        an_array_without_elements_has_nothing_to_update,
    ]
}

/// Ghosts hold their element plus `added`, or still -1 if they mirror none.
#[track_caller]
fn assert_ghosts(array: &Array, whole: &ArrayD<i64>, added: i64) {
    for (stored, &found) in array.local_with_ghosts().indexed_iter() {
        let mut is_owned = true;
        let global = (0..whole.ndim()).map(|axis| {
            let (ghosts, block, len) =
                (array.ghosts()[axis], &array.block()[axis], whole.shape()[axis] as isize);
            let at = (block.start + stored[axis]) as isize - ghosts.width() as isize;
            is_owned &= at >= 0 && block.contains(&(at as usize));
            (matches!(ghosts, Ghosts::Periodic(_)) || (0..len).contains(&at))
                .then(|| at.rem_euclid(len) as usize)
        });
        let global = global.collect::<Vec<_>>().into_iter().collect::<Option<Vec<_>>>();
        let expected =
            global.filter(|_| !array.local().is_empty()).map_or(-1, |at| whole[&at[..]] + added);
        assert!(is_owned || found == expected, "{found} at {:?} of {array:?}", stored.slice());
    }
}

fn every_ghost_mirrors_its_element(comm: &Comm) -> Outcome {
    let mut rng = Rng::with_seed(4);
    for axes in [1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 5] {
        let (mut array, whole) = random_array(&mut rng, comm, axes)?;
        let before = array.local().to_owned();
        array.update_ghosts()?;
        assert_ghosts(&array, &whole, 0);
        assert_eq!(array.local(), before);
    }
    Ok(())
}

fn ghosts_may_wrap_around_many_times(comm: &Comm) -> Outcome {
    let whole = ArrayD::from_shape_fn(&[2, 3, 2][..], |at| (9 * at[0] + 3 * at[1] + at[2]) as i64);
    let ghosts = [Ghosts::Periodic(9), Ghosts::Bounded(4), Ghosts::Periodic(13)];
    let distribution = Distribution::new(whole.shape(), comm.size())?;
    let mut array = Array::with_ghosts(comm, &distribution, &ghosts)?;
    let own = whole.slice_each_axis(|axis| array.block()[axis.axis.index()].clone().into());
    array.local_with_ghosts_mut().fill(-1);
    array.local_mut().assign(&own);
    let mut update = array.iupdate_ghosts()?;
    update.local_mut().fill(-2);
    update.wait()?;
    assert_ghosts(&array, &whole, 0);
    Ok(())
}

fn an_update_carries_the_values_of_its_start(comm: &Comm) -> Outcome {
    let mut rng = Rng::with_seed(5);
    for _ in 0..3 {
        let (mut array, whole) = random_array(&mut rng, comm, 2)?;
        for step in 0..20 {
            let mut update = array.iupdate_ghosts()?;
            update.local_mut().mapv_inplace(|value| value + 1);
            while step % 2 == 0 && !update.test()? {}
            update.wait()?;
            assert_ghosts(&array, &whole, step);
        }
    }
    Ok(())
}

fn an_abandoned_update_leaves_the_next_whole(comm: &Comm) -> Outcome {
    let mut rng = Rng::with_seed(6);
    for _ in 0..3 {
        let (mut array, whole) = random_array(&mut rng, comm, 2)?;
        for step in 0..4 {
            let update = array.iupdate_ghosts()?;
            match (step + comm.rank()) % 3 {
                0 => std::mem::forget(update),
                1 => drop(update),
                _ => update.wait()?,
            }
            array.local_mut().mapv_inplace(|value| value + 1);
        }
        array.update_ghosts()?;
        assert_ghosts(&array, &whole, 4);
        drop(array.iupdate_ghosts()?);
    }
    Ok(())
}

fn an_array_without_elements_has_nothing_to_update(comm: &Comm) -> Outcome {
    let distribution = Distribution::new(&[0, 5], comm.size())?;
    let mut array = Array::with_ghosts(comm, &distribution, &[Ghosts::Periodic(1); 2])?;
    array.local_with_ghosts_mut().fill(-1);
    array.update_ghosts()?;
    array.epoch(|global| Ok(global.get(&[0..0, 0..5], &mut [])?))?;
    assert!(array.local().is_empty() && array.local_with_ghosts().iter().all(|&ghost| ghost == -1));
    Ok(())
}
