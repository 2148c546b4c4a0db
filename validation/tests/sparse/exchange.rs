//! The exchange that carries the halo.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use rankproof_harness::Backend;
use rankproof_numerics::Host;
use rankproof_ranks::{Exchange, Partition};
use rankproof_validation::on_ranks;

#[test]
fn a_panic_leaves_an_exchange_only_after_its_messages_have_arrived() {
    // MPI moves a message this long only while it is waited for.
    const LEN: usize = 1 << 18;
    on_ranks(&[Backend::Cpu], |job| {
        job.on_counts(&[2], |placement| {
            let messages = Partition::even(2 * LEN, 2);
            let mut exchange = Exchange::new(&placement.group, &Host, messages.clone(), messages).unwrap();
            exchange.outbox_mut().fill(1.0);
            // Unlike `panic!`, this does not call the hook that ends a test's job.
            let outcome = catch_unwind(AssertUnwindSafe(|| exchange.run(|| -> () { resume_unwind(Box::new(())) })));
            assert!(outcome.is_err() && exchange.inbox().iter().all(|&value| value == 1.0));
        });
    });
}
