//! The calls of a grid that involve its ranks.

use std::collections::BTreeSet;

use hpc_bufsys::{DirectedExchange, Error, Grid, Stencil};
use hpc_collectives::Collectives;
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};

use crate::{Outcome, refused};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        each_direction_brings_its_own_message,
        rows_and_planes_hold_their_ranks_in_order,
        grids_must_agree
    ]
}

fn each_direction_brings_its_own_message(comm: &Comm) -> Outcome {
    let stencils = [(Stencil::Faces, 1), (Stencil::Edges, 2), (Stencil::Corners, 3)];
    for ((stencil, most_steps), periodic) in
        stencils.into_iter().zip([[true; 3], [false, true, true], [true, false, true]])
    {
        let grid = Grid::new(comm.size(), periodic)?;
        let (shape, here) = (
            grid.shape().map(|len| len as isize),
            grid.coordinates(comm.rank()).unwrap().map(|at| at as isize),
        );
        let exists = |way: &[isize; 3]| {
            (1..=most_steps).contains(&way.iter().filter(|&&step| step != 0).count())
                && (0..3).all(|axis| {
                    periodic[axis] || (0..shape[axis]).contains(&(here[axis] + way[axis]))
                })
        };
        let expected = BTreeSet::from_iter(
            (0..27).map(|n| [n / 9 - 1, n / 3 % 3 - 1, n % 3 - 1]).filter(exists),
        );
        let mut halo = DirectedExchange::new(comm, &grid, stencil)?;
        let len = |way: [isize; 3], step: isize| (step * (3 * way[0] + way[1] + 4)) as usize;
        for step in 0..5 {
            assert!(
                halo.send_all(|_, buffer| Err(Error::InvalidArgument(
                    buffer.put(&1_u8).len().to_string()
                )))
                .is_err()
            );
            let mut round = halo.send_all(|way, buffer| {
                assert!(
                    buffer.is_empty() && grid.neighbour(comm.rank(), way) == Some(buffer.dest())
                );
                buffer.put(&1_u8).put(&[here, way]).put_slice(&vec![step as u128; len(way, step)]);
                Ok(())
            })?;
            let mut missing = expected.clone();
            while step != 2
                && let Some((from, mut message)) = round.recv()?
            {
                let (_, [there, way]) = (message.get::<u8>()?, message.get::<[[isize; 3]; 2]>()?);
                assert_eq!(message.get_slice::<u128>()?, vec![step as u128; len(way, step)]);
                assert!(message.is_empty() && missing.remove(&from.direction));
                assert_eq!(grid.rank_at(there.map(|at| at as usize)), Some(message.source()));
                for axis in 0..3 {
                    assert_eq!(from.direction[axis], -way[axis]);
                    assert_eq!(
                        there[axis] + from.wraps[axis] * shape[axis],
                        here[axis] + from.direction[axis]
                    );
                }
            }
            assert!(step == 2 || missing.is_empty());
        }
    }
    Ok(())
}

fn rows_and_planes_hold_their_ranks_in_order(comm: &Comm) -> Outcome {
    let grid = Grid::new(comm.size(), [false; 3])?;
    let renumbered = grid.renumber(comm)?;
    let comm = &renumbered;
    let at = |rank| grid.coordinates(rank).unwrap();
    for along in [[true, false, false], [false, true, true], [false; 3], [true; 3]] {
        let is_member = |&rank: &usize| {
            (0..3).all(|axis| along[axis] || at(rank)[axis] == at(comm.rank())[axis])
        };
        assert!(
            grid.sub_comm(comm, along)?
                .allgather(&[comm.rank()])?
                .into_iter()
                .eq((0..comm.size()).filter(is_member))
        );
    }
    Ok(())
}

fn grids_must_agree(comm: &Comm) -> Outcome {
    let larger = Grid::new(comm.size() + 1, [true])?;
    refused(comm, larger.renumber(comm), "but the Comm has")?;
    let many_axes = Grid::new(comm.size(), [true; 40])?;
    DirectedExchange::new(comm, &many_axes, Stencil::Faces)?.send_all(|_, _| Ok(()))?.recv()?;
    refused(
        comm,
        DirectedExchange::new(comm, &many_axes, Stencil::Corners),
        "40 axes have more than",
    )?;
    if comm.size() > 1 {
        let own = Grid::new(comm.size(), [comm.rank() == 0])?;
        refused(
            comm,
            DirectedExchange::new(comm, &own, Stencil::Faces),
            "disagree on the periodic axes",
        )?;
    }
    Ok(())
}
