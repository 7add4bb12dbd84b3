//! Parsing JSON that a server wrote.
//!
//! `serde_json::Value` gives some keys, such as `$serde_json::private::RawValue`, a meaning of its
//! own, depending on the features that any crate in the build turns on. Here they are plain keys.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

/// The nesting that is read where the user has set no limit.
pub(crate) const USUAL_DEPTH: usize = 128;

/// With `arbitrary_precision`, the parser presents a number as an object with this key.
const NUMBER_KEY: &str = "$serde_json::private::Number";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unparsed {
    Invalid,
    /// It is valid as far as it was read.
    TooDeep,
}

/// Reads one value, with at most `depth` levels of arrays and objects.
pub(crate) fn parse(text: &str, depth: usize) -> Result<Value, Unparsed> {
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    let is_too_deep = &Cell::new(false);
    let value = Reader { depth, is_too_deep }.deserialize(&mut parser);
    match value.and_then(|value| parser.end().map(|()| value)) {
        Ok(value) => Ok(value),
        Err(_) if is_too_deep.get() => Err(Unparsed::TooDeep),
        Err(_) => Err(Unparsed::Invalid),
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    /// The levels that are left.
    depth: usize,
    is_too_deep: &'a Cell<bool>,
}

impl Reader<'_> {
    fn inner<E: Error>(self) -> Result<Self, E> {
        self.is_too_deep.set(self.depth == 0);
        let depth = self
            .depth
            .checked_sub(1)
            .ok_or_else(|| E::custom("too deep"))?;
        Ok(Self { depth, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (inner, mut array) = (self.inner()?, Vec::new());
        while let Some(item) = items.next_element_seed(inner)? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let (inner, mut object) = (self.inner()?, Map::new());
        while let Some(key) = members.next_key()? {
            object.insert(key, members.next_value_seed(inner)?);
        }
        Ok(presented_number(&object).map_or_else(|| object.into(), Value::Number))
    }
}

/// The number that an object stands for, in an adopter's build that has `arbitrary_precision` on.
fn presented_number(object: &Map<String, Value>) -> Option<Number> {
    let digits = object.get(NUMBER_KEY).filter(|_| object.len() == 1)?;
    let has_arbitrary_precision = "1e999".parse::<Number>().is_ok();
    digits
        .as_str()
        .filter(|_| has_arbitrary_precision)?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_parser_s_private_keys_are_plain_keys() {
        for key in [NUMBER_KEY, "$serde_json::private::RawValue"] {
            for member in [json!("x"), json!("1"), json!([1.5, -2, null, true])] {
                let value = json!({"a": {key: member}});
                assert_eq!(parse(&value.to_string(), USUAL_DEPTH), Ok(value));
            }
        }
    }

    #[test]
    fn depth_is_told_from_bad_syntax() {
        assert_eq!(parse(r#"[{"a":1}]"#, 2), Ok(json!([{"a": 1}])));
        assert_eq!(parse(r#"[{"a":[]}]"#, 2), Err(Unparsed::TooDeep));
        for text in ["", "[1,]", "1 2", "[[1]"] {
            assert_eq!(parse(text, 2), Err(Unparsed::Invalid), "{text}");
        }
    }
}
