//! URL templates: no value can change where a request goes, beyond its own place.
#![allow(clippy::unwrap_used)]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use wasmill_json::UrlTemplate;

fn fill(template: &str, value: &str) -> Result<String, String> {
    let template: UrlTemplate = template.parse().unwrap();
    let header = |name: &str| (name == "region").then_some(&b"eu/\xff"[..]);
    let filled = template.fill(Some(value.as_bytes()), header);
    filled
        .map(|filled| filled.url())
        .map_err(|error| error.to_string())
}

#[test]
fn values_are_encoded_for_their_place_and_numbers_keep_their_digits() {
    assert_eq!(
        fill(
            "https://{t}.example.com/{header:region}/{a.n}?q={s}#top",
            r#"{"t":"Acme-1","a":{"n":2.10},"s":"1&b=é?#"}"#
        )
        .unwrap(),
        "https://acme-1.example.com/eu%2F%FF/2.10?q=1%26b%3D%C3%A9%3F%23"
    );
    assert_eq!(
        fill("http://{h}:81/", r#"{"h":"a.b.test"}"#).unwrap(),
        "http://a.b.test:81/"
    );
}

#[test]
fn a_value_that_has_no_safe_spelling_is_refused_with_its_placeholder() {
    for (template, value, problem) in [
        ("http://a/{t}/in", r#"{"t":".."}"#, "leave its path"),
        ("http://a/x/.{t}", r#"{"t":"."}"#, "leave its path"),
        ("http://a/{t}", r#"{"t":""}"#, "empty"),
        ("http://a/{t}", r#"{"t":null}"#, "nothing there"),
        ("http://a/{t}", r#"{"t":[1]}"#, "array"),
        ("http://a/{t}", "{", "not JSON"),
        ("http://{t}.a/", r#"{"t":"b.c"}"#, "in a host"),
        ("http://{t}.a/", r#"{"t":"b@c"}"#, "in a host"),
        ("http://{t}/", r#"{"t":"b:81"}"#, "in a host"),
    ] {
        let error = fill(template, value).unwrap_err();
        assert!(error.contains("{t}") && error.contains(problem), "{error}");
    }
}

#[test]
fn a_template_that_could_never_work_is_refused_without_quoting_it() {
    for template in [
        "{scheme}://a/hunter2",
        "http://a:{port}/hunter2",
        "http://ada:hunter2@a/",
        "http://a/hunter2/{t",
        "http://a/hunter2/{header:}",
        "http://a/hunter2#{t}",
        "http://a/hunter2/{a[}",
    ] {
        let error = template.parse::<UrlTemplate>().unwrap_err().to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn what_is_shown_has_only_the_origin_and_the_parts_that_vary() {
    let template = "https://a.test/hooks/hunter2/t-{t}/in/{token}?key=hunter2&n={t}&token={t}";
    let template: UrlTemplate = template.parse().unwrap();
    let filled = template.fill(Some(br#"{"t":7,"token":"hunter2"}"#), |_| None);
    let shown = filled
        .unwrap()
        .shown(|name, _| (name == "token").then(|| "#".into()));
    assert_eq!(shown, "https://a.test/.../t-7/.../#?n=7&token=#");
}

#[test]
fn braces_that_a_query_has_of_its_own_stay() {
    let url = r#"http://a/?q={db:String}&f={"a":{"b":1}}"#;
    assert_eq!(fill(url, "").unwrap(), url);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_value_adds_a_segment_or_a_parameter(text in r"[a./\\?#&=%@: \r\né]{0,6}") {
        if let Ok(url) = fill("https://a.test/x/{t}/y?p={t}", &json!({ "t": text }).to_string()) {
            let structure = String::from_iter(url.matches(['/', '\\', '?', '#', '&', '=', '@', ':', ' ']));
            prop_assert_eq!(structure, "://///?=");
            prop_assert!(!url.contains("/../") && !url.contains("/./"));
        }
    }
}
