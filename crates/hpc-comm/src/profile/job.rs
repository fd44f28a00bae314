//! The profile that the environment asks for: it starts with the job, and is reported at its end.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::pin::pin;

use super::clocks::align;
use super::gather::{gather, start_recording};
use super::merge::merge;
use super::share::Share;
use super::{json, page, trace};
use crate::base::error::{Error, Result};
use crate::base::future::poll_once;
use crate::base::print::print_line;
use crate::base::settings::profile::{FIGURES_FILE, PAGE_FILE, ProfileSettings, TRACE_FILE};
use crate::collective::context::collective;
use crate::collective::signature::Signature;
use crate::comm::handle::Comm;
use crate::progress::wait::Interruptible;
use crate::record::timeline::Timeline;

/// Collective, on the `Comm` of all ranks of a new endpoint. Only one that `is_whole_job` reports.
pub(crate) fn start(whole: &Comm, settings: &ProfileSettings, is_whole_job: bool) -> Result<()> {
    if !settings.is_on {
        return Ok(());
    }
    let mut starting = pin!(async {
        start_recording(whole).await;
        whole.channel().flush().await;
    });
    // In the simulator even a wait that ends at once would change the run of a seed.
    if poll_once(starting.as_mut()).is_none() {
        let poll = || poll_once(starting.as_mut());
        whole.waiter().wait("the start of the program", Interruptible::No, poll)?;
    }
    let mut has_reporter = false;
    whole.engine().endpoints.for_each(|_, each| has_reporter |= each.profile.get().is_some());
    if is_whole_job && !has_reporter {
        whole.endpoint().profile.get_or_init(|| Box::new(settings.clone()));
        let timeline = settings.has_trace.then(|| Timeline::new(whole.size()));
        whole.state().record(|recorder| recorder.timeline = timeline);
    }
    Ok(())
}

/// Collective. It starts with the agreement called `name`, in which the ranks wait for the last to finish.
pub(crate) fn report(whole: &Comm, name: &'static str) -> Result<()> {
    let Some(settings) = whole.endpoint().profile.get() else { return Ok(()) };
    let shares = collective(whole, name, async |ctx| {
        ctx.agree(&Signature::new(name)).await?;
        let mut share = Share::of(whole).expect("the profile has started");
        if settings.has_trace {
            share.timeline = timeline_in_job_time(whole, share.samples.origin).await;
        }
        Ok::<_, Error>(gather(whole.channel(), Some(share)).await)
    })?;
    let Some(mut shares) = shares else { return Ok(()) };
    let profile = merge(&mut shares, whole.simulated_time().is_some());
    print_line(&profile);
    if let Some(folder) = &settings.folder {
        write(&folder.join(FIGURES_FILE), |file| json::write(file, &profile, &mut Vec::new()));
        write(&folder.join(PAGE_FILE), |file| page::write(file, &profile));
        if settings.has_trace {
            write(&folder.join(TRACE_FILE), |file| trace::write(file, &shares));
        }
    }
    Ok(())
}

/// Collective. The clocks are aligned once more, and their drift is taken to have been steady.
async fn timeline_in_job_time(whole: &Comm, origin: u64) -> Option<Timeline> {
    let state = whole.state();
    let timeline = state.record(|recorder| recorder.take_timeline()).flatten();
    let drift = match state.host.simulator() {
        Some(_) => 0,
        None => i128::from(align(whole.channel(), origin).await) - i128::from(origin),
    };
    let (mut timeline, run) = (timeline?, state.time().saturating_sub(origin).max(1));
    let convert = |time: u64| {
        let since = i128::from(time.saturating_sub(origin));
        (since - drift * since / i128::from(run)).max(0) as u64
    };
    for span in &mut timeline.spans {
        let (start, end) = (convert(span.start), convert(span.start + span.len));
        (span.start, span.len) = (start, end.saturating_sub(start));
    }
    Some(timeline)
}

/// The program has succeeded by now, so a failure here must not fail the job.
fn write(path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    let written = File::create(path).and_then(|file| {
        let mut file = BufWriter::new(file);
        contents(&mut file).and_then(|()| file.flush())
    });
    match written {
        Ok(()) => print_line(format_args!("Wrote {path:?}")),
        Err(error) => print_line(format_args!("warning: cannot write {path:?}: {error}")),
    }
}
