//! Graphs: their routes, and their descriptions as people write them.

use hpc_rma_aggr::placement::{Graph, Host, Share, Strategy, Topology, place};
use serde_json::{Value, json};

fn route(graph: &Graph, from: usize, to: usize) -> Vec<usize> {
    let mut links = Vec::new();
    graph.route(from, to, &mut links);
    assert_eq!(links.len(), graph.distance(from, to));
    links
}

#[test]
fn a_torus_has_the_distances_of_its_coordinates() {
    let shape = [5, 2, 1, 4];
    let torus = Graph::torus(&shape, &[3, 21]).unwrap();
    let coordinates = |node: usize| [node / 8, node / 4 % 2, 0, node % 4];
    let distance = |from, to| -> usize {
        let apart = |axis: usize| coordinates(from)[axis].abs_diff(coordinates(to)[axis]);
        (0..4).map(|axis| apart(axis).min(shape[axis] - apart(axis))).sum()
    };
    for from in 0..40 {
        (0..40).for_each(|to| assert_eq!(route(&torus, from, to).len(), distance(from, to)));
        assert_eq!(torus.distance_to_storage(from), 1 + distance(from, 3).min(distance(from, 21)));
    }
}

#[test]
fn nodes_at_10_0_and_0_1_are_two_nodes() {
    let torus = Graph::torus(&[11, 2], &[0]).unwrap();
    let nodes = [[10, 0], [0, 1]].map(|[x, y]| torus.node(&Host::new(2 * x + y, "")).unwrap());
    assert_eq!(torus.distance(nodes[0], nodes[1]), 2);
    let shares = vec![nodes.map(|node| Share::new(node, 1)).to_vec(); 2];
    for &strategy in Strategy::ALL {
        let sites = place(strategy, 0, &torus, &shares).sites;
        assert_ne!(sites[0].unwrap().node, sites[1].unwrap().node, "{strategy}");
    }
}

#[test]
fn a_fat_tree_spreads_its_routes_over_the_spines() {
    let tree = Graph::fat_tree(4, 3, 4, &[2]).unwrap();
    assert_eq!([0, 3, 4].map(|to| route(&tree, 0, to).len()), [0, 2, 4]);
    assert_eq!([0, 8].map(|from| tree.distance_to_storage(from)), [4, 2]);
    let uplinks =
        std::collections::BTreeSet::from_iter((0..4).map(|from| route(&tree, from, 4)[1]));
    assert_eq!(uplinks.len(), 4);
    assert!(route(&tree, 0, 4).iter().all(|link| !route(&tree, 4, 0).contains(link)));
}

fn description() -> Value {
    json!({
        "nodes": ["Tux0 ", "tux1.example.org"],
        "switches": ["leaf"],
        "storage": ["oss"],
        "links": [["tux0", " LEAF"], ["TUX1.example.org", "leaf"], ["leaf", "oss"]],
    })
}

#[test]
fn names_match_in_any_case_and_survive_serde() {
    let graph: Graph = serde_json::from_value(description()).unwrap();
    let graph: Graph = serde_json::from_str(&serde_json::to_string(&graph).unwrap()).unwrap();
    let hosts = ["TUX0.example.org", "tux1.example.org", "tux1", "tux1.other.org", "leaf"];
    let nodes = hosts.map(|name| graph.node(&Host::new(7, name)));
    assert_eq!(nodes, [Some(0), Some(1), Some(1), None, None]);
}

#[test]
fn a_bad_description_names_the_cause() {
    for (key, value, cause) in [
        ("nodes", json!([]), "at least one node"),
        ("storage", json!([]), "one storage"),
        ("switches", json!(["leaf", "TUX0"]), r#""TUX0" is listed twice"#),
        ("links", json!([["tux0", "lief"]]), "lief"),
        ("links", json!([["tux0", "oss"], ["tux1.example.org", "oss"]]), "no route leads from"),
        ("links", json!([["tux0", "tux1.example.org"]]), r#"to "storage""#),
        ("bandwidth", json!(0), "bandwidth"),
        ("latency", json!(-1), "latency"),
        ("link", json!([]), "unknown field `link`"),
    ] {
        let mut description = description();
        description[key] = value;
        let error = serde_json::from_value::<Graph>(description).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    for shape in [[0, 4], [usize::MAX, 2], [1 << 12, 1 << 12]] {
        assert!(Graph::torus(&shape, &[0]).unwrap_err().to_string().contains("2^22"));
    }
    assert!(Graph::torus(&[4], &[4]).unwrap_err().to_string().contains("not listed"));
}

fn star(nodes: &str) -> Result<Graph, serde_json::Error> {
    serde_json::from_value(json!({"nodes": [nodes], "storage": ["oss"], "switches": ["top"],
        "links": [[nodes, "top"], ["top", "oss"]]}))
}

#[test]
fn host_lists_stand_for_their_hosts_in_order() {
    for (list, hosts) in [
        ("tux[0-1]", "tux0 tux1"),
        (" TUX[9-10, 3], log_in ", "tux9 tux10 tux3 log_in"),
        ("nid[00099-00100]", "nid00099 nid00100"),
        ("r[1-2]n[01-02].site", "r1n01 r1n02 r2n01 r2n02"),
        ("a,b", "a b"),
    ] {
        let graph = star(list).unwrap();
        for (node, host) in hosts.split(' ').enumerate() {
            assert_eq!(graph.node(&Host::new(99, host)), Some(node), "{host} in {list}");
        }
    }
}

#[test]
fn a_link_joins_each_name_to_each_and_odd_names_stay_whole() {
    let description = json!({
        "nodes": ["n[0-3]"],
        "switches": ["leaf[0-1]", "spine[0-1]", "0,1", "gate[a]"],
        "storage": ["oss"],
        "links": [["n[0-1]", "leaf0"], ["n2,n3", "leaf1"], ["leaf[0-1]", "spine[0-1]"],
            ["spine1", "0,1"], ["0,1", "gate[a]"], ["gate[a]", "oss"]],
    });
    let graph: Graph = serde_json::from_value(description).unwrap();
    assert_eq!([1, 2].map(|to| route(&graph, 0, to).len()), [2, 4]);
    assert_eq!(graph.distance_to_storage(0), 5);
    assert_eq!(serde_json::to_value(&graph).unwrap()["links"].as_array().unwrap().len(), 11);
}

#[test]
fn bad_and_absurd_host_lists_are_refused() {
    let refusal = |list| star(list).unwrap_err().to_string();
    for list in ["t[0-", "t[3-1]", "t[]", "t[a-c]", "t]", "a,,b", "t[0-99999999999999]", "t[[1]]"] {
        assert!(refusal(list).contains("is not a host list"), "{list}");
    }
    for list in ["t[0-4000000000]", "a[0-9999]b[0-9999]", "a[0-4000000],b[0-4000000]"] {
        assert!(refusal(list).contains("more than 2^22 names"), "{list}");
    }
    let mesh =
        json!({"nodes": ["t[0-9999]"], "storage": ["s"], "links": [["t[0-9999]", "t[0-9999]"]]});
    assert!(serde_json::from_value::<Graph>(mesh).unwrap_err().to_string().contains("2^22 links"));
}
