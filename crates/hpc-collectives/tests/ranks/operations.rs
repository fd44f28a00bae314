//! Each operation on each kind of element, in short arrays and in those that MPI may reduce.

use std::fmt::Debug;

use hpc_collectives::bytemuck::{Pod, Zeroable};
use hpc_collectives::num_complex::Complex;
use hpc_collectives::*;
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};

use crate::Outcome;

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        integers_of_every_width_wrap_and_keep_their_sign,
        logical_and_bitwise_operations_differ,
        floats_complex_numbers_and_arrays_reduce,
        locations_break_ties_downwards,
        closures_take_types_of_any_alignment,
        totals_widen_or_report_overflow,
        arrays_of_several_segments_are_whole,
    ]
}

fn check<T: Pod + PartialEq + Debug>(
    comm: &Comm,
    op: impl Op<T> + Copy,
    input: fn(usize) -> T,
    model: fn(T, T) -> T,
) -> Outcome {
    const PERIOD: usize = 7;
    let column = |index| (0..comm.size()).map(|rank| input(rank + index)).reduce(model).unwrap();
    let expected: Vec<T> = (0..PERIOD).map(column).collect();
    for len in [PERIOD, (70 << 10) / size_of::<T>()] {
        let own: Vec<T> = (0..PERIOD).map(|index| input(comm.rank() + index)).collect();
        let mut data = own.repeat(len / PERIOD);
        comm.allreduce(&mut data, op)?;
        data.chunks(PERIOD).for_each(|found| assert_eq!(found, expected));
    }
    Ok(())
}

fn integers_of_every_width_wrap_and_keep_their_sign(comm: &Comm) -> Outcome {
    macro_rules! check_all {
        ($($type:ty),*) => {$(
            let input = |i: usize| [<$type>::MAX, 3, <$type>::MAX - 1, <$type>::MIN, 5][i % 5];
            check(comm, Sum, input, <$type>::wrapping_add)?;
            check(comm, Product, input, <$type>::wrapping_mul)?;
            check(comm, Min, input, <$type>::min)?;
            check(comm, Max, input, <$type>::max)?;
        )*};
    }
    check_all!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);
    Ok(())
}

fn logical_and_bitwise_operations_differ(comm: &Comm) -> Outcome {
    let input = |i: usize| [6_u16, 3, 12, 7, 5, 0, 0, 0][i % 8];
    check(comm, BitAnd, input, |a, b| a & b)?;
    check(comm, BitOr, input, |a, b| a | b)?;
    check(comm, BitXor, input, |a, b| a ^ b)?;
    for shift in 0..8 {
        let set = (0..comm.size()).filter(|rank| input(rank + shift) != 0).count();
        let own = input(comm.rank() + shift);
        assert_eq!(comm.allreduce_one(own, And)?, u16::from(set == comm.size()));
        assert_eq!(comm.allreduce_one(own, Or)?, u16::from(set > 0));
        assert_eq!(comm.allreduce_one(own, Xor)?, set as u16 % 2);
    }
    Ok(())
}

fn floats_complex_numbers_and_arrays_reduce(comm: &Comm) -> Outcome {
    check(comm, Sum, |i| i as f32 - 2.5, |a, b| a + b)?;
    check(comm, Product, |i| [0.5, -2.0, 3.0][i % 3], |a: f64, b| a * b)?;
    check(comm, Min, |i| [0.5, -2.0, 3.0][i % 3], f32::min)?;
    check(comm, Max, |i| [-0.5, -2.0, -3.0][i % 3], f64::max)?;
    check(comm, Sum, |i| Complex::new(i as f64, -1.0), |a, b| a + b)?;
    check(comm, Product, |i| Complex::new((i % 3) as f32, 1.0), |a, b| a * b)?;
    check(comm, Max, |i| [i as i32, -(i as i32), 4], |a, b| [0, 1, 2].map(|k| a[k].max(b[k])))
}

fn locations_break_ties_downwards(comm: &Comm) -> Outcome {
    let located = |rank: usize| Located::new((rank % 2) as f32, (100 - rank) as u64);
    let last = |parity| (0..comm.size()).rfind(|rank| rank % 2 == parity).unwrap_or(0);
    assert_eq!(comm.allreduce_one(located(comm.rank()), MinLoc)?, located(last(0)));
    assert_eq!(comm.allreduce_one([located(comm.rank()); 2], MaxLoc)?, [located(last(1)); 2]);
    let value = if comm.rank() == comm.size() / 2 { f64::NAN } else { 1.0 };
    let worst = comm.allreduce_one(Located::new(value, comm.rank() as u64), MaxLoc)?;
    assert!(worst.value().is_nan() && worst.location() as usize == comm.size() / 2);
    Ok(())
}

fn closures_take_types_of_any_alignment(comm: &Comm) -> Outcome {
    #[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
    #[repr(C, align(128))]
    struct Aligned([u64; 16]);

    let join = |a: Aligned, b: Aligned| Aligned(std::array::from_fn(|k| [a, b][k % 2].0[k]));
    check(comm, join, |i| Aligned([i as u64; 16]), join)?;
    let ends = |a: [u8; 3], b: [u8; 3]| [a[0], a[1] ^ b[1], b[2]];
    check(comm, ends, |i| [i as u8; 3], ends)
}

fn totals_widen_or_report_overflow(comm: &Comm) -> Outcome {
    let size = comm.size();
    assert_eq!(
        comm.sum_widening(&[[u32::MAX, 1]])?,
        [[u64::from(u32::MAX) * size as u64, size as u64]]
    );
    assert_eq!(comm.sum_widening(&[usize::MAX])?, [usize::MAX as u128 * size as u128]);
    assert_eq!(comm.sum_widening(&[isize::MIN])?, [isize::MIN as i128 * size as i128]);
    assert_eq!(comm.sum_widening(&[f32::MAX])?, [f64::from(f32::MAX) * size as f64]);

    let mut data = [[1, 1], [1, u128::MAX]];
    let outcome = comm.sum_checked(&mut data).map_err(|error| error.to_string());
    let overflow = "the sum at index 1 does not fit in u128";
    assert_eq!(outcome.err().as_deref(), (size > 1).then_some(overflow));
    assert_eq!(data, [[1, 1], [1, u128::MAX]]);

    // The first half overflows, and the second brings the total back.
    let mut data = [i128::MAX * (size as i128 - 1 - 2 * comm.rank() as i128).signum()];
    comm.sum_checked(&mut data)?;
    assert_eq!(data, [0]);
    Ok(())
}

fn arrays_of_several_segments_are_whole(comm: &Comm) -> Outcome {
    const LEN: usize = (4 << 20) / 8 + 1001;
    let (rank, size) = (comm.rank() as u64, comm.size() as u64);
    let spaced = |scale: u64| {
        let mut data = vec![0; LEN];
        (0..LEN).step_by(500).for_each(|index| data[index] = scale * index as u64);
        data
    };
    let (own, total) = (spaced(rank + 1), spaced(size * (size + 1) / 2));
    let mut data = own.clone();
    comm.sum_sparse(&mut data)?;
    assert!(data == total);
    data.copy_from_slice(&own);
    comm.reduce(&mut data, Sum, 0)?;
    comm.broadcast(&mut data, 0)?;
    assert!(data == total);
    let mut counts = vec![1; comm.size()];
    counts[comm.size() - 1] += LEN - comm.size();
    assert!(
        comm.reduce_scatter(&own, &counts, Sum)? == total[comm.rank()..][..counts[comm.rank()]]
    );
    Ok(())
}
