//! Sums that send only what is not zero.

mod blocks;
pub(crate) mod list;
mod masks;

use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, collective};

use self::blocks::Blocks;
use crate::error::{Result, typed};
use crate::number::{Number, Scalar};
use crate::op::Sum;
use crate::reduce::{self, by_shm_group, halving};
use crate::team::{Team, segment_len};

const NAME: &str = "sum_sparse";

pub(crate) fn sum_sparse<T: Number>(comm: &Comm, data: &mut [T]) -> Result<()> {
    let call = typed::<T>(NAME).same("length", data.len());
    if size_of_val(data) <= reduce::method::LONGEST_SHORT {
        return reduce::allreduce(comm, &call, data, Sum);
    }
    sum_scalars::<T::Scalar>(comm, &call, bytemuck::cast_slice_mut(data))
}

fn sum_scalars<S: Scalar>(comm: &Comm, call: &Signature, data: &mut [S]) -> Result<()> {
    collective(comm, NAME, async |ctx| {
        ctx.agree(call).await?;
        let forwards = Team::leaders(comm).count > 1;
        for segment in data.chunks_mut(segment_len(comm) / size_of::<S>()) {
            by_shm_group(
                ctx,
                &mut Blocks::new(segment, forwards),
                async |ctx, team, blocks, units| {
                    halving::allreduce(ctx, team, blocks, units).await;
                    Ok(())
                },
            )
            .await?;
        }
        Ok(())
    })
}
