//! The parallel half of the molecular dynamics, on plain MPI.
//!
//! The cells are few, so each rank holds all their costs and owners. Ghosts of one owner lie end to
//! end, so positions arrive in their place and forces leave from theirs.

use std::ops::Range;

use bytemuck::Zeroable;
use mini_apps::md::{Atom, STEPS_IN_AN_EPOCH, System};
use mpi_sys::*;

/// Each peer, with its part of an array.
type Parts = Vec<(i32, Range<usize>)>;

fn parts(counts: &[i32]) -> (Parts, usize) {
    let (mut parts, mut end) = (Parts::new(), 0);
    for (peer, &count) in (0..).zip(counts).filter(|(_, count)| **count > 0) {
        parts.push((peer, end..end + count as usize));
        end += count as usize;
    }
    (parts, end)
}

/// Returns the parts that come, and their length, given the rank of each element that leaves.
fn announce(dests: impl Iterator<Item = usize>, size: usize) -> [(Parts, usize); 2] {
    let (mut leaving, mut coming) = (vec![0; size], vec![0; size]);
    dests.for_each(|dest| leaving[dest] += 1);
    let (from, to) = (leaving.as_ptr().cast(), coming.as_mut_ptr().cast());
    unsafe { MPI_Alltoall(from, 1, RSMPI_INT32_T, to, 1, RSMPI_INT32_T, RSMPI_COMM_WORLD) };
    [parts(&leaving), parts(&coming)]
}

fn exchange<T>(from: (&[T], &Parts), to: (&mut [T], &Parts), requests: &mut Vec<MPI_Request>) {
    unsafe {
        let (byte, world) = (RSMPI_UINT8_T, RSMPI_COMM_WORLD);
        requests.resize(from.1.len() + to.1.len(), RSMPI_REQUEST_NULL);
        let (receives, sends) = requests.split_at_mut(to.1.len());
        for ((peer, part), request) in to.1.iter().zip(receives) {
            let (start, len) = (to.0.as_mut_ptr().add(part.start), part.len() * size_of::<T>());
            MPI_Irecv(start.cast(), len as i32, byte, *peer, 0, world, request);
        }
        for ((peer, part), request) in from.1.iter().zip(sends) {
            let (start, len) = (from.0.as_ptr().add(part.start), part.len() * size_of::<T>());
            MPI_Isend(start.cast(), len as i32, byte, *peer, 0, world, request);
        }
        MPI_Waitall(requests.len() as i32, requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE);
    }
}

fn add_up(values: &mut [f64]) {
    let (start, len) = (values.as_mut_ptr().cast(), values.len() as i32);
    let same = hpc_benches::in_place();
    unsafe { MPI_Allreduce(same, start, len, RSMPI_DOUBLE, RSMPI_SUM, RSMPI_COMM_WORLD) };
}

/// Gives each cell to the rank in whose share the middle of its cost lies.
fn balance(cells: &[u64], costs: &[f64], size: usize, owners: &mut [usize]) {
    let mut all = vec![0.0; owners.len()];
    cells.iter().zip(costs).for_each(|(&cell, cost)| all[cell as usize] += cost);
    add_up(&mut all);
    let (share, mut before) = (all.iter().sum::<f64>() / size as f64, 0.0);
    for (owner, cost) in owners.iter_mut().zip(all) {
        *owner = (((before + cost / 2.0) / share) as usize).min(size - 1);
        before += cost;
    }
}

fn migrate(atoms: &mut Vec<Atom>, owners: &[usize], (rank, size): (usize, usize)) {
    let (owner, mut leavers) = (|atom: &Atom| owners[atom.cell as usize], Vec::new());
    for index in (0..atoms.len()).rev() {
        if owner(&atoms[index]) != rank {
            leavers.push(atoms.swap_remove(index));
        }
    }
    leavers.sort_by_key(owner);
    let [(leaving, _), (coming, count)] = announce(leavers.iter().map(owner), size);
    let stayers = atoms.len();
    atoms.resize(stayers + count, Atom::zeroed());
    exchange((&leavers, &leaving), (&mut atoms[stayers..], &coming), &mut Vec::new());
}

pub fn run(md: &mut System<'_>, epochs: usize) {
    let (mut rank, mut size) = (0, 0);
    unsafe {
        MPI_Comm_rank(RSMPI_COMM_WORLD, &mut rank);
        MPI_Comm_size(RSMPI_COMM_WORLD, &mut size);
    }
    let (rank, size) = (rank as usize, size as usize);
    let mut owners = vec![0; md.space.cell_count()];
    let (mut packed, mut requests) = (Vec::new(), Vec::new());
    for _ in 0..epochs {
        if let Some((cells, costs)) = md.costs_if_due() {
            balance(&cells, &costs, size, &mut owners);
        }
        migrate(&mut md.atoms, &owners, (rank, size));
        let exports = md.exports(rank, |cell| owners[cell as usize]);
        let dests = exports.iter().map(|&(dest, _)| dest);
        let [(exported, _), (imported, ghost_count)] = announce(dests, size);
        for _ in 0..STEPS_IN_AN_EPOCH {
            let (own, ghosts) = md.positions(ghost_count);
            packed.clear();
            packed.extend(exports.iter().map(|&(_, index)| own[index]));
            exchange((&packed, &exported), (ghosts, &imported), &mut requests);
            let (ghosts, own) = md.forces();
            exchange((ghosts, &imported), (&mut packed, &exported), &mut requests);
            for (&(_, index), force) in exports.iter().zip(&packed) {
                (0..3).for_each(|axis| own[index][axis] += force[axis]);
            }
            md.advance();
        }
    }
    add_up(md.history.as_flattened_mut());
}
