//! Any network, as nodes, switches, storage and the cables between them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::host_list::HostList;
use super::topology::{USUAL_BANDWIDTH, USUAL_LATENCY};
use super::{Host, Topology};
use crate::error::{Error, Result};

const UNREACHED: u32 = u32::MAX;
const MOST_GENERATED: usize = 1 << 22;

/// A network given through serde, or made by [`torus`](Self::torus) or
/// [`fat_tree`](Self::fat_tree).
///
/// ```
/// use hpc_rma_aggr::placement::{Graph, Host, Topology};
///
/// let graph: Graph = serde_json::from_str(r#"{
///     "nodes": ["tux[0-1]"],
///     "switches": ["leaf"],
///     "storage": ["oss"],
///     "links": [["tux[0-1]", "leaf"], ["leaf", "oss"]],
///     "latency": 1e-6,
///     "bandwidth": 12.5e9
/// }"#)?;
/// assert_eq!(graph.node(&Host::new(0, "tux1.example.org")), Some(1));
/// assert_eq!((graph.distance(0, 1), graph.distance_to_storage(0)), (2, 2));
/// # Ok::<(), serde_json::Error>(())
/// ```
///
/// - Nodes are numbered as they are listed. A node's name is a host name, with or without its
///   domain, or a number, which stands for [`Comm::node`](hpc_comm::Comm::node) in the plan's
///   own `Comm`. Letter case and spaces around a name do not matter.
/// - Any name may be a Slurm host list, such as `tux[001-128,200]`. Lists may stand for 2²² names
///   and as many links. In the names of switches and storage, a comma alone makes no list.
/// - A link joins both directions, and each name at one end to each at the other. List it twice for
///   two cables.
/// - `switches`, `latency` (seconds a hop) and `bandwidth` (bytes a second) may be left out.
/// - Data takes a shortest route, to the nearest storage, and never through storage. Where several
///   routes are shortest, the two ends decide which.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Description", into = "Description")]
pub struct Graph {
    description: Description,
    /// Nodes, then switches, then storage.
    vertices: HashMap<String, usize>,
    /// The nodes that are listed with a domain, by their names without it. `None` if two share one.
    short_names: HashMap<String, Option<usize>>,
    /// For each vertex: `(neighbour, link)`.
    neighbours: Vec<Vec<(usize, usize)>>,
    hops_to_storage: Vec<u32>,
    /// For each node that has been a destination, the hops to it from every vertex.
    hops_to_node: Vec<OnceLock<Vec<u32>>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    nodes: Vec<String>,
    #[serde(default)]
    switches: Vec<String>,
    storage: Vec<String>,
    links: Vec<[String; 2]>,
    latency: Option<f64>,
    bandwidth: Option<f64>,
}

fn key(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Graph {
    /// Nodes on a grid of `shape` that wraps around, numbered with the last axis fastest. Each of
    /// the nodes in `gateways` has a link to storage.
    pub fn torus(shape: &[usize], gateways: &[usize]) -> Result<Self> {
        let count = checked_size(shape)?;
        let mut network = Description::of_numbered_nodes(count);
        let mut stride = count;
        for &len in shape {
            stride /= len;
            // A ring of two has one cable, and a ring of one has none.
            for node in (0..count).filter(|node| len > 2 || node / stride % len + 1 < len) {
                let here = node / stride % len;
                network.link(node, node - here * stride + (here + 1) % len * stride);
            }
        }
        gateways.iter().for_each(|node| network.link(node, "storage"));
        Self::new(network)
    }

    /// Two levels of switches: `leaves` with `nodes_per_leaf` consecutive nodes each, all linked to
    /// each of the `spines`. Each of the leaves in `gateways` has a link to storage.
    pub fn fat_tree(
        nodes_per_leaf: usize,
        leaves: usize,
        spines: usize,
        gateways: &[usize],
    ) -> Result<Self> {
        let count = checked_size(&[nodes_per_leaf, leaves])?;
        let mut network = Description::of_numbered_nodes(count);
        let (leaf, spine) = (|index| format!("leaf {index}"), |index| format!("spine {index}"));
        for pair in 0..checked_size(&[leaves, spines])? {
            network.link(leaf(pair / spines), spine(pair % spines));
        }
        network.switches = (0..leaves).map(leaf).chain((0..spines).map(spine)).collect();
        (0..count).for_each(|node| network.link(node, leaf(node / nodes_per_leaf)));
        gateways.iter().for_each(|&index| network.link(leaf(index), "storage"));
        Self::new(network)
    }

    fn new(description: Description) -> Result<Self> {
        let refuse = |cause: String| Err(invalid(cause));
        let Description { nodes, switches, storage, links, latency, bandwidth } = &description;
        if nodes.is_empty() || storage.is_empty() {
            return refuse("it needs at least one node and one storage".to_owned());
        }
        if latency.is_some_and(|latency| !(0.0..f64::INFINITY).contains(&latency))
            || bandwidth.is_some_and(|bandwidth| !(1.0..f64::INFINITY).contains(&bandwidth))
        {
            return refuse("the latency must be from 0, and the bandwidth from 1".to_owned());
        }
        let mut vertices = HashMap::new();
        for (vertex, name) in nodes.iter().chain(switches).chain(storage).enumerate() {
            if vertices.insert(key(name), vertex).is_some() {
                return refuse(format!("{name:?} is listed twice"));
            }
        }
        let mut neighbours = vec![Vec::new(); vertices.len()];
        for (cable, ends) in links.iter().enumerate() {
            let [Some(&one), Some(&other)] = ends.each_ref().map(|end| vertices.get(&key(end)))
            else {
                return refuse(format!("the link {ends:?} has an end that is not listed"));
            };
            neighbours[one].push((other, 2 * cable));
            neighbours[other].push((one, 2 * cable + 1));
        }
        let mut short_names = HashMap::new();
        for (node, name) in nodes.iter().enumerate() {
            if let Some((short, _)) = name.split_once('.') {
                short_names.entry(key(short)).and_modify(|node| *node = None).or_insert(Some(node));
            }
        }
        let (hops_to_node, hops_to_storage) = (vec![OnceLock::new(); nodes.len()], Vec::new());
        let mut graph =
            Self { description, vertices, short_names, neighbours, hops_to_storage, hops_to_node };
        graph.hops_to_storage = graph.hops_to(graph.first_storage()..graph.neighbours.len());
        let nodes = &graph.description.nodes;
        let ends = [(graph.hops_to_node(0), &*nodes[0]), (&graph.hops_to_storage, "storage")];
        for (hops, end) in ends {
            if let Some((name, _)) = nodes.iter().zip(hops).find(|(_, hops)| **hops == UNREACHED) {
                return refuse(format!("no route leads from {name:?} to {end:?}"));
            }
        }
        Ok(graph)
    }

    fn first_storage(&self) -> usize {
        self.description.nodes.len() + self.description.switches.len()
    }

    /// The hops from every vertex to the nearest of `ends`.
    fn hops_to(&self, ends: std::ops::Range<usize>) -> Vec<u32> {
        let mut hops = vec![UNREACHED; self.neighbours.len()];
        hops[ends.clone()].fill(0);
        let mut frontier = VecDeque::from_iter(ends);
        while let Some(vertex) = frontier.pop_front() {
            for &(next, _) in &self.neighbours[vertex] {
                if hops[next] == UNREACHED && next < self.first_storage() {
                    hops[next] = hops[vertex] + 1;
                    frontier.push_back(next);
                }
            }
        }
        hops
    }

    fn hops_to_node(&self, node: usize) -> &[u32] {
        self.hops_to_node[node].get_or_init(|| self.hops_to(node..node + 1))
    }

    /// Appends the links of a shortest route from `vertex` to `node`, or to storage if that is
    /// `None`. Where several next hops are equally good, the next digit of `choice` picks one.
    fn descend(
        &self,
        mut vertex: usize,
        node: Option<usize>,
        mut choice: usize,
        links: &mut Vec<usize>,
    ) {
        let hops = node.map_or(&*self.hops_to_storage, |node| self.hops_to_node(node));
        while let Some(nearer) = hops[vertex].checked_sub(1) {
            // A switch may have thousands of cables, so find the last among the node's few.
            let end = node.filter(|_| nearer == 0);
            let way = |&(next, link): &(usize, usize)| match end {
                Some(end) => (next == vertex).then_some((end, link ^ 1)),
                None => (hops[next] == nearer).then_some((next, link)),
            };
            let mut ways = self.neighbours[end.unwrap_or(vertex)].iter().filter_map(way);
            let count = ways.clone().count();
            let (next, link) = ways.nth(choice % count).expect("the graph is connected");
            links.push(link);
            (vertex, choice) = (next, choice / count);
        }
    }
}

fn checked_size(factors: &[usize]) -> Result<usize> {
    let product = factors.iter().try_fold(1_usize, |product, &factor| product.checked_mul(factor));
    product
        .filter(|product| (1..=MOST_GENERATED).contains(product))
        .ok_or_else(|| invalid(format!("the product of {factors:?} is not from 1 to 2^22")))
}

fn check_growth(what: &str, counts: impl Iterator<Item = usize>) -> Result<(), String> {
    match counts.filter(|&count| count > 1).fold(0, usize::saturating_add) {
        ..=MOST_GENERATED => Ok(()),
        _ => Err(format!("its host lists stand for more than 2^22 {what}")),
    }
}

impl Description {
    fn of_numbered_nodes(count: usize) -> Self {
        let nodes = (0..count).map(|node| node.to_string()).collect();
        Self { nodes, storage: vec!["storage".to_owned()], ..Self::default() }
    }

    /// The same network without host lists. They are counted before any is expanded.
    fn expanded(self) -> Result<Self, String> {
        let nodes = self.nodes.iter().map(|name| HostList::parse(name));
        let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
        let [switches, storage] = [&self.switches, &self.storage]
            .map(|names| Vec::from_iter(names.iter().map(|name| HostList::or_name(name))));
        let all = || nodes.iter().chain(&switches).chain(&storage);
        check_growth("names", all().map(HostList::count))?;

        let plain = HashSet::<_>::from_iter(all().filter_map(HostList::as_name).map(key));
        let end = |name| match plain.contains(&key(name)) {
            true => Ok(HostList::name(name)),
            false => HostList::parse(name),
        };
        let ends = self.links.iter().map(|[one, other]| Ok([end(one)?, end(other)?]));
        let ends = ends.collect::<Result<Vec<_>, String>>()?;
        check_growth("links", ends.iter().map(|[a, b]| a.count().saturating_mul(b.count())))?;

        let mut links = Vec::new();
        for [ones, others] in ends {
            let others = others.names();
            for one in ones.names() {
                links.extend(others.iter().map(|other| [one.clone(), other.clone()]));
            }
        }
        let [nodes, switches, storage] = [nodes, switches, storage]
            .map(|lists| lists.iter().flat_map(HostList::names).collect());
        Ok(Self { nodes, switches, storage, links, ..self })
    }

    fn link(&mut self, one: impl ToString, other: impl ToString) {
        self.links.push([one.to_string(), other.to_string()]);
    }
}

impl TryFrom<Description> for Graph {
    type Error = Error;

    fn try_from(description: Description) -> Result<Self> {
        Self::new(description.expanded().map_err(invalid)?)
    }
}

impl From<Graph> for Description {
    fn from(graph: Graph) -> Self {
        graph.description
    }
}

/// Its methods panic if given a number that is not a node's.
impl Topology for Graph {
    fn node(&self, host: &Host) -> Option<usize> {
        let (name, number) = (key(&host.name), host.index.to_string());
        let short = name.split('.').next().unwrap_or_default();
        let listed = |name: &str| self.vertices.get(name).copied();
        let with_domain = self.short_names.get(&name).copied().flatten();
        let vertices = [listed(&name), listed(short), with_domain, listed(&number)];
        vertices.into_iter().flatten().find(|&vertex| vertex < self.description.nodes.len())
    }

    fn route(&self, from: usize, to: usize, links: &mut Vec<usize>) {
        self.descend(from, Some(to), from + to, links);
    }

    fn route_to_storage(&self, from: usize, links: &mut Vec<usize>) {
        self.descend(from, None, from, links);
    }

    fn distance(&self, from: usize, to: usize) -> usize {
        self.hops_to_node(to)[from] as usize
    }

    fn distance_to_storage(&self, from: usize) -> usize {
        self.hops_to_storage[from] as usize
    }

    fn latency(&self) -> f64 {
        self.description.latency.unwrap_or(USUAL_LATENCY)
    }

    fn bandwidth(&self) -> f64 {
        self.description.bandwidth.unwrap_or(USUAL_BANDWIDTH)
    }
}

fn invalid(cause: String) -> Error {
    Error::InvalidArgument(format!("the network is not valid: {cause}"))
}
