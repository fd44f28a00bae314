//! Recursive doubling over messages, which keeps the order of its operands.

use crate::base::buffer::Buffer;
use crate::net::channel::Channel;
use crate::net::inbox::kinds;

/// A partial result. A zero fingerprint means that calls failed or differ, and the bytes are void.
pub(crate) struct Partial<'a> {
    pub fingerprint: u64,
    pub value: &'a mut Buffer,
}

pub(crate) type Merge<'a> = dyn FnMut(&mut Buffer, &[u8]) + 'a;

impl Partial<'_> {
    fn send(&self, channel: &Channel, dest: usize) {
        let mut message = Buffer::copy_of(if self.fingerprint == 0 { &[] } else { self.value });
        message.push(self.fingerprint);
        channel.send(dest, kinds::FOLD, message);
    }

    async fn absorb(
        &mut self,
        channel: &Channel,
        source: usize,
        is_earlier: bool,
        merge: &mut Merge<'_>,
    ) {
        let mut theirs = channel.receive(source, kinds::FOLD).await;
        if theirs.pop::<u64>() != self.fingerprint {
            self.fingerprint = 0;
        } else if self.fingerprint != 0 {
            if is_earlier {
                std::mem::swap(self.value, &mut theirs);
            }
            merge(self.value, &theirs);
        }
    }

    /// Merges the values of `count` ranks, of which this is number `index`. Partners compute the
    /// same expression, so all end with the same bits.
    pub async fn double(
        &mut self,
        channel: &Channel,
        (index, count): (usize, usize),
        rank_of: impl Fn(usize) -> usize,
        merge: &mut Merge<'_>,
    ) {
        // The first ranks pair up, which leaves a power of two.
        let rounds = count.ilog2();
        let pairs = count - (1 << rounds);
        let is_paired = index < 2 * pairs;
        if is_paired && index % 2 == 1 {
            self.send(channel, rank_of(index - 1));
            *self.value = channel.receive(rank_of(index - 1), kinds::FOLD).await;
            self.fingerprint = self.value.pop();
            return;
        }
        if is_paired {
            self.absorb(channel, rank_of(index + 1), false, merge).await;
        }
        let place = if is_paired { index / 2 } else { index - pairs };
        for other in (0..rounds).map(|round| place ^ (1 << round)) {
            let partner = rank_of(other + other.min(pairs));
            self.send(channel, partner);
            self.absorb(channel, partner, other < place, merge).await;
        }
        if is_paired {
            self.send(channel, rank_of(index + 1));
        }
    }
}
