//! A slow disk in a profile.

use std::time::Duration;

use hpc_comm::{BoxError, Comm, Sim, Threads};
use hpc_rma_aggr::{Config, Extent, Plan, Step};

#[test]
fn the_profile_names_the_rank_whose_disk_is_slow() {
    let folder = tempfile::tempdir().unwrap();
    let aggregated = || Config::new().buffer_size(32).page_size(1).aggregators(3).sync(false);
    let routes = [aggregated(), aggregated().pipelining(false), aggregated().direct_size(1)];
    for (route, config) in routes.into_iter().enumerate() {
        let program = |comm: &Comm| -> Result<_, BoxError> {
            let extent = Extent::strided(4 * comm.rank() as u64, 4, 12, 8);
            let (mut plan, is_slow) = (Plan::new(comm, &config, &[extent])?, comm.rank() == 2);
            let first_write = std::sync::Once::new();
            plan.inject(move |step| {
                if is_slow && matches!(step, Step::Write { .. }) {
                    first_write.call_once(|| std::thread::sleep(Duration::from_millis(400)));
                }
                Ok(usize::MAX)
            });
            comm.start_profile()?;
            let _region = comm.region("checkpoint");
            plan.create(folder.path().join("state"), &[&[1; 32]])?;
            Ok(comm.profile()?)
        };
        let mut results = match route {
            1 => Sim::new(3).run(program).unwrap(),
            _ => Threads::new(3).run(program).unwrap(),
        };
        let profile = results.swap_remove(0).unwrap();
        let sentence =
            "rank 2, which was held up by the file system in \"checkpoint/Plan::create\".";
        assert!(profile.findings[1].ends_with(sentence), "{profile}");
        let create = profile.regions.iter().find(|region| region.name == "Plan::create").unwrap();
        assert!(create.calls == 1 && create.ranks[2].files > 0.3, "{profile}");
        assert!(
            profile.findings.iter().any(|sentence| sentence.contains("ms on rank 2, and")),
            "{profile}"
        );
    }
}
