//! The collectives that start a profile and gather it.

use std::cell::RefCell;

use super::clocks::align;
use super::figures::Profile;
use super::merge::merge;
use super::messages::{receive, send};
use super::share::Share;
use crate::base::buffer::{Buffer, decode};
use crate::base::error::Result;
use crate::collective::context::collective;
use crate::collective::signature::Signature;
use crate::comm::handle::Comm;
use crate::net::channel::Channel;
use crate::record::recorder::Recorder;
use crate::record::samples::Samples;
use crate::shm::tree;

/// The shortest periods between samples are two to these powers, in nanoseconds. Real samples take time.
const FINEST_REAL_LEVEL: u32 = 14;
const FINEST_PREDICTED_LEVEL: u32 = 6;

impl Comm {
    /// Starts to record a [profile](crate::profile), unless `HPC_PROFILE` or an earlier call has. It
    /// prints nothing. Collective.
    pub fn start_profile(&self) -> Result<()> {
        const NAME: &str = "start_profile";
        collective(self, NAME, async |ctx| {
            ctx.agree(&Signature::new(NAME)).await?;
            start_recording(self).await;
            Ok(())
        })
    }

    /// Gives rank 0 the [profile](crate::profile) of these ranks until now. Collective.
    ///
    /// The other ranks get `None`, and so does rank 0 unless all record one. The figures cover the
    /// calls on all of each rank's `Comm`s, and the recording goes on. Who was late is known only if
    /// the ranks have started it together.
    pub fn profile(&self) -> Result<Option<Profile>> {
        const NAME: &str = "profile";
        let shares = collective(self, NAME, async |ctx| {
            ctx.agree(&Signature::new(NAME)).await?;
            Ok::<_, crate::Error>(gather(self.channel(), Share::of(self)).await)
        })?;
        Ok(shares.map(|mut shares| merge(&mut shares, self.simulated_time().is_some())))
    }
}

/// Collective. In the simulator, whose ranks share a clock, it sends nothing.
pub(super) async fn start_recording(comm: &Comm) {
    let state = comm.state();
    let origin = match state.host.simulator() {
        Some(_) => 0,
        None => align(comm.channel(), state.time()).await,
    };
    let level = comm.simulated_time().map_or(FINEST_REAL_LEVEL, |_| FINEST_PREDICTED_LEVEL);
    let now = state.time();
    let samples = || Samples::new(origin, now, level, comm.size());
    let recorder =
        state.recorder.get_or_init(|| Box::new(RefCell::new(Recorder::new(now, samples()))));
    let recorder = &mut *recorder.borrow_mut();
    // Samples compare only among ranks that have one origin, so the largest `Comm` sets it.
    if recorder.aligned_ranks < comm.size() {
        (recorder.samples, recorder.aligned_ranks) = (samples(), comm.size());
        recorder.aligned_by = (comm.job_rank(0), comm.channel().id());
    }
}

/// Collective. Returns all shares in rank order on rank 0, if every rank has one.
pub(super) async fn gather(channel: &Channel, own: Option<Share>) -> Option<Vec<Share>> {
    let (rank, size) = (channel.group().rank, channel.group().size());
    // Each share is followed by its length.
    let mut all = Buffer::encoded(&own);
    drop(own);
    all.push(all.len());
    for child in tree::children(rank, size) {
        all.extend_from_slice(&receive(channel, child).await);
    }
    if let Some(parent) = tree::parent(rank) {
        send(channel, parent, all);
        return None;
    }
    let take_last = |_| {
        let len: usize = all.pop();
        let start = all.len() - len;
        let share: Option<Share> = decode(&all[start..]);
        all.resize(start);
        share
    };
    let mut shares: Vec<_> = (0..size).map(take_last).collect::<Option<_>>()?;
    shares.reverse();
    Some(shares)
}
