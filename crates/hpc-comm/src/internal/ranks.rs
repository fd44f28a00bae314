//! How the ranks of a `Comm` are laid out.
//!
//! A *shm group* is a group of ranks that share memory. It is a whole node, unless `HPC_SHM=off` is
//! set or a rank cannot attach; that rank is then a group of its own.

pub use crate::base::even::{even_part_of, even_start};
pub use crate::base::group::Partition;
pub use crate::base::ranks::Members;
pub use crate::base::table::Table;
pub use crate::collective::tables::shares_tables;
use crate::comm::handle::Comm;
pub use crate::net::barrier::distances;
pub use crate::state::report::name_ranks;

/// The groups of ranks that share memory.
#[inline]
pub fn shm_groups(comm: &Comm) -> &Partition {
    comm.shm_groups()
}

/// Whether some shm group is so large that a rank should not read every member's part.
#[inline]
pub fn has_tree(comm: &Comm) -> bool {
    comm.shm_groups().largest() > crate::shm::allgather::MOST_WITHOUT_TREE
}

/// The groups of ranks on one host.
#[inline]
pub fn nodes(comm: &Comm) -> &Partition {
    &comm.group().nodes
}

/// Whether two `Comm`s have the same ranks, in the same order.
pub fn has_same_ranks(a: &Comm, b: &Comm) -> bool {
    let (ours, theirs) = (a.group(), b.group());
    std::rc::Rc::ptr_eq(a.endpoint(), b.endpoint())
        && (std::rc::Rc::ptr_eq(ours, theirs)
            || (a.size() == b.size()
                && (0..a.size()).all(|r| ours.address(r) == theirs.address(r))))
}
