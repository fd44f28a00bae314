//! Which items of a migration leave, and for where. It knows nothing of ranks' calls.

/// Owners are found for this many items at a time, in a loop without branches.
const BATCH: usize = 256;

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
        let (mut indices, mut owners) = ([0_u8; BATCH], [0; BATCH]);
        for (batch, first) in items.chunks(BATCH).zip((0..).step_by(BATCH)) {
            let mut count = 0;
            for (index, item) in batch.iter().enumerate() {
                let dest = owner(item);
                (indices[count % BATCH], owners[count % BATCH]) = (index as u8, dest);
                count += usize::from(dest != rank);
            }
            self.add(first, &indices[..count], &owners[..count], may_go_to);
        }
    }

    fn add(
        &mut self,
        first: usize,
        mut indices: &[u8],
        owners: &[usize],
        may_go_to: &mut dyn FnMut(usize) -> bool,
    ) {
        for run in owners.chunk_by(usize::eq) {
            let own = indices.split_off(..run.len()).unwrap_or_default();
            let position = match self.by_rank.binary_search_by_key(&run[0], |(dest, _)| *dest) {
                Ok(position) if !self.by_rank[position].1.is_empty() => position,
                _ if !may_go_to(run[0]) => continue,
                Ok(position) => position,
                Err(position) => {
                    self.by_rank.insert(position, (run[0], Vec::new()));
                    position
                }
            };
            let own = own.iter().map(|&index| first + usize::from(index));
            self.by_rank[position].1.extend(own.clone());
            self.all.extend(own);
        }
    }
}
