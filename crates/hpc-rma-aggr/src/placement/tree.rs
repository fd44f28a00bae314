//! The default topology: the nodes of the `Comm`, under the switches that Slurm names.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Host, Topology};

/// Node `i` is host `i`. Storage hangs on the top switch.
pub(crate) struct Tree {
    /// For each node, the vertices from below the top down to itself. The cable above vertex `v`
    /// is link `2 * v` upwards and `2 * v + 1` downwards. Vertex 0 is the storage.
    paths: Vec<Vec<usize>>,
}

impl Tree {
    /// From the switches above each node. Nodes with none in common meet at one more switch.
    pub fn new(switches: &[&[String]]) -> Self {
        let shares = |depth: usize| {
            let top = switches[0].get(depth);
            top.is_some() && switches.iter().all(|above| above.get(depth) == top)
        };
        let common = (0..).take_while(|&depth| shares(depth)).count();
        let mut vertices = HashMap::new();
        let path = |(node, above): (usize, &&'_ [String])| {
            let mut path = Vec::new();
            for depth in common..above.len() {
                let unused = 1 + switches.len() + vertices.len();
                path.push(*vertices.entry(above[..=depth].to_vec()).or_insert(unused));
            }
            path.push(1 + node);
            path
        };
        Self { paths: switches.iter().enumerate().map(path).collect() }
    }

    /// The vertices below the lowest switch that both nodes share, on each side.
    fn branches(&self, from: usize, to: usize) -> (&[usize], &[usize]) {
        let (up, down) = (&self.paths[from], &self.paths[to]);
        let shared = up.iter().zip(down).take_while(|(up, down)| up == down).count();
        (&up[shared..], &down[shared..])
    }
}

/// Where Slurm's variables say that a host is.
#[derive(Serialize, Deserialize)]
pub(crate) struct Address {
    /// From the top.
    switches: Vec<String>,
    node: String,
    is_host_name: bool,
    /// Slurm may know a host by another name than its own.
    is_slurms_name: bool,
}

impl Address {
    pub fn of_environment(host: &str) -> Self {
        let [address, pattern, slurms_name] =
            ["SLURM_TOPOLOGY_ADDR", "SLURM_TOPOLOGY_ADDR_PATTERN", "SLURMD_NODENAME"]
                .map(|name| std::env::var(name).unwrap_or_default());
        Self::new(&address, &pattern, host, &slurms_name)
    }

    /// An address is `switch.switch.node`. The pattern tells a node's name with dots from switches.
    fn new(address: &str, pattern: &str, host: &str, slurms_name: &str) -> Self {
        let levels = if pattern.trim().is_empty() { address } else { pattern }.matches('.').count();
        let mut names = address.split('.').map(|name| name.trim().to_lowercase());
        let switches = names.by_ref().take(levels).collect();
        let node = names.next().unwrap_or_default();
        let [is_host_name, is_slurms_name] = [host, slurms_name].map(|name| {
            name.split('.').next().is_some_and(|short| short.trim().to_lowercase() == node)
        });
        Self { switches, node, is_host_name, is_slurms_name }
    }

    /// The switches above each node, and none where its address is another host's. MPICH's
    /// `mpirun` copies all of the first node's variables to the others.
    pub fn switches<'a>(all: &[&'a Self]) -> Vec<&'a [String]> {
        let mut claims = HashMap::<&str, usize>::new();
        all.iter().for_each(|address| *claims.entry(&address.node).or_default() += 1);
        let is_own = |a: &Self| a.is_host_name || (a.is_slurms_name && claims[&*a.node] == 1);
        all.iter().map(|address| if is_own(address) { &*address.switches } else { &[] }).collect()
    }
}

impl Topology for Tree {
    fn node(&self, host: &Host) -> Option<usize> {
        (host.index < self.paths.len()).then_some(host.index)
    }

    fn route(&self, from: usize, to: usize, links: &mut Vec<usize>) {
        let (up, down) = self.branches(from, to);
        links.extend(up.iter().rev().map(|vertex| 2 * vertex));
        links.extend(down.iter().map(|vertex| 2 * vertex + 1));
    }

    fn route_to_storage(&self, from: usize, links: &mut Vec<usize>) {
        links.extend(self.paths[from].iter().rev().map(|vertex| 2 * vertex).chain([1]));
    }

    fn distance(&self, from: usize, to: usize) -> usize {
        let (up, down) = self.branches(from, to);
        up.len() + down.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn distances_from_first(addresses: &[&str], pattern: &str) -> Vec<usize> {
        let address = |(address, host): (&&str, _)| Address::new(address, pattern, host, "");
        let all = Vec::from_iter(addresses.iter().zip(["a", "B.site", "c", "d"]).map(address));
        let tree = Tree::new(&Address::switches(&Vec::from_iter(&all)));
        let distance = |node| {
            let mut links = Vec::new();
            tree.route(0, node, &mut links);
            assert_eq!(links.len(), tree.distance(0, node));
            links.len()
        };
        (0..addresses.len()).map(distance).collect()
    }

    #[test]
    fn hops_follow_slurms_addresses() {
        let addresses = ["top.s1.a", " TOP.s1.b", "top.s10.c", "other.s1.d"];
        assert_eq!(distances_from_first(&addresses, ""), [0, 2, 4, 6]);
        assert_eq!(distances_from_first(&["", "", "c"], ""), [0, 2, 2]);
        assert_eq!(distances_from_first(&["s.a.site", "s.b.site"], "switch.node"), [0, 2]);
    }

    #[test]
    fn an_address_of_another_host_is_ignored() {
        // Each is an address, the host's name and Slurm's name for it.
        let depths = |nodes: [[&str; 3]; 2]| {
            let all = nodes.map(|[address, host, alias]| Address::new(address, "", host, alias));
            Vec::from_iter(Address::switches(&all.each_ref()).iter().map(|above| above.len()))
        };
        assert_eq!(depths([["top.s.n1", "n1", "n1"], ["top.s.n1", "n10", "n1"]]), [2, 0]);
        assert_eq!(depths([["top.s.x", "n1", ""], ["top.t.y", "n2", ""]]), [0, 0]);
        assert_eq!(depths([["top.s.x", "n1", "x"], ["top.t.y", "n2", "y"]]), [2, 2]);
        assert_eq!(depths([["top.s.x", "n1", "x"], ["top.s.x", "n2", "x"]]), [0, 0]);
    }
}
