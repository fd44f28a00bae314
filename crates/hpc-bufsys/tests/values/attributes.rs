//! Serde's attributes, against JSON's round trip.

use std::collections::BTreeMap;
use std::net::IpAddr;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::{arrives, refused, sent_as};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Wall {
    Slip,
    #[serde(skip)]
    Callback,
    NoSlip,
    #[serde(rename(serialize = "in"), alias = "in")]
    Inflow(u8, i64),
    Moving {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        speed: Option<f32>,
        name: char,
    },
    #[serde(untagged)]
    Numbered(u16),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Nothing,
    Number(i32),
    Address(IpAddr),
    Text(String),
    Bytes(Vec<u8>),
    Point { x: f64, wall: Wall },
    List(Vec<Untagged>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Internal {
    AtRest,
    Host {
        address: IpAddr,
        marker: Marker,
    },
    Boxed(Point),
    #[serde(skip_deserializing)]
    Newer,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t", content = "c")]
enum Adjacent {
    Empty,
    One(Option<u8>),
    Two(bool, Wall),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Point {
    x: u8,
    y: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
struct Metres {
    value: i16,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u8, u8)", into = "(u8, u8)")]
struct Packed(u16);

impl From<(u8, u8)> for Packed {
    fn from((high, low): (u8, u8)) -> Self {
        Self(u16::from_be_bytes([high, low]))
    }
}

impl From<Packed> for (u8, u8) {
    fn from(Packed(bits): Packed) -> Self {
        bits.to_be_bytes().into()
    }
}

mod as_text {
    use super::*;

    pub fn serialize<S: Serializer>(value: &u128, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u128, D::Error> {
        <&str>::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    #[serde(skip)]
    cache: u8,
    #[serde(default, skip_serializing)]
    never_sent: u8,
    #[serde(skip_deserializing)]
    never_read: Vec<Wall>,
    #[serde(with = "as_text")]
    big_number: u128,
    length: Metres,
    packed: Packed,
    untagged: Untagged,
    internal: Internal,
    adjacent: Adjacent,
    json: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Flat<T, R = BTreeMap<String, Wall>> {
    #[serde(flatten)]
    inner: T,
    #[serde(flatten)]
    rest: R,
}

/// JSON's text carries these exactly.
fn float() -> impl Strategy<Value = f32> {
    any::<i16>().prop_map(|eighths| f32::from(eighths) / 8.0)
}

fn wall() -> impl Strategy<Value = Wall> {
    prop_oneof![
        Just(Wall::Slip),
        Just(Wall::NoSlip),
        any::<(u8, i64)>().prop_map(|(a, b)| Wall::Inflow(a, b)),
        (prop::option::of(float()), any::<char>())
            .prop_map(|(speed, name)| Wall::Moving { speed, name }),
        any::<u16>().prop_map(Wall::Numbered),
    ]
}

fn untagged() -> impl Strategy<Value = Untagged> {
    let leaf = prop_oneof![
        Just(Untagged::Nothing),
        any::<i32>().prop_map(Untagged::Number),
        any::<IpAddr>().prop_map(Untagged::Address),
        "[a-z]{0,3}".prop_map(Untagged::Text),
        vec(0..128_u8, 0..5).prop_map(Untagged::Bytes),
        (float(), wall()).prop_map(|(x, wall)| Untagged::Point { x: x.into(), wall }),
    ];
    leaf.prop_recursive(3, 8, 3, |inner| vec(inner, 0..3).prop_map(Untagged::List))
}

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        float().prop_map(Value::from),
        ".{0,4}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let object = btree_map("[a-c]", inner.clone(), 0..3).prop_map(Value::from_iter);
        prop_oneof![vec(inner, 0..3).prop_map(Value::from), object]
    })
}

prop_compose! {
    fn fields()(
        (cache, big_number, value, bits) in any::<(u8, u128, i16, u16)>(),
        never_read in vec(wall(), 0..3),
        untagged in untagged(),
        internal in prop_oneof![
            Just(Internal::AtRest),
            Just(Internal::Newer),
            any::<IpAddr>().prop_map(|address| Internal::Host { address, marker: Marker }),
            any::<(u8, u8)>().prop_map(|(x, y)| Internal::Boxed(Point { x, y })),
        ],
        adjacent in prop_oneof![
            Just(Adjacent::Empty),
            any::<Option<u8>>().prop_map(Adjacent::One),
            (any::<bool>(), wall()).prop_map(|(a, b)| Adjacent::Two(a, b)),
        ],
        json in json(),
    ) -> Fields {
        let (length, packed, never_sent) = (Metres { value }, Packed(bits), cache);
        Fields {
            cache, never_sent, never_read, big_number, length, packed, untagged, internal, adjacent, json
        }
    }
}

#[track_caller]
fn is_as_in_json<T>(value: T)
where
    T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug + Send + Sync,
{
    let expected: T = serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap();
    assert_eq!(sent_as::<T>(&value).unwrap(), expected);
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn attributes_give_what_they_give_in_json(
        fields in fields(),
        rest in btree_map("[0-9]", wall(), 0..3),
    ) {
        is_as_in_json(fields.clone());
        is_as_in_json(Flat { inner: Fields { never_read: Vec::new(), ..fields }, rest: Marker });
        is_as_in_json(Flat { inner: Point { x: 1, y: 2 }, rest });
    }
}

#[test]
fn a_skipped_variant_shifts_no_other() {
    arrives(Wall::NoSlip);
    refused(sent_as::<Wall>(&Wall::Callback), "Wall::Callback cannot be serialized");
}

#[test]
fn integer_keys_survive_where_serde_keeps_values_for_later() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Point(Point),
        Wall(Wall),
        Table(BTreeMap<u8, u8>),
    }
    let table = BTreeMap::from([(0, 5), (1, 6)]);
    arrives(Either::Table(table.clone()));
    arrives(Flat { inner: Point { x: 1, y: 2 }, rest: table });
}

/// Serde cannot keep 128 bits for later, in any format.
#[test]
fn wide_integers_that_are_flattened_are_an_error_as_in_json() {
    for wide in [1, u128::MAX] {
        let flat = Flat { inner: BTreeMap::from([("wide".to_owned(), wide)]), rest: Marker };
        let text = serde_json::to_string(&flat).unwrap();
        assert!(serde_json::from_str::<Flat<BTreeMap<String, u128>, Marker>>(&text).is_err());
        refused(sent_as::<Flat<BTreeMap<String, u128>, Marker>>(&flat), "u128");
    }
}

#[test]
fn flattened_options_arrive_as_in_json() {
    let values = [("a", None), ("b", Some(None)), ("c", Some(Some(7_u8)))];
    let inner = BTreeMap::from(values.map(|(key, value)| (key.to_owned(), value)));
    let flat = Flat { inner, rest: Marker };
    let by_json = serde_json::from_str(&serde_json::to_string(&flat).unwrap()).unwrap();
    assert_eq!(sent_as::<Flat<BTreeMap<String, Option<Option<u8>>>, Marker>>(&flat), Ok(by_json));
}

#[test]
fn a_null_field_can_be_told_from_a_missing_one() {
    fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<u8>>, D::Error> {
        Option::deserialize(from).map(Some)
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Patch {
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        limit: Option<Option<u8>>,
    }
    for limit in [None, Some(None), Some(Some(3))] {
        arrives(Patch { limit });
        arrives(Flat { inner: Patch { limit }, rest: Marker });
        arrives(Flat { inner: Some(Patch { limit }), rest: Marker });
    }
}

#[test]
fn a_struct_may_miscount_its_fields_as_in_json() {
    struct Miscounted;

    impl Serialize for Miscounted {
        fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            let mut point = to.serialize_struct("Point", 1)?;
            point.serialize_field("x", &1)?;
            point.serialize_field("y", &2)?;
            point.end()
        }
    }
    assert_eq!(sent_as(&(Miscounted, 3)), Ok((Point { x: 1, y: 2 }, 3)));
}
