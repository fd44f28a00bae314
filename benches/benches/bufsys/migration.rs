//! In each step, the same share of the particles crosses to the partner rank, or back.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Side, Suite, by_hand};
use hpc_bufsys::{BufferSystem, Peers};

/// Its owner in even steps and in odd ones, and two more words.
type Particle = [u64; 4];

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    let comm = suite.comm();
    let (rank, size) = (comm.rank(), comm.size());
    let partner = (rank ^ 1).min(size - 1);
    for (count, percent) in
        [100, 100_000].into_iter().flat_map(|count| [1, 10, 50].map(|percent| (count, percent)))
    {
        let name = format!("bufsys/migration/{percent} % of {count}");
        let count = count * suite.scale();
        let particle = |id: usize| {
            [rank, if id % 100 < percent { partner } else { rank }, id, 0].map(|word| word as u64)
        };
        let mut start: Vec<Particle> = (0..count).map(particle).collect();
        fastrand::Rng::with_seed(rank as u64).shuffle(&mut start);
        let mut buffers = BufferSystem::new(comm, Peers::symmetric([partner]))?;
        let mut peer = Peer { counts: [(); 4].map(|()| vec![0; size]), ..Peer::default() };
        suite.measure(
            Case::new(&name, &["counts and MPI_Alltoallv"], [1.3, 1.0]),
            |side, timer| {
                let (mut particles, mut step) = (start.clone(), 0);
                timer.repeat(|| {
                    step ^= 1;
                    let owner = |particle: &Particle| particle[step & 1] as usize;
                    match side {
                        Side::Ours => buffers.migrate(&mut particles, owner)?,
                        Side::Peer(_) => peer.migrate(&mut particles, rank, owner),
                        Side::Limit => {
                            _ = black_box(black_box(&particles).iter().map(owner).sum::<usize>())
                        }
                    }
                    Ok(())
                })?;
                let is_home = particles.iter().all(|particle| particle[step] == rank as u64);
                let ids: u64 = particles.iter().map(|particle| particle[2]).sum();
                assert!(side == Side::Limit || (is_home && ids == (0..count as u64).sum::<u64>()));
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// It keeps all its buffers, and moves no particle that stays but to fill a gap.
#[derive(Default)]
struct Peer {
    gaps: Vec<u32>,
    leavers: Vec<Particle>,
    /// The words that leave, where they start, and the same for those that come.
    counts: [Vec<i32>; 4],
}

impl Peer {
    fn migrate(
        &mut self,
        particles: &mut Vec<Particle>,
        rank: usize,
        owner: impl Fn(&Particle) -> usize,
    ) {
        let ([out, out_at, back, back_at], mut count) = (&mut self.counts, 0);
        self.gaps.resize(particles.len() + 1, 0);
        for (index, particle) in (0..).zip(&*particles) {
            self.gaps[count] = index;
            count += usize::from(owner(particle) != rank);
        }
        let gaps = &self.gaps[..count];
        out.fill(0);
        gaps.iter().for_each(|&gap| out[owner(&particles[gap as usize])] += 4);
        (1..out.len()).for_each(|dest| out_at[dest] = out_at[dest - 1] + out[dest - 1]);
        back_at.copy_from_slice(out_at);
        self.leavers.resize(count, [0; 4]);
        for &gap in gaps.iter().rev() {
            let particle = particles.swap_remove(gap as usize);
            let next = &mut back_at[owner(&particle)];
            self.leavers[*next as usize / 4] = particle;
            *next += 4;
        }
        by_hand! {
            let (word, world) = (RSMPI_UINT64_T, RSMPI_COMM_WORLD);
            MPI_Alltoall(out.as_ptr().cast(), 1, RSMPI_INT32_T, back.as_mut_ptr().cast(), 1, RSMPI_INT32_T, world);
            let mut words = 0;
            back_at.iter_mut().zip(&*back).for_each(|(at, count)| (*at, words) = (words, words + count));
            particles.reserve(words as usize / 4);
            let (from, to) = (self.leavers.as_ptr().cast(), particles.spare_capacity_mut().as_mut_ptr().cast());
            MPI_Alltoallv(from, out.as_ptr(), out_at.as_ptr(), word, to, back.as_ptr(), back_at.as_ptr(), word, world);
            particles.set_len(particles.len() + words as usize / 4);
        }
    }
}
