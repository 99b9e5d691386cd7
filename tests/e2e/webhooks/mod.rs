//! Delivery to many tenants: URL templates, breakers, credentials, wildcards and proxies.

mod credentials;
mod reach;
mod replies;
mod tenants;

use wasmill_tests::Job;

fn errors(job: &Job) -> Vec<String> {
    let letters = job.dead_letters();
    Vec::from_iter(
        letters
            .iter()
            .map(|letter| letter.header("wasmill.error").into()),
    )
}
