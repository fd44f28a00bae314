//! Keys along space-filling curves.

/// For each orientation of a cube and each of its corners: the corner's place along the curve, and the
/// orientation of the smaller cube there. An orientation is the corner of entry and the axis of exit.
type Turns = [[(u8, u8); 8]; 24];

/// The rules are those of Hamilton's "Compact Hilbert Indices" (2006).
const fn turns(axes: u32) -> Turns {
    const fn gray(number: u32) -> u32 {
        number ^ (number >> 1)
    }
    const fn rotated_left(bits: u32, by: u32, axes: u32) -> u32 {
        (bits << (by % axes) | bits >> (axes - by % axes)) & ((1 << axes) - 1)
    }
    let (mut turns, mut case) = ([[(0, 0); 8]; 24], 0);
    while case < axes << (2 * axes) {
        let (orientation, place) = (case >> axes, case % (1 << axes));
        let (exit_axis, entry) = (orientation >> axes, orientation % (1 << axes));
        let (own_entry, own_axis) = match place {
            0 => (0, 0),
            _ => (gray((place - 1) & !1), ((place - 1) | 1).trailing_ones() % axes),
        };
        let corner = entry ^ rotated_left(gray(place), exit_axis + 1, axes);
        let next_entry = entry ^ rotated_left(own_entry, exit_axis + 1, axes);
        let next = ((exit_axis + own_axis + 1) % axes) << axes | next_entry;
        turns[orientation as usize][corner as usize] = (place as u8, next as u8);
        case += 1;
    }
    turns
}

/// Moves each bit of `coordinate` to `N` times its place.
#[inline]
fn spread<const N: usize>(coordinate: u32) -> u64 {
    let masks: [u64; 5] = match N {
        2 => [
            0x0000_ffff_0000_ffff,
            0x00ff_00ff_00ff_00ff,
            0x0f0f_0f0f_0f0f_0f0f,
            0x3333_3333_3333_3333,
            0x5555_5555_5555_5555,
        ],
        _ => [
            0x001f_0000_0000_ffff,
            0x001f_0000_ff00_00ff,
            0x100f_00f0_0f00_f00f,
            0x10c3_0c30_c30c_30c3,
            0x1249_2492_4924_9249,
        ],
    };
    let steps = [16, 8, 4, 2, 1].into_iter().zip(masks);
    steps.fold(coordinate.into(), |bits, (step, mask)| (bits | bits << (step * (N - 1))) & mask)
}

/// The place of `cell` along the Morton curve (Z-order), in two or three dimensions. The first axis
/// gives the highest bit. Local.
///
/// # Panics
/// In three dimensions, if a coordinate is 2²¹ or more: a key has no more bits.
#[inline]
pub fn morton_key<const N: usize>(cell: [u32; N]) -> u64 {
    const { assert!(N == 2 || N == 3, "a curve has two or three dimensions") };
    let fits = N == 2 || cell.iter().all(|&coordinate| coordinate < 1 << 21);
    assert!(fits, "the cell {cell:?} has a coordinate of more than 21 bits");
    cell.into_iter().fold(0, |key, coordinate| key << 1 | spread::<N>(coordinate))
}

/// The place of `cell` along the Hilbert curve, in two or three dimensions. Local.
///
/// Cells with consecutive keys share a face, so a range of keys is a compact region. The cube of
/// edge 2ᵏ at the origin has the lowest keys.
///
/// ```
/// use hpc_collectives::hilbert_key;
///
/// let mut square = [[0, 0], [0, 1], [1, 0], [1, 1]];
/// square.sort_by_key(|&cell| hilbert_key(cell));
/// assert_eq!((square[0], square[2]), ([0, 0], [1, 1]));
/// ```
///
/// # Panics
/// As [`morton_key`] does.
#[inline]
pub fn hilbert_key<const N: usize>(cell: [u32; N]) -> u64 {
    let (turns, corners) = (const { &turns(N as u32) }, morton_key(cell));
    let descend = |(key, orientation): (u64, u8), level: usize| {
        let corner = (corners >> (level * N)) as usize % (1 << N);
        let (place, next) = turns[usize::from(orientation)][corner];
        (key << N | u64::from(place), next)
    };
    (0..64 / N).rev().fold((0, 0), descend).0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_cube<const N: usize>(corner: [u32; N], bits: usize) {
        let cell = |number: u32| -> [u32; N] {
            std::array::from_fn(|axis| corner[axis] + (number >> (axis * bits)) % (1 << bits))
        };
        let mut cells = Vec::from_iter((0..1 << (N * bits)).map(cell));
        cells.sort_by_key(|&cell| hilbert_key(cell));
        assert_eq!(hilbert_key(cells[0]) == 0, corner == [0; N]);
        for pair in cells.windows(2) {
            assert_eq!(hilbert_key(pair[0]) + 1, hilbert_key(pair[1]));
            assert_eq!((0..N).map(|axis| pair[0][axis].abs_diff(pair[1][axis])).sum::<u32>(), 1);
        }
    }

    #[test]
    fn the_hilbert_curve_fills_each_aligned_cube_in_steps_of_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        check_cube([0; 2], 6);
        check_cube([0; 3], 4);
        for _ in 0..50 {
            check_cube([(); 2].map(|()| rng.u32(..) & !7), 3);
            check_cube([(); 3].map(|()| rng.u32(..1 << 21) & !7), 3);
        }
    }

    #[test]
    fn a_morton_key_interleaves_the_bits() {
        fn model(cell: &[u32]) -> u64 {
            let bits =
                (0..64 / cell.len()).rev().flat_map(|bit| cell.iter().map(move |at| at >> bit & 1));
            bits.fold(0, |key, bit| key << 1 | u64::from(bit))
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (square, cube) =
                ([(); 2].map(|()| rng.u32(..)), [(); 3].map(|()| rng.u32(..1 << 21)));
            assert_eq!((morton_key(square), morton_key(cube)), (model(&square), model(&cube)));
        }
    }

    #[test]
    #[should_panic = "more than 21 bits"]
    fn a_cell_outside_the_curve_is_refused() {
        hilbert_key([0, 1 << 21, 0]);
    }
}
