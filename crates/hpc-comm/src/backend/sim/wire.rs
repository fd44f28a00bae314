//! What a simulated rank has in place of MPI.
#![allow(unsafe_code)]

use std::rc::Rc;

use super::rank::Rank;
use super::window::SimWindow;
use crate::backend::local::{Packet, Wire};
use crate::state::host::Simulator;
use crate::transport::window::RawWindow;

/// Under a cost model, a longer send ends only once it has been received.
const LONGEST_EAGER: usize = 64 << 10;

impl Wire for Rc<Rank> {
    fn post(&self, dest: usize, packet: Packet) {
        self.world.borrow_mut().post(self.rank, dest, packet);
    }

    fn collect(&self, packets: &mut Vec<Packet>) {
        std::mem::swap(&mut self.world.borrow_mut().arrived[self.rank], packets);
    }

    fn holds_send(&self, len: usize) -> bool {
        if self.is_timed { len > LONGEST_EAGER } else { self.coin() }
    }

    fn has_windows(&self) -> bool {
        self.has_windows
    }

    unsafe fn window(&self, addresses: &[usize], memory: *mut [u8]) -> Option<Box<dyn RawWindow>> {
        // SAFETY: the caller vouches for `memory`.
        Some(Box::new(unsafe { SimWindow::new(self, addresses, memory) }))
    }
}
