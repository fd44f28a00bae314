//! Moves items to the ranks that own them.

use hpc_comm::internal::progress::time_call;

use bytemuck::Pod;

use crate::error::{Error, Result, invalid};
use crate::leavers::Leavers;
use crate::packing::{Message, SendBuffer, Topic};
use crate::system::BufferSystem;

/// An array that migrates beside the items, with one element for each: any `Vec` of plain data.
pub trait Column: Erased {}

impl<T: Pod> Column for Vec<T> {}

pub trait Erased {
    #[doc(hidden)]
    fn rows(&self) -> usize;

    #[doc(hidden)]
    fn pack(&self, indices: &[usize], buffer: &mut SendBuffer<'_>);

    /// Reads past this column of `message`, and fails if it has another type.
    #[doc(hidden)]
    fn check(&self, message: &mut Message<'_>) -> Result<()>;

    /// Puts this column of `message` into the `gaps`, and the rest at the end. Returns its length.
    #[doc(hidden)]
    fn unpack(&mut self, message: &mut Message<'_>, gaps: &[usize]) -> Result<usize>;

    /// Fills the `gaps`, which ascend, from the end.
    #[doc(hidden)]
    fn close(&mut self, gaps: &[usize]);
}

impl<T: Pod> Erased for Vec<T> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn pack(&self, indices: &[usize], buffer: &mut SendBuffer<'_>) {
        let all = self.as_slice();
        buffer.put_heading::<T>(Topic::Migration).put_with(indices.len(), |packed| {
            packed.iter_mut().zip(indices).for_each(|(place, &index)| *place = all[index]);
        });
    }

    fn check(&self, message: &mut Message<'_>) -> Result<()> {
        message.expect_heading::<T>(Topic::Migration)?;
        message.get_slice::<T>().map(drop)
    }

    fn unpack(&mut self, message: &mut Message<'_>, gaps: &[usize]) -> Result<usize> {
        message.expect_heading::<T>(Topic::Migration)?;
        let (arrived, all) = (message.get_slice::<T>()?, self.as_mut_slice());
        gaps.iter().zip(arrived).for_each(|(&gap, item)| all[gap] = *item);
        self.extend_from_slice(arrived.get(gaps.len()..).unwrap_or_default());
        Ok(arrived.len())
    }

    fn close(&mut self, gaps: &[usize]) {
        gaps.iter().rev().for_each(|&gap| _ = self.swap_remove(gap));
    }
}

impl BufferSystem {
    /// Sends each of the `items` to the rank that `owner` names, and adds those that come. It is one
    /// round, so the peers must call it too, with the same type.
    ///
    /// Items that stay are not sent. Those that come fill the gaps of those that left, by their
    /// senders' ranks, and then go to the end. Gaps that are left over are filled from the end. So
    /// the result never depends on the order of arrival.
    ///
    /// An item whose owner is no rank, or no declared peer, stays here. All others move as usual, and
    /// then this rank gets the error. So it is if there is no memory for the leavers, which all stay.
    ///
    /// If other data has been packed, the call fails at once, and the peers wait until it is repeated.
    /// Items are lost in two cases only, each with an error: they arrive as another type than the
    /// receiver's, or a failure in an open epoch cuts the round short.
    ///
    /// ```
    /// use hpc_bufsys::{BufferSystem, Peers};
    ///
    /// # hpc_bufsys::hpc_comm::Threads::new(3).run(|comm| {
    /// let mut numbers = Vec::from_iter(10 * comm.rank()..10 * comm.rank() + 10);
    /// let mut buffers = BufferSystem::new(comm, Peers::discover())?;
    /// buffers.migrate(&mut numbers, |number| number % comm.size())?;
    /// assert!(numbers.len() == 10 && numbers.iter().all(|number| number % 3 == comm.rank()));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn migrate<T: Pod>(
        &mut self,
        items: &mut Vec<T>,
        owner: impl FnMut(&T) -> usize,
    ) -> Result<()> {
        self.migrate_with(items, &mut [], owner)
    }

    /// A [`migrate`](Self::migrate) that moves the elements of the `columns` with their items. The
    /// peers must pass columns of the same types. If one has another length than `items`, nothing
    /// leaves this rank, and it gets an error after the round.
    ///
    /// ```
    /// # fn step(buffers: &mut hpc_bufsys::BufferSystem) -> Result<(), hpc_bufsys::Error> {
    /// let (mut positions, mut speeds, mut ids) = (vec![0.5_f64], vec![1.0_f32], vec![7_u64]);
    /// buffers.migrate_with(&mut positions, &mut [&mut speeds, &mut ids], |&x| x as usize)
    /// # }
    /// ```
    pub fn migrate_with<T: Pod>(
        &mut self,
        items: &mut Vec<T>,
        columns: &mut [&mut dyn Column],
        owner: impl FnMut(&T) -> usize,
    ) -> Result<()> {
        let _call = time_call(&self.comm, "migrate");
        let mut problem = self.check_migration(items.len(), columns)?;
        let (mut leavers, rank) = (std::mem::take(&mut self.leavers), self.comm.rank());
        let candidates = if problem.is_some() { &[] } else { &items[..] };
        leavers.find(candidates, rank, owner, &mut |dest| {
            self.check_destination(dest).map_err(|error| problem.get_or_insert(error)).is_ok()
        });
        let moved = self.move_leavers(&leavers, items, columns);
        self.leavers = leavers;
        moved.and(problem.map_or(Ok(()), Err))
    }

    /// Fails if no round can be made. Returns what keeps this rank's items from leaving.
    fn check_migration(
        &mut self,
        len: usize,
        columns: &[&mut dyn Column],
    ) -> Result<Option<Error>> {
        let is_packed = self.exchange.outbound.open_buffers().any(|buffer| !buffer.is_empty());
        if is_packed || self.exchange.is_sending() {
            return Err(invalid("a migration needs a round of its own, but data has been packed"));
        }
        let odd = columns.iter().enumerate().find(|(_, column)| column.rows() != len);
        Ok(odd.map(|(number, column)| {
            invalid(format!("column {number} has {} elements for {len} items", column.rows()))
        }))
    }

    fn move_leavers(
        &mut self,
        leavers: &Leavers,
        items: &mut dyn Column,
        columns: &mut [&mut dyn Column],
    ) -> Result<()> {
        for (dest, indices) in leavers.by_rank.iter().filter(|(_, indices)| !indices.is_empty()) {
            let mut buffer = self.to(*dest)?;
            items.pack(indices, &mut buffer);
            columns.iter().for_each(|column| column.pack(indices, &mut buffer));
        }
        let (packed, mut gaps) = (self.take_refusal(), &leavers.all[..]);
        if packed.is_err() {
            self.clear();
            gaps = &[];
        }
        // Nothing is read before the round's end, so no message needs to come early.
        let was_by_node = self.exchange.context.channel.allows_parcels().replace(true);
        let sent = self.send_all().map(drop);
        self.exchange.context.channel.allows_parcels().set(was_by_node);
        if let Err(error) = sent {
            self.clear();
            return Err(error);
        }
        let mut outcome = self.exchange.wait_for_end(&self.comm, "a migration").and(packed);
        // Even after an error, the items that have been sent must go, and those that have come must stay.
        for mut message in self.exchange.inbound.messages().filter(|message| !message.is_empty()) {
            let arrived = check(message.clone(), items, columns).and_then(|()| {
                let count = items.unpack(&mut message, gaps)?;
                columns
                    .iter_mut()
                    .try_for_each(|column| column.unpack(&mut message, gaps).map(drop))?;
                gaps = gaps.get(count..).unwrap_or_default();
                Ok(())
            });
            outcome = outcome.and(arrived);
        }
        items.close(gaps);
        columns.iter_mut().for_each(|column| column.close(gaps));
        self.exchange.inbound.discard();
        outcome.and(self.exchange.context.faults.pop().map_or(Ok(()), Err))
    }
}

fn check(mut message: Message<'_>, items: &dyn Column, columns: &[&mut dyn Column]) -> Result<()> {
    items.check(&mut message)?;
    columns.iter().try_for_each(|column| column.check(&mut message))?;
    let (sender, count) = (message.source(), columns.len());
    message.is_empty().then_some(()).ok_or_else(|| Error::WrongType {
        sender,
        packed: "more columns".to_owned(),
        unpacked: format!("{count} columns"),
    })
}
