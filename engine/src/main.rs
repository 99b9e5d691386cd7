// Payloads are allocated on one thread and freed on another, which mimalloc does cheaply.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

fn main() -> std::process::ExitCode {
    // By default, freed memory is kept for a second, which adds a tenth to a busy node's peak. Given
    // back at once, it would be faulted in again for every batch.
    #[allow(unsafe_code)]
    // SAFETY: no other thread has started yet.
    unsafe {
        libmimalloc_sys::mi_option_set_default(PURGE_DELAY, 100);
    }
    wasmill::main()
}
