//! Values without attributes, most of which JSON cannot carry.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::CString;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{arrives, looped, sent_as};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Wrapper(Option<Marker>);

#[test]
fn no_some_is_lost() {
    arrives([None, Some(None), Some(Some(None)), Some(Some(Some(0_u8)))]);
    arrives(([None, Some(())], [None, Some(Marker)], [Ok(None::<u8>), Err(Some(()))]));
    arrives([None, Some(Wrapper(None)), Some(Wrapper(Some(Marker)))]);
    arrives([None, Some(serde_json::Value::Null)]);
    arrives(BTreeMap::from([(None, ()), (Some(None::<u8>), ())]));
}

#[test]
fn integers_of_every_length_arrive() {
    let around = |bits: u32| [-2, -1, 0, 1].map(|step| (1_u128 << bits).wrapping_add_signed(step));
    let unsigned = Vec::from_iter((0..128).flat_map(around));
    let signed = Vec::from_iter(unsigned.iter().flat_map(|&bits| [bits as i128, !bits as i128]));
    arrives(Vec::from_iter(signed.iter().map(|&n| (n as i8, n as i32, n as i64, n as u64))));
    arrives((unsigned, signed));
}

#[test]
fn floats_keep_their_bits() {
    let doubles = [1 << 63, 1, 0x7ff0_0000_0000_0001, 0xfff8_0000_dead_beef, 0x7ff << 52];
    let singles = [1 << 31, 1, 0x7f80_0001, 0xffc0_beef, 0xff << 23];
    let floats = (doubles.map(f64::from_bits), singles.map(f32::from_bits));
    let arrived: ([f64; 5], [f32; 5]) = sent_as(&floats).unwrap();
    assert_eq!((arrived.0.map(f64::to_bits), arrived.1.map(f32::to_bits)), (doubles, singles));
}

#[test]
fn strings_and_bytes_can_be_borrowed_one_value_after_another() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Borrowed<'a> {
        text: &'a str,
        bytes: &'a [u8],
        none: &'a [u8],
    }
    let value = Borrowed { text: "é", bytes: &[0, 24, 255], none: &[] };
    let unpacked = looped(
        |buffer| buffer.serialize(&value)?.put(&7_u8).serialize(&vec![1_u8, 200]).map(drop),
        |message| {
            assert_eq!(message.deserialize::<Borrowed<'_>>()?, value);
            assert_eq!((message.get::<u8>()?, message.deserialize::<&[u8]>()?), (7, &[1, 200][..]));
            Ok(message.len())
        },
    );
    assert_eq!(unpacked, Ok(0));
    arrives((CString::from(c"bytes"), VecDeque::from([1_u8, 255]), [200_u8; 3], vec![(); 100]));
}

proptest! {
    #![proptest_config(crate::seeded(30))]

    #[test]
    fn maps_take_any_key(
        pairs in any::<BTreeMap<(i128, char), Option<Option<bool>>>>(),
        lists in any::<BTreeMap<Vec<u8>, Result<u128, String>>>(),
    ) {
        arrives((pairs, lists));
    }
}
