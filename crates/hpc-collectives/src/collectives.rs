//! The calls, as methods of a `Comm`.

use bytemuck::Pod;
use hpc_comm::internal::progress::{end_job_on_panic, time_call};
use hpc_comm::{Comm, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::allgather::{allgather, allgather_equal};
use crate::broadcast::{broadcast, broadcast_slice};
use crate::bytes::{bytes, bytes_mut};
use crate::error::{rooted, typed};
use crate::exchange::{PartList, Places, gather, try_exchange, uneven_parts};
use crate::ordering::{balance, sort};
use crate::shield::shielded;
use crate::{
    And, Cuts, Error, ExactSum, Float, Integer, Number, Op, Or, Outgoing, Parts, SparseParts,
    Widen, equal, exact, irregular, placed, reduce, request_reply, scan, sendrecv, sparse, value,
    widening,
};

type Result<T> = std::result::Result<T, Error>;

pub trait Sealed {
    #[doc(hidden)]
    fn as_comm(&self) -> &Comm;
}

impl Sealed for Comm {
    #[inline]
    fn as_comm(&self) -> &Comm {
        self
    }
}

impl Collectives for Comm {}

/// The result of an `_into` call, in a new buffer.
#[inline]
fn fresh<B: Default>(call: impl FnOnce(&mut B) -> Result<()>) -> Result<B> {
    let mut buffer = B::default();
    call(&mut buffer).map(|()| buffer)
}

/// Collective calls on a [`Comm`].
///
/// Every rank must make the same calls in the same order, with the same element type, operation and
/// root. Reductions, scans, [`broadcast`](Self::broadcast) and the gathers and all-to-all without a
/// `v` need the same length too. Otherwise, and on any other bad argument, all ranks get the same
/// error, and their data stays as it was.
///
/// A call that ends in `_into` replaces the contents of its last argument, and reuses its memory.
/// In all else it is the call without that ending.
///
/// A call that ends in `_at` takes MPI's arguments: it puts the `counts[r]` elements from rank `r` at
/// `displacements[r]` of the caller's slice, and leaves the rest of that alone. Places must not
/// overlap, and each count must be what its rank sends.
pub trait Collectives: Sealed {
    /// Combines all ranks' `data` element by element, in place. Every rank receives the same bits.
    /// Collective, with the same type, length and operation on all ranks.
    #[inline]
    fn allreduce<T: Pod, O: Op<T>>(&self, data: &mut [T], op: O) -> Result<()> {
        let call = reduce::signature::<T, O>("allreduce", data.len());
        Ok(reduce::allreduce(self.as_comm(), &call, data, op)?)
    }

    /// Returns the combination of all ranks' `value`, in the same bits everywhere. Collective, with
    /// the same type and operation on all ranks.
    #[inline]
    fn allreduce_one<T: Pod>(&self, mut value: T, op: impl Op<T>) -> Result<T> {
        self.allreduce(std::slice::from_mut(&mut value), op).map(|()| value)
    }

    /// Starts an [`allreduce`](Self::allreduce), which goes on during any call into this library.
    /// [`Request::wait`] returns `data` with the result. An error drops it. Collective, with the
    /// same type, length and operation on all ranks.
    fn iallreduce<T: Pod>(
        &self,
        data: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        Ok(reduce::iallreduce(self.as_comm(), data, op)?)
    }

    /// Whether `condition` holds on every rank. Collective.
    fn all(&self, condition: bool) -> Result<bool> {
        Ok(self.allreduce_one(u8::from(condition), And)? != 0)
    }

    /// Whether `condition` holds on any rank. Collective.
    fn any(&self, condition: bool) -> Result<bool> {
        Ok(self.allreduce_one(u8::from(condition), Or)? != 0)
    }

    /// Combines all ranks' `data` element by element, into the `data` of `root`. That of the other
    /// ranks stays as it is. Collective, with the same type, length, operation and root on all
    /// ranks.
    fn reduce<T: Pod>(&self, data: &mut [T], op: impl Op<T>, root: usize) -> Result<()> {
        Ok(reduce::reduce(self.as_comm(), data, op, root)?)
    }

    /// Combines all ranks' `data`, and returns to rank `r` the next `counts[r]` elements of the
    /// result. Collective, with the same type, length, operation and `counts` on all ranks.
    fn reduce_scatter<T: Pod>(
        &self,
        data: &[T],
        counts: &[usize],
        op: impl Op<T>,
    ) -> Result<Vec<T>> {
        fresh(|into| self.reduce_scatter_into(data, counts, op, into))
    }

    /// [`reduce_scatter`](Self::reduce_scatter) into the caller's buffer. Collective.
    fn reduce_scatter_into<T: Pod>(
        &self,
        data: &[T],
        counts: &[usize],
        op: impl Op<T>,
        into: &mut Vec<T>,
    ) -> Result<()> {
        Ok(reduce::reduce_scatter(self.as_comm(), data, counts, op, into)?)
    }

    /// Replaces `data` with the combination of that of ranks 0 up to and including this one.
    /// Collective, with the same type, length and operation on all ranks.
    fn inclusive_scan<T: Pod>(&self, data: &mut [T], op: impl Op<T>) -> Result<()> {
        Ok(scan::scan(self.as_comm(), data, None, op)?)
    }

    /// Replaces each element with the combination of `first` and that element of all lower ranks.
    /// So rank 0 gets `first`, which is usually the operation's identity. Collective, with the same
    /// type, length and operation on all ranks.
    fn exclusive_scan<T: Pod>(&self, data: &mut [T], first: T, op: impl Op<T>) -> Result<()> {
        Ok(scan::scan(self.as_comm(), data, Some(first), op)?)
    }

    /// Returns the combination of `first` and the `value` of all lower ranks, as when a count
    /// becomes an offset. Collective, with the same type and operation on all ranks.
    fn exclusive_scan_one<T: Pod>(&self, mut value: T, first: T, op: impl Op<T>) -> Result<T> {
        self.exclusive_scan(std::slice::from_mut(&mut value), first, op).map(|()| value)
    }

    /// Returns the sums of all ranks' `data` element by element, in 64 bits, or in 128 for terms of
    /// 64. Collective, with the same type and length on all ranks.
    fn sum_widening<T: Widen>(&self, data: &[T]) -> Result<Vec<T::Wide>> {
        fresh(|into| self.sum_widening_into(data, into))
    }

    /// [`sum_widening`](Self::sum_widening) into the caller's buffer, which an error leaves empty.
    /// Collective.
    fn sum_widening_into<T: Widen>(&self, data: &[T], into: &mut Vec<T::Wide>) -> Result<()> {
        let _call = time_call(self.as_comm(), "sum_widening");
        Ok(widening::sum_widening(self.as_comm(), data, into)?)
    }

    /// Sums all ranks' `data` element by element, or fails with [`Error::Overflow`] if a total does
    /// not fit. Partial sums may leave the range, so the outcome does not depend on their order.
    /// Collective, with the same type and length on all ranks.
    fn sum_checked<T: Integer>(&self, data: &mut [T]) -> Result<()> {
        let _call = time_call(self.as_comm(), "sum_checked");
        widening::sum_checked(self.as_comm(), data)
    }

    /// Sums all ranks' `data` element by element, in place, and sends only what is not zero.
    /// Stretches that are mostly filled travel as they are, so it suits any fill. So do arrays of
    /// up to 16 KiB. Collective, with the same type and length on all ranks.
    ///
    /// Every rank receives the same bits. Floating-point totals may differ from the dense sum's in
    /// their rounding, and in the sign of a zero.
    fn sum_sparse<T: Number>(&self, data: &mut [T]) -> Result<()> {
        let _call = time_call(self.as_comm(), "sum_sparse");
        Ok(sparse::sum_sparse(self.as_comm(), data)?)
    }

    /// Sums all ranks' `(index, value)` terms of an array of `len` elements that is never
    /// allocated. Terms may come in any order and repeat an index. Collective, with the same type
    /// and `len` on all ranks.
    ///
    /// Returns one total, even if it is zero, for each index that any rank named, ascending.
    fn sum_sparse_list<T: Number>(&self, len: u64, terms: &[(u64, T)]) -> Result<Vec<(u64, T)>> {
        fresh(|into| self.sum_sparse_list_into(len, terms, into))
    }

    /// [`sum_sparse_list`](Self::sum_sparse_list) into the caller's buffer. Collective.
    fn sum_sparse_list_into<T: Number>(
        &self,
        len: u64,
        terms: &[(u64, T)],
        into: &mut Vec<(u64, T)>,
    ) -> Result<()> {
        let _call = time_call(self.as_comm(), "sum_sparse_list");
        Ok(sparse::list::sum_sparse_list(self.as_comm(), len, terms, into)?)
    }

    /// The sum of all `terms` of all ranks, correctly rounded: the same bits in any order, and on
    /// any number of ranks. See [`ExactSum::to_f64`] for NaN, infinities and overflow. Collective,
    /// with the same type on all ranks.
    fn sum_exact<T: Float>(&self, terms: &[T]) -> Result<T> {
        let _call = time_call(self.as_comm(), "sum_exact");
        Ok(exact::sum_exact(self.as_comm(), terms)?)
    }

    /// Merges each of the accumulators with that at the same index on all other ranks. Collective,
    /// with the same length on all ranks.
    fn allreduce_exact(&self, sums: &mut [ExactSum]) -> Result<()> {
        let _call = time_call(self.as_comm(), "allreduce_exact");
        Ok(exact::allreduce_exact(self.as_comm(), sums)?)
    }

    /// Copies `data` from `root` to every rank. Collective, with the same type, length and root on
    /// all ranks.
    fn broadcast<T: Pod>(&self, data: &mut [T], root: usize) -> Result<()> {
        let call = typed::<T>("broadcast").same("length", data.len());
        Ok(broadcast_slice(self.as_comm(), call, bytes_mut(data), root)?)
    }

    /// Gives `data` on every rank the length and contents that it has on `root`. Collective, with
    /// the same type and root on all ranks.
    fn broadcast_vec<T: Pod>(&self, data: &mut Vec<T>, root: usize) -> Result<()> {
        let (call, len) = (typed::<T>("broadcast_vec"), size_of_val(&data[..]));
        Ok(broadcast(self.as_comm(), call, (data, len), root)?)
    }

    /// Gives every rank the serde value of `root`. The other ranks' `value` is ignored. Collective,
    /// with the same type and root on all ranks.
    fn broadcast_value<T: Serialize + DeserializeOwned>(
        &self,
        value: Option<T>,
        root: usize,
    ) -> Result<T> {
        let _call = time_call(self.as_comm(), "broadcast_value");
        Ok(value::broadcast_value(self.as_comm(), value, root)?)
    }

    /// Gives `root` all ranks' `data`, end to end. The other ranks get `None`. Collective, with the
    /// same type, length and root on all ranks.
    fn gather<T: Pod>(&self, data: &[T], root: usize) -> Result<Option<Vec<T>>> {
        let all = fresh(|into| self.gather_into(data, root, into))?;
        Ok((self.as_comm().rank() == root).then_some(all))
    }

    /// [`gather`](Self::gather) into the caller's buffer, which changes on `root` only. Collective.
    fn gather_into<T: Pod>(&self, data: &[T], root: usize, into: &mut Vec<T>) -> Result<()> {
        let call = typed::<T>("gather").same("length", data.len());
        Ok(equal::gather(self.as_comm(), call, bytes(data), root, into)?)
    }

    /// Gives `root` all ranks' `data`, whose lengths may differ, as one part for each rank. The
    /// other ranks get `None`. Collective, with the same type and root on all ranks.
    fn gatherv<T: Pod>(&self, data: &[T], root: usize) -> Result<Option<Parts<T>>> {
        let all = fresh(|into| self.gatherv_into(data, root, into))?;
        Ok((self.as_comm().rank() == root).then_some(all))
    }

    /// [`gatherv`](Self::gatherv) into the caller's buffer, which changes on `root` only.
    /// Collective.
    fn gatherv_into<T: Pod>(&self, data: &[T], root: usize, into: &mut Parts<T>) -> Result<()> {
        let (comm, call) = (self.as_comm(), typed::<T>("gatherv"));
        if let Some(senders) = gather(comm, call, bytes(data), root, &mut into.flat)? {
            into.divide(comm.size(), senders);
        }
        Ok(())
    }

    /// [`gatherv`](Self::gatherv) to places in the slice of `root`. The other ranks' last three
    /// arguments are ignored. Collective, with the same type and root on all ranks.
    fn gatherv_at<T: Pod>(
        &self,
        data: &[T],
        root: usize,
        into: &mut [T],
        counts: &[usize],
        displacements: &[usize],
    ) -> Result<()> {
        let (comm, nothing) = (self.as_comm(), Ok(Places::new()));
        let part = (root < comm.size() && !data.is_empty()).then(|| (root, bytes(data)));
        let places = if comm.rank() == root {
            placed::places(comm, into, counts, displacements)
        } else {
            nothing
        };
        let call = rooted(comm, typed::<T>("gatherv_at"), root);
        Ok(placed::exchange::<T>(comm, call, Ok(part.into_iter().collect()), places)?)
    }

    /// Gives `root` every rank's serde value, in rank order. The other ranks get `None`.
    /// Collective, with the same type and root on all ranks.
    fn gather_values<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let all = fresh(|into| self.gather_values_into(value, root, into))?;
        Ok((self.as_comm().rank() == root).then_some(all))
    }

    /// [`gather_values`](Self::gather_values) into the caller's buffer, which changes on `root`
    /// only. A value that does not deserialize leaves it empty. Collective.
    fn gather_values_into<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
        into: &mut Vec<T>,
    ) -> Result<()> {
        let _call = time_call(self.as_comm(), "gather_values");
        Ok(value::gather_values(self.as_comm(), value, Some(root), into)?)
    }

    /// Cuts the `data` of `root` into equal parts, and gives each rank its own. The other ranks'
    /// `data` is ignored. Collective, with the same type and root on all ranks.
    fn scatter<T: Pod>(&self, data: &[T], root: usize) -> Result<Vec<T>> {
        fresh(|into| self.scatter_into(data, root, into))
    }

    /// [`scatter`](Self::scatter) into the caller's buffer. Collective.
    fn scatter_into<T: Pod>(&self, data: &[T], root: usize, into: &mut Vec<T>) -> Result<()> {
        Ok(equal::scatter(self.as_comm(), typed::<T>("scatter"), data, root, into)?)
    }

    /// Returns this rank's part of the `outgoing` of `root`, whose parts may differ in length. The
    /// other ranks' `outgoing` is ignored. Collective, with the same type and root on all ranks.
    fn scatterv<T: Pod>(&self, outgoing: impl Outgoing<T>, root: usize) -> Result<Vec<T>> {
        fresh(|into| self.scatterv_into(outgoing, root, into))
    }

    /// [`scatterv`](Self::scatterv) into the caller's buffer. Collective.
    fn scatterv_into<T: Pod>(
        &self,
        outgoing: impl Outgoing<T>,
        root: usize,
        into: &mut Vec<T>,
    ) -> Result<()> {
        let (comm, nothing) = (self.as_comm(), Ok(PartList::new()));
        let call = rooted(comm, typed::<T>("scatterv"), root);
        shielded(|shield| {
            let divide = || uneven_parts(&outgoing, comm.size());
            let parts = if comm.rank() == root { shield.run(divide) } else { nothing };
            Ok(try_exchange(comm, call, parts, into).map(drop)?)
        })
    }

    /// [`scatterv`](Self::scatterv) that fills `into`, which must have the length of this rank's part.
    /// Collective, with the same type and root on all ranks.
    fn scatterv_at<T: Pod>(
        &self,
        outgoing: impl Outgoing<T>,
        root: usize,
        into: &mut [T],
    ) -> Result<()> {
        let (comm, nothing) = (self.as_comm(), Ok(PartList::new()));
        let call = rooted(comm, typed::<T>("scatterv_at"), root);
        let place = (!into.is_empty()).then(|| (root, bytes_mut(into)));
        shielded(|shield| {
            let divide = || uneven_parts(&outgoing, comm.size());
            let parts = if comm.rank() == root { shield.run(divide) } else { nothing };
            Ok(placed::exchange::<T>(comm, call, parts, Ok(place.into_iter().collect()))?)
        })
    }

    /// Gives every rank all ranks' `data`, end to end. Collective, with the same type and length on
    /// all ranks.
    fn allgather<T: Pod>(&self, data: &[T]) -> Result<Vec<T>> {
        fresh(|into| self.allgather_into(data, into))
    }

    /// [`allgather`](Self::allgather) into the caller's buffer. Collective.
    fn allgather_into<T: Pod>(&self, data: &[T], into: &mut Vec<T>) -> Result<()> {
        let call = typed::<T>("allgather").same("length", data.len());
        Ok(allgather_equal(self.as_comm(), &call, bytes(data), into)?)
    }

    /// Gives every rank all ranks' `data`, whose lengths may differ, as one part for each rank.
    /// Collective, with the same type on all ranks.
    fn allgatherv<T: Pod>(&self, data: &[T]) -> Result<Parts<T>> {
        fresh(|into| self.allgatherv_into(data, into))
    }

    /// [`allgatherv`](Self::allgatherv) into the caller's buffer. Collective.
    fn allgatherv_into<T: Pod>(&self, data: &[T], into: &mut Parts<T>) -> Result<()> {
        let (comm, call) = (self.as_comm(), typed::<T>("allgatherv"));
        let senders = allgather(comm, &call, bytes(data), &mut into.flat)?;
        into.divide(comm.size(), senders);
        Ok(())
    }

    /// [`allgatherv`](Self::allgatherv) to places in the caller's slice. Collective, with the same type
    /// and `counts` on all ranks. Their `displacements` may differ.
    fn allgatherv_at<T: Pod>(
        &self,
        data: &[T],
        into: &mut [T],
        counts: &[usize],
        displacements: &[usize],
    ) -> Result<()> {
        Ok(placed::allgatherv(self.as_comm(), data, into, counts, displacements)?)
    }

    /// Gives every rank all ranks' serde values, in rank order. Collective, with the same type on
    /// all ranks.
    fn allgather_values<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        fresh(|into| self.allgather_values_into(value, into))
    }

    /// [`allgather_values`](Self::allgather_values) into the caller's buffer. A value that does not
    /// deserialize leaves it empty. Collective.
    fn allgather_values_into<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        into: &mut Vec<T>,
    ) -> Result<()> {
        let _call = time_call(self.as_comm(), "allgather_values");
        Ok(value::gather_values(self.as_comm(), value, None, into)?)
    }

    /// Cuts `data` into equal parts and sends each rank its own. Returns what came, in rank order.
    /// Collective, with the same type and length on all ranks.
    fn alltoall<T: Pod>(&self, data: &[T]) -> Result<Vec<T>> {
        fresh(|into| self.alltoall_into(data, into))
    }

    /// [`alltoall`](Self::alltoall) into the caller's buffer. Collective.
    fn alltoall_into<T: Pod>(&self, data: &[T], into: &mut Vec<T>) -> Result<()> {
        let (comm, call) = (self.as_comm(), typed::<T>("alltoall").same("length", data.len()));
        Ok(equal::alltoall(comm, call, data, into)?)
    }

    /// Sends each rank its part of `outgoing`, in any form of [`Outgoing`]. Returns the part
    /// that came from each rank. Collective, with the same type on all ranks.
    fn alltoallv<T: Pod>(&self, outgoing: impl Outgoing<T>) -> Result<Parts<T>> {
        fresh(|into| self.alltoallv_into(outgoing, into))
    }

    /// [`alltoallv`](Self::alltoallv) into the caller's buffer. Collective.
    fn alltoallv_into<T: Pod>(
        &self,
        outgoing: impl Outgoing<T>,
        into: &mut Parts<T>,
    ) -> Result<()> {
        let (comm, call) = (self.as_comm(), typed::<T>("alltoallv"));
        shielded(|shield| {
            let parts = shield.run(|| uneven_parts(&outgoing, comm.size()));
            let senders = try_exchange(comm, call, parts, &mut into.flat)?;
            into.divide(comm.size(), senders);
            Ok(())
        })
    }

    /// [`alltoallv`](Self::alltoallv) to places in the caller's slice. Collective, with the same type
    /// on all ranks.
    ///
    /// ```
    /// # use hpc_collectives::{Collectives, hpc_comm::Threads};
    /// # Threads::new(2).run(|comm| {
    /// let (data, mut into) = ([10 * comm.rank(), 99, 10 * comm.rank() + 1], [7; 4]);
    /// comm.alltoallv_at((&data, &[1, 1], &[0, 2]), &mut into, &[1, 1], &[3, 0])?;
    /// assert_eq!(into, [10 + comm.rank(), 7, 7, comm.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    fn alltoallv_at<T: Pod>(
        &self,
        outgoing: impl Outgoing<T>,
        into: &mut [T],
        counts: &[usize],
        displacements: &[usize],
    ) -> Result<()> {
        let (comm, call) = (self.as_comm(), typed::<T>("alltoallv_at"));
        let places = placed::places(comm, into, counts, displacements);
        shielded(|shield| {
            let parts = shield.run(|| uneven_parts(&outgoing, comm.size()));
            Ok(placed::exchange::<T>(comm, call, parts, places)?)
        })
    }

    /// Sends each `(rank, part)`, when ranks have few peers and do not know who sends to them. Its
    /// cost follows the peers, not the ranks. Parts for one rank are joined in their order. Returns
    /// the parts that came, with their sources. Collective, with the same type on all ranks.
    fn alltoall_sparse<T: Pod>(
        &self,
        outgoing: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
    ) -> Result<SparseParts<T>> {
        fresh(|into| self.alltoall_sparse_into(outgoing, into))
    }

    /// [`alltoall_sparse`](Self::alltoall_sparse) into the caller's buffer. Collective.
    fn alltoall_sparse_into<T: Pod>(
        &self,
        outgoing: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
        into: &mut SparseParts<T>,
    ) -> Result<()> {
        let _call = time_call(self.as_comm(), "alltoall_sparse");
        Ok(irregular::alltoall_sparse(self.as_comm(), outgoing, into)?)
    }

    /// Sends each `(rank, request)`, has that rank call `answer(source, &request)`, and calls
    /// `accept(position, reply)` here, where `position` counts the `requests` from 0. Collective,
    /// with the same types on all ranks; budgets may differ.
    ///
    /// The requests and replies that this rank holds take at most `budget` bytes, however many ranks
    /// ask it. `requests` is read only as room becomes free. Replies from one rank come in order, and
    /// the order of all calls is the same in every run. After an error, some may have been made.
    /// A panic in the iterator or in a closure ends the job.
    fn request_reply<Q: Pod, A: Pod>(
        &self,
        requests: impl IntoIterator<Item = (usize, Q)>,
        budget: usize,
        answer: impl FnMut(usize, &Q) -> A,
        accept: impl FnMut(usize, A),
    ) -> Result<()> {
        let _call = time_call(self.as_comm(), "request_reply");
        let comm = self.as_comm();
        let run = || request_reply::in_rounds(comm, requests.into_iter(), budget, answer, accept);
        // The program's code runs between the steps of a round, which the peers could not finish.
        Ok(end_job_on_panic(comm, request_reply::NAME, run)?)
    }

    /// Sorts the `items` of all ranks by `key`, as if they lay end to end in rank order. The sort is
    /// stable, and each rank keeps its count. Collective, with the same type and `key` on all ranks.
    ///
    /// It needs memory for one more copy of this rank's items, and for about eight from each rank.
    /// After an error each rank has its own items, perhaps in another order. `key` is called on other
    /// ranks' items too, and a panic in it may end the job.
    fn sort_by_key<T: Pod, K: Ord>(&self, items: &mut [T], key: impl Fn(&T) -> K) -> Result<()> {
        let _call = time_call(self.as_comm(), "sort_by_key");
        Ok(sort::sort_by_key(self.as_comm(), items, key)?)
    }

    /// Divides the keys into one range for each rank, so that all ranges cost the same. Collective.
    ///
    /// Each rank passes any keys, in any order and with repeats, and a cost for each that is finite and
    /// not negative. A range differs from the mean by at most 1 %, or by the cost of one key. If
    /// all costs are zero, each item counts as one. Nothing moves, and no rank gathers the keys.
    fn balance(&self, keys: &[u64], costs: &[f64]) -> Result<Cuts> {
        let _call = time_call(self.as_comm(), "balance");
        Ok(balance::balance(self.as_comm(), keys, costs)?)
    }

    /// Sends `data` to `dest` while it receives a message of any length from `source`. `None` skips
    /// that half, as at the end of a chain. Returns what came, which is empty without a `source`.
    ///
    /// This call is not collective. It pairs with itself and with [`Comm::send`] and [`Comm::recv`],
    /// and an error reaches only this rank.
    fn sendrecv<T: Pod>(
        &self,
        data: &[T],
        dest: impl Into<Option<usize>>,
        source: impl Into<Option<usize>>,
    ) -> Result<Vec<T>> {
        fresh(|into| self.sendrecv_into(data, dest, source, into))
    }

    /// [`sendrecv`](Self::sendrecv) into the caller's buffer, which an error may leave empty. Not
    /// collective.
    fn sendrecv_into<T: Pod>(
        &self,
        data: &[T],
        dest: impl Into<Option<usize>>,
        source: impl Into<Option<usize>>,
        into: &mut Vec<T>,
    ) -> Result<()> {
        let _call = time_call(self.as_comm(), "sendrecv");
        sendrecv::sendrecv(self.as_comm(), data, dest.into(), source.into(), into)
    }
}
