//! The ranks that keep the tables of a `balance`: all of a small job, and a leader for each shm group of
//! a large one.

use std::collections::BTreeMap;

use hpc_comm::Comm;
use hpc_comm::internal::collective::{Signature, collective};
use hpc_comm::internal::ranks::{Table, shares_tables, shm_groups};

use crate::bytes::bytes;
use crate::error::Result;
use crate::exchange::exchange;
use crate::op::Sum;
use crate::reduce::allreduce;

pub(super) const NAME: &str = "balance";

/// The ranks that keep the bins and the cuts.
pub(super) struct Keepers<'a> {
    comm: &'a Comm,
    /// In a large job: those ranks on a keeper, and the others elsewhere.
    apart: Option<Comm>,
    /// The rank that keeps them for this one.
    keeper: usize,
}

impl<'a> Keepers<'a> {
    pub fn new(comm: &'a Comm) -> Result<Self> {
        if !shares_tables(comm) {
            return Ok(Self { comm, apart: None, keeper: comm.rank() });
        }
        let keeper = shm_groups(comm).leader(shm_groups(comm).part_of(comm.rank()));
        let colour = if keeper == comm.rank() { 0 } else { 1 + keeper };
        Ok(Self { comm, apart: Some(comm.split(colour, 0)?), keeper })
    }

    pub fn include_this_rank(&self) -> bool {
        self.keeper == self.comm.rank()
    }

    /// Gives all ranks the table that their keeper has `made`.
    pub fn share<T: bytemuck::Pod + Send + Sync>(&self, made: Vec<T>) -> Result<Table<T>> {
        if self.apart.is_none() {
            return Ok(made.into());
        }
        let made = self.include_this_rank().then_some(made);
        collective(self.comm, NAME, async |ctx| {
            ctx.agree(&Signature::new(NAME)).await?;
            Ok(ctx.share_table(made).await)
        })
    }

    /// The cost of all ranks in each of so many `bins`, on the keepers. `fill` adds this rank's.
    #[inline]
    pub fn add_up(&self, bins: usize, fill: impl FnOnce(Costs<'_>)) -> Result<Vec<f64>> {
        let call = Signature::new(NAME).same("bins", bins);
        let mut all = vec![0.0; if self.include_this_rank() { bins } else { 0 }];
        let Some(apart) = &self.apart else {
            fill(Costs::Dense(&mut all));
            return allreduce(self.comm, &call, &mut all, Sum).map(|()| all);
        };
        let (mut own, mut arrived) = (BTreeMap::new(), Vec::<[u64; 2]>::new());
        fill(Costs::Sparse(&mut own));
        let own = Vec::from_iter(own.into_iter().map(|(bin, cost)| [bin as u64, cost.to_bits()]));
        let part = (!own.is_empty()).then_some((self.keeper, bytes(&own)));
        exchange(self.comm, &call, part.as_slice(), &mut arrived)?;
        if self.include_this_rank() {
            arrived.iter().for_each(|&[bin, cost]| all[bin as usize] += f64::from_bits(cost));
            allreduce(apart, &call, &mut all, Sum)?;
        }
        Ok(all)
    }
}

/// One rank's cost in each bin.
pub(super) enum Costs<'a> {
    Dense(&'a mut [f64]),
    Sparse(&'a mut BTreeMap<usize, f64>),
}
