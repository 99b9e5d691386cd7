//! Files that must not load, beside twins that must.

use wit_component::StringEncoding;

use crate::project::{KAFKA, Project, SUBSCRIPTION};

const WIT: &str = include_str!("../../../sdk/wit/plugin.wit");

/// A core module with `wit` embedded, whose `init` runs `body` and then succeeds.
fn module(wit: &str, imports: &str, body: &str) -> Vec<u8> {
    let mut wasm = wat::parse_str(format!(
        r#"(module {imports}
            (memory (export "memory") 1)
            (table $table 0 funcref)
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
            (func $set_up (export "wasmill:plugin/handler@1.0.0#init") (param i32 i32) (result i32) {body} i32.const 0)
            (func (export "wasmill:plugin/handler@1.0.0#handle")
                (param i32 i32 i32 i64 i32 i64 i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32) i32.const 0))"#
    ))
    .unwrap();
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("plugin.wit", wit).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    wit_component::embed_component_metadata(&mut wasm, &resolve, world, StringEncoding::UTF8)
        .unwrap();
    wasm
}

fn project(wasm: &[u8]) -> Project {
    let project = Project::new();
    project
        .write(
            "wasmill.toml",
            format!("{KAFKA}{SUBSCRIPTION}limits.timeout = \"1s\""),
        )
        .write("orders.wasm", wasm);
    project
}

#[track_caller]
fn assert_refused(wasm: &[u8], cause: &str) {
    let refusal = project(wasm).refusal();
    assert!(
        refusal.contains(cause) && refusal.contains("wasmill.toml:5"),
        "{refusal}"
    );
}

#[test]
fn a_core_module_may_import_wasi_preview_1() {
    project(&module(
        WIT,
        r#"(import "wasi_snapshot_preview1" "sched_yield" (func (result i32)))"#,
        "",
    ))
    .accepted();
}

#[test]
fn a_file_that_is_no_handler_is_refused_with_its_cause() {
    let good = include_bytes!("../../embedded/orders.wasm");
    assert_refused(b"#!/bin/sh", "not WebAssembly");
    assert_refused(&good[..good.len() / 2], "cut short");
    assert_refused(&wat::parse_str("(module)").unwrap(), "does not export");
    assert_refused(&wat::parse_str("(component)").unwrap(), "does not export");
    assert_refused(
        &module(&WIT.replace("attempt: u32", "attempt: s32"), "", ""),
        "do not match plugin.wit",
    );
    assert_refused(
        &module(WIT, r#"(import "env" "launch" (func))"#, ""),
        "an import that wasmill does not offer",
    );
    let wider = WIT.replace("import host;", "import launch: func();");
    assert_refused(
        &module(&wider, r#"(import "$root" "launch" (func))"#, ""),
        "launch",
    );
}

#[test]
fn a_file_over_the_size_limit_is_refused() {
    let project = Project::new();
    std::fs::File::options()
        .write(true)
        .open(project.path("orders.wasm"))
        .unwrap()
        .set_len((128 << 20) + 1)
        .unwrap();
    assert!(
        project
            .refusal()
            .contains("larger than the limit of 128 MiB")
    );
}

#[test]
fn an_init_that_fails_or_hangs_is_refused() {
    assert_refused(
        include_bytes!("../../embedded/orders.wasm"),
        "refused the settings: missing field `currency`",
    );
    assert_refused(&module(WIT, "", "unreachable"), "\n  at set_up");
    assert_refused(&module(WIT, "", "(loop br 0)"), "`limits.timeout` (1s)");
}

#[test]
fn memories_and_tables_are_limited_in_number() {
    // The module has one of each already.
    for (field, most, cause) in [
        ("(memory 1)", 4, "memory count"),
        ("(table 1 funcref)", 100, "table"),
    ] {
        project(&module(WIT, &field.repeat(most - 1), "")).accepted();
        assert_refused(&module(WIT, &field.repeat(most), ""), cause);
    }
}

#[test]
fn core_instances_are_limited_in_number() {
    let command = |idle: usize| {
        let idle = "(core instance (instantiate $idle))".repeat(idle);
        let text = format!(
            r#"(component (core module $idle) {idle}
                (core module $main (func (export "run") (result i32) i32.const 0))
                (core instance $main (instantiate $main))
                (func $run (result (result)) (canon lift (core func $main "run")))
                (instance $cli (export "run" (func $run)))
                (export "wasi:cli/run@0.2.0" (instance $cli)))"#
        );
        wat::parse_str(text).unwrap()
    };
    project(&command(199)).accepted();
    assert_refused(&command(200), "instance count");
}

#[test]
fn a_table_grows_to_its_limit_and_no_further() {
    let grow = |count| {
        let failed = format!(
            "(i32.lt_s (table.grow $table (ref.null func) (i32.const {count})) (i32.const 0))"
        );
        module(WIT, "", &format!("(if {failed} (then unreachable))"))
    };
    project(&grow(1_000_000)).accepted();
    assert_refused(&grow(1_000_001), "grew a table past the limit");
}
