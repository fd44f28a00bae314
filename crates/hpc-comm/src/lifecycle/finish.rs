//! The end of a job: all ranks meet, and every message must have been received.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::buffer::Buffer;
use crate::base::error::{Error, Result};
use crate::base::future::until;
use crate::collective::context::collective;
use crate::collective::signature::Signature;
use crate::comm::handle::Comm;
use crate::net::inbox::kinds;
use crate::profile;
use crate::progress::wait::Interruptible;
use crate::state::report::{Gone, name_ranks};

/// Waits for all ranks of `whole` to finish, and for their last messages, and then frees what the
/// transport still holds.
pub(crate) fn finish(whole: &Comm) -> Result<()> {
    const NAME: &str = "the end of the program";
    const CAUSES: &str = "a send had no recv, or a sender made more rounds than its receiver";
    let endpoint = whole.endpoint();
    // From here on the rank stays inside the library.
    whole.engine().thread.stop();
    endpoint.state.gone.replace(Some(Gone::FromProgram));
    profile::job::report(whole, NAME)?;
    let unreceived = collective(whole, NAME, async |ctx| {
        let call = Signature::new(NAME);
        ctx.agree(&call).await?;
        endpoint.begin_ending();
        for (dest, counts) in endpoint.counts.peers() {
            if let rounds @ 1.. = counts.rounds_sent.get() {
                whole.channel().send(
                    dest,
                    kinds::STATEMENT,
                    Buffer::copy_of(&rounds.to_ne_bytes()),
                );
            }
        }
        // One count could balance a message still in flight against another sent after it.
        let mut quiet_waves = 0;
        while quiet_waves < 2 {
            until(|| {
                endpoint.state.want_messages();
                endpoint.is_drained().then_some(())
            })
            .await;
            let surplus = endpoint.counts.surplus_for_ending();
            let balance = ctx.fold_value(&call, &surplus, |a, b| a + b).await?;
            quiet_waves = if balance == 0 { quiet_waves + 1 } else { 0 };
            if balance != 0 {
                // A rank that never waits in a fold, such as the only one, would take nothing in.
                endpoint.state.want_messages();
                endpoint.state.note_progress();
                let mut has_waited = false;
                until(|| std::mem::replace(&mut has_waited, true).then_some(())).await;
            }
        }
        // A message may stand behind the pieces of a long one, which its receive has yet to take.
        until(|| whole.0.matcher.take_in_all().then_some(())).await;
        let senders = unheard_senders(whole);
        let rank = endpoint.job_rank(whole.rank());
        let ours = BTreeMap::from_iter((!senders.is_empty()).then_some((rank, senders)));
        let first_few = |mut a: BTreeMap<_, _>, b| {
            a.extend(b);
            a.into_iter().take(8).collect()
        };
        ctx.fold_value(&call, &ours, first_few).await
    })?;
    if !unreceived.is_empty() {
        let line = |(rank, senders): (_, &Vec<_>)| {
            format!("\n  rank {rank}: from {}", name_ranks(senders))
        };
        let lines: String = unreceived.iter().map(line).collect();
        let report = format!("the job ended with messages that nobody received:{lines}\n{CAUSES}");
        let error = Error::Unreceived { report };
        whole.remember_agreed(error.to_string(), error.clone());
        return Err(error);
    }
    // Every large message has its receive by now, but those of dropped requests may still be moving.
    whole.waiter().wait(NAME, Interruptible::No, || whole.0.matcher.is_idle().then_some(()))?;
    endpoint.shut_down();
    Ok(())
}

/// Once all messages have arrived: the ranks that have sent this one more than it has taken.
fn unheard_senders(whole: &Comm) -> Vec<usize> {
    let (endpoint, channel) = (whole.endpoint(), whole.channel());
    let statements = std::iter::from_fn(|| channel.take_if(|_, kind| kind == kinds::STATEMENT));
    let of_rounds = statements.filter_map(|mut statement| {
        let accepted = endpoint.counts.with_peer(statement.source).rounds_accepted.get();
        (statement.data.pop::<u64>() > accepted).then_some(statement.source)
    });
    let of_messages = whole.0.matcher.unheard_senders();
    let senders = of_rounds.chain(of_messages).map(|address| endpoint.job_rank(address));
    BTreeSet::from_iter(senders).into_iter().collect()
}
