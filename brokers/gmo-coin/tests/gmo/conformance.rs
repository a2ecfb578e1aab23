//! The suite that every adapter passes.

mod crypto {
    mamori_testkit::conformance!("gmo-crypto");
}

mod fx {
    mamori_testkit::conformance!("gmo-fx");
}
