//! The limits on what a write puts in the journal and the log. Each is far beyond any broker's own.

use mamori_model::Refusal;

use crate::{Caller, ClientId, Intent};

/// The most bytes in a key, a symbol, an id or any other text.
const LONGEST_TEXT: usize = 255;
/// The most orders, positions, symbols or legs that one write names.
const LONGEST_LIST: usize = 1000;
/// The most bytes of an adapter's clues, as JSON.
const LONGEST_CLUES: usize = 8 << 10;

pub fn check(caller: &Caller, intent: &Intent) -> Result<(), Refusal> {
    let is_bad_key =
        |key: &String| key.is_empty() || key.len() > LONGEST_TEXT || key.contains(char::is_control);
    if caller.key.as_ref().is_some_and(is_bad_key) {
        let rule = format!("an Idempotency-Key is 1 to {LONGEST_TEXT} bytes of text");
        return Err(Refusal::Invalid(rule));
    }
    // Every field is named, so that a new one cannot be stored without a thought for its size.
    let Intent {
        symbol,
        account,
        other_size,
        positions,
        legs,
        client_id,
        targets,
        symbols,
        fingerprint,
        clues,
        action: _,
        side: _,
        quantity: _,
        price: _,
        rests: _,
        stop: _,
        trigger: _,
        effect: _,
        whole_position: _,
        always_open: _,
    } = intent;
    check_texts("symbol", symbol.iter().chain(symbols).chain(legs.iter().map(|leg| &leg.symbol)))?;
    check_texts("account", account)?;
    check_texts("size", other_size)?;
    check_texts("position id", positions)?;
    check_texts("order id", targets)?;
    check_texts("fingerprint", [fingerprint])?;
    if let ClientId::Own(id) = client_id {
        check_texts("client id", [id])?;
    }
    if clues.to_string().len() > LONGEST_CLUES {
        let rule = format!("its other terms, such as a remark, are over {LONGEST_CLUES} bytes");
        return Err(Refusal::Invalid(rule));
    }
    Ok(())
}

fn check_texts<'a>(what: &str, texts: impl IntoIterator<Item = &'a String>) -> Result<(), Refusal> {
    for (index, text) in texts.into_iter().enumerate() {
        if text.len() > LONGEST_TEXT {
            return Err(Refusal::Invalid(format!("its {what} is over {LONGEST_TEXT} bytes long")));
        }
        if index == LONGEST_LIST {
            return Err(Refusal::Invalid(format!("it names over {LONGEST_LIST} {what}s")));
        }
    }
    Ok(())
}
