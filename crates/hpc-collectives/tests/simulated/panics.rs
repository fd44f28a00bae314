//! The program's own code panics on one rank, which catches the panic and goes on.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hpc_collectives::{Collectives, Error};
use hpc_comm::{Comm, Sim};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

fn panic_if(condition: bool) {
    if condition {
        resume_unwind(Box::new("ours"));
    }
}

/// A number that panics at the step which it names.
#[derive(Debug, PartialEq)]
struct Touchy(u8);

const WRITING: u8 = 1;
const READING: u8 = 2;
const DROPPING: u8 = 3;

impl Serialize for Touchy {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        panic_if(self.0 == WRITING);
        to.serialize_u8(self.0)
    }
}

impl<'de> Deserialize<'de> for Touchy {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        u8::deserialize(from).inspect(|&step| panic_if(step == READING)).map(Self)
    }
}

impl Drop for Touchy {
    fn drop(&mut self) {
        panic_if(self.0 == DROPPING);
    }
}

impl AsRef<[u8]> for Touchy {
    fn as_ref(&self) -> &[u8] {
        panic_if(self.0 == WRITING);
        std::slice::from_ref(&self.0)
    }
}

#[test]
fn a_panic_between_the_steps_of_a_call_fails_it_on_all_ranks() {
    type Call = fn(&Comm, Touchy) -> Result<(), Error>;
    let cases: [(u8, Call); 8] = [
        (WRITING, |comm, value| comm.allgather_values(&value).map(drop)),
        (WRITING, |comm, value| comm.broadcast_value(Some(value), 1).map(drop)),
        (DROPPING, |comm, value| comm.broadcast_value(Some(value), 0).map(drop)),
        (DROPPING, |comm, value| comm.broadcast_value(Some(value), 1).map(drop)),
        (READING, |comm, value| comm.gather_values(&value, 1).map(drop)),
        (WRITING, |comm, value| comm.alltoall_sparse([(0, value)]).map(drop)),
        (WRITING, |comm, value| comm.alltoallv(&[&value; 3]).map(drop)),
        (WRITING, |comm, value| comm.scatterv(&[&value; 3], 1).map(drop)),
    ];
    for (step, call) in cases {
        let job = Sim::new(3).ranks_per_node(2).run(|comm| {
            let value = Touchy(if comm.rank() == 1 { step } else { 0 });
            match catch_unwind(AssertUnwindSafe(|| call(comm, value))) {
                Ok(outcome) => {
                    let message = outcome.unwrap_err().to_string();
                    assert!(message.contains("rank 1 failed: the program's own"), "{message}");
                }
                Err(panic) => assert_eq!((comm.rank(), panic.downcast_ref()), (1, Some(&"ours"))),
            }
            Ok(comm.allgather_values(&Touchy(10 + comm.rank() as u8))?)
        });
        assert!(job.unwrap().iter().all(|values| *values == [10, 11, 12].map(Touchy)));
    }
}

#[test]
fn a_panic_in_deserialize_leaves_no_values() {
    let job = Sim::new(3).run(|comm| {
        let (value, mut into) = (Touchy(comm.rank() as u8 / 2 * READING), vec![Touchy(0)]);
        let call = AssertUnwindSafe(|| comm.allgather_values_into(&value, &mut into));
        Ok((catch_unwind(call).is_err(), into.len()))
    });
    assert_eq!(job.unwrap(), [(true, 0); 3]);
}

#[test]
fn a_panic_in_the_middle_of_requests_and_replies_ends_the_job() {
    for place in 0..3 {
        let job = Sim::new(2).run(|comm| {
            let at = |here| panic_if(here == place && comm.rank() == 1);
            let ask = |at: &dyn Fn(u8)| {
                let requests = (0..50_u8).map(|n| (1 - comm.rank(), n)).inspect(|_| at(0));
                comm.request_reply(requests, 200, |_, &n| (at(1), n).1, |_, _| at(2))
            };
            if catch_unwind(AssertUnwindSafe(|| ask(&at))).is_err() {
                ask(&|_| {})?;
            }
            Ok(())
        });
        let report = job.unwrap_err().to_string();
        assert!(report.contains("rank 1 failed: it panicked during request_reply"), "{report}");
    }
}

#[test]
fn a_caught_panic_of_a_sort_s_key_on_a_peer_s_item_still_ends_the_job() {
    let job = hpc_comm::Sim::new(2).run(|comm| {
        let (mut items, known) = ([comm.rank(); 3], vec![0; comm.rank() + 1]);
        let sort = || comm.sort_by_key(&mut items, |&item| known[item]);
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(sort));
        Ok(comm.barrier()?)
    });
    assert!(job.unwrap_err().to_string().contains("rank 0 failed: it panicked during sort_by_key"));
}
