use fastrand::Rng;

use super::*;
use crate::Extent;

fn pattern(extent: Extent) -> Pattern {
    extent.pattern().unwrap().unwrap()
}

/// A pattern of up to three axes that does not overlap itself, and the offset of each of its bytes.
fn draw(rng: &mut Rng) -> (Pattern, Vec<u64>) {
    let (offset, len) = (rng.u64(..200), rng.u64(1..6));
    let (mut offsets, mut axes) = (Vec::from_iter(offset..offset + len), Vec::new());
    for _ in 0..rng.u8(..4) {
        let (count, stride) =
            (rng.u64(1..5), offsets[offsets.len() - 1] + 1 - offset + rng.u64(..7));
        let inner = std::mem::take(&mut offsets);
        offsets.extend((0..count).flat_map(|step| inner.iter().map(move |at| at + step * stride)));
        axes.push(Axis { count, stride });
    }
    (Pattern::new(offset, len, axes).unwrap(), offsets)
}

fn claims(patterns: impl IntoIterator<Item = Pattern>) -> Vec<Claim> {
    patterns
        .into_iter()
        .zip(0..)
        .map(|(pattern, rank)| Claim { rank, index: 0, bytes: 0, pattern })
        .collect()
}

#[test]
fn an_extent_is_cut_at_every_border_of_a_domain() {
    let domains = Domains { size: 10, seats: 1 };
    let cut = |offset, len| Vec::from_iter(domains.cut(&pattern(Extent::new(offset, len))));
    assert_eq!(cut(0, 25), [(0, 10), (1, 10), (2, 5)]);
    assert_eq!(cut(9, 12), [(0, 1), (1, 10), (2, 1)]);
}

#[test]
fn positions_and_offsets_match_a_list_of_bytes() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..500 {
        let (pattern, offsets) = draw(rng);
        assert!((0..pattern.bytes()).map(|at| pattern.offset_of(at)).eq(offsets.iter().copied()));
        assert_eq!(pattern.end(), offsets[offsets.len() - 1] + 1);
        for offset in 0..pattern.end() + 3 {
            let before = offsets.partition_point(|&at| at < offset);
            assert_eq!(pattern.position_of(offset), before as u64, "{pattern:?} at {offset}");
        }
        let start = rng.usize(..offsets.len());
        let end = rng.usize(start..=offsets.len());
        let runs = pattern.runs(start as u64..end as u64);
        assert_eq!(Vec::from_iter(runs.flatten()), offsets[start..end], "{pattern:?}");
    }
}

#[test]
fn rounds_visit_the_declared_bytes_of_their_seats_and_find_each_overlap() {
    let (rng, mut seen) = (&mut Rng::with_seed(2), [0; 2]);
    for _ in 0..2000 {
        let (patterns, offsets): (Vec<_>, Vec<_>) = (0..rng.u8(1..5)).map(|_| draw(rng)).unzip();
        let domains = Domains { size: rng.u64(1..80), seats: rng.usize(1..5) };
        let owned =
            OwnDomains { domains, seats: (0..domains.seats).filter(|_| rng.bool()).collect() };
        let mut left = offsets.concat();
        left.retain(|at| owned.seats.contains(&((at / domains.size) as usize % domains.seats)));
        left.sort_unstable();
        let claims = claims(patterns);
        assert_eq!(owned.rounds(&claims), Rounds::new(&owned, &claims).count() as u64);
        for round in Rounds::new(&owned, &claims) {
            let count = left.partition_point(|at| at / domains.size == round.domain);
            let own = Vec::from_iter(left.drain(..count));
            assert_eq!((round.bytes, &round.hull), (count as u64, &(own[0]..own[count - 1] + 1)));
            let twice = own.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
            assert_eq!(coverage::overlap(&round, &claims).map(|(offset, _)| offset), twice);
            seen[usize::from(twice.is_some())] += 1;

            let (mut read, mut written) = (Vec::new(), Vec::new());
            coverage::runs_to_read(&round, &claims, |run| read.extend(run));
            assert!(own.iter().all(|at| read.contains(at)));
            if twice.is_none() {
                coverage::runs_to_write(&round, &claims, |run| written.extend(run));
                assert_eq!(written, own);
            }
        }
        assert!(left.is_empty(), "{left:?}");
    }
    assert!(seen[0] > 100 && seen[1] > 100, "{seen:?}");
}

#[test]
fn interleavings_of_one_period_overlap_exactly_where_their_columns_do() {
    let owned = OwnDomains { domains: Domains { size: 1000, seats: 1 }, seats: vec![0] };
    for (offset, len) in (0..24).flat_map(|offset| (1..8).map(move |len| (offset, len))) {
        let extents = [Extent::strided(2, 3, 8, 20), Extent::strided(offset, len, 16, 5)];
        let claims = claims(extents.map(pattern));
        let round = Rounds::new(&owned, &claims).next().unwrap();
        let first = (offset..offset + len).find(|at| (2..5).contains(&(at % 8)));
        assert_eq!(coverage::overlap(&round, &claims), first.map(|offset| (offset, [0, 1])));
    }
}

#[test]
fn large_holes_are_not_read() {
    let owned = OwnDomains { domains: Domains { size: 1 << 20, seats: 1 }, seats: vec![0] };
    let claims = claims([Extent::strided(0, 1, 100, 3), Extent::new(500_000, 2)].map(pattern));
    let (round, mut runs) = (Rounds::new(&owned, &claims).next().unwrap(), Vec::new());
    coverage::runs_to_read(&round, &claims, |run| runs.push(run));
    assert_eq!(runs, [0..201, 500_000..500_002]);
}

#[test]
fn sums_give_each_seat_the_bytes_that_a_walk_does() {
    let rng = &mut Rng::with_seed(3);
    for case in 0..4000 {
        // At the larger scale the sums wrap around many times.
        let scale = if case % 2 == 0 { 300 } else { 1 << 52 };
        let (len, count) = (rng.u64(1..scale), rng.u64(1..200));
        let strided = Extent::strided(rng.u64(..scale), len, len + rng.u64(..scale), count);
        let pattern = if case % 4 == 0 { draw(rng).0 } else { pattern(strided) };
        let domains = Domains { size: rng.u64(scale / 300..scale), seats: rng.usize(1..8) };
        let [mut walked, mut summed] = [[0; 8]; 2];
        domains.cut(&pattern).for_each(|(domain, bytes)| walked[domains.seat(domain)] += bytes);
        domains.distribute_by_sums(&pattern, |seat, bytes| summed[seat] += bytes);
        assert_eq!(summed, walked, "{pattern:?} in {domains:?}");
    }
}

#[test]
fn a_column_is_distributed_in_a_step_for_each_seat() {
    let domains = Domains { size: 2 << 20, seats: 2 };
    for k in [4000, 12_000, 1_000_000] {
        let mut steps = 0;
        domains.distribute(&pattern(Extent::strided(8, 8, 16 * k, k)), |_, _| steps += 1);
        assert_eq!(steps, 2, "{k} rows");
    }
}

#[test]
fn long_sparse_extents_have_as_many_rounds_as_a_sweep() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..2000 {
        let shapes = [(); 2].map(|()| (rng.u64(20..200), rng.u64(1..100)));
        let extent = |rng: &mut Rng| {
            let ((stride, count), reach) = (shapes[rng.usize(..2)], [60, 9000][rng.usize(..2)]);
            pattern(Extent::strided(rng.u64(..reach), rng.u64(1..20), stride, count))
        };
        let claims = claims((0..rng.u8(1..5)).map(|_| extent(rng)));
        let domains = Domains { size: rng.u64(1..40), seats: rng.usize(1..5) };
        let owned =
            OwnDomains { domains, seats: (0..domains.seats).filter(|_| rng.bool()).collect() };
        let swept = Rounds::new(&owned, &claims).count() as u64;
        assert_eq!(owned.rounds(&claims), swept, "{claims:?} in {owned:?}");
    }
}
