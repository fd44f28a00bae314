//! Values that are too deep or too large, and bytes that are not of the type that is read.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::{arrives, looped, refused, sent_as};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct List {
    value: u32,
    next: Option<Box<List>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Options(Option<Box<Options>>);

#[derive(Debug, Serialize, Deserialize)]
enum Chain {
    E,
    L(Box<Chain>),
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its reading is tested")]
enum Tree {
    Leaf(u8),
    Fork(Vec<Tree>),
}

/// Each level takes 32 KiB of stack or more while it is read.
#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "only its reading is tested")]
struct Heavy(Vec<Heavy>, #[serde(skip)] [[[u64; 32]; 32]; 4]);

/// A value without an end, which needs no memory.
struct Endless(u8);

impl Serialize for Endless {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            0 => to.serialize_some(self),
            1 => to.serialize_newtype_struct("Endless", self),
            2 => to.serialize_newtype_variant("Endless", 0, "More", self),
            3 => to.collect_map([(0, self)]),
            4 => to.collect_seq([self]),
            5 => to.collect_seq(0..usize::MAX),
            6 => to.collect_seq(std::iter::repeat(())),
            _ => to.collect_map((0..1_u64 << 50).map(|key| (key, ()))),
        }
    }
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<(), hpc_bufsys::Error> {
    looped(|buffer| Ok(_ = buffer.put_slice(bytes)), |message| message.deserialize::<T>().map(drop))
}

#[test]
fn a_long_list_arrives() {
    let link = |next, value| Some(Box::new(List { value, next }));
    arrives((0..1000).fold(None, link));
}

#[test]
fn a_value_without_an_end_is_not_packed() {
    (0..5).for_each(|kind| refused(sent_as::<()>(&Endless(kind)), "nested too deeply"));
    (5..8).for_each(|kind| refused(sent_as::<()>(&Endless(kind)), "no memory"));
    refused(sent_as::<()>(&[(); 1 << 50].as_slice()), "no memory");
}

#[test]
fn no_bytes_exhaust_the_stack() {
    const DEEP: &str = "nested too deeply";
    let (arrays, somes) = ([0x81].repeat(1 << 20), [0xc6].repeat(1 << 20));
    refused(read::<Value>(&arrays), DEEP);
    refused(read::<IgnoredAny>(&arrays), DEEP);
    refused(read::<Tree>(&arrays), DEEP);
    refused(read::<Heavy>(&arrays), DEEP);
    refused(read::<Value>(&[0xbf, 0x60].repeat(1 << 20)), DEEP);
    refused(read::<Chain>(&b"\xa1\x61L".repeat(1 << 20)), DEEP);
    // Neither an option nor a newtype takes a byte.
    refused(read::<Options>(&[1]), DEEP);
    assert!(read::<Options>(&somes).is_err() && read::<Value>(&somes).is_err());
}

#[test]
fn the_bound_on_untyped_levels_is_the_stated_one() {
    let nested = |levels| [[0x81].repeat(levels), vec![1]].concat();
    assert_eq!(read::<Tree>(&nested(256)), Ok(()));
    refused(read::<Tree>(&nested(257)), "or 256 that are flattened, untagged");
}

#[test]
fn lengths_that_lie_are_refused() {
    let huge = |head: u8| [head, 0x0f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xf6];
    refused(read::<Vec<()>>(&huge(0x9b)), "longer than the bytes");
    refused(read::<BTreeMap<(), ()>>(&huge(0xbb)), "longer than the bytes");
    refused(read::<String>(&huge(0x7b)), "end of input");
    refused(read::<Vec<u8>>(&huge(0x5b)), "end of input");
    refused(read::<u8>(&[1, 2, 3]), "2 bytes are left over");
}

#[test]
fn another_type_is_an_error() {
    refused(sent_as::<u8>(&300), "expected u8");
    refused(sent_as::<u32>(&-1), "expected u32");
    refused(sent_as::<i128>(&u128::MAX), "expected i128");
    refused(sent_as::<u64>(&1.0), "expected u64");
    refused(sent_as::<bool>(&1_u8), "expected a boolean");
    refused(sent_as::<String>(&vec![65_u8]), "expected a string");
    refused(sent_as::<Chain>(&0_u8), "expected enum Chain");
    refused(sent_as::<(Chain, Chain)>(&("L", "E")), "expected newtype variant");
    refused(sent_as::<([u8; 1], u8)>(&((1, 2), 3)), "more items than its type");
    refused(sent_as::<List>(&BTreeMap::from([(0, 1)])), "expected field identifier");
}

#[test]
fn an_error_that_the_type_ignores_shifts_no_value() {
    #[derive(Debug, PartialEq)]
    struct Lenient(Option<Vec<u8>>);

    impl<'de> Deserialize<'de> for Lenient {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            Ok(Self(Vec::deserialize(from).ok()))
        }
    }
    assert_eq!(sent_as(&("text", 1)), Ok((Lenient(None), 1)));
    assert!(sent_as::<(Lenient, u16)>(&([300, 400], 1)).is_err());
}

#[test]
fn damaged_values_never_cause_a_panic() {
    type Mixed = (BTreeMap<i128, Option<Option<f32>>>, Vec<Chain>, Value, Vec<u8>);
    let chains = vec![Chain::L(Box::new(Chain::E))];
    let value: Mixed = ([(i128::MIN, Some(None))].into(), chains, ["a", "b"].into(), vec![7; 3]);
    let whole = looped(
        |buffer| buffer.serialize(&value).map(drop),
        |message| message.get_slice::<u8>().map(<[u8]>::to_vec),
    );
    let whole = whole.unwrap();
    let pack = |buffer: &mut hpc_bufsys::SendBuffer<'_>| {
        for (at, byte) in (0..whole.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            buffer.put_slice(&[&whole[..at], &[byte], &whole[at + 1..]].concat());
        }
        Ok(())
    };
    let accepted = looped(pack, |message| {
        let mut accepted = 0;
        while !message.is_empty() {
            accepted += usize::from(message.clone().deserialize::<Mixed>().is_ok());
            message.get_slice::<u8>()?;
        }
        Ok(accepted)
    });
    assert!((whole.len()..256 * whole.len()).contains(&accepted.unwrap()));
}
