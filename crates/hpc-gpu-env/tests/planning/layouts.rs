//! Layouts that occur on clusters, each with its right answer.

use std::collections::BTreeSet;

use hpc_comm::Sim;
use hpc_gpu_env::{Assignment, ComputeMode, Config, Policy, View, assign, plan_node};

use crate::common::{letters, uuid, view};

/// Views such as `AB BA`.
fn views(layout: &str) -> Vec<View> {
    layout.split(' ').map(view).collect()
}

/// What the ranks of one node get, with and without shared memory, and from the pure function.
fn assigned(config: &Config, views: &[View]) -> Vec<Assignment> {
    let planned = plan_node(config, views).unwrap();
    for shared_memory in [true, false] {
        let sim = Sim::new(views.len()).ranks_per_node(views.len()).shared_memory(shared_memory);
        assert_eq!(
            sim.run(|comm| Ok(assign(comm, config, &views[comm.rank()])?)).unwrap(),
            planned
        );
    }
    planned
}

fn answer(config: &Config, views: &[View]) -> String {
    assigned(config, views).iter().map(letters).collect::<Vec<_>>().join(" ")
}

fn private(layout: &str) -> String {
    answer(&Config::default(), &views(layout))
}

fn ordinals(layout: &str) -> Vec<usize> {
    assigned(&Config::default(), &views(layout)).iter().map(|a| a.gpus[0].ordinal).collect()
}

fn share() -> Config {
    Config::default().policy(Policy::Share)
}

/// Two sockets of two NUMA nodes, each of two CPUs. `nodes` holds the NUMA node of A, B and so on.
fn bound(seen: &str, cpus: &str, nodes: &[usize]) -> View {
    let mut view = view(seen);
    view.cpus = cpus.parse().unwrap();
    for (gpu, letter) in view.gpus.iter_mut().zip(seen.bytes()) {
        let node = nodes[usize::from(letter - b'A')];
        gpu.near_cpus = Some((2 * node..2 * node + 2).collect());
        gpu.socket_cpus = Some((node / 2 * 4..node / 2 * 4 + 4).collect());
    }
    view
}

#[test]
fn ranks_that_see_all_gpus_take_them_in_order() {
    assert_eq!(ordinals("ABCD ABCD ABCD ABCD"), [0, 1, 2, 3]);
}

#[test]
fn ranks_that_see_one_gpu_each_get_ordinal_zero() {
    assert_eq!(ordinals("A B C D"), [0; 4]);
    assert_eq!(private("A B C D"), "A B C D");
}

#[test]
fn lists_in_another_order_do_not_book_a_gpu_twice() {
    assert!(["A B", "B A"].contains(&private("AB BA").as_str()));
}

#[test]
fn sets_that_partly_overlap_give_one_gpu_each() {
    assert_eq!(private("AB A"), "B A");
    assert_eq!(private("AB BC CA"), "A B C");
}

#[test]
fn the_last_ranks_are_the_surplus() {
    assert_eq!(private("AB AB AB AB"), "A B  ");
    assert_eq!(private("AB CD AB CD AB"), "A C B D ");
}

#[test]
fn a_gpu_that_is_listed_twice_is_one_gpu() {
    assert_eq!(private("AA AA"), "A ");
    assert_eq!(answer(&share().gpus_per_rank(2), &views("AA")), "A");
}

#[test]
fn a_node_without_ranks_has_an_empty_plan() {
    assert_eq!(plan_node(&Config::default().policy(Policy::Require), &[]), Ok(Vec::new()));
}

#[test]
fn ranks_get_the_gpus_of_their_numa_node() {
    let views = ["0-1", "2-3", "4-5", "6-7"].map(|cpus| bound("ABCD", cpus, &[3, 2, 1, 0]));
    assert_eq!(answer(&Config::default(), &views), "D C B A");
}

#[test]
fn ranks_get_a_gpu_of_their_socket_if_their_numa_node_has_none() {
    let views = ["4", "0"].map(|cpus| bound("AB", cpus, &[1, 3]));
    assert_eq!(answer(&Config::default(), &views), "B A");
}

#[test]
fn unbound_ranks_keep_their_order() {
    let views = ["0-6"; 2].map(|cpus| bound("ABCD", cpus, &[3, 2, 1, 0]));
    assert_eq!(answer(&Config::default(), &views), "A B");
}

#[test]
fn scarce_gpus_go_to_the_ranks_beside_them() {
    let views = ["0", "1", "4", "5"].map(|cpus| bound("AB", cpus, &[0, 2]));
    assert_eq!(answer(&Config::default(), &views), "A  B ");
}

#[test]
fn a_far_gpu_is_better_than_none() {
    let views = [bound("AB", "0", &[0, 2]), bound("A", "4", &[0, 2])];
    assert_eq!(answer(&Config::default(), &views), "B A");
}

#[test]
fn sharing_is_even_before_it_is_close() {
    let views = ["0"; 4].map(|cpus| bound("AB", cpus, &[0, 2]));
    assert_eq!(answer(&share(), &views), "A B A B");
}

#[test]
fn exclusive_gpus_are_not_shared_and_prohibited_ones_not_used() {
    let mut views = views("ABC ABC ABC ABC A");
    views[3].gpus[0].compute_mode = ComputeMode::Exclusive;
    views[1].gpus[1].compute_mode = ComputeMode::Prohibited;
    assert_eq!(answer(&share(), &views), "C C C C A");
    let sharers = Vec::from_iter(assigned(&share(), &views).iter().map(|a| a.gpus[0].sharers));
    assert_eq!(sharers, [4, 4, 4, 4, 1]);
}

#[test]
fn several_gpus_come_as_neighbours_and_are_divided_fairly() {
    let pairs = Config::default().gpus_per_rank(2);
    assert_eq!(answer(&pairs, &views("ABCDE ABCDE")), "AB CD");
    assert_eq!(answer(&pairs, &views("ABCD ABCD ABCD")), "AB C D");
    assert_eq!(answer(&pairs.policy(Policy::Share), &views("ABC ABC ABC")), "AB AC BC");
    let all = Config::default().gpus_per_rank(usize::MAX);
    assert_eq!(answer(&all, &views("ABCDEFG ABCDEFG")), "ABCD EFG");
    assert_eq!(answer(&all.policy(Policy::Share), &views("AB AB")), "AB AB");
}

#[test]
fn a_shortage_names_only_those_who_compete() {
    let mut views = views("AB CD AB B E");
    views[4].gpus[0].compute_mode = ComputeMode::Prohibited;
    let error = plan_node(&Config::default().policy(Policy::Require), &views).unwrap_err();
    let [a, b, e] = ['A', 'B', 'E'].map(uuid);
    let expected = format!(
        "too few GPUs on host: these ranks need 4, but can use 2\n  \
         ranks 0, 2 (VISIBLE=AB): {a}, {b}\n  rank 3 (VISIBLE=B): {b}\n  \
         rank 4 (VISIBLE=E): {e} (prohibited mode)"
    );
    assert_eq!(error.to_string(), expected);
}

#[test]
fn a_crowded_node_of_mig_instances_is_shared_evenly() {
    let seen: String = (b'A'..b'A' + 56).map(char::from).collect();
    let plan = plan_node(&share(), &vec![view(&seen); 256]).unwrap();
    assert_eq!(BTreeSet::from_iter(plan.iter().map(|a| a.gpus[0].sharers)), [4, 5].into());
    assert!(plan.iter().enumerate().all(|(rank, a)| a.gpus[0].ordinal == rank % 56));
}

#[test]
fn gpus_without_a_uuid_of_their_own_go_by_their_addresses() {
    for byte in [0, 0xff] {
        let nameless = |layout| {
            let mut views = views(layout);
            for (rank, view) in views.iter_mut().enumerate() {
                for gpu in &mut view.gpus {
                    let bus = gpu.name.as_deref().unwrap();
                    gpu.uuid = hpc_gpu_env::Uuid::from_bytes([byte; 16]);
                    // As NVML spells it, or as Linux does.
                    gpu.pci_address = Some(match rank % 2 {
                        0 => format!("00000000:3{bus}:00.0"),
                        _ => format!("0000:3{bus}:00.0").to_lowercase(),
                    });
                }
            }
            views
        };
        for layout in ["ABCD ABCD ABCD ABCD", "A B C D", "AB A", "A A", "AB BA AB"] {
            assert_eq!(answer(&Config::default(), &nameless(layout)), private(layout));
        }
        let error = plan_node(&Config::default().policy(Policy::Require), &nameless("AB AB AB"));
        assert!(error.unwrap_err().to_string().contains("need 3, but can use 2"));
    }
}

#[test]
fn an_address_neither_joins_mig_instances_nor_doubles_a_gpu() {
    let mut views = views("AB AB AB");
    for gpu in views[..2].iter_mut().flat_map(|view| &mut view.gpus) {
        gpu.pci_address = Some("0000:3b:00.0".to_owned());
    }
    assert_eq!(answer(&Config::default(), &views), "A B ");
}

#[test]
fn an_absurd_number_of_gpus_is_refused() {
    let error = plan_node(&Config::default(), &[view(&"A".repeat(257))]).unwrap_err();
    assert_eq!(error.to_string(), "a view lists 257 GPUs, but the limit is 256");
}
