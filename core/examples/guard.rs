//! Guards any async call with retries, a deadline and a circuit breaker.
//!
//! `cargo run -p mamori-core --example guard`

use std::sync::atomic::{AtomicU32, Ordering};

use mamori_core::Guard;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let guard = Guard::default();
    let price = guard.call(fetch_price).await?;
    println!("the price is {price}");
    Ok(())
}

/// Stands for a real call. It fails twice, and then works.
async fn fetch_price() -> std::io::Result<u32> {
    static CALLS: AtomicU32 = AtomicU32::new(1);
    let call = CALLS.fetch_add(1, Ordering::Relaxed);
    println!("try {call}");
    if call < 3 { Err(std::io::ErrorKind::ConnectionReset.into()) } else { Ok(190) }
}
