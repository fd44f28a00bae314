//! One-sided calls in a profile.

use hpc_comm::Sim;
use hpc_strided::Window;

#[test]
fn a_put_flows_to_its_target_and_a_get_from_it_on_every_route() {
    let apart = || Sim::new(3).ranks_per_node(1);
    for sim in [Sim::new(3), apart(), apart().mpi_windows(true), apart().progress_thread(true)] {
        let job = sim.run(|comm| {
            let mut window = Window::<u8>::new(comm, 90_000)?;
            comm.start_profile()?;
            window.epoch(|rma| {
                if comm.rank() == 0 {
                    rma.put(1, 0..50_000, &vec![1; 50_000][..])?;
                    (0..2).try_for_each(|_| rma.get(2, 0..90_000, &mut vec![0; 90_000][..]))?;
                }
                Ok(())
            })?;
            Ok(comm.profile()?)
        });
        let profile = job.unwrap().swap_remove(0).unwrap();
        // Requests have headers, and so do the collectives.
        let heavy = profile.traffic.iter().map(|pair| (pair.from, pair.to, pair.bytes / 1000));
        assert_eq!(Vec::from_iter(heavy.filter(|pair| pair.2 > 0)), [(0, 1, 50), (2, 0, 180)]);
        let calls = |name| profile.regions.iter().find(|region| region.name == name).unwrap().calls;
        assert_eq!(["put", "get", "the end of an epoch"].map(calls), [1, 2, 1]);
    }
}
