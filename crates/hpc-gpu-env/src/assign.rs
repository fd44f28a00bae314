//! The collective calls: each node's first rank collects the views, plans, and answers.

use hpc_comm::Comm;
use hpc_comm::internal::bytes::{Buffer, decode};
use hpc_comm::internal::channel::Kind;
use hpc_comm::internal::collective::{CollectiveCtx, Signature, collective};
use hpc_comm::internal::errors::{agreed, describe, failure_detail};
use hpc_comm::internal::ranks::nodes;
use serde::{Deserialize, Serialize};

use crate::plan::plan;
use crate::{Assignment, Config, Discovery, Error, Gpu, Nvidia, Policy, Shortage, View};

const NAME: &str = "assign GPUs";
const KIND: Kind = 0;

/// A GPU that no other rank of `comm` gets, or `None` if none is left for this rank.
///
/// Collective: all ranks of `comm` must call it, and an error reaches all of them. It is
/// [`assign`] with the default [`Config`] and [`Nvidia`]'s devices.
///
/// ```
/// # use hpc_gpu_env::hpc_comm::{BoxError, Comm, Threads};
/// fn pick_gpu(comm: &Comm) -> Result<(), BoxError> {
///     if let Some(gpu) = hpc_gpu_env::find_private_gpu(comm)? {
///         let ordinal: usize = gpu.ordinal; // in this rank's own list, as CUDA counts
///         println!("{}", gpu.uuid); // GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx
///     }
///     Ok(())
/// }
/// # Threads::new(2).run(pick_gpu).unwrap();
/// ```
pub fn find_private_gpu(comm: &Comm) -> Result<Option<Gpu>, Error> {
    Ok(assign(comm, &Config::default(), &Nvidia)?.gpus.pop())
}

/// This rank's GPUs and its number of threads.
///
/// Collective: all ranks must pass the same `config`, while `discovery` may differ. Each gets its
/// own [`Assignment`], or all get the same error.
///
/// The ranks of each node get what [`plan_node`](crate::plan_node) makes of their views. Only
/// ranks of `comm` are considered, so pass a `Comm` of all ranks that will use a GPU.
pub fn assign(
    comm: &Comm,
    config: &Config,
    discovery: &dyn Discovery,
) -> Result<Assignment, Error> {
    let view = tracing::debug_span!("discovery", rank = comm.rank())
        .in_scope(|| discovery.discover())
        .and_then(|view| Ok(view.check().map(|()| view)?))
        .map_err(|error| Undiscovered { host: View::new([]).host, cause: describe(&*error) });
    let call = Signature::new(NAME)
        .same("policy", format!("{:?}", config.policy))
        .same("GPUs per rank", config.gpus_per_rank)
        .failing(config.check().err())
        .failing_with(view.as_ref().err());
    collective(comm, NAME, async |ctx| {
        ctx.agree(&call).await.map_err(|error| Undiscovered::restore(comm, error))?;
        let view = view.expect("the ranks have agreed that none of them failed");
        let outcome = plan_on_node(ctx, config, view).await;
        if config.policy == Policy::Require {
            let call = Signature::new(NAME).failing_with(outcome.as_ref().err());
            ctx.agree(&call).await.map_err(|error| match failure_detail(&error) {
                Some(shortage) => agreed(comm, Error::TooFewGpus(shortage), None),
                None => error.into(),
            })?;
        }
        outcome.map_err(Error::TooFewGpus)
    })
}

/// A failure of discovery, on its way to the other ranks.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
struct Undiscovered {
    host: String,
    cause: String,
}

impl Undiscovered {
    fn restore(comm: &Comm, error: hpc_comm::Error) -> Error {
        match (failure_detail(&error), &error) {
            (Some(Self { host, cause }), &hpc_comm::Error::Failed { rank, .. }) => {
                let culprit = (rank, format!("it cannot list its GPUs on {host}: {cause}"));
                agreed(comm, Error::Discovery { rank, host, cause }, Some(culprit))
            }
            _ => error.into(),
        }
    }
}

/// Each rank sends its view to its node's first rank, which plans and sends each its assignment.
async fn plan_on_node(
    ctx: &CollectiveCtx<'_>,
    config: &Config,
    view: View,
) -> Result<Assignment, Shortage> {
    let (comm, channel) = (ctx.comm(), ctx.channel());
    let leader = nodes(comm).leader(comm.node());
    if comm.rank() != leader {
        channel.send(leader, KIND, Buffer::encoded(&view));
        return decode(&channel.receive(leader, KIND).await);
    }
    let ranks: Vec<_> = nodes(comm).members(comm.node()).iter().collect();
    let mut views = vec![view];
    for &peer in &ranks[1..] {
        views.push(decode(&channel.receive(peer, KIND).await));
    }
    let outcome = plan(config, &ranks, &views);
    for (index, &peer) in ranks.iter().enumerate().skip(1) {
        channel.send(peer, KIND, Buffer::encoded(&outcome.as_ref().map(|all| &all[index])));
    }
    outcome.map(|mut assignments| assignments.swap_remove(0))
}
