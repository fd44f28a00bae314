//! The header exchange, and the small payloads that ride in it.
//!
//! It always takes one path, whatever the call: the cell's board, recursive doubling between the
//! cells' leaders, and the board again. So ranks that make different calls still meet.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{Call, Failure, Verdict};
use super::doubling::{Merge, Partial};
use super::session::Session;
use crate::buffer::{Buffer, decode};
use crate::error::{Error, Result};
use crate::shm::board::Board;

/// The fingerprint of steps that follow a header, and so cannot differ.
pub(super) const SETTLED: u64 = 2;

/// The parts on the board, with this rank's from its `own` memory, where it is cheaper to read.
#[inline]
fn operands<'a>(board: &'a Board, own: &'a [u8]) -> impl Fn(usize) -> &'a [u8] {
    move |index| if index == board.index() { own } else { board.part(index) }
}

impl Session<'_> {
    /// Returns whether all fingerprints were equal and not zero.
    async fn exchange(
        &mut self,
        fingerprint: u64,
        value: &mut Buffer,
        merge: &mut Merge<'_>,
    ) -> bool {
        let (comm, cells) = (self.comm(), self.comm().cells());
        let cell = cells.part_of(comm.rank());
        let is_leader = cells.leader(cell) == comm.rank();
        let mut partial = Partial { fingerprint, value };
        if let Some(board) = &mut self.boards.narrow {
            let shown: &[u8] = if fingerprint == 0 { &[] } else { partial.value };
            partial.fingerprint = board.share(fingerprint, shown).await;
            if partial.fingerprint != 0 && (is_leader || cells.count() == 1) {
                let own = match board.index() {
                    0 => Buffer::new(),
                    _ => std::mem::replace(partial.value, Buffer::copy_of(board.part(0))),
                };
                let later = (1..board.members()).map(operands(board, &own));
                later.for_each(|operand| merge(partial.value, operand));
            }
        }
        if cells.count() == 1 {
            return partial.fingerprint != 0;
        }
        if is_leader {
            let leader_of = |cell| cells.leader(cell);
            partial.double(self.channel(), (cell, cells.count()), leader_of, merge).await;
        }
        if let Some(board) = &mut self.boards.narrow {
            partial.value.push(partial.fingerprint);
            board.share(SETTLED, if is_leader { partial.value } else { &[] }).await;
            if !is_leader {
                partial.value.assign(board.part(0));
            }
            partial.fingerprint = partial.value.pop();
        }
        partial.fingerprint != 0
    }

    #[cold]
    fn diagnose<'s>(
        &'s mut self,
        call: &'s Call,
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
    async fn error_of(&mut self, call: &Call) -> Error {
        self.diagnose(call, None).await.into_error(self.comm())
    }

    /// Like [`Session::agree`], but keeps a failure apart from a difference of calls. This rank may
    /// know of a `failure` from before.
    pub(crate) async fn attempt(
        &mut self,
        call: &Call,
        failure: Option<&Failure>,
    ) -> Option<Verdict> {
        let fingerprint = if failure.is_some() { 0 } else { call.fingerprint() };
        let agreed = self.exchange(fingerprint, &mut Buffer::new(), &mut |_, _| {}).await;
        if agreed { None } else { Some(self.diagnose(call, failure.cloned()).await) }
    }

    /// A header exchange with no payload. It is a barrier too.
    pub async fn agree(&mut self, call: &Call) -> Result<()> {
        self.attempt(call, None)
            .await
            .map_or(Ok(()), |verdict| Err(verdict.into_error(self.comm())))
    }

    /// A header exchange after which the board holds every rank's `bytes`, to be read in place.
    /// The `Comm` must be one cell of several ranks.
    #[inline]
    pub async fn agree_showing(&mut self, call: &Call, bytes: &[u8]) -> Result<&Board> {
        assert_eq!(self.comm().cells().count(), 1);
        let board = self.boards.narrow.as_mut().expect("the cell has several ranks");
        if board.share(call.fingerprint(), bytes).await == 0 {
            return Err(self.error_of(call).await);
        }
        Ok(self.boards.narrow.as_ref().expect("the cell has several ranks"))
    }

    /// A header exchange that merges every rank's `value`, of any length, into the same bytes on
    /// all. `merge(earlier, later)` must be associative, and sees only values whose calls match.
    ///
    /// Operands come in the order of the cells: that is rank order only if those are contiguous.
    pub async fn fold(
        &mut self,
        call: &Call,
        value: &mut Buffer,
        mut merge: impl FnMut(&mut Buffer, &[u8]),
    ) -> Result<()> {
        match self.exchange(call.fingerprint(), value, &mut merge).await {
            true => Ok(()),
            false => Err(self.error_of(call).await),
        }
    }

    /// Like [`Session::fold`], for values whose length `call` fixes. An error leaves `value` as it
    /// was. Inside one cell this copies nothing but the operands, which may be unaligned.
    #[inline]
    pub async fn fold_in_place(
        &mut self,
        call: &Call,
        value: &mut [u8],
        mut merge: impl FnMut(&mut [u8], &[u8]),
    ) -> Result<()> {
        let is_one_cell = self.comm().cells().count() == 1;
        if let Some(board) = self.boards.narrow.as_mut().filter(|_| is_one_cell) {
            if board.share(call.fingerprint(), value).await == 0 {
                return Err(self.error_of(call).await);
            }
            // A pooled buffer costs too much for a sum of one value.
            let (mut short, mut long) = ([0; 64], Buffer::new());
            let mut own: &[u8] = &[];
            if board.index() != 0 {
                let copy = short.get_mut(..value.len()).unwrap_or_else(|| {
                    long.resize(value.len());
                    &mut long
                });
                copy.copy_from_slice(value);
                value.copy_from_slice(board.part(0));
                own = copy;
            }
            let later = (1..board.members()).map(operands(board, own));
            later.for_each(|operand| merge(value, operand));
            return Ok(());
        }
        let mut folded = Buffer::copy_of(value);
        self.fold(call, &mut folded, |ours, theirs| merge(ours, theirs)).await?;
        value.copy_from_slice(&folded);
        Ok(())
    }

    /// Like [`Session::fold`], for a serde value that always encodes and decodes.
    pub async fn fold_value<T: Serialize + DeserializeOwned>(
        &mut self,
        call: &Call,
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
        call: &Call,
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
