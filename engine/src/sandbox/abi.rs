//! The types of `plugin.wit`, as they cross into and out of a handler.

use std::borrow::Cow;

use wasmill_core::cpu_cache;
use wasmtime::component::{ComponentType, Lower};

wasmtime::component::bindgen!({ path: "sdk/wit", world: "plugin", exports: { default: async } });

pub(super) use self::wasmill::plugin::host;
pub use exports::wasmill::plugin::handler::{Failure, Header as OutputHeader, Output, Retry};

pub type Answer<O = Vec<Output>> = Result<O, Failure>;

pub(super) const BATCH_INTERFACE: &str = "wasmill:plugin/batch-handler@2.0.0";
pub(super) const TIMER_INTERFACE: &str = "wasmill:plugin/timer-handler@2.0.0";

/// The versions of `plugin.wit`.
#[derive(Clone, Copy)]
pub(super) enum Contract {
    /// A typed call for each message.
    V1,
    /// Packed calls.
    V2,
}

impl Contract {
    pub const NEWEST_FIRST: [Self; 2] = [Self::V2, Self::V1];

    pub fn handler_interface(self) -> &'static str {
        match self {
            Self::V1 => "wasmill:plugin/handler@1.0.0",
            Self::V2 => "wasmill:plugin/handler@2.0.0",
        }
    }

    /// The WIT for a core module that brings none, and the world in it. What the module does not import is left out.
    pub fn world(self, takes_batches: bool, takes_timers: bool) -> (String, &'static str) {
        if let Self::V1 = self {
            return (include_str!("../../sdk/wit/plugin.wit").into(), "plugin");
        }
        let wit = [
            include_str!("../../sdk/wit/v2/plugin.wit"),
            include_str!("../../sdk/wit/wasi/http.wit"),
            "world module { include plugin; import state; import wasi:http/outgoing-handler@0.2.0;",
            if takes_batches {
                "export batch-handler;"
            } else {
                ""
            },
            if takes_timers {
                "export timer-handler;"
            } else {
                ""
            },
            "}",
        ];
        (wit.concat(), "module")
    }
}

/// The generated `message` owns its bytes. This one borrows them, which saves a copy per call.
#[derive(Clone, Copy, ComponentType, Lower)]
#[component(record)]
pub struct Message<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
    pub attempt: u32,
}

/// Tells apart the messages that an earlier step has made of one.
pub const PART_HEADER: &str = "wasmill.part";

#[derive(ComponentType, Debug, Lower)]
#[component(record)]
pub struct Header<'a> {
    pub key: &'a str,
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A list for each of several records.
    ///
    /// Kafka allows any bytes in a header's key, and the contract only text. Keys that are not
    /// UTF-8 are repaired into `spare`, with U+FFFD for the bytes at fault.
    pub fn lists<T, I>(
        records: &'a [T],
        headers: impl Fn(&'a T) -> I,
        spare: &'a mut Vec<String>,
    ) -> Vec<Vec<Self>>
    where
        I: Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    {
        let broken = records
            .iter()
            .flat_map(&headers)
            .map(|(key, _)| String::from_utf8_lossy(key))
            .filter(|key| matches!(key, Cow::Owned(_)));
        spare.extend(broken.map(Cow::into_owned));
        let mut repaired = spare.iter().map(String::as_str);
        let mut header = |(key, value)| {
            let key = str::from_utf8(key).ok().or_else(|| repaired.next());
            Self {
                key: key.unwrap_or_default(),
                value,
            }
        };
        let list = |record| headers(record).map(&mut header).collect();
        records.iter().map(list).collect()
    }
}

impl Message<'_> {
    #[inline]
    pub fn load_into_cache(&self) {
        self.key
            .into_iter()
            .chain(self.value)
            .for_each(cpu_cache::load);
    }

    pub fn size(&self) -> usize {
        size(self.key, self.value, self.headers)
    }
}

/// An output whose bytes may still be in the guest's memory.
#[derive(Debug)]
pub struct OutputRef<'a> {
    pub topic: Option<&'a str>,
    pub partition: Option<i32>,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
}

impl OutputRef<'_> {
    pub fn size(&self) -> usize {
        size(self.key, self.value, &self.headers)
    }

    pub fn to_output(&self) -> Output {
        let header = |header: &Header<'_>| OutputHeader {
            key: header.key.into(),
            value: header.value.map(Into::into),
        };
        Output {
            topic: self.topic.map(Into::into),
            partition: self.partition,
            timestamp: self.timestamp,
            key: self.key.map(Into::into),
            value: self.value.map(Into::into),
            headers: self.headers.iter().map(header).collect(),
        }
    }
}

/// The bytes of key, value and headers.
#[inline]
fn size(key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header<'_>]) -> usize {
    let length = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
    let of_header = |header: &Header<'_>| header.key.len() + length(header.value);
    length(key) + length(value) + headers.iter().map(of_header).sum::<usize>()
}

impl Output {
    #[inline]
    pub fn borrowed(&self) -> OutputRef<'_> {
        let headers = self.headers.iter();
        OutputRef {
            topic: self.topic.as_deref(),
            partition: self.partition,
            timestamp: self.timestamp,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: Vec::from_iter(headers.map(|OutputHeader { key, value }| Header {
                key,
                value: value.as_deref(),
            })),
        }
    }

    /// The bytes of key, value and headers.
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers: usize = self
            .headers
            .iter()
            .map(|header| header.key.len() + length(&header.value))
            .sum();
        length(&self.key) + length(&self.value) + headers
    }
}
