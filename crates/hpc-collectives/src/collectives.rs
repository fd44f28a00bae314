//! The calls, as methods of a `Comm`.

use bytemuck::Pod;
use hpc_comm::{Comm, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::allgather::allgather;
use crate::broadcast::broadcast;
use crate::bytes::{bytes, bytes_mut};
use crate::error::typed;
use crate::shield::shielded;
use crate::{
    And, Error, ExactSum, Float, Integer, Number, Op, Or, Outgoing, Parts, SparseParts, Widen,
    alltoall, exact, gather, irregular, reduce, request_reply, scan, sendrecv, sparse, value,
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
pub trait Collectives: Sealed {
    /// Combines all ranks' `data` element by element. Every rank receives the same bits.
    #[inline]
    fn allreduce<T: Pod, O: Op<T>>(&self, data: &mut [T], op: O) -> Result<()> {
        let call = reduce::header::<T, O>("allreduce", data.len());
        Ok(reduce::allreduce(self.as_comm(), &call, data, op)?)
    }

    /// [`allreduce`](Self::allreduce) for one value.
    #[inline]
    fn allreduce_one<T: Pod>(&self, mut value: T, op: impl Op<T>) -> Result<T> {
        self.allreduce(std::slice::from_mut(&mut value), op).map(|()| value)
    }

    /// Starts an [`allreduce`](Self::allreduce), which goes on during any call into this library.
    /// [`Request::wait`] returns `data` with the result. An error drops it.
    fn iallreduce<T: Pod>(
        &self,
        data: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        Ok(reduce::iallreduce(self.as_comm(), data, op)?)
    }

    /// Whether `condition` holds on every rank.
    fn all(&self, condition: bool) -> Result<bool> {
        Ok(self.allreduce_one(u8::from(condition), And)? != 0)
    }

    /// Whether `condition` holds on any rank.
    fn any(&self, condition: bool) -> Result<bool> {
        Ok(self.allreduce_one(u8::from(condition), Or)? != 0)
    }

    /// Like [`allreduce`](Self::allreduce), but only the `data` of `root` changes.
    fn reduce<T: Pod>(&self, data: &mut [T], op: impl Op<T>, root: usize) -> Result<()> {
        Ok(reduce::reduce(self.as_comm(), data, op, root)?)
    }

    /// Combines all ranks' `data`, and gives rank `r` the next `counts[r]` elements of the result.
    /// All ranks pass the same `counts`.
    fn reduce_scatter<T: Pod>(
        &self,
        data: &[T],
        counts: &[usize],
        op: impl Op<T>,
    ) -> Result<Vec<T>> {
        fresh(|into| self.reduce_scatter_into(data, counts, op, into))
    }

    /// [`reduce_scatter`](Self::reduce_scatter) into the caller's buffer.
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
    fn inclusive_scan<T: Pod>(&self, data: &mut [T], op: impl Op<T>) -> Result<()> {
        Ok(scan::inclusive(self.as_comm(), data, op)?)
    }

    /// Replaces each element with the combination of `first` and that element of all lower ranks. So
    /// rank 0 gets `first`, which is usually the operation's identity.
    fn exclusive_scan<T: Pod>(&self, data: &mut [T], first: T, op: impl Op<T>) -> Result<()> {
        Ok(scan::exclusive(self.as_comm(), data, first, op)?)
    }

    /// [`exclusive_scan`](Self::exclusive_scan) for one value, such as a count that becomes an offset.
    fn exclusive_scan_one<T: Pod>(&self, mut value: T, first: T, op: impl Op<T>) -> Result<T> {
        self.exclusive_scan(std::slice::from_mut(&mut value), first, op).map(|()| value)
    }

    /// Sums all ranks' `data` element by element, in 64 bits, or in 128 for terms of 64.
    fn sum_widening<T: Widen>(&self, data: &[T]) -> Result<Vec<T::Wide>> {
        fresh(|into| self.sum_widening_into(data, into))
    }

    /// [`sum_widening`](Self::sum_widening) into the caller's buffer, which an error leaves empty.
    fn sum_widening_into<T: Widen>(&self, data: &[T], into: &mut Vec<T::Wide>) -> Result<()> {
        Ok(widening::sum_widening(self.as_comm(), data, into)?)
    }

    /// Sums all ranks' `data` element by element, or fails with [`Error::Overflow`] if a total does
    /// not fit. Partial sums may leave the range, so the outcome does not depend on their order.
    fn sum_checked<T: Integer>(&self, data: &mut [T]) -> Result<()> {
        widening::sum_checked(self.as_comm(), data)
    }

    /// An [`allreduce`](Self::allreduce) with [`Sum`](crate::Sum) that sends only what is not zero.
    /// Stretches that are mostly filled travel as they are, so it suits any fill. So do arrays of
    /// up to 16 KiB.
    ///
    /// Every rank receives the same bits. Floating-point totals may differ from the dense sum's in
    /// their rounding, and in the sign of a zero.
    fn sum_sparse<T: Number>(&self, data: &mut [T]) -> Result<()> {
        Ok(sparse::sum_sparse(self.as_comm(), data)?)
    }

    /// Sums all ranks' `(index, value)` terms of an array of `len` elements that is never allocated.
    /// Terms may come in any order and repeat an index.
    ///
    /// Returns one total, even if it is zero, for each index that any rank named, ascending.
    fn sum_sparse_list<T: Number>(&self, len: u64, terms: &[(u64, T)]) -> Result<Vec<(u64, T)>> {
        fresh(|into| self.sum_sparse_list_into(len, terms, into))
    }

    /// [`sum_sparse_list`](Self::sum_sparse_list) into the caller's buffer.
    fn sum_sparse_list_into<T: Number>(
        &self,
        len: u64,
        terms: &[(u64, T)],
        into: &mut Vec<(u64, T)>,
    ) -> Result<()> {
        Ok(sparse::list::sum_sparse_list(self.as_comm(), len, terms, into)?)
    }

    /// The sum of all `terms` of all ranks, correctly rounded: the same bits in any order, and on
    /// any number of ranks. See [`ExactSum::to_f64`] for NaN, infinities and overflow.
    fn sum_exact<T: Float>(&self, terms: &[T]) -> Result<T> {
        Ok(exact::sum_exact(self.as_comm(), terms)?)
    }

    /// Merges each of the accumulators with that at the same index on all other ranks.
    fn allreduce_exact(&self, sums: &mut [ExactSum]) -> Result<()> {
        Ok(exact::allreduce_exact(self.as_comm(), sums)?)
    }

    /// Copies `data` from `root` to every rank.
    fn broadcast<T: Pod>(&self, data: &mut [T], root: usize) -> Result<()> {
        let (call, len) = (typed::<T>("broadcast").same("length", data.len()), size_of_val(data));
        Ok(broadcast(self.as_comm(), call, (&mut bytes_mut(data), len), root)?)
    }

    /// Like [`broadcast`](Self::broadcast), but only `root` needs to know the length.
    fn broadcast_vec<T: Pod>(&self, data: &mut Vec<T>, root: usize) -> Result<()> {
        let (call, len) = (typed::<T>("broadcast_vec"), size_of_val(&data[..]));
        Ok(broadcast(self.as_comm(), call, (data, len), root)?)
    }

    /// Gives every rank the serde value of `root`. The other ranks' `value` is ignored.
    fn broadcast_value<T: Serialize + DeserializeOwned>(
        &self,
        value: Option<T>,
        root: usize,
    ) -> Result<T> {
        Ok(value::broadcast_value(self.as_comm(), value, root)?)
    }

    /// Gives `root` all ranks' `data`, end to end. The other ranks get `None`.
    fn gather<T: Pod>(&self, data: &[T], root: usize) -> Result<Option<Vec<T>>> {
        let all = fresh(|into| self.gather_into(data, root, into))?;
        Ok((self.as_comm().rank() == root).then_some(all))
    }

    /// [`gather`](Self::gather) into the caller's buffer, which changes on `root` only.
    fn gather_into<T: Pod>(&self, data: &[T], root: usize, into: &mut Vec<T>) -> Result<()> {
        let call = typed::<T>("gather").same("length", data.len());
        Ok(gather::gather(self.as_comm(), call, bytes(data), root, into).map(drop)?)
    }

    /// Like [`gather`](Self::gather), for lengths that differ.
    fn gatherv<T: Pod>(&self, data: &[T], root: usize) -> Result<Option<Parts<T>>> {
        let all = fresh(|into| self.gatherv_into(data, root, into))?;
        Ok((self.as_comm().rank() == root).then_some(all))
    }

    /// [`gatherv`](Self::gatherv) into the caller's buffer, which changes on `root` only.
    fn gatherv_into<T: Pod>(&self, data: &[T], root: usize, into: &mut Parts<T>) -> Result<()> {
        let (comm, call) = (self.as_comm(), typed::<T>("gatherv"));
        if let Some(senders) = gather::gather(comm, call, bytes(data), root, &mut into.flat)? {
            into.divide(comm.size(), senders);
        }
        Ok(())
    }

    /// Gives `root` every rank's serde value, in rank order. The other ranks get `None`.
    fn gather_values<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let all = fresh(|into| self.gather_values_into(value, root, into))?;
        Ok((self.as_comm().rank() == root).then_some(all))
    }

    /// [`gather_values`](Self::gather_values) into the caller's buffer, which changes on `root` only.
    /// A value that does not deserialize leaves it empty.
    fn gather_values_into<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
        into: &mut Vec<T>,
    ) -> Result<()> {
        Ok(value::gather_values(self.as_comm(), value, root, into)?)
    }

    /// Cuts the `data` of `root` into equal parts, and gives each rank its own. The other ranks'
    /// `data` is ignored.
    fn scatter<T: Pod>(&self, data: &[T], root: usize) -> Result<Vec<T>> {
        fresh(|into| self.scatter_into(data, root, into))
    }

    /// [`scatter`](Self::scatter) into the caller's buffer.
    fn scatter_into<T: Pod>(&self, data: &[T], root: usize, into: &mut Vec<T>) -> Result<()> {
        let letters = || alltoall::equal_letters(data, self.as_comm().size());
        Ok(gather::scatter(self.as_comm(), "scatter", letters, root, into)?)
    }

    /// Like [`scatter`](Self::scatter), for lengths that differ.
    fn scatterv<T: Pod>(&self, outgoing: impl Outgoing<T>, root: usize) -> Result<Vec<T>> {
        fresh(|into| self.scatterv_into(outgoing, root, into))
    }

    /// [`scatterv`](Self::scatterv) into the caller's buffer.
    fn scatterv_into<T: Pod>(
        &self,
        outgoing: impl Outgoing<T>,
        root: usize,
        into: &mut Vec<T>,
    ) -> Result<()> {
        shielded(|shield| {
            let letters = || shield.run(|| alltoall::letters(&outgoing, self.as_comm().size()));
            Ok(gather::scatter(self.as_comm(), "scatterv", letters, root, into)?)
        })
    }

    /// Gives every rank all ranks' `data`, end to end.
    fn allgather<T: Pod>(&self, data: &[T]) -> Result<Vec<T>> {
        fresh(|into| self.allgather_into(data, into))
    }

    /// [`allgather`](Self::allgather) into the caller's buffer.
    fn allgather_into<T: Pod>(&self, data: &[T], into: &mut Vec<T>) -> Result<()> {
        let call = typed::<T>("allgather").same("length", data.len());
        Ok(allgather(self.as_comm(), &call, bytes(data), into).map(drop)?)
    }

    /// Like [`allgather`](Self::allgather), for lengths that differ.
    fn allgatherv<T: Pod>(&self, data: &[T]) -> Result<Parts<T>> {
        fresh(|into| self.allgatherv_into(data, into))
    }

    /// [`allgatherv`](Self::allgatherv) into the caller's buffer.
    fn allgatherv_into<T: Pod>(&self, data: &[T], into: &mut Parts<T>) -> Result<()> {
        let (comm, call) = (self.as_comm(), typed::<T>("allgatherv"));
        let senders = allgather(comm, &call, bytes(data), &mut into.flat)?;
        into.divide(comm.size(), senders);
        Ok(())
    }

    /// Gives every rank all ranks' serde values, in rank order.
    fn allgather_values<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        fresh(|into| self.allgather_values_into(value, into))
    }

    /// [`allgather_values`](Self::allgather_values) into the caller's buffer. A value that does not
    /// deserialize leaves it empty.
    fn allgather_values_into<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        into: &mut Vec<T>,
    ) -> Result<()> {
        Ok(value::allgather_values(self.as_comm(), value, into)?)
    }

    /// Cuts `data` into equal parts and sends each rank its own. Returns what came, in rank order.
    fn alltoall<T: Pod>(&self, data: &[T]) -> Result<Vec<T>> {
        fresh(|into| self.alltoall_into(data, into))
    }

    /// [`alltoall`](Self::alltoall) into the caller's buffer.
    fn alltoall_into<T: Pod>(&self, data: &[T], into: &mut Vec<T>) -> Result<()> {
        Ok(alltoall::alltoall(self.as_comm(), data, into)?)
    }

    /// Sends each rank its part of `outgoing`: `&parts`, or `(&flat, &counts)`.
    fn alltoallv<T: Pod>(&self, outgoing: impl Outgoing<T>) -> Result<Parts<T>> {
        fresh(|into| self.alltoallv_into(outgoing, into))
    }

    /// [`alltoallv`](Self::alltoallv) into the caller's buffer.
    fn alltoallv_into<T: Pod>(
        &self,
        outgoing: impl Outgoing<T>,
        into: &mut Parts<T>,
    ) -> Result<()> {
        Ok(alltoall::alltoallv(self.as_comm(), outgoing, into)?)
    }

    /// Sends each `(rank, part)`, when ranks have few peers and do not know who sends to them. Its
    /// cost follows the peers, not the ranks. Parts for one rank are joined in their order.
    fn alltoall_sparse<T: Pod>(
        &self,
        outgoing: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
    ) -> Result<SparseParts<T>> {
        fresh(|into| self.alltoall_sparse_into(outgoing, into))
    }

    /// [`alltoall_sparse`](Self::alltoall_sparse) into the caller's buffer.
    fn alltoall_sparse_into<T: Pod>(
        &self,
        outgoing: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
        into: &mut SparseParts<T>,
    ) -> Result<()> {
        Ok(irregular::alltoall_sparse(self.as_comm(), outgoing, into)?)
    }

    /// Sends each `(rank, request)`, has that rank call `answer(source, &request)`, and calls
    /// `accept(position, reply)` here, where `position` counts the `requests` from 0.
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
        Ok(request_reply::request_reply(self.as_comm(), requests, budget, answer, accept)?)
    }

    /// Sends `data` to `dest` while it receives a message of any length from `source`. `None` skips
    /// that half, as at the end of a chain.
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

    /// [`sendrecv`](Self::sendrecv) into the caller's buffer, which an error may leave empty.
    fn sendrecv_into<T: Pod>(
        &self,
        data: &[T],
        dest: impl Into<Option<usize>>,
        source: impl Into<Option<usize>>,
        into: &mut Vec<T>,
    ) -> Result<()> {
        sendrecv::sendrecv(self.as_comm(), data, dest.into(), source.into(), into)
    }
}
