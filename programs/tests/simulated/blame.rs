//! A job that ends in an agreed error blames only the rank that caused it, whichever crate the
//! error comes from.

use hpc_bufsys::{BufferSystem, Peers};
use hpc_collectives::Collectives;
use hpc_comm::{BoxError, Comm, Sim};
use hpc_rma_aggr::{Config, Extent, Plan};
use hpc_strided::Window;

#[track_caller]
fn expect(start: &str, program: impl Fn(&Comm) -> Result<(), BoxError>) {
    for seed in 0..10 {
        let text = Sim::new(4).seed(seed).run(&program).unwrap_err().cause.to_string();
        assert!(text.starts_with(start) && !text[start.len()..].contains("failed"), "{text}");
    }
}

#[test]
fn one_rank_s_mistake_is_blamed_on_that_rank() {
    let root = |comm: &Comm| if comm.rank() == 2 { 9 } else { 0 };
    let no_root = "rank 2 failed: the root 9 is not among the 4 ranks";
    expect(no_root, |comm| Ok(comm.broadcast(&mut [0], root(comm))?));
    expect(no_root, |comm| {
        Ok(Window::<u8>::new(comm, 1)?.epoch(|_| Ok(comm.broadcast(&mut [0], root(comm))?))?)
    });
    let folder = tempfile::tempdir().unwrap();
    expect("rank 2 failed: it passed 9 bytes for", |comm| {
        let reversed = comm.split(0, 3 - comm.rank())?;
        let mut plan = Plan::new(&reversed, &Config::default(), &[Extent::new(0, 0)])?;
        Ok(plan.create(folder.path().join("file"), &[&vec![0; root(comm)]]).map(drop)?)
    });
}

#[test]
fn a_mistake_of_several_ranks_is_blamed_on_none() {
    expect("the sum at index 0 does not fit", |comm| Ok(comm.sum_checked(&mut [200_u8])?));
    expect("the declared peers do not match", |comm| {
        Ok(BufferSystem::new(comm, Peers::symmetric([0])).map(drop)?)
    });
}
