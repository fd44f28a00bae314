//! Ghost plans, against a model in which each rank knows all ranks' entries and wishes.

use fastrand::Rng;
use hpc_bufsys::{Error, GhostPlan};
use hpc_collectives::{Max, Sum};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, ErrorKind, Waitable, rank_tests};

use crate::{Outcome, refused, ring};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        rounds_equal_the_serial_model,
        plans_work_side_by_side_and_after_a_dropped_round,
        an_entry_that_does_not_exist_is_one_error_on_all_ranks,
        a_wrong_length_fails_the_peers_and_the_next_round_works,
        no_field_is_read_as_another,
    ]
}

struct Model {
    owned: Vec<usize>,
    /// For each rank, the owner and the index of each ghost.
    wanted: Vec<Vec<(usize, usize)>>,
}

fn value((rank, index): (usize, usize)) -> u32 {
    (rank * 10_000 + index) as u32
}

fn list(entry: (usize, usize)) -> Vec<u16> {
    vec![value(entry) as u16; (entry.0 + entry.1) % 4]
}

impl Model {
    /// Ranks may own nothing or want nothing. Wishes are runs and single entries, with repeats.
    fn new(size: usize, rng: &mut Rng) -> Self {
        let owned = Vec::from_iter((0..size).map(|_| [0, 1, 30, 3000][rng.usize(..4)]));
        let wish = |rng: &mut Rng| {
            let owner = rng.usize(..size);
            let (first, len) = (rng.usize(..=owned[owner]), [1, 1, 1, 9, 2500][rng.usize(..5)]);
            (first..owned[owner].min(first + len)).map(move |index| (owner, index))
        };
        let wanted = (0..size)
            .map(|_| (0..[0, 1, 12][rng.usize(..3)]).flat_map(|_| wish(rng)).collect())
            .collect();
        Self { owned, wanted }
    }

    /// Each ghost of an entry of `owner`, as its rank and index, with that entry's index.
    fn mirrors(&self, owner: usize) -> impl Iterator<Item = ((usize, usize), usize)> {
        let ghosts = self.wanted.iter().enumerate().flat_map(|(rank, all)| {
            all.iter().enumerate().map(move |(ghost, &entry)| ((rank, ghost), entry))
        });
        ghosts.filter(move |(_, entry)| entry.0 == owner).map(|(ghost, entry)| (ghost, entry.1))
    }

    fn check(&self, rank: usize, plan: &mut GhostPlan) -> Outcome {
        let (owned, wanted) = (self.owned[rank], &self.wanted[rank]);
        assert_eq!((plan.owned(), plan.ghosts()), (owned, wanted.len()));
        let mut own = Vec::from_iter((0..owned).map(|index| value((rank, index))));
        let mut ghosts = vec![0; wanted.len()];
        plan.forward(&own, &mut ghosts)?;
        assert!(ghosts.iter().copied().eq(wanted.iter().copied().map(value)));

        let wide = Vec::from_iter(own.iter().map(|&value| [f64::from(value); 3]));
        let (mut wide_ghosts, mut lists) =
            (vec![[0.0; 3]; wanted.len()], vec![vec![9]; wanted.len()]);
        let send =
            plan.start_forward().field(&vec![7_u8; owned]).lists(|index| list((rank, index)));
        let (mut round, mut bytes) = (send.field(&wide).send()?, vec![1_u8; wanted.len()]);
        round
            .combine_with(&mut bytes, Sum)?
            .for_each_list(|ghost, list| lists[ghost] = list.to_vec())?;
        round.copy_to(&mut wide_ghosts)?;
        assert!(
            bytes.iter().all(|&byte| byte == 8)
                && lists.into_iter().eq(wanted.iter().copied().map(list))
        );
        assert!(wide_ghosts.into_iter().eq(ghosts.iter().map(|&value| [f64::from(value); 3])));

        // This operation shows the order of its operands.
        let mix = |earlier: u32, later: u32| earlier.wrapping_mul(31).wrapping_add(later);
        let (mut mixed, mut highest, mut joined) =
            (own.clone(), vec![[0; 2]; owned], vec![Vec::new(); owned]);
        for (ghost, index) in self.mirrors(rank) {
            mixed[index] = mix(mixed[index], value(ghost));
            highest[index] = [0, 1].map(|part| highest[index][part].max([ghost.0, ghost.1][part]));
            joined[index].extend(list(ghost));
        }
        plan.reverse(
            &Vec::from_iter((0..wanted.len()).map(|ghost| value((rank, ghost)))),
            &mut own,
            mix,
        )?;
        let places = Vec::from_iter((0..wanted.len()).map(|ghost| [rank, ghost]));
        let mut round =
            plan.start_reverse().field(&places).lists(|ghost| list((rank, ghost))).send()?;
        let (mut found, mut lists) = (vec![[0; 2]; owned], vec![Vec::<u16>::new(); owned]);
        round
            .combine_with(&mut found, Max)?
            .for_each_list(|index, list| lists[index].extend(list))?;
        assert!(own == mixed && found == highest && lists == joined);
        Ok(())
    }
}

fn rounds_equal_the_serial_model(comm: &Comm) -> Outcome {
    let (rank, mut kept) = (comm.rank(), GhostPlan::from_exports(comm, 0, &[])?);
    for seed in 0..4 {
        let mut model =
            Model::new(comm.size(), &mut Rng::with_seed(seed + 10 * comm.size() as u64));
        let (owned, wanted) = (model.owned[rank], &model.wanted[rank]);
        let global = |&(owner, index): &(usize, usize)| {
            (model.owned[..owner].iter().sum::<usize>() + index) as u64
        };
        model.check(
            rank,
            &mut GhostPlan::from_global(comm, owned, &Vec::from_iter(wanted.iter().map(global)))?,
        )?;
        model.check(rank, &mut GhostPlan::from_owners(comm, owned, wanted)?)?;

        model.wanted.iter_mut().for_each(|wanted| wanted.sort_by_key(|&(owner, _)| owner));
        let exports = Vec::from_iter(model.mirrors(rank).map(|((rank, _), index)| (rank, index)));
        for _ in 0..2 {
            kept.set_exports(owned, &exports)?;
            model.check(rank, &mut kept)?;
        }
        // A peer that is not needed is kept through one plan only.
        model.wanted.iter_mut().for_each(Vec::clear);
        for _ in 0..seed {
            kept.set_exports(owned, &[])?;
            model.check(rank, &mut kept)?;
        }
        let before = comm.traffic();
        kept.start_forward().send()?.wait().map(drop)?;
        assert!(seed < 2 || (comm.traffic() - before).messages_sent == 0);
    }
    Ok(())
}

/// Each rank owns two entries, and mirrors the second of the next.
fn ring_plan(comm: &Comm) -> Result<GhostPlan, Error> {
    GhostPlan::from_owners(comm, 2, &[(ring(comm).0, 1)])
}

fn check_round(comm: &Comm, plan: &mut GhostPlan) -> Outcome {
    let mut ghost = [0];
    plan.forward(&[0, comm.rank()], &mut ghost)?;
    assert_eq!(ghost, [ring(comm).0]);
    Ok(())
}

fn plans_work_side_by_side_and_after_a_dropped_round(comm: &Comm) -> Outcome {
    let (mut first, mut second) = (ring_plan(comm)?, ring_plan(comm)?);
    for step in 0..6 {
        let (mut own, mut ghost) = ([step; 2], [0]);
        let mut round = first.start_forward().field(&own).send()?;
        own.fill(99);
        drop(second.start_reverse().field(&[1.5]).send()?);
        drop(second.start_forward().field(&own));
        check_round(comm, &mut second)?;
        while step % 2 == 0 && !round.test()? {}
        round.wait()?.copy_to(&mut ghost)?;
        assert_eq!(ghost, [step]);
    }
    Ok(())
}

fn an_entry_that_does_not_exist_is_one_error_on_all_ranks(comm: &Comm) -> Outcome {
    let (last, len) = (comm.size() - 1, 5 * comm.size() as u64);
    let bad = |index: usize| if comm.rank() == last { index } else { 0 };
    for index in [len as usize, usize::MAX] {
        let phrase =
            format!("rank {last} wants entry {index} of the global array, which has {len}");
        refused(comm, GhostPlan::from_global(comm, 5, &[bad(index) as u64]), &phrase)?;
        let phrase = format!("rank {last} wants entry {index} of rank 0, which has 5");
        refused(comm, GhostPlan::from_owners(comm, 5, &[(0, bad(index))]), &phrase)?;
        refused(comm, GhostPlan::from_owners(comm, 5, &[(bad(index), 0)]), "there is no rank")?;
        refused(comm, GhostPlan::from_exports(comm, 5, &[(bad(index), 0)]), "there is no rank")?;
    }
    refused(comm, GhostPlan::from_global(comm, bad(usize::MAX), &[]), "entries are more than")?;
    let mut plan = ring_plan(comm)?;
    refused(comm, plan.set_exports(5, &[(0, bad(1 << 32))]), &format!("rank {last} wants entry"))?;
    check_round(comm, &mut plan)
}

fn a_wrong_length_fails_the_peers_and_the_next_round_works(comm: &Comm) -> Outcome {
    let (mut plan, (next, previous)) = (ring_plan(comm)?, ring(comm));
    for (owned, ghosts, cause) in
        [(3, 1, "2 own entries, but their slice has 3"), (2, 0, "1 ghosts")]
    {
        let (owned, ghosts) = if comm.rank() == 0 { (owned, ghosts) } else { (2, 1) };
        let mut ghosts = vec![0; ghosts];
        match plan.forward(&vec![1; owned], &mut ghosts) {
            Ok(()) => assert!(![comm.rank(), next, previous].contains(&0) && ghosts == [1]),
            Err(error) => {
                let kind =
                    if comm.rank() == 0 { ErrorKind::InvalidInput } else { ErrorKind::PeerFailed };
                assert!(
                    error.to_string().contains(cause)
                        && error.kind() == kind
                        && !ghosts.contains(&1),
                    "{error}"
                );
            }
        }
        check_round(comm, &mut plan)?;
    }
    Ok(())
}

fn no_field_is_read_as_another(comm: &Comm) -> Outcome {
    let (mut plan, mut ghost) = (ring_plan(comm)?, [0_u64]);
    let mut round = plan.start_forward().field(&[7_u64; 2]).send()?;
    let error = round.copy_to(&mut [0.0_f64]).unwrap_err().to_string();
    assert!(error.contains("field of u64") && error.contains("field of f64"), "{error}");
    assert!(matches!(round.for_each_list::<u64>(|_, _| {}), Err(Error::WrongType { .. })));
    assert!(matches!(round.copy_to(&mut [0_u64; 2]), Err(Error::InvalidArgument(_))));
    assert!(matches!(round.copy_to(&mut ghost)?.copy_to(&mut ghost), Err(Error::WrongType { .. })));
    assert_eq!(ghost, [7]);

    let crossed = match comm.rank() {
        0 => plan.reverse(&ghost, &mut [0; 2], Sum),
        _ => plan.forward(&[0; 2], &mut ghost),
    };
    let meets_rank_0 = comm.size() > 1 && [comm.rank(), ring(comm).0, ring(comm).1].contains(&0);
    assert_eq!(matches!(crossed, Err(Error::WrongType { .. })), meets_rank_0);
    check_round(comm, &mut plan)
}
