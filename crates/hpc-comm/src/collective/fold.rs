//! The header exchange, and the small payloads that ride in it.
//!
//! It always takes one path, whatever the call: a fold inside each shm group, recursive doubling
//! between the shm groups' leaders, and a spread inside each group. So ranks that make different calls
//! still meet.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::context::CollectiveCtx;
use super::doubling::{Merge, Partial};
use super::signature::{Signature, Verdict};
use crate::base::buffer::{Buffer, decode};
use crate::base::error::{Error, Result};
use crate::net::shm_allgather::{SETTLED, ShmAllgather};
use crate::state::blame::Failure;

/// The parts in the shm allgather, with this rank's from its `own` memory, where it is cheaper to
/// read.
#[inline]
fn operands<'a>(shm: &'a ShmAllgather, own: &'a [u8]) -> impl Fn(usize) -> &'a [u8] {
    move |index| if index == shm.index() { own } else { shm.part(index) }
}

impl CollectiveCtx<'_> {
    /// Returns whether all fingerprints were equal and not zero.
    async fn exchange(
        &mut self,
        fingerprint: u64,
        value: &mut Buffer,
        merge: &mut Merge<'_>,
    ) -> bool {
        self.exchange_among(fingerprint, value, merge, true).await
    }

    /// Unless the result `is_for_all`, only the leaders of the shm groups get it.
    #[inline]
    pub(super) async fn exchange_among(
        &mut self,
        fingerprint: u64,
        value: &mut Buffer,
        merge: &mut Merge<'_>,
        is_for_all: bool,
    ) -> bool {
        let (comm, shm_groups) = (self.comm(), self.comm().shm_groups());
        let (mut partial, count) = (Partial { fingerprint, value }, shm_groups.count());
        if let Some(shm) = &mut self.shm {
            let is_last_step = is_for_all && count == 1;
            partial.fingerprint = shm.fold(fingerprint, partial.value, merge, is_last_step).await;
        }
        if count == 1 {
            return partial.fingerprint != 0;
        }
        let shm_group = shm_groups.part_of(comm.rank());
        if shm_groups.leader(shm_group) == comm.rank() {
            let leader_of = |shm_group| shm_groups.leader(shm_group);
            partial.double(self.channel(), (shm_group, count), leader_of, merge).await;
        }
        if let Some(shm) = &mut self.shm {
            let nothing = &mut Buffer::new();
            let result = if is_for_all { partial.value } else { nothing };
            result.push(partial.fingerprint);
            shm.spread(result).await;
            partial.fingerprint = result.pop();
        }
        partial.fingerprint != 0
    }

    #[cold]
    fn diagnose<'s>(
        &'s mut self,
        call: &'s Signature,
        failure: Option<Failure>,
    ) -> std::pin::Pin<Box<dyn Future<Output = Verdict> + 's>> {
        Box::pin(async move {
            let mut verdict = Buffer::encoded(&call.testimony(self.comm(), failure));
            let merge = &mut |ours: &mut Buffer, theirs: &[u8]| {
                *ours = Buffer::encoded(&decode::<Verdict>(ours).merge(decode(theirs)));
            };
            self.exchange(SETTLED, &mut verdict, merge).await;
            decode(&verdict)
        })
    }

    /// The error of a header exchange that has failed.
    pub(super) async fn error_of(&mut self, call: &Signature) -> Error {
        self.diagnose(call, None).await.into_error(self.comm())
    }

    /// Like [`CollectiveCtx::agree`], but keeps a failure apart from a difference of calls. This
    /// rank may know of a `failure` from before.
    pub(crate) async fn attempt(
        &mut self,
        call: &Signature,
        failure: Option<&Failure>,
    ) -> Option<Verdict> {
        let fingerprint = if failure.is_some() { 0 } else { call.fingerprint() };
        let agreed = self.exchange(fingerprint, &mut Buffer::new(), &mut |_, _| {}).await;
        if agreed { None } else { Some(self.diagnose(call, failure.cloned()).await) }
    }

    /// A header exchange with no payload. It is a barrier too.
    pub async fn agree(&mut self, call: &Signature) -> Result<()> {
        self.attempt(call, None)
            .await
            .map_or(Ok(()), |verdict| Err(verdict.into_error(self.comm())))
    }

    /// A header exchange after which the shm allgather holds every rank's `bytes`, to be read in
    /// place. The `Comm` must be one shm group of several ranks.
    #[inline]
    pub async fn agree_publishing(
        &mut self,
        call: &Signature,
        bytes: &[u8],
    ) -> Result<&ShmAllgather> {
        assert_eq!(self.comm().shm_groups().count(), 1);
        let shm = self.shm.as_deref_mut().expect("the shm group has several ranks");
        if shm.publish_checked(call.fingerprint(), bytes).await == 0 {
            return Err(self.error_of(call).await);
        }
        Ok(self.shm.as_deref().expect("the shm group has several ranks"))
    }

    /// A header exchange that merges every rank's `value`, of any length, into the same bytes on
    /// all. `merge(earlier, later)` must be associative, and sees only values whose calls match.
    ///
    /// Operands come in the order of the shm groups: that is rank order only if those are contiguous.
    pub async fn fold(
        &mut self,
        call: &Signature,
        value: &mut Buffer,
        mut merge: impl FnMut(&mut Buffer, &[u8]),
    ) -> Result<()> {
        match self.exchange(call.fingerprint(), value, &mut merge).await {
            true => Ok(()),
            false => Err(self.error_of(call).await),
        }
    }

    /// Like [`CollectiveCtx::fold`], for values whose length `call` fixes. An error leaves `value`
    /// as it was. Inside one shm group this copies nothing but the operands, which may be
    /// unaligned.
    #[inline]
    pub async fn fold_in_place(
        &mut self,
        call: &Signature,
        value: &mut [u8],
        mut merge: impl FnMut(&mut [u8], &[u8]),
    ) -> Result<()> {
        let is_one_shm_group = self.comm().shm_groups().count() == 1;
        if let Some(shm) = self.shm.as_deref_mut().filter(|shm| is_one_shm_group && !shm.has_tree())
        {
            if shm.publish_checked(call.fingerprint(), value).await == 0 {
                return Err(self.error_of(call).await);
            }
            // A pooled buffer costs too much for a sum of one value.
            let (mut short, mut long) = ([0; 64], Buffer::new());
            let mut own: &[u8] = &[];
            if shm.index() != 0 {
                let copy = short.get_mut(..value.len()).unwrap_or_else(|| {
                    long.resize(value.len());
                    &mut long
                });
                copy.copy_from_slice(value);
                value.copy_from_slice(shm.part(0));
                own = copy;
            }
            let later = (1..shm.members()).map(operands(shm, own));
            later.for_each(|operand| merge(value, operand));
            return Ok(());
        }
        let mut folded = Buffer::copy_of(value);
        self.fold(call, &mut folded, |ours, theirs| merge(ours, theirs)).await?;
        value.copy_from_slice(&folded);
        Ok(())
    }

    /// Like [`CollectiveCtx::fold`], for a serde value that always encodes and decodes.
    pub async fn fold_value<T: Serialize + DeserializeOwned>(
        &mut self,
        call: &Signature,
        value: &T,
        mut merge: impl FnMut(T, T) -> T,
    ) -> Result<T> {
        let mut bytes = Buffer::encoded(value);
        self.fold(call, &mut bytes, |ours, theirs| {
            *ours = Buffer::encoded(&merge(decode(ours), decode(theirs)))
        })
        .await?;
        Ok(decode(&bytes))
    }

    /// A header exchange that gives all ranks every rank's `bytes`, to `visit` in no set order.
    pub async fn allgather(
        &mut self,
        call: &Signature,
        bytes: &[u8],
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let len = u32::try_from(bytes.len()).expect("what rides in a header is small");
        let mut records = Buffer::new();
        records.push([self.comm().rank() as u32, len]);
        records.extend_from_slice(bytes);
        self.fold(call, &mut records, Buffer::extend_from_slice).await?;
        let mut rest = &records[..];
        while let Some((head, tail)) = rest.split_at_checked(8) {
            let [rank, len] = bytemuck::pod_read_unaligned::<[u32; 2]>(head);
            let bytes;
            (bytes, rest) = tail.split_at(len as usize);
            visit(rank as usize, bytes);
        }
        Ok(())
    }
}
