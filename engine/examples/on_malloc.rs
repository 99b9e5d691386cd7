//! wasmill on the C library's allocator, so that Valgrind sees Rust's heap too. `tests/valgrind/run` uses it.

fn main() -> std::process::ExitCode {
    wasmill::main()
}
