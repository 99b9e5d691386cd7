//! JSON that can be looked into only so often.
//!
//! With a recursive `anyOf`, validation takes time that is exponential in the depth of the value,
//! and the validator cannot be interrupted. But it ends soon once nothing has children any more.

use std::borrow::Cow;
use std::cell::Cell;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson};
use serde_json::{Map, Number, Value};

pub(crate) struct MeteredJson;

pub(crate) struct Metered<'a, T: ?Sized> {
    inner: &'a T,
    looks_left: &'a Cell<usize>,
}

impl<T: ?Sized> Copy for Metered<'_, T> {}

impl<T: ?Sized> Clone for Metered<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T: ?Sized> Metered<'a, T> {
    pub fn new(inner: &'a T, looks_left: &'a Cell<usize>) -> Self {
        Self { inner, looks_left }
    }

    fn look<U: ?Sized>(self, inside: Option<&'a U>) -> Option<Metered<'a, U>> {
        let inside = inside?;
        self.looks_left.set(self.looks_left.get().checked_sub(1)?);
        Some(Metered::new(inside, self.looks_left))
    }
}

impl Json for MeteredJson {
    type Node<'a> = Metered<'a, Value>;
    type PreparedKey = String;
    type StringBuffer = ();
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.into()
    }

    fn with_string_node<T>((): &mut (), text: &str, then: impl FnOnce(Self::Node<'_>) -> T) -> T {
        then(Metered::new(&text.into(), &Cell::new(0)))
    }
}

impl<'a> Node<'a, MeteredJson> for Metered<'a, Value> {
    type Object = Metered<'a, Map<String, Value>>;
    type Array = Metered<'a, Vec<Value>>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.look(self.inner.as_object())
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.look(self.inner.as_array())
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.inner.as_str().map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.inner.as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.inner.as_bool()
    }

    fn is_null(&self) -> bool {
        self.inner.is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.inner)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        // Each error that an `anyOf` collects holds its value, so these are borrowed.
        Cow::Borrowed(self.inner)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.inner)
    }
}

impl<'a> Object<'a, MeteredJson> for Metered<'a, Map<String, Value>> {
    type Node = Metered<'a, Value>;
    type MemberName = &'a str;
    type MembersIter = Box<dyn Iterator<Item = (&'a str, Self::Node)> + 'a>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        Some(Metered::new(self.inner.get(key)?, self.looks_left))
    }

    fn members(&self) -> Self::MembersIter {
        let (this, members) = (*self, self.inner.iter());
        Box::new(members.map_while(move |(key, value)| Some((&**key, this.look(Some(value))?))))
    }
}

impl<'a> Array<'a, MeteredJson> for Metered<'a, Vec<Value>> {
    type Node = Metered<'a, Value>;
    type ElementsIter = Box<dyn Iterator<Item = Self::Node> + 'a>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        let this = *self;
        Box::new(
            self.inner
                .iter()
                .map_while(move |item| this.look(Some(item))),
        )
    }
}
