//! Files compared with a serial model.

use fastrand::Rng;
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use hpc_rma_aggr::{Block, Config, Extent, Plan, Strategy};

use crate::support::{Folder, Interleaved, Outcome, rank_and_size, refusal, small};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        random_extents_match_the_model,
        random_reads_may_overlap_and_such_writes_are_refused,
        buffers_of_many_locks_match_the_model,
        ranks_may_have_no_bytes,
        update_keeps_other_bytes_and_create_does_not,
        offsets_go_beyond_32_bits,
        each_group_gets_its_own_file,
    ]
}

/// An extent of `rank`, and the offset of each of its bytes, worked out one by one.
struct Drawn {
    rank: usize,
    extent: Extent,
    offsets: Vec<usize>,
}

fn draw(rng: &mut Rng, ranks: usize) -> Drawn {
    let start = rng.usize(..1500);
    let (extent, offsets) = match rng.u8(..3) {
        0 => {
            let len = rng.usize(..90);
            (Extent::new(start as u64, len as u64), (start..start + len).collect())
        }
        1 => {
            let (len, stride, count) = (rng.usize(..9), rng.usize(..50), rng.usize(..15));
            let offsets = (0..count * len).map(|at| start + at / len * stride + at % len);
            (
                Extent::strided(start as u64, len as u64, stride as u64, count as u64),
                offsets.collect(),
            )
        }
        _ => {
            let (size, shape) = (rng.usize(1..4), [(); 3].map(|()| rng.usize(1..6)));
            let first = shape.map(|len| rng.usize(..len));
            let ranges =
                [0, 1, 2].map(|axis| first[axis]..rng.usize(first[axis] + 1..=shape[axis]));
            let is_inside = |byte: &usize| {
                let at = byte / size;
                let index = [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
                (0..3).all(|axis| ranges[axis].contains(&index[axis]))
            };
            let inside = (0..size * shape.iter().product::<usize>()).filter(is_inside);
            let extent = Extent::block(start as u64, size as u64, &Block::new(&shape, &ranges));
            (extent, inside.map(|byte| start + byte).collect())
        }
    };
    Drawn { rank: rng.usize(..ranks), extent, offsets }
}

fn draw_config(rng: &mut Rng) -> Config {
    let config = Config::new()
        .strategy(*rng.choice(Strategy::ALL).expect("there are six"))
        .seed(rng.u64(..))
        .aggregators(rng.usize(1..7))
        .buffer_size(rng.choice([7, 10, 64, 100, 333, 5000]).expect("there are some"))
        .direct_size(rng.choice([5, 40, u64::MAX]).expect("there are some"))
        .background_budget(rng.choice([0, 3000, 1 << 20]).expect("there are some"))
        .page_size(rng.choice([1, 8, 32]).expect("there are some"))
        .pipelining(rng.u8(..4) > 0)
        .sync(false);
    if rng.bool() { config.stripe_size(rng.u64(5..40)) } else { config }
}

/// This rank's extents, and the offsets of its data.
fn own(comm: &Comm, all: &[Drawn]) -> (Vec<Extent>, Vec<usize>) {
    let own = all.iter().filter(|drawn| drawn.rank == comm.rank());
    let offsets = own.clone().flat_map(|drawn| drawn.offsets.clone()).collect();
    (own.map(|drawn| drawn.extent.clone()).collect(), offsets)
}

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    (0..len).map(|_| rng.u8(1..)).collect()
}

/// Cuts `data` at random places, which pay no heed to the extents.
fn slices(seed: u64, mut data: &mut [u8]) -> Vec<&mut [u8]> {
    let (mut rng, mut slices) = (Rng::with_seed(seed), Vec::new());
    for _ in 0..rng.u8(..4) {
        slices.extend(data.split_off_mut(..rng.usize(..=data.len())));
    }
    slices.push(data);
    slices
}

fn random_extents_match_the_model(comm: &Comm) -> Outcome {
    Folder::with(comm, |folder| {
        for seed in (0..20).map(|case| 100 * comm.size() as u64 + case) {
            let rng = &mut Rng::with_seed(seed);
            let (mut all, mut is_taken) = (Vec::new(), vec![false; 2500]);
            for drawn in (0..rng.usize(..80)).map(|_| draw(rng, comm.size())) {
                let mut with_it = is_taken.clone();
                if drawn.offsets.iter().all(|&at| !std::mem::replace(&mut with_it[at], true)) {
                    is_taken = with_it;
                    all.push(drawn);
                }
            }
            let ((extents, offsets), content) = (own(comm, &all), random_bytes(rng, 2500));
            let mut data: Vec<u8> = offsets.iter().map(|&at| content[at]).collect();
            let mut plan = Plan::new(comm, &draw_config(rng), &extents)?;
            let end = is_taken.iter().rposition(|&is_taken| is_taken).map_or(0, |last| last + 1);
            let model = |old: &[u8]| -> Vec<u8> {
                let byte = |at| if is_taken[at] { content[at] } else { *old.get(at).unwrap_or(&0) };
                (0..end.max(old.len())).map(byte).collect()
            };

            let old = vec![0xEE; rng.usize(..2500)];
            let [created, later, updated] =
                ["created", "later", "updated"].map(|name| folder.file(name, &old));
            let source = slices(seed, &mut data);
            let source: Vec<&[u8]> = source.iter().map(|slice| &**slice).collect();
            let pending = plan.icreate(later?, &source)?;
            let stats = plan.create(created?, &source)?;
            plan.update(updated?, &source)?;
            pending.wait()?;
            let (new, mixed) = (model(&[]), model(&old));
            folder.expect(&[("created", &new), ("later", &new), ("updated", &mixed)])?;
            assert_eq!(stats.bytes, is_taken.iter().filter(|&&is_taken| is_taken).count() as u64);

            let mut back = vec![0; data.len()];
            plan.read(folder.join("updated"), &mut slices(!seed, &mut back))?;
            assert_eq!(back, data, "seed {seed}");
        }
        Ok(())
    })
}

fn random_reads_may_overlap_and_such_writes_are_refused(comm: &Comm) -> Outcome {
    let content = random_bytes(&mut Rng::with_seed(1), 2500);
    Folder::with(comm, |folder| {
        let path = folder.file("file", &content)?;
        for seed in (0..20).map(|case| 100 * comm.size() as u64 + case) {
            let rng = &mut Rng::with_seed(seed);
            let all: Vec<_> = (0..rng.usize(..14)).map(|_| draw(rng, comm.size())).collect();
            let (extents, offsets) = own(comm, &all);
            let mut plan = Plan::new(comm, &draw_config(rng), &extents)?;
            let mut data = vec![0; offsets.len()];
            plan.read(&path, &mut slices(seed, &mut data))?;
            assert!(data.iter().eq(offsets.iter().map(|&at| &content[at])), "seed {seed}");

            let mut claimants = vec![Vec::new(); content.len()];
            for drawn in &all {
                drawn.offsets.iter().for_each(|&at| claimants[at].push(drawn.rank));
            }
            if claimants.iter().all(|ranks| ranks.len() < 2) {
                plan.update(&path, &[&data])?;
                continue;
            }
            let error = refusal(comm, plan.update(&path, &[&vec![0; data.len()]]), &["file"])?;
            let hpc_rma_aggr::Error::Overlap { ranks, offset, .. } = error else {
                panic!("{error}")
            };
            let claimants = &claimants[offset as usize];
            assert!(claimants.len() > 1 && ranks.iter().all(|rank| claimants.contains(rank)));
        }
        folder.expect(&[("file", &content)])
    })
}

fn buffers_of_many_locks_match_the_model(comm: &Comm) -> Outcome {
    Folder::with(comm, |folder| {
        for len in [3, 16, 38, 64, 47_008] {
            let Interleaved { extents, own, file } =
                Interleaved::new(comm, len, 700_000 / len / comm.size());
            let mut plan = Plan::new(comm, &small(150_000), &extents)?;
            plan.create(folder.join("file"), &[&own])?;
            folder.expect(&[("file", &file)])?;
            let mut back = vec![0; own.len()];
            plan.read(folder.join("file"), &mut [&mut back])?;
            assert!(back == own);
        }
        Ok(())
    })
}

fn ranks_may_have_no_bytes(comm: &Comm) -> Outcome {
    let (rank, ranks) = rank_and_size(comm);
    Folder::with(comm, |folder| {
        let data = vec![rank as u8 + 1; if rank < 2 { 8 } else { 0 }];
        let extent = Extent::new(rank * 8, data.len() as u64);
        Plan::new(comm, &Config::new(), &[extent])?.create(folder.join("file"), &[&data])?;
        folder.expect(&[("file", &[[1; 8], [2; 8]][..ranks.min(2) as usize].concat())])?;

        let mut plan = Plan::new(comm, &Config::new(), &[])?;
        assert_eq!(plan.create(folder.join("file"), &[])?.bytes, 0);
        assert_eq!(plan.read(folder.join("file"), &mut [&mut []])?.bytes, 0);
        folder.expect(&[("file", &[])])
    })
}

fn update_keeps_other_bytes_and_create_does_not(comm: &Comm) -> Outcome {
    let on = |rank: usize, extent| Vec::from_iter((comm.rank() == rank).then_some(extent));
    let last = comm.size() - 1;
    Folder::with(comm, |folder| {
        let extents = [on(0, Extent::new(4, 4)), on(last, Extent::new(20, 4))].concat();
        let data = vec![1; 4 * extents.len()];
        Plan::new(comm, &Config::new(), &extents)?
            .update(folder.file("f", &[0xEE; 64])?, &[&data])?;
        folder.expect(&[(
            "f",
            &[&[0xEE; 4][..], &[1; 4], &[0xEE; 12], &[1; 4], &[0xEE; 40]].concat(),
        )])?;

        let extents = on(last, Extent::new(0, 10));
        let (mut plan, data) = (Plan::new(comm, &small(4), &extents)?, vec![2; 10 * extents.len()]);
        plan.update(folder.file("f", &[9; 100])?, &[&data])?;
        folder.expect(&[("f", &[&[2; 10][..], &[9; 90]].concat())])?;
        plan.create(folder.join("f"), &[&data])?;
        folder.expect(&[("f", &[2; 10])])
    })
}

fn offsets_go_beyond_32_bits(comm: &Comm) -> Outcome {
    use std::io::{Read, Seek, SeekFrom};
    const STRIDE: u64 = (1 << 36) + 1;
    let (rank, ranks) = rank_and_size(comm);
    Folder::with(comm, |folder| {
        let mut plan = Plan::new(comm, &small(64), &[Extent::strided(rank, 1, STRIDE, 3)])?;
        let rounds: u64 = plan.report().aggregators.iter().map(|each| each.rounds).sum();
        assert_eq!(rounds, 3, "empty domains cost nothing");
        let (path, data) = (folder.join("sparse"), [1, 2, 3].map(|n| 10 * rank as u8 + n));
        plan.create(&path, &[&data])?;
        let (mut file, mut last, mut back) = (std::fs::File::open(&path)?, [0], [0; 3]);
        assert_eq!(file.metadata()?.len(), 2 * STRIDE + ranks);
        file.seek(SeekFrom::Start(2 * STRIDE + rank))?;
        file.read_exact(&mut last)?;
        plan.read(&path, &mut [&mut back])?;
        assert_eq!((last[0], back), (data[2], data));
        Ok(())
    })
}

fn each_group_gets_its_own_file(comm: &Comm) -> Outcome {
    Folder::with(comm, |folder| {
        let (group, names) = (comm.split(comm.rank() % 2, comm.rank())?, ["even", "odd"]);
        let mut plan = Plan::new(&group, &small(2), &[Extent::new(group.rank() as u64, 1)])?;
        plan.create(folder.join(names[comm.rank() % 2]), &[&[comm.rank() as u8]])?;
        comm.barrier()?;
        let [even, odd] = [0, 1].map(|first| Vec::from_iter((first..comm.size() as u8).step_by(2)));
        folder.expect(&[("even", &*even), ("odd", &odd)][..comm.size().min(2)])
    })
}
