//! What the strategies need to know of a network.

use serde::{Deserialize, Serialize};

pub(super) const USUAL_LATENCY: f64 = 1e-6;
pub(super) const USUAL_BANDWIDTH: f64 = 12.5e9;

/// A machine on which ranks run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Host {
    /// Its number in the plan's `Comm`, as [`Comm::node`](hpc_comm::Comm::node) gives it.
    pub index: usize,
    /// Its host name.
    pub name: String,
}

impl Host {
    /// The host that a `Comm` numbers `index`.
    pub fn new(index: usize, name: impl Into<String>) -> Self {
        Self { index, name: name.into() }
    }
}

/// A network of nodes and storage. [`Graph`](super::Graph) describes any; implement this where
/// routes follow a rule of their own.
///
/// The implementation chooses the numbers of nodes and links. Each direction of a cable is a link.
pub trait Topology {
    /// The node that `host` is, or `None` if it is not in the network.
    fn node(&self, host: &Host) -> Option<usize>;

    /// Appends the links that data crosses between two nodes: none if they are the same.
    fn route(&self, from: usize, to: usize, links: &mut Vec<usize>);

    /// Appends the links that data crosses from a node to its storage.
    fn route_to_storage(&self, from: usize, links: &mut Vec<usize>);

    /// The number of links in [`route`](Self::route).
    fn distance(&self, from: usize, to: usize) -> usize {
        let mut links = Vec::new();
        self.route(from, to, &mut links);
        links.len()
    }

    /// The number of links in [`route_to_storage`](Self::route_to_storage).
    fn distance_to_storage(&self, from: usize) -> usize {
        let mut links = Vec::new();
        self.route_to_storage(from, &mut links);
        links.len()
    }

    /// The seconds that one hop takes. The default is a microsecond.
    fn latency(&self) -> f64 {
        USUAL_LATENCY
    }

    /// The bytes that a link carries in a second. The default is 100 Gbit/s.
    fn bandwidth(&self) -> f64 {
        USUAL_BANDWIDTH
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<T: Topology + ?Sized> Topology for $pointer {
            fn node(&self, host: &Host) -> Option<usize> {
                T::node(self, host)
            }

            fn route(&self, from: usize, to: usize, links: &mut Vec<usize>) {
                T::route(self, from, to, links);
            }

            fn route_to_storage(&self, from: usize, links: &mut Vec<usize>) {
                T::route_to_storage(self, from, links);
            }

            fn distance(&self, from: usize, to: usize) -> usize {
                T::distance(self, from, to)
            }

            fn distance_to_storage(&self, from: usize) -> usize {
                T::distance_to_storage(self, from)
            }

            fn latency(&self) -> f64 {
                T::latency(self)
            }

            fn bandwidth(&self) -> f64 {
                T::bandwidth(self)
            }
        }
    )*};
}
forward!(&T, Box<T>, std::rc::Rc<T>, std::sync::Arc<T>);

#[cfg(test)]
mod tests {
    use super::*;

    /// Each answer differs from the trait's default.
    struct Odd;

    impl Topology for Odd {
        fn node(&self, host: &Host) -> Option<usize> {
            Some(host.index + 1)
        }

        fn route(&self, from: usize, to: usize, links: &mut Vec<usize>) {
            links.extend([from, to]);
        }

        fn route_to_storage(&self, from: usize, links: &mut Vec<usize>) {
            links.push(from);
        }

        fn distance(&self, from: usize, to: usize) -> usize {
            10 * from + to
        }

        fn distance_to_storage(&self, from: usize) -> usize {
            10 * from
        }

        fn latency(&self) -> f64 {
            0.5
        }

        fn bandwidth(&self) -> f64 {
            2.0
        }
    }

    fn check(topology: impl Topology) {
        let mut links = Vec::new();
        topology.route(1, 2, &mut links);
        topology.route_to_storage(3, &mut links);
        assert_eq!((topology.node(&Host::new(4, "n4")), links), (Some(5), vec![1, 2, 3]));
        assert_eq!([topology.distance(6, 7), topology.distance_to_storage(8)], [67, 80]);
        assert_eq!([topology.latency(), topology.bandwidth()], [0.5, 2.0]);
    }

    #[test]
    fn a_pointer_answers_as_its_topology_does() {
        check(&Odd as &dyn Topology);
        check(Box::new(Odd));
        check(std::rc::Rc::new(Odd));
        check(std::sync::Arc::new(Odd));
    }
}
