//! The exchange in plain MPI: sizes known, nothing packed, receives posted first.
#![allow(unsafe_code)]

use std::ffi::c_int;

use hpc_benches::mpi_sys::*;

pub struct Exchange {
    neighbours: Vec<c_int>,
    incoming: Vec<Vec<u64>>,
    /// The receives, and then the sends.
    requests: Vec<MPI_Request>,
    persistent: Vec<MPI_Request>,
}

impl Exchange {
    /// `words` must stay where they are, and be those of every [`Exchange::run`].
    pub fn new(neighbours: &[usize], words: &[u64]) -> Self {
        let neighbours = Vec::from_iter(neighbours.iter().map(|&rank| rank as c_int));
        let mut incoming = vec![vec![0; words.len()]; neighbours.len()];
        // SAFETY: the statics are constants, and the buffers outlive the requests.
        unsafe {
            let (len, word, world) = (words.len() as c_int, RSMPI_UINT64_T, RSMPI_COMM_WORLD);
            let requests = vec![RSMPI_REQUEST_NULL; 2 * neighbours.len()];
            let mut persistent = requests.clone();
            let (receives, sends) = persistent.split_at_mut(neighbours.len());
            for (index, &rank) in neighbours.iter().enumerate() {
                MPI_Recv_init(
                    incoming[index].as_mut_ptr().cast(),
                    len,
                    word,
                    rank,
                    0,
                    world,
                    &mut receives[index],
                );
                MPI_Send_init(words.as_ptr().cast(), len, word, rank, 0, world, &mut sends[index]);
            }
            Self { neighbours, incoming, requests, persistent }
        }
    }

    /// Sends `words` to each neighbour, and returns the sum of theirs.
    pub fn run(&mut self, words: &[u64], is_persistent: bool) -> u64 {
        let (len, count, mut total) = (words.len() as c_int, self.neighbours.len(), 0);
        let requests = if is_persistent { &mut self.persistent } else { &mut self.requests };
        // SAFETY: every buffer holds `len` words, and is left alone until its request has ended.
        unsafe {
            let (word, world) = (RSMPI_UINT64_T, RSMPI_COMM_WORLD);
            if is_persistent {
                MPI_Startall(2 * count as c_int, requests.as_mut_ptr());
            } else {
                for (index, &rank) in self.neighbours.iter().enumerate() {
                    MPI_Irecv(
                        self.incoming[index].as_mut_ptr().cast(),
                        len,
                        word,
                        rank,
                        0,
                        world,
                        &mut requests[index],
                    );
                }
                for (index, &rank) in self.neighbours.iter().enumerate() {
                    MPI_Isend(
                        words.as_ptr().cast(),
                        len,
                        word,
                        rank,
                        0,
                        world,
                        &mut requests[count + index],
                    );
                }
            }
            for _ in 0..count {
                let mut index = 0;
                MPI_Waitany(count as c_int, requests.as_mut_ptr(), &mut index, RSMPI_STATUS_IGNORE);
                total += crate::sum(&self.incoming[index as usize]);
            }
            MPI_Waitall(count as c_int, requests[count..].as_mut_ptr(), RSMPI_STATUSES_IGNORE);
        }
        total
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        // SAFETY: the requests are ours, and none is active.
        self.persistent.iter_mut().for_each(|request| _ = unsafe { MPI_Request_free(request) });
    }
}
