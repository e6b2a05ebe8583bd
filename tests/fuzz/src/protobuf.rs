//! Changes to one field of a protobuf message, with no knowledge of its schema.

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};

use crate::{integer, scrambled};

#[derive(Clone)]
enum Value {
    Integer(u64),
    Float([u8; 4]),
    /// Text, data or a message.
    Bytes(Vec<u8>),
}

/// A field's key, which holds its number and its kind, and its value.
type Field = (u64, Value);

/// `None` unless the bytes are a message with a field.
fn decode(mut bytes: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes).ok()?;
        let value = match key & 7 {
            0 => Value::Integer(decode_varint(&mut bytes).ok()?),
            2 => {
                let length = decode_varint(&mut bytes).ok()? as usize;
                Value::Bytes(bytes.split_off(..length)?.to_vec())
            }
            5 => Value::Float(bytes.split_off(..4)?.try_into().ok()?),
            _ => return None,
        };
        fields.push((Some(key).filter(|&key| key >= 8)?, value));
    }
    Some(fields).filter(|fields| !fields.is_empty())
}

fn encode(fields: &[Field]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (key, value) in fields {
        encode_varint(*key, &mut bytes);
        match value {
            Value::Integer(integer) => encode_varint(*integer, &mut bytes),
            Value::Float(float) => bytes.extend(float),
            Value::Bytes(inner) => {
                encode_varint(inner.len() as u64, &mut bytes);
                bytes.extend(inner);
            }
        }
    }
    bytes
}

/// The position of a field. Long ones, which hold most of the others, are likelier.
fn pick(fields: &[Field], rng: &mut Rng) -> usize {
    let weight = |(_, value): &Field| if let Value::Bytes(bytes) = value { 4 + bytes.len() } else { 4 };
    let mut left = rng.usize(..fields.iter().map(weight).sum::<usize>());
    let passed = fields.iter().map_while(|field| left.checked_sub(weight(field)).map(|rest| left = rest));
    passed.count()
}

/// The message with one field, at any depth, changed, repeated or removed.
pub fn mutated(message: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut fields = decode(message)?;
    let at = pick(&fields, rng);
    match (rng.u8(..24), &mut fields[at].1) {
        (0, _) => drop(fields.remove(at)),
        (1, _) => fields.insert(at, fields[at].clone()),
        (_, Value::Integer(value)) => *value = integer(rng) as u64,
        (_, Value::Float(value)) => *value = float(rng).to_le_bytes(),
        (_, Value::Bytes(bytes)) => *bytes = mutated(bytes, rng).unwrap_or_else(|| changed_data(bytes, rng)),
    }
    Some(encode(&fields))
}

fn float(rng: &mut Rng) -> f32 {
    let special = [f32::NAN, f32::INFINITY, f32::MIN_POSITIVE, 0.5];
    if rng.bool() { special[rng.usize(..special.len())] } else { integer(rng) as f32 }
}

/// Data that may be a tensor's often has one element changed.
fn changed_data(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let element = if rng.bool() { integer(rng).to_le_bytes().to_vec() } else { float(rng).to_le_bytes().to_vec() };
    if bytes.is_empty() || !bytes.len().is_multiple_of(element.len()) || rng.u8(..4) == 0 {
        return scrambled(bytes);
    }
    let at = rng.usize(..bytes.len() / element.len()) * element.len();
    [&bytes[..at], &element, &bytes[at + element.len()..]].concat()
}

/// The message with a field of the donor's, at any depth, in the place of its own or beside it.
pub fn crossed(message: &[u8], donor: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let (mut fields, given) = (decode(message)?, decode(donor)?);
    let (key, gift) = given[pick(&given, rng)].clone();
    let alike: Vec<usize> = (0..fields.len()).filter(|&at| fields[at].0 == key).collect();
    match rng.choice(alike).filter(|_| rng.u8(..6) > 0) {
        None => fields.push((key, gift)),
        Some(at) => {
            let deeper = match (&fields[at].1, &gift) {
                (Value::Bytes(own), Value::Bytes(other)) => crossed(own, other, rng),
                _ => None,
            };
            fields[at].1 = deeper.map_or(gift, Value::Bytes);
        }
    }
    Some(encode(&fields))
}
