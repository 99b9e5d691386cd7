// Payloads are allocated on one thread and freed on another, which mimalloc does cheaply.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
const SESSION_NAME: &str = "AWS_ROLE_SESSION_NAME";

fn main() -> std::process::ExitCode {
    // By default, freed memory is kept for a second, which adds a tenth to a busy node's peak. Given
    // back at once, it would be faulted in again for every batch.
    #[allow(unsafe_code)]
    // SAFETY: no other thread has started yet.
    unsafe {
        libmimalloc_sys::mi_option_set_default(PURGE_DELAY, 100);
    }
    // The AWS SDK would name each session by its time, and Amazon MSK refuses a connection whose principal changes.
    if std::env::var_os(SESSION_NAME).is_none() {
        #[allow(unsafe_code)]
        // SAFETY: as above.
        unsafe {
            std::env::set_var(SESSION_NAME, "wasmill");
        }
    }
    wasmill::main()
}
