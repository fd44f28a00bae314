//! What several scenarios do.

use hpc_comm::internal::collective::Signature;
use hpc_comm::internal::window::ByteWindow;
use hpc_comm::{Comm, Error};

pub fn window(comm: &Comm, len: usize) -> Result<ByteWindow, Error> {
    ByteWindow::new(comm, &Signature::new("a test window"), len, None, None, |_, _, _| {})
}

/// The positive sign that all ranks have come this far.
pub fn sign_off(comm: &Comm) -> Result<(), hpc_comm::BoxError> {
    comm.barrier()?;
    if comm.rank() == 0 {
        println!("{}", test_launch::SIGN_OFF);
    }
    Ok(())
}
