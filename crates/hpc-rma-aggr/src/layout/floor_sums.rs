//! Sums of quotients over an arithmetic progression, in as many steps as Euclid's algorithm takes.
//!
//! They are kept modulo 2⁶⁴. Only their differences are used, and those count bytes of a file.

use std::num::Wrapping;

use super::Axis;

pub(super) type Sum = Wrapping<u64>;

/// Three times this is 1 modulo 2⁶⁴.
const THIRD: Sum = Wrapping(0xaaaa_aaaa_aaaa_aaab);

fn wrap(number: u128) -> Sum {
    Wrapping(number as u64)
}

/// 1 + 2 + … + `n`.
fn triangle(n: u128) -> Sum {
    wrap(n.wrapping_mul(n + 1) / 2)
}

/// The sum of `offset / divisor` over all offsets in the pieces of `len` bytes from `start`.
pub(super) fn quotients(start: u128, len: u64, axis: Axis, divisor: u128) -> Sum {
    // Below `end`, whose quotient is q, the quotients add up to q * end - divisor * triangle(q).
    let below = |end: u128| {
        let [plain, weighted, triangles] =
            sums(axis.count.into(), axis.stride.into(), end, divisor);
        wrap(end) * plain + Wrapping(axis.stride) * weighted - wrap(divisor) * triangles
    };
    below(start + u128::from(len)) - below(start)
}

/// With q = `(step * i + first) / divisor`, the sums of q, i * q and triangle(q) for i below
/// `count`.
fn sums(count: u128, step: u128, first: u128, divisor: u128) -> [Sum; 3] {
    let (n, pairs) = (wrap(count), triangle(count - 1));
    let (slope, base) = (step / divisor, first / divisor);
    let (step, first) = (step % divisor, first % divisor);

    // The remainders' sums count the lattice points under a line, by rows in place of columns.
    let [plain, weighted, triangles] = match (step * (count - 1) + first) / divisor {
        0 => [Wrapping(0); 3],
        rows => {
            let [plain, weighted, triangles] = sums(rows, divisor, divisor - first - 1, step);
            let last = wrap(count - 1);
            [
                wrap(rows) * last - plain,
                wrap(rows) * pairs - triangles,
                triangle(rows) * last - weighted - plain,
            ]
        }
    };

    // Each q is larger than that of the remainders by `slope * i + base`.
    let (a, b, triples) = (wrap(slope), wrap(base), pairs * (n - Wrapping(2)) * THIRD);
    let whole = (triangle(slope) + a * b) * pairs + a * a * triples + triangle(base) * n;
    [
        plain + a * pairs + b * n,
        weighted + a * (triples + triples + pairs) + b * pairs,
        triangles + whole + a * weighted + b * plain,
    ]
}
