//! How the cases lay the ranks' bytes out in the file.

use hpc_rma_aggr::{Block, Extent};

const FILE_LEN: u64 = 128 << 20;
/// The bytes of each variable of a HACC particle: seven `f32`, an `i64` and a `u16`.
const HACC_VARIABLES: [u64; 9] = [4, 4, 4, 4, 4, 4, 4, 8, 2];
const SIDE: u64 = 256;

/// `count` pieces of `len` bytes.
#[derive(Clone, Copy)]
pub struct Series {
    pub offset: u64,
    pub len: u64,
    pub stride: u64,
    pub count: u64,
}

/// One rank's part of a case. All ranks have the same number of bytes, and leave no holes.
pub struct Layout {
    pub name: String,
    pub target: f64,
    pub series: Vec<Series>,
    /// The same bytes, where they are a block of an array of `f64`.
    block: Option<Block>,
}

impl Layout {
    pub fn extents(&self) -> Vec<Extent> {
        let strided = |s: &Series| Extent::strided(s.offset, s.len, s.stride, s.count);
        match &self.block {
            Some(block) => vec![Extent::block(0, 8, block)],
            None => self.series.iter().map(strided).collect(),
        }
    }

    /// The offset and length of each piece, in the order of the data.
    pub fn pieces(&self) -> impl Iterator<Item = (u64, u64)> {
        self.series
            .iter()
            .flat_map(|s| (0..s.count).map(|index| (s.offset + index * s.stride, s.len)))
    }
}

pub fn all(rank: u64, ranks: u64, scale: u64) -> Vec<Layout> {
    let layout = |name: String, target, series| Layout { name, target, series, block: None };
    let interleaved =
        |len, count| vec![Series { offset: rank * len, len, stride: ranks * len, count }];

    let blocks = [
        ("64 B", 64, 8.0),
        ("1 KiB", 1024, 2.0),
        ("47,008 B", 47_008, 1.2),
        ("4 MiB", 4 << 20, 0.95),
    ];
    let mut all = Vec::from(blocks.map(|(size, len, target)| {
        let count = (scale * FILE_LEN / ranks / len).max(1);
        layout(format!("interleaved/{size}"), target, interleaved(len, count))
    }));

    let particle: u64 = HACC_VARIABLES.iter().sum();
    let particles = scale * FILE_LEN / particle / ranks;
    for (order, is_rank_major) in [("rank-major", true), ("variable-major", false)] {
        let variable = |index: usize| {
            let (before, size) =
                (HACC_VARIABLES[..index].iter().sum::<u64>(), HACC_VARIABLES[index]);
            let start =
                if is_rank_major { rank * particle + before } else { ranks * before + rank * size };
            Series { offset: start * particles, len: size * particles, stride: 0, count: 1 }
        };
        all.push(layout(
            format!("HACC-IO/{order}"),
            1.0,
            (0..HACC_VARIABLES.len()).map(variable).collect(),
        ));
    }

    let (planes, width) = (scale * SIDE, (SIDE / ranks).max(1));
    let [shape, start, count] =
        [[planes, SIDE, ranks * width], [0, 0, rank * width], [planes, SIDE, width]]
            .map(|numbers| numbers.map(|number| number as usize));
    all.push(Layout {
        block: Some(Block::new(
            &shape,
            &[0, 1, 2].map(|axis| start[axis]..start[axis] + count[axis]),
        )),
        ..layout("array/256³ f64".to_owned(), 2.0, interleaved(8 * width, planes * SIDE))
    });
    all
}
