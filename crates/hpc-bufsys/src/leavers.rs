//! Which items of a migration leave, and for where. It knows nothing of ranks' calls.

/// Owners are found for this many items at a time, in a loop without branches.
const BATCH: usize = u64::BITS as usize;

/// It is kept from one migration to the next, for its memory.
#[derive(Default)]
pub(crate) struct Leavers {
    /// The indices of all, ascending.
    pub all: Vec<usize>,
    /// Each destination with the indices of its items. Both ascend.
    pub by_rank: Vec<(usize, Vec<usize>)>,
}

impl Leavers {
    /// Finds the `items` whose `owner` is not `rank`. Those for which `may_go_to` fails stay.
    #[inline]
    pub fn find<T>(
        &mut self,
        items: &[T],
        rank: usize,
        mut owner: impl FnMut(&T) -> usize,
        may_go_to: &mut dyn FnMut(usize) -> bool,
    ) {
        self.all.clear();
        self.by_rank.retain_mut(|(_, indices)| indices.drain(..).len() > 0);
        let mut owners = [0; BATCH];
        for (batch, first) in items.chunks(BATCH).zip((0..).step_by(BATCH)) {
            owners.iter_mut().zip(batch).for_each(|(dest, item)| *dest = owner(item));
            let owners = &owners[..batch.len()];
            let leaving =
                owners.iter().rev().fold(0, |bits, &dest| 2 * bits + u64::from(dest != rank));
            if leaving != 0 {
                self.add(first, leaving, owners, may_go_to);
            }
        }
    }

    /// Adds the items of one batch, whose bits are set in `leaving`.
    fn add(
        &mut self,
        first: usize,
        mut leaving: u64,
        owners: &[usize],
        may_go_to: &mut dyn FnMut(usize) -> bool,
    ) {
        let mut run = [0; BATCH];
        while leaving != 0 {
            let dest = owners[leaving.trailing_zeros() as usize];
            let position = match self.by_rank.binary_search_by_key(&dest, |(dest, _)| *dest) {
                Ok(position) if !self.by_rank[position].1.is_empty() => position,
                _ if !may_go_to(dest) => {
                    leaving &= leaving - 1;
                    continue;
                }
                Ok(position) => position,
                Err(position) => {
                    self.by_rank.insert(position, (dest, Vec::new()));
                    position
                }
            };
            let (indices, mut len) = (&mut self.by_rank[position].1, 0);
            while owners.get(leaving.trailing_zeros() as usize) == Some(&dest) {
                run[len % BATCH] = first + leaving.trailing_zeros() as usize;
                (len, leaving) = (len + 1, leaving & (leaving - 1));
            }
            indices.extend_from_slice(&run[..len]);
            self.all.extend_from_slice(&run[..len]);
        }
    }
}
