//! A grid's arithmetic, and what its numbering saves.

use hpc_bufsys::Grid;
use hpc_comm::Sim;

#[test]
fn the_sides_are_as_even_as_a_search_of_all_finds() {
    for ranks in 1..200_usize {
        let pairs = (1..=ranks).flat_map(|x| (1..=ranks / x).map(move |y| (x, y)));
        let least =
            pairs.filter(|(x, y)| ranks % (x * y) == 0).map(|(x, y)| x + y + ranks / (x * y)).min();
        let shape = Grid::new(ranks, [true; 3]).unwrap().shape();
        assert_eq!((shape.iter().product(), Some(shape.iter().sum())), (ranks, least));
        assert!(shape.is_sorted_by(|a, b| a >= b));
    }
    assert_eq!(Grid::with_shape(144, [0, 2, 0], [true; 3]).unwrap().shape(), [9, 2, 8]);
    assert_eq!(Grid::new(1, []).unwrap().coordinates(0), Some([]));
    for (ranks, shape) in
        [(0, [0, 0]), (7, [2, 0]), (8, [2, 2]), (8, [usize::MAX; 2]), (usize::MAX, [0, 0])]
    {
        assert!(
            Grid::with_shape(ranks, shape, [true; 2]).unwrap_err().to_string().contains("no grid")
        );
    }
}

#[test]
fn shares_tile_the_extent_and_neighbours_wrap_where_they_may() {
    let grid = Grid::with_shape(12, [4, 3], [true, false]).unwrap();
    for extent in [[0, 5], [2, 2], [9, 11], [4, 3]] {
        for index in (0..=extent[0]).flat_map(|x| (0..=extent[1]).map(move |y| [x, y])) {
            let holds = |&rank: &usize| {
                (0..2).all(|axis| grid.share(rank, extent)[axis].contains(&index[axis]))
            };
            assert_eq!(
                Vec::from_iter((0..13).filter(holds)),
                Vec::from_iter(grid.owner(index, extent))
            );
        }
        assert!((0..12).all(|rank| grid.share(rank, extent)[0].len().abs_diff(extent[0] / 4) <= 1));
    }
    assert_eq!(Grid::new(1, [false]).unwrap().owner([7], [usize::MAX]), Some(0));
    let neighbours = [[-1, 0], [9, 2], [isize::MIN, 0], [0, -1], [0, 3], [0, isize::MAX]]
        .map(|way| grid.neighbour(0, way));
    assert_eq!(neighbours, [Some(9), Some(5), Some(0), None, None, None]);
    assert_eq!((grid.neighbour(12, [0, 0]), grid.rank_at([0, 3])), (None, None));
}

/// The faces between ranks of different nodes, before and after the renumbering.
fn faces_between_nodes(nodes: Vec<usize>) -> [usize; 2] {
    let grid = Grid::new(nodes.len(), [false; 3]).unwrap();
    let job = Sim::new(nodes.len()).nodes(nodes).run(|comm| {
        Ok([comm, &grid.renumber(comm)?].map(|comm| {
            let ahead =
                [[1, 0, 0], [0, 1, 0], [0, 0, 1]].map(|way| grid.neighbour(comm.rank(), way));
            ahead
                .into_iter()
                .flatten()
                .filter(|&rank| comm.node_of(rank) != Some(comm.node()))
                .count()
        }))
    });
    job.unwrap().into_iter().fold([0; 2], |sum, own| [sum[0] + own[0], sum[1] + own[1]])
}

#[test]
fn renumbering_gives_each_node_a_compact_block() {
    assert_eq!(faces_between_nodes((0..512).map(|rank| rank / 64).collect()), [7 * 64, 3 * 64]);
    assert_eq!(faces_between_nodes((0..216).map(|rank| rank % 8).collect())[1], 3 * 36);
    let [before, after] = faces_between_nodes((0..512).map(|rank| rank / 13).collect());
    // Of the grid's 1,344 faces, 13 ranks can share 21 at most.
    let fewest = 1344 - 21 * 512 / 13;
    assert!(after < before && after < fewest + fewest / 3, "from {before} to {after}");
}
