use wasmill::allocator;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

const SESSION_NAME: &str = "AWS_ROLE_SESSION_NAME";

fn main() -> std::process::ExitCode {
    #[allow(unsafe_code)]
    // SAFETY: no other thread has started yet.
    unsafe {
        allocator::configure();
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
