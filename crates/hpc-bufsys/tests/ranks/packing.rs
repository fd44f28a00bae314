//! Every kind of item, and every way of misreading one.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hpc_bufsys::ndarray::{Array3, Ix2, Ix3, IxDyn, s};
use hpc_bufsys::{BufferSystem, Error, Message, SendBuffer, Size};
use hpc_comm::testing::RankTest;
use hpc_comm::{Comm, rank_tests};
use serde::{Serialize, Serializer};

use crate::counting::usage;
use crate::{Outcome, check_next_round, ring, ring_peers};

pub fn tests() -> Vec<RankTest> {
    rank_tests![
        values_and_slices_come_back_aligned,
        iterators_of_any_length_become_slices,
        serde_values_come_back_owned_or_borrowed,
        strided_views_come_back_in_their_shape,
        reserved_space_is_filled_later,
        a_reservation_holds_for_one_message,
        an_item_that_fails_or_panics_leaves_no_trace,
        reads_past_the_end_are_errors,
        lengths_that_lie_allocate_nothing,
        random_bytes_never_cause_a_panic,
        type_checks_name_both_types,
    ]
}

/// Packs and unpacks around the ring, often enough to go by message and then through shm buffers.
fn round_trips(
    comm: &Comm,
    type_checks: &[bool],
    pack: impl Fn(&mut SendBuffer<'_>) -> Outcome,
    unpack: impl Fn(&mut Message<'_>) -> Outcome,
) -> Outcome {
    let mut buffers = BufferSystem::new(comm, ring_peers(comm))?;
    for &is_on in type_checks.iter().cycle().take(6) {
        buffers.check_types(is_on);
        pack(&mut buffers.to(ring(comm).0)?)?;
        let mut round = buffers.send_all()?;
        let mut message = round.recv()?.ok_or("no message")?;
        unpack(&mut message)?;
        assert!(message.is_empty());
        assert!(round.recv()?.is_none());
        comm.barrier()?;
    }
    check_next_round(comm, &mut buffers, 1)
}

const BOTH: &[bool] = &[false, true];

#[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

fn values_and_slices_come_back_aligned(comm: &Comm) -> Outcome {
    let lines = [Line([3; 64]), Line([4; 64])];
    let size = Size::new().value::<u8>().value::<f64>().slice::<Line>(2).value::<()>();
    let size = size.slice::<u8>(1).slice::<u128>(0).slice::<f32>(2);
    let pack = |buffer: &mut SendBuffer<'_>| {
        buffer.put(&1_u8).put(&2.5).put_slice(&lines).put(&());
        buffer.put_slice(&[5_u8]).put_slice::<u128>(&[]).put_slice(&[6.0_f32, 7.0]);
        assert_eq!(buffer.len(), size.bytes());
        Ok(())
    };
    round_trips(comm, BOTH, pack, |message| {
        assert_eq!(message.len(), size.bytes());
        assert_eq!((message.get()?, message.get()?), (1_u8, 2.5));
        let borrowed = message.get_slice::<Line>()?;
        message.get::<()>()?;
        assert_eq!(message.get_slice::<u8>()?, [5]);
        assert!(message.get_slice::<u128>()?.is_empty());
        assert_eq!(message.get_slice::<f32>()?, [6.0, 7.0]);
        assert!(borrowed == lines && borrowed.as_ptr().addr().is_multiple_of(64));
        Ok(())
    })
}

fn iterators_of_any_length_become_slices(comm: &Comm) -> Outcome {
    let triples = |len: u16| (0..len).map(|at| [at; 3]);
    let pack = |buffer: &mut SendBuffer<'_>| {
        for len in (0..30).chain([5000]) {
            buffer.put_iter(triples(len).filter(|_| true)).put_iter(triples(len));
        }
        Ok(())
    };
    round_trips(comm, BOTH, pack, |message| {
        for len in (0..30).chain([5000]).flat_map(|len| [len; 2]) {
            assert!(triples(len).eq(message.get_slice::<[u16; 3]>()?.iter().copied()));
        }
        Ok(())
    })
}

fn serde_values_come_back_owned_or_borrowed(comm: &Comm) -> Outcome {
    let map = BTreeMap::from_iter((0..500).map(|key| (key, Some(format!("value {key}")))));
    let pack = |buffer: &mut SendBuffer<'_>| {
        buffer.serialize(&vec!["any", "value"])?.serialize(&map)?.serialize("in place")?;
        Ok(())
    };
    round_trips(comm, BOTH, pack, |message| {
        assert_eq!(message.deserialize::<Vec<String>>()?, ["any", "value"]);
        assert_eq!(message.deserialize::<BTreeMap<i32, Option<String>>>()?, map);
        assert_eq!(message.deserialize::<&str>()?, "in place");
        Ok(())
    })
}

fn strided_views_come_back_in_their_shape(comm: &Comm) -> Outcome {
    let array = Array3::from_shape_fn((9, 8, 7), |(i, j, k)| (100 * i + 10 * j + k) as f64);
    let views = [
        array.view(),
        array.slice(s![.., .., 6..]),
        array.slice(s![1..;3, ..;-1, 2..5]),
        array.slice(s![.., 4..4, ..]),
        array.t(),
    ];
    let pack = |buffer: &mut SendBuffer<'_>| {
        for view in views {
            buffer.put_array(view);
        }
        Ok(())
    };
    round_trips(comm, BOTH, pack, |message| {
        let error = message.get_array::<f64, Ix2>().unwrap_err().to_string();
        assert!(error.contains("it has 3 axes, not 2"), "{error}");
        for view in views {
            assert_eq!(message.clone().get_array::<f64, IxDyn>()?, view.into_dyn());
            assert_eq!(message.get_array::<f64, Ix3>()?, view);
        }
        Ok(())
    })
}

fn reserved_space_is_filled_later(comm: &Comm) -> Outcome {
    let pack = |buffer: &mut SendBuffer<'_>| {
        let (count, halves) = (buffer.reserve::<u32>(), buffer.reserve_slice::<f64>(3));
        let _unfilled = buffer.reserve::<u64>();
        // The message moves as it grows.
        buffer.put_slice(&[9_u8; 10_000]).fill(&count, &77)?;
        buffer.reserved_mut(&halves)?[..2].copy_from_slice(&[0.5, 1.5]);
        Ok(())
    };
    round_trips(comm, BOTH, pack, |message| {
        assert_eq!(message.get::<u32>()?, 77);
        assert_eq!(message.get_slice::<f64>()?, [0.5, 1.5, 0.0]);
        assert_eq!(message.get::<u64>()?, 0);
        assert_eq!(message.get_slice::<u8>()?, [9; 10_000]);
        Ok(())
    })
}

fn a_reservation_holds_for_one_message(comm: &Comm) -> Outcome {
    let next = ring(comm).0;
    let mut first = BufferSystem::new(comm, ring_peers(comm))?;
    let mut second = BufferSystem::new(comm, ring_peers(comm))?;
    let (place, _) = (first.to(next)?.reserve::<u8>(), second.to(next)?.reserve::<u8>());
    assert_eq!(second.to(next)?.fill(&place, &1), Err(Error::ForeignReservation));
    first.to(next)?.fill(&place, &1)?;
    first.send_all()?.finish()?;
    assert_eq!(first.to(next)?.put(&0_u8).fill(&place, &1), Err(Error::ForeignReservation));
    Ok(())
}

struct Unserializable;

impl Serialize for Unserializable {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("never"))
    }
}

fn an_item_that_fails_or_panics_leaves_no_trace(comm: &Comm) -> Outcome {
    let pack = |buffer: &mut SendBuffer<'_>| {
        let error = buffer.put(&1_u8).serialize(&("some", Unserializable)).unwrap_err();
        assert!(error.to_string().contains("Unserializable"), "{error}");
        let values = (0..).map(|at| if at < 5000 { at } else { resume_unwind(Box::new(())) });
        let fails = || _ = buffer.put_iter::<u32>(values.filter(|_| true));
        assert!(catch_unwind(AssertUnwindSafe(fails)).is_err());
        buffer.put(&2_u8);
        Ok(())
    };
    round_trips(comm, BOTH, pack, |message| {
        assert_eq!((message.get()?, message.get()?), (1_u8, 2_u8));
        Ok(())
    })
}

fn reads_past_the_end_are_errors(comm: &Comm) -> Outcome {
    let pack = |buffer: &mut SendBuffer<'_>| Ok(_ = buffer.put(&3_u64));
    round_trips(comm, &[false], pack, |message| {
        let (error, source) = (message.get::<u128>().unwrap_err(), message.source());
        let expected = "has 8 bytes left, but a value of type u128 needs 16";
        assert_eq!(error.to_string(), format!("the message from rank {source} {expected}"));
        assert_eq!(message.get::<u64>()?, 3);
        assert!(matches!(message.get_slice::<u8>(), Err(Error::TooShort { left: 0, .. })));
        Ok(())
    })
}

fn lengths_that_lie_allocate_nothing(comm: &Comm) -> Outcome {
    let array_of_2_to_the_60 = [0x9b_u8, 0x10, 0, 0, 0, 0, 0, 0, 0];
    let pack = |buffer: &mut SendBuffer<'_>| {
        buffer.put(&(1_u64 << 60)).put(&u64::MAX).put_slice(&array_of_2_to_the_60);
        buffer.put_slice(&[1_u64 << 60, 1 << 60]).put_slice(&[1.0]);
        Ok(())
    };
    round_trips(comm, &[false], pack, |message| {
        let before = usage().live;
        for _ in 0..2 {
            assert!(matches!(message.get_slice::<u128>(), Err(Error::TooShort { .. })));
            assert!(matches!(message.deserialize::<Vec<u8>>(), Err(Error::TooShort { .. })));
            assert!(matches!(message.get_array::<u8, IxDyn>(), Err(Error::TooShort { .. })));
            message.get::<u64>()?;
        }
        assert!(matches!(message.deserialize::<Vec<u64>>(), Err(Error::Malformed { .. })));
        assert!(matches!(message.deserialize::<String>(), Err(Error::Malformed { .. })));
        assert!(matches!(message.deserialize::<u8>(), Err(Error::Malformed { .. })));
        message.get_slice::<u8>()?;
        assert!(matches!(message.get_array::<f64, Ix2>(), Err(Error::Malformed { .. })));
        assert!(usage().peak - before < 10_000);
        Ok(_ = (message.get_slice::<u64>()?, message.get_slice::<f64>()?))
    })
}

fn random_bytes_never_cause_a_panic(comm: &Comm) -> Outcome {
    let pack = |buffer: &mut SendBuffer<'_>| {
        // Mostly zeros, so that many lengths are plausible.
        let mut random = fastrand::Rng::with_seed(comm.rank() as u64);
        let mut byte = || if random.u8(..6) == 0 { random.u8(..) >> random.u8(..8) } else { 0 };
        Ok((0..500).for_each(|_| _ = buffer.put(&byte())))
    };
    round_trips(comm, &[false], pack, |message| {
        let mut reads = [0; 2];
        while !message.is_empty() {
            let outcomes = [
                message.clone().get_slice::<Line>().is_ok(),
                message.clone().get_slice::<[u16; 3]>().is_ok(),
                message.clone().get_array::<u8, IxDyn>().is_ok(),
                message.clone().deserialize::<Vec<Option<String>>>().is_ok(),
            ];
            outcomes.iter().for_each(|&is_ok| reads[usize::from(is_ok)] += 1);
            message.get::<u8>()?;
        }
        assert!(!reads.contains(&0), "{reads:?}");
        Ok(())
    })
}

fn type_checks_name_both_types(comm: &Comm) -> Outcome {
    let pack = |buffer: &mut SendBuffer<'_>| {
        Ok(_ = buffer.put(&1_u64).put_slice(&[2.0_f32]).serialize(&3_u8)?)
    };
    let names = |error: Error| match error {
        Error::WrongType { packed, unpacked, .. } => format!("{packed} as {unpacked}"),
        other => other.to_string(),
    };
    round_trips(comm, &[true], pack, |message| {
        let error = message.get::<f64>().unwrap_err();
        assert_eq!(names(error), "a value of type u64 as a value of type f64");
        assert_eq!(message.get::<u64>()?, 1);
        let error = message.get::<f32>().unwrap_err();
        assert_eq!(names(error), "a slice of f32 as a value of type f32");
        assert_eq!(message.get_slice::<f32>()?, [2.0]);
        let error = message.deserialize::<i8>().unwrap_err();
        assert_eq!(names(error), "a serde value of type u8 as a serde value of type i8");
        assert_eq!(message.deserialize::<u8>()?, 3);
        assert!(matches!(message.get::<u8>(), Err(Error::TooShort { .. })));
        Ok(())
    })
}
