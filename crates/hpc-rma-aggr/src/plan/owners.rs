//! The election of aggregators, and the delivery of extents to them.
//!
//! Each node's first rank adds up what its ranks have for each seat. Rank 0 picks a node for each
//! seat from those sums, and that node's first rank picks the rank.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hpc_comm::Comm;
use hpc_comm::internal::bytes::{Buffer, decode};
use hpc_comm::internal::channel::{Channel, Kind};
use hpc_comm::internal::collective::{CollectiveCtx, Signature};
use hpc_comm::internal::progress::until;
use hpc_comm::internal::ranks::nodes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Config;
use crate::error::Fault;
use crate::layout::{Claim, Domains, OwnDomains, Placed};
use crate::placement::{Address, Host, Share, Site, Topology, Tree, place};

const FROM_RANK: Kind = 0;
const FROM_NODE: Kind = 1;
const CLAIMS: Kind = 2;

/// The bytes for each seat that gets any.
type Shares = BTreeMap<usize, u64>;

/// Which rank each domain goes to. The same on all ranks.
pub(super) struct DomainOwners {
    pub domains: Domains,
    /// The rank of each seat. A seat without an aggregator has one too: that rank checks the direct
    /// pieces in the seat's domains for overlap.
    ranks: Vec<usize>,
}

/// What a node's first rank tells rank 0: where the node is, and its bytes for each seat.
#[derive(Serialize, Deserialize)]
struct NodeShares {
    host: Host,
    address: Address,
    shares: Shares,
}

/// What rank 0 decides.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Decision {
    /// For each seat that is taken: its node in the `Comm`, and what that costs.
    pub sites: BTreeMap<usize, (usize, Site)>,
    pub busiest_link_bytes: u64,
}

/// Receives values until it has those of `count` ranks, this rank's `own` included.
async fn collect<T: DeserializeOwned>(
    channel: &Channel,
    kind: Kind,
    own: (usize, T),
    count: usize,
) -> BTreeMap<usize, T> {
    let mut values = BTreeMap::from([own]);
    while values.len() < count {
        let message = until(|| channel.take_if(|_, of| of == kind)).await;
        values.insert(message.source, decode(&message.data));
    }
    values
}

impl DomainOwners {
    /// Before the election: the seats are spread evenly over the ranks.
    pub fn new(domains: Domains, ranks: usize) -> Self {
        let spread = |seat| seat * ranks / domains.seats;
        Self { domains, ranks: (0..domains.seats).map(spread).collect() }
    }

    pub fn domains_of(&self, rank: usize) -> OwnDomains {
        let seats = (0..self.ranks.len()).filter(|&seat| self.ranks[seat] == rank).collect();
        OwnDomains { domains: self.domains, seats }
    }

    /// Elects a rank for each seat that gets bytes. Collective. Returns rank 0's decision, and the
    /// bytes that this rank has for each aggregator.
    pub async fn elect(
        &mut self,
        ctx: &mut CollectiveCtx<'_>,
        channel: &Channel,
        config: &Config,
        topology: Option<&dyn Topology>,
        patterns: &[Placed],
    ) -> Result<(Decision, BTreeMap<usize, u64>), hpc_comm::Error> {
        let (comm, mut own) = (ctx.comm(), Shares::new());
        for Placed { pattern, .. } in patterns {
            self.domains.distribute(pattern, |seat, bytes| *own.entry(seat).or_default() += bytes);
        }
        let (mut on_node, mut decision) = (BTreeMap::new(), Ok(None));
        if comm.node_rank() == 0 {
            on_node =
                collect(channel, FROM_RANK, (comm.rank(), own.clone()), comm.node_size()).await;
            let of_node = sum_up_node(comm, &on_node);
            if comm.rank() == 0 {
                let of_nodes = collect(channel, FROM_NODE, (0, of_node), comm.node_count()).await;
                let of_nodes = Vec::from_iter(of_nodes.into_values());
                decision = decide(config, topology, self.domains.seats, &of_nodes).map(Some);
            } else {
                channel.send(0, FROM_NODE, Buffer::encoded(&of_node));
            }
        } else {
            channel.send(nodes(comm).leader(comm.node()), FROM_RANK, Buffer::encoded(&own));
        }
        let call =
            Signature::new("the placing of aggregators").failing_with(decision.as_ref().err());
        let decision = ctx.fold_value(&call, &decision.ok().flatten(), Option::or).await?;
        let decision = decision.unwrap_or_default();

        let here = decision.sites.iter().filter(|(_, (node, _))| *node == comm.node());
        let chosen = choose_ranks(here.map(|(&seat, _)| seat), &on_node);
        let call = Signature::new("the election of aggregators");
        for (seat, rank) in ctx.fold_value(&call, &chosen, concatenate).await? {
            self.ranks[seat] = rank;
        }
        let mut contributions = BTreeMap::new();
        for (seat, bytes) in own {
            *contributions.entry(self.ranks[seat]).or_default() += bytes;
        }
        Ok((decision, contributions))
    }

    /// Sends each pattern to the ranks whose domains it touches, and returns those that came here,
    /// by rank and index. A header exchange must come between this and the channel's next use.
    pub async fn deliver(&self, comm: &Comm, channel: &Channel, patterns: &[Placed]) -> Vec<Claim> {
        let mut outgoing = BTreeMap::<usize, Vec<Claim>>::new();
        for (index, Placed { pattern, .. }) in patterns.iter().enumerate() {
            self.domains.distribute(pattern, |seat, bytes| {
                let claims = outgoing.entry(self.ranks[seat]).or_default();
                match claims.last_mut().filter(|last| last.index == index) {
                    Some(last) => last.bytes += bytes,
                    None => {
                        let pattern = pattern.clone();
                        claims.push(Claim { rank: comm.rank(), index, bytes, pattern });
                    }
                }
            });
        }
        let mut claims = outgoing.remove(&comm.rank()).unwrap_or_default();
        for (peer, claims) in outgoing {
            channel.send_synchronous(peer, CLAIMS, Buffer::encoded(&claims));
        }
        channel.nbx_finish().await;
        while let Some(message) = channel.take_if(|_, kind| kind == CLAIMS) {
            claims.extend(decode::<Vec<Claim>>(&message.data));
        }
        claims.sort_by_key(|claim| claim.rank);
        claims
    }
}

pub(super) fn concatenate<T>(mut ours: Vec<T>, theirs: Vec<T>) -> Vec<T> {
    ours.extend(theirs);
    ours
}

/// The sum of the shares of this node's ranks.
fn sum_up_node(comm: &Comm, on_node: &BTreeMap<usize, Shares>) -> NodeShares {
    let mut shares = Shares::new();
    for (&seat, &bytes) in on_node.values().flatten() {
        *shares.entry(seat).or_default() += bytes;
    }
    let host = Host::new(comm.node(), gethostname::gethostname().to_string_lossy());
    NodeShares { address: Address::of_environment(&host.name), host, shares }
}

/// Places the aggregators on nodes. `of_nodes` has an entry for each node of the `Comm`, in order.
fn decide(
    config: &Config,
    topology: Option<&dyn Topology>,
    seats: usize,
    of_nodes: &[NodeShares],
) -> Result<Decision, Fault> {
    let addresses = Vec::from_iter(of_nodes.iter().map(|of_node| &of_node.address));
    let tree = Tree::new(&Address::switches(&addresses));
    let topology = topology.unwrap_or(&tree);
    let (mut shares, mut hosts) = (vec![Vec::new(); seats], vec![Vec::new(); seats]);
    for NodeShares { host, shares: own, .. } in of_nodes {
        let Host { index, name } = host;
        let unknown = || Fault::Plan(format!("the topology lacks node {index}, the host {name:?}"));
        let node = topology.node(host).ok_or_else(unknown)?;
        for (&seat, &bytes) in own {
            shares[seat].push(Share::new(node, bytes));
            hosts[seat].push(*index);
        }
    }
    let placement = place(config.strategy, config.seed, topology, &shares);
    let site = |(seat, site): (usize, Option<Site>)| {
        let site = site?;
        let share = shares[seat].iter().position(|share| share.node == site.node)?;
        Some((seat, (hosts[seat][share], site)))
    };
    let sites = placement.sites.into_iter().enumerate().filter_map(site).collect();
    Ok(Decision { sites, busiest_link_bytes: placement.busiest_link_bytes })
}

/// For each of a node's seats, picks the contributor that has the fewest seats so far, and among
/// those the one with the most bytes.
fn choose_ranks(
    seats: impl Iterator<Item = usize>,
    on_node: &BTreeMap<usize, Shares>,
) -> Vec<(usize, usize)> {
    let mut held = BTreeMap::<usize, usize>::new();
    let choose = |seat| {
        let merit = |(&rank, shares): (&usize, &Shares)| {
            Some((held.get(&rank).copied(), Reverse(*shares.get(&seat)?), rank))
        };
        let (_, _, rank) = on_node.iter().filter_map(merit).min()?;
        *held.entry(rank).or_default() += 1;
        Some((seat, rank))
    };
    seats.filter_map(choose).collect()
}
