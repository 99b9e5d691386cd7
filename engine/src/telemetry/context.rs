//! The `traceparent` header of W3C Trace Context.

use std::fmt;

pub const TRACEPARENT: &str = "traceparent";
pub const TRACESTATE: &str = "tracestate";

const SAMPLED: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TraceContext {
    pub trace_id: u128,
    pub span_id: u64,
    flags: u8,
}

impl TraceContext {
    /// For a new span of that trace.
    pub(super) fn sampled(trace_id: u128) -> Self {
        Self {
            trace_id,
            span_id: fastrand::u64(1..),
            flags: SAMPLED,
        }
    }

    pub(super) fn is_sampled(self) -> bool {
        self.flags & SAMPLED != 0
    }

    /// It runs for every message, so unlike the SDK's parser it allocates nothing.
    pub(super) fn parse(header: &[u8]) -> Option<Self> {
        let mut fields = header.trim_ascii().split(|&byte| byte == b'-');
        let mut hex = |digits: usize| {
            let field = fields.next().filter(|field| field.len() == digits)?;
            field.iter().try_fold(0, |number: u128, &digit| {
                let value = match digit {
                    b'0'..=b'9' => digit - b'0',
                    b'a'..=b'f' => digit - b'a' + 10,
                    _ => return None,
                };
                Some(number << 4 | u128::from(value))
            })
        };
        let version = hex(2).filter(|&version| version != 0xff)?;
        let context = Self {
            trace_id: hex(32).filter(|&id| id != 0)?,
            span_id: hex(16).filter(|&id| id != 0)? as u64,
            flags: hex(2)? as u8,
        };
        // Only a later version may have further fields.
        (version > 0 || fields.next().is_none()).then_some(context)
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "00-{:032x}-{:016x}-{:02x}",
            self.trace_id, self.span_id, self.flags
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "00-00f1e2d3c4b5a69788796a5b4c3d2e1f-0123456789abcdef-01";

    fn parse(header: &str) -> Option<String> {
        TraceContext::parse(header.as_bytes()).map(|context| context.to_string())
    }

    #[test]
    fn a_header_reads_back_as_it_was_and_a_later_version_as_this_one() {
        let later = format!("cc{}-more", &VALID[2..]);
        for header in [VALID, &format!(" {VALID}\n"), &later] {
            assert_eq!(parse(header).as_deref(), Some(VALID));
        }
    }

    #[test]
    fn a_malformed_header_is_no_context() {
        for header in [
            String::new(),
            VALID.to_uppercase(),
            VALID[..54].into(),
            format!("{VALID}-00"),
            VALID.replacen("00", "ff", 1),
            VALID.replace("-0123", "-+123"),
            VALID.replace("0123456789abcdef", &"0".repeat(16)),
            format!("00-{}{}", "0".repeat(32), &VALID[35..]),
        ] {
            assert_eq!(parse(&header), None, "{header}");
        }
    }
}
